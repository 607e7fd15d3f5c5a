#!/usr/bin/env python3
"""Measures what prof adds to a launch that it does not select. Needs a GPU.

Usage: unselected_launch.py BIN_FOLDER [ROUNDS]
"""

import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

TARGET_US = 1.0
BASELINE = "no profiler"


def launch_us(command: list[str]) -> float:
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    match = re.search(r"^launch ([\d.]+) us$", output, re.MULTILINE)
    if match is None or (len(command) > 1) != ("Connected to process" in output) or "==ERROR==" in output:
        raise RuntimeError(f"{command} did not run as meant:\n{output}")
    return float(match[1])


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 1
    folder = Path(sys.argv[1]).resolve()
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 11
    prof = [str(folder / "prof"), "--communicator", "shmem"]
    prefixes = {
        BASELINE: [],
        "rejected by -k": [*prof, "-k", "regex:nccl"],
        "rejected by --nvtx-include": [*prof, "--nvtx", "--nvtx-include", "step/"],
    }
    # On one core: cores differ by more than the cost that is being measured.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    times: dict[str, list[float]] = {name: [] for name in prefixes}
    for _ in range(rounds):  # Interleaved, so that drift falls on all alike.
        for name, prefix in prefixes.items():
            times[name].append(launch_us([*prefix, str(folder / "launch-cost")]))

    for name, values in times.items():
        median = statistics.median(values)
        added = statistics.median(value - bare for value, bare in zip(values, times[BASELINE], strict=True))
        extra = "" if name == BASELINE else f"  {added:+.2f} us (target: at most +{TARGET_US:.2f})"
        print(f"{name:28}{median:5.2f} us  [{min(values):.2f} to {max(values):.2f} over {rounds} runs]{extra}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
