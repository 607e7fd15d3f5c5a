"""Tests reports, pages and the command line."""

import json
import socket
import sqlite3
import subprocess

import pytest
from harness import ALL_REDUCE, BIN, DURATION, ONE_PASS, PROF, ROOT, SPREAD, simulated_only, summary

pytestmark = [pytest.mark.no_new_threads, simulated_only]

RECORDED = ROOT / "examples/allreduce.prof-rep"
LEADING = "ID,Process ID,Process Name,Host Name,Kernel Name,Context,Stream,Block Size,Grid Size,Device,CC"


def test_without_a_report_the_details_page_is_printed(lab):
    output = lab.run(PROF, *lab.script("launch _Z5scalePf 64 256"))
    assert "  scale(float *) (64, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0\n" in output
    assert "    Duration                         us        74.00\n" in output
    assert "SIMULATED" in output
    assert output.count("Section: ") == 4
    assert not list(lab.folder.glob("*.prof-rep"))


def test_with_a_report_a_page_is_printed_only_on_request(lab):
    assert "Metric Name" not in lab.profile("launch k")
    output = lab.profile("launch k", "--page", "raw", *SPREAD)
    assert f"==PROF== Report: {lab.folder}/report.prof-rep" in output
    assert ["sm__cycles_active.avg", "cycle", "(!)", "n/a"] in [line.split() for line in output.splitlines()]


def test_csv(lab):
    lab.profile("launch k 2; launch j 3", *ONE_PASS)
    header, *rows = lab.table()
    assert header == [*LEADING.split(","), "Section Name", "Metric Name", "Metric Unit", "Metric Value"]
    assert [row[4:5] + row[8:9] + row[11:15] for row in rows] == [
        ["k", "(2, 1, 1)", "Command line profiler metrics", DURATION, "ns", "12000"],
        ["j", "(3, 1, 1)", "Command line profiler metrics", DURATION, "ns", "13000"],
    ]
    header, *rows = lab.table("--page", "raw")
    assert [row[header.index(DURATION)] for row in rows] == ["ns", "12000", "13000"]
    assert [row[3] for row in rows] == ["", *[f"{socket.gethostname()} (simulated)"] * 2]


def test_json_from_a_run_has_standard_output_to_itself(lab):
    command = [BIN / "on-sim", PROF, "--json", *ONE_PASS, "sh", "-c", '"$@" >&2', "sh", *lab.script("launch k")]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert json.loads(done.stdout)["metrics"][DURATION] == 11000
    assert "==PROF==" in done.stderr


def test_names_stay_text(lab):
    name = "=k\"'); DROP TABLE results; --,\x1b[2J\u00e9"
    quoted = name.replace('"', '\\"')
    (lab.folder / "names").write_text(f'stream "{quoted}"\nlaunch "{quoted}"\n')
    output = lab.run(PROF, *ONE_PASS, "-o", "report", "--page", "details", BIN / "scenario", "names")
    assert "\x1b" not in output
    assert summary(lab.results(), "kernel", "stream_name") == [(name, name)]
    assert lab.table()[1][4] == "'" + name.replace("\x1b", "\\x1b")


def test_macros(lab):
    for _ in range(2):
        process = lab.start(PROF, "-o", "%q{TAG}-%h-100%%-%i", *lab.script("launch k"), env={"TAG": "a b"})
        process.finish()
    process = lab.start(PROF, "-o", "p%p.prof-rep", *lab.script("launch k"))
    process.finish()
    stem = f"a b-{socket.gethostname()}-100%"
    assert sorted(path.stem for path in lab.folder.glob("*.prof-rep")) == [
        f"{stem}-1",
        f"{stem}-2",
        f"p{process.popen.pid}",
    ]


def test_a_report_is_replaced_only_with_force_and_only_by_results(lab):
    lab.profile("launch first")
    output = lab.run(PROF, "-o", "report", *lab.script("launch second"), status=1)
    assert output == "==ERROR== The report report.prof-rep exists. Use -f to overwrite it.\n"
    lab.profile("sync")
    assert summary(lab.results(), "kernel") == [("first",)]
    lab.profile("launch second")
    assert summary(lab.results(), "kernel") == [("second",)]


