"""Each model beside its Python original on the same folds: parity, and one thread's CPU seconds to fit and predict.

    cargo build --release -p foldwise-bench-fit    # with `--features networks` for mlp
    python benches/models.py --models xgboost,knn --tables recurrence,adult,30000 --set trees=20

A table is recurrence, hypothyroid, adult or bank (found under $FOLDWISE_MIRROR), or a number of synthetic training
rows. Real tables have five folds, and the first two get SMOTE-Tomek. A synthetic table has one fold, with a quarter as
many test rows. Scores are means over folds, and seconds are sums. Prints a Markdown table.
"""

import argparse
import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from peers.classical import MODELS, SEED, Fold, fit_and_predict, prepare, scores, split
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parent.parent
# A quick fit is repeated for this long on both sides, and the fastest counts.
LEAST_SECONDS = 0.05
# File name, target, options for pandas, and whether to resample.
TABLES: dict[str, tuple[str, str, dict[str, Any], bool]] = {
    "recurrence": ("Thyroid_Diff.csv", "Recurred", {}, True),
    "hypothyroid": ("hypothyroid.csv", "binaryClass", {}, True),
    "adult": ("adult.data", "x14", {"names": [f"x{place}" for place in range(15)]}, False),
    "bank": ("bank.csv", "y", {"sep": ";"}, False),
}
# Settings that an original spells differently. `--ours` and `--theirs` cover the rest.
PEER_NAMES = {"trees": "n_estimators", "c": "C", "neighbours": "n_neighbors", "epochs": "max_iter"}
PEER_NAMES_BY_MODEL = {"hist-gradient-boosting": {"trees": "max_iter"}}
PEER_VALUES = {"all": None, "none": None}
# With its default tolerance, scikit-learn stops up to 0.1 short in probability. The timed fit keeps that default.
CONVERGED = {"logistic-regression": {"solver": "newton-cholesky", "tol": 1e-10}}


def find(name: str) -> Path:
    found = next(Path(os.environ["FOLDWISE_MIRROR"]).rglob(name), None)
    if found is None:
        raise SystemExit(f"{name} is not under $FOLDWISE_MIRROR")
    return found


def synthetic(rows: int, classes: int) -> Fold:
    """Sixteen numbers and four flags, with unequal classes and 2% of labels drawn at random."""
    shares = np.arange(classes, 0, -1)
    features, labels = make_classification(
        rows + rows // 4,
        n_features=20,
        n_informative=10,
        n_classes=classes,
        weights=list(shares / shares.sum()),
        flip_y=0.02,
        random_state=SEED,
    )
    features[:, -4:] = features[:, -4:] > 0
    features = (features - features.min(0)) / np.ptp(features, axis=0)
    return Fold(features[:rows], labels[:rows], features[rows:], labels[rows:])


def folds_of(table: str, arguments: argparse.Namespace) -> list[Fold]:
    if table.isdigit():
        return [synthetic(int(table), arguments.classes)]
    name, target, options, resample = TABLES[table]
    features = pd.read_csv(find(name), na_values=["?"], skipinitialspace=True, **options)
    labels = pd.factorize(features.pop(target), sort=True)[0]
    if not arguments.raw:
        return [prepare(fold, resample) for fold in split(features, labels)[: arguments.folds]]
    for column in features.select_dtypes(exclude="number"):
        # CatBoost takes no missing category, so a gap is a level for everyone.
        features[column] = features[column].fillna("?").astype("category")
    return split(features.dropna(axis="columns", how="all"), labels)[: arguments.folds]


def level_counts(features: Any) -> list[int]:
    return [len(dtype.categories) if dtype == "category" else 0 for dtype in pd.DataFrame(features[:1]).dtypes]


def write(path: Path, features: Any, labels: NDArray[np.int64]) -> None:
    frame = pd.DataFrame(features)
    with path.open("wb") as file:
        for column in (frame[name] for name in frame):
            (column.cat.codes if column.dtype == "category" else column).to_numpy(np.float64).tofile(file)
        labels.astype(np.float64).tofile(file)


