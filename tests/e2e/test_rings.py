"""Tests which ranks and launches meet at one gate."""

import sqlite3

import pytest
from harness import ON_GPU, ONE_PASS, PASSES, assert_in_lockstep, launches_for, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

SEND_RECEIVE = "ncclDevKernel_SendRecv"


def assert_exact(results):
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@pytest.mark.quick
def test_a_ring_of_sends_and_receives_is_one_group(lab, communicator):
    output = lab.job(communicator, 4, f"repeat {launches_for(4)}; nccl-ring 4096; done", "-c", 1).succeed()
    assert_in_lockstep(lab.results(), range(4), SEND_RECEIVE)
    assert_exact(lab.results())
    assert "no launch was gated" not in output


@simulated_only
@pytest.mark.parametrize("ranks", [2, 3, 70])
@pytest.mark.parametrize(("command", "kernel"), [("nccl-ring 4096", SEND_RECEIVE), ("ring shift", "shift")])
@pytest.mark.bulk
def test_so_is_a_ring_of_any_size(lab, ranks, command, kernel):
    lab.job("shmem", ranks, f"repeat 2; {command}; done", *ONE_PASS).succeed()
    assert_in_lockstep(lab.results(), range(ranks), kernel, count=2)


@pytest.mark.quick
@pytest.mark.parametrize("mode", ["auto", "spread"])
def test_a_kernel_that_writes_to_the_next_rank_has_the_whole_ring_for_its_group(lab, mode):
    script = f"repeat {launches_for(4)}; ring shift; done"
    output = lab.job("shmem", 4, script, "-c", 1, "--replay-mode", mode).succeed()
    # On a real GPU that the ranks share, a pass takes 3 us, or 3 ms if it has to wait out a peer's time slice.
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        sliced = report.execute("SELECT 1 FROM samples GROUP BY result HAVING max(duration_ns) > 2 * min(duration_ns)")
        unequal = len(sliced.fetchall())
    assert ON_GPU or unequal == 0
    warnings = [line.partition(" result")[0] for line in output.splitlines() if "==WARNING==" in line]
    assert warnings == ([f"==WARNING== The passes of {unequal}"] if unequal else [])
    assert_in_lockstep(lab.results(), range(4), "shift")
    assert_exact(lab.results())
    assert {result["replay_mode"] for result in lab.results()} == {"kernel" if mode == "auto" else "spread"}


@simulated_only
def test_a_ring_and_an_exchange_of_two_of_its_ranks_keep_apart(lab):
    script = f"repeat {PASSES + 2}; nccl-ring 4096; nccl-exchange 64 0,1; done"
    lab.job("shmem", 4, script).succeed()
    results = lab.results()
    assert [(r["rank"], r["nccl"][0]["bytes"], r["status"]) for r in results] == [
        (rank, size, "complete") for rank in range(4) for size in (4096, 64) if size == 4096 or rank < 2
    ]
    assert_exact(results)


@simulated_only
def test_pairs_that_only_look_like_a_ring_are_not_blocked(lab):
    first = "stream a; @0 collective c 0,1; @1 collective c 1,2; @2 collective c 0,2"
    second = "stream b; @0 collective c 0,2; @1 collective c 0,1; @2 collective c 1,2"
    lab.job("shmem", 3, f"{first}; {second}", "-c", 1).succeed()
    assert {result["replay_mode"] for result in lab.results()} == {"spread"}


@pytest.mark.quick
def test_memory_that_nccl_imports_does_not_rule_out_a_local_kernels_replay(lab):
    lab.job("shmem", 2, "nccl-allreduce 64; sync; @0 launch gemm; nccl-allreduce 64", "-k", "gemm").succeed()
    assert summary(lab.results(), "rank", "status", "replay_mode") == [(0, "complete", "kernel")]


@pytest.mark.quick
def test_a_kernel_on_either_side_of_a_collective_gets_its_passes(lab):
    script = f"repeat {max(8, launches_for(2) + 2)}; @0 launch gemm; nccl-allreduce 4096; @1 launch gemm; done"
    lab.job("shmem", 2, script, "-k", "gemm", "-c", 1).succeed()
    assert summary(lab.results(), "rank", "status") == [(0, "complete"), (1, "complete")]


@simulated_only
@pytest.mark.parametrize(
    "earlier", ["repeat 3; @0 launch k; done; @1 launch k", "collective c; @0 sleep 800; @0 launch k"]
)
def test_a_second_program_pairs_its_launches_from_the_start(lab, communicator, earlier):
    first = lab.script(earlier, "first.txt")
    second = lab.script("; ".join(f"launch k {blocks}" for blocks in range(2, 7)), "second.txt")
    both = f"{' '.join(first)} && sleep 0.5 && {' '.join(second)}"
    lab.launch(communicator, 2, ["sh", "-c", both], *ONE_PASS, "-k", "k").finish()
    gates = {}
    for result in lab.results():
        gates.setdefault(result["gate"], []).append(result["grid"][0])
    assert [blocks for blocks in gates.values() if blocks[-1] > 1] == [[blocks] * 2 for blocks in range(2, 7)]


@simulated_only
@pytest.mark.parametrize("skip", ["--launch-skip-before-match", "-s"])
def test_a_rank_that_collects_nothing_is_not_held_at_skipped_launches(lab, skip):
    script = "repeat 20; launch k; done; @1 say passed; repeat 2; launch k; done"
    job = lab.job("shmem", 2, "@0 sleep 700; @0 say awake; " + script, *ONE_PASS, "--ranks", 0, skip, 20)
    output = job.succeed()
    assert output.index("passed") < output.index("awake")
    assert summary(lab.results(), "rank") == [(0,), (0,)]
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        assert report.execute("SELECT rank, count(*) FROM arrivals GROUP BY rank").fetchall() == [(0, 2), (1, 2)]
