# "Machine Learning-Based Prognostic Modeling of Thyroid Cancer Recurrence", on its second data set.
# The label here is hypothyroidism, not recurrence. docs/studies.md has the results beside the paper's.
name: hypothyroid
seed: 42
include: parts/classifiers.yaml
stages:
  # The Garvan Institute and Quinlan (1987), doi:10.24432/C5D010.
  data:
    kind: load
    path: data/hypothyroid.csv
    url: https://raw.githubusercontent.com/sarahhyou/Thyroid_Disease_Detector/HEAD/hypothyroid.csv
    sha256: ceaad1d80221caf6f7fd9353f18a6c1acee02901afbe7bb9d62a3ec693887d76
    target: binaryClass
    positive: N # hypothyroid
    drop: [T3, TBG, TBG measured, referral source] # leaves the 25 columns of the paper's Table 7

  # Section 3.1, inside each training fold. The paper names no scaling, but distances and networks need it.
  folds:    { kind: split, from: data, folds: 5, identical_rows: apart }
  filled:   { kind: impute, from: folds, method: mean }
  encoded:  { kind: encode, from: filled }
  scaled:   { kind: scale, from: encoded, method: min-max }
  balanced: { kind: smote, from: scaled, method: plain, tomek: majority }

  # The included file takes `balanced` to the models, their `scores` and the `tests` between them.
  why:    { kind: explain, from: extra-trees, methods: shap, rows: 100 }
  report: { kind: report, from: [scores, tests, why] }
