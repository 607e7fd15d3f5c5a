"""Measures what a result costs in a batch, and compares it with calling CUPTI directly."""

from statistics import median

from bed import Bed, numbers
from figures import heading, show, times

KERNELS = 200


def run(bed: Bed) -> None:
    heading(f"{KERNELS} kernels of a recurring step with --set basic, set-up included")
    program = bed.bin / "step-cost"
    ours: list[float] = []
    bare: list[float] = []
    for _ in range(1 if bed.brief else 5):
        ours += numbers(bed.run(bed.prof, "--replay-mode", "spread", "-c", KERNELS, "-fo", "batch", program), "ms")
        metrics = bed.complete_results("batch", KERNELS)[0]["metrics"]
        bare += numbers(bed.run(program, *metrics), "ms")
    show("bare CUPTI, a kernel", median(bare) / KERNELS, "ms")
    show("prof, a kernel", median(ours) / KERNELS, "ms", times(median(ours), median(bare), 1.25))
