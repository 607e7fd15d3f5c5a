"""Tests lockstep with no filter and no count, on the scenario twins of the real jobs."""

import collections
import re
import sqlite3

import pytest
from harness import DURATION, ONE_PASS, PASSES, PROF, ROOT, SPREAD, launches_for, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

ONCE = "Each distinct piece of work gets one result on each rank, and then runs free."


def twin(lab, name, ranks, *options):
    """Runs a copy of the script, because ranks with no launcher find each other by their script's folder."""
    return lab.job("tcp", ranks, (ROOT / f"examples/{name}.scenario").read_text(), *options).succeed()


def covered(results, rank):
    """Counts, for each kernel, the launches that its complete results stand for."""
    counts = collections.Counter()
    for result in results:
        if (result["rank"], result["status"]) == (rank, "complete"):
            counts[result["kernel"]] += result["stands_for"]
    return counts


@pytest.mark.quick
def test_each_piece_of_work_gets_one_result_that_counts_its_launches(lab, communicator):
    steps = launches_for(2) + 30
    script = f"launch init; repeat {steps}; spin gemm 100; spin gemm 300; nccl-allreduce 4096; sync; done"
    output = lab.job(communicator, 2, script).succeed()
    assert output.count(ONCE) == 1
    assert f"a step of 3 selected launches. Complete results stand for {2 + 6 * steps} of the {2 + 6 * steps}" in output
    results = lab.results()
    assert summary(results, "status") == [("complete",)] * 8
    for rank in (0, 1):
        assert sorted(result["stands_for"] for result in results if result["rank"] == rank) == [1, steps, steps, steps]
    assert f"It stands for {steps} launches of this work." in lab.run(PROF, "--import", "report")
    heading, *rows = lab.table("--print-summary", "per-kernel")
    assert {row[heading.index("Invocations")] for row in rows if "gemm" in row} == {str(2 * steps)}
    heading, *rows = lab.table("--page", "kernels")
    [gemm] = [dict(zip(heading, row, strict=True)) for row in rows if row[0] == "gemm"]
    assert (float(gemm["Calls"]), gemm["Per Step"], gemm["Results"]) == (pytest.approx(2, rel=0.02), "yes", "4")


@simulated_only
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("spin gemm 20; sync; repeat 50; spin gemm 100; spin gemm 900; sync; done", {20: 1, 100: 50, 900: 50}),
        ("spin gemm 20; repeat 100; spin gemm 900; done", {20: 1, 900: 100}),
        ("repeat 100; spin gemm 20; done; repeat 100; spin gemm 900; done", {20: 100, 900: 100}),
        (
            "; ".join(f"spin gemm {length}" for length in range(500, 1000, 100)) + "; repeat 100; spin gemm 50; done",
            {500: 1, 600: 1, 700: 1, 800: 1, 900: 1, 50: 100},
        ),
        ("repeat 50; spin gemm 50; sync; done; spin gemm 900; sync; exit 0", {50: 50, 900: 1}),
    ],
)
def test_a_warm_up_with_other_arguments_stands_for_no_later_launch(lab, script, expected):
    lab.job("shmem", 1, script).finish(3 if "exit" in script else 0)
    assert {result["metrics"][DURATION] / 1000: result["stands_for"] for result in lab.results()} == expected


@simulated_only
def test_a_result_says_when_its_launches_differ_in_an_argument(lab):
    lab.job("shmem", 1, "; ".join(f"spin attention {100 + step}; sync" for step in range(60))).succeed()
    *first, rest = lab.results()
    assert summary(first, "stands_for", "note") == [(1, None)] * 4
    assert (rest["status"], rest["stands_for"]) == ("complete", 56)
    assert "differ in an integer argument" in rest["note"]


@simulated_only
def test_a_step_number_that_restarts_in_each_epoch_is_a_counter(lab):
    epoch = "; ".join(f"push 'step {step}'; launch mm; nccl-allreduce 4096; sync; pop" for step in range(20))
    lab.job("shmem", 2, f"repeat 3; {epoch}; done").succeed()
    assert summary(lab.results(), "status", "stands_for") == [("complete", 60)] * 4


