"""A small PyTorch DDP job to profile. It is deterministic, so its losses show whether profiling changed anything.

torchrun --nproc_per_node=2 ddp.py [STEPS]
"""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch_job import say, start

WIDTH = 512
BATCH = 256


def main() -> None:
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 24
    rank, device = start()

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    model = DistributedDataParallel(layers.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + rank)
    inputs = torch.randn(BATCH, WIDTH).to(device)
    targets = inputs[:, :8].sum(dim=1, keepdim=True)

    for step in range(steps):
        with torch.cuda.nvtx.range(f"step {step}"):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            torch.autograd.backward(loss)
            optimizer.step()
        say(f"rank {rank} step {step} loss {loss.item():.9g}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
