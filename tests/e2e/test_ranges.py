"""Tests the modes that give one result for a range. `handshake` makes two kernels that end only if they overlap."""

import pytest
from harness import ONE_PASS, PASSES, assert_in_lockstep, launches_for, simulated_only, summary

BLOCKS = "sm__ctas_launched.sum"
RANGE = ["--replay-mode", "range"]
STEP = ["--nvtx", "--nvtx-include", "regex:step.*/"]


def blocks(lab):
    return [result["metrics"][BLOCKS] for result in lab.results()]


@pytest.mark.parametrize(
    ("begin", "end", "options", "name"),
    [
        ("push step", "pop", STEP, "step"),
        ("start step", "end step", ["--nvtx", "--nvtx-include", "step"], "step"),
        ("profiler-start", "profiler-stop", [], "range"),
    ],
)
def test_overlapping_kernels_give_one_result(lab, begin, end, options, name):
    inside = "launch a 3; push inner; handshake h; pop; sync; launch b 4"
    script = f"launch before 100; {begin}; {inside}; {end}; launch after 100"
    assert "scenario: rank 0 ok" in lab.profile(script, *RANGE, *options, "--metrics", BLOCKS)
    assert summary(lab.results(), "kernel", "workload", "replay_mode", "status") == [
        (name, "range", "range", "complete")
    ]
    assert blocks(lab) == [3 + 2 + 4]


def test_a_collective_beside_other_work_takes_passes_from_recurrences(lab, communicator):
    step = "push step; stream one; nccl-allreduce 64; stream two; launch gemm 5; pop"
    lab.job(communicator, 2, f"repeat {launches_for(2)}; {step}; done", *RANGE, *STEP, "-c", 1).succeed()
    assert_in_lockstep(lab.results(), [0, 1], "step")


def test_counts_and_numbers_in_names(lab):
    script = "; ".join(f"push 'step {number}'; launch a {number}; pop" for number in range(1, 6))
    lab.profile(script, *RANGE, *STEP, "--metrics", BLOCKS, "-s", 1, "-c", 2)
    assert (lab.kernels(), blocks(lab)) == (["step 2", "step 3"], [2, 3])


@pytest.mark.quick
def test_passes_over_other_launches_do_not_mix(lab):
    script = f"push step; launch warm_up 50; launch a 3; pop; repeat {PASSES + 2}; push step; launch a 3; pop; done"
    lab.profile(script, *RANGE, *STEP, "-c", 1, "--set", "basic", "--metrics", BLOCKS)
    assert summary(lab.results(), "status") == [("complete",)]
    assert blocks(lab) == [3]
    assert 0 not in [launch["launch"] for launch in lab.results()[0]["launches"]]


def test_other_threads_and_graphs_count(lab):
    script = "graph g; launch a 2; done; push step; graph-launch g; parallel 2; launch b 5; done; pop"
    lab.profile(script, *RANGE, *STEP, "--metrics", BLOCKS)
    assert blocks(lab) == [12]


def test_a_range_that_does_not_recur_needs_app_range(lab):
    script = "profiler-start; handshake h; launch a 3; profiler-stop"
    assert "--replay-mode app-range" in lab.profile(script, *RANGE)
    assert summary(lab.results(), "status", "passes_done") == [("partial", 1)]
    lab.profile(script, "--replay-mode", "app-range", "--set", "basic", "--metrics", BLOCKS)
    assert summary(lab.results(), "status", "replay_mode") == [("complete", "app-range")]
    assert blocks(lab) == [5]


@simulated_only
def test_app_range_across_ranks(lab, communicator):
    script = "push step; nccl-allreduce 64; stream two; launch gemm; pop"
    lab.job(communicator, 2, script, "--replay-mode", "app-range", *STEP).finish()
    assert_in_lockstep(lab.results(), [0, 1], "step")


def test_the_end_of_the_program_ends_a_range(lab):
    lab.profile("profiler-start; launch a 3", *RANGE, "--metrics", BLOCKS)
    assert blocks(lab) == [3]


def test_a_program_with_no_range_is_told_how_to_make_one(lab):
    output = lab.profile("launch a", *RANGE, *ONE_PASS, "-k", "a")
    assert "A range runs from cudaProfilerStart" in output
    assert "--kernel-name has no effect on a range" in output
