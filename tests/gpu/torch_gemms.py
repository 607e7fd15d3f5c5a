"""Launches matrix products of known size, each in an NVTX range that is named after its type."""

import torch

M, N, K = 8192, 4096, 2048


def product(name):
    dtype = {"BF16": torch.bfloat16, "FP16": torch.float16, "FP8": torch.float8_e4m3fn}.get(name, torch.float32)
    torch.backends.cuda.matmul.allow_tf32 = name == "TF32"
    a, b = torch.randn(M, K, device="cuda").to(dtype), torch.randn(N, K, device="cuda").to(dtype).t()
    one = torch.ones((), device="cuda")
    if name == "FP8":
        return lambda: torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16)
    return lambda: a @ b


for name in ("BF16", "FP16", "TF32", "FP8", "FP32"):
    multiply = product(name)
    multiply()
    torch.cuda.synchronize()
    with torch.cuda.nvtx.range("products"), torch.cuda.nvtx.range(name):
        multiply()
    torch.cuda.synchronize()
