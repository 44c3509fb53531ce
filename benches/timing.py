"""What a command or a Python function costs."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")
Work = Callable[[], object]
# `ru_maxrss` is in bytes on macOS, and in KiB elsewhere.
RESIDENT_PER_MIB = 1 << (20 if sys.platform == "darwin" else 10)


class Cost(NamedTuple):
    cpu: float
    wall: float
    # Peak resident memory.
    mib: float


def process(
    command: Sequence[str | Path], folder: Path | None = None, environment: Mapping[str, str] | None = None
) -> Cost:
    """A whole process, with its output thrown away. A failure ends the benchmark."""
    with tempfile.NamedTemporaryFile("r") as peak:
        # A process inherits its parent's peak, so a small one, GNU time, has to start it.
        line = ["gtime" if sys.platform == "darwin" else "time", "-f", "%M", "-o", peak.name, *command]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(
            line,
            cwd=folder,
            env={**os.environ, **(environment or {})},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise SystemExit(done.stderr.decode())
        return Cost(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, int(peak.read()) / 1024)


def call(work: Work) -> Cost:
    """Its memory is what it adds to this process's peak, so it is best called in a process that was just `forked`."""
    before, start, cpu = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter(), time.process_time()
    work()
    cpu, wall, after = time.process_time() - cpu, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    return Cost(cpu, wall, (after.ru_maxrss - before.ru_maxrss) / RESIDENT_PER_MIB)


def least(measure: Callable[[], Cost], seconds: float) -> Cost:
    """The least times of up to five runs, of which none starts after `seconds`, and the greatest peak."""
    costs = [measure()]
    while len(costs) < 5 and sum(cost.cpu for cost in costs) < seconds:
        costs.append(measure())
    cpu, wall, mib = zip(*costs, strict=True)
    return Cost(min(cpu), min(wall), max(mib))


def forked(work: Callable[[], Result]) -> Result:
    """Runs `work` in a copy of this process, which has its imports and leaves it no memory."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, pickle.dumps(work()))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    if not answer:
        raise SystemExit("a forked process failed")
    return pickle.loads(answer)
