#!/usr/bin/env python3
"""Runs the benchmarks, and prints each figure beside its baseline and its target."""

import argparse
import importlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bed import Bed

ANYWHERE = ["gates", "scale", "memory", "summary", "steps", "stragglers", "page"]
ON_A_GPU = ["launches", "training", "sampled", "batching", "snapshot", "allreduce", "jobs", "top", "standby"]


def gpu() -> str:
    if shutil.which("nvidia-smi") is None:
        return ""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False, timeout=60)
    return answer.stdout.strip() if answer.returncode == 0 else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the bin folder of a build, or of an install with its tests")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ANYWHERE + ON_A_GPU)}; by default all that can run")
    parser.add_argument("--brief", action="store_true", help="fewer rounds and smaller sizes")
    options = parser.parse_intermixed_args()
    # The jobs have sessions of their own, so a signal has to unwind the blocks that end them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    device = gpu()
    for name in options.names:
        if name not in ANYWHERE + ON_A_GPU or (name in ON_A_GPU and not device):
            parser.error(f"{name} needs a GPU" if name in ON_A_GPU else f"there is no benchmark '{name}'")
    print(f"{len(os.sched_getaffinity(0))} cores, Linux {platform.release()}, {device or 'no GPU'}")
    failed = False
    for name in options.names or ANYWHERE + (ON_A_GPU if device else []):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                importlib.import_module(name).run(Bed(options.bin.resolve(), Path(scratch), options.brief))
            except (RuntimeError, OSError, subprocess.SubprocessError) as error:
                print(f"  {name} failed: {error}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
