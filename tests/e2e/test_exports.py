"""Tests --export-hdf5, the files that exports write, and the manual's queries."""

import contextlib
import math
import re
import shutil
import sqlite3
import sys

import pytest
from harness import DURATION, ONE_PASS, PROF, ROOT, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]


def test_hdf5_has_the_same_tables(lab):
    h5py = pytest.importorskip("h5py")
    lab.job("shmem", 2, "launch 'k\u00e9'; nccl-allreduce 64", "--set", "full", "--export-hdf5", "r.h5").succeed()
    with h5py.File(lab.folder / "r.h5") as file, sqlite3.connect(lab.folder / "report.prof-rep") as report:
        tables = [name for (name,) in report.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        assert sorted(file) == sorted(tables)
        for table in tables:
            [(count,)] = report.execute(f"SELECT count(*) FROM {table}")
            assert {len(column) for column in file[table].values()} == {count}
        assert set(file["results/kernel"].asstr()) == {result["kernel"] for result in lab.results()}
        starts = [started for (started,) in report.execute("SELECT started_ns FROM arrivals")]
        assert sorted(file["arrivals/started_ns"]) == sorted(starts)
        names = dict(zip(file["metrics/id"], file["metrics/name"].asstr(), strict=True))
        values = file["metric_values"]
        rows = zip(values["result"], values["metric"], values["value"], values["value_text"].asstr(), strict=True)
        first = {names[metric]: text or (None if math.isnan(n) else n) for at, metric, n, text in rows if at == 1}
        assert first == lab.results()[0]["metrics"]


@pytest.mark.parametrize("option", ["--html", "--export-trace", "--export-hdf5"])
def test_an_export_overwrites_nothing_unasked(lab, option):
    (lab.folder / "taken").write_text("mine")
    for name, why in [
        ("taken", "it exists; give -f"),
        ("absent/x", "No such file"),
        ("x.prof-rep", "name of a report"),
    ]:
        output = lab.run(PROF, option, name, *lab.script("say started; launch k"), status=1)
        assert why in output
        assert "started" not in output
    assert (lab.folder / "taken").read_text() == "mine"
    lab.run(PROF, option, "taken", "-f", *ONE_PASS, *lab.script("launch k"))
    assert (lab.folder / "taken").stat().st_size > 30
    assert not list(lab.folder.glob("*draft*"))


def test_a_job_writes_one_export_or_one_for_each_report(lab):
    lab.job("tcp", 2, "collective meet", "--html", "job.html").succeed()
    assert [file.name for file in lab.folder.glob("*.html")] == ["job.html"]
    lab.job("tcp", 2, "collective meet", "--html", "job.html", "-o", "r%q{RANK}").succeed()
    assert sorted(file.name for file in lab.folder.glob("*.html")) == ["job.html", "job.rank1.html"]


def test_results_whose_only_export_fails_are_printed(lab):
    output = lab.run(PROF, "--html", "late", *ONE_PASS, *lab.script("launch k; run mkdir late"), status=1)
    assert "--html cannot write late: it is not a regular file" in output
    assert DURATION in output


def test_the_examples_in_the_manual_run(lab):
    pytest.importorskip("pandas")
    lab.job("shmem", 2, "repeat 5; launch k; nccl-allreduce 64; done").succeed()
    (lab.folder / "report.prof-rep").rename(lab.folder / "counters.prof-rep")
    lab.job("shmem", 2, "launch k; nccl-allreduce 64", "--trace").succeed()
    lab.run(PROF, "--import", "counters", "--import", "report", "-f", "-o", "report", "--export-hdf5", "report.h5")
    manual = (ROOT / "docs/schema.md").read_text()
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        queries = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
        assert [bool(report.execute(query).fetchall()) for query in queries] == [True] * 4
        for (table,) in report.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            assert f"`{table}`" in manual
    [program] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert "ncclDevKernel" in lab.run(sys.executable, "-c", program)


def test_samples_with_a_damaged_start_do_not_hang_an_export(lab):
    report = shutil.copyfile(ROOT / "tests/data/format7.prof-rep", lab.folder / "report.prof-rep")
    with contextlib.closing(sqlite3.connect(report)) as database, database:
        database.execute("UPDATE sample_blocks SET start_ns = 'x'")
    output = lab.run(PROF, "--import", report, "--html", "page.html", "--export-trace", "trace.json", timeout=30)
    assert output.count("Wrote") == 2
