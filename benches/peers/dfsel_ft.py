"""DFSel-FT in plain PyTorch: the speed baseline for gate-train.

    python dfsel_ft.py [COLUMNS]

Prints rows per CPU second on one thread as JSON, for training and for prediction.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

CLASSES, BATCH = 3, 128


class DFSelFT(nn.Module):
    """Concrete gates, one token per feature, a post-norm encoder and a [CLS] head."""

    def __init__(self, features: int, width: int = 64) -> None:
        super().__init__()
        self.gate_logits = nn.Parameter(torch.full((features,), 2.0))
        self.offset = nn.Parameter(torch.randn(features, width) * width**-0.5)
        self.slope = nn.Parameter(torch.randn(features, width) * width**-0.5)
        self.cls = nn.Parameter(torch.randn(1, 1, width) * width**-0.5)
        layer = nn.TransformerEncoderLayer(width, nhead=4, dim_feedforward=128, dropout=0.1, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2, enable_nested_tensor=False)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.gate_logits
        if self.training:
            logits = logits + torch.logit(torch.rand_like(logits), eps=1e-6)
        tokens = self.offset + self.slope * (x * torch.sigmoid(logits)).unsqueeze(-1)
        tokens = torch.cat([self.cls.expand(len(x), -1, -1), tokens], dim=1)
        return self.head(self.encoder(tokens)[:, 0])


class Trainer:
    def __init__(self, features: int) -> None:
        self.model = DFSelFT(features)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3, weight_decay=1e-4, fused=True)

    def step(self, x: Tensor, y: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        log_p = self.model(x).log_softmax(-1).gather(1, y[:, None])
        loss = -((1 - log_p.exp()) ** 2 * log_p).mean() + 1e-3 * self.model.gate_logits.sigmoid().sum()
        loss.backward()
        self.optimizer.step()
        return loss


def rows_per_second(step: Callable[[], Tensor], steps: int = 5, repeats: int = 7) -> int:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        for _ in range(steps):
            step()
        times.append(time.process_time() - start)
    return round(BATCH * steps / statistics.median(times))


def main() -> None:
    columns = int(sys.argv[1]) if len(sys.argv) > 1 else 28
    torch.set_num_threads(1)
    trainer, x, y = Trainer(columns), torch.rand(BATCH, columns), torch.randint(CLASSES, (BATCH,))
    rates = {"train": rows_per_second(lambda: trainer.step(x, y))}
    trainer.model.eval()
    with torch.inference_mode():
        rates["predict"] = rows_per_second(lambda: trainer.model(x))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
