"""Measures what the plain command costs on the real jobs in examples/, and how much of each job it covers."""

import collections
import json
import re
import sqlite3
import time
from dataclasses import dataclass
from typing import Any

from bed import HERE, Bed, Command
from figures import at_least, at_most, heading, holds, show, times, under

EXAMPLES = HERE.parent / "examples"
TORCHRUN = ["torchrun", "--standalone", "--nproc_per_node=2"]
PLAIN = ["--communicator=tcp", "--lockstep-kernel-launch"]
SLOW_MS = 40
NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


@dataclass(frozen=True)
class Job:
    name: str
    ranks: int
    launcher: Command
    program: Command


@dataclass(frozen=True)
class Run:
    seconds: float
    output: str
    results: list[Any]

    @property
    def printed(self) -> list[str]:
        """Returns the lines that the program itself printed."""
        return sorted(re.findall(r"^rank \d+ step .*", self.output, re.MULTILINE))

    @property
    def complete(self) -> list[Any]:
        return [result for result in self.results if result["status"] == "complete"]

    @property
    def late_ranks(self) -> list[tuple[int, float]]:
        """Returns the ranks that the verdict names, each with its delay in ms."""
        found = re.findall(r"Rank (\d+) on \S+ arrives (\S+) (\w+) late", self.output)
        return [(int(rank), float(size) * NANOSECONDS[unit] / 1e6) for rank, size, unit in found]


def launch(bed: Bed, job: Job, report: str = "", *options: str | int, arguments: Command = ()) -> Run:
    """Runs the job with one prof for each rank, as a cluster does. With no report, it runs without prof."""
    prof: Command = [bed.prof, *options, "-fo", report] if report else []
    start = time.monotonic()
    output = bed.run(*job.launcher, *prof, *job.program, *arguments)
    seconds = time.monotonic() - start
    lines = bed.run(bed.prof, "--import", report, "--json", "--quiet").splitlines() if report else []
    return Run(seconds, output, [json.loads(line) for line in lines])


def covered_percent(bed: Bed, trace: str, complete: list[Any], of_nccl: bool) -> float:
    """Returns the share of traced kernel time that complete results stand for, on the rank where it is least."""
    covered = collections.Counter[tuple[int, str]]()
    for result in complete:
        covered[result["rank"], result["kernel"]] += result["stands_for"]
    query = """SELECT rank, event_names.name, count(*), sum(duration_ns) FROM events
               JOIN tracks ON tracks.id = track JOIN event_names ON event_names.id = events.name
               WHERE event_names.kind = 'kernel' GROUP BY 1, 2"""
    part = collections.defaultdict[int, float](float)
    whole = collections.defaultdict[int, float](float)
    with sqlite3.connect(bed.scratch / f"{trace}.prof-rep") as report:
        for rank, kernel, launches, duration_ns in report.execute(query):
            if kernel.startswith("nccl") == of_nccl:
                part[rank] += duration_ns * min(1, covered[rank, kernel] / launches)
                whole[rank] += duration_ns
    return min(100 * part[rank] / whole[rank] for rank in whole)


def collecting_ms(bed: Bed, report: str, run: Run) -> float:
    """Returns the mean time between launches while the step's own kernels get their passes on either rank.

    It includes the program's time. Passes that are taken again later are left out, as few launches then carry one.
    """
    batched = [result for result in run.complete if result["replay_mode"] == "spread"]
    # Most results open in the first of those steps, one after another, and a few in start-up.
    first_gate = sorted(result["gate"] for result in batched)[len(batched) // 10]
    steps = batched[0]["passes_total"] * len({result["rank"] for result in batched})
    with sqlite3.connect(bed.scratch / f"{report}.prof-rep") as database:
        (step,) = database.execute("SELECT max(step_launches) FROM coverage").fetchone()
        query = """SELECT started_ns FROM arrivals WHERE rank = 0 AND meeting >=
                   (SELECT min(meeting) FROM arrivals WHERE gate = ?) ORDER BY meeting LIMIT ?"""
        starts = [row[0] for row in database.execute(query, (first_gate, steps * step))]
    return float(starts[-1] - starts[0]) / 1e6 / (len(starts) - 1)


def highest_share(run: Run) -> float:
    shares = (value for result in run.results for name, value in result["metrics"].items() if ".pct_of_peak" in name)
    return float(max(filter(None, shares), default=0))


def score(bed: Bed, job: Job) -> None:
    heading(f"The plain command on {job.name}, with {job.ranks} ranks")
    launch(bed, job, "trace", "--communicator=tcp", "--trace")  # It also brings the program into the page cache.
    bare = launch(bed, job)
    plain = launch(bed, job, "plain", *PLAIN)
    show("no profiler", bare.seconds, "s")
    added = plain.seconds - bare.seconds
    target = {"llama": times(plain.seconds, bare.seconds, 5), "stencil": at_most(added, 15, "s")}.get(job.name, "")
    show("under prof", plain.seconds, "s", target)
    if job.name == "llama":
        each_ms = collecting_ms(bed, "plain", plain)
        show("a launch, in the steps that collect", each_ms, "ms", under(each_ms, 5))
    holds("the outputs are equal", bool(bare.printed) and plain.printed == bare.printed)
    show("complete results", len(plain.complete), "", f"of {len(plain.results)}")
    show("of those, with passes that disagree", sum(bool(result["flagged_metrics"]) for result in plain.complete), "")
    for kind, of_nccl in [("local", False), ("NCCL", True)]:
        percent = covered_percent(bed, "trace", plain.complete, of_nccl)
        show(f"{kind} kernel time with complete results", percent, "%", at_least(percent, 90))
    holds("the verdict accuses nobody", not plain.late_ranks)

    slow = ["--slow-rank", "1", "--slow-ms", str(SLOW_MS)] if job.name == "llama" else []
    one = launch(bed, job, "one", *PLAIN, "-k", "regex:nccl", "-c", 1, arguments=slow)
    holds("-k regex:nccl -c 1 completes on every rank", [each["rank"] for each in one.complete] == [*range(job.ranks)])
    if slow:
        named = [delay for rank, delay in one.late_ranks if rank == 1]
        show(f"a loader that takes {SLOW_MS} ms more is late by", named[0] if named else 0.0, "ms")
        holds(
            "that is within 10%, and names no other",
            len(one.late_ranks) == len(named) == 1 and abs(named[0] / SLOW_MS - 1) <= 0.1,
        )
    else:
        holds("its verdict accuses nobody", not one.late_ranks)
    highest = max(highest_share(plain), highest_share(one))
    show("the highest share of peak", highest, "%", under(highest, 102))


def example_jobs(bed: Bed) -> list[Job]:
    python: Command = [*TORCHRUN, "--no-python"]
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4"]
    return [
        Job("llama", 2, python, ["python3", EXAMPLES / "llama.py"]),
        Job("decode", 2, python, ["python3", EXAMPLES / "decode.py"]),
        Job("stencil", 4, mpirun, [bed.bin / "stencil"]),
    ]


def run(bed: Bed) -> None:
    for job in example_jobs(bed):
        score(bed, job)
