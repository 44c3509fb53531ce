# The best model that we know for thyroid0387, on the test folds of dfsel-ft.yaml. docs/studies.md has the results.
name: thyroid-best
seed: 42
include: parts/thyroid0387.yaml
stages:
  # Each hormone has a column that says whether it was measured. These two have none.
  cohort: { like: data, missing_indicators: [age, sex] }

  # No validation rows and no SMOTE: every model trains on all the real rows, and every choice uses inner folds.
  folds:   { kind: split, from: cohort, folds: 10 }
  filled:  { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }

  # Boosters take gaps and categories as they are.
  xgboost:  { kind: xgboost, from: folds }
  tuned:    { kind: tune, from: xgboost, trials: 8 }
  lightgbm: { kind: lightgbm, from: folds, trees: 200, learning_rate: 0.03, max_leaves: 15, max_features: 0.5 }
  catboost: { kind: catboost, from: folds }
  forest:   { kind: random-forest, from: encoded, trees: 300, criterion: entropy, max_features: 0.3 }
  tabm:     { kind: tabm, from: encoded, epochs: 50 } # where its loss on validation rows levels off

  best: { kind: ensemble, from: [tuned, lightgbm, catboost, forest, tabm] }

  # For screening: calls a patient normal only when sure enough to refer 99% of the others.
  screen: { kind: threshold, from: tuned, class: normal, specificity: 0.99 }

  scores: { kind: evaluate, from: [xgboost, tuned, lightgbm, catboost, forest, tabm, best, screen] }
  tests:  { kind: significance-test, from: scores, reference: best, tests: [corrected-t, mcnemar] }
  report: { kind: report, from: [scores, tests] }