@simulated_only
def test_work_that_has_its_result_is_no_longer_held(lab):
    output = lab.job("shmem", 2, "repeat 2000; launch k; nccl-allreduce 64; done").succeed()
    assert "Only the launches before each piece of work had its result were gated and judged." in output
    assert summary(lab.results(), "stands_for") == [(2000,)] * 4
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        assert report.execute("SELECT count(DISTINCT meeting) FROM arrivals").fetchone()[0] < 50


@simulated_only
def test_new_work_after_a_free_run_meets_at_one_gate(lab):
    script = f"repeat 500; nccl-allreduce 64; done; repeat {PASSES}; nccl-allreduce 128; done"
    assert "==WARNING==" not in lab.job("tcp", 2, script).succeed()
    assert summary(lab.results(), "gate", "status", "duration_includes_launch_overhead") == 2 * [
        (gate, "complete", False) for gate in (0, 1)
    ]


@simulated_only
@pytest.mark.parametrize(("options", "count"), [(["-c", "all"], 3), (ONE_PASS, 3), (["-c", 2], 2), ([], 1)])
def test_other_runs_keep_a_result_for_every_launch(lab, options, count):
    output = lab.job("shmem", 2, "repeat 3; launch k; done", *options).succeed()
    assert summary(lab.results(), "rank") == [(0,)] * count + [(1,)] * count
    assert (ONCE in output) == (count == 1)


@simulated_only
@pytest.mark.bulk
def test_ranks_that_share_a_gpu_hand_it_over_once_and_batch_the_step(lab):
    step = "; ".join(f"launch k{index % 7} {index + 1}; launch norm" for index in range(40))
    log = lab.folder / "calls"
    script = f"repeat {2 * PASSES + 10}; {step}; nccl-allreduce 64; sync; done"
    lab.job("shmem", 2, script, *SPREAD, env={**lab.shared_gpu(), "PROF_SIM_LOG": str(log)}).succeed()
    results = lab.results()
    assert summary(results, "status") == [("complete",)] * 2 * 81
    passes = 2 * 81 * PASSES
    # Until the step is known, each recurrence of `norm` ends a batch.
    assert log.read_text().split().count("start") < passes / 2


@simulated_only
def test_the_llama_has_each_gemm_and_collective_and_its_slow_loader_is_named(lab):
    output = twin(lab, "llama", 2)
    results = lab.results()
    for rank in (0, 1):
        counts = covered(results, rank)
        assert counts["gemm"] == 30 * 9
        assert counts["ncclDevKernel_AllReduce_Sum_f32_RING_LL"] == 30 * 5
    assert {result["metrics"][DURATION] for result in results if result["kernel"] == "gemm"} == {29e3, 65e3, 101e3}
    assert not any(result["flagged_metrics"] for result in results)
    assert re.search(r"Verdict: Rank 1 on \S+ arrives \S+ ms late", output)


@simulated_only
def test_the_stencil_completes_its_exchange_on_every_rank(lab):
    twin(lab, "stencil", 4)
    for rank in range(4):
        assert covered(lab.results(), rank) == {"initialise": 1, "diffuse": 200, "ncclDevKernel_SendRecv": 200}


@simulated_only
def test_the_decode_loop_has_every_node_of_its_graph(lab):
    twin(lab, "decode", 2)
    nodes = [result for result in lab.results() if result["rank"] == 0]
    assert covered(nodes, 0)["argmax"] == 64
    assert covered(nodes, 0)["ncclDevKernel_AllReduce_Sum_f32_RING_LL"] >= 64 * 8


@simulated_only
@pytest.mark.parametrize(("name", "ranks"), [("llama", 2), ("decode", 2), ("stencil", 4)])
def test_the_readmes_command_completes_on_every_rank(lab, name, ranks):
    twin(lab, name, ranks, "-k", "regex:nccl", "-c", 1)
    assert summary(lab.results(), "rank", "status") == [(rank, "complete") for rank in range(ranks)]


@simulated_only
def test_a_long_run_shows_its_progress(lab):
    output = lab.profile("repeat 130; launch k; sleep 100; done", *SPREAD, "-c", 100)
    assert re.search(r"Progress after 1\d s: \d+ results complete, \d under way. At this pace, about \d+ s of", output)
    assert "To select less, give -k, -c" in output
