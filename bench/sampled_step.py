"""Trains the transformers that the arguments name, "encoder" or "decoder", and prints each one's time in ms a step.

Their steps keep the GPU busy. With the further argument "exact", it runs just one step of each between
cudaProfilerStart and cudaProfilerStop.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

WIDTH = 1024
HEADS = 16
WORDS = 16384
ROUNDS = 6
STEPS = 20


class DecoderLayer(nn.Module):  # type: ignore[misc]  # Linting does not install PyTorch.
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)])
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 6 * WIDTH, bias=False)
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        gate, up = self.up(self.norms[1](x)).chunk(2, dim=2)
        return x + self.down(functional.silu(gate) * up)


def encoder(scale: int) -> tuple[nn.Module, Callable[[], torch.Tensor]]:
    model = nn.Sequential(*[nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True) for _ in range(3)])
    batch = torch.randn(16 * scale, 1024, WIDTH)

    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            return model(batch).square().mean()

    return model, loss


def decoder(scale: int) -> tuple[nn.Module, Callable[[], torch.Tensor]]:
    layers = [DecoderLayer() for _ in range(3)]
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS, bias=False)).bfloat16()
    words = torch.randint(WORDS, (8 * scale, 2048))
    return model, lambda: functional.cross_entropy(model(words).flatten(0, 1), words.flatten())


def train(name: str, model: nn.Module, loss: Callable[[], torch.Tensor], exact: bool) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step_ms(steps: int, label: str) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            with torch.cuda.nvtx.range(label):
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / steps

    step_ms(3, "warm-up")
    if exact:
        with torch.cuda.profiler.profile():
            step_ms(1, name)
    else:
        times = [step_ms(STEPS, name) for _ in range(ROUNDS)]
        print("step", name, statistics.median(times), *(f"{each:.2f}" for each in times), flush=True)


def main() -> None:
    for build in (encoder, decoder):
        if build.__name__ not in sys.argv:
            continue
        with torch.device("cuda"):
            model, loss = build(4 if "large" in sys.argv else 1)
        train(build.__name__, model, loss, "exact" in sys.argv)


if __name__ == "__main__":
    main()
