"""A tensor-parallel decode loop, as a server runs it: one token a step, with the step captured in a CUDA graph.

torchrun --nproc_per_node=2 decode.py [--tokens 64] [--checksum]
"""

import argparse
import zlib

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch_job import say, start

VOCABULARY = 8192
WIDTH = 1024
HEADS = 16
HEAD_WIDTH = WIDTH // HEADS
LAYERS = 4
BATCH = 8
WARM_UP_STEPS = 3


class Layer(nn.Module):  # type: ignore[misc]  # Linting does not install PyTorch.
    """This rank's heads and hidden units. An all-reduce sums the ranks' outputs of each half."""

    def __init__(self, ranks: int, length: int) -> None:
        super().__init__()
        self.heads = HEADS // ranks
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH // ranks, bias=False)
        self.out = nn.Linear(WIDTH // ranks, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 8 * WIDTH // ranks, bias=False)
        self.down = nn.Linear(4 * WIDTH // ranks, WIDTH, bias=False)
        self.register_buffer("cache", torch.zeros(2, BATCH, self.heads, length, HEAD_WIDTH))

    def forward(self, hidden: torch.Tensor, position: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(functional.rms_norm(hidden, (WIDTH,))).view(BATCH, 3, self.heads, 1, HEAD_WIDTH).transpose(0, 1)
        self.cache.index_copy_(3, position, qkv[1:])
        attended = functional.scaled_dot_product_attention(qkv[0], self.cache[0], self.cache[1], mask)
        partial = self.out(attended.reshape(BATCH, -1))
        dist.all_reduce(partial)
        hidden = hidden + partial
        gate, value = self.up(functional.rms_norm(hidden, (WIDTH,))).chunk(2, dim=-1)
        partial = self.down(functional.silu(gate) * value)
        dist.all_reduce(partial)
        return hidden + partial


def decode(rank: int, device: torch.device, count: int, checksum: bool) -> None:
    length = WARM_UP_STEPS + count
    torch.manual_seed(0)
    embedding = nn.Embedding(VOCABULARY, WIDTH).to(device, torch.bfloat16)
    head = nn.Linear(WIDTH, VOCABULARY, bias=False).to(device, torch.bfloat16)
    torch.manual_seed(1 + rank)
    layers = [Layer(dist.get_world_size(), length).to(device, torch.bfloat16) for _ in range(LAYERS)]
    tokens = torch.arange(BATCH, device=device)
    position = torch.zeros(1, dtype=torch.long, device=device)
    positions = torch.arange(length, device=device)

    def step() -> torch.Tensor:
        hidden = embedding(tokens)
        mask = (positions <= position).view(1, 1, 1, length)
        for layer in layers:
            hidden = layer(hidden, position, mask)
        tokens.copy_(head(functional.rms_norm(hidden, (WIDTH,))).argmax(dim=-1))
        position.add_(1)
        return hidden

    dist.barrier()
    for _ in range(WARM_UP_STEPS):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        hidden = step()
    for index in range(count):
        graph.replay()
        bits = f" checksum {zlib.crc32(hidden.cpu().view(torch.uint8).numpy()):08x}" if checksum else ""
        say(f"rank {rank} step {index} tokens {tokens.tolist()}{bits}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument(
        "--checksum", action="store_true", help="be reproducible, and show every bit of a step's output"
    )
    options = parser.parse_args()
    # Over more than a few hundred tokens, the last bits of cuDNN's attention differ from run to run.
    torch.backends.cuda.enable_cudnn_sdp(not options.checksum)
    rank, device = start()
    with torch.inference_mode():
        decode(rank, device, options.tokens, options.checksum)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
