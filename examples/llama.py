"""Trains a small Hugging Face Llama with FSDP2 in bf16, on random tokens. It has no NVTX ranges.

torchrun --nproc_per_node=2 llama.py [--steps 30] [--slow-rank 1 --slow-ms 40]
"""

import argparse
import os
import time
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch_job import say, start
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 4096
BATCH = 8
LENGTH = 512


def batches(count: int, seed: int, delay_s: float) -> Iterator[torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    for _ in range(count):
        time.sleep(delay_s)
        yield torch.randint(VOCABULARY, (BATCH, LENGTH), generator=generator)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--slow-rank", type=int, help="the rank whose data loader is slow")
    parser.add_argument("--slow-ms", type=float, default=40, help="how much longer it takes for a batch")
    options = parser.parse_args()

    # Two runs then print the same losses.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    rank, device = start()

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=768,
        intermediate_size=2048,
        num_hidden_layers=3,
        num_attention_heads=12,
        use_cache=False,
    )
    model = LlamaForCausalLM(config).to(device)
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.bfloat16)
    for part in [*model.model.layers, model]:
        fully_shard(part, mp_policy=precision)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)

    delay_s = options.slow_ms / 1000 if rank == options.slow_rank else 0
    for step, batch in enumerate(batches(options.steps, 1 + rank, delay_s)):
        tokens = batch.to(device)
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        say(f"rank {rank} step {step} loss {loss.item():.9g}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
