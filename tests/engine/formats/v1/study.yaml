stages:
  data: { kind: load, path: table.csv, target: class }
  folds: { kind: split, from: data, folds: 2 }
  bayes: { kind: gaussian-nb, from: folds }
