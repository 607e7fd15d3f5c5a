"""A naive profiler would hang these legal programs. Each has to finish, with correct results and no timeout."""

import pytest
from harness import (
    ALL_REDUCE,
    MPIRUN,
    ONE_PASS,
    PASSES,
    PROF,
    SCENARIO,
    SPREAD,
    Job,
    assert_in_lockstep,
    launches_for,
    need,
    placed,
    simulated_only,
    summary,
)

TWICE = launches_for(2)
NCCL = ["-k", "regex:nccl"]
# A gate that had to wait this long would fail the test.
STRICT = ["--lockstep-timeout", 20]


def of(results, kernel):
    return [result for result in results if result["kernel"] == kernel]


def test_extra_unselected_kernels_and_uneven_warm_ups(lab, communicator):
    warm_up = "push warm; @0 repeat 7; launch k; done; @1 launch k; pop"
    script = f"{warm_up}; repeat {TWICE}; @1 launch extra; launch k; collective c; done"
    lab.job(
        communicator, 2, script, *STRICT, *SPREAD, "-k", "regex:^[kc]$", "--nvtx", "--nvtx-exclude", "warm/"
    ).succeed()
    for kernel in "kc":
        assert_in_lockstep(of(lab.results(), kernel), [0, 1], kernel)


@pytest.mark.quick
def test_uneven_warm_ups_of_a_selected_kernel(lab, communicator):
    script = f"@0 repeat 3; launch k; done; repeat {3 * TWICE}; launch k; nccl-allreduce 8; sync; done"
    lab.job(communicator, 2, script, *STRICT).succeed()
    assert {(r["rank"], r["kernel"]) for r in lab.results() if r["status"] == "complete"} == {
        (rank, kernel) for rank in (0, 1) for kernel in ("k", ALL_REDUCE)
    }


def test_ranks_that_spend_their_count_on_different_kernels(lab, communicator):
    script = "@0 launch only0; repeat 3; collective c; sync; done"
    lab.job(communicator, 2, script, *STRICT, *ONE_PASS, "-c", 1).succeed()
    assert summary(lab.results(), "rank", "kernel", "status") == [(0, "only0", "complete"), (1, "c", "complete")]


@pytest.mark.parametrize(
    ("command", "kernel"),
    [
        ("nccl-allreduce 8 1,3", ALL_REDUCE),
        ("nccl-exchange 8 1,3", "ncclDevKernel_SendRecv"),
        ("collective pair 1,3", "pair"),
    ],
)
def test_two_of_four_ranks_communicate_while_the_others_wait(lab, communicator, command, kernel):
    script = f"repeat 0; nccl-allreduce 8 0,2; done; repeat {TWICE}; {command}; done; collective barrier; sync"
    lab.job(communicator, 4, script, *STRICT, "-k", kernel).succeed()
    assert_in_lockstep(lab.results(), [1, 3], kernel)


@pytest.mark.parametrize("shared", [False, True])
def test_pipeline_stages_run_different_kernels_under_one_filter(lab, communicator, shared):
    env = lab.shared_gpu() if shared else {}
    step = "@0 launch stage0; collective handover; sync; @1 launch stage1; collective handover; sync"
    lab.job(
        communicator, 2, f"repeat 6; {step}; done", *STRICT, *ONE_PASS, "-k", "regex:stage", "-c", 1, env=env
    ).succeed()
    assert summary(lab.results(), "rank", "kernel", "status") == [(0, "stage0", "complete"), (1, "stage1", "complete")]


def test_local_kernels_in_opposite_orders(lab, communicator):
    script = f"repeat {PASSES}; @0 launch a; launch b; @1 launch a; done"
    lab.job(communicator, 2, script, *STRICT, "--metrics", "launch__grid_size", "-c", 2).succeed()
    assert summary(lab.results(), "rank", "kernel") == [(0, "a"), (0, "b"), (1, "b"), (1, "a")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("collective a 0,1", "collective b 0,1"),
        ("nccl-allreduce 8 0,1", "nccl-allreduce 8 0,1,2"),
        ("nccl-exchange 8 0,1", "nccl-exchange 8 0,2"),
    ],
)
def test_collectives_in_opposite_orders_on_two_streams(lab, communicator, first, second):
    step = f"stream one; @0 {first}; stream two; {second}; stream one; @1 {first}; sync"
    lab.job(communicator, 3, f"repeat 3; {step}; done", *STRICT).succeed()
    assert {result["rank"] for result in lab.results()} >= {0, 1}


@pytest.mark.quick
def test_a_ring_with_transfers_in_flight_both_ways(lab, communicator):
    links = ["0,1", "1,2", "0,2"]
    forward = "; ".join(f"stream right; @{rank} nccl-exchange 8 {links[rank]}" for rank in range(3))
    backward = "; ".join(f"stream left; @{rank} nccl-exchange 8 {links[rank - 1]}" for rank in range(3))
    lab.job(communicator, 3, f"repeat 4; {forward}; {backward}; sync; done", *STRICT, *NCCL).succeed()
    assert {result["rank"] for result in lab.results()} == {0, 1, 2}


