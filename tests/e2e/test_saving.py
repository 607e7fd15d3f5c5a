"""Nothing that was measured is lost, whatever readers, disks and other ranks do."""

import os
import re
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time

import pytest
from harness import (
    DRIVER,
    MPIRUN,
    ONE_PASS,
    PROF,
    ROOT,
    need,
    need_namespaces,
    pause_until,
    placed,
    simulated_only,
    summary,
    wait_until,
)

pytestmark = simulated_only

RECORDED = ROOT / "examples/allreduce.prof-rep"
TWO_PARTS = (
    f"repeat 300; launch a; done; sync; {pause_until('go')}; repeat 300; launch b; done; sync; {pause_until('end')}"
)


def start_first_part(lab, env=None):
    run = lab.start(PROF, "-o", "report", *ONE_PASS, *lab.script(TWO_PARTS), env=env)
    run.wait_for("Profiling", 300)
    return run


def names(lab, pattern="*.prof-rep*"):
    return sorted(path.name for path in lab.folder.glob(pattern))


def crash_in_a_commit(path):
    """Leaves the report half written, with the SQLite journal that can roll it back."""
    code = f"""import os, sqlite3
report = sqlite3.connect({str(path)!r}, isolation_level=None)
report.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM metric_values; DELETE FROM results; DELETE FROM runs")
os._exit(0)"""
    shutil.copy(RECORDED, path)
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    assert path.read_bytes() != RECORDED.read_bytes()


@pytest.mark.parametrize("faults", [[], ["NO_LOCKS"]])
def test_a_pager_on_a_live_report_does_not_keep_it_from_being_written(lab, faults):
    env = lab.file_faults(*faults)
    run = start_first_part(lab, env)
    command = [PROF, "--import", lab.folder / "report.prof-rep", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**lab.env, **env}) as pager:
        assert pager.stdout.readline()
        (lab.folder / "go").touch()
        run.wait_for("Profiling", 600)
        run.kill()
        assert len(pager.stdout.readlines()) == 299
    assert "==WARNING==" not in run.output
    assert len(lab.results()) == 600
    assert "before its run had ended" in lab.run(PROF, "--import", "report", "-c", 1)


@pytest.mark.parametrize("redirection", ['"$PROF" --log-file /dev/full "$@"', '"$PROF" "$@" >/dev/full'])
def test_results_that_cannot_be_printed_are_saved(lab, redirection):
    spare = lab.spare_folder()
    output = lab.run("sh", "-c", redirection, "sh", *ONE_PASS, *lab.script("launch k"), status=1)
    (report,) = spare.iterdir()
    assert f"They were saved in {report}." in output
    assert summary(lab.results(report), "kernel") == [("k",)]
    assert "==WARNING==" not in lab.run(PROF, "--import", report)


@pytest.mark.bulk
def test_another_programs_lock_moves_the_results_until_the_run_ends(lab):
    spare = lab.spare_folder()
    run = start_first_part(lab)
    reader = sqlite3.connect(lab.folder / "report.prof-rep", isolation_level=None)
    reader.executescript("BEGIN; SELECT count(*) FROM results")
    (lab.folder / "go").touch()
    run.wait_for("Profiling", 600)
    assert "database is locked. All results, earlier ones too, now go to" in run.output
    assert len(lab.results(*spare.glob("*.prof-rep"))) == 600
    (lab.folder / "end").touch()
    run.finish()
    assert (len(lab.results()), names(lab), list(spare.iterdir())) == (600, ["report.prof-rep"], [])


def test_a_full_disk_moves_the_results_at_once_to_a_private_file(lab):
    spare = lab.spare_folder()
    run = start_first_part(lab, lab.file_faults("DISK_FULL"))
    lab.fill_disk()
    (lab.folder / "go").touch()
    run.wait_for("Profiling", 600)
    run.kill()
    (report,) = spare.glob("*.prof-rep")
    assert f"disk is full. All results, earlier ones too, now go to {report}." in run.output
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    assert len(lab.results(report)) == 600


