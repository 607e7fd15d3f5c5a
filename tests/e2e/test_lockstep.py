"""Tests gates, and how ranks take turns at a GPU's counters, over both communicators."""

import re

import pytest
from harness import ALL_REDUCE, ONE_PASS, PASSES, SPREAD, assert_in_lockstep, launches_for, simulated_only, summary


def test_a_peer_memory_kernel_is_measured_on_every_rank(lab, communicator):
    lab.job(communicator, 2, f"repeat {launches_for(2)}; collective fused; done", *SPREAD).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], "fused")
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@simulated_only
def test_the_gate_keeps_a_late_rank_out_of_the_duration(lab, communicator):
    lab.job(communicator, 2, "@1 sleep 1500; collective fused", *ONE_PASS).succeed()
    durations = [result["metrics"]["gpu__time_duration.sum"] for result in lab.results()]
    assert len(durations) == 2
    assert max(durations) < 0.75e9


def test_skip_and_count_are_per_rank(lab, communicator):
    script = f"repeat {2 + launches_for(2) * 3}; nccl-allreduce 64; done"
    lab.job(communicator, 2, script, "-s", 2, "-c", 2).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], ALL_REDUCE, count=2)
    assert results[0]["launches"][0]["launch"] == 2


def test_ranks_that_share_a_gpu_need_ranks_times_passes_launches(lab, communicator):
    lab.job(communicator, 3, f"repeat {3 * PASSES}; nccl-allreduce 64; done", env=lab.shared_gpu()).succeed()
    results = lab.results()
    assert_in_lockstep(results, range(3), ALL_REDUCE)
    assert sorted(launch["launch"] for result in results for launch in result["launches"]) == list(range(3 * PASSES))


@pytest.mark.quick
def test_turns_cover_several_kernels_in_a_step(lab, communicator):
    script = f"repeat {2 * PASSES}; launch a; launch b; launch other; collective c; sync; done"
    lab.job(communicator, 2, script, "-k", "regex:^[abc]$", *SPREAD, env=lab.shared_gpu()).succeed()
    for kernel in "abc":
        assert_in_lockstep([result for result in lab.results() if result["kernel"] == kernel], [0, 1], kernel)


def test_the_shortfall_on_a_shared_gpu_counts_every_turn(lab, communicator):
    output = lab.job(
        communicator, 2, f"repeat {PASSES - 1}; collective c; done", *SPREAD, env=lab.shared_gpu()
    ).succeed()
    assert f'"c" needed {PASSES + 1} more launches' in output
    assert summary(lab.results(), "status", "passes_done") == [("partial", PASSES - 1), ("partial", 0)]


def test_lockstep_nvtx_ranges_narrow_the_gating(lab, communicator):
    script = "push step; repeat 2; launch inside; done; push quiet; launch excluded; pop; pop; launch outside"
    ranges = ["--lockstep-nvtx-include", "step/", "--lockstep-nvtx-exclude", "quiet]"]
    lab.job(communicator, 2, script, *ranges, "--metrics", "launch__grid_size").succeed()
    assert [(result["kernel"], result["gate"] is not None) for result in lab.results()] == 2 * [
        ("inside", True),
        ("inside", True),
        ("excluded", False),
        ("outside", False),
    ]


def test_a_firm_gate_times_out_once_and_names_the_missing_rank(lab, communicator):
    script = "launch warm; repeat 2; @1 sleep 3000; collective fused; sync; done"
    output = lab.job(communicator, 2, script, "--lockstep-timeout", 1.5, *ONE_PASS).finish(status=3)
    assert output.count("ok\n") == 2
    (error,) = re.findall("==ERROR==.*", output)
    assert re.search(r'rank 0 at launch 1 of "fused" timed out after 1.5 s: rank 1 on \S+ is missing', error)
    assert 'last seen at "warm"' in error
    assert "--lockstep-timeout" in error


def test_a_soft_gate_opens_without_error(lab, communicator):
    script = "@0 launch stage0; @0 say passed; @1 sleep 6000; @1 say woke"
    job = lab.job(communicator, 2, script, *ONE_PASS)
    job.processes[0].wait_for("passed")
    assert "woke" not in job.processes[-1].output
    job.succeed()
    assert summary(lab.results(), "rank", "kernel", "status") == [(0, "stage0", "complete")]


def test_the_first_gate_waits_for_a_rank_that_starts_late(lab):
    script = lab.script("launch k")
    late = 'WORLD_SIZE=2 RANK=0 "$@" & sleep 3; WORLD_SIZE=2 RANK=1 "$@"; wait'
    lab.run(lab.env["PROF"], "--communicator", "shmem", "-o", "report", "sh", "-c", late, "sh", *script)
    assert_in_lockstep(lab.results(), [0, 1], "k")


def test_tcp_without_lockstep_merges_the_report_and_gates_nothing(lab):
    script = lab.script("launch k")
    tcp = [lab.env["PROF"], "--communicator", "tcp", "--metrics", "launch__grid_size", "-o", "report", *script]
    env = {"WORLD_SIZE": "2", "MASTER_PORT": str(hash(lab.folder))}
    for process in [lab.start(*tcp, env={**env, "RANK": rank}) for rank in "01"]:
        process.finish()
    assert summary(lab.results(), "rank", "gate") == [(0, None), (1, None)]
