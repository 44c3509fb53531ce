"""The recurrence paper's two studies from an empty cache, beside the Python script, as whole processes.

    cargo build --release
    python benches/studies.py --jobs 2

"Same models" is the script's 17 models on the script's columns, then their scores. "Everything" is the whole pipeline,
which adds the ANN, nine more extra-trees models, SHAP, the tests and the report. The tables are found under
$FOLDWISE_MIRROR. Prints a Markdown table.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import ROOT, TABLES, find
from peers.classical import MODELS

STUDIES = ["recurrence", "hypothyroid"]


def measure(command: list[str | Path]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"FOLDWISE_CACHE": cache, "OMP_NUM_THREADS": "1"}
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise SystemExit(done.stderr)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", default=",".join(STUDIES))
    parser.add_argument("--jobs", default="2", help="cores for both sides")
    parser.add_argument("--binary", default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()

    print("| Study | Run | Wall seconds | CPU seconds | Speed |")
    print("|---" * 5 + "|")
    for study in arguments.studies.split(","):
        name, target, *_ = TABLES[study]
        run = [arguments.binary, "run", ROOT / "pipelines" / f"{study}.yaml"]
        same = [f"scores.from=[{', '.join(MODELS)}]", "data.drop=[]", "balanced.tomek=both"]
        commands: dict[str, list[str | Path]] = {
            "Python script": [sys.executable, ROOT / "benches/peers/classical.py", find(name), target],
            "foldwise, same models": [*run, "scores", *(f"--set={setting}" for setting in same)],
            # Any `--set` leaves the committed lock file alone.
            "foldwise, everything": [*run, "--set=folds.folds=5"],
        }
        times = {label: measure([*command, "--jobs", arguments.jobs]) for label, command in commands.items()}
        for label, (wall, cpu) in times.items():
            print(
                f"| {study} | {label} | {wall:.2f} | {cpu:.2f} | {times['Python script'][0] / wall:.1f}x |", flush=True
            )


if __name__ == "__main__":
    main()
