"""Runs one step of training, in which each part launches a kernel that no other does."""

import torch


def forward(value):
    return torch.tanh(value)


def loss(value):
    return torch.sigmoid(value).sum()


def main():
    value = torch.ones(1024, device="cuda", requires_grad=True)
    torch.cuda.profiler.start()
    with torch.cuda.nvtx.range("step"):
        loss(forward(value)).backward()
    torch.cuda.profiler.stop()
    torch.cos(value)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
