"""Replays a graph of GEMMs and element-wise kernels for as many seconds as the argument says."""

import sys
import time

import torch

matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
product = matrix @ matrix
values = torch.ones(1 << 26, device="cuda")
values.neg_().abs_()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    torch.mm(matrix, matrix, out=product)
    values.neg_()
    torch.mm(matrix, matrix.T, out=product)
    values.abs_()

print("replaying", flush=True)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    graph.replay()
    torch.cuda.synchronize()
