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
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Player:
    name: str
    process: subprocess.Popen[str]


def take_turn(player: Player) -> list[float]:
    ask(player.process)
    return answer(player.process)


@contextlib.contextmanager
def play(bed: Bed, commands: Mapping[str, Command], copies: int, cores: int) -> Iterator[list[Player]]:
    """Starts the copies of each command, and ends them when the block is left."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))]
    with contextlib.ExitStack() as stack:
        players = [
            Player(name, stack.enter_context(bed.start([*pinned, *command])))
            for _ in range(copies)
            for name, command in commands.items()
        ]
        yield players
        for player in players:
            assert player.process.stdin is not None
            player.process.stdin.close()


def medians_of(players: Sequence[Player], rounds: int) -> dict[str, list[list[float]]]:
    """Returns the median of each copy of each command, for each of the times that the command prints."""
    by_round = [[take_turn(player) for player in players] for _ in range(1 + rounds)]
    medians: dict[str, list[list[float]]] = {player.name: [] for player in players}
    for player, *taken in zip(players, *by_round[1:], strict=True):
        medians[player.name].append([statistics.median(each) for each in zip(*taken, strict=True)])
    return {name: [list(each) for each in zip(*by_copy, strict=True)] for name, by_copy in medians.items()}


def compare(
    bed: Bed, commands: Mapping[str, Command], copies: int, rounds: int, cores: int
) -> dict[str, list[list[float]]]:
    with play(bed, commands, copies, cores) as players:
        return medians_of(players, rounds)


def spread(values: list[float]) -> str:
    return f"[{min(values):.3g} to {max(values):.3g}] "
