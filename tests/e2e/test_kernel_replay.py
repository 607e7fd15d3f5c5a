"""Tests kernel replay, and how auto chooses it. scenario checks that every kernel had its effect exactly once."""

import os
import re
import signal

import pytest
from harness import (
    ALL_REDUCE,
    DURATION,
    ONE_PASS,
    PASSES,
    assert_in_lockstep,
    assert_measured,
    launches_for,
    simulated_only,
    summary,
    wait_until,
)

KERNEL = ["--replay-mode", "kernel"]


def modes(results):
    return summary(results, "kernel", "status", "replay_mode")


@pytest.mark.quick
def test_each_launch_gets_all_its_passes_by_default(lab):
    assert "scenario: rank 0 ok" in lab.profile("launch a 3; launch a 3; launch b 5")
    results = lab.results()
    assert modes(results) == [(name, "complete", "kernel") for name in "aab"]
    for index, result in enumerate(results):
        assert result["replay_reason"] == "its memory could be saved"
        assert sorted(summary(result["launches"], "launch", "pass")) == [(index, number) for number in range(PASSES)]
        assert all(launch["duration_ns"] > 0 for launch in result["launches"])
        assert_measured(result)


@simulated_only
def test_one_profiler_object_serves_all_replays(lab):
    lab.profile("repeat 5; launch a; done", env={"PROF_SIM_LOG": "calls"})
    assert (lab.folder / "calls").read_text().split() == ["enable"] + ["start"] * 5 * PASSES


@pytest.mark.parametrize("shared", [False, True])
def test_a_collective_that_is_launched_once(lab, communicator, shared):
    lab.job(communicator, 2, "collective c", env=lab.shared_gpu() if shared else None).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], "c")
    assert set(summary(results, "replay_mode", "duration_includes_launch_overhead")) == {("kernel", False)}


def test_one_pass_on_a_shared_gpu_is_replayed_for_the_other_rank(lab):
    lab.job("shmem", 2, "collective c; launch a", *ONE_PASS, env=lab.shared_gpu()).succeed()
    assert modes(lab.results()) == [("c", "complete", "kernel"), ("a", "complete", "kernel")] * 2


def test_ranks_that_collect_nothing_replay_too(lab, communicator):
    lab.job(communicator, 3, "collective c; collective c", "--ranks", 1, "-c", "all").succeed()
    assert_in_lockstep(lab.results(), [1], "c", count=2)


@pytest.mark.quick
def test_groups_that_share_no_memory_replay_apart(lab):
    lab.job("shmem", 4, "collective c 0,1; collective d 2,3").succeed()
    assert modes(lab.results()) == [(name, "complete", "kernel") for name in "ccdd"]


def test_a_sharer_that_is_not_held_rules_it_out(lab):
    output = lab.job("shmem", 3, "collective c 0,1; collective other", "-k", "c", *KERNEL).succeed()
    assert re.search(r'"c" falls back from kernel replay to spread: .* not held at the same gate', output)
    assert modes(lab.results()) == [("c", "partial", "spread")] * 2


def test_nccl_falls_back_and_says_why(lab, communicator):
    script = f"repeat {launches_for(2)}; nccl-allreduce 64; done"
    output = lab.job(communicator, 2, script, "-c", 1, *KERNEL).succeed()
    assert output.count("falls back from kernel replay to spread: NCCL's kernels") == 1
    assert_in_lockstep(lab.results(), [0, 1], ALL_REDUCE)
    assert all(r["replay_mode"] == "spread" and "NCCL" in r["replay_reason"] for r in lab.results())


@simulated_only
def test_all_fall_back_if_one_rank_cannot_save(lab, communicator):
    fault = ["sh", "-c", '[ "$RANK" = 1 ] && export PROF_SIM_FAULT=no-save; exec "$@"', "sh"]
    output = lab.job(communicator, 2, f"repeat {PASSES}; collective c; done", "-c", 1, *KERNEL, prefix=fault).succeed()
    assert "falls back from kernel replay to spread: on rank 1, its memory could not be saved" in output
    assert modes(lab.results()) == [("c", "complete", "spread")] * 2


