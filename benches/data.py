"""The data stages beside their Python peers: one thread's CPU seconds, the least of a few runs.

    cargo build --release -p foldwise-data --example time_stages
    python benches/data.py --rows 1000000 --stages load,split,transforms
    python benches/data.py --rows 100000 --stages smote

The table has 50 features: 40 correlated numbers of six significant digits, ten of them with 5% gaps, and 10 categories
of 2 to 11 levels. A tenth of the rows are positive. Prints a Markdown table.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, QuantileTransformer, StandardScaler
from threadpoolctl import threadpool_limits

OURS = Path(__file__).parent.parent / "target" / "release" / "examples" / "time_stages"
NUMBERS = [f"x{place}" for place in range(40)]
CATEGORIES = [f"c{place}" for place in range(10)]
Stage = dict[str, Any]


def synthetic(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    positive = random.random(rows) < 0.1
    numbers = (random.normal(size=(rows, 40)) + 0.3 * positive[:, None]) @ random.normal(size=(40, 40))
    table = pd.DataFrame((numbers / 7 + 5).round(5), columns=NUMBERS)
    table[NUMBERS[:10]] = table[NUMBERS[:10]].mask(random.random((rows, 10)) < 0.05)
    for levels, name in enumerate(CATEGORIES, start=2):
        table[name] = np.array([f"level {level}" for level in range(levels)])[random.integers(levels, size=rows)]
    return table.assign(y=np.where(positive, "yes", "no"))


class Bench:
    def __init__(self, table: pd.DataFrame, folder: Path, repeats: int) -> None:
        self.table, self.folder, self.repeats = table, folder, repeats

    def save(self, table: pd.DataFrame, name: str) -> Path:
        path = self.folder / name
        write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
        options = [pyarrow.csv.WriteOptions(quoting_style="none")] if path.suffix == ".csv" else []
        write(pa.Table.from_pandas(table, preserve_index=False), path, *options)
        return path

    def compare(self, name: str, path: Path, stage: Stage | None, peers: dict[str, Callable[[], object]]) -> None:
        """Times `stage` on the file's rows or, without one, loading the file."""
        stages = [{"kind": "load", "path": str(path), "target": "y"}, *([stage] if stage else [])]
        environment = {**os.environ, "REPEATS": str(self.repeats)}
        output = subprocess.check_output([OURS, *map(json.dumps, stages)], env=environment, text=True)
        ours = json.loads(output.splitlines()[-1])["seconds"]
        for peer, work in peers.items():
            runs: list[float] = []
            while len(runs) < self.repeats and sum(runs) < 5:
                start = time.process_time()
                work()
                runs.append(time.process_time() - start)
            print(f"| {name} | {ours:.3g} | {peer} | {min(runs):.3g} | {min(runs) / ours:.1f}x |", flush=True)

    def load(self) -> None:
        path = self.save(self.table, "table.csv")
        options = pyarrow.csv.ReadOptions(use_threads=False)
        peers: dict[str, Callable[[], object]] = {
            "pandas": partial(pd.read_csv, path),
            "pyarrow": partial(pyarrow.csv.read_csv, path, options),
        }
        self.compare("load CSV", path, None, peers)
        path = self.save(self.table, "table.parquet")
        peers = {
            "pandas": partial(pd.read_parquet, path, use_threads=False),
            "pyarrow": partial(pyarrow.parquet.read_table, path, use_threads=False),
        }
        self.compare("load Parquet", path, None, peers)

    def split(self) -> None:
        def plain() -> object:
            return list(StratifiedKFold(10, shuffle=True).split(self.table, self.table.y))

        def grouped() -> object:
            groups = pd.util.hash_pandas_object(self.table[NUMBERS + CATEGORIES], index=False)
            return list(StratifiedGroupKFold(10, shuffle=True).split(self.table, self.table.y, groups))

        path, stage = self.save(self.table, "table.parquet"), {"kind": "split", "folds": 10}
        # It takes minutes on more rows.
        slow = {"StratifiedGroupKFold on row hashes": grouped} if len(self.table) <= 30_000 else {}
        self.compare("split", path, stage, {"StratifiedKFold, blind to copies": plain, **slow})

    def transforms(self) -> None:
        path = self.save(self.table[[*NUMBERS, "y"]], "numbers.parquet")
        numbers = self.table[NUMBERS].to_numpy()
        for kind, method, peer in [
            ("impute", "mean", SimpleImputer(strategy="mean")),
            ("impute", "median", SimpleImputer(strategy="median")),
            ("scale", "min-max", MinMaxScaler()),
            ("scale", "standard", StandardScaler()),
            ("scale", "quantile", QuantileTransformer(output_distribution="normal")),
        ]:
            stage = {"kind": kind, "method": method}
            self.compare(f"{kind} {method}", path, stage, {type(peer).__name__: partial(peer.fit_transform, numbers)})
        path = self.save(self.table[[*CATEGORIES, "y"]], "categories.parquet")
        encode = partial(OneHotEncoder(sparse_output=False).fit_transform, self.table[CATEGORIES])
        self.compare("encode", path, {"kind": "encode"}, {"OneHotEncoder": encode})

    def smote(self) -> None:
        filled = self.table.fillna(5)
        labels = (filled.y == "yes").to_numpy()
        for width in (5, 40):
            path = self.save(filled[[*NUMBERS[:width], "y"]], "filled.parquet")
            for tomek, peer in [("none", SMOTE()), ("both", SMOTETomek())]:
                work = partial(peer.fit_resample, filled[NUMBERS[:width]].to_numpy(), labels)
                name = f"smote, `tomek: {tomek}`, {width} numbers"
                self.compare(name, path, {"kind": "smote", "tomek": tomek}, {type(peer).__name__: work})
        work = partial(SMOTENC(CATEGORIES).fit_resample, filled[NUMBERS + CATEGORIES], labels)
        path = self.save(filled, "filled.parquet")
        self.compare("smote, 40 numbers and 10 categories", path, {"kind": "smote"}, {"SMOTENC": work})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--stages", default="load,split,transforms,smote")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    pa.set_cpu_count(1)
    print("| Stage | foldwise | Peer | Peer's time | Speed-up |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        bench = Bench(synthetic(arguments.rows), Path(folder), arguments.repeats)
        for stage in arguments.stages.split(","):
            getattr(bench, stage)()


if __name__ == "__main__":
    main()
