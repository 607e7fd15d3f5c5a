"""Tests whole workflows with real NCCL and real counters. These run only from scripts/gpu-test."""

import re

import pytest
from harness import (
    ALL_REDUCE,
    BIN,
    DURATION,
    LOADS,
    MPIRUN,
    PROF,
    ROOT,
    STORES,
    WRAPPER,
    assert_in_lockstep,
    assert_measured,
    need,
    summary,
)

EXAMPLE = str(BIN / "allreduce")
TORCHRUN = ["torchrun", "--standalone", "--nproc_per_node=2", str(ROOT / "examples/ddp.py")]


def show(results):
    for result in results:
        print(
            f"rank {result['rank']} gate {result['gate']} {result['kernel']}: {result['status']},",
            f"{result['passes_done']}/{result['passes_total']} passes, {result['metrics'][DURATION]} ns,",
            f"launch overhead included: {result['duration_includes_launch_overhead']}",
        )


def assert_sums_correct(output):
    assert sorted(re.findall(r"allreduce: rank (\d) of 2: 36 sums correct", output)) == ["0", "1"]


def losses(output):
    return sorted(re.findall(r"rank \d step \d+ loss \S+", output))


@pytest.mark.quick
def test_one_prof_for_each_mpi_rank(lab):
    need("mpirun")
    output = lab.run(*MPIRUN, "-n", 2, PROF, "--communicator=tcp", "--lockstep-kernel-launch", "-o", "report", EXAMPLE)
    assert_sums_correct(output)
    results = lab.results()
    show(results)
    assert_in_lockstep(results, [0, 1], ALL_REDUCE, count=len(results) // 2)
    for result in results:
        assert not result["duration_includes_launch_overhead"]
        assert summary(result["nccl"], "operation", "bytes") == [("ncclAllReduce", 1 << 20)]
    # The ranks share the GPU, and an all-reduce of this size cannot end within one time slice on both.
    clocks = [result["metrics"]["gpc__cycles_elapsed.avg.per_second"] for result in results]
    assert None in clocks
    assert all(clock is None or clock > 1.5e9 for clock in clocks)


def test_one_prof_above_torchrun_leaves_the_losses_unchanged(lab):
    need("torchrun")
    bare = losses(lab.run(*TORCHRUN, timeout=240))
    shmem = ["--communicator", "shmem", "--communicator-shmem-num-peers", 2]
    profiled = losses(lab.run(PROF, *shmem, "-f", "-o", "report", "-k", "regex:nccl.*", *TORCHRUN, timeout=240))
    print(f"unprofiled: {bare[-1]}\nprofiled:   {profiled[-1]}")
    assert len(bare) == 48
    assert profiled == bare
    complete = [result for result in lab.results() if result["status"] == "complete"]
    show(complete)
    assert_in_lockstep([r for r in complete if r["gate"] == complete[0]["gate"]], [0, 1], ALL_REDUCE)
    assert not any(result["duration_includes_launch_overhead"] for result in complete)


def test_rank_0_wrapper(lab):
    need("mpirun")
    assert_sums_correct(lab.run(*MPIRUN, "-n", 2, WRAPPER, EXAMPLE))
    results = lab.results()
    show(results)
    assert set(summary(results, "rank", "kernel", "status")) == {(0, ALL_REDUCE, "complete")}
    for result in results:
        assert_measured(result)


def test_nccl_domain_selects_and_gates(lab):
    need("mpirun")
    ranges = ["--nvtx", "--nvtx-include", "NCCL@ncclAllReduce/", "--lockstep-nvtx-include", "regex:NC.*@nccl.*]"]
    assert_sums_correct(lab.run(*MPIRUN, "-n", 2, PROF, *ranges, "-s", 3, "-c", 1, "-o", "report", EXAMPLE))
    assert_in_lockstep(lab.results(), [0, 1], ALL_REDUCE)


@pytest.mark.quick
def test_sector_counts_are_exact_and_durations_match_events(lab):
    program = str(BIN / "known-kernels")
    events = {name: int(time) for name, time in re.findall(r"events (\w+) (\d+) ns", lab.run(program))}
    elements = 1 << 26
    sectors = {
        "add": (2 * elements * 4 // 32, elements * 4 // 32),
        "gather": (elements // 8, elements // 8 * 4 // 32),  # Each load falls in a sector of its own.
        "chain": (0, 128 * 256 * 4 // 32),
    }
    lab.run(
        PROF,
        "--filter-mode",
        "per-launch-config",
        "-c",
        4,
        "--set",
        "basic",
        "--metrics",
        f"{LOADS},{STORES}",
        "-o",
        "report",
        program,
    )
    complete = [result for result in lab.results() if result["status"] == "complete"]
    assert {result["kernel"] for result in complete} == set(sectors)
    for result in complete:
        kernel, metrics = result["kernel"], result["metrics"]
        print(
            f"{kernel}: {metrics[LOADS]} load and {metrics[STORES]} store sectors (by hand: {sectors[kernel]});",
            f"{metrics[DURATION]} ns against {events[kernel]} ns by events",
            f"({100 * (metrics[DURATION] / events[kernel] - 1):+.1f}%)",
        )
        assert (metrics[LOADS], metrics[STORES]) == sectors[kernel]
        if events[kernel] >= 100_000:
            assert metrics[DURATION] == pytest.approx(events[kernel], rel=0.05)
            for launch in result["launches"]:
                assert launch["duration_ns"] == pytest.approx(events[kernel], rel=0.1)
    assert min(events["add"], events["chain"]) >= 100_000
