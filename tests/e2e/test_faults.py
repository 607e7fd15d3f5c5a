"""Processes die or fall silent here. prof has to end promptly, name the process, and keep what was measured."""

import contextlib
import os
import re
import signal
import socket
import time

import pytest
from cluster import Network
from harness import (
    DURATION,
    MPIRUN,
    ONE_PASS,
    PASSES,
    PROF,
    SPREAD,
    Job,
    free_port,
    launches_for,
    need,
    need_namespaces,
    pause_until,
    placed,
    simulated_only,
    summary,
    wait_until,
)

HOST = re.escape(socket.gethostname())
# This is far below the default timeouts and the kernels' own limit, so a job that waits for those fails the test.
PROMPTLY = 30
SHORT_SILENCE = ["--communicator-timeout", 3]


def kernels(results, status="complete"):
    return sorted({(result["rank"], result["kernel"]) for result in results if result["status"] == status})


def pid_of(job, rank):
    for process in job.processes:
        for pid in re.findall(r"Connected to process (\d+)", process.output):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
                if f"RANK={rank}".encode() in environment.read().split(b"\0"):
                    return int(pid)
    raise AssertionError(f"rank {rank} has not connected")


def await_lines(job, text, times):
    wait_until(lambda: sum(process.output.count(text) for process in job.processes) >= times, text)


def finish_degraded(job, failed_status=None):
    """Under tcp, rank 1's prof passes on its own program's status."""
    statuses = [3, 3 if failed_status is None else failed_status]
    output = "".join(process.finish(status, PROMPTLY) for process, status in zip(job.processes, statuses, strict=False))
    assert not [pid for process in job.processes for pid in process.members()]
    return output


FIRST = f"repeat {launches_for(2, 1)}; launch first; sync; done"
BOTH_FIRST = [(0, "first"), (1, "first")]
# A rank stays here until the test calls `resume`.
PAUSE = pause_until("resume")


def resume(lab):
    (lab.folder / "resume").touch()


@pytest.mark.parametrize(("death", "status"), [("signal KILL", 137), ("exit 5", 5), ("exit 0", 3)])
def test_a_rank_dies_before_a_gate_whose_kernel_then_spins(lab, communicator, death, status):
    job = lab.job(communicator, 2, f"{FIRST}; @1 {death}; collective c; sync", *ONE_PASS)
    output = finish_degraded(job, status)
    assert re.search(rf'Rank 1 on {HOST} \(process \d+, last seen at "first"\) was lost', output)
    assert re.search(rf'kernel "c" on rank 0 on {HOST} has not ended.*rank 1', output)
    assert kernels(lab.results()) == BOTH_FIRST


def test_a_rank_exits_cleanly_before_a_gate(lab, communicator):
    job = lab.job(communicator, 2, f"{FIRST}; @0 collective c; sync", *ONE_PASS)
    output = job.processes[0].finish(3, PROMPTLY)
    assert re.search(rf'rank 1 on {HOST} has left, last seen at "first"', output)
    assert 'kernel "c" on rank 0' in output
    assert kernels(lab.results()) == BOTH_FIRST


@pytest.mark.quick
def test_a_rank_dies_between_the_passes_of_a_collective(lab, communicator):
    job = lab.job(
        communicator,
        2,
        f"repeat 2; collective c; sync; done; @1 signal KILL; repeat {PASSES}; collective c; done",
        *SPREAD,
    )
    assert 'kernel "c" on rank 0' in finish_degraded(job, 137)
    results = lab.results()
    assert summary(results, "rank", "status") == [(0, "partial"), (1, "partial")]
    assert results[0]["metrics"][DURATION] > 0


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_is_hit_inside_a_gate(lab, communicator, blow):
    script = f"{FIRST}; @1 say waiting; @0 {PAUSE}; collective c; sync"
    job = lab.job(communicator, 2, script, *ONE_PASS, *SHORT_SILENCE)
    await_lines(job, "waiting", 1)
    time.sleep(0.3)  # The rank needs this time to reach the gate after it has printed its line.
    os.kill(pid_of(job, 1), blow)
    if blow == signal.SIGKILL:
        # Until prof has seen the death, the gate would open for both, and the job end only at --lockstep-timeout.
        await_lines(job, "was lost", 1)
    resume(lab)
    output = finish_degraded(job, 137 if blow == signal.SIGKILL else 3)
    assert re.search(rf"Rank 1 on {HOST} .* (was lost|has been silent for 3 s)", output)
    assert set(BOTH_FIRST) <= set(kernels(lab.results()))


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_is_hit_in_the_middle_of_a_pass(lab, communicator, blow):
    """Rank 0's pass stays open, as its kernel waits for a rank that is asleep."""
    script = f"{FIRST}; @0 collective c; sync; @1 sleep 50000"
    job = lab.job(communicator, 2, script, *ONE_PASS, *SHORT_SILENCE, "--lockstep-timeout", 2)
    await_lines(job, 'of "c" timed out', 1)
    os.kill(pid_of(job, 0), blow)
    if blow == signal.SIGKILL:
        await_lines(job, "was lost", 1)
        os.kill(pid_of(job, 1), signal.SIGKILL)
    wait_until(lambda: all(process.popen.poll() is not None for process in job.processes), "the end", PROMPTLY)
    assert re.search(rf'Rank 0 on {HOST} \(process \d+, last seen at "c"\)', job.processes[0].output)
    assert kernels(lab.results()) == BOTH_FIRST


