"""The synthetic tables, and how a peer reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray
from scipy.special import ndtr

SEED = 20270105
FOLDS = 2
CATEGORIES = ["c0", "c1", "c2", "c3"]
Array = NDArray[Any]


@dataclass(frozen=True)
class Table:
    """Each has two forms. `numbers` is ready for any model. `mixed` has gaps, and categories in place of its flags."""

    name: str
    title: str
    rows: int
    columns: int = 20
    classes: int = 2
    # Of one more column, `code`, which both forms have.
    levels: int = 0

    @property
    def categories(self) -> list[str]:
        return CATEGORIES + ["code"] * bool(self.levels)

    def write(self) -> None:
        """Writes its files, and the peers' folds, in the current folder."""
        random = np.random.default_rng(SEED)
        values = random.normal(size=(self.columns, self.rows))
        hidden = np.tanh(values[-12:].T @ random.normal(size=(12, 16)) / 2)
        logits = hidden @ random.normal(size=(16, self.classes)) + random.gumbel(size=(self.rows, self.classes))
        margins = logits[:, 1] - logits[:, 0]
        labels = logits.argmax(1) if self.classes > 2 else (margins > np.quantile(margins, 0.92)).astype(int)
        # Every class is to have rows enough for inner folds and neighbours.
        labels[: 16 * self.classes] = np.arange(self.classes).repeat(16)

        def named(prefix: str, codes: Array) -> pa.Array:
            return pa.array([f"{prefix}{code:02}" for code in range(codes.max() + 1)]).take(codes)

        uniform = ndtr(values)
        shared = {f"x{place}": column.round(5) for place, column in enumerate(uniform[:-4])}
        if self.levels:
            skewed = (self.levels * random.random(self.rows) ** 3).astype(int)
            shared["code"] = named("K", random.permutation(np.r_[np.arange(self.levels), skewed[self.levels :]]))
        last, target = list(zip(CATEGORIES, uniform[-4:], strict=True)), {"y": named("class ", labels)}
        flags = {name: column.round() for name, column in last}
        pyarrow.parquet.write_table(pa.table(shared | flags | target), "numbers.parquet")

        gaps = {name: pa.array(shared[name], mask=random.random(self.rows) < 0.05) for name in ("x0", "x1")}
        levels = {name: named("level ", (column * (3 + 2 * int(name[1]))).astype(int)) for name, column in last}
        mixed = pa.table(shared | gaps | levels | target)
        pyarrow.parquet.write_table(mixed, "mixed.parquet")
        pyarrow.csv.write_csv(mixed, "mixed.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
        np.save("folds.npy", labels.argsort(kind="stable").argsort() % FOLDS)


TABLES = [
    Table("400", "400 rows", 400),
    Table("30000", "30,000 rows", 30_000),
    Table("1000000", "1,000,000 rows", 1_000_000),
    Table("wide", "2,000 columns", 2_000, columns=2_000),
    Table("levels", "10,000 levels", 30_000, levels=10_000),
    Table("classes", "20 classes", 6_000, classes=20),
]


def read(form: str) -> tuple[pd.DataFrame, Array]:
    """The features and the labels. Text is read as codes, which is the quickest way."""
    path = f"{form}.parquet"
    text = [field.name for field in pyarrow.parquet.read_schema(path) if field.type == pa.string()]
    table = pyarrow.parquet.ParquetFile(path, read_dictionary=text).read(use_threads=False)
    features = table.to_pandas(use_threads=False)
    return features, features.pop("y").cat.codes.to_numpy(np.int64)


def folds() -> Iterator[tuple[Array, Array]]:
    """Each fold's training rows and test rows."""
    tested_in = np.load("folds.npy")
    return ((np.flatnonzero(tested_in != fold), np.flatnonzero(tested_in == fold)) for fold in range(FOLDS))
