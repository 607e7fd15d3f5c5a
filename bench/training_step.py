"""Takes turns (see turns.py) at training a transformer, on a large batch and on a tiny one. Times are in ms a step."""

import sys
import time

import torch
from torch import nn

WIDTH = 1024
STEPS = 4


def main() -> None:
    with torch.device("cuda"):
        layers = [nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True) for _ in range(6)]
        batches = [torch.randn(32, 1024, WIDTH), torch.randn(1, 16, WIDTH)]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step_ms(batch: torch.Tensor, steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            with torch.cuda.nvtx.range("step"):
                optimizer.zero_grad()
                with torch.autocast("cuda", torch.bfloat16):
                    loss = model(batch).square().mean()
                loss.backward()
                optimizer.step()
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / steps

    step_ms(batches[-1], 1)
    for _ in sys.stdin:
        step_ms(batches[0], 1)  # This step allocates the memory again.
        times = [step_ms(batch, STEPS) for batch in batches]
        torch.cuda.empty_cache()  # The copies would not fit side by side.
        print("turn", *times, flush=True)


if __name__ == "__main__":
    main()
