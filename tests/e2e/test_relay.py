"""The ranks of a node speak to the head as one: through a relay, or through the one prof above them."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    ON_GPU,
    ONE_PASS,
    PROF,
    Job,
    assert_in_lockstep,
    free_port,
    pids_named,
    placed,
    simulated_only,
    summary,
    wait_until,
)

WAIT = "until [ -e go ]\ndo sleep 0.05\ndone\n"


def start_paused(lab, ranks, *options):
    """The ranks meet, and meet again once the test has made the file "go"."""
    (lab.folder / "wait").write_text(WAIT)
    port = free_port()
    script = lab.script("collective meet; sync; say met; run timeout 60 sh wait; collective meet")
    peers = [lab.start_peer(rank, ranks, port, "-o", "report", *ONE_PASS, *options, *script) for rank in range(ranks)]
    for peer in peers:
        peer.wait_for("met")
    return Job(peers, ranks), port


def relays(lab):
    return pids_named("prof-relay", lab.folder)


def connections(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(row[1].endswith(f":{port:04X}") and row[3] == "01" for row in rows)


def start_two_nodes(lab, program, *options):
    """Starts two profs, each of which runs two ranks."""
    pair = 'for rank in $0; do RANK=$rank WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 "$@" & done; wait'
    port = free_port()
    arguments = ["-o", "report", *options, "sh", "-c", pair]
    nodes = enumerate(["0 1", "2 3"])
    return Job([lab.start_peer(node, 2, port, *arguments, ranks, *program) for node, ranks in nodes], 4)


@pytest.mark.parametrize("mode", ["spread", "kernel", "application"])
@pytest.mark.parametrize("profs", [4, 2], ids=["relay", "one prof a node"])
def test_ranks_that_speak_as_one_each_get_their_own_result(lab, profs, mode):
    program = lab.script(f"repeat {8 if mode == 'spread' else 1}; collective meet; sync; done")
    # On one GPU, even a single pass takes a turn for each rank.
    options = [*(ONE_PASS if ON_GPU else []), "--replay-mode", mode, "-c", 1]
    job = lab.launch("tcp", 4, program, *options) if profs == 4 else start_two_nodes(lab, program, *options)
    for process in job.processes:
        assert "==WARNING==" not in process.finish()
    results = lab.results()
    assert_in_lockstep(results, range(4), "meet")
    assert {result["replay_mode"] for result in results} == {mode}


@simulated_only
def test_a_node_has_one_connection_and_leaves_nothing_behind(lab):
    job, port = start_paused(lab, 6)
    assert (len(relays(lab)), connections(port)) == (1, 1)
    (lab.folder / "go").touch()
    job.succeed()
    assert_in_lockstep(lab.results(), range(6), "meet", count=2)
    wait_until(lambda: not relays(lab), "the relay to end", timeout=10)


@simulated_only
@pytest.mark.parametrize("last", [1, 2, 3])
def test_the_relay_outlives_whichever_prof_started_it(lab, last):
    (lab.folder / "wait").write_text(WAIT)
    port = free_port()
    script = lab.script(f"collective meet; sync; @0,{last} run timeout 60 sh wait; @0,{last} collective pair 0,{last}")
    peers = [lab.start_peer(rank, 4, port, "-o", "report", *ONE_PASS, *script) for rank in range(4)]
    for rank in {1, 2, 3} - {last}:
        peers[rank].finish()
    (lab.folder / "go").touch()
    Job(peers, 4).succeed()
    assert [result["rank"] for result in lab.results() if result["kernel"] == "pair"] == [0, last]


@simulated_only
def test_a_killed_relay_loses_no_result(lab):
    job, _ = start_paused(lab, 3)
    lab.await_results(3)
    os.kill(*relays(lab), signal.SIGKILL)
    for peer in job.processes[1:]:
        peer.wait_for("or this node's prof-relay")
    (lab.folder / "go").touch()
    assert job.finish(3).count(" ok\n") == 3
    results = lab.results(*lab.folder.glob("report*.prof-rep"))
    assert summary(results, "rank", "status") == [(rank, "complete") for rank in range(3) for _ in range(2)]


@simulated_only
def test_a_frozen_prof_behind_a_relay_is_named_alone(lab):
    job, _ = start_paused(lab, 3, "--communicator-timeout", "5")
    job.processes[2].popen.send_signal(signal.SIGSTOP)
    job.processes[0].wait_for("has been silent")
    assert "The prof of rank 2 on" in job.processes[0].output
    assert "rank 1 on" not in job.processes[0].output + job.processes[1].output


@simulated_only
def test_a_relay_does_not_vouch_for_a_frozen_head(lab):
    job, _ = start_paused(lab, 3, "--communicator-timeout", "3")
    job.processes[0].popen.send_signal(signal.SIGSTOP)
    for peer in job.processes[1:]:
        peer.wait_for("it has been silent for 3 s")


def limited(option):
    return ["sh", "-c", f'ulimit {option} && exec "$@"', "sh", PROF]


@simulated_only
def test_a_head_short_of_descriptors_says_so_before_the_job_starts(lab):
    tcp = ["--lockstep-kernel-launch", "--communicator-tcp-port", free_port(), "touch", "started"]
    nodes = {"LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    head = lab.start(*limited("-n 128"), *tcp, env={**placed(0, 1000), **nodes})
    peer = lab.start(PROF, *tcp, env={**placed(1, 1000), **nodes})
    for output in (head.finish(1), peer.finish(1)):
        assert "file descriptors for this job, and may open 128. Raise the hard limit" in output
    assert not (lab.folder / "started").exists()


@simulated_only
def test_only_prof_gets_more_than_the_soft_limit(lab):
    shmem = ["--communicator", "shmem", "--communicator-shmem-num-peers", 200]
    assert "soft 100\n" in lab.run(*limited("-Sn 100"), *shmem, "sh", "-c", "echo soft $(ulimit -Sn)")
    assert "file descriptors" in lab.run(*limited("-n 100"), *shmem, "true", status=1)
