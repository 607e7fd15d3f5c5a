"""Times --set detailed on the DDP example's all-reduce, in one run and with a run for each pass."""

import time

from bed import HERE, Bed, Command, numbers
from figures import heading, show, times_faster

STEPS = 64  # This is enough for two ranks that take turns on one GPU.


def bare_counting(bed: Bed, job: Command) -> float:
    """Times CUPTI alone at counting the instructions of one launch. Both modes pay this on each rank."""
    output = bed.run(*bed.inject("bare_counting"), *job)
    patching, reading = numbers(output, "patch")[0], numbers(output, "read")[0]
    show("bare CUPTI, patching NCCL for one count", patching, "s")
    show("bare CUPTI, reading that count", reading, "s")
    show("bare CUPTI, memory for that count", numbers(output, "grown")[0] / 1024, "MiB")
    return patching + reading


def run(bed: Bed) -> None:
    heading("--set detailed on the all-reduce of examples/ddp.py, for the whole command")
    ranks = ["0"] if bed.brief else ["0", "1"]
    job: Command = ["torchrun", "--standalone", "--nproc_per_node=2", HERE.parent / "examples/ddp.py", STEPS]
    selection = ["--collective", "allreduce", "--collective-min-bytes", "1000000", "--ranks", ",".join(ranks)]
    prof: Command = [bed.prof, "--communicator", "shmem", "--set", "detailed", *selection, "-c", 1, "-fo", "ddp"]

    def seconds(*command: Command) -> float:
        start = time.monotonic()
        bed.run(*(word for part in command for word in part), timeout=1800)
        return time.monotonic() - start

    bare = min(seconds(job) for _ in range(2))
    show("no profiler", bare, "s")
    counting = len(ranks) * bare_counting(bed, job)
    ours = seconds(prof, job)
    passes = bed.complete_results("ddp", len(ranks))[0]["passes_total"]
    show(f"{passes} passes on rank {' and '.join(ranks)}, by default", ours, "s")
    reruns = seconds(prof, ["--replay-mode", "application"], job)
    bed.complete_results("ddp", len(ranks))
    show("--replay-mode application", reruns, "s", f"the default is {times_faster(ours, reruns, 10)}")
    show("no profiler, and bare counting on each rank", bare + counting, "s", times_faster(bare + counting, reruns, 10))
