# "Machine Learning-Based Prognostic Modeling of Thyroid Cancer Recurrence", on its first data set.
# docs/studies.md has the results beside the paper's.
name: recurrence
seed: 42
include: parts/classifiers.yaml
stages:
  # Borzooei and Tarokhian (2023), doi:10.24432/C5632J.
  data:
    kind: load
    path: data/Thyroid_Diff.csv
    url: https://raw.githubusercontent.com/MohannadJanahi/Thyroid-Cancer-Recurrence-Detection/HEAD/Thyroid_Diff.csv
    sha256: a2c65f7c8fa0e78a65aa4946961aafd45218c92760d10375fe2c778045c97b44
    target: Recurred
    positive: Yes

  # Section 3.1, inside each training fold. The paper names no scaling, but distances and networks need it.
  folds:    { kind: split, from: data, folds: 5, identical_rows: apart }
  encoded:  { kind: encode, from: folds }
  scaled:   { kind: scale, from: encoded, method: min-max }
  balanced: { kind: smote, from: scaled, method: plain, tomek: majority }

  # The included file takes `balanced` to the models, their `scores` and the `tests` between them.
  why:    { kind: explain, from: [extra-trees, extra-trees-sqrt], methods: shap, rows: 100 }
  report: { kind: report, from: [scores, tests, why] }