@pytest.mark.parametrize(
    ("ending", "status", "words"), [("signal KILL", 137, "was lost"), ("signal STOP", 3, "silent")]
)
def test_a_rank_dies_or_freezes_at_its_exit(lab, communicator, ending, status, words):
    job = lab.job(communicator, 2, f"{FIRST}; @1 {ending}; sleep 1000", *ONE_PASS, *SHORT_SILENCE)
    assert re.search(rf"Rank 1 on {HOST} .* {words}", finish_degraded(job, status))
    assert kernels(lab.results()) == BOTH_FIRST


def test_a_measured_kernel_that_never_ends_ends_the_job(lab):
    """Its launch blocks under measurement, so the kernel that it waits for is never launched."""
    output = lab.profile("launch first; sync; handshake c; sync", *ONE_PASS, "--lockstep-timeout", 3, status=3)
    assert re.search(rf'kernel "c" on rank 0 on {HOST} has not ended after 15 s.*range', output)
    assert kernels(lab.results()) == [(0, "first")]


def test_a_rank_never_starts_cuda(lab):
    shmem = ["--communicator", "shmem", "--communicator-shmem-num-peers", 2, "--lockstep-timeout", 1]
    output = lab.profile("launch a; launch b", *shmem, *ONE_PASS, status=3)
    assert re.search(rf'1 rank on {HOST} had not started CUDA while "a" was held', output)
    assert output.count("==ERROR==") == 1
    assert kernels(lab.results()) == [(0, "a"), (0, "b")]


@pytest.mark.parametrize("present", [0, 1])
def test_a_prof_never_joins(lab, present):
    process = lab.start_peer(
        present, 2, free_port(), *SHORT_SILENCE, *ONE_PASS, "-o", "report", *lab.script("launch k")
    )
    assert f"rank {1 - present} had not joined" in process.finish(3, PROMPTLY)
    assert kernels(lab.results()) == [(present, "k")]


def test_a_program_that_waits_for_the_missing_rank_is_ended(lab):
    process = lab.start_peer(0, 2, free_port(), *SHORT_SILENCE, *lab.script("collective c"))
    assert "probably waiting for the rank that never joined" in process.finish(3, PROMPTLY)
    assert not process.members()


THEN_MORE = f"{FIRST}; say measured; {PAUSE}; collective c; sync"


@simulated_only
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("victim", [0, 1], ids=["head", "peer"])
def test_a_prof_is_lost(lab, victim, blow):
    job = lab.job("tcp", 2, THEN_MORE, *ONE_PASS, *SHORT_SILENCE)
    lab.await_results(2)
    lost, survivor = job.processes[victim], job.processes[1 - victim]
    lost.popen.send_signal(blow)
    resume(lab)
    output = survivor.finish(3, PROMPTLY)
    assert f"scenario: rank {1 - victim} ok" in output
    assert re.search([rf"Rank 1 on {HOST} has lost the head", rf"The prof of rank 1 on {HOST}"][victim], output)
    assert ("silent for 3 s" in output) == (blow == signal.SIGSTOP)
    wait_until(lambda: f"scenario: rank {victim} ok" in lost.output, "the other rank", PROMPTLY)
    assert f"==ERROR== Rank {victim} on {socket.gethostname()} has lost its prof" in lost.output
    results = lab.results(*lab.folder.glob("*.prof-rep"))
    assert sorted(summary(results, "rank", "kernel")) == sorted([*BOTH_FIRST, (1 - victim, "c")])


@simulated_only
def test_the_one_prof_of_a_node_is_killed_while_a_rank_is_at_a_gate(lab):
    job = lab.job("shmem", 2, f"{FIRST}; @1 {PAUSE}; collective c", *ONE_PASS)
    lab.await_results(2)
    job.processes[0].popen.kill()
    resume(lab)
    wait_until(lambda: job.processes[0].output.count(" ok\n") == 2, "both ranks", PROMPTLY)
    assert kernels(lab.results()) == BOTH_FIRST


@simulated_only
def test_a_head_whose_program_fails_leaves_and_the_others_write_their_own_reports(lab):
    job = lab.job("tcp", 2, f"{FIRST}; @0 exit 4; {PAUSE}; launch later", *ONE_PASS)
    job.processes[0].finish(4, PROMPTLY)
    resume(lab)
    assert "report.rank1.prof-rep" in job.processes[1].finish(3, PROMPTLY)
    results = lab.results("report.prof-rep", "report.rank1.prof-rep")
    assert summary(results, "rank", "kernel") == [*BOTH_FIRST, (1, "later")]


