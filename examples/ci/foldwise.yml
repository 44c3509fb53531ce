# Copy to .github/workflows/. It needs neither the data nor a cache: the lock files carry the results.
# Set the repository variable FOLDWISE_REPOSITORY to the git URL of foldwise, and FOLDWISE_REVISION to a commit of it.
name: foldwise
on:
  pull_request:
permissions:
  contents: read
env:
  PIPELINE: study.yaml
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          # `diff` reads the lock file of the base branch.
          fetch-depth: 0

      - uses: actions/cache@v6
        id: binary
        with:
          path: ~/.cargo/bin/foldwise
          key: foldwise-${{ runner.os }}-${{ vars.FOLDWISE_REVISION }}
      - name: Install foldwise
        if: steps.binary.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.FOLDWISE_REPOSITORY }}
          REVISION: ${{ vars.FOLDWISE_REVISION }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" foldwise

      - name: The pipeline is valid
        run: foldwise validate --format github "$PIPELINE"

      - name: The committed results are current
        run: foldwise status --check "$PIPELINE"

      - name: No model got worse
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          foldwise diff "$PIPELINE" "$BASE" --format markdown --fail-on-regression auroc --tolerance 0.005
          >> "$GITHUB_STEP_SUMMARY"
