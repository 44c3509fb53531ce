"""foldwise's `saint` in plain PyTorch, with one pair of layers: the speed baseline, since SAINT has no package."""

import torch
from torch import Tensor, nn

EMBEDDING_UNITS = 16


class Attention(nn.Module):
    def __init__(self, inputs: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.norm = nn.LayerNorm(inputs)
        self.project, self.output = nn.Linear(inputs, 3 * width), nn.Linear(width, inputs)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, None, self.dropout * self.training)
        return self.output(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, inputs: int, units: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.expand = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, 2 * units))
        self.contract = nn.Sequential(nn.Dropout(dropout), nn.Linear(units, outputs))

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.expand(x).chunk(2, dim=-1)
        return self.contract(value * nn.functional.gelu(gate))


class Saint(nn.Module):
    """A row attends to its group of `context` rows. It does so when predicting too, which foldwise's does not."""

    def __init__(self, numbers: int, levels: list[int], classes: int, settings: dict) -> None:
        super().__init__()
        width, heads, units, dropout = (settings[name] for name in ("width", "heads", "feed_forward", "dropout"))
        tokens, self.context = 1 + numbers + len(levels), settings["context"]
        self.starts = torch.tensor([0, *levels[:-1]]).cumsum(0)
        self.levels = nn.Embedding(sum(levels), EMBEDDING_UNITS)
        self.slopes = nn.Parameter(torch.randn(numbers, EMBEDDING_UNITS))
        self.offsets = nn.Parameter(torch.randn(tokens, EMBEDDING_UNITS))
        self.widen = nn.Parameter(torch.randn(tokens, EMBEDDING_UNITS, width) * EMBEDDING_UNITS**-0.5)
        self.among_columns = Attention(width, width, heads, dropout)
        self.after_columns = FeedForward(width, units, width, dropout)
        self.among_rows = Attention(tokens * width, width, heads, 0.0)
        self.after_rows = FeedForward(tokens * width, units, width, dropout)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, classes))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        columns = torch.cat([numbers[..., None] * self.slopes, self.levels(codes + self.starts)], dim=1)
        hidden = (nn.functional.pad(columns, (0, 0, 1, 0)) + self.offsets).relu()
        x = torch.einsum("rtu,tuw->rtw", hidden, self.widen)
        x = x + self.among_columns(x)
        x = x + self.after_columns(x)
        rows = x.flatten(1)
        rows = rows + torch.cat([self.among_rows(group[None])[0] for group in rows.split(self.context)])
        return self.head(rows[:, : x.shape[-1]] + self.after_rows(rows))
