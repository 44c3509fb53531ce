"""The recurrence paper's two studies from an empty cache, beside the Python script, as whole processes.

    cargo build --release
    python benches/studies.py --jobs 2

"Same models" is the script's 17 models on the script's columns, then their scores. "Everything" is the whole pipeline,
which adds the ANN, nine more extra-trees models, SHAP, the tests and the report. The tables are found under
$FOLDWISE_MIRROR. Prints a Markdown table.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from models import ROOT, TABLES, find
from peers.classical import MODELS
from timing import Cost, process

STUDIES = ["recurrence", "hypothyroid"]


def measure(command: list[str | Path]) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        return process(command, environment={"FOLDWISE_CACHE": cache, "OMP_NUM_THREADS": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", default=",".join(STUDIES))
    parser.add_argument("--jobs", default="2", help="cores for both sides")
    parser.add_argument("--binary", default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()

    print("| Study | Run | Wall seconds | CPU seconds | Speed |")
    print("|---" * 5 + "|")
    for study in arguments.studies.split(","):
        name, target, *_ = TABLES[study]
        run = [arguments.binary, "run", ROOT / "pipelines" / f"{study}.yaml"]
        same = [f"scores.from=[{', '.join(MODELS)}]", "data.drop=[]", "balanced.tomek=both"]
        commands: dict[str, list[str | Path]] = {
            "Python script": [sys.executable, ROOT / "benches/peers/classical.py", find(name), target],
            "foldwise, same models": [*run, "scores", *(f"--set={setting}" for setting in same)],
            # Any `--set` leaves the committed lock file alone.
            "foldwise, everything": [*run, "--set=folds.folds=5"],
        }
        times = {label: measure([*command, "--jobs", arguments.jobs]) for label, command in commands.items()}
        for label, cost in times.items():
            speed = times["Python script"].wall / cost.wall
            print(f"| {study} | {label} | {cost.wall:.2f} | {cost.cpu:.2f} | {speed:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
