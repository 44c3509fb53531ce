"""The classical models, and the stages that tune, select for, combine and calibrate them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from models import original
from scipy import sparse, stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import RandomizedSearchCV, TunedThresholdClassifierCV, cross_val_score
from timing import Work

from cells.cell import Cell, Stages, below, chain, described, keep, split
from cells.data import one_hot
from cells.tables import Array, Table, folds, read

FORESTS, EXACT = ["random-forest", "extra-trees"], ["adaboost", "gradient-boosting"]
BINNED = ["hist-gradient-boosting", "xgboost", "lightgbm", "catboost"]
SIMPLE = ["logistic-regression", "nearest-centroid", "gaussian-nb", "bernoulli-nb", "multinomial-nb", "complement-nb"]
# By table, the trees of each of FORESTS, EXACT and BINNED.
TREES = {
    "400": (100, 100, 100),
    "30000": (20, 10, 50),
    "1000000": (1, 1, 10),
    "wide": (20, 3, 3),
    "levels": (10, 10, 20),
    "classes": (20, 2, 5),
}
LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}
# These peers take no sparse matrix, or are slower on one.
DENSE = {"gaussian-nb", "nearest-centroid", "knn", "hist-gradient-boosting", "mlp"}
INNER_FOLDS = 3


def fit(make: Callable[[], Any], form: str = "array") -> Work:
    """Fits and predicts on each fold. `form` is `array`, `frame`, or `sparse` or `dense` for one-hot rows."""
    is_encoded = form in ("sparse", "dense")
    encoders = [one_hot().fit(read("numbers")[0][["code"]].take(train)) for train, _ in folds() if is_encoded]

    def work() -> None:
        features, labels = read("numbers")
        code = features.pop("code").to_frame() if is_encoded else None
        table = features if form == "frame" else np.ascontiguousarray(features)

        def rows(fold: int, places: Array) -> Any:
            taken = table.take(places, axis=0)
            if code is None:
                return taken
            indicators = encoders[fold].transform(code.take(places))
            return np.c_[taken, indicators.toarray()] if form == "dense" else sparse.hstack([taken, indicators], "csr")

        for fold, (train, test) in enumerate(folds()):
            model = make().fit(rows(fold, train), labels[train])
            keep(model, model.predict_proba(rows(fold, test)))

    return work


def model(table: Table, kind: str, **settings: Any) -> Cell:
    own: dict[str, Any] = {}
    above, form = split("numbers"), "array"
    if table.levels and kind in LIBRARIES:
        form, own = "frame", {"cat_features": ["code"]} if kind == "catboost" else {}
    elif table.levels:
        above, form = chain(above, "encode"), "dense" if kind in DENSE else "sparse"
    own |= {"early_stopping": False} if kind == "hist-gradient-boosting" else {}
    own |= {"hidden_layer_sizes": (64, 32), "batch_size": 128} if kind == "mlp" else {}
    theirs = partial(fit, lambda: original(kind, settings).set_params(**own), form)
    stages = below(above, kind, **settings)
    return Cell(kind, LIBRARIES.get(kind, "scikit-learn"), theirs, above, stages, size=described(settings))


class Subsets:
    """What a wrapper search costs without the search: it scores random halves of the columns, and fits the best."""

    def __init__(self, judge: Any, evaluations: int) -> None:
        self.judge, self.evaluations = judge, evaluations

    def fit(self, rows: Array, labels: Array) -> "Subsets":
        def score(kept: Array) -> float:
            return cross_val_score(self.judge, rows[:, kept], labels, cv=INNER_FOLDS).mean()

        self.kept = max(np.random.default_rng(0).random((self.evaluations, rows.shape[1])) < 0.5, key=score)
        self.judge.fit(rows[:, self.kept], labels)
        return self

    def predict_proba(self, rows: Array) -> Array:
        return self.judge.predict_proba(rows[:, self.kept])


def composites(table: Table) -> Iterator[Cell]:
    """Neither side has the models that these build on beforehand."""
    above, size = split("numbers"), {"trees": 10 if table.classes == 2 else 2}
    judge, booster = below(above, "xgboost", **size), partial(original, "xgboost", size)
    members = ["logistic-regression", "gaussian-nb"]
    linear, both = below(above, members[0]), below(above, members[0]) | below(above, members[1])
    logistic = partial(original, members[0], {})

    def cell(kind: str, peer: str, make: Callable[[], Any], first: Stages, size: str, **settings: Any) -> Cell:
        settings |= {} if kind in ("tune", "cfa-sa") else {"held_out": "inner"}
        stages = first | below(first, kind, folds=INNER_FOLDS, **settings)
        return Cell(kind, peer, partial(fit, make), above, stages, size=size)

    if table.rows <= 30_000 and table.columns == 20:
        rates, trees = {"learning_rate": stats.uniform(0.05, 0.45)}, f"xgboost, {described(size)}"
        yield cell(
            "tune",
            "RandomizedSearchCV",
            lambda: RandomizedSearchCV(booster(), rates, n_iter=5, cv=INNER_FOLDS, scoring="neg_log_loss"),
            judge,
            f"trials 5, {trees}",
            trials=5,
            space={"learning_rate": {"min": 0.05, "max": 0.5}},
        )
        search = partial(Subsets, booster(), 10)
        yield cell("cfa-sa", "cross_val_score", search, judge, f"evaluations 10, {trees}", evaluations=10)
    stack = partial(StackingClassifier, [(kind, original(kind, {})) for kind in members], cv=INNER_FOLDS)
    yield cell("ensemble", "StackingClassifier", stack, both, " and ".join(members), **{"from": members})
    calibrated = partial(CalibratedClassifierCV, logistic(), method="temperature", cv=INNER_FOLDS, ensemble=False)
    yield cell("temperature-scale", "CalibratedClassifierCV", calibrated, linear, members[0])
    if table.classes == 2:
        tuned = partial(TunedThresholdClassifierCV, logistic(), cv=INNER_FOLDS)
        yield cell("threshold", "TunedThresholdClassifierCV", tuned, linear, members[0], sensitivity=0.9)


def cells(table: Table) -> Iterator[Cell]:
    yield from (model(table, kind) for kind in SIMPLE)
    if table.rows <= 30_000:
        yield model(table, "knn")
    if table.rows <= 30_000 and not table.levels:
        yield model(table, "svm")
    for kinds, trees in zip([FORESTS, EXACT, BINNED], TREES[table.name], strict=True):
        yield from (model(table, kind, trees=trees) for kind in kinds)
    yield model(table, "mlp", epochs=1 if table.rows > 30_000 else 10)
    if not table.levels:
        yield from composites(table)
