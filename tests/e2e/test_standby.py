"""Tests --standby and --capture: looking at a job that is already running."""

import json
import os
import re
import signal
import sqlite3

import pytest
from harness import (
    ALL_REDUCE,
    DURATION,
    ON_GPU,
    ONE_PASS,
    PROF,
    assert_in_lockstep,
    pause_until,
    simulated_only,
    summary,
    wait_until,
)
from standby import STEP, Standby, steps_of

NCCL = ["-k", "regex:nccl", "-c", "1"]


def traced_calls(lab):
    """Returns each rank's numbers of the collectives in the trace."""
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        rows = report.execute("SELECT rank, event_calls.number FROM event_calls JOIN tracks ON id = track").fetchall()
    return {rank: sorted(number for each, number in rows if each == rank) for rank, _ in rows}


@pytest.mark.quick
def test_captures_of_each_kind_follow_one_another(lab, communicator):
    job = Standby(lab, communicator, 2)
    output = job.capture(*NCCL, "--html", "now.html")
    assert "Capturing 2 ranks of train" in output
    # On a GPU that two ranks share, a collective's passes last as long as the turns happen to.
    assert "==WARNING==" not in (output.replace("==WARNING== The passes of", "") if ON_GPU else output)
    results = lab.results()
    assert_in_lockstep(results, range(2), ALL_REDUCE)
    assert (lab.folder / "now.html").exists()
    # NCCL launches as it would with no profiler, so its kernel cannot be measured at its own edges.
    assert all(result["duration_includes_launch_overhead"] for result in results)

    assert "Verdict:" in job.capture("--trace", "--duration", "0.5")
    assert [each["rank"] for each in steps_of(lab)["ranks"]] == [0, 1]
    first, second = traced_calls(lab).values()
    assert first[0] == second[0] > 0

    job.capture("--top", "2")
    top = json.loads(lab.run(PROF, "--import", "report", "--json"))["top"]
    assert [[each["status"] for each in work["results"]] for work in top] == [["complete"] * 2] * 2

    job.capture("-k", "gemm", "-c", "1", "--ranks", "1")
    assert summary(lab.results(), "rank", "kernel", "status", "duration_includes_launch_overhead") == [
        (1, "gemm", "complete", False)
    ]
    output = job.succeed()
    assert "Profiling" not in output
    assert "==WARNING==" not in output


def test_a_plain_capture_measures_the_step_once_and_ends_by_itself(lab):
    job = Standby(lab, "shmem", 2, STEP.replace("; sleep 5", ""))
    job.capture(*ONE_PASS)
    assert sorted(summary(lab.results(), "rank", "kernel")) == [
        (rank, kernel) for rank in range(2) for kernel in sorted(["embed", "gemm", ALL_REDUCE, "norm"])
    ]
    job.succeed()


@pytest.mark.parametrize(
    "step",
    [
        "nccl-allgather 64 0,1; nccl-allgather 64 2,3; nccl-exchange 64 1,2; @3 sleep 20; nccl-allreduce 64 1,3; sync",
        "launch fill; ring halo; launch fill; @2 sleep 20; sync",
    ],
    ids=["communicators", "peer memory"],
)
def test_ranks_that_are_far_apart_begin_at_the_same_place(lab, step):
    job = Standby(lab, "tcp", 4, step, before="@0 launch fill; @0 launch fill; @0 launch fill")
    job.await_status(r"(?s)(ms .*){4}")
    assert "==WARNING==" not in job.capture("-k", "regex:AllGather|halo", "-c", "1", *ONE_PASS)
    results = lab.results()
    assert summary(results, "rank", "status") == [(rank, "complete") for rank in range(4)]
    assert results[0]["gate"] == results[1]["gate"]
    assert results[2]["gate"] == results[3]["gate"]
    job.succeed()


def test_graphs_and_ranges_from_before_a_capture_are_known(lab):
    graph = "push decode; graph step; launch attend; nccl-allreduce 4096; done; pop; push serving"
    job = Standby(lab, "shmem", 2, "graph-launch step; sync; sleep 2", before=graph, after="pop")
    job.capture("--collective", "allreduce", "--nvtx", "--nvtx-include", "serving/", "-c", "1")
    assert_in_lockstep(lab.results(), range(2), ALL_REDUCE)
    job.capture("--trace", "--duration", "0.3", "--nvtx-include", "decode/")
    assert {work["detail"] for work in steps_of(lab)["work"]} >= {"allreduce of 4096 bytes on 2 ranks"}
    job.succeed()


