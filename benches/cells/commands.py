"""The commands, and prediction through the library."""

import pickle
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import engine
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from models import ROOT, original
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from timing import Work, process

from cells.cell import JOBS, PIPELINE, Cell, Command, below, chain, keep, split
from cells.data import one_hot
from cells.tables import Table, read

MODEL, SINGLE_ROWS, TASKS = "logistic-regression", 100, 40
SCORE_ROWS = ROOT / "target/release/examples/score_rows"
COMMIT = "git add -A; git -c user.name=bench -c user.email=bench@example.org commit -qm results"


def dvc(arguments: str, before: str = "true") -> Command:
    """In a project whose tasks are each a `cp`, and which also tracks the table."""
    if not Path("dvc").exists():
        Path("dvc").mkdir()
        engine.write_peers(Path("dvc"), TASKS)
        steps = (
            "git init -q; dvc init; dvc remote add -d shared ../shared; cp ../mixed.parquet .; dvc add mixed.parquet"
        )
        process(["sh", "-ec", f"{steps}; dvc repro; {COMMIT}"], Path("dvc"), engine.ENVIRONMENT)
    return Command(["dvc", *arguments.split()], Path("dvc"), engine.ENVIRONMENT, before)


def read_csv() -> pd.DataFrame:
    return pyarrow.csv.read_csv("mixed.csv", pyarrow.csv.ReadOptions(use_threads=False)).to_pandas(use_threads=False)


def profile() -> None:
    table = read_csv()
    keep(table.dtypes, table.isna().sum(), table.nunique(), table.duplicated().sum())


def export() -> None:
    features, labels = read("mixed")
    numbers, categories = (list(features.select_dtypes(kind)) for kind in ("number", "category"))
    prepare = make_column_transformer((SimpleImputer(strategy="median"), numbers), (one_hot(), categories))
    Path("model.pickle").write_bytes(pickle.dumps(make_pipeline(prepare, original(MODEL, {})).fit(features, labels)))


def answers(model: Any, rows: pd.DataFrame) -> pa.Table:
    probabilities = model.predict_proba(rows)
    columns = {f"p_{place}": column for place, column in enumerate(probabilities.T)}
    return pa.table({"row": np.arange(len(rows)), "predicted": probabilities.argmax(1)} | columns)


def predict(way: str) -> Work:
    if not Path("model.pickle").exists():
        export()
    records = pd.read_csv("mixed.csv", nrows=SINGLE_ROWS).to_dict("records")

    def model() -> Any:
        return pickle.loads(Path("model.pickle").read_bytes())

    def one_by_one() -> object:
        opened = model()
        return [opened.predict_proba(pd.DataFrame([record])) for record in records]

    if way == "show":
        pyarrow.parquet.write_table(answers(model(), read_csv()), "answers.parquet")
    works: dict[str, Work] = {
        "show": lambda: pyarrow.csv.write_csv(pyarrow.parquet.ParquetFile("answers.parquet").read(), "/dev/null"),
        "command": lambda: pyarrow.csv.write_csv(answers(model(), read_csv()), "/dev/null"),
        "table": lambda: model().predict_proba(read_csv()),
        "rows": one_by_one,
    }
    return works[way]


def with_a_model() -> Iterator[Cell]:
    study = chain(split("mixed"), "impute", "encode", MODEL)
    exporting = ["export", PIPELINE, MODEL, "--output=model.foldwise", *JOBS]
    exported = f"[ -e model.foldwise ] || $FOLDWISE {' '.join(exporting)}"
    initialise = ["init", "mixed.csv", "--target=y", "--output=first.yaml", "--force"]
    yield Cell("init", "pandas", lambda: profile, {}, arguments=initialise)
    yield Cell("show", "pyarrow", partial(predict, "show"), study, arguments=["show", PIPELINE, MODEL, "--format=csv"])
    yield Cell("export", "scikit-learn", lambda: export, study, arguments=exporting, size=MODEL)
    scoring = partial(Cell, peer="scikit-learn", above=study, size=MODEL, before=exported)
    files = ["model.foldwise", "mixed.csv"]
    yield scoring("predict", theirs=partial(predict, "command"), arguments=["predict", *files, "--jobs=1"])
    yield scoring("library, a table", theirs=partial(predict, "table"), arguments=files, program=SCORE_ROWS)
    singly = [*files, str(SINGLE_ROWS)]
    yield scoring(
        f"library, {SINGLE_ROWS} single rows", theirs=partial(predict, "rows"), arguments=singly, program=SCORE_ROWS
    )


def with_dvc(table: Table) -> Iterator[Cell]:
    study = split("mixed", folds=engine.FOLDS) | {
        name: {"kind": "xgboost", "from": "folds", "trees": 1, "max_depth": depth}
        for name, depth in [("first", 1), ("second", 2)]
    }
    run, size = f"run {PIPELINE} {' '.join(JOBS)}", f"tasks {TASKS}"
    share = f"{PIPELINE} --remote=remote"
    push = f"cache push {share} --include-rows"
    of_any_size = [
        ("run, nothing to do", run, f"$FOLDWISE {run}", "repro", "true"),
        ("status", f"status {PIPELINE}", "", "status", "true"),
        ("cache verify", f"cache verify {PIPELINE}", "", "", ""),
        ("cache push", push, "rm -rf remote", "push", "rm -rf ../shared"),
        ("cache pull", f"cache pull {share}", f"$FOLDWISE {push}; rm -r cache", "fetch", "dvc push; rm -r .dvc/cache"),
    ]
    changed = f"$FOLDWISE {run}; $FOLDWISE {run} --set=first.trees=2 --name=more"
    small = [
        ("validate", f"validate {PIPELINE}", "", "stage list", "true"),
        ("graph", f"graph {PIPELINE}", "", "dag --mermaid", "true"),
        ("diff", f"diff {PIPELINE} more", changed, "diff", "true"),
        ("cache gc", f"cache gc {PIPELINE}", changed, "gc --workspace --force", "true"),
        ("completions", "completions bash", "", "completion", "true"),
        ("schema", "schema", "", "", ""),
    ]
    for name, ours, before, theirs, undo in of_any_size + small * (table.rows < 1000):
        peer = partial(dvc, theirs, undo) if theirs else None
        yield Cell(name, "DVC" if theirs else "", peer, study, arguments=ours.split(), size=size, before=before)


def cells(table: Table) -> Iterator[Cell]:
    if table.name == "400":
        for peer, modules in [("pyarrow", "pyarrow.csv, pyarrow.parquet"), ("scikit-learn", "pandas, sklearn.impute")]:
            python = partial(Command, [sys.executable, "-c", f"import {modules}"], Path(), {}, "")
            yield Cell(f"starting up, beside {peer}", f"Python, {peer}", python, {}, arguments=["--version"])
    if table.name == "30000":
        script = str(ROOT / "examples/xgboost/model.py")
        stages = below(split("mixed"), "command", run=[sys.executable, script], parameters={"rounds": 10})
        yield Cell("command", "", None, split("mixed"), stages, size="examples/xgboost, rounds 10")
    yield from with_a_model()
    if table.name in ("400", "1000000"):
        yield from with_dvc(table)
