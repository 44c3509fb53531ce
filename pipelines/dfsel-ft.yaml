# DFSel-FT on thyroid0387: Concrete gates choose columns, a transformer is retrained on them, and its probabilities are
# calibrated. `dfsel-ft` has the paper's settings. `dfsel-ft-quantile` changes the scaling and adds class biases.
name: dfsel-ft
seed: 42
stages:
  data:
    kind: load
    path: data/thyroid0387.data
    url:
      - https://archive.ics.uci.edu/ml/machine-learning-databases/thyroid-disease/thyroid0387.data
      - https://raw.githubusercontent.com/halliekinsey/AAI501_Final/HEAD/thyroid%2Bdisease/thyroid0387.data
    sha256: 4a20d104d4607afd7b1a477af5aa4381a2027f36cc7027f44bc2bd5a50c6724d
    columns: [age, sex, on thyroxine, query on thyroxine, on antithyroid medication, sick, pregnant, thyroid surgery,
              I131 treatment, query hypothyroid, query hyperthyroid, lithium, goitre, tumor, hypopituitary, psych,
              TSH measured, TSH, T3 measured, T3, TT4 measured, TT4, T4U measured, T4U, FTI measured, FTI,
              TBG measured, TBG, referral source, diagnosis]
    target: diagnosis
    classes: { normal: "-.*", hypothyroid: ".*[E-H].*", hyperthyroid: ".*[A-D].*" }
    ranges: { age: { max: 120 } }
  folds: { kind: split, from: data, folds: 10, validation: 0.1 }
  filled: { kind: impute, from: folds, method: mean }
  encoded: { kind: encode, from: filled }
  scaled: { kind: scale, from: encoded, method: min-max }
  balanced: { kind: smote, from: scaled, method: plain }

  gates:
    kind: gate-train
    from: balanced
    layers: 2
    width: 64
    heads: 4
    dropout: 0.1
    loss: focal
    gamma: 2
    class_weight: balanced
    beta: 0.999
    learning_rate: 0.001
    weight_decay: 0.0001
    batch_size: 128
    epochs: 100
    patience: 10
    temperature_start: 2
    temperature_end: 0.3
    centre: false
    warm_up: false
    # The paper gives neither of these.
    sparsity: 0.001
    anneal_epochs: 20
  pruned:
    kind: transformer-train
    from: gates
    layers: 2
    width: 64
    heads: 4
    dropout: 0.1
    loss: focal
    gamma: 2
    class_weight: balanced
    beta: 0.999
    learning_rate: 0.001
    weight_decay: 0.0001
    batch_size: 128
    epochs: 100
    patience: 10
  dfsel-ft: { kind: temperature-scale, from: pruned, bias: false }

  # Min-max scaling squeezes TSH (0.005 to 530) until its clinical threshold is nearly invisible, and a temperature
  # alone cannot undo the shift in class priors that SMOTE causes.
  dfsel-ft-quantile: { like: dfsel-ft, with: { scaled.method: quantile, dfsel-ft.bias: true } }
  logistic: { kind: logistic-regression, from: balanced }

  scores: { kind: evaluate, from: [dfsel-ft, dfsel-ft-quantile, logistic] }
  why: { kind: explain, from: dfsel-ft, methods: [gates, shap, lime] }
  tests: { kind: significance-test, from: scores, reference: dfsel-ft }
  report: { kind: report, from: [scores, why, tests] }
