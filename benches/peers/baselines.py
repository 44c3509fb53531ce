"""The deep baselines in PyTorch, each as a function from a fold to test probabilities.

Settings have foldwise's names, so that one mapping drives both sides.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_tabnet.tab_model import TabNetClassifier
from rtdl_revisiting_models import FTTransformer
from tab_transformer_pytorch import TabTransformer
from torch import Tensor, nn
from x_mlps_pytorch import MLP

from .saint import Saint

Settings = dict[str, Any]


@dataclass
class Rows:
    numbers: Tensor
    codes: Tensor
    labels: Tensor


@dataclass
class Fold:
    train: Rows
    validation: Rows
    test: Rows
    levels: list[int]
    classes: int


class Reordered(nn.Module):
    """A network that takes its categories first."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.network(codes, numbers)


def logits(network: nn.Module, rows: Rows) -> Tensor:
    network.eval()
    with torch.inference_mode():
        return torch.cat([network(*it) for it in zip(rows.numbers.split(256), rows.codes.split(256), strict=True)])


def train(network: nn.Module, fold: Fold, settings: Settings) -> NDArray[np.float32]:
    """AdamW with early stopping on the validation loss, for the packages that bring no loop of their own."""
    optimizer = torch.optim.AdamW(
        network.parameters(), lr=settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    rows, best_loss, best_epoch, best = fold.train, float("inf"), 0, network.state_dict()
    for epoch in range(settings["epochs"]):
        network.train()
        for batch in torch.randperm(len(rows.labels)).split(settings["batch_size"]):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(rows.numbers[batch], rows.codes[batch]), rows.labels[batch]).backward()
            optimizer.step()
        loss = nn.functional.cross_entropy(logits(network, fold.validation), fold.validation.labels).item()
        if loss < best_loss:
            best_loss, best_epoch, best = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= settings["patience"]:
            break
    network.load_state_dict(best)
    return logits(network, fold.test).softmax(-1).numpy()


def ft_transformer(fold: Fold, settings: Settings) -> NDArray[np.float32]:
    network = FTTransformer(
        n_cont_features=fold.train.numbers.shape[1],
        cat_cardinalities=fold.levels,
        d_out=fold.classes,
        n_blocks=settings["layers"],
        d_block=settings["width"],
        attention_n_heads=settings["heads"],
        attention_dropout=settings["dropout"],
        ffn_d_hidden=settings["feed_forward"],
        ffn_d_hidden_multiplier=None,
        ffn_dropout=settings["dropout"],
        residual_dropout=0.0,
    )
    return train(network, fold, settings)


def tab_transformer(fold: Fold, settings: Settings) -> NDArray[np.float32]:
    numbers, width = fold.train.numbers.shape[1], settings["width"]
    network = TabTransformer(
        categories=tuple(fold.levels),
        num_continuous=numbers,
        dim=width,
        depth=settings["layers"],
        heads=settings["heads"],
        dim_head=width // settings["heads"],
        attn_dropout=settings["dropout"],
        ff_dropout=settings["dropout"],
        mlp_hidden_mults=(),
        # The package's default of four is a later addition, which is slower and not in the paper.
        num_residual_streams=1,
    )
    # The package sizes its head in multiples of the input only: 24 million weights on thyroid0387 by default.
    network.mlp = MLP(width * len(fold.levels) + numbers, *settings["hidden"], fold.classes)
    return train(Reordered(network), fold, settings)


def saint(fold: Fold, settings: Settings) -> NDArray[np.float32]:
    return train(Saint(fold.train.numbers.shape[1], fold.levels, fold.classes, settings), fold, settings)


def tabnet(fold: Fold, settings: Settings) -> NDArray[np.float32]:
    def table(rows: Rows) -> NDArray[np.float32]:
        return torch.cat([rows.codes, rows.numbers], dim=1).numpy()

    model = TabNetClassifier(
        cat_idxs=list(range(len(fold.levels))),
        cat_dims=fold.levels,
        optimizer_params={"lr": settings["learning_rate"], "fused": True},
        seed=torch.initial_seed(),
        verbose=0,
    )
    model.fit(
        table(fold.train),
        fold.train.labels.numpy(),
        eval_set=[(table(fold.validation), fold.validation.labels.numpy())],
        eval_metric=["logloss"],
        max_epochs=settings["epochs"],
        patience=settings["patience"],
        batch_size=settings["batch_size"],
        drop_last=False,
        compute_importance=False,
    )
    return model.predict_proba(table(fold.test))
