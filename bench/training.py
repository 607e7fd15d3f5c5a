"""Measures the time that a PyTorch training step loses outside the selection, and under --trace."""

import sys
from statistics import median

from bed import HERE, Bed, Command
from figures import heading, percent_slower, show
from turns import compare, spread


def run(bed: Bed) -> None:
    program: Command = [sys.executable, HERE / "training_step.py"]
    commands: dict[str, Command] = {
        "no profiler": program,
        "an empty CUPTI callback": [*bed.inject("empty_callback"), *program],
        "outside the selection": [bed.prof, "--communicator", "shmem", "-k", "regex:nccl", *program],
        "under --trace": [bed.prof, "--trace", "-o", "trace%p", *program],
    }
    targets = {"outside the selection": 2, "under --trace": 5}
    found = compare(bed, commands, copies=3, rounds=3 if bed.brief else 8, cores=8)
    for size, title in enumerate(["that keeps the GPU busy", "so small that the GPU waits for its launches"]):
        heading(f"A transformer's training step {title}")
        bare = median(found["no profiler"][size])
        for name, sizes in found.items():
            step = median(sizes[size])
            remark = percent_slower(step, bare, targets[name]) if name in targets else ""
            show(name, step, "ms", spread(sizes[size]) + remark)
