# The models and analyses that recurrence.yaml and hypothyroid.yaml share. They start from a stage named `balanced`,
# below a split named `folds`.
stages:
  # The classifiers. Each has the defaults of its Python original. The paper has no SVM.
  logistic-regression:    { kind: logistic-regression, from: balanced }
  svm:                    { kind: svm, from: balanced }
  knn:                    { kind: knn, from: balanced }
  nearest-centroid:       { kind: nearest-centroid, from: balanced }
  gaussian-nb:            { kind: gaussian-nb, from: balanced }
  bernoulli-nb:           { kind: bernoulli-nb, from: balanced }
  multinomial-nb:         { kind: multinomial-nb, from: balanced }
  complement-nb:          { kind: complement-nb, from: balanced }
  random-forest:          { kind: random-forest, from: balanced }
  adaboost:               { kind: adaboost, from: balanced }
  gradient-boosting:      { kind: gradient-boosting, from: balanced }
  hist-gradient-boosting: { kind: hist-gradient-boosting, from: balanced }
  xgboost:                { kind: xgboost, from: balanced }
  lightgbm:               { kind: lightgbm, from: balanced }
  catboost:               { kind: catboost, from: balanced }
  mlp: { kind: mlp, from: balanced, hidden: [100], dropout: 0, weight_decay: 0, batch_size: 200, epochs: 200 }

  # Section 3.2. Only this model gives up rows for validation; its test folds are the same as the others'.
  ann:
    like: mlp
    with: { folds.validation: 0.2 }
    hidden: [64, 32]
    dropout: 0.3
    batch_size: 32
    epochs: 300
    patience: 10
    plateau: { patience: 5, factor: 0.5, floor: 1e-6 }

  # The paper's proposal, from its Table 4, and the same with scikit-learn's default `max_features`.
  extra-trees:
    { kind: extra-trees, from: balanced, trees: 500, criterion: entropy, max_features: all, class_weight: balanced }
  extra-trees-sqrt: { like: extra-trees, max_features: sqrt }

  # The ends of the ranges that the paper searched, scored apart: picking the best on the test folds would flatter it.
  grid:
    kind: extra-trees
    from: balanced
    criterion: entropy
    max_features: all
    class_weight: balanced
    each: { trees: [100, 500], max_depth: [5, 20], min_samples_leaf: [1, 5] }
  grid-scores: { kind: evaluate, from: grid }

  scores:
    kind: evaluate
    from: [logistic-regression, svm, knn, nearest-centroid, gaussian-nb, bernoulli-nb, multinomial-nb, complement-nb,
           random-forest, adaboost, gradient-boosting, hist-gradient-boosting, xgboost, lightgbm, catboost, mlp, ann,
           extra-trees, extra-trees-sqrt]
  tests: { kind: significance-test, from: scores, reference: extra-trees, tests: [corrected-t, delong, mcnemar],
           metrics: [accuracy, f1, auroc] }
