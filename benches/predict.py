"""`foldwise predict` beside pandas with scikit-learn or XGBoost: one thread's CPU seconds and peak memory.

    cargo build --release
    python benches/predict.py --rows 100000 1000000

Each side is a whole process that opens a saved model, reads the table of benches/data.py, and writes a CSV file of
identifiers, classes and probabilities. The peers' times leave out starting Python and importing. Prints Markdown.
"""

import argparse
import pickle
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from data import CATEGORIES, NUMBERS, synthetic
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import least, process
from xgboost import XGBClassifier

OURS = Path(__file__).parent.parent / "target" / "release" / "foldwise"
TRAINING_ROWS = 5000
PIPELINE = """
stages:
  data: { kind: load, path: training.csv, target: y }
  folds: { kind: split, from: data, folds: 2 }
  filled: { kind: impute, from: folds }
  scaled: { kind: scale, from: filled, method: standard }
  encoded: { kind: encode, from: scaled }
  logistic-regression: { kind: logistic-regression, from: encoded }
  xgboost: { kind: xgboost, from: encoded, trees: 100, max_depth: 6 }
"""
IMPORTS = """
import pickle, sys
import pandas as pd, pyarrow.parquet, sklearn.compose, sklearn.impute, sklearn.linear_model, xgboost
pyarrow.set_cpu_count(1)
"""
PEER = """
model = pickle.load(open(sys.argv[1], "rb"))
table = (pd.read_csv if sys.argv[2].endswith(".csv") else pd.read_parquet)(sys.argv[2])
scores = pd.DataFrame(model.predict_proba(table), columns=["p_no", "p_yes"])
scores.insert(0, "predicted", (scores.p_yes > 0.5).map({False: "no", True: "yes"}))
scores.insert(0, "patient_id", table.patient_id)
scores.to_csv(sys.stdout, index_label="row")
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def save(table: pd.DataFrame, path: Path) -> None:
    columns = pa.Table.from_pandas(table, preserve_index=False)
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(columns, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pyarrow.parquet.write_table(columns, path)


def train(table: pd.DataFrame, folder: Path) -> list[str]:
    save(table, folder / "training.csv")
    (folder / "study.yaml").write_text(PIPELINE)
    peers = {"logistic-regression": LogisticRegression(), "xgboost": XGBClassifier(n_estimators=100, max_depth=6)}
    for name, peer in peers.items():
        process([OURS, "export", "study.yaml", name, "--output", f"{name}.foldwise"], folder)
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
            (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), CATEGORIES),
        )
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(make_pipeline(columns, peer).fit(table, table.y == "yes")))
    return list(peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000])
    arguments = parser.parse_args()
    table = synthetic(max(arguments.rows))
    table.insert(0, "patient_id", [f"P{row:07}" for row in range(len(table))])
    starting = least(lambda: process([sys.executable, "-c", IMPORTS], None, ONE_THREAD), 3).cpu
    print("| Rows | File | Model | Seconds | Peer's | Speed-up | Peak MiB | Peer's |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = train(table[:TRAINING_ROWS], folder)
        for rows in arguments.rows:
            for suffix, kind in [("csv", "CSV"), ("parquet", "Parquet")]:
                path = folder / f"new.{suffix}"
                save(table[:rows].drop(columns="y"), path)
                for model in models:
                    ours = process([OURS, "predict", f"{model}.foldwise", path, "--jobs", "1"], folder)
                    peer = process([sys.executable, "-c", IMPORTS + PEER, f"{model}.pickle", path], folder, ONE_THREAD)
                    times = f"{ours.cpu:.2f} | {peer.cpu - starting:.2f} | {(peer.cpu - starting) / ours.cpu:.1f}x"
                    print(f"| {rows:,} | {kind} | {model} | {times} | {ours.mib:.0f} | {peer.mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
