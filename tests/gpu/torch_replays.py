"""Runs as two ranks of PyTorch. Each part is in an NVTX range of its name, and prints a digest of its output."""

import os
import sys

RANK = int(os.environ["RANK"])
os.environ.update(NCCL_HOSTID=f"rank{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
os.environ["TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES"] = "1"

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
import torch.distributed._symmetric_memory as symmetric  # noqa: E402

ROUNDS = 20


def show(name, tensor):
    sys.stdout.write(f"output {name} {RANK} {tensor.cpu().double().square().sum().item()!r}\n")
    sys.stdout.flush()


def graph(x, weights):
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        y = x @ weights
        dist.all_reduce(y)
        x.copy_(y)
    for _ in range(ROUNDS):
        with torch.cuda.nvtx.range("graph"):
            captured.replay()
    show("graph", x)


def overlap(x, weights):
    gathered = torch.empty(2, *x.shape, device="cuda")
    for _ in range(ROUNDS):
        with torch.cuda.nvtx.range("overlap"):
            pending = dist.all_gather_into_tensor(gathered, x, async_op=True)
            y = x @ weights
            pending.wait()
        x = y
    show("overlap", gathered)


def one_shot(x, _weights):
    shared = symmetric.empty(4096, device="cuda")
    handle = symmetric.rendezvous(shared, dist.group.WORLD)
    shared.copy_(x.flatten()[:4096])
    handle.barrier()
    with torch.cuda.nvtx.range("one_shot"):
        total = torch.ops.symm_mem.one_shot_all_reduce(shared, "sum", dist.group.WORLD.group_name)
    handle.barrier()
    show("one_shot", total)


def main():
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    torch.manual_seed(RANK)
    x = torch.randn(512, 512).cuda()
    weights = (torch.randn(512, 512) / 32).cuda()
    dist.all_reduce(x @ weights)
    for part in sys.argv[1:]:
        globals()[part](x.clone(), weights)
    torch.cuda.synchronize()
    dist.barrier()
    sys.exit(0)


main()