@simulated_only
def test_the_counters_are_free_before_and_after_a_capture(lab):
    job = Standby(lab, "shmem", 1, "launch gemm; sync; sleep 2", env=lab.shared_gpu())
    for options in (["-c", "1"], ["--trace", "--set", "pmsampling", "--duration", "0.3"], ["--set", "full", "-c", "1"]):
        assert "==WARNING==" not in lab.profile("launch other", *ONE_PASS, env=lab.shared_gpu())
        assert "busy" not in job.capture(*options)
    assert "Executed" in lab.run(PROF, "--import", "report", "--page", "source")
    assert "==WARNING==" not in lab.profile("launch other", *ONE_PASS, env=lab.shared_gpu())
    job.succeed()


def test_a_kernel_that_waits_for_a_later_launch_is_left_alone(lab):
    job = Standby(lab, "shmem", 1, "handshake pair; launch gemm; sync")
    capture = job.start_capture("-k", "regex:pair", *ONE_PASS)
    capture.wait_for("did not end within 2 s while its thread was held")
    capture.popen.send_signal(signal.SIGINT)
    capture.finish()
    job.succeed()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_second_capture_is_refused_and_an_interrupted_one_keeps_its_results(lab, ending):
    job = Standby(lab, "tcp", 2)
    first = job.start_capture("-k", "gemm", "-c", "all", *ONE_PASS)
    first.wait_for('Profiling "gemm"', 4)
    refusal = lab.run(PROF, "--capture", "train", "--trace", status=1)
    assert "Another capture is under way: prof --capture train -f -o report -k gemm" in refusal
    assert f"process {first.popen.pid} on" in refusal
    first.popen.send_signal(ending)
    announced = first.finish(0 if ending == signal.SIGINT else -ending).count('Profiling "gemm"')
    assert len([result for result in lab.results() if result["metrics"][DURATION]]) >= announced
    wait_until(lambda: "under way" not in job.status(), "the capture to end")
    job.capture(*NCCL, *ONE_PASS)
    assert_in_lockstep(lab.results(), range(2), ALL_REDUCE)
    job.succeed()


def test_a_capture_outlasts_the_job(lab, communicator):
    job = Standby(lab, communicator, 2)
    capture = job.start_capture("--trace", "--duration", "100")
    capture.wait_for("Capturing")
    job.await_status(r"Launches[\s\S]*\d{3} ")
    job.succeed()
    output = capture.finish()
    assert "Report:" in output
    assert "The job's processes have ended, and the capture with them." in output
    assert set(traced_calls(lab)) == {0, 1}


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_job_goes_on_without_its_head(lab, fault):
    job = Standby(lab, "tcp", 2)
    capture = job.start_capture("-c", "all", *ONE_PASS)
    capture.wait_for('Profiling "gemm"', 2)
    head, peer = job.job.processes
    head.popen.send_signal(fault)
    assert "The results so far are kept" in capture.finish(3)
    assert lab.results()
    (lab.folder / "train.stop").touch()
    peer.wait_for("scenario: rank 1 ok")
    if fault == signal.SIGSTOP:
        head.wait_for("scenario: rank 0 ok")
        head.popen.send_signal(signal.SIGCONT)
        job.succeed()
    else:
        assert "can no longer be captured" in peer.finish()


