"""Tests the hard cases with real NCCL in place of scenario's stand-in. These run only from scripts/gpu-test."""

import pytest
from harness import ALL_REDUCE, BIN, ONE_PASS, assert_in_lockstep, summary


def run_case(lab, name, *options, env=None):
    output = lab.launch("tcp", 2, [BIN / "nccl-cases", name], "-c", 1, *options, env=env).finish()
    assert output.count(" ok\n") == 2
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
    assert labels == [(4 * 4096, algorithm.upper(), protocol.upper())] * 2


def test_a_non_blocking_communicator(lab):
    results = run_case(lab, "plain", "-k", "regex:nccl", env={"NCCL_COMM_BLOCKING": "0"})
    assert_in_lockstep(results, [0, 1], ALL_REDUCE)
    labels = summary([result["collective"] for result in results], "operation", "bytes", "ranks")
    assert labels == [("allreduce", 4 * 4096, 2)] * 2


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
