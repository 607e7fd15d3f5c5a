"""A small PyTorch DDP job to profile. It is deterministic, so its losses show whether profiling changed anything.

torchrun --nproc_per_node=2 ddp.py [STEPS]
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH = 512
BATCH = 256


def choose_device(rank: int) -> torch.device:
    devices = torch.cuda.device_count()
    if int(os.environ["LOCAL_WORLD_SIZE"]) > devices:
        # NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
        os.environ.setdefault("NCCL_HOSTID", f"rank{rank}")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % devices)


def main() -> None:
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 24
    rank = int(os.environ["RANK"])
    device = choose_device(rank)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)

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
        sys.stdout.write(f"rank {rank} step {step} loss {loss.item():.9g}\n")
        sys.stdout.flush()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