def run_ours(
    name: str, fold: Fold, seed: int, folder: Path, arguments: argparse.Namespace, explain: bool = False
) -> tuple[NDArray[np.float64], float]:
    classes = int(fold.train_labels.max()) + 1
    job = {
        "kind": name,
        "settings": dict(arguments.set + arguments.ours),
        "seed": seed,
        "folder": str(folder),
        "classes": classes,
        "levels": level_counts(fold.train),
        "least_seconds": LEAST_SECONDS,
        "explain": explain,
    }
    done = subprocess.run([arguments.binary], input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True)
    return np.fromfile(folder / "probabilities").reshape(-1, classes), float(done.stdout)


def original(name: str, settings: dict[str, Any]) -> Any:
    """The Python model with these of foldwise's settings."""
    names = PEER_NAMES | PEER_NAMES_BY_MODEL.get(name, {})
    translated = {names.get(key, key): PEER_VALUES.get(str(value), value) for key, value in settings.items()}
    return MODELS[name]().set_params(**translated)


def configured(name: str, fold: Fold, arguments: argparse.Namespace) -> Any:
    own = dict(arguments.theirs)
    if name == "catboost":
        own["cat_features"] = [place for place, levels in enumerate(level_counts(fold.train)) if levels]
    return original(name, dict(arguments.set)).set_params(**own)


def run_theirs(name: str, fold: Fold, seed: int, arguments: argparse.Namespace) -> tuple[NDArray[np.float64], float]:
    times: list[float] = []
    while sum(times) < LEAST_SECONDS:
        probabilities, seconds = fit_and_predict(configured(name, fold, arguments), fold, seed)
        times.append(seconds)
    if name in CONVERGED:
        probabilities, _ = fit_and_predict(configured(name, fold, arguments).set_params(**CONVERGED[name]), fold, seed)
    return probabilities, min(times)


def compare(name: str, folds: list[Fold], folders: list[Path], arguments: argparse.Namespace) -> list[str]:
    ours, theirs, differences = [], [], []
    for seed, (fold, folder) in enumerate(zip(folds, folders, strict=True), arguments.seed):
        probabilities, seconds = run_ours(name, fold, seed, folder, arguments)
        ours.append(scores(fold.test_labels, probabilities) | {"seconds": seconds * len(folds)})
        if not arguments.alone:
            expected, seconds = run_theirs(name, fold, seed, arguments)
            theirs.append(scores(fold.test_labels, expected) | {"seconds": seconds * len(folds)})
            differences.append(np.abs(probabilities - expected).max())
    sides = [pd.DataFrame(side).mean() for side in (ours, theirs) if side]
    formats = {"accuracy": ".4f", "auroc": ".4f", "seconds": ".3g"}
    cells = [" / ".join(format(side[key], style) for side in sides) for key, style in formats.items()]
    if arguments.alone:
        return cells
    return [*cells, f"{sides[1].seconds / sides[0].seconds:.1f}x", f"{max(differences):.0e}"]


def setting(text: str) -> tuple[str, Any]:
    key, value = text.split("=", 1)
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--tables", default=",".join([*TABLES, "400", "30000"]))
    parser.add_argument("--folds", type=int, default=5, help="run only the first few folds")
    parser.add_argument("--classes", type=int, default=2, help="of a synthetic table")
    parser.add_argument("--seed", type=int, default=SEED, help="of the models; the folds stay the same")
    parser.add_argument("--raw", action="store_true", help="pass categories and gaps as they are, with no resampling")
    parser.add_argument("--alone", action="store_true", help="do not run the originals")
    for option, side in [("--set", "both sides"), ("--ours", "foldwise only"), ("--theirs", "the original only")]:
        parser.add_argument(option, type=setting, action="append", default=[], metavar="NAME=VALUE", help=side)
    parser.add_argument("--binary", default=ROOT / "target/release/foldwise-bench-fit")
    return parser


def main() -> None:
    arguments = options(__doc__).parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)

    print("| Table | Model | Accuracy, ours / theirs | AUROC | CPU seconds | Speed | Largest gap in probability |")
    print("|---" * 7 + "|")
    for table in arguments.tables.split(","):
        folds = folds_of(table, arguments)
        with tempfile.TemporaryDirectory() as scratch:
            folders = [Path(scratch, str(place)) for place in range(len(folds))]
            for fold, folder in zip(folds, folders, strict=True):
                folder.mkdir()
                write(folder / "train", fold.train, fold.train_labels)
                write(folder / "test", fold.test, fold.test_labels)
            for name in arguments.models.split(","):
                print("|", " | ".join([table, name, *compare(name, folds, folders, arguments)]), "|", flush=True)


if __name__ == "__main__":
    main()
