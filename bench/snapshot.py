#!/usr/bin/env python3
"""Times 9-pass kernel replay on a nearly full GPU, beside CUPTI's checkpoints, which collect nothing. Needs a GPU.

Usage: snapshot.py BIN_FOLDER [PERCENT...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

KERNELS = 2


def measure(title: str, command: list[str]) -> None:
    run = subprocess.run(command, check=False, capture_output=True, text=True, timeout=300)
    times = re.findall(r"^kernel took (\S+) s$", run.stdout, re.MULTILINE)
    size = re.search(r"^allocated (.*)$", run.stdout, re.MULTILINE)
    if run.returncode != 0 or size is None or "WARNING" in run.stdout:
        print(f"{title:24}failed: {(run.stdout + run.stderr).strip().splitlines()[-1]}")
    else:
        print(f"{title:24}{size[1]:>10} allocated, 1 MiB written: first kernel {times[0]} s, next {times[-1]} s")


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 1
    folder = Path(sys.argv[1]).resolve()
    program = str(folder / "replay-cases")
    with tempfile.TemporaryDirectory() as scratch:
        for percent in sys.argv[2:] or ["43", "55"]:
            size = [percent, str(KERNELS)]
            for mode in ("auto", "kernel"):
                prof = [str(folder / "prof"), "--replay-mode", mode, "-k", "update", "-f", "-o", f"{scratch}/report"]
                measure(f"--replay-mode {mode}", [*prof, program, "full", *size])
            measure("cuptiCheckpoint", [program, "checkpoint", *size])
    return 0


if __name__ == "__main__":
    sys.exit(main())