def test_a_local_kernel_beside_a_collective_in_flight(lab, communicator):
    """Rank 0's collective ends only after rank 1 has seen rank 0 get past the selected kernel."""
    overlap = (
        "stream comm; @0 collective slow; stream compute; launch k; collective passed; "
        "@1 sync; stream comm; @1 collective slow; sync; stream compute"
    )
    script = f"repeat 3; {overlap}; done; repeat {TWICE + PASSES}; launch k; sync; done"
    lab.job(communicator, 2, script, *STRICT, "-k", "k", "-c", 1).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], "k")
    assert results[0]["launches"][0]["launch"] >= 3


def test_a_wait_that_the_peer_can_only_end_later(lab):
    """With no gate, the launch must not block: rank 1 joins in only after rank 0's next launch."""
    script = lab.script("stream a; @0 collective first; stream b; collective second; @1 sync; @1 collective first")
    profiled = lab.start(PROF, "-k", "first", "-o", "report", *script, env=placed(0))
    Job([profiled, lab.start(*script, env=placed(1))], 2).succeed()
    assert summary(lab.results(), "status", "passes_done", "note") == [("partial", 0, "other kernels ran beside it")]


def test_several_threads_launch_at_once(lab, communicator):
    script = f"parallel 4; repeat {PASSES}; launch k 3; launch other 9; done; done"
    lab.job(communicator, 2, script, *STRICT, "-k", "k", "--metrics", "sm__ctas_launched.sum").succeed()
    counts = [r["metrics"]["sm__ctas_launched.sum"] for r in lab.results() if r["status"] == "complete"]
    assert counts
    assert set(counts) == {3}


@simulated_only
def test_one_thread_launches_dependent_kernels_on_two_devices(lab):
    script = f"repeat {PASSES}; two-devices both; done"
    lab.profile(script, "--communicator", "shmem", *STRICT, env={"PROF_SIM_DEVICES": "2"})
    assert summary(lab.results(), "device", "status") == [(0, "complete"), (1, "complete")]


def test_prof_above_mpirun_with_no_communicator(lab):
    need("mpirun")
    script = lab.script(f"repeat {4 * TWICE}; nccl-allreduce 8; sync; done")
    Job([lab.start(PROF, "-o", "report", "-c", 1, *MPIRUN, "-n", 2, *script)], 2).succeed()
    assert summary(lab.results(), "rank", "status", "gate") == [(0, "complete", None), (1, "complete", None)]


def test_prof_above_env(lab):
    lab.run(PROF, *ONE_PASS, "-o", "report", "--", "env", "A=1", *lab.script("launch k"))
    assert summary(lab.results(), "status") == [("complete",)]


def test_forked_workers_and_child_programs_are_not_ranks(lab, communicator):
    children = "fork; run sh -c 'test -z \"${CUDA_LAUNCH_BLOCKING+set}\"'; run c++ --version"
    output = lab.job(
        communicator, 2, f"{children}; repeat {TWICE}; nccl-allreduce 8; done; {children}", *STRICT
    ).succeed()
    assert output.count("Connected to process") == 2
    results = lab.results()
    assert_in_lockstep(results, [0, 1], ALL_REDUCE)
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@simulated_only
def test_a_child_that_uses_cuda_is_measured_but_not_gated(lab, communicator):
    child = lab.script("launch helper", "child.txt")[1]
    output = lab.job(communicator, 2, f"@1 run {SCENARIO} {child}; collective c", *STRICT, *ONE_PASS).finish()
    assert output.count(" ok\n") == 3
    assert sorted((r["rank"], r["kernel"], r["gate"] is None) for r in lab.results()) == [
        (0, "c", False),
        (1, "c", False),
        (1, "helper", True),
    ]


@pytest.mark.parametrize("env", [{}, {"CUDA_LAUNCH_BLOCKING": "0"}])
def test_nccl_starts_before_the_first_context(lab, communicator, env):
    """If the driver saw CUDA_LAUNCH_BLOCKING too, the crossed collectives would hang."""
    crossed = "stream a; @0 collective x; stream b; collective y; stream a; @1 collective x; sync"
    lab.job(communicator, 2, f"nccl-first; {crossed}; repeat {TWICE}; nccl-allreduce 8; done", *NCCL, env=env).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], ALL_REDUCE)
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@pytest.mark.parametrize("env", [{}, {"NCCL_PROFILER_PLUGIN": "none"}], ids=["plugin", "no-plugin"])
def test_non_blocking_communicators(lab, communicator, env):
    script = f"nccl-nonblocking; repeat {TWICE}; nccl-allreduce 8; sync; done"
    lab.job(communicator, 2, script, *STRICT, env=env).succeed()
    assert_in_lockstep(lab.results(), [0, 1], ALL_REDUCE)


@pytest.mark.parametrize("env", [{}, {"NCCL_PROFILER_PLUGIN": "none"}], ids=["plugin", "no-plugin"])
def test_a_communicator_made_in_a_group_does_not_time_out_on_other_ranks(lab, env):
    script = "nccl-init-in-group; collective start; sync; nccl-allreduce 8 0,1; sync; @2 sleep 5000"
    lab.job("shmem", 3, script, *NCCL, *ONE_PASS, "--ranks", "0", "--lockstep-timeout", "4", env=env).succeed()
    assert summary(lab.results(), "kernel", "status") == [(ALL_REDUCE, "complete")]
