"""Times the engine itself through the command line: reruns, cold runs of trivial tasks, and `validate`.

    python benches/engine.py [--binary target/release/foldwise] [--peers dvc,snakemake] [--scaling]

The models are naive Bayes on 100 rows, so the cold time per task is an upper bound on the engine's own cost. The peers
must be on PATH; each of their tasks is a `cp`, in a graph of the same size.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

FOLDS = 10
PEERS = {"dvc": ["dvc", "repro", "-q"], "snakemake": ["snakemake", "-q", "all", "-c2"]}
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "FOLDWISE_CACHE"}
ENVIRONMENT |= {"DVC_NO_ANALYTICS": "1", "DVC_TEST": "1"}


def seconds(command: list[str], folder: Path, times: int = 1, before: Callable[[], None] = lambda: None) -> float:
    """The median wall time, with the start of the process."""
    measured = []
    for _ in range(times):
        before()
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
        measured.append(time.perf_counter() - start)
    return statistics.median(measured)


def forget(folder: Path) -> None:
    shutil.rmtree(folder / ".foldwise", ignore_errors=True)
    (folder / "study.lock").unlink(missing_ok=True)


def write_study(folder: Path, tasks: int) -> None:
    rows = random.Random(0)
    table = "".join(f"{rows.gauss(row % 2, 1):.4f},{rows.gauss(0, 1):.4f},{'ab'[row % 2]}\n" for row in range(100))
    (folder / "table.csv").write_text("x,y,class\n" + table)
    # Each model has a fit and a prediction per fold, and differs, so that no task is another's hit.
    smoothings = [round(0.001 * (model + 1), 3) for model in range(tasks // (2 * FOLDS))]
    (folder / "study.yaml").write_text(
        "stages:\n"
        "  data: { kind: load, path: table.csv, target: class }\n"
        f"  folds: {{ kind: split, from: data, folds: {FOLDS} }}\n"
        f"  bayes: {{ kind: gaussian-nb, from: folds, each: {{ smoothing: {smoothings} }} }}\n"
    )


def time_foldwise(binary: str, tasks: int, folder: Path) -> None:
    write_study(folder, tasks)
    run = [binary, "run", "study.yaml", "--jobs", "2"]

    first = subprocess.run([*run, "--json"], cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
    ran = sum(task["status"] == "ran" for task in json.loads(first.stdout)["tasks"])
    report("foldwise", ran, seconds(run, folder, 3, lambda: forget(folder)), seconds(run, folder, 11))
    for command in (["status"], ["status", "--check"], ["validate"]):
        print(f"  {' '.join(command)}: {1e3 * seconds([binary, *command, 'study.yaml'], folder, 11):.1f} ms")


def write_peers(folder: Path, tasks: int) -> None:
    edges = [("data", f"f{fold}") for fold in range(FOLDS)]
    edges += [(f"f{fold}", f"f{fold}_m{model}") for fold in range(FOLDS) for model in range(tasks // FOLDS - 1)]
    (folder / "data").write_text("x\n")
    stages = {out: {"cmd": f"cp {source} {out}", "deps": [source], "outs": [out]} for source, out in edges}
    (folder / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    rules = "".join(f"rule:\n  input: '{a}'\n  output: '{b}'\n  shell: 'cp {a} {b}'\n" for a, b in edges)
    (folder / "Snakefile").write_text(f"rule all:\n  input: {[out for _, out in edges]}\n{rules}")


def time_peer(peer: str, tasks: int, folder: Path) -> None:
    write_peers(folder, tasks)
    if peer == "dvc":
        seconds(["dvc", "init", "-q", "--no-scm"], folder)
    report(peer, tasks, seconds(PEERS[peer], folder), seconds(PEERS[peer], folder, 3))


def time_scaling(binary: str, folder: Path) -> None:
    """Ten folds of DFSel-FT on thyroid0387, cut to a few epochs, on one core and on two."""
    pipeline = Path(shutil.copy("pipelines/dfsel-ft.yaml", folder))
    shutil.copytree("pipelines/parts", folder / "parts")
    if Path("pipelines/data").exists():
        shutil.copytree("pipelines/data", folder / "data")
    run = [binary, "run", pipeline.name, "dfsel-ft", "--set", "gates.epochs=5", "--set", "pruned.epochs=5"]
    one, two = (seconds([*run, "--jobs", jobs], folder, before=lambda: forget(folder)) for jobs in "12")
    print(f"ten folds of DFSel-FT: {one:.1f} s on one core, {two:.1f} s on two ({two / one:.3f} of the time)")


def report(tool: str, tasks: int, cold: float, rerun: float) -> None:
    print(f"{tool}, {tasks} tasks: cold {cold:.3f} s ({1e3 * cold / tasks:.3f} ms a task), rerun {1e3 * rerun:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/foldwise"))
    parser.add_argument("--peers", default="")
    parser.add_argument("--scaling", action="store_true", help="also time one core against two; needs thyroid0387")
    arguments = parser.parse_args()
    binary = str(arguments.binary.resolve())
    for tasks in (200, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            time_foldwise(binary, tasks, Path(folder))
    pipelines = sorted(path.name for path in Path("pipelines").glob("*.yaml"))
    shipped = seconds([binary, "validate", *pipelines], Path("pipelines"), 11)
    print(f"validate, the {len(pipelines)} shipped pipelines at once: {1e3 * shipped:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        quickstart = [binary, "run", shutil.copy("pipelines/quickstart.yaml", folder)]
        print(f"quickstart, cold: {seconds(quickstart, Path(folder)):.2f} s")
        if arguments.scaling:
            time_scaling(binary, Path(folder))
    for peer in filter(None, arguments.peers.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            time_peer(peer, 200, Path(folder))


if __name__ == "__main__":
    main()
