# Every table of the DFSel-FT paper, on thyroid0387. docs/studies.md has the results beside the paper's.
#
#     foldwise run pipelines/dfsel-ft-study.yaml
#     foldwise run pipelines/dfsel-ft-study.yaml --set 'folds.seeds=[42, 123, 2026]'    # the paper's three seeds
name: dfsel-ft-study
seed: 42
include: parts/dfsel-ft.yaml # the rows up to `balanced`, the method as `dfsel-ft`, and Table 6 as `why`
stages:
  # Table 3. The paper gives no settings for these, so each has the defaults of its Python original.
  logistic-regression: { kind: logistic-regression, from: balanced }
  svm:                 { kind: svm, from: balanced }
  random-forest:       { kind: random-forest, from: balanced }
  knn:                 { kind: knn, from: balanced }
  xgboost:             { kind: xgboost, from: balanced }
  lightgbm:            { kind: lightgbm, from: balanced }
  catboost:            { kind: catboost, from: balanced }

  # The paper trains every network as DFSel-FT, as most defaults do, and gives no sizes. The transformers get
  # DFSel-FT's two layers of width 64 (SAINT's are one pair), and 30 epochs at most, since they are the costliest.
  mlp:             { kind: mlp, from: balanced }
  tabnet:          { kind: tabnet, from: balanced, batch_size: 128, learning_rate: 0.001,
                     weight_decay: 0.0001, dropout: 0.1 }
  tab-transformer: { kind: tab-transformer, from: balanced, layers: 2, width: 64, epochs: 30 }
  saint:           { kind: saint, from: balanced, layers: 1, width: 64, batch_size: 128, epochs: 30 }

  # Our interpretation, and our budget: the paper gives no parameters.
  cfa-sa: { kind: cfa-sa, from: xgboost, evaluations: 60, folds: 3 }

  # Table 5. Each line is DFSel-FT, or the MLP, with one thing changed.
  mlp-gates:      { like: gates, backbone: mlp }
  dfsel-mlp:      { like: mlp, from: mlp-gates }
  no-gates:       { like: dfsel-ft, with: { pruned.from: balanced } }
  no-smote:       { like: dfsel-ft, with: { gates.from: scaled } }
  cross-entropy:  { like: dfsel-ft, with: { gates.loss: cross-entropy, pruned.loss: cross-entropy } }
  no-temperature: { like: pruned }

  # Tables 3 and 4, then Table 5.
  scores:
    kind: evaluate
    from: [logistic-regression, svm, random-forest, knn, xgboost, lightgbm, catboost, mlp, tabnet, tab-transformer,
           saint, cfa-sa, no-gates, dfsel-mlp, dfsel-ft]
  ablations: { kind: evaluate, from: [mlp, dfsel-mlp, no-gates, no-smote, cross-entropy, no-temperature, dfsel-ft] }

  # Table 7, and the same tests for the ablations, of which the paper has none.
  tests:          { kind: significance-test, from: scores, reference: dfsel-ft }
  ablation-tests: { kind: significance-test, from: ablations, reference: dfsel-ft, tests: [corrected-t] }

  report: { kind: report, from: [scores, ablations, why, tests, ablation-tests] }
