"""`foldwise predict` beside pandas with scikit-learn or XGBoost: one thread's CPU seconds and peak memory.

    cargo build --release
    python benches/predict.py --rows 100000 1000000

Each side is a whole process that opens a saved model, reads the table of benches/data.py, and writes a CSV file of
identifiers, classes and probabilities. The peers' times leave out starting Python and importing. Prints Markdown.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from data import CATEGORIES, NUMBERS, synthetic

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
PEER = """
import pickle, sys, time
import pandas as pd, pyarrow, sklearn.compose, sklearn.impute, sklearn.linear_model, xgboost
pyarrow.set_cpu_count(1)
start = time.process_time()
model = pickle.load(open(sys.argv[1], "rb"))
table = (pd.read_csv if sys.argv[2].endswith(".csv") else pd.read_parquet)(sys.argv[2])
scores = pd.DataFrame(model.predict_proba(table), columns=["p_no", "p_yes"])
scores.insert(0, "predicted", (scores.p_yes > 0.5).map({False: "no", True: "yes"}))
scores.insert(0, "patient_id", table.patient_id)
scores.to_csv(sys.stdout, index_label="row")
print(time.process_time() - start, file=sys.stderr)
"""


def measure(command: list[str | Path], folder: Path) -> tuple[float, float, str]:
    """CPU seconds, peak megabytes and standard error. GNU time measures, since a child of ours would inherit our peak."""
    timed = ["/usr/bin/time", "--format", "%U %S %M", "--output", "usage", *command]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with (folder / "scores.csv").open("w") as scores:
        done = subprocess.run(timed, cwd=folder, env=environment, stdout=scores, stderr=subprocess.PIPE, check=True)
    user, system, kilobytes = map(float, (folder / "usage").read_text().split())
    return user + system, kilobytes / 1000, done.stderr.decode()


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
        measure([OURS, "export", "study.yaml", name, "--output", f"{name}.foldwise"], folder)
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
    print("| Rows | File | Model | Seconds | Peer's | Speed-up | Peak MB | Peer's |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = train(table[:TRAINING_ROWS], folder)
        for rows in arguments.rows:
            for suffix, kind in [("csv", "CSV"), ("parquet", "Parquet")]:
                path = folder / f"new.{suffix}"
                save(table[:rows].drop(columns="y"), path)
                for model in models:
                    ours, memory, _ = measure([OURS, "predict", f"{model}.foldwise", path, "--jobs", "1"], folder)
                    _, peer_memory, said = measure([sys.executable, "-c", PEER, f"{model}.pickle", path], folder)
                    peer = float(said.split()[-1])
                    times = f"{ours:.2f} | {peer:.2f} | {peer / ours:.1f}x"
                    print(f"| {rows:,} | {kind} | {model} | {times} | {memory:.0f} | {peer_memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
