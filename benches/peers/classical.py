"""The recurrence study as a Python user writes it.

    python classical.py TABLE.csv TARGET [--jobs 2] [--models a,b]

Prints, as JSON, each model's mean test scores and its fit + predict seconds summed over five folds.
Every model has its library's defaults, except extra-trees, which has the paper's Table 4.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.combine import SMOTETomek
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from sklearn import ensemble, linear_model, metrics, naive_bayes, neighbors, neural_network, svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from xgboost import XGBClassifier

SEED = 42
MODELS: dict[str, Callable[[], Any]] = {
    "logistic-regression": lambda: linear_model.LogisticRegression(max_iter=1000),
    "svm": lambda: svm.SVC(probability=True),
    "knn": neighbors.KNeighborsClassifier,
    "nearest-centroid": neighbors.NearestCentroid,
    "gaussian-nb": naive_bayes.GaussianNB,
    "bernoulli-nb": naive_bayes.BernoulliNB,
    "multinomial-nb": naive_bayes.MultinomialNB,
    "complement-nb": naive_bayes.ComplementNB,
    "random-forest": ensemble.RandomForestClassifier,
    "extra-trees": ensemble.ExtraTreesClassifier,
    "adaboost": ensemble.AdaBoostClassifier,
    "gradient-boosting": ensemble.GradientBoostingClassifier,
    "hist-gradient-boosting": ensemble.HistGradientBoostingClassifier,
    "xgboost": lambda: XGBClassifier(n_jobs=1, enable_categorical=True),
    "lightgbm": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
    "catboost": lambda: CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False),
    "mlp": neural_network.MLPClassifier,
}
TABLE_4 = {"n_estimators": 500, "criterion": "entropy", "max_features": None, "class_weight": "balanced"}


class Fold(NamedTuple):
    """Features are an array, or a data frame where they have categories."""

    train: Any
    train_labels: NDArray[np.int64]
    test: Any
    test_labels: NDArray[np.int64]


def split(features: pd.DataFrame, labels: NDArray[np.int64]) -> list[Fold]:
    splits = StratifiedKFold(5, shuffle=True, random_state=SEED).split(features, labels)
    return [Fold(features.iloc[train], labels[train], features.iloc[test], labels[test]) for train, test in splits]


def prepare(fold: Fold, resample: bool) -> Fold:
    numeric = fold.train.select_dtypes("number").columns
    one_hot = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False)
    transform = make_column_transformer(
        (make_pipeline(SimpleImputer(), MinMaxScaler(clip=True)), numeric),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot), fold.train.columns.difference(numeric)),
    )
    train, labels = transform.fit_transform(fold.train), fold.train_labels
    if resample:
        train, labels = SMOTETomek(random_state=SEED).fit_resample(train, labels)
    return Fold(train, labels, transform.transform(fold.test), fold.test_labels)


def fit_and_predict(model: Any, fold: Fold, seed: int) -> tuple[NDArray[np.float64], float]:
    """The test rows' probabilities, and the CPU seconds that they took."""
    warnings.simplefilter("ignore")
    np.random.seed(seed)
    start = time.process_time()
    probabilities = model.fit(fold.train, fold.train_labels).predict_proba(fold.test)
    return probabilities, time.process_time() - start


def scores(labels: NDArray[np.int64], probabilities: NDArray[np.float64]) -> dict[str, float]:
    areas = [metrics.roc_auc_score(labels == label, column) for label, column in enumerate(probabilities.T)]
    return {"accuracy": metrics.accuracy_score(labels, probabilities.argmax(1)), "auroc": float(np.mean(areas))}


def study_fold(name: str, fold: Fold) -> dict[str, Any]:
    model = MODELS[name]().set_params(**(TABLE_4 if name == "extra-trees" else {}))
    probabilities, seconds = fit_and_predict(model, fold, SEED)
    return {"model": name, **scores(fold.test_labels, probabilities), "seconds": seconds}


def main() -> None:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser()
    parser.add_argument("table")
    parser.add_argument("target")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--models", default=",".join(MODELS))
    arguments = parser.parse_args()

    features = pd.read_csv(arguments.table, na_values=["?"], skipinitialspace=True)
    labels = pd.factorize(features.pop(arguments.target), sort=True)[0]
    folds = [prepare(fold, resample=True) for fold in split(features, labels)]
    tasks = (delayed(study_fold)(name, fold) for name in arguments.models.split(",") for fold in folds)
    by_model = pd.DataFrame(Parallel(arguments.jobs)(tasks)).groupby("model", sort=False)
    table = by_model.mean().assign(seconds=by_model.seconds.sum())
    print(json.dumps(table.round(4).to_dict("index"), indent=1))


if __name__ == "__main__":
    main()