@pytest.mark.parametrize("name", ["report", "report%q{OMPI_COMM_WORLD_RANK}"])
def test_on_a_full_disk_no_prof_has_the_others_killed(lab, name):
    need("mpirun")
    spare = lab.spare_folder()
    script = lab.script("@0 run touch full; repeat 100; launch k; done; @2 sleep 2000")
    command = [*MPIRUN, "-n", 3, PROF, "--lockstep-kernel-launch", "-o", name, *ONE_PASS, *script]
    assert lab.run(*command, status=1, env=lab.file_faults("DISK_FULL")).count(" ok\n") == 3
    assert len(lab.results(*spare.glob("*.prof-rep"))) == 300


@pytest.mark.bulk
@pytest.mark.unsanitized("under TSan, its 6,000 launches can miss their limit of 60 s", under="thread")
def test_an_output_that_nobody_reads_costs_no_result(lab):
    command = [*DRIVER, PROF, "-o", "report", *ONE_PASS, "--communicator-timeout", "1"]
    program = ["sh", "-c", '"$@" >/dev/null; touch ended', "sh", *lab.script("repeat 6000; launch k; done")]
    with subprocess.Popen([*command, *program], cwd=lab.folder, env=lab.env, stdout=subprocess.PIPE) as run:
        wait_until((lab.folder / "ended").exists, "the program to end")
        assert run.stdout.read().count(b"Profiling") == 6000
    assert (run.returncode, len(lab.results())) == (0, 6000)


@pytest.mark.parametrize("rest", ["", "sleep 3000"], ids=["ends", "goes on"])
def test_a_prof_that_was_stopped_for_too_long_says_what_it_missed(lab, rest):
    script = lab.script(f"say paused; {pause_until('go')}; repeat 3000; launch k; done; say launched; {rest}")
    run = lab.start(PROF, "-o", "report", *ONE_PASS, "--communicator-timeout", 1, *script)
    run.wait_for("paused")
    run.popen.send_signal(signal.SIGSTOP)
    (lab.folder / "go").touch()
    run.wait_for("launched" if rest else "rank 0 ok")
    run.popen.send_signal(signal.SIGCONT)
    assert "gave up on its prof" in run.finish(3)
    assert "rank 0 ok" in run.output


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 3), ("signal TERM", 143), ("signal KILL", 137)])
def test_a_trace_has_all_that_the_program_waited_for(lab, ending, status):
    lab.profile(f"repeat 500; launch k; sync; done; {ending}", "--trace", status=status)
    assert [row[:3] for row in lab.table()[1:]] == [["k", "kernel", "500"]]


def test_an_empty_trace_does_not_claim_that_cuda_was_unused(lab):
    assert "no kernel, copy or range" in lab.profile("sync", "--trace")


def ranks_by_report(lab):
    return {name: {result["rank"] for result in lab.results(name)} for name in names(lab)}


