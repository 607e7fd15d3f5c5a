"""Launches an in-place Triton kernel once."""

import torch
import triton
import triton.language as tl


@triton.jit
def triple(values, block: tl.constexpr):
    at = values + tl.program_id(0) * block + tl.arange(0, block)
    tl.store(at, 3 * tl.load(at))


ones = torch.ones(1 << 20, device="cuda")
triple[(1024,)](ones, 1024)
print("output", ones.sum().item())
