"""Loading, splitting, preprocessing and resampling."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, QuantileTransformer, StandardScaler
from timing import Work

from cells.cell import Cell, below, chain, keep, loaded, split
from cells.tables import Table, folds, read

MAX_LEVELS = 256


def one_hot() -> OneHotEncoder:
    """Its output is sparse."""
    return OneHotEncoder(max_categories=MAX_LEVELS, handle_unknown="ignore")


def load(file: str, store: bool) -> Work:
    def work() -> None:
        if file.endswith(".csv"):
            table = pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(use_threads=False))
        else:
            table = pyarrow.parquet.ParquetFile(file).read(use_threads=False)
        if store:
            text = [field.name for field in table.schema if field.type == "string"]
            pyarrow.parquet.write_table(table, "result.parquet", use_dictionary=text, write_statistics=False)

    return work


def stratify() -> None:
    features, labels = read("mixed")
    keep(list(StratifiedKFold(10, shuffle=True).split(features, labels)))


def transform(step: Any, categories: bool) -> Work:
    def work() -> None:
        features, _ = read("mixed")
        columns = features.select_dtypes("category" if categories else "number")
        columns = columns if categories else np.ascontiguousarray(columns)
        for train, _ in folds():
            step.fit_transform(columns.take(train, axis=0))
            keep(step)

    return work


def resample(sampler: Any, form: str) -> Work:
    def work() -> None:
        features, labels = read(form)
        rows = features.fillna({"x0": 0.5, "x1": 0.5}) if form == "mixed" else np.ascontiguousarray(features)
        for train, _ in folds():
            keep(np.bincount(sampler.fit_resample(rows.take(train, axis=0), labels[train])[1]))

    return work


def cells(table: Table) -> Iterator[Cell]:
    for name, file in [("CSV", "mixed.csv"), ("Parquet", "mixed.parquet")]:
        yield Cell(f"load {name}", "pyarrow", partial(load, file, True), {}, loaded(file))
        if table.rows >= 1_000_000:
            yield Cell(f"load {name}, peer stores nothing", "pyarrow", partial(load, file, False), {}, loaded(file))
    data = loaded("mixed.parquet")
    yield Cell("split", "StratifiedKFold", lambda: stratify, data, below(data, "split", folds=10), size="folds 10")

    mixed = split("mixed")
    for kind, settings, step in [
        ("impute", {"method": "mean"}, SimpleImputer(strategy="mean")),
        ("impute", {"method": "median"}, SimpleImputer(strategy="median")),
        ("encode", {}, one_hot()),
        ("scale", {"method": "min-max"}, MinMaxScaler()),
        ("scale", {"method": "standard"}, StandardScaler()),
        ("scale", {"method": "quantile"}, QuantileTransformer(output_distribution="normal")),
    ]:
        name, theirs = " ".join([kind, *settings.values()]), partial(transform, step, kind == "encode")
        yield Cell(name, type(step).__name__, theirs, mixed, below(mixed, kind, **settings))

    numbers, filled = split("numbers"), chain(mixed, "impute")
    if not table.levels:
        yield Cell("smote", "SMOTE", partial(resample, SMOTE(), "numbers"), numbers, below(numbers, "smote"))
    if not table.levels and table.rows <= 30_000:
        theirs = partial(resample, SMOTETomek(), "numbers")
        yield Cell("smote with Tomek links", "SMOTETomek", theirs, numbers, below(numbers, "smote", tomek="both"))
    # With 10,000 levels SMOTENC takes 5 GiB.
    if not table.levels and table.rows <= 30_000:
        theirs = partial(resample, SMOTENC(table.categories), "mixed")
        yield Cell("smote with categories", "SMOTENC", theirs, filled, below(filled, "smote"))
