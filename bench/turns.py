"""Compares programs to within a percent, by letting them take short turns.

Machines drift, and each process has a speed of its own. So several copies of each are started once, and then given the
machine one after another. Such a program prints "turn" and its times for each line that it reads.
"""

import contextlib
import os
import select
import statistics
import subprocess
import time
from collections.abc import Mapping

from bed import Bed, Command

TIMEOUT_S = 180


def ask(process: subprocess.Popen[str]) -> None:
    assert process.stdin is not None
    process.stdin.write("\n")
    process.stdin.flush()


def answer(process: subprocess.Popen[str]) -> list[float]:
    assert process.stdout is not None
    output = ""
    deadline = time.monotonic() + TIMEOUT_S
    while select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        more = os.read(process.stdout.fileno(), 65536).decode(errors="replace")
        output += more
        if not more or "==ERROR==" in output:
            break
        for line in output.split("\n")[:-1]:
            if line.startswith("turn "):
                return [float(word) for word in line.split()[1:]]
    raise RuntimeError(f"{process.args!r} did not take its turn:\n{output}")


def compare(
    bed: Bed, commands: Mapping[str, Command], copies: int, rounds: int, cores: int
) -> dict[str, list[list[float]]]:
    """Returns the median of each copy of each command, for each of the times that the command prints."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))]
    with contextlib.ExitStack() as stack:
        players = [
            (name, stack.enter_context(bed.start([*pinned, *command])))
            for _ in range(copies)
            for name, command in commands.items()
        ]
        turns: list[list[list[float]]] = [[] for _ in players]
        for _ in range(1 + rounds):
            for taken, (_name, process) in zip(turns, players, strict=True):
                ask(process)
                taken.append(answer(process))
        for _name, process in players:
            assert process.stdin is not None
            process.stdin.close()
    medians: dict[str, list[list[float]]] = {name: [] for name in commands}
    for taken, (name, _process) in zip(turns, players, strict=True):
        medians[name].append([statistics.median(each) for each in zip(*taken[1:], strict=True)])
    return {name: [list(each) for each in zip(*by_copy, strict=True)] for name, by_copy in medians.items()}


def spread(values: list[float]) -> str:
    return f"[{min(values):.3g} to {max(values):.3g}] "