@simulated_only
def test_with_no_room_on_the_gpu_the_copy_goes_to_the_host(lab):
    assert "ok" in lab.profile("launch a; launch-odd aliased b; launch a", env={"PROF_SIM_FAULT": "full"})
    assert modes(lab.results()) == [(name, "complete", "kernel") for name in "aba"]


def test_unusual_launches_and_memory(lab):
    ways = ["cooperative", "cluster", "per-thread", "aliased", "pool", "context"]
    script = "; ".join(f"launch-odd {way} k{index}" for index, way in enumerate(ways)) + "; launch last"
    assert "scenario: rank 0 ok" in lab.profile(script)
    results = lab.results()
    assert summary(results, "status", "replay_mode") == [("complete", "kernel")] * 7
    assert [result["metrics"]["launch__cluster_size"] for result in results] == [0, 2, 0, 0, 0, 0, 0]
    assert results[5]["context"] != results[6]["context"] == results[0]["context"]


@pytest.mark.parametrize("memory", ["pinned", "network", pytest.param("multicast", marks=simulated_only)])
def test_memory_that_others_can_write_is_never_restored(lab, memory):
    output = lab.profile(
        f"launch before; repeat {PASSES + 1}; launch-odd {memory} a; done; launch after", "-c", 2, *KERNEL
    )
    assert "scenario: rank 0 ok" in output
    assert re.search(r'"a" falls back .*(can also write|multicast)', output)
    assert modes(lab.results()) == [("before", "complete", "kernel"), ("a", "complete", "spread")]
    assert_measured(lab.results()[1])


def test_managed_memory_is_replayed_only_on_request(lab):
    assert "managed memory" in lab.profile("launch-odd managed a")
    assert modes(lab.results()) == [("a", "partial", "spread")]
    assert "scenario: rank 0 ok" in lab.profile("launch-odd managed a", *KERNEL)
    assert modes(lab.results()) == [("a", "complete", "kernel")]


def test_other_threads_wait_for_a_replay(lab):
    assert "ok" in lab.profile("parallel 3; repeat 2; launch a; repeat 50; launch other; done; done; done", "-k", "a")
    assert modes(lab.results()) == [("a", "complete", "kernel")] * 6


@pytest.mark.bulk
@simulated_only
def test_a_long_run_with_no_count_turns_to_batches(lab):
    lab.profile(f"repeat {64 + 2 * PASSES}; launch a; done; launch new")
    results = lab.results()
    assert modes(results[63:]) == [("a", "complete", "kernel")] + [("a", "complete", "spread")] * 2 + [
        ("new", "complete", "kernel")
    ]
    assert "batches are cheaper" in results[64]["replay_reason"]


def test_flushing_adds_nothing_to_the_counts(lab):
    counts = []
    for options in (["--cache-control", "none"], ["--cache-control", "all", "--replay-mode", "spread"], []):
        lab.profile(
            "repeat 3; launch a 7; launch b; done", "-c", 1, "--metrics", f"{DURATION},sm__ctas_launched.sum", *options
        )
        counts.append(lab.results()[0]["metrics"]["sm__ctas_launched.sum"])
    assert counts == [7, 7, 7]


@simulated_only
def test_a_rank_that_dies_during_a_replay_ends_the_job(lab):
    job = lab.job("tcp", 2, "repeat 100000; collective c; done", *KERNEL, "-c", "all")
    lab.await_results(2)
    victim = job.processes[1]
    os.kill(int(re.search(r"Connected to process (\d+)", victim.output)[1]), signal.SIGKILL)
    wait_until(lambda: all(process.popen.poll() is not None for process in job.processes), "the job to end", 30)
    assert "Rank 1" in job.processes[0].finish(3)
    assert "complete" in {result["status"] for result in lab.results()}
