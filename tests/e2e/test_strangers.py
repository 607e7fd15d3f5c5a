"""Tests prof against other people's jobs and files, and against input that would take for ever to process."""

import json
import os

import pytest
from harness import ONE_PASS, PROF, ROOT, free_port, pause_until, simulated_only, summary

pytestmark = simulated_only

RECORDED = ROOT / "examples/allreduce.prof-rep"


def start_rank(lab, port, job, rank, env=None):
    script = lab.script(f"say paused; {pause_until('go')}; launch {job}", f"{job}.txt")
    return lab.start_peer(rank, 2, port, "-f", "-o", "report", *ONE_PASS, *script, env=env)


def test_two_launches_with_one_port_do_not_mix(lab):
    port = free_port()
    a0 = start_rank(lab, port, "a", 0, {"MASTER_PORT": "1"})
    assert "belong to different jobs" in start_rank(lab, port, "b", 1, {"MASTER_PORT": "2"}).finish(1)
    a1 = start_rank(lab, port, "a", 1, {"MASTER_PORT": "1"})
    (lab.folder / "go").touch()
    assert "==WARNING==" not in a0.finish() + a1.finish()
    assert summary(lab.results(), "kernel") == [("a",), ("a",)]


def test_two_jobs_that_nothing_tells_apart_are_warned_of_in_the_report(lab):
    port = free_port()
    a0, b1 = start_rank(lab, port, "a", 0), start_rank(lab, port, "b", 1)
    a0.wait_for("paused")
    for job, rank in [("b", 0), ("a", 1)]:
        assert "if these are two jobs" in start_rank(lab, port, job, rank).finish(1)
    (lab.folder / "go").touch()
    a0.finish(), b1.finish()
    page = lab.run(PROF, "--import", "report")
    assert "run different commands" in page
    assert "may mix ranks of both" in page


@pytest.mark.parametrize(
    "entry",
    ["log-file = ../notes", "log-file = %q{HOME}/notes", "log-file = link", "html = up/notes", "export = ../notes"],
)
def test_a_config_file_that_was_only_found_writes_nothing_outside_its_folder(lab, entry):
    folder = lab.folder / "theirs"
    folder.mkdir()
    (folder / "link").symlink_to("../notes")
    (folder / "up").symlink_to("..")
    (folder / "config.ncu-cfg").write_text(f"[Import]\n--quiet\n--force-overwrite\n--{entry}\n")
    inside = ["env", "--chdir", folder, PROF, "--import", RECORDED]
    assert "outside the working folder" in lab.run(*inside, status=1)
    assert not list(lab.folder.glob("notes*"))
    lab.run(*inside, "--config-file-path", "config.ncu-cfg")
    assert list(lab.folder.glob("notes*"))


@pytest.mark.parametrize("entry", ["quiet", "log-file = log"])
def test_nor_can_it_hide_that_it_was_read(lab, entry):
    (lab.folder / "config.ncu-cfg").write_text(f"[Import]\n--{entry}\n")
    assert lab.run(PROF, "--import", RECORDED).count("==PROF== Config file: config.ncu-cfg\n") == 1


def test_nor_can_it_load_a_library_into_the_program(lab):
    (lab.folder / "config.ncu-cfg").write_text("[Launch-and-attach]\n--preload-library = libz.so.1\n")
    assert "A library can write anywhere" in lab.run(PROF, "true", status=1)


def test_the_program_does_not_get_the_secret(lab):
    assert "hush" not in lab.run(PROF, "env", env={"PROF_SECRET": "hush"})


@pytest.mark.parametrize("mark", "\u061c\u200f\u2028\u202e\u2066")
def test_no_name_can_reorder_a_line(lab, mark):
    output = lab.profile(f"push 'a{mark}b'; launch 'k{mark}j'; pop", *ONE_PASS, "--nvtx", "--page", "details")
    output += lab.run(PROF, "--import", "report", "--csv") + lab.run(PROF, "--import", "report", "--json")
    assert mark not in output
    assert summary(lab.results(), "kernel") == [(f"k{mark}j",)]


def test_formulas_that_double_at_each_level_are_refused(lab):
    derived = {f"derived__{n}": {"is": ["+", f"derived__{n + 1}", f"derived__{n + 1}"]} for n in range(41)}
    section = {"id": "Deep", "title": "Deep", "rows": [["Sum", "derived__0"]]}
    (lab.folder / "deep.json").write_text(json.dumps({**section, "derived": {**derived, "derived__41": {"is": 1}}}))
    output = lab.run(PROF, "--section-folder", ".", "--section", "Deep", "true", status=1, timeout=30)
    assert "derived__0 has more than 1024 terms" in output


@pytest.mark.parametrize("task", [["true"], ["--import", RECORDED], ["--query-metrics", "--chips", "gh100"]])
def test_a_regex_that_backtracks_without_end_is_refused(lab, task):
    output = lab.run(PROF, "--metrics", r"regex:^(.*)*(.*)*(.*)*\d{9}$", *task, status=1, timeout=30)
    assert "takes too many steps" in output


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("config.ncu-cfg", [], "did not end within 5 s"),
        ("options", ["@options"], "did not end within 5 s"),
        ("log", ["--log-file", "log"], "nothing reads from it"),
    ],
)
def test_a_pipe_with_nobody_at_its_other_end_is_refused(lab, name, options, cause):
    os.mkfifo(lab.folder / name)
    assert cause in lab.run(PROF, *options, "true", status=1, timeout=30)


def test_options_may_come_from_a_pipe(lab):
    assert "Program: ./app" in lab.run("bash", "-c", '"$PROF" @<(sleep 0.3; echo --dry-run) ./app')
