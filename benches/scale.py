"""How a ten-fold study's time, memory and cache grow with its table.

    cargo build --release
    python benches/scale.py [--rows 100000,1000000] [--options "--jobs 8 --memory 4GiB"]

The table has 40 numbers and 10 categories, which `encode` makes 105 columns. The models are cut short.
"""

import argparse
import json
import os
import shlex
import tempfile
from collections import Counter
from pathlib import Path

import timing
from data import synthetic

STUDY = """\
stages:
  data: { kind: load, path: table.parquet, target: y }
  folds: { kind: split, from: data, folds: 10, validation: 0.1 }
  filled: { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  scaled: { kind: scale, from: encoded }
  booster: { kind: xgboost, from: scaled, trees: 5 }
  network: { kind: mlp, from: scaled, hidden: [32], epochs: 1, batch_size: 512 }
  scores: { kind: evaluate, from: [booster, network] }
"""
PARTS = {"data": "table", "folds": "split", "booster": "models", "network": "models", "scores": "scores"}


def cache_bytes(folder: Path) -> Counter[str]:
    """Each part's tables and records. A file that several tasks share counts once."""
    ledger = json.loads(next((folder / ".foldwise/runs").glob("*/*")).read_text().partition("\n")[2])
    parts: dict[Path, str] = {}
    for stage, entry in ledger["stages"].items():
        for _, _, key in entry["shown"]:
            path = folder / ".foldwise/records" / key[:2] / key
            tables = json.loads(path.read_text().partition("\n")[2])["tables"]
            part = "predictions" if tables[0]["name"] == "predictions" else PARTS.get(stage, "preprocessing")
            objects = [folder / ".foldwise/objects" / it["object"][:2] / f"{it['object']}.parquet" for it in tables]
            parts |= dict.fromkeys([path, *objects], part)
    sizes: Counter[str] = Counter()
    for path, part in parts.items():
        sizes[part] += path.stat().st_size
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/foldwise"))
    parser.add_argument("--rows", default="100000,1000000")
    parser.add_argument("--options", default="--jobs 2", help="for `foldwise run`")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    os.environ.pop("FOLDWISE_CACHE", None)
    for rows in map(int, arguments.rows.split(",")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            synthetic(rows).to_parquet(folder / "table.parquet")
            (folder / "study.yaml").write_text(STUDY)
            cost = timing.process([binary, "run", "study.yaml", *shlex.split(arguments.options)], folder)
            print(f"{rows:,} rows: {cost.cpu:.1f} CPU s, {cost.mib:,.0f} MiB at the peak")
            sizes = cache_bytes(folder)
            print("  cache:", ", ".join(f"{part} {size / 1e6:.2f} MB" for part, size in sizes.items()))


if __name__ == "__main__":
    main()
