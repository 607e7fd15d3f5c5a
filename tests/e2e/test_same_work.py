"""Tests which launches carry the passes of one result, and what happens when they disagree."""

import pytest
from harness import ALL_REDUCE, DURATION, PASSES, PROF, SPREAD, launches_for, placed, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

SM_BUSY = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
SM_CLOCK = "gpc__cycles_elapsed.avg.per_second"
GEMMS = "spin gemm 290; spin gemm 650; spin gemm 1010"
LAYERS = "; ".join(f"push layer{number}; launch k; pop" for number in range(1, 5))


def launches(result):
    return [each["launch"] for each in result["launches"]]


def complete(results):
    return [result for result in results if result["status"] == "complete"]


def assert_sound(result, duration_us):
    assert (result["status"], result["flagged_metrics"]) == ("complete", [])
    assert result["metrics"][SM_BUSY] is not None
    assert result["metrics"][DURATION] == pytest.approx(1000 * duration_us, rel=0.1)
    assert result["duration_spread"] < 0.2


@pytest.mark.quick
def test_one_kernel_and_grid_with_three_lengths_is_three_pieces_of_work(lab):
    lab.profile(f"repeat {PASSES + 4}; {GEMMS}; done", *SPREAD, "-c", 3)
    results = sorted(lab.results(), key=lambda result: result["metrics"][DURATION])
    for result, duration_us in zip(results, [290, 650, 1010], strict=True):
        assert_sound(result, duration_us)


def test_the_first_result_is_of_the_first_launchs_work(lab):
    lab.profile(f"repeat {PASSES + 4}; {GEMMS}; done", *SPREAD, "-c", 1)
    (result,) = lab.results()
    assert_sound(result, 290)


@pytest.mark.parametrize("selection", [[], ["-k", "gemm"]])
def test_equal_launches_at_two_places_of_a_step_are_two_pieces_of_work(lab, selection):
    script = f"repeat {3 * PASSES}; launch norm; launch gemm; launch attention; launch gemm; done"
    lab.profile(script, *SPREAD, *selection)
    period = 2 if selection else 4
    later = [r for r in complete(lab.results()) if r["kernel"] == "gemm" and min(launches(r)) >= 2 * period]
    places = [{launch % period for launch in launches(result)} for result in later]
    assert {len(each) for each in places} == {1}
    assert len(set.union(*places)) == 2


@pytest.mark.quick
def test_a_range_around_the_loop_is_no_obstacle(lab):
    script = "push solve; repeat 30; launch k; sync; done; pop"
    lab.profile(script, *SPREAD, "-k", "k", "-c", 1)
    (result,) = lab.results()
    assert (result["status"], launches(result)) == ("complete", list(range(PASSES)))


def test_nor_is_it_with_no_count(lab):
    lab.profile(f"push solve; repeat {2 * PASSES}; launch k; sync; done; pop", *SPREAD)
    assert summary(lab.results(), "status") == [("complete",)] * 2


def test_nor_where_the_loop_never_waits(lab):
    lab.profile("push solve; repeat 30; launch k; done; pop", *SPREAD, "-c", 1)
    assert summary(lab.results(), "status") == [("complete",)]


@pytest.mark.quick
def test_a_warm_up_gives_way_to_a_launch_that_recurs(lab, communicator):
    script = f"repeat 2; nccl-allreduce 4; done; repeat {launches_for(2) + 3}; nccl-allreduce 4096; done"
    output = lab.job(communicator, 2, script, "-k", "regex:nccl", "-c", 1).succeed()
    results = lab.results()
    assert [(r["rank"], r["status"], r["nccl"][0]["bytes"]) for r in results] == [(r, "complete", 4096) for r in (0, 1)]
    assert results[0]["gate"] == results[1]["gate"]
    assert f"this is launch {launches(results[0])[0]} of those selected" in results[0]["note"]
    assert results[0]["note"] in output
    assert "==WARNING==" not in output


def test_a_first_launch_that_recurs_late_keeps_its_result(lab):
    lab.profile(f"repeat {PASSES}; nccl-allreduce 4; repeat 4; nccl-allreduce 4096; done; done", "-c", 1)
    assert [(r["status"], r["nccl"][0]["bytes"], r["note"]) for r in lab.results()] == [("complete", 4, None)]


@pytest.mark.parametrize("pick", [["-s", 1], ["--kernel-id", ":::2"]])
def test_a_launch_that_the_user_picked_is_not_replaced(lab, pick):
    lab.profile("nccl-allreduce 4; nccl-allreduce 8; repeat 30; nccl-allreduce 4096; done", *pick, "-c", 1)
    assert [(r["status"], r["nccl"][0]["bytes"]) for r in lab.results()] == [("partial", 8)]


