"""Makes reports with exact times, which a run on a busy machine cannot give."""

import contextlib
import shutil
import sqlite3

from harness import DURATION, ROOT

RUN = "made"
THROUGHPUT = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
CYCLES = "sm__cycles_active.sum"
SECTIONS = {"Time": DURATION, "Throughput": THROUGHPUT, "Cycles": CYCLES}
SERIES = "WITH RECURSIVE series(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM series LIMIT ?)"


def insert(report, table, *values):
    return report.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values).lastrowid


@contextlib.contextmanager
def empty_report(path):
    shutil.copyfile(ROOT / "tests/data/format7.prof-rep", path)
    with contextlib.closing(sqlite3.connect(path)) as report:
        report.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for (table,) in report.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            report.execute(f"DELETE FROM {table}")
        insert(report, "runs", RUN, "0.1.0", "prof --communicator shmem app", "2026-01-01T00:00:00Z")
        for number, (title, metric) in enumerate(SECTIONS.items()):
            insert(report, "metrics", number, metric, {DURATION: "ns", THROUGHPUT: "%", CYCLES: "cycle"}[metric])
            insert(report, "section_rows", None, title, title, f"Its {title.lower()}", metric, RUN)
        yield report
        report.commit()


def add_gate(report, gate, name, durations, late=None, allreduce_bytes=None, last_pass_factor=1):
    """Adds a result for each rank, from five launches. `late` maps ranks to their delays. Times are in nanoseconds."""
    function, _, argument = name.rstrip(">").partition("<")
    symbol = f"_Z{len(function)}{function}" + (f"ILi{argument}EEvv" if argument else "v")
    for rank, duration in enumerate(durations):
        process = (rank, f"node{rank // 8}", 100 + rank)
        launch = (function, f"void {name}()", symbol, 8, 1, 1, 64, 1, 1, 0, 1, 7, None, 0)
        device = (0, f"GPU-{rank}", "GPU", "9.0")
        outcome = (gate, "complete", "spread", "auto", 5, 5, 1, "")
        result = insert(report, "results", None, RUN, *process, "app", gate, 1, *device, *launch, *outcome)
        for metric, value in enumerate((duration, 40.0 + rank / 10, 1000.0 + rank)):
            insert(report, "metric_values", result, metric, float(value), None)
        if allreduce_bytes:
            insert(report, "nccl_calls", result, 0, "ncclAllReduce", 1, allreduce_bytes, None)
        for turn in range(5):
            insert(report, "samples", result, turn, turn, turn, duration * (last_pass_factor if turn == 4 else 1))
            meeting = 5 * gate + turn + 1
            ready = meeting * 10**9 + (late or {}).get(rank, 0)
            times = (ready, ready, meeting * 10**9 + 10**8, 1, 0)
            insert(report, "arrivals", RUN, meeting, *process, f"GPU-{rank}", function, gate, meeting - 1, *times)
    report.execute("INSERT OR IGNORE INTO communicators VALUES (1, ?)", (len(durations),))


def add_stream(report, rank, stream, events, name, start, duration):
    """Adds that many kernels. The last three are SQL expressions of the kernel's number `n`."""
    where = (rank, "node", 100 + rank, "app", 1, "stream", stream, "", 0, 1, "", f"GPU-{rank}")
    track = insert(report, "tracks", None, RUN, *where)
    report.execute(
        f"{SERIES} INSERT INTO events (track, sequence, name, start_ns, duration_ns, calls) "
        f"SELECT {track}, n, {name}, 1000000000 + {start}, {duration}, 0 FROM series",
        (events,),
    )


def add_kernel_names(report, names):
    for number, name in enumerate(names):
        insert(report, "event_names", number, "kernel", name, "(8, 1, 1)x(64, 1, 1)", 0)
