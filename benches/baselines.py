"""The deep baselines beside their public PyTorch implementations: AUROC, and one thread's CPU seconds per epoch.

    cargo build --release
    python benches/baselines.py auroc --keep peers.json
    python benches/baselines.py speed --models tabnet --set batch_size=1024

Both sides get foldwise's folds, the same validation rows, the same filled and standardised values, and the same
settings. An epoch includes the validation loss. The tables are found under $FOLDWISE_MIRROR. Prints a Markdown table.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from models import ROOT, find, setting
from peers import baselines as peers
from peers.baselines import Fold, Rows, Settings
from sklearn.metrics import roc_auc_score

FOLDS = 3
TRAINING = {"epochs": 30, "patience": 5, "batch_size": 128, "learning_rate": 0.001, "weight_decay": 0.0001}
TRANSFORMER = TRAINING | {"layers": 2, "width": 64, "heads": 4, "dropout": 0.1}
MODELS: dict[str, tuple[Callable[[Fold, Settings], Any], Settings]] = {
    "tabnet": (
        peers.tabnet,
        TRAINING | {"kind": "tabnet", "epochs": 100, "patience": 10, "learning_rate": 0.02, "weight_decay": 0},
    ),
    "tab-transformer": (
        peers.tab_transformer,
        # The package's feed-forward block is always four times the width.
        TRANSFORMER | {"kind": "tab-transformer", "feed_forward": 256, "hidden": [128, 64]},
    ),
    "ft-transformer": (peers.ft_transformer, TRANSFORMER | {"kind": "transformer-train", "feed_forward": 128}),
    "saint": (peers.saint, TRANSFORMER | {"kind": "saint", "layers": 1, "feed_forward": 64, "context": 64}),
}
# What makes a kind the network that its peer is.
OURS: dict[str, Settings] = {"transformer-train": {"preset": "original"}}


class Study:
    """One table's pipeline, with a cache of its own."""

    def __init__(self, table: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.table, self.path, self.arguments = table, folder / "study.yaml", arguments

    def call(self, command: str, *words: str) -> str:
        environment = os.environ | {"FOLDWISE_CACHE": str(self.path.parent / "cache")}
        line = [self.arguments.binary, command, self.path, *words]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def run(self, stage: str, model: Settings, *words: str) -> None:
        stages = {
            "folds": {"kind": "split", "from": "data", "folds": FOLDS, "validation": 0.1},
            "filled": {"kind": "impute", "from": "folds", "method": "mean"},
            "encoded": {"kind": "encode", "from": "filled"},
            "scaled": {"kind": "scale", "from": "encoded", "method": "standard"},
            "model": model | OURS.get(model["kind"], {}) | dict(self.arguments.ours) | {"from": "scaled"},
            "scores": {"kind": "evaluate", "from": "model"},
        }
        if self.table == "bank":
            stages["data"] = {"kind": "load", "path": str(find("bank.csv")), "target": "y"}
        include = [] if "data" in stages else [str(ROOT / "pipelines" / "parts" / f"{self.table}.yaml")]
        self.path.write_text(json.dumps({"include": include, "stages": stages}))
        self.call("run", stage, "--jobs=1", "--device=cpu", *words)

    def show(self, stage: str, table: str) -> pd.DataFrame:
        return pd.DataFrame(json.loads(self.call("show", stage, f"--table={table}", "--format=json")))

    def folds(self) -> list[Fold]:
        self.run("folds", {"kind": "mlp"})
        table = self.show("data", "rows").set_index(self.show("data", "origin").row)
        columns = self.show("data", "columns").set_index("name")
        labels = table.pop(columns.index[columns.role == "target"][0]).astype("category").cat.codes
        numeric = [name for name in table if columns.type[name] == "numeric"]
        numbers, categories = table[numeric].astype(float), table.drop(columns=numeric)
        folds = []
        for _, roles in self.show("folds", "assignment").groupby("fold"):
            parts = [roles.row[roles.role == role].to_numpy() for role in ("train", "validation", "test")]
            filled = numbers.fillna(numbers.loc[parts[0]].mean())
            scaled = (filled - filled.loc[parts[0]].mean()) / filled.loc[parts[0]].std(ddof=0)
            codes = categories.fillna(categories.loc[parts[0]].mode().iloc[0]).apply(
                lambda column: column.astype("category").cat.codes
            )
            train, validation, test = (
                Rows(
                    torch.tensor(scaled.loc[part].to_numpy(np.float32)),
                    torch.tensor(codes.loc[part].to_numpy(np.int64)),
                    torch.tensor(labels.loc[part].to_numpy(np.int64)),
                )
                for part in parts
            )
            folds.append(Fold(train, validation, test, (codes.max() + 1).tolist(), labels.nunique()))
        return folds


def peer_auroc(name: str, fold: Fold, seed: int, settings: Settings) -> float:
    torch.manual_seed(seed)
    # pytorch-tabnet prints when it stops.
    with contextlib.redirect_stdout(io.StringIO()):
        probabilities = MODELS[name][0](fold, settings)
    return roc_auc_score(np.eye(fold.classes)[fold.test.labels], probabilities)


def auroc(study: Study, name: str, folds: list[Fold], settings: Settings) -> list[str]:
    path, key = study.arguments.keep, json.dumps([study.table, name, settings], sort_keys=True)
    kept = json.loads(path.read_text()) if path and path.exists() else {}
    if key not in kept:
        kept[key] = [peer_auroc(name, fold, seed, settings) for seed, fold in enumerate(folds)]
        if path:
            path.write_text(json.dumps(kept, indent=1))
    theirs = np.mean(kept[key])
    if study.arguments.peers_only:
        return ["", f"{theirs:.4f}", ""]
    study.run("scores", settings)
    ours = study.show("scores", "summary").set_index("metric")["mean"]["auroc"]
    return [f"{ours:.4f}", f"{theirs:.4f}", f"{ours - theirs:+.4f}"]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def per_epoch(fit: Callable[[Settings], object], settings: Settings, epochs: int) -> float:
    """What further epochs add to a fit of one, so that starting up and predicting cancel. The first fit warms up."""
    times = []
    for count in (1, 1, 1 + epochs):
        start = cpu_seconds()
        fit(settings | {"epochs": count, "patience": count})
        times.append(cpu_seconds() - start)
    return (times[2] - times[1]) / epochs


def speed(study: Study, name: str, folds: list[Fold], settings: Settings) -> list[str]:
    theirs = per_epoch(lambda it: peer_auroc(name, folds[0], 0, it), settings, 4)
    if study.arguments.peers_only:
        return ["", f"{theirs:.3g}", ""]
    ours = per_epoch(lambda it: study.run("model", it, "--force=model"), settings, 4) / FOLDS
    return [f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["auroc", "speed"])
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--tables", default="thyroid0387,bank")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="holds the peers' AUROC, so that they train once")
    parser.add_argument("--peers-only", action="store_true")
    for option, side in [("--set", "both sides"), ("--ours", "foldwise only")]:
        parser.add_argument(option, type=setting, action="append", default=[], metavar="NAME=VALUE", help=side)
    parser.add_argument("--binary", default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    measure, last = {"auroc": (auroc, "Difference"), "speed": (speed, "Speed")}[arguments.measure]
    print(f"| Table | Model | foldwise | PyTorch | {last} |\n|---|---|---|---|---|")
    for table in arguments.tables.split(","):
        with tempfile.TemporaryDirectory() as folder:
            study = Study(table, Path(folder), arguments)
            folds = study.folds()
            for name in arguments.models.split(","):
                cells = measure(study, name, folds, MODELS[name][1] | dict(arguments.set))
                print("|", " | ".join([table, f"`{name}`", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
