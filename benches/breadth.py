"""Every stage and every command beside its peer, on six synthetic tables: CPU time, wall time and peak memory.

    cargo build --release --bins --examples
    python benches/breadth.py
    python benches/breadth.py --tables wide,levels --cells 'knn|encode'

It needs GNU time and DVC on PATH. Each cell is printed as it ends, and written to the file `--results`, where it
replaces its earlier self. A grid of all that file's speed-ups comes last. docs/performance.md has the method.
"""

import argparse
import contextlib
import csv
import gc
import re
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import pyarrow
import torch
from cells import analysis, classical, commands, data, networks
from cells.cell import Cell
from cells.tables import TABLES, Table
from models import ROOT
from threadpoolctl import threadpool_limits
from timing import Cost, forked

FAMILIES = [data, classical, networks, analysis, commands]
COLUMNS = ["table", "cell", "size", "peer", "speed_up", *Cost._fields, *(f"peer_{name}" for name in Cost._fields)]
Results = dict[tuple[str, str], dict[str, str]]


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def measure(table: Table, cell: Cell, arguments: argparse.Namespace) -> dict[str, str]:
    ours = cell.time_ours(arguments.binary, arguments.seconds)
    theirs = None if arguments.alone else cell.time_theirs(arguments.seconds)
    speed_up = rounded(theirs.wall / ours.wall) if theirs else ""
    costs = [*map(rounded, ours), *(map(rounded, theirs) if theirs else [""] * len(ours))]
    return dict(zip(COLUMNS, [table.name, cell.name, cell.size, cell.peer, speed_up, *costs], strict=True))


def save(results: Results, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(results.values())


def grid(results: Results) -> str:
    """Each speed-up in wall time, with a loss in bold. Where there is no peer, our own time."""

    def shown(row: dict[str, str] | None) -> str:
        if row is None or not row["speed_up"]:
            return f"{rounded(1000 * float(row['wall']))} ms" if row else ""
        speed_up = float(row["speed_up"])
        return f"**{speed_up:.2f}**" if speed_up < 1 else f"{speed_up:.{int(speed_up < 10)}f}"

    # A cell that only some tables have goes after the one that it followed there.
    order: list[str] = []
    for table in TABLES:
        names = [cell for name, cell in results if name == table.name]
        for before, name in zip([None, *names], names, strict=False):
            if name not in order:
                order.insert(order.index(before) + 1 if before else len(order), name)
    peers = {name: row["peer"] for (_, name), row in results.items()}
    lines = [["Stage or command", "Peer", *(table.title for table in TABLES)], ["---"] * 2 + ["--:"] * len(TABLES)]
    lines += [[name, peers[name], *(shown(results.get((table.name, name))) for table in TABLES)] for name in order]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def losses(results: Results) -> str:
    compared = [row for row in results.values() if row["speed_up"]]
    behind = [float(row["wall"]) - float(row["peer_wall"]) for row in compared if float(row["speed_up"]) < 1]
    return f"{len(behind)} of {len(compared)} cells are slower, by {1000 * max(behind, default=0):.0f} ms at most."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", default=",".join(table.name for table in TABLES))
    parser.add_argument("--cells", default="", metavar="PATTERN", help="those whose name it is found in")
    parser.add_argument("--resume", action="store_true", help="skip the cells that the results already have")
    parser.add_argument("--seconds", type=float, default=0.5, help="for how long a quick cell is repeated")
    parser.add_argument("--alone", action="store_true", help="do not run the peers")
    parser.add_argument("--results", type=Path, default=ROOT / "target/breadth.csv")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/foldwise")
    arguments = parser.parse_args()
    arguments.binary, path = arguments.binary.resolve(), arguments.results.resolve()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    pyarrow.set_cpu_count(1)
    torch.set_num_threads(1)
    networks.warm_up()
    # Or a collection in a forked peer would copy every page of the libraries.
    gc.freeze()

    earlier = pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records") if path.exists() else []
    results: Results = {(row["table"], row["cell"]): row for row in earlier}
    by_name, failures = {table.name: table for table in TABLES}, 0
    print(*COLUMNS, sep="\t", flush=True)
    for table in (by_name[name] for name in arguments.tables.split(",")):
        cells = [cell for family in FAMILIES for cell in family.cells(table) if re.search(arguments.cells, cell.name)]
        cells = [cell for cell in cells if not (arguments.resume and (table.name, cell.name) in results)]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            if cells:
                forked(table.write)
            for cell in cells:
                try:
                    results[table.name, cell.name] = row = measure(table, cell, arguments)
                except SystemExit as failure:
                    print(f"{table.name}, {cell.name}: {failure}", file=sys.stderr)
                    failures += 1
                    continue
                print(*row.values(), sep="\t", flush=True)
                save(results, path)
    print(f"\n{grid(results)}\n\n{losses(results)}")
    sys.exit(f"{failures} cells failed" if failures else None)


if __name__ == "__main__":
    main()
