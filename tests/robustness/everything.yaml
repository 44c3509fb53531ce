name: "everything"
seed: 7
stages:
  data:
    kind: load
    path: [a.csv, 'b.csv']
    target: outcome
    classes: { ill: ["i.*", 01], well: .* }
    ranges: { age: { min: 0, max: 1e2 } }
  folds: { kind: split, from: data, folds: 3, seeds: &seeds [1, 2], validation: 0.2, group: site }
  other: { kind: split, from: data, seeds: *seeds }
  filled: { kind: impute, from: folds, each: { method: [mean, median] } }
  scaled: { kind: scale, from: "filled[method=mean]" }
  trees: { from: filled, each: { kind: [xgboost, catboost], trees: [5, 10] }, patience: 3 }
  gates: { kind: gate-train, from: scaled, hidden: [8, 4], plateau: { patience: 2 } }
  near: { kind: knn, from: gates }
  bare: { like: near, with: { gates.from: folds, near.neighbours: 3 } }
  tuned: { kind: tune, from: near, trials: 2 }
  chosen: { kind: cfa-sa, from: near, evaluations: 20 }
  both: { kind: ensemble, from: [trees, tuned] }
  warm: { kind: temperature-scale, from: both }
  cut: { kind: threshold, from: warm, sensitivity: 0.9 }
  scores: { kind: evaluate }
  why: { kind: explain, from: gates, methods: [gates, shap] }
  tests: { kind: significance-test, from: scores, reference: near }
  report:
    kind: report
    title: >-
      Two
      lines
