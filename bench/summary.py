"""Measures how the time and memory of --print-summary and of a filtered --import grow with the report."""

import contextlib
import json
import os
import sqlite3
import time
from pathlib import Path
from statistics import mean

from bed import HERE, Bed, Command
from figures import heading, show, times, under

RANKS = 8
KERNELS = 100


def make_report(bed: Bed, results: int, ranks: int = RANKS, kernels: int = KERNELS) -> Path:
    """Fills a report with copies of a real --set basic result, in the order in which a job would have sent them."""
    path = bed.scratch / "large.prof-rep"
    bed.run(bed.prof, "--import", HERE.parent / "examples/allreduce.prof-rep", "--ranks", "0", "-fo", path)
    name = f"'kernel' || (n / {ranks} % {kernels})"
    changes = {"id": "n + 2", "result": "n + 2", "rank": f"n % {ranks}", "sequence": "n + 1", "gate": f"n / {ranks}"}
    changes |= {"kernel": name, "demangled": name, "mangled": name}
    series = f"WITH RECURSIVE series(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM series LIMIT {results - 1})"
    with contextlib.closing(sqlite3.connect(path)) as report:
        report.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for table in ("results", "metric_values", "samples", "nvtx_ranges", "nccl_calls"):
            values = ", ".join(changes.get(row[1], row[1]) for row in report.execute(f"PRAGMA table_info({table})"))
            report.execute(f"CREATE TEMP TABLE one_{table} AS SELECT * FROM {table}")
            report.execute(f"{series} INSERT INTO {table} SELECT {values} FROM series CROSS JOIN one_{table}")
        report.commit()
    # Otherwise a small report would come from the page cache, and a large one from wherever the kernel had left it.
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def summarise(bed: Bed, results: int) -> tuple[float, float]:
    """Returns the seconds that a summary takes, and its peak of resident memory in MiB."""
    command: Command = [bed.prof, "--import", make_report(bed, results), "--print-summary", "per-kernel"]
    with (bed.scratch / "summary").open("w+") as output:
        start = time.monotonic()
        with bed.start(["timeout", 1800, *command], output) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.monotonic() - start
        output.seek(0)
        counted = sum(int(line.split()[-1]) for line in output if ", Invocations " in line)
    if counted != results:
        raise RuntimeError(f"the summary has {counted} of {results} results")
    return seconds, usage.ru_maxrss / 1024


def import_one_kernel(bed: Bed, kernels: int) -> float:
    """Returns the seconds that it takes to pick one result by name from a report in which all names differ."""
    report = make_report(bed, kernels, ranks=1, kernels=kernels)
    wanted = f"kernel{kernels - 2}"
    seconds = []
    for _ in range(3):
        start = time.monotonic()
        output = bed.run(bed.prof, "--import", report, "--json", "-k", wanted)
        seconds.append(time.monotonic() - start)
        if [json.loads(line)["kernel"] for line in output.splitlines()] != [wanted]:
            raise RuntimeError(f"the import did not give {wanted} alone:\n{output[-3000:]}")
    return min(seconds)


def measure_filter(bed: Bed) -> None:
    heading("--import -k NAME, of a report in which each result has a kernel name of its own")
    small = 200 if bed.brief else 2000
    baseline, seconds = (import_one_kernel(bed, kernels) for kernels in (small, 10 * small))
    show(f"{small:,} names", baseline, "s")
    show(f"{10 * small:,} names", seconds, "s", times(seconds, baseline, 12))


def measure_summary(bed: Bed) -> None:
    heading(f"--print-summary per-kernel, of {KERNELS} kernels on {RANKS} ranks, read from disk")
    small = 1000 if bed.brief else 100_000
    # A machine's speed drifts, so the small report is timed before and after the large one, for about as long in all.
    before = [summarise(bed, small)[0] for _ in range(1 if bed.brief else 4)]
    seconds, mib = summarise(bed, 10 * small)
    baseline = mean(before + [summarise(bed, small)[0] for _ in before])
    show(f"{small:,} results", baseline, "s")
    show(f"{10 * small:,} results", seconds, "s", times(seconds, baseline, 12))
    show("its peak of resident memory", mib, "MiB", under(mib, 500))


def run(bed: Bed) -> None:
    measure_summary(bed)
    measure_filter(bed)
