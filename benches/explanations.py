"""Kernel SHAP and LIME beside `shap` and `lime`, on an unpruned transformer: CPU seconds per explained row.

    cargo build --release
    python benches/explanations.py [dfsel-ft | quickstart] [--rows 30] [--peer-rows 3]

The table and its preparation are the named pipeline's. Both sides have the same network, one thread, 2,048 coalitions
against 20 background rows, and 5,000 LIME samples. Our time is the whole `foldwise run` process with the model cached;
theirs is the explaining call alone. Prints a Markdown table.
"""

import argparse
import io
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
import shap
import torch
from lime.lime_tabular import LimeTabularExplainer
from numpy.typing import NDArray
from peers.classical import SEED, prepare, split
from peers.dfsel_ft import DFSelFT
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).parent.parent
FOLDS, BACKGROUND, COALITIONS, LIME_SAMPLES = 2, 20, 2048, 5000
BUDGET = f"background: {BACKGROUND}, samples: {COALITIONS}, lime_samples: {LIME_SAMPLES}"
# What a prediction costs does not depend on the weights, so one epoch will do.
STAGES = f"""
  unpruned: {{ kind: transformer-train, from: balanced, epochs: 1, layers: 2, width: 64, heads: 4, feed_forward: 128 }}
  by-shap: {{ kind: explain, from: unpruned, methods: shap, {BUDGET} }}
  by-lime: {{ kind: explain, from: unpruned, methods: lime, {BUDGET} }}
"""


def foldwise(arguments: argparse.Namespace, pipeline: Path, command: str, *rest: str) -> tuple[str, float]:
    """A command's output, and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    line = [arguments.binary, command, pipeline, *rest, "--set", f"folds.folds={FOLDS}"]
    environment = os.environ | {"FOLDWISE_CACHE": str(pipeline.parent / "cache")}
    done = subprocess.run(line, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def originals(features: pd.DataFrame, target: pd.Series) -> tuple[dict[str, Callable[[Any], Any]], NDArray[np.float64]]:
    """Each package's way to explain one row, and the test rows in a random order."""
    fold = prepare(split(features, pd.factorize(target, sort=True)[0])[0], resample=False)
    network = DFSelFT(fold.train.shape[1]).eval()

    def probabilities(rows: NDArray[np.float64]) -> NDArray[np.float32]:
        with torch.inference_mode():
            batches = torch.tensor(rows, dtype=torch.float32).split(128)
            return torch.cat([network(batch).softmax(-1) for batch in batches]).numpy()

    kernel = shap.KernelExplainer(probabilities, shap.sample(fold.train, BACKGROUND, random_state=SEED))
    lime = LimeTabularExplainer(fold.train, random_state=SEED)
    explainers: dict[str, Callable[[Any], Any]] = {
        "shap": lambda row: kernel.shap_values(row, nsamples=COALITIONS, l1_reg=False, silent=True),
        "lime": lambda row: lime.explain_instance(row, probabilities, num_samples=LIME_SAMPLES),
    }
    return explainers, np.random.default_rng(SEED).permutation(fold.test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pipeline", nargs="?", default="dfsel-ft", choices=["dfsel-ft", "quickstart"])
    parser.add_argument("--rows", type=int, default=30, help="that foldwise explains in each of two folds")
    parser.add_argument("--peer-rows", type=int, default=3)
    parser.add_argument("--binary", default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    torch.set_num_threads(1)

    with tempfile.TemporaryDirectory() as folder:
        pipeline = Path(folder, "study.yaml")
        pipeline.write_text((ROOT / "pipelines" / f"{arguments.pipeline}.yaml").read_text() + STAGES)
        foldwise(arguments, pipeline, "run", "unpruned")

        def table(name: str) -> pd.DataFrame:
            text, _ = foldwise(arguments, pipeline, "show", "data", "--table", name, "--format", "csv")
            return pd.read_csv(io.StringIO(text))

        columns, rows = table("columns"), table("rows")
        features, [target] = (columns.name[columns.role == role] for role in ("feature", "target"))
        explainers, test_rows = originals(rows[features], rows[target])

        print("| Method | Rows a fold | foldwise | Original | Speed |\n|---|---:|---:|---:|---:|")
        for method, explain in explainers.items():
            start = time.process_time()
            for row in test_rows[: arguments.peer_rows]:
                explain(row)
            theirs = (time.process_time() - start) / arguments.peer_rows
            for count in (arguments.rows, 1):
                options = [f"by-{method}", "--jobs", "1", "--device", "cpu", "--set", f"by-{method}.rows={count}"]
                ours = foldwise(arguments, pipeline, "run", *options)[1] / (FOLDS * count)
                print(f"| {method} | {count} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.0f}x |", flush=True)


if __name__ == "__main__":
    main()
