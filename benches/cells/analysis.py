"""Scores, tests, explanations and the report."""

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import evaluation
import numpy as np
import shap
from lime.lime_tabular import LimeTabularExplainer
from matplotlib.figure import Figure
from models import original
from sklearn import metrics
from sklearn.calibration import CalibrationDisplay
from sklearn.inspection import permutation_importance
from timing import Work

from cells.cell import Cell, below, keep, split
from cells.tables import Array, Table, folds, read

MODELS = ["gaussian-nb", "multinomial-nb", "nearest-centroid"]
EXPLAINED_ROWS, BACKGROUND, COALITIONS, SHUFFLES = 5, 20, 2048, 2


def on_predictions(analyse: Callable[[Array, Array], object]) -> Work:
    features, labels = read("numbers")
    rows = features.select_dtypes("number").to_numpy()
    # Sorted by class, so that taking every tenth row makes stratified folds.
    order = np.argsort(labels, kind="stable")
    predictions = [original(kind, {}).fit(rows, labels).predict_proba(rows[order]) for kind in MODELS]
    np.save("predictions.npy", np.clip(predictions, 1e-9, 1 - 1e-9))
    np.save("labels.npy", labels[order])
    return lambda: keep(analyse(np.load("labels.npy"), np.load("predictions.npy")))


def evaluate(labels: Array, predictions: Array) -> object:
    return [evaluation.evaluate(labels, model) for model in predictions]


def test(labels: Array, predictions: Array) -> object:
    prepared = [evaluation.prepare(labels, model) for model in predictions]
    return [evaluation.compare(*pair) for pair in itertools.combinations(prepared, 2)]


def draw(labels: Array, predictions: Array) -> object:
    """One class's three curves and a confusion matrix, which is a small part of a report."""
    figure, page = Figure(), io.BytesIO()
    *curves, last = figure.subplots(1, 4)
    displays = [metrics.RocCurveDisplay, metrics.PrecisionRecallDisplay, CalibrationDisplay]
    for (display, axes), model in itertools.product(zip(displays, curves, strict=True), predictions):
        display.from_predictions(labels == 1, model[:, 1], ax=axes)
    metrics.ConfusionMatrixDisplay.from_predictions(labels, predictions[0].argmax(1), ax=last)
    figure.savefig(page, format="svg")
    return page.getvalue()


def explain(kind: str, settings: dict[str, Any], method: Callable[[Any, Array, Array, Array], object]) -> Work:
    features, labels = read("numbers")
    fitted = [original(kind, settings).fit(features.to_numpy()[train], labels[train]) for train, _ in folds()]

    def work() -> None:
        features, labels = read("numbers")
        rows = features.to_numpy()
        for model, (train, test) in zip(fitted, folds(), strict=True):
            keep(method(model, rows[train], rows[test], labels[test]))

    return work


def tree_shap(model: Any, train: Array, test: Array, labels: Array) -> object:
    return shap.TreeExplainer(model).shap_values(test[:100], check_additivity=False)


def kernel_shap(model: Any, train: Array, test: Array, labels: Array) -> object:
    explainer = shap.KernelExplainer(model.predict_proba, shap.sample(train, BACKGROUND))
    return explainer.shap_values(test[:EXPLAINED_ROWS], nsamples=COALITIONS, l1_reg=False, silent=True)


def lime(model: Any, train: Array, test: Array, labels: Array) -> object:
    explainer = LimeTabularExplainer(train)
    return [explainer.explain_instance(row, model.predict_proba).as_map() for row in test[:EXPLAINED_ROWS]]


def permutation(model: Any, train: Array, test: Array, labels: Array) -> object:
    return permutation_importance(model, test, labels, scoring="accuracy", n_repeats=SHUFFLES)


def cells(table: Table) -> Iterator[Cell]:
    if table.levels:
        return
    if table.columns == 20:
        above = split("numbers", folds=evaluation.FOLDS)
        fitted = above | {kind: {"kind": kind, "from": "folds"} for kind in MODELS}
        scores, size = {"evaluate": {"kind": "evaluate"}}, f"folds {evaluation.FOLDS}, models {len(MODELS)}"
        yield Cell("evaluate", "scikit-learn", partial(on_predictions, evaluate), fitted, scores, size=size)
        for kind, peer, theirs in [("significance-test", "SciPy", test), ("report", "Matplotlib", draw)]:
            yield Cell(kind, peer, partial(on_predictions, theirs), fitted | scores, below(scores, kind), size=size)

    linear, few = "logistic-regression", {"rows": EXPLAINED_ROWS}
    explanations: list[tuple[str, str, Callable[..., object], str, dict[str, Any], dict[str, Any]]] = [
        ("TreeSHAP", "shap", tree_shap, "xgboost", {"trees": 10}, {"methods": "shap", "rows": 100}),
        ("Kernel SHAP", "shap", kernel_shap, linear, {}, {"methods": "shap"} | few),
        ("LIME", "lime", lime, linear, {}, {"methods": "lime"} | few),
        ("permutation", "scikit-learn", permutation, linear, {}, {"methods": "permutation", "shuffles": SHUFFLES}),
    ]
    for name, peer, method, kind, of_model, settings in explanations:
        if table.columns > 20 and method is not tree_shap:
            continue
        above = split("numbers") | below(split("numbers"), kind, **of_model)
        size = ", ".join(
            [kind, *(f"{key} {value}" for key, value in (of_model | settings).items() if key != "methods")]
        )
        theirs = partial(explain, kind, of_model, method)
        yield Cell(f"explain, {name}", peer, theirs, above, below(above, "explain", **settings), size=size)
