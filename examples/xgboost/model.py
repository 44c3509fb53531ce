"""XGBoost as a foldwise `command` stage. foldwise runs `model.py fit FOLDER` and `model.py predict FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xgboost as xgb


def matrix(path: Path, task: dict[str, Any], labels: Path | None = None) -> xgb.DMatrix:
    """A category becomes its place among the training rows' levels. Gaps and unseen levels become NaN."""
    table = pq.ParquetFile(path).read()
    columns = [
        pc.index_in(values, pa.array(column["levels"], pa.string())) if "levels" in column else values
        for column, values in zip(task["columns"], table.columns, strict=True)
    ]
    return xgb.DMatrix(
        np.column_stack([column.cast(pa.float64()).to_numpy() for column in columns]),
        label=pq.ParquetFile(labels).read()["label"].to_numpy() if labels else None,
        feature_types=["c" if "levels" in column else "q" for column in task["columns"]],
        enable_categorical=True,
    )


def fit(folder: Path, task: dict[str, Any]) -> None:
    parameters = {"objective": "multi:softprob", "num_class": len(task["classes"])}
    parameters |= {"seed": task["seed"], "device": task["device"], **task["parameters"]}
    rounds = parameters.pop("rounds", 100)
    train = matrix(folder / "train.parquet", task, folder / "train_labels.parquet")
    xgb.train(parameters, train, rounds).save_model(folder / "model" / "booster.ubj")


def predict(folder: Path, task: dict[str, Any]) -> None:
    booster = xgb.Booster({"device": task["device"]}, model_file=folder / "model" / "booster.ubj")
    # Explanations ask about many batches of rows. Staying for the next one saves starting again.
    while True:
        probabilities = booster.predict(matrix(folder / "rows.parquet", task))
        columns = {f"p_{name}": probabilities[:, place] for place, name in enumerate(task["classes"])}
        pq.write_table(pa.table(columns), folder / "probabilities.parquet")
        (folder / "ready").touch()
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    step, folder = sys.argv[1], Path(sys.argv[2])
    task = json.loads((folder / "task.json").read_text(encoding="utf-8"))
    {"fit": fit, "predict": predict}[step](folder, task)
