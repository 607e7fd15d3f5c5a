"""Tests the filters of --import on a trace."""

import csv
import io
import sqlite3

import pytest
from harness import ALL_REDUCE, PROF, ROOT

pytestmark = pytest.mark.no_new_threads

JOB = """repeat 2; push step; stream main; launch a; copy 64; push inner; stream side; launch b; pop
nccl-allreduce 2048; pop; sync; done; sleep 5; push tail; launch a; pop; sync"""
COPY = "copy on device"


def calls(lab, *options, report="report"):
    output = lab.run(PROF, "--import", report, "--csv", *options)
    rows = csv.DictReader(io.StringIO(output[output.index('"Name"') :]))
    return {row["Name"].partition("(")[0]: int(row["Calls"]) for row in rows}


def test_a_trace_obeys_the_filters(lab):
    lab.job("shmem", 2, JOB, "--trace").succeed()
    whole = calls(lab)
    assert (whole["a"], whole["b"], whole[COPY], whole[ALL_REDUCE]) == (6, 4, 4, 4)
    assert calls(lab, "-k", "a") == {"a": 6}
    assert calls(lab, "-k", "a", "--ranks", 1) == {"a": 3}
    assert calls(lab, "-k", "regex:^[ab]$", "-s", 1, "-c", 3) == {"a": 2, "b": 4}
    assert calls(lab, "--kernel-id", ":side:b:") == {"b": 4}
    assert calls(lab, "--nvtx-include", "inner/") == {"b": 4}
    assert calls(lab, "--collective", "allreduce") == {ALL_REDUCE: 4}
    assert calls(lab, "--devices", 0) == whole
    for options in (["--devices", 5], ["--collective-min-bytes", 4096], ["-k", "aa"]):
        assert "Nothing in the trace passes the filters" in lab.run(PROF, "--import", "report", *options)
    assert "write --nvtx-include inner/" in lab.run(PROF, "--import", "report", "--nvtx-include", "inner")

    lab.run(PROF, "--import", "report", "--nvtx-include", "tail/", "-o", "tail")
    assert "Filters have left" in lab.run(PROF, "--import", "tail")
    with sqlite3.connect(lab.folder / "tail.prof-rep") as report:
        kept = report.execute("SELECT event_names.name FROM events JOIN event_names ON id = events.name").fetchall()
    assert sorted(kept) == [("a",), ("a",), ("tail",), ("tail",)]

    session = list(csv.DictReader(io.StringIO(lab.run(PROF, "--import", "report", "--page", "session", "--csv"))))
    assert [(row["Rank"], len(row["Device UUID"])) for row in session] == [("0", 32), ("1", 32)]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--python-include", "main"], "no call stacks"),
        (["--kernel-id", "::a:2"], "Pick launches with -s and -c"),
        (["-k", "a", "--page", "steps"], "needs all of a step's kernels"),
    ],
)
def test_filters_that_cannot_apply_are_refused(lab, options, complaint):
    lab.profile("launch a; sync", "--trace")
    assert complaint in lab.run(PROF, "--import", "report", *options, status=1)


def test_an_older_trace_is_filtered_by_what_it_has(lab):
    old = ROOT / "tests/data/trace_of_format4.prof-rep"  # The last 401 events of a Llama's trace.
    assert calls(lab, "-k", "reduce_kernel", report=old) == {"reduce_kernel": 20}
    assert "before report format 7" in lab.run(PROF, "--import", old, "--nvtx-include", "step/", status=1)
    lab.run(PROF, "--import", old, "-o", "converted")
    assert calls(lab, report="converted") == calls(lab, report=old)


def test_a_trace_of_format_7_reads_as_it_did_when_written(lab):
    fixture = ROOT / "tests/data/format7.prof-rep"
    assert "A step takes 3.22 ms" in lab.run(PROF, "--import", fixture, "--page", "steps")
    lab.run(PROF, "--import", fixture, "-o", "copy")
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("events", "event_calls", "sample_blocks"))
    with (
        sqlite3.connect(lab.folder / "copy.prof-rep") as copy,
        sqlite3.connect(f"file:{fixture}?immutable=1", uri=True) as old,
    ):
        assert copy.execute(f"SELECT {counts}").fetchone() == old.execute(f"SELECT {counts}").fetchone()
    # The report also has results, which alone have call stacks.
    assert "trace is left out" in lab.run(PROF, "--import", fixture, "--python-exclude", "main")
