"""Writes scikit_learn.json: small synthetic tables, and scikit-learn's answers for their last rows."""

import json
from pathlib import Path

import numpy as np
from sklearn import linear_model, naive_bayes, neighbors, pipeline, preprocessing, svm

TRAIN, TEST = 120, 8


def table(classes, seed, scales=1.0, offsets=0.0):
    random = np.random.default_rng(seed)
    shares = np.arange(classes, 0, -1)
    labels = random.choice(classes, TRAIN + TEST, p=shares / shares.sum())
    numbers = np.abs(random.normal(size=(len(labels), 4)) + random.uniform(0, 2, (classes, 4))[labels])
    flags = random.random((len(labels), 2)) < random.uniform(0.1, 0.9, (classes, 2))[labels]
    return np.hstack([(numbers * scales + offsets).round(3), flags]), labels


TABLES = {
    "binary": table(2, 1),
    "four-classes": table(4, 2),
    "unscaled": table(3, 3, scales=[1e4, 0.05, 1, 300], offsets=[0, 0, 2000, 0]),
}


def logistic(**settings):
    # The default solver stops well short of the optimum, above all on unscaled columns. Centring moves only the
    # intercept, and without it this solver fails too.
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=1000, **settings)
    return pipeline.make_pipeline(preprocessing.StandardScaler(with_std=False), model)


MODELS = [
    ("logistic-regression", {}, logistic()),
    ("logistic-regression", {"c": 0.05, "class_weight": "balanced"}, logistic(C=0.05, class_weight="balanced")),
    ("logistic-regression", {"c": 100, "class_weight": {"1": 5}}, logistic(C=100, class_weight={1: 5})),
    ("gaussian-nb", {}, naive_bayes.GaussianNB()),
    ("gaussian-nb", {"smoothing": 0.1}, naive_bayes.GaussianNB(var_smoothing=0.1)),
    ("bernoulli-nb", {}, naive_bayes.BernoulliNB()),
    (
        "bernoulli-nb",
        {"alpha": 0.3, "threshold": 0.9, "priors": "uniform"},
        naive_bayes.BernoulliNB(alpha=0.3, binarize=0.9, fit_prior=False),
    ),
    ("multinomial-nb", {}, naive_bayes.MultinomialNB()),
    ("multinomial-nb", {"alpha": 7, "priors": "uniform"}, naive_bayes.MultinomialNB(alpha=7, fit_prior=False)),
    ("complement-nb", {}, naive_bayes.ComplementNB()),
    ("complement-nb", {"alpha": 7, "normalise": True}, naive_bayes.ComplementNB(alpha=7, norm=True)),
    ("nearest-centroid", {}, neighbors.NearestCentroid()),
    (
        "nearest-centroid",
        {"shrinkage": 0.8, "priors": "empirical"},
        neighbors.NearestCentroid(shrink_threshold=0.8, priors="empirical"),
    ),
    ("knn", {}, neighbors.KNeighborsClassifier()),
    ("knn", {"neighbours": 12, "weights": "distance"}, neighbors.KNeighborsClassifier(12, weights="distance")),
]
# The SVM's probabilities depend on its inner folds, and its decision values do not.
MACHINES = [
    ({}, {}),
    ({"c": 30, "gamma": 0.5, "class_weight": "balanced"}, {"C": 30, "gamma": 0.5, "class_weight": "balanced"}),
    ({"kernel": "linear", "class_weight": {"1": 3}}, {"kernel": "linear", "class_weight": {1: 3}}),
    ({"kernel": "polynomial", "degree": 2, "offset": 1}, {"kernel": "poly", "degree": 2, "coef0": 1}),
]

cases = []


def record(kind, settings, table, output, expected):
    expected = expected.ravel().round(7).tolist()
    cases.append({"kind": kind, "settings": settings, "table": table, "output": output, "expected": expected})


for name, (x, y) in TABLES.items():
    train, test = (x[:TRAIN], y[:TRAIN]), x[TRAIN:]
    for kind, settings, model in MODELS:
        record(kind, settings, name, "probabilities", model.fit(*train).predict_proba(test))
    plain = neighbors.NearestCentroid().fit(*train).predict(test)
    record("nearest-centroid", {"standardise": False}, name, "classes", plain)
    for ours, theirs in MACHINES[: 1 if name == "unscaled" else None]:
        decisions = svm.SVC(tol=1e-8, decision_function_shape="ovo", **theirs).fit(*train).decision_function(test)
        # With more than two classes, a positive value stands for a pair's first class.
        record("svm", ours | {"tolerance": 1e-6}, name, "decisions", decisions if y.max() == 1 else -decisions)
    draws = [svm.SVC(probability=True, random_state=seed).fit(*train).predict_proba(test) for seed in range(20)]
    record("svm", {}, name, "probabilities", np.mean(draws, axis=0))
tables = {name: {"columns": x.T.tolist(), "labels": y[:TRAIN].tolist()} for name, (x, y) in TABLES.items()}
text = json.dumps({"tables": tables, "cases": cases}, separators=(",", ":"))
Path(__file__).with_suffix(".json").write_text(text.replace('{"kind"', '\n{"kind"') + "\n")
