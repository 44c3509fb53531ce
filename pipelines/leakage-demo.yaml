# The same 3,772 patients stacked six times, scored with and without their copies kept in one fold.
# docs/data.md has the results.
name: leakage-demo
seed: 42
stages:
  # The Garvan Institute and Quinlan (1987), doi:10.24432/C5D010.
  data:
    kind: load
    path: [&file data/hypothyroid.csv, *file, *file, *file, *file, *file]
    url: https://raw.githubusercontent.com/sarahhyou/Thyroid_Disease_Detector/HEAD/hypothyroid.csv
    sha256: [&sum ceaad1d80221caf6f7fd9353f18a6c1acee02901afbe7bb9d62a3ec693887d76, *sum, *sum, *sum, *sum, *sum]
    target: binaryClass
    positive: N # hypothyroid

  # By default a patient's copies stay together, so each model is tested on patients that it has never seen.
  folds:   { kind: split, from: data, folds: 10 }
  filled:  { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  scaled:  { kind: scale, from: encoded }
  linear:  { kind: logistic-regression, from: scaled }
  knn:     { kind: knn, from: scaled }
  trees:   { kind: extra-trees, from: encoded }

  # Split row by row, nearly every test row has a copy among the training rows.
  linear-leaky: { like: linear, with: &apart { folds.identical_rows: apart } }
  knn-leaky:    { like: knn, with: *apart }
  trees-leaky:  { like: trees, with: *apart }

  scores: { kind: evaluate }