def test_the_equal_all_reduces_of_one_graph_complete_a_result(lab):
    script = f"graph g; repeat {launches_for(2) + 4}; nccl-allreduce 4096; done; done; graph-launch g"
    lab.job("shmem", 2, script, "-k", "regex:nccl", "-c", 1).succeed()
    assert summary(lab.results(), "rank", "kernel", "status") == [(rank, ALL_REDUCE, "complete") for rank in (0, 1)]


@pytest.mark.quick
def test_a_number_that_comes_round_is_a_name(lab):
    script = "; ".join(f"push 'step {step}'; {LAYERS}; pop" for step in range(PASSES + 2))
    lab.profile(script, *SPREAD, "-c", 4)
    results = lab.results()
    assert sorted((r["nvtx"][-1]["name"], r["status"], {launch % 4 for launch in launches(r)}) for r in results) == [
        (f"layer{index + 1}", "complete", {index}) for index in range(4)
    ]


def test_a_result_that_mixed_the_names_is_measured_again(lab):
    layers = "; ".join(f"push layer{number}; launch k; pop" for number in range(PASSES + 2))
    lab.profile(f"repeat {PASSES + 1}; {layers}; done", *SPREAD, "-c", 1)
    (result,) = lab.results()
    assert (result["nvtx"][0]["name"], {launch % (PASSES + 2) for launch in launches(result)}) == ("layer0", {0})


def test_ranges_that_differ_in_a_number_each_complete(lab):
    script = f"repeat {PASSES + 3}; push phase1; launch a 3; pop; push phase2; launch b 5; pop; done"
    blocks = "sm__ctas_launched.sum"
    options = ["--replay-mode", "range", "--nvtx", "--nvtx-include", "regex:phase./", "-c", 2]
    lab.profile(script, *options, "--set", "basic", "--metrics", blocks)
    assert [(r["kernel"], r["status"], r["metrics"][blocks]) for r in lab.results()] == [
        ("phase1", "complete", 3),
        ("phase2", "complete", 5),
    ]


def with_late_peer(lab, script):
    command = lab.script(script)
    profiled = lab.start(PROF, *SPREAD, "-c", 1, "-o", "report", *command, env=placed(0))
    lab.start(*command, env=placed(1)).finish()
    output = profiled.finish()
    (result,) = lab.results()
    return output, result


@simulated_only
def test_a_pass_that_disagrees_is_taken_again(lab):
    on_time = "repeat {}; collective c; sync; done"
    late = "@1 sleep 300; collective c; sync"
    output, result = with_late_peer(
        lab, "; ".join([on_time.format(2), late, on_time.format(2), late, on_time.format(9)])
    )
    assert_sound(result, 11 + 60)  # An ungated kernel that communicates includes launch overhead.
    assert not {2, 5} & set(launches(result))
    assert output.count('Profiling "c"') == 1


@pytest.mark.quick
def test_a_launch_of_another_length_is_left_out(lab):
    lab.profile(f"spin k 300; spin k 900; repeat {3 * PASSES}; spin k 301; done", *SPREAD, "-c", 1)
    (result,) = lab.results()
    assert_sound(result, 300)


def test_passes_that_never_agree_give_no_combined_value_and_no_advice(lab):
    output = lab.profile("; ".join(f"spin k {100 * 2**power}" for power in range(PASSES)), *SPREAD, "-c", 1)
    assert "The passes of 1 result could not be made to agree" in output
    (result,) = lab.results()
    assert (result["status"], result["metrics"][SM_BUSY]) == ("complete", None)
    assert SM_BUSY in result["flagged_metrics"]
    assert result["metrics"]["sm__cycles_elapsed.sum"] > 0
    assert {advice["rule"] for advice in result["advice"]} <= {"LaunchConfiguration", "TheoreticalOccupancy"}
    page = lab.run(PROF, "--import", "report")
    assert "(!) not measured: it combines passes whose launches did unequal work" in page
    assert "(~)" not in page


def test_a_retake_waits_until_the_ranks_that_share_the_gpu_have_their_first_passes(lab, communicator):
    script = "; ".join(f"spin k {20 + 20 * index}" for index in range(3 * PASSES))
    lab.job(communicator, 3, script, *SPREAD, "-c", 1, env=lab.shared_gpu()).succeed()
    assert summary(lab.results(), "rank", "status") == [(rank, "complete") for rank in range(3)]
    assert all(SM_BUSY in result["flagged_metrics"] for result in lab.results())


@simulated_only  # On a GPU, scenario's all-reduce may end within its time slice. tests/gpu has NCCL's.
def test_a_time_sliced_kernel_has_no_clock_rates(lab):
    script = f"repeat {launches_for(2)}; nccl-allreduce 4096; done"
    lab.job("shmem", 2, script, "-c", 1, env={"PROF_SIM_FAULT": "time-sliced"}).succeed()
    clocks = [result["metrics"][SM_CLOCK] for result in lab.results()]
    assert None in clocks
    assert all(clock is None or clock > 1.5e9 for clock in clocks)
    assert "the GPU ran another process for part of the duration" in lab.run(PROF, "--import", "report")
