"""Measures what prof adds to a launch that is not selected."""

from statistics import median

from bed import Bed, Command
from figures import at_most, heading, percent_slower, show
from standby import on_standby
from turns import compare, spread


def run(bed: Bed) -> None:
    heading("The launch of an empty kernel")
    program = bed.bin / "launch-cost"
    prof: Command = [bed.prof, "--communicator", "shmem"]
    commands: dict[str, Command] = {
        "no profiler": [program],
        "an empty CUPTI callback": [*bed.inject("empty_callback"), program],
        "rejected by -k": [*prof, "-k", "regex:nccl", program],
        "rejected by --nvtx-include": [*prof, "--nvtx", "--nvtx-include", "step/", program],
        "after -c is reached": [*prof, "-c", "1", program],
        "on standby": [*on_standby(bed), program],
    }
    found = compare(bed, commands, copies=3 if bed.brief else 5, rounds=60, cores=1)
    bare, empty, *_ = (median(copies) for (copies,) in found.values())
    for name, (copies,) in found.items():
        remark = spread(copies)
        if name.startswith("rejected"):
            remark += at_most(median(copies) - empty, 0.2, "us")
        elif name.startswith("after"):
            remark += percent_slower(median(copies), bare, 2)
        show(name, median(copies), "us", remark)
