"""The networks beside PyTorch. `mlp` is among the classical models, since scikit-learn's is the quicker peer."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from baselines import MODELS, OURS, TRAINING
from peers.baselines import Fold, Rows, Settings, train
from peers.dfsel_ft import DFSelFT
from tabm import TabM
from timing import Work
from torch import Tensor, nn

from cells.cell import Cell, below, chain, keep, split
from cells.data import MAX_LEVELS
from cells.tables import Array, Table, folds, read

VALIDATION = 0.1


class Adapted(nn.Module):
    def __init__(self, network: nn.Module, logits: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.logits = network, logits

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.logits(numbers, codes)


def tabm(fold: Fold, settings: Settings) -> Array:
    network = TabM.make(
        n_num_features=fold.train.numbers.shape[1],
        cat_cardinalities=fold.levels,
        d_out=fold.classes,
        k=settings["members"],
        n_blocks=len(settings["hidden"]),
        d_block=settings["hidden"][0],
    )
    return train(Adapted(network, lambda numbers, codes: network(numbers, codes).mean(1)), fold, settings)


def gates(fold: Fold, settings: Settings) -> Array:
    network = DFSelFT(fold.train.numbers.shape[1] + len(fold.levels))
    network.head = nn.Linear(network.head.in_features, fold.classes)
    return train(Adapted(network, lambda numbers, codes: network(torch.cat([numbers, codes], 1))), fold, settings)


NETWORKS: list[tuple[Callable[[Fold, Settings], Any], Settings]] = [
    (gates, TRAINING | {"kind": "gate-train"}),
    *MODELS.values(),
    (tabm, TRAINING | {"kind": "tabm", "members": 8, "hidden": [64, 64], "embedding": "standard"}),
]


def warm_up() -> None:
    """PyTorch imports much of itself at an optimiser's first step."""
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()


def fit(peer: Callable[[Fold, Settings], Any], settings: Settings) -> Work:
    def work() -> None:
        features, labels = read("mixed")
        numbers = features.select_dtypes("number").fillna(0.5).to_numpy(np.float32)
        codes = np.column_stack([column.cat.codes for _, column in features.select_dtypes("category").items()])
        codes = codes.astype(np.int64) % MAX_LEVELS

        def rows(places: Array) -> Rows:
            return Rows(*(torch.from_numpy(values[places]) for values in (numbers, codes, labels)))

        for rest, test in folds():
            rest = rest[labels[rest].argsort(kind="stable")]
            validation = rest[:: round(1 / VALIDATION)]
            parts = rows(np.setdiff1d(rest, validation)), rows(validation), rows(test)
            # pytorch-tabnet prints when it stops.
            with contextlib.redirect_stdout(None):
                keep(peer(Fold(*parts, (codes.max(0) + 1).tolist(), int(labels.max()) + 1), settings))

    return work


def cells(table: Table) -> Iterator[Cell]:
    above, epochs = chain(split("mixed", validation=VALIDATION), "impute", "encode"), 5 if table.rows < 1000 else 1
    for peer, usual in NETWORKS:
        settings: Settings = usual | {"epochs": epochs}
        kind = settings.pop("kind")
        attends = kind not in ("tabnet", "tabm")
        if table.rows > 30_000 or (attends and (table.columns > 20 or table.levels)):
            continue
        stages = below(above, kind, **settings | OURS.get(kind, {}))
        yield Cell(kind, "PyTorch", partial(fit, peer, settings), above, stages, size=f"epochs {epochs}")
