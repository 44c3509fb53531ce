# The real XGBoost as a model: calibrated, explained, and compared with the built-in implementation.
#
#     pip install -r examples/xgboost/requirements.txt
#     foldwise run examples/xgboost/study.yaml
name: own-xgboost
stages:
  data:  { kind: load, builtin: breast-cancer }
  folds: { kind: split, from: data, folds: 3, validation: 0.2 }

  real:
    kind: command
    from: folds
    run: [python3, model.py]
    files: [model.py, requirements.txt]
    parameters: { rounds: 50, max_depth: 3, eta: 0.2 }
    holds_rows: false  # its file has thresholds and leaf values, and no row or level

  calibrated: { kind: temperature-scale, from: real }
  built-in:   { kind: xgboost, from: folds, trees: 50, max_depth: 3, learning_rate: 0.2 }

  scores: { kind: evaluate, from: [real, calibrated, built-in] }
  why:    { kind: explain, from: calibrated, methods: [shap, permutation], rows: 10, background: 10, samples: 256 }
  tests:  { kind: significance-test, from: scores, reference: real, tests: [corrected-t, delong] }
  report: { kind: report, from: [scores, why, tests] }
