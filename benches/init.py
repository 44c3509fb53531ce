"""`foldwise init` and `foldwise run` on public tables, and the AUROC of `best` beside three default boosters.

    python benches/init.py                 # five tables, beside XGBoost, LightGBM and CatBoost
    python benches/init.py --tables all    # the thyroid tables too, on their own

Tables are found under $FOLDWISE_MIRROR. The peers get the pipeline's own test folds and features, with categories and
gaps as they are. Scores are means over folds. Prints a Markdown table.
"""

import argparse
import hashlib
import io
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from timing import process
from xgboost import XGBClassifier

ROOT = Path(__file__).parent.parent
PEERS = ["XGBoost", "LightGBM", "CatBoost"]


def headerless(columns: int) -> list[str]:
    return ["--header", "false", "--target", f"column_{columns}"]


# Each table's options for `init`.
COMPARED = {
    "adult.data": headerless(15),
    "bank.csv": ["--target", "y"],
    "german.csv": headerless(21),
    "pima-indians-diabetes.csv": headerless(9),
    "titanic.csv": ["--target", "Survived"],
}
VIEWS = ["allbp", "allhyper", "allhypo", "allrep", "dis", "sick"]
OTHERS = {
    "adult.test": headerless(15),
    "Thyroid_Diff.csv": ["--target", "Recurred"],
    "hypothyroid.csv": ["--target", "binaryClass"],
    "hypothyroid.arff": ["--target", "Class"],
    "thyroid0387.data": headerless(30),
    "ann-train.data": headerless(22),
    "ann-test.data": headerless(22),
} | {f"{view}.{part}": headerless(30) for view in VIEWS for part in ["data", "test"]}


def foldwise(binary: Path, *arguments: str | Path) -> str:
    done = subprocess.run([binary, *arguments], capture_output=True, text=True)
    if done.returncode != 0 or "warning" in done.stderr.lower():
        raise SystemExit(done.stderr)
    return done.stdout


def show(binary: Path, pipeline: Path, stage: str, table: str) -> pd.DataFrame:
    text = foldwise(binary, "show", pipeline, stage, "--table", table, "--format", "json")
    return pd.read_json(io.StringIO(text), dtype=False, precise_float=True)


def peer(name: str, categories: list[str]) -> Any:
    if name == "XGBoost":
        return XGBClassifier(enable_categorical=True, n_jobs=1)
    if name == "LightGBM":
        return LGBMClassifier(n_jobs=1, verbose=-1)
    return CatBoostClassifier(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False)


def peer_scores(binary: Path, pipeline: Path, kept: Path) -> dict[str, float]:
    features, columns = show(binary, pipeline, "data", "rows"), show(binary, pipeline, "data", "columns")
    features.index = pd.Index(show(binary, pipeline, "data", "origin").row)
    tested = show(binary, pipeline, "folds", "assignment").query("role == 'test'")
    folds = tested.set_index("row").fold.loc[features.index].to_numpy()
    file = kept / f"{hashlib.sha256(features.to_csv().encode() + folds.tobytes()).hexdigest()}.json"
    if file.exists():
        return dict(json.loads(file.read_text()))

    labels = pd.factorize(features.pop(columns.query("role == 'target'").name.item()), sort=True)[0]
    categories = list(columns.query("role == 'feature' and type == 'categorical'").name)
    # CatBoost takes no missing category, so a gap is a level for everyone.
    features[categories] = features[categories].fillna("?").astype("category")

    def score(name: str, fold: int) -> float:
        model = peer(name, categories).fit(features[folds != fold], labels[folds != fold])
        return float(roc_auc_score(labels[folds == fold], model.predict_proba(features[folds == fold])[:, 1]))

    scores = {name: float(np.mean([score(name, fold) for fold in np.unique(folds)])) for name in PEERS}
    file.write_text(json.dumps(scores))
    return scores


def study(name: str, folder: Path, arguments: argparse.Namespace) -> list[str]:
    binary, pipeline = arguments.binary, folder / "study.yaml"
    table = next(Path(os.environ["FOLDWISE_MIRROR"]).rglob(name))
    commands: list[list[str | Path]] = [
        ["init", table, *(COMPARED | OTHERS)[name], "--output", pipeline],
        ["run", pipeline],
    ]
    seconds = sum(process([binary, *words]).cpu for words in commands)
    foldwise(binary, "validate", pipeline)
    classes = show(binary, pipeline, "data", "classes")
    ours = show(binary, pipeline, "scores", "summary").query("metric == 'auroc'").set_index("model")["mean"]
    cells = [name, f"{classes.rows.sum():,}", str(len(classes)), f"{seconds:.0f}"]
    cells += [f"{ours['baseline']:.4f}", f"{ours['best']:.4f}"]
    if name not in COMPARED:
        return cells + [""] * (len(PEERS) + 1)
    theirs = peer_scores(binary, pipeline, arguments.keep or folder)
    return [*cells, *(f"{theirs[it]:.4f}" for it in PEERS), f"{ours['best'] - max(theirs.values()):+.4f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", default=",".join(COMPARED), help="file names, or `all`")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the peers' scores, by a hash of rows and folds")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()

    header = ["Table", "Rows", "Classes", "CPU seconds", "`baseline`", "`best`", *PEERS, "`best` less the best peer"]
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|")
    for name in COMPARED | OTHERS if arguments.tables == "all" else arguments.tables.split(","):
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(study(name, Path(folder), arguments)), "|", flush=True)


if __name__ == "__main__":
    main()