def test_each_stretch_that_the_program_marks_gets_its_own_report(lab, communicator):
    """The second stretch is marked on one rank only, as SGLang does."""
    stretches = [
        "profiler-start; repeat 3; launch first; nccl-allreduce 64; done; sync; profiler-stop",
        "launch between; nccl-allreduce 64",
        "@0 profiler-start; repeat 2; nccl-allreduce 64; sync; launch second; done",
        "sync; nccl-allreduce 64; sync; @0 profiler-stop",
        "sleep 300; launch last",
    ]
    (lab.folder / "train.stop").touch()
    job = Standby(lab, communicator, 2, "sync", "--trace", "-o", "marked", after="; ".join(stretches))
    assert "==WARNING==" not in job.succeed()
    assert sorted(path.name for path in lab.folder.glob("marked*")) == ["marked_1.prof-rep", "marked_2.prof-rep"]
    for number, kernel, launches in ((1, "first", 3), (2, "second", 2)):
        with sqlite3.connect(lab.folder / f"marked_{number}.prof-rep") as report:
            found = report.execute(
                "SELECT rank, event_names.name, count(*) FROM events JOIN tracks ON tracks.id = track JOIN event_names "
                "ON event_names.id = events.name WHERE event_names.kind = 'kernel' AND calls = 0 GROUP BY 1, 2"
            ).fetchall()
        assert found == [(0, kernel, launches), (1, kernel, launches)]


def test_gates_pair_the_ranks_if_one_has_run_past_the_others_mark(lab):
    """Rank 1 is held at its all-reduce, after the gemm that rank 0 is about to launch."""
    step = "@1 sleep 10; launch gemm; nccl-allreduce 64; sync"
    stretch = f"repeat 3; {step}; done; @0 profiler-start; repeat 12; {step}; done; @0 profiler-stop; {step}"
    (lab.folder / "train.stop").touch()
    options = [*ONE_PASS, "-k", "gemm", "-c", 5, "-o", "marked"]
    output = Standby(lab, "tcp", 2, "sync", *options, after=stretch, env={"PROF_LOG": "debug"}).succeed()
    assert "timed out" not in output
    results = lab.results("marked_1")
    assert [result["status"] for result in results] == ["complete"] * 10
    gates = [{result["gate"] for result in results if result["rank"] == rank} - {None} for rank in (0, 1)]
    assert len(gates[0] & gates[1]) >= 4


def test_a_trace_in_which_the_job_hangs_says_so(lab):
    (lab.folder / "go").touch()
    job = Standby(lab, "shmem", 2, f"@1 {pause_until('go')}; {STEP}")
    capture = job.start_capture("--trace", "--duration", 4)
    capture.wait_for("Capturing")
    (lab.folder / "go").unlink()
    output = capture.finish()
    assert "The job may hang, and prof --status says where" in output, output
    assert re.search(r"Rank 0 on \S+: the trace lacks \d events that had not ended", output), output
    (lab.folder / "go").touch()
    job.succeed()


def test_a_marked_kernel_that_runs_once_is_measured(lab):
    script = "launch a; profiler-start; launch b; profiler-stop; launch a; profiler-start; launch b; profiler-stop"
    lab.run(
        PROF, "--standby", "once", "--communicator-tcp-hostname=127.0.0.1", *ONE_PASS, "-o", "r", *lab.script(script)
    )
    for report, has_overhead in (("r_1", True), ("r_2", False)):
        assert summary(lab.results(report), "kernel", "status", "duration_includes_launch_overhead") == [
            ("b", "complete", has_overhead)
        ]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--capture", "train", "--kill", "yes"], "A capture takes no --kill yes: it never ends the job"),
        (["--capture", "train", "--replay-mode", "kernel"], "A capture takes no --replay-mode kernel"),
        (["--standby", "train", "--replay-mode", "application", "true"], "that would start the job again"),
        (["--capture", "train", "./app"], "--capture runs no program"),
        (["--capture", "../key"], "cannot name a job on standby"),
        (["--capture", "train", "--standby", "train"], "Give --standby or --capture, not both"),
        (["--capture", "train"], "No job of yours is on standby as 'train'"),
        (["--capture", "train", "-o", "no/such/folder/report"], "no/such/folder"),
        (["--standby", "train", "-o", "no/such/folder/report", "true"], "no/such/folder"),
    ],
)
def test_mistakes_are_refused_before_the_job_is_disturbed(lab, options, complaint):
    assert complaint in lab.run(PROF, *options, status=1)


def test_a_stopped_rank_ends_neither_the_job_nor_its_standby(lab):
    job = Standby(lab, "shmem", 2, STEP, "--communicator-timeout", "1")
    os.kill(job.pids[1], signal.SIGSTOP)
    assert "does not answer" in job.status().splitlines()[0]
    os.kill(job.pids[1], signal.SIGCONT)
    job.capture(*NCCL, *ONE_PASS)
    job.succeed()
