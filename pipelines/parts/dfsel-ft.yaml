# DFSel-FT with the paper's settings: Concrete gates choose columns, a transformer is retrained on them, and its
# probabilities are calibrated. dfsel-ft.yaml and dfsel-ft-study.yaml share these stages, and so their cached results.
include: thyroid0387.yaml
stages:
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
  dfsel-ft: { kind: temperature-scale, from: pruned, bias: false, held_out: validation }

  # Table 6.
  why: { kind: explain, from: dfsel-ft, methods: [gates, shap, lime] }
