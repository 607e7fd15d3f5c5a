"""Tests the print options, the log, and filters on import. A simulated kernel takes 10 us plus 1 us a block."""

import json
import shlex
import subprocess

import pytest
from harness import BIN, DURATION, ONE_PASS, PASSES, PROF, ROOT, SCENARIO, SPREAD, cuda_in_python, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]

SCALE = "_ZN2ns5scaleIfEEvPT_"
MIXED = f"""
launch fill
push step; launch {SCALE} 2; stream halo; start io; launch pack; end io; launch pack; pop
launch pack 3
"""


def page(lab, *options):
    return lab.run(PROF, "--import", "report", *options)


def split_run(lab, *arguments):
    """Runs prof, and returns its standard output and standard error separately."""
    command = [str(word) for word in (BIN / "on-sim", PROF, *arguments)]
    done = subprocess.run(command, cwd=lab.folder, env=lab.env, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout, done.stderr


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["-k", "pack", "-s", 1], ["pack", "pack"]),
        (["--launch-skip-before-match", 1, "-c", 2], ["scale", "pack"]),
        (["--kernel-name-base", "demangled", "-k", "regex:<float>"], ["scale"]),
        (["--kernel-id", ":halo:pack:2"], ["pack"]),
        (["--nvtx", "--nvtx-include", "step/", "--nvtx-exclude", "io"], ["scale", "pack"]),
        (["--filter-mode", "per-launch-config", "-c", 1], ["fill", "scale", "pack"]),
        (["--devices", 1], []),
    ],
)
def test_filters_on_import(lab, options, kernels):
    lab.profile(MIXED, *ONE_PASS)
    assert lab.kernels(*options) == kernels


def test_counts_on_import_are_for_each_rank(lab):
    lab.job("shmem", 3, "launch a; launch b; launch c", *ONE_PASS).succeed()
    assert [(row[4], row[15]) for row in lab.table("-s", "1", "-c", "1", "--ranks", "0,2")[1:]] == [
        ("b", "0"),
        ("b", "2"),
    ]


def test_sections_and_metrics_on_import(lab):
    lab.profile(f"repeat {PASSES}; launch k; done")
    assert {row[11] for row in lab.table("--section", "Occupancy")[1:]} == {"Occupancy"}
    header = lab.table("--page", "raw", "--metrics", "gpu__time_duration,regex:^launch__grid")[0]
    assert header[11:] == [DURATION, "launch__grid_size"]
    output = lab.run(PROF, "-i", "report", "--metrics", "launch__gird_size", status=1)
    assert "The report has no metric 'launch__gird_size'. Nearest: launch__grid_size" in output


def test_a_filtered_copy_keeps_every_metric(lab):
    lab.profile(MIXED, *ONE_PASS)
    assert "it keeps every metric" in page(lab, "-k", "scale", "--metrics", "launch__grid_size", "-o", "copy")
    assert lab.results("copy") == lab.results()[1:2]


def test_an_ncu_name_becomes_ours(lab):
    output = lab.run(PROF, *ONE_PASS, "-o", "x.ncu-rep", *lab.script("launch k"))
    assert "prof does not write .ncu-rep files. The report is x.prof-rep" in output
    assert [path.name for path in lab.folder.glob("x.*")] == ["x.prof-rep"]
    assert len(lab.results("x.ncu-rep")) == 1


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ([], "  void ns::scale<float>(T1 *) (2, 1, 1)x"),
        (["--print-kernel-base", "function"], "  scale (2, 1, 1)x"),
        (["--print-kernel-base", "mangled"], f"  {SCALE} (2, 1, 1)x"),
        (["--print-nvtx-rename", "kernel"], "  step (2, 1, 1)x"),
        (["--print-units", "base"], " Duration ns 12000 "),
        (["--print-units", "base", "--print-fp"], " Duration ns 12000.00 "),
        (["--print-metric-name", "name"], f" {DURATION} us 12.00 "),
        (["--print-metric-name", "label-name"], f" Duration ({DURATION}) us 12.00 "),
        (["--print-details", "all"], " NVTX push/pop ranges: step Section: GPU Speed"),
        (["--csv", "--print-units", "auto"], '"Duration","us","12.00"'),
    ],
)
def test_print_options(lab, options, text):
    lab.profile(f"repeat {PASSES}; push step; launch {SCALE} 2; pop; done")
    assert " ".join(text.split()) in " ".join(page(lab, *options).split())


def test_a_raw_column_has_one_unit(lab):
    lab.profile("launch a; launch b 2000", *ONE_PASS)
    header, *rows = lab.table("--page", "raw", "--print-units", "auto")
    assert [row[header.index(DURATION)] for row in rows] == ["ms", "0.01", "2.01"]


def test_csv_with_nvtx_has_its_two_columns(lab):
    lab.profile(MIXED, *ONE_PASS)
    header, *rows = lab.table("--nvtx")
    assert [name.split("_")[0] for name in header[3:7]] == [
        "Host Name",
        "thread Domain:Push/Pop",
        "Id:Domain:Start/Stop",
        "Kernel Name",
    ]
    none = ":none" * 6
    assert rows[2][4:7] == [f'{rows[2][1]} "<default domain>:step{none}"', f'"0:<default domain>:io{none}"', "pack"]
    assert rows[0][4:7] == ["", "", "fill"]


