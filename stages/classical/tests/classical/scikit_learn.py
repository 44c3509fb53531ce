"""Writes scikit_learn.json: small synthetic tables, and scikit-learn's probabilities for their last rows."""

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
]

cases = []
for kind, settings, model in MODELS:
    for name, (x, y) in TABLES.items():
        expected = model.fit(x[:TRAIN], y[:TRAIN]).predict_proba(x[TRAIN:])
        cases.append({"kind": kind, "settings": settings, "table": name, "expected": expected.ravel().round(7).tolist()})
tables = {name: {"columns": x.T.tolist(), "labels": y[:TRAIN].tolist()} for name, (x, y) in TABLES.items()}
text = json.dumps({"tables": tables, "cases": cases}, separators=(",", ":"))
Path(__file__).with_suffix(".json").write_text(text.replace('{"kind"', '\n{"kind"') + "\n")
