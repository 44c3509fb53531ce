# For pre-commit.com. Both hooks run the foldwise on PATH; narrow `files` to where the pipelines are.
- id: foldwise-validate
  name: foldwise validate
  entry: foldwise validate
  language: system
  files: ^pipelines/.*\.ya?ml$
  require_serial: true
- id: foldwise-status
  name: foldwise status --check
  description: Give the pipeline as the hook's `args`.
  entry: foldwise status --check
  language: system
  pass_filenames: false
  always_run: true