def test_a_summary_has_the_least_greatest_and_average(lab):
    lab.job("shmem", 2, "repeat 3; collective ring; done; launch k", *ONE_PASS).succeed()
    header, *rows = lab.table("--print-summary", "per-kernel", "--ranks", "1")
    assert ",".join(header[:15]) == (
        "Process ID,Process Name,Host Name,Kernel Name,Block Size,Grid Size,Device,CC,Invocations,Section Name,"
        "Metric Name,Metric Unit,Minimum,Maximum,Average"
    )
    assert [(row[3], row[8]) for row in rows] == [("k", "1"), ("ring", "3")]
    values = [r["metrics"][DURATION] for r in lab.results() if (r["rank"], r["kernel"]) == (1, "ring")]
    assert [float(cell) for cell in rows[1][12:15]] == pytest.approx(
        [min(values), max(values), sum(values) / 3], abs=0.01
    )


@pytest.mark.parametrize(
    ("summary", "text"),
    [
        ("per-kernel", "\n  pack (1, 1, 1)x(32, 1, 1), Device 0, CC 9.0, Invocations 2\n"),
        ("per-gpu", "\n  Device 0, CC 9.0\n    fill (1, 1, 1)x(32, 1, 1), Invocations 1\n"),
        ("per-nvtx", "\n  NVTX: step io\n    pack (1, 1, 1)x(32, 1, 1), Device 0, CC 9.0, Invocations 1\n"),
    ],
)
def test_summaries(lab, summary, text):
    output = lab.profile(MIXED, *ONE_PASS, "--print-summary", summary)
    assert text in output
    assert "SIMULATED" in output


def test_a_summary_shows_no_number_for_what_was_not_measured(lab):
    lab.profile("launch k", *SPREAD)
    rows = {row[10]: row for row in lab.table("--print-summary", "per-gpu")}
    assert rows["SM Active Cycles"][12:15] == ["n/a"] * 3


def test_the_session_page_has_a_command_that_can_be_pasted(lab):
    lab.profile("launch k", *ONE_PASS, "-k", "regex:^k$|it's\n")
    first = lab.results()[0]
    output = page(lab, "--page", "session")
    assert [str(first["pid"]), SCENARIO] in [line.split()[2:4] for line in output.splitlines()]
    command = output.split("  Command: prof ")[1].splitlines()[0]
    lab.run("bash", "-c", f"{shlex.quote(PROF)} {command}")
    header, row = lab.table("--page", "session")
    assert dict(zip(header, row, strict=True))["Command"] == f"prof {command}"
    assert lab.results()[0]["run"] != first["run"]


def test_a_log_file_takes_all_of_profs_output(lab):
    (lab.folder / "log-7").write_text("old " * 10000)
    lab.env["TAG"] = "7"
    assert split_run(lab, *ONE_PASS, "--log-file", "log-%q{TAG}", *lab.script("launch k")) == (
        "scenario: rank 0 ok\n",
        "",
    )
    log = (lab.folder / "log-7").read_text()
    assert log.startswith("==PROF== Connected")
    assert log.index("Disconnected") < log.index(DURATION)
    assert "old" not in log.split()
    out, err = split_run(lab, *ONE_PASS, "--log-file", "stderr", *lab.script("launch k"))
    assert (out, DURATION in err, "==PROF==" in err) == ("scenario: rank 0 ok\n", True, True)


def test_quiet_leaves_the_results_and_the_errors(lab):
    out, err = split_run(lab, "--quiet", "--clock-control", "base", *ONE_PASS, *lab.script("launch k; exit 5"))
    assert (DURATION in out, "==" in out) == (True, False)
    assert err.endswith("==ERROR== The application returned an error code (5).\n")
    assert split_run(lab, "--quiet", "-o", "r", *lab.script("launch k")) == ("scenario: rank 0 ok\n", "")


@pytest.mark.parametrize(
    "name",
    ["main$_omp_fn$0", 'say "a, b"', "two\nlines", "\u6838\u51fd\u6570 \u00e9", "k<" + "Tile<64, 8>, " * 800 + ">"],
    ids=range(5),
)
@cuda_in_python
def test_names_survive_filters_reports_and_csv(lab, name):
    program = f"from driver_api import Gpu; n = {name!r}; g = Gpu([n, 'other'], False); g.launch('other'); g.launch(n)"
    env = {"PYTHONPATH": str(ROOT / "tests/stacks"), "PYTHONDONTWRITEBYTECODE": "1"}
    lab.run(PROF, *ONE_PASS, "-o", "report", "-k", name, "python3", "-c", program, env=env)
    assert json.loads(page(lab, "--json", "-k", name))["kernel"] == name
    for options, column in (([], 4), (["--page", "raw"], 4), (["--print-summary", "per-gpu"], 3)):
        assert lab.table(*options)[-1][column] == name


@pytest.mark.parametrize("name", ["=1+1", "+1", "-cmd", "@SUM(A1)", " =1", "\t1"])
def test_no_name_is_a_formula(lab, name):
    lab.profile(f"push '{name}'; launch '{name}'; pop", *ONE_PASS)
    assert lab.table()[1][4] == "'" + name
    assert lab.table("--print-summary", "per-nvtx")[1][15] == "'" + name


def test_no_page_passes_on_a_control_character(lab):
    name = "a\x1b]0;x\x07\x9b2J\x08"
    lab.profile(
        f"name-context '{name}'; start '{name}' '{name}'; push '{name}'; launch '{name}'", *ONE_PASS, "-k", name
    )
    for view in (["--nvtx"], ["--page", "raw"], ["--page", "session"], ["--print-summary", "per-nvtx"], ["-k", "b"]):
        for form in ([], ["--csv"], ["--json"]):
            output = page(lab, *view, *form)
            assert output.replace("\n", "").isprintable()
            assert "\\x1b" in output or "\\u001b" in output
