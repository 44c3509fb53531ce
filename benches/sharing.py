"""Times `cache push` and `pull` to a folder, beside DVC moving the same tables.

    python benches/sharing.py [--binary target/release/foldwise] [--dvc dvc]

DVC tracks the tables as one directory, which is its quickest way. Times are the CPU's, user and system, as medians.
"""

import argparse
import random
import shutil
import statistics
import tempfile
from pathlib import Path

from engine import ENVIRONMENT
from timing import process

STUDY = """remote: ../remote
stages:
  data: { kind: load, path: table.csv, target: class }
  folds: { kind: split, from: data, folds: 10 }
  forest: { kind: random-forest, from: folds, each: { trees: [40, 41, 42, 43, 44, 45, 46, 47, 48, 49] } }
  scores: { kind: evaluate }
"""


def cpu_seconds(command: list[str], folder: Path, *removed: Path) -> float:
    measured = []
    for _ in range(3):
        for path in removed:
            shutil.rmtree(path, ignore_errors=True)
        measured.append(process(command, folder, ENVIRONMENT).cpu)
    return statistics.median(measured)


def time_transfers(tool: str, prefix: list[str], folder: Path, remote: Path, fetched: list[Path]) -> None:
    push, pull = [*prefix, "push"], [*prefix, "pull"]
    times = [cpu_seconds(push, folder, remote), cpu_seconds(push, folder)]
    times += [cpu_seconds(pull, folder, *fetched), cpu_seconds(pull, folder)]
    names = ["push", "push again", "pull", "pull again"]
    print(f"{tool}: " + ", ".join(f"{name} {1e3 * time:.0f} ms" for name, time in zip(names, times, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/foldwise"))
    parser.add_argument("--dvc", default="dvc")
    arguments = parser.parse_args()
    binary, dvc = str(arguments.binary.resolve()), arguments.dvc
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        ours, theirs, rows = top / "ours", top / "theirs", random.Random(0)
        ours.mkdir()
        table = "".join(f"{rows.gauss(row % 2, 1):.4f},{rows.gauss(0, 1):.4f},{row % 2}\n" for row in range(1000))
        (ours / "table.csv").write_text("x,y,class\n" + table)
        (ours / "study.yaml").write_text(STUDY)
        run = [binary, "run", "study.yaml"]
        cold = cpu_seconds([*run, "--remote", "none"], ours, ours / ".foldwise")
        time_transfers("foldwise", [binary, "cache"], ours, top / "remote", [ours / ".foldwise"])
        shared = cpu_seconds(run, ours, ours / ".foldwise")
        print(f"a run with an empty cache: {1e3 * cold:.0f} ms alone, {1e3 * shared:.0f} ms with the remote")

        tables = list(shutil.copytree(top / "remote" / "objects", theirs / "tables").rglob("*.parquet"))
        print(f"{len(tables)} tables, {sum(file.stat().st_size for file in tables) / 1e6:.1f} MB")
        for step in ["init --no-scm", "remote add --default shared ../dvc-remote", "add tables"]:
            process([dvc, *step.split()], theirs, ENVIRONMENT)
        time_transfers("dvc", [dvc], theirs, top / "dvc-remote", [theirs / ".dvc" / "cache", theirs / "tables"])


if __name__ == "__main__":
    main()
