#!/usr/bin/env python3
"""Measures what a complete --set basic result costs, with and without batches, and by kernel replay. Needs a GPU.

Usage: batching.py BIN_FOLDER
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

PASSES = 9  # Of --set basic on Hopper.


def seconds(command: list[str]) -> tuple[float, str]:
    start = time.monotonic()
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout
    return time.monotonic() - start, output


def measure(folder: Path, scratch: Path, title: str, kernels: int, between: str, mode: str) -> None:
    script = scratch / "script"
    steps = PASSES if mode == "spread" else 1
    script.write_text(f"repeat {steps}\npush step\nrepeat {kernels}\nlaunch k\n{between}\ndone\npop\nsync\ndone\n")
    program = [str(folder / "scenario"), str(script)]
    bare = min(seconds(program)[0] for _ in range(2))
    profiled, output = seconds(
        [str(folder / "prof"), "--replay-mode", mode, "-k", "k", "-f", "-o", str(scratch / "report"), *program]
    )
    if output.count("100%") != kernels:
        raise RuntimeError(f"expected {kernels} complete results:\n{output}")
    print(f"{title:40}{1000 * (profiled - bare) / kernels:6.1f} ms a result, start-up included")


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 1
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        measure(folder, Path(scratch), "200 consecutive kernels", 200, "", "spread")
        measure(folder, Path(scratch), "20 kernels between unselected ones", 20, "launch other", "spread")
        measure(folder, Path(scratch), "20 kernels by kernel replay", 20, "", "kernel")
    return 0


if __name__ == "__main__":
    sys.exit(main())