def test_with_no_communicator_each_rank_keeps_its_report_and_a_rerun_leaves_no_old_one(lab):
    need("mpirun")
    late = ["sh", "-c", 'sleep "$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
    lab.run(*MPIRUN, "-n", 3, *late, PROF, "-o", "x", *ONE_PASS, *lab.script("launch first"))
    assert ranks_by_report(lab) == {"x.prof-rep": {0}, "x.rank1.prof-rep": {1}, "x.rank2.prof-rep": {2}}
    lab.run(*MPIRUN, "-n", 2, *late, PROF, "-f", "-o", "x", *ONE_PASS, *lab.script("launch second"))
    assert summary(lab.results(*names(lab)), "rank", "kernel") == [(0, "second"), (1, "second")]


def test_a_rank_that_starts_while_another_makes_the_report_does_not_take_that_for_an_old_one(lab):
    command = [PROF, "-o", "x", *ONE_PASS, *lab.script("launch k")]
    lab.run(*command, env=placed(0))
    report = lab.folder / "x.prof-rep"
    report.rename(lab.folder / "finished")
    report.touch()  # Rank 0 has claimed the name, and has yet to write its run's id.
    late = lab.start(*command, env=placed(1))
    with pytest.raises(subprocess.TimeoutExpired):
        late.popen.wait(1)
    (lab.folder / "finished").rename(report)
    late.finish()
    assert ranks_by_report(lab) == {"x.prof-rep": {0}, "x.rank1.prof-rep": {1}}


def test_ranks_that_are_started_by_hand_leave_no_old_report_either(lab):
    for kernel, order in [("first", [1, 0, 2]), ("second", [2, 0, 1])]:
        for rank in order:
            lab.run(PROF, "-f", "-o", "x", *ONE_PASS, *lab.script(f"launch {kernel}"), env=placed(rank, 3))
    assert summary(lab.results(*names(lab)), "rank", "kernel") == [(rank, "second") for rank in range(3)]


@pytest.mark.parametrize("task", [["true"], ["--import", RECORDED]])
def test_the_baseline_is_never_replaced(lab, task):
    lab.profile("launch k")
    assert "would replace the baseline" in lab.run(PROF, "-f", "-o", "report", "--baseline", "report", *task, status=1)
    assert summary(lab.results(), "kernel") == [("k",)]


def test_ranks_share_a_log_file_and_the_next_job_empties_it(lab):
    need("mpirun")
    late = ["sh", "-c", 'sleep "$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
    for kernel in ("first", "second"):
        lab.run(*MPIRUN, "-n", 2, *late, PROF, "--log-file", "log", *ONE_PASS, *lab.script(f"launch {kernel}"))
        assert re.findall(r'Profiling "(\w+)"', (lab.folder / "log").read_text()) == [kernel] * 2
        time.sleep(0.1)


@pytest.mark.parametrize("keeps_report", [True, False])
def test_a_crashed_runs_journal_is_not_applied_to_a_new_report(lab, keeps_report):
    crash_in_a_commit(lab.folder / "report.prof-rep")
    if not keeps_report:
        (lab.folder / "report.prof-rep").unlink()
    lab.run(PROF, "--import", ROOT / "tests/data/format5.prof-rep", "-f", "-o", "report")
    assert names(lab) == ["report.prof-rep"]
    assert lab.results() == lab.results(ROOT / "tests/data/format5.prof-rep")


def test_a_crashed_report_opens_in_a_read_only_folder(lab):
    need_namespaces()
    (lab.folder / "old").mkdir()
    crash_in_a_commit(lab.folder / "old/report.prof-rep")
    read_only = ["unshare", "--mount", "sh", "-c", 'mount --bind -o ro old old && exec "$@"', "sh"]
    assert lab.run(*read_only, PROF, "--import", "old/report", "--json") == lab.run(
        PROF, "--import", RECORDED, "--json"
    )


def test_a_file_system_with_no_locks_serves_runs_and_readers(lab):
    env = lab.file_faults("NO_LOCKS")
    for _ in range(2):
        assert "==WARNING==" not in lab.profile("launch k", env=env)
    assert names(lab) == ["report.prof-rep"]
    crash_in_a_commit(lab.folder / "crashed.prof-rep")
    assert lab.run(PROF, "-i", "report", "-i", "crashed", "--json", env=env).count('"complete"') == 3


@pytest.mark.parametrize("size", ["4k", "64k", "200k"])
def test_an_hdf5_export_on_a_full_disk_says_so(lab, size):
    need_namespaces()
    small = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mkdir disk && mount -t tmpfs -o size={size} disk disk && exec "$@"',
        "sh",
    ]
    output = lab.run(
        *small, PROF, "-i", ROOT / "tests/data/format5_stencil.prof-rep", "--export-hdf5", "disk/r.h5", status=1
    )
    assert output == "==ERROR== --export-hdf5 cannot write disk/r.h5: No space left on device.\n"


@pytest.mark.bulk
def test_a_peer_keeps_the_results_that_a_stopped_head_does_not_fetch(lab):
    script = f"say paused; {pause_until('go')}; @1 repeat 12000; launch {'k' * 4000}; done; say launched"
    job = lab.job("tcp", 2, script, "--trace")
    head, peer = job.processes
    peer.wait_for("paused")
    os.kill(head.popen.pid, signal.SIGSTOP)
    (lab.folder / "go").touch()
    peer.wait_for("keeps its results itself")
    os.kill(head.popen.pid, signal.SIGCONT)
    job.finish(3)
    table = lab.run(PROF, "-i", "report", "-i", "report.rank1", "--csv")
    assert '"kernel","12000"' in table
