"""Measures what standby costs a job, and takes twenty captures of each of two real jobs."""

import bisect
import contextlib
import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from bed import HERE, Bed, Command
from figures import at_most, heading, holds, percent_slower, show, under
from jobs import EXAMPLES, TORCHRUN
from turns import Player, medians_of, play, spread, take_turn

LOOPBACK = ["--communicator-tcp-hostname", "127.0.0.1"]
TOP: Command = ["--top", 10]
TRACE: Command = ["--trace", "--duration", "0.8"]
SAMPLED: Command = ["--trace", "--set", "pmsampling", "--duration", "0.8"]
COLLECTIVE: Command = ["-k", "regex:nccl", "-c", 1]
GEMM: Command = ["-k", "regex:nvjet|gemm", "-c", 1]
ONE_PASS: Command = ["--metrics", "gpu__time_duration.sum", "-c", 20]
SOURCE: Command = ["-k", "regex:flash|sdpa|fmha", "-c", 1, "--section", "SourceCounters"]
CAPTURES = [TOP, SAMPLED, *[COLLECTIVE, TRACE, ONE_PASS, GEMM, SAMPLED, ONE_PASS] * 3]
# CUPTI keeps the modules that it has patched for instruction counts, so what those cost is shown apart.
AFTERWARDS: list[Command] = [SOURCE, [*GEMM, "--set", "full"], COLLECTIVE]


def on_standby(bed: Bed) -> Command:
    """Returns a prefix that puts a program on standby, under the name "job" and its `prof`'s process id."""
    return ["sh", "-c", 'exec "$0" --standby "job$$" "$@"', bed.prof, *LOOPBACK]


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"timed out waiting for {what}")
        time.sleep(0.2)


def steps_in(log: Path) -> list[str]:
    return re.findall(r"^rank \d+ step .*\n", log.read_text(errors="replace"), re.MULTILINE)


@contextlib.contextmanager
def running(bed: Bed, log: Path, command: Command) -> Iterator[int]:
    """Runs a job that would go on for hours, until the block is left. Yields its launcher's process id."""
    with log.open("w") as output, bed.start(command, output) as job:
        try:
            wait_for(lambda: len(steps_in(log)) >= 20 or job.poll() is not None, "the job's first steps")
            yield job.pid
            if job.poll() is not None:
                raise RuntimeError(f"the job has ended:\n{log.read_text()[-3000:]}")
        finally:
            job.send_signal(signal.SIGTERM)


def resident_mib(pid: int) -> float:
    """Returns the memory that the process has allocated, without the files that it has mapped."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(size) for size in re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)) / 1024


def gpu_mib(bed: Bed) -> float:
    return float(bed.run("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"))


def is_whole(bed: Bed, options: Command) -> bool:
    if "--trace" in options:
        page = json.loads(bed.run(bed.prof, "--import", "now", "--page", "steps", "--json"))
        return [each["rank"] for each in page["ranks"]] == [0, 1]
    lines = bed.run(bed.prof, "--import", "now", "--page", "raw", "--json", "--quiet").splitlines()
    results = [json.loads(line) for line in lines]
    return {each["rank"] for each in results} == {0, 1} and all(each["status"] == "complete" for each in results)


def bare_outputs(bed: Bed, program: Command, from_line: int, to_line: int) -> list[str]:
    """Also shows how a rank's memory grows between those lines of output."""
    log = bed.scratch / "bare.log"
    with running(bed, log, [*TORCHRUN, *program]) as launcher:
        pids = [int(pid) for pid in bed.run("pgrep", "--parent", launcher).split()]
        wait_for(lambda: len(steps_in(log)) >= from_line, "steps with no profiler")
        before = max(map(resident_mib, pids))
        wait_for(lambda: len(steps_in(log)) >= to_line + 4, "as many steps with no profiler")
        show("with no profiler, a rank's memory grows by", max(map(resident_mib, pids)) - before, "MiB")
    return steps_in(log)


def first_difference(printed: list[str], bare: list[str]) -> int | None:
    expected = set(bare)
    return next((index for index, line in enumerate(printed) if line not in expected), None)


