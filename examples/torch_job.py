"""What the PyTorch examples share."""

import os
import sys

import torch
import torch.distributed as dist


def start() -> tuple[int, torch.device]:
    """Joins the job that torchrun has started, and returns this process's rank and GPU."""
    rank = int(os.environ["RANK"])
    devices = torch.cuda.device_count()
    if int(os.environ["LOCAL_WORLD_SIZE"]) > devices:
        # NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
        os.environ.setdefault("NCCL_HOSTID", f"rank{rank}")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_IB_DISABLE", "1")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % devices)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return rank, device


def say(line: str) -> None:
    """Prints the line in one write, so that the ranks' lines do not mix."""
    sys.stdout.write(line + "\n")
    sys.stdout.flush()