def test_a_report_is_one_sqlite_file_with_a_version_and_no_wal(lab):
    lab.profile("launch k")
    assert [path.name for path in lab.folder.glob("report*")] == ["report.prof-rep"]
    database = sqlite3.connect(lab.folder / "report.prof-rep")
    assert database.execute("PRAGMA user_version").fetchone() == (7,)
    assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_import_can_write_the_joined_report_over_one_of_its_parts(lab):
    lab.profile("launch k")
    lab.run(PROF, "-i", "report.prof-rep", "-i", RECORDED, "-f", "-o", "report")
    assert sorted(summary(lab.results(), "kernel")) == [("k",), (ALL_REDUCE,), (ALL_REDUCE,)]


def stored_part(result, keys):
    """Leaves out the advice and the bandwidths, which are worked out when a report is read."""
    part = {key: result[key] for key in keys if key != "advice"}
    if part.get("collective"):
        part["collective"] = summary([part["collective"]], "operation", "bytes", "ranks", "algorithm", "protocol")
    return part


@pytest.mark.parametrize("version", [1, 2, 3, 4, "4_ddp", 5, "5_stencil", 6, 7])
def test_a_report_of_each_format_reads_as_it_did_when_written(lab, version):
    expected = [json.loads(line) for line in (ROOT / f"tests/data/format{version}.jsonl").read_text().splitlines()]
    fixture = ROOT / f"tests/data/format{version}.prof-rep"
    before = fixture.read_bytes()
    results = lab.results(fixture)
    lab.run(PROF, "--import", fixture, "-o", "report")
    assert lab.results() == results
    assert fixture.read_bytes() == before
    for result, then in zip(results, expected, strict=True):
        assert stored_part(result, then) == stored_part(then, then)


def test_the_recorded_example_is_from_a_gpu(lab):
    assert summary(lab.results(RECORDED), "rank", "status", "simulated") == [
        (0, "complete", False),
        (1, "complete", False),
    ]


def test_the_demo_says_that_it_is_simulated(lab):
    output = lab.run(ROOT / "scripts/demo", env={"PROF_BIN": str(BIN), "PATH": "/usr/bin:/bin"})
    assert output.index("SIMULATED driver") < output.index("rank 1 ok") < output.index("recorded on a real GPU")
    assert output.count("Section: GPU Speed Of Light Throughput") == 2


def test_dry_run_needs_no_peers_or_program(lab):
    output = lab.run(PROF, "--dry-run", "--lockstep-kernel-launch", "-o", "r%q{UNSET}", "./absent", "a b", "-k")
    assert "Program: ./absent 'a b' -k\n" in output
    assert "tcp, 2 peers, head at 127.0.0.1:49217" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No program was given"),
        (["--frobnicate", "true"], "Unknown option --frobnicate"),
        (["./absent"], "Cannot start './absent': No such file or directory"),
        (["/dev/shm"], "Cannot start '/dev/shm': Permission denied"),
        (["-c", "-1", "true"], "-c takes a whole number"),
        (["--lockstep-timeout", "0", "true"], "--lockstep-timeout takes a number"),
        (["--communicator", "mpi", "true"], "none|shmem|tcp, not 'mpi'"),
        (["-k", "regex:(", "true"], "'(' is not a regular expression"),
        (["--nvtx-include", "a/", "true"], "need --nvtx"),
        (["--nvtx", "--nvtx-include", "a@x,b@y", "true"], "two domains"),
        (["--set", "huge", "true"], "Unknown set 'huge'. Nearest: "),
        (["--metrics", ",", "true"], "--metrics takes names"),
        (["-o", "r%q{UNSET}", "true"], "UNSET is not set"),
        (["-o", "r%z", "true"], "the macros are"),
        (["-o", "absent/r", "true"], "cannot be written: No such file or directory"),
        (["--import", "absent"], "Cannot read the report absent: No such file or directory"),
        (["--import", "a", "b"], "repeat --import"),
    ],
)
def test_bad_input_names_its_cause(lab, arguments, message):
    output = lab.run(PROF, *arguments, status=1)
    assert output.startswith("==ERROR== ")
    assert message in output


@pytest.mark.parametrize(("command", "status"), [("exit 7", 7), ("signal KILL", 137)])
def test_the_programs_failure_is_the_exit_status(lab, command, status):
    assert "==ERROR== The application" in lab.profile(f"launch k; {command}", *ONE_PASS, status=status)
    assert summary(lab.results(), "status") == [("complete",)]
