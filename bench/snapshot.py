"""Times kernel replay on a GPU that holds 60 GiB, and compares CUPTI's checkpoints, which collect no counters."""

import math
import re

from bed import Bed
from figures import heading, show, times_faster

KERNELS = 10
ALLOCATED_MIB = 60 * 1024 + 512  # The program allocates 512 MiB less than it is asked to.


def seconds(output: str) -> list[float]:
    if "WARNING" in output:
        raise RuntimeError(output)
    return [float(took) for took in re.findall(r"^kernel took (\S+) s$", output, re.MULTILINE)]


def run(bed: Bed) -> None:
    total_mib = int(bed.run("nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits", "--id=0"))
    percent = math.ceil(100 * ALLOCATED_MIB / total_mib)
    if percent > 95:
        raise RuntimeError("it needs a GPU with 64 GiB")
    program = bed.bin / "replay-cases"
    heading(f"{KERNELS} kernels that write 1 MiB of 60 GiB, 9 passes each")
    checksum = bed.run(program, "full", percent, KERNELS).splitlines()[-1]
    plain = seconds(bed.run(program, "checkpoint", percent, 2 if bed.brief else KERNELS))
    baseline = sum(plain) + (KERNELS - len(plain)) * plain[-1]
    basis = f", extrapolated from {len(plain)}" if bed.brief else ""
    show("cuptiCheckpoint, with no counters", baseline, "s", f"first {plain[0]:.2f}, last {plain[-1]:.2f}{basis}")
    for mode in ("kernel", "auto"):
        prof = [bed.prof, "--replay-mode", mode, "-k", "update", "-fo", "replay"]
        output = bed.run(*map(str, prof), program, "full", percent, KERNELS)
        if checksum not in output:
            raise RuntimeError(f"the replay changed the program's output:\n{output}")
        ours = seconds(output)
        bed.complete_results("replay", KERNELS)
        remark = f"first {ours[0]:.2f}, last {ours[-1]:.2f}; {times_faster(sum(ours), baseline, 5)}"
        show(f"--replay-mode {mode}, with --set basic", sum(ours), "s", remark)