def compare_with_bare_runs(bed: Bed, program: Command, printed: list[str], outputs_after: list[int]) -> None:
    """`outputs_after` has the number of lines that the job had printed at the end of each capture."""
    bare = bare_outputs(bed, program, outputs_after[1], len(printed))
    first = first_difference(printed, bare)
    holds(f"all {len(printed)} outputs equal a bare run's", first is None)
    if first is None:
        return
    captures = bisect.bisect(outputs_after, first)
    show("the first that differs is", first, "", f"after {captures} whole captures: {printed[first].strip()}")
    second = bare_outputs(bed, program, outputs_after[1], len(printed))[: len(printed)]
    first = first_difference(second, bare)
    holds("two bare runs are equal", first is None)
    if first is not None:
        show("the first that differs is", first, "", second[first].strip())


def capture_often(bed: Bed, name: str, program: Command) -> None:
    captures = CAPTURES[:6] if bed.brief else CAPTURES
    heading(f"{len(captures)} captures of {name}, with 2 ranks")
    log = bed.scratch / f"{name}.log"
    memory = []
    whole = 0
    outputs_after = []
    prof: Command = [bed.prof, "--communicator=tcp", "--standby", name, *LOOPBACK]
    with running(bed, log, [*TORCHRUN, "--no-python", *prof, sys.executable, *program]):
        pids = [int(pid) for pid in re.findall(r"Connected to process (\d+)", log.read_text())]
        before = max(map(resident_mib, pids))
        for options in [*captures, *AFTERWARDS]:
            start = time.monotonic()
            output = bed.run(bed.prof, "--capture", name, *options, "-f", "-o", "now")
            seconds = time.monotonic() - start
            whole += is_whole(bed, options)
            memory.append((max(map(resident_mib, pids)), gpu_mib(bed)))
            outputs_after.append(len(steps_in(log)))
            held = re.search(r"waited (\S+) s", output)
            remark = f"held {held[1] if held else '?'} s; {memory[-1][0]:.0f} MiB; "
            show(
                " ".join(map(str, options))[:45], seconds, "s", remark + (under(seconds, 60) if options is TOP else "")
            )
    show("captures with whole results on both ranks", whole, "", f"of {len(memory)}")
    show("a rank's memory before the first capture", before, "MiB")
    for index, place in enumerate(["a rank's memory", "the GPU's memory"]):
        growth = memory[len(captures) - 1][index] - memory[1][index]
        show(f"{place} after the second", memory[1][index], "MiB")
        show(f"{place} has then grown by", growth, "MiB", at_most(growth, 0.01 * memory[1][index], "MiB"))
        show(f"{place} after instruction counts", memory[-1][index], "MiB")

    compare_with_bare_runs(bed, program, steps_in(log), outputs_after)


def capture_while_playing(bed: Bed, name: str, player: Player) -> None:
    for options in (TRACE, GEMM):
        with bed.start([bed.prof, "--capture", name, *options, "-f", "-o", "now"]) as capture:
            while capture.poll() is None:
                take_turn(player)
            if capture.returncode != 0:
                raise RuntimeError(f"the capture has failed:\n{capture.communicate()[0]}")


def show_slowdown(bed: Bed) -> None:
    program: Command = [sys.executable, HERE / "training_step.py"]
    commands: dict[str, Command] = {
        "no profiler": program,
        "an empty CUPTI callback": [*bed.inject("empty_callback"), *program],
        "on standby": [*on_standby(bed), *program],
    }
    rounds = 3 if bed.brief else 8
    with play(bed, commands, copies=3, cores=8) as players:
        before = medians_of(players, rounds)
        for player in players:
            if player.name == "on standby":
                capture_while_playing(bed, f"job{player.process.pid}", player)
        after = medians_of(players, rounds)
    for size, title in enumerate(["that keeps the GPU busy", "so small that the GPU waits for its launches"]):
        for when, found in (("before any capture", before), ("after a trace and counters", after)):
            heading(f"A transformer's training step {title}, {when}")
            bare = median(found["no profiler"][size])
            for name, sizes in found.items():
                step = median(sizes[size])
                is_judged = name == "on standby" and size == 0
                remark = percent_slower(step, bare, 0.5) if is_judged else f"{100 * (step / bare - 1):+.2f} %"
                show(name, step, "ms", spread(sizes[size]) + remark)


def run(bed: Bed) -> None:
    capture_often(bed, "llama", [EXAMPLES / "llama.py", "--steps", 1000000])
    capture_often(bed, "decode", [EXAMPLES / "decode.py", "--tokens", 20000, "--checksum"])
    show_slowdown(bed)
