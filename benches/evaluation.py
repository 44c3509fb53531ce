"""`evaluate` and `significance-test` beside scikit-learn, SciPy and statsmodels: one thread's CPU seconds.

    cargo build --release -p foldwise-bench-statistics
    python benches/evaluation.py 383x2x17 7679x3x13 1000000x2x20

A study is ROWSxCLASSESxMODELS, on ten folds of synthetic predictions. Python computes the metrics, curves and tests,
and leaves out the intervals. Its work per model and per pair is timed on `--sample` models and scaled up to the rest.
"""

import argparse
import itertools
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import statsmodels.api as sm
from numpy.typing import NDArray
from scipy import special, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.diagnostic_gen import test_chisquare_binning
from threadpoolctl import threadpool_limits

BINARY = Path(__file__).parent.parent / "target/release/time-statistics"
FOLDS = 10
Array = NDArray[Any]


def of_interest(probabilities: Array) -> range:
    return range(1, 2) if probabilities.shape[1] == 2 else range(probabilities.shape[1])


def evaluate(labels: Array, probabilities: Array) -> list[float]:
    """One model's tables. Returns each fold's accuracy."""
    accuracies = []
    for fold in range(FOLDS):
        y, p = labels[fold::FOLDS].copy(), probabilities[fold::FOLDS].copy()
        said = p.argmax(1)
        accuracies.append(metrics.accuracy_score(y, said))
        for of_classes in (metrics.precision_recall_fscore_support, metrics.confusion_matrix):
            of_classes(y, said)
        metrics.matthews_corrcoef(y, said), metrics.cohen_kappa_score(y, said)
        metrics.log_loss(y, p), metrics.brier_score_loss(y, p)
        calibration_curve(said == y, p.max(1), n_bins=15)
        for c in range(p.shape[1]):
            metrics.auc(*metrics.roc_curve(y == c, p[:, c])[:2])
            precision, recall, _ = metrics.precision_recall_curve(y == c, p[:, c])
            np.diff(recall) @ precision[:-1]
    for c in of_interest(probabilities):
        truth, logit = labels == c, special.logit(probabilities[:, c])
        calibration_curve(truth, probabilities[:, c], n_bins=10)
        sm.Logit(truth, sm.add_constant(logit)).fit(disp=False)
        sm.Logit(truth, np.ones_like(logit), offset=logit).fit(disp=False)
    return accuracies


def prepare(labels: Array, probabilities: Array) -> dict[str, Any]:
    """What the tests need of one model, and its Hosmer-Lemeshow tests."""
    said, scores, placements = probabilities.argmax(1), [], []
    for fold in range(FOLDS):
        y, p, answers = labels[fold::FOLDS], probabilities[fold::FOLDS], said[fold::FOLDS]
        area = metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
        scores.append([metrics.f1_score(y, answers, average="macro"), (y == answers).mean(), area])
    for c in of_interest(probabilities):
        truth, p = labels == c, probabilities[:, c]
        ranks = stats.rankdata(p)
        placements.append([(ranks[side] - stats.rankdata(p[side])) / (~side).sum() for side in (truth, ~truth)])
        test_chisquare_binning(np.c_[truth, ~truth], np.c_[p, 1 - p], sort_var=p, bins=10, df=10)
    return {"scores": np.array(scores), "placements": placements, "right": said == labels}


def compare(first: dict[str, Any], second: dict[str, Any]) -> float:
    """One pair's tests. Returns the first metric's corrected t."""
    plain = stats.ttest_rel(first["scores"], second["scores"]).statistic
    corrected = plain / math.sqrt(1 + FOLDS / (FOLDS - 1))
    stats.t.sf(abs(corrected), FOLDS - 1)
    stats.wilcoxon(first["scores"], second["scores"])
    stats.studentized_range.sf(abs(plain), 3, np.inf)
    for own, other in zip(first["placements"], second["placements"], strict=False):
        stats.norm.sf(sum((a - b).var(ddof=1) / len(a) for a, b in zip(own, other, strict=False)))
    wins, losses = (np.count_nonzero(a["right"] & ~b["right"]) for a, b in [(first, second), (second, first)])
    mcnemar([[0, wins], [losses, 0]])
    return float(corrected[0])


def timed(work: Callable[[], list[Any]], total: int) -> tuple[list[Any], float]:
    start = time.process_time()
    results = work()
    return results, (time.process_time() - start) * total / len(results)


def measure(rows: int, classes: int, models: int, sample: int) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    shared = 2 * np.eye(classes)[labels] + random.normal(size=(rows, classes))
    predictions = np.stack([special.softmax(shared + random.normal(size=shared.shape), axis=1) for _ in range(models)])
    with tempfile.TemporaryDirectory() as folder:
        for name, values in [("labels", labels), ("folds", np.arange(rows) % FOLDS), ("probabilities", predictions)]:
            np.asarray(values, dtype=float).tofile(Path(folder) / name)
        ours = json.loads(subprocess.check_output([BINARY, folder], env=os.environ | {"RAYON_NUM_THREADS": "1"}))

    some = predictions[:sample]
    accuracies, evaluating = timed(lambda: [evaluate(labels, model) for model in some], models)
    prepared, preparing = timed(lambda: [prepare(labels, model) for model in some], models)
    t, comparing = timed(lambda: [compare(*pair) for pair in itertools.combinations(prepared, 2)], math.comb(models, 2))
    theirs = {"evaluate": (evaluating, np.mean(accuracies[0])), "significance-test": (preparing + comparing, t[0])}
    for stage, (seconds, first) in theirs.items():
        assert math.isclose(first, ours[stage]["first"], rel_tol=1e-6), f"{stage} gives another result"
        own = ours[stage]["seconds"]
        print(f"| {rows:,} | {classes} | {models} | `{stage}` | {own:.3g} | {seconds:.3g} | {seconds / own:.0f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="+")
    parser.add_argument("--sample", type=int, default=5)
    options = parser.parse_args()
    print("| Rows | Classes | Models | Stage | foldwise (s) | Python (s) | Speed-up |\n" + "|---" * 7 + "|")
    with threadpool_limits(1):
        for study in options.studies:
            rows, classes, models = map(int, study.split("x"))
            measure(rows, classes, models, options.sample)


if __name__ == "__main__":
    main()
