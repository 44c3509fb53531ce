# DFSel-FT beside a baseline, on the Wisconsin breast cancer table that is built in.
# From this file's folder:
#
#     foldwise run quickstart.yaml
#     foldwise show quickstart.yaml why
name: quickstart
seed: 42
stages:
  data:     { kind: load, builtin: breast-cancer }
  folds:    { kind: split, from: data, folds: 5, validation: 0.15 }

  # Everything from here to `scores` runs once per fold, and is fitted on that fold's training rows only.
  filled:   { kind: impute, from: folds }
  scaled:   { kind: scale, from: filled }
  balanced: { kind: smote, from: scaled }

  # Gates choose the columns, a transformer is retrained on those, and its probabilities are calibrated.
  gates:    { kind: gate-train, from: balanced, width: 32, feed_forward: 64, batch_size: 32, epochs: 40 }
  pruned:   { kind: transformer-train, from: gates, width: 32, feed_forward: 64, batch_size: 32, epochs: 40 }
  dfsel-ft: { kind: temperature-scale, from: pruned }

  linear:   { kind: logistic-regression, from: scaled }

  scores:   { kind: evaluate, from: [dfsel-ft, linear] }
  why:      { kind: explain, from: dfsel-ft, methods: [gates, shap], rows: 10, background: 10, samples: 256 }
  tests:    { kind: significance-test, from: scores, reference: linear, tests: [corrected-t, delong, mcnemar] }
  report:   { kind: report, from: [scores, why, tests] }