def test_the_heads_rank_dies_long_before_a_collective(lab):
    job = lab.job("tcp", 2, f"{FIRST}; @0 signal KILL; {PAUSE}; collective c; sync", *ONE_PASS)
    job.processes[0].finish(137, PROMPTLY)
    resume(lab)
    assert "and rank 0, which it may be waiting for, has gone" in job.processes[1].finish(3, PROMPTLY)


def test_the_heads_whole_node_dies(lab):
    job = lab.job("tcp", 2, THEN_MORE, *ONE_PASS, "--lockstep-timeout", 4)
    await_lines(job, "measured", 2)
    lab.await_results(2)
    job.processes[0].kill()
    resume(lab)
    assert 'kernel "c" on rank 1' in job.processes[1].finish(3, PROMPTLY)
    assert kernels(lab.results(*lab.folder.glob("*.prof-rep"))) == BOTH_FIRST


@simulated_only
def test_a_slow_rank_that_is_no_longer_profiled_is_not_taken_for_dead(lab, communicator):
    output = lab.job(communicator, 2, "@1 cupti-finalize; @1 sleep 4000; collective c; sync", *ONE_PASS).finish(3)
    assert output.count(" ok\n") == 2


@simulated_only
def test_our_exit_status_does_not_make_mpirun_kill_a_rank_that_is_still_running(lab):
    need("mpirun")
    command = [*MPIRUN, "-n", 2, PROF, "--lockstep-kernel-launch", *lab.script("launch k; @0 sleep 3000")]
    output = lab.run(*command, status=3, env={"PROF_SIM_FAULT": "busy"})
    assert output.count(" ok\n") == 2
    assert output.count("timing-only") == 2


def test_the_network_is_cut(lab):
    need_namespaces()
    network = Network(lab.folder)
    try:
        tcp = ["--lockstep-kernel-launch", "--communicator-tcp-hostname", "node1", *SHORT_SILENCE]
        command = [PROF, *tcp, *ONE_PASS, "-o", "report", *lab.script(THEN_MORE)]
        nodes = enumerate(["node1", "node2"])
        job = Job([lab.start(*network.on(n), *command, env=placed(r)) for r, n in nodes], 2)
        await_lines(job, "measured", 2)
        lab.await_results(2)
        listening = network.run("node1", "ss --no-header --listening --tcp --numeric").split()
        assert listening[3:] == ["10.77.0.1:49217", "0.0.0.0:*"]
        network.run("node2", "ip link set eth0 down")
        resume(lab)
        output = finish_degraded(job)
    finally:
        network.close()
    assert "The prof of rank 1 on node2 has been silent" in output
    assert "Rank 1 on node2 has lost the head on node1" in output
    results = lab.results("report.prof-rep", "report.rank1.prof-rep")
    assert summary(results, "rank", "kernel") == [(0, "first"), (0, "c"), (1, "first"), (1, "c")]


@simulated_only
def test_a_job_that_is_suspended_and_resumed_loses_nobody(lab, communicator):
    job = lab.job(communicator, 2, THEN_MORE, *ONE_PASS, "--communicator-timeout", 2)
    await_lines(job, "measured", 2)
    for process in job.processes:
        os.killpg(process.popen.pid, signal.SIGSTOP)
    time.sleep(4)
    for process in job.processes:
        os.killpg(process.popen.pid, signal.SIGCONT)
    resume(lab)
    job.succeed()


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to prof", "to all"])
def test_an_interrupt_leaves_a_report_and_nothing_else(lab, communicator, blow, send):
    job = lab.job(communicator, 2, f"{FIRST}; say measured; @1 sleep 50000; collective c; sync", *ONE_PASS)
    await_lines(job, "measured", 2)
    for process in job.processes:
        send(process.popen.pid, blow)
    job.finish(128 + blow, PROMPTLY)
    job.assert_nothing_left()
    assert set(BOTH_FIRST) <= set(kernels(lab.results(*lab.folder.glob("*.prof-rep"))))


def test_kill_fires_when_the_whole_group_is_complete(lab, communicator):
    job = lab.job(communicator, 2, "repeat 1000000; nccl-allreduce 8; sync; done", "-c", 1, "--kill", "yes")
    assert "==ERROR==" not in job.finish(0, PROMPTLY)
    job.assert_nothing_left()
    assert summary(lab.results(), "rank", "status") == [(0, "complete"), (1, "complete")]


def test_kill_does_not_wait_for_ever_for_a_rank_that_selects_nothing(lab, communicator):
    options = ["-c", 1, "--kill", "yes", "--lockstep-timeout", 3, *ONE_PASS]
    job = lab.job(communicator, 2, "@0 launch k; sleep 50000", *options)
    job.finish(0, PROMPTLY)
    assert kernels(lab.results()) == [(0, "k")]


def test_an_interrupt_ends_a_job_in_the_background_of_a_script(lab):
    ignoring = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    process = lab.start(*ignoring, PROF, *lab.script("launch k; say running; sleep 50000"))
    process.wait_for("running")
    process.popen.send_signal(signal.SIGINT)
    process.finish(128 + signal.SIGTERM, 20)
