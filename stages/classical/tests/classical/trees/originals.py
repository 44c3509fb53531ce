"""Writes originals.json: small synthetic tables, and the original libraries' answers for their last rows.

The settings leave nothing to chance, and leaves are large, so that splits seldom tie. Binned models get few distinct
values, so that every library makes the same bins.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import clone, ensemble, tree
from xgboost import XGBClassifier

TRAIN, TEST = 300, 10
LEVELS = 7


def table(classes, seed, decimals=3, gaps=False, category=False):
    random = np.random.default_rng(seed)
    shares = np.arange(classes + 1, 1, -1)
    labels = random.choice(classes, TRAIN + TEST, p=shares / shares.sum())
    numbers = random.normal(size=(len(labels), 3)) + random.uniform(0, 2, (classes, 3))[labels]
    frame = pd.DataFrame((3 * numbers.clip(-1, 3)).round(decimals))
    frame[3] = (random.random(len(labels)) < 0.1 + 0.3 * (labels == 1)).astype(float)
    if gaps:
        frame.loc[random.random(len(labels)) < 0.1 + 0.2 * (labels == 0), 0] = np.nan
    if category:
        chances = random.dirichlet([2] * LEVELS, classes)
        frame[4] = pd.Categorical([random.choice(LEVELS, p=chances[label]) for label in labels])
    return frame, labels


TABLES = {
    "binary": table(2, 1),
    "three": table(3, 2),
    "binned": table(2, 3, decimals=0),
    "binned-three": table(3, 4, decimals=0),
    "gaps": table(2, 5, decimals=0, gaps=True),
    "category": table(2, 6, decimals=0, category=True),
}
EXACT = ["binary", "three"]
BINNED = ["binned", "binned-three", "gaps"]
WEIGHTED = {"class_weight": "balanced"}
MODELS = [
    ("adaboost", {}, ensemble.AdaBoostClassifier(), EXACT),
    (
        "adaboost",
        {"trees": 8, "learning_rate": 0.5, "max_depth": 2, "min_samples_leaf": 20, "criterion": "entropy"},
        ensemble.AdaBoostClassifier(
            tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=20, criterion="entropy"),
            n_estimators=8,
            learning_rate=0.5,
        ),
        EXACT,
    ),
    (
        "gradient-boosting",
        {"trees": 20, "min_samples_leaf": 30},
        ensemble.GradientBoostingClassifier(n_estimators=20, min_samples_leaf=30),
        EXACT,
    ),
    ("hist-gradient-boosting", {"trees": 10}, ensemble.HistGradientBoostingClassifier(max_iter=10), BINNED),
    (
        "hist-gradient-boosting",
        {"trees": 10, "max_leaves": 5, "l2": 2, **WEIGHTED},
        ensemble.HistGradientBoostingClassifier(max_iter=10, max_leaf_nodes=5, l2_regularization=2, **WEIGHTED),
        ["binned"],
    ),
    ("xgboost", {"trees": 10, "min_child_weight": 5}, XGBClassifier(n_estimators=10, min_child_weight=5), BINNED),
    # LightGBM rounds its estimate of the rows bin by bin, so the limit on them is left out.
    (
        "lightgbm",
        {"trees": 10, "min_samples_leaf": 1, "min_child_weight": 4.9},
        LGBMClassifier(n_estimators=10, min_child_samples=1, min_child_weight=4.9, verbose=-1),
        BINNED,
    ),
    # Stumps, since each library has its own way with a level that has few rows in a node.
    (
        "hist-gradient-boosting",
        {"trees": 30, "max_depth": 1},
        ensemble.HistGradientBoostingClassifier(max_iter=30, max_depth=1),
        ["category"],
    ),
    (
        "xgboost",
        {"trees": 30, "max_depth": 1},
        XGBClassifier(n_estimators=30, max_depth=1, enable_categorical=True),
        ["category"],
    ),
    (
        "lightgbm",
        {"trees": 30, "max_depth": 1, "min_samples_leaf": 1},
        LGBMClassifier(n_estimators=30, max_depth=1, min_child_samples=1, verbose=-1),
        ["category"],
    ),
    (
        "catboost",
        {"trees": 10, "max_depth": 3, "random_strength": 0, "subsample": 1},
        CatBoostClassifier(10, depth=3, random_strength=0, bootstrap_type="No", verbose=0, allow_writing_files=False),
        ["binned", "binned-three"],
    ),
]

cases = []
for kind, settings, unfitted, names in MODELS:
    for name in names:
        x, y = TABLES[name]
        model = clone(unfitted).fit(x[:TRAIN], y[:TRAIN])
        expected = model.predict_proba(x[TRAIN:]).astype(float)
        # Exact trees break ties at random, and a tie could go the other way with the columns reversed.
        mirrored = clone(unfitted).fit(x.iloc[:TRAIN, ::-1], y[:TRAIN]).predict_proba(x.iloc[TRAIN:, ::-1])
        assert name not in EXACT or np.allclose(mirrored, expected, atol=1e-6), (kind, name)
        case = {"kind": kind, "settings": settings, "table": name, "expected": expected.ravel().round(7).tolist()}
        if (kind, name) in [("gradient-boosting", "binary"), ("lightgbm", "gaps")]:
            case["shapley"] = shap.TreeExplainer(model).shap_values(x[TRAIN:]).ravel().round(7).tolist()
        cases.append(case)
tables = {
    name: {
        "columns": [[None if np.isnan(value) else value for value in x[column].astype(float)] for column in x],
        "levels": [LEVELS if dtype == "category" else 0 for dtype in x.dtypes],
        "labels": y[:TRAIN].tolist(),
    }
    for name, (x, y) in TABLES.items()
}
text = json.dumps({"tables": tables, "cases": cases}, separators=(",", ":")).replace(".0,", ",")
Path(__file__).with_suffix(".json").write_text(text.replace('{"kind"', '\n{"kind"') + "\n")
