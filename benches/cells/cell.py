"""One comparison: a command of foldwise, and what a peer does in its place."""

import json
import os
import pickle
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from timing import Cost, Work, call, forked, least, process

from cells.tables import FOLDS

Stages = dict[str, dict[str, Any]]
PIPELINE = "study.yaml"
ONE_THREAD = {"RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
JOBS = ["--jobs=1", "--device=cpu"]


class Command(NamedTuple):
    line: list[str]
    folder: Path
    environment: dict[str, str]
    # A shell command to run before each run.
    before: str

    def measure(self) -> Cost:
        process(["sh", "-ec", self.before], self.folder, self.environment)
        return process(self.line, self.folder, self.environment)


@dataclass
class Cell:
    name: str
    peer: str
    # It prepares, untimed, and returns what to time.
    theirs: Callable[[], Work | Command] | None
    # What is cached beforehand.
    above: Stages
    # What is added to the pipeline then.
    stages: Stages = field(default_factory=dict)
    arguments: list[str] = field(default_factory=lambda: ["run", PIPELINE, *JOBS])
    # The settings that both sides have, where they are not the defaults.
    size: str = ""
    # A shell command to run before each of our runs. It has the binary as $FOLDWISE.
    before: str = ""
    # Of another program than the command line.
    program: Path | None = None

    def time_ours(self, binary: Path, seconds: float) -> Cost:
        def write(stages: Stages) -> None:
            Path(PIPELINE).write_text(json.dumps({"stages": stages}))

        def measure() -> Cost:
            shutil.rmtree("cache", ignore_errors=True)
            Path(PIPELINE).with_suffix(".lock").unlink(missing_ok=True)
            if self.above:
                shutil.copytree("above", "cache", copy_function=os.link)
            environment = {"FOLDWISE_CACHE": os.path.abspath("cache"), "FOLDWISE": str(binary)} | ONE_THREAD
            return Command([str(self.program or binary), *self.arguments], Path(), environment, self.before).measure()

        if self.above:
            write(self.above)
            process([binary, "run", PIPELINE, *JOBS], environment={"FOLDWISE_CACHE": os.path.abspath("above")})
        if self.stages:
            write(self.above | self.stages)
        return least(measure, seconds)

    def time_theirs(self, seconds: float) -> Cost | None:
        def measure(prepare: Callable[[], Work | Command]) -> Cost:
            work = prepare()
            if isinstance(work, Command):
                return least(work.measure, seconds)
            # Again, so that the peak leaves out what preparing took.
            return forked(lambda: least(partial(call, work), seconds))

        return forked(partial(measure, self.theirs)) if self.theirs else None


def loaded(file: str) -> Stages:
    return {"data": {"kind": "load", "path": file, "target": "y"}}


def split(form: str, **settings: Any) -> Stages:
    return loaded(f"{form}.parquet") | {"folds": {"kind": "split", "from": "data", "folds": FOLDS} | settings}


def below(above: Stages, kind: str, **settings: Any) -> Stages:
    """A stage, named after its kind, that follows the last of these."""
    return {kind: {"kind": kind, "from": list(above)[-1]} | settings}


def chain(above: Stages, *kinds: str) -> Stages:
    for kind in kinds:
        above = above | below(above, kind)
    return above


def described(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items())


def keep(*results: object) -> None:
    """Stores a peer's results, as a stage must."""
    with open("result.pickle", "wb") as file:
        pickle.dump(results, file, protocol=pickle.HIGHEST_PROTOCOL)
