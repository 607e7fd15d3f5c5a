"""Tests the hard cases with real NCCL in place of scenario's stand-in. These run only from scripts/gpu-test."""

import sqlite3

import pytest
from harness import ALL_REDUCE, BIN, ONE_PASS, assert_in_lockstep, summary

BYTES = 4 * 4096


def run_case(lab, name, *options, env=None, ranks=2):
    output = lab.launch("tcp", ranks, [BIN / "nccl-cases", name], "-c", 1, *options, env=env).finish()
    assert output.count(" ok\n") == ranks
    assert "==ERROR==" not in output
    return lab.results()


@pytest.mark.parametrize(("name", "kernel"), [("plain", ALL_REDUCE), ("exchange", "ncclDevKernel_SendRecv")])
def test_nccl_that_starts_before_cuda_gets_exact_durations(lab, name, kernel):
    results = run_case(lab, name, "-k", "regex:nccl")
    assert_in_lockstep(results, [0, 1], kernel)
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@pytest.mark.parametrize(("algorithm", "protocol"), [("Ring", "Simple"), ("Tree", "LL")])
def test_the_algorithm_and_protocol_are_those_that_nccl_was_told_to_use(lab, algorithm, protocol):
    results = run_case(
        lab, "plain", "-k", "regex:nccl", *ONE_PASS, env={"NCCL_ALGO": algorithm, "NCCL_PROTO": protocol}
    )
    labels = summary([result["collective"] for result in results], "bytes", "algorithm", "protocol")
    assert labels == [(BYTES, algorithm.upper(), protocol.upper())] * 2


def test_a_non_blocking_communicator(lab):
    results = run_case(lab, "plain", "-k", "regex:nccl", env={"NCCL_COMM_BLOCKING": "0"})
    assert_in_lockstep(results, [0, 1], ALL_REDUCE)
    labels = summary([result["collective"] for result in results], "operation", "bytes", "ranks")
    assert labels == [("allreduce", BYTES, 2)] * 2


@pytest.mark.quick
def test_a_local_kernel_beside_an_all_reduce_in_flight(lab):
    results = run_case(lab, "overlap", "-k", "add")
    assert summary(results, "rank", "status") == [(0, "complete"), (1, "complete")]
    assert 1 not in [launch["launch"] for launch in results[0]["launches"]]


def test_a_rank_dies(lab):
    job = lab.launch("shmem", 2, [BIN / "nccl-cases", "death"], "-k", "regex:nccl", *ONE_PASS)
    output = job.finish(3, timeout=30)
    print(output)
    assert f'last seen at "{ALL_REDUCE}") was lost' in output
    job.assert_nothing_left()
    assert [result["rank"] for result in lab.results() if result["status"] == "complete"] == [0, 0, 1, 1]


def test_each_half_of_a_split_has_its_own_size_and_gate(lab):
    results = run_case(lab, "split", "-k", "regex:nccl", *ONE_PASS, ranks=4)
    labels = summary([result["collective"] for result in results], "operation", "bytes", "ranks")
    assert labels == [("allgather", 2 * BYTES, 2)] * 4
    for half in (0, 1):
        assert_in_lockstep(results[half::2], [half, half + 2], "ncclDevKernel_AllGather_RING_LL")


def test_a_simulated_group_leaves_no_calls_behind(lab):
    results = run_case(lab, "simulate", "-k", "regex:nccl", *ONE_PASS)
    assert summary([result["collective"] for result in results], "operation", "bytes") == [("allreduce", BYTES)] * 2


def test_an_all_to_all_of_sends_and_receives(lab):
    results = run_case(lab, "alltoall", "--collective", "alltoall", *ONE_PASS)
    assert_in_lockstep(results, [0, 1], "ncclDevKernel_SendRecv")
    for result in results:
        assert summary([result["collective"]], "operation", "bytes") == [("alltoall", 2 * BYTES)]
        assert result["collective"]["bus_bandwidth"] * result["collective"]["transfer_ns"] / 1e9 == pytest.approx(BYTES)


def test_a_trace_labels_the_collectives_of_a_graph(lab):
    assert lab.launch("tcp", 2, [BIN / "nccl-cases", "graph"], "--trace").finish().count(" ok\n") == 2
    query = """SELECT detail, bytes FROM events JOIN event_names ON event_names.id = events.name
    JOIN tracks ON tracks.id = track WHERE rank = 0 AND event_names.name LIKE 'ncclDevKernel%' ORDER BY start_ns"""
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        found = [(detail.partition(",")[0], size) for detail, size in report.execute(query)]
    assert found == [(f"allreduce of {size} bytes on 2 ranks", size) for size in (BYTES, BYTES // 2)] * 20
    query = """SELECT comm_rank, event_calls.number FROM event_calls JOIN events USING (track, sequence)
    JOIN tracks ON tracks.id = track ORDER BY rank, start_ns"""
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        assert report.execute(query).fetchall() == [(rank, number) for rank in (0, 1) for number in range(40)]


def test_with_nvtx_off_the_missing_labels_are_explained(lab):
    options = ["-c", 1, "-k", "regex:nccl", *ONE_PASS]
    output = lab.launch("tcp", 2, [BIN / "nccl-cases", "plain"], *options, env={"NCCL_NVTX_DISABLE": "1"}).finish()
    assert output.count(" ok\n") == 2
    assert "as NCCL's NVTX ranges are off" in output
    assert summary(lab.results(), "kernel", "status", "collective") == [(ALL_REDUCE, "complete", None)] * 2
