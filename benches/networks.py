"""Times gate-train beside PyTorch on one thread, and prints a table of rows per CPU second.

    python benches/networks.py [COLUMNS...]

It needs PyTorch and cargo. The default is the DFSel-FT paper's 28 columns.
"""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OURS = ["cargo", "run", "--quiet", "--release", "-p", "foldwise-neural", "--example", "speed", "--"]
THEIRS = [sys.executable, str(ROOT / "benches" / "peers" / "dfsel_ft.py")]


def main() -> None:
    print("| Columns | Work | foldwise | PyTorch | Ratio |\n|---|---|---|---|---|")
    for columns in sys.argv[1:] or ["28"]:
        ours, theirs = (json.loads(subprocess.check_output([*it, columns], cwd=ROOT)) for it in (OURS, THEIRS))
        for name, rate in ours.pop("steps").items():
            ours[f"bare steps, {name}"], theirs[f"bare steps, {name}"] = rate, theirs["train"]
        for work, rate in ours.items():
            print(f"| {columns} | {work} | {rate:,} | {theirs[work]:,} | {rate / theirs[work]:.1f}x |")


if __name__ == "__main__":
    main()
