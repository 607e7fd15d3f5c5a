"""Tests the passes that collect warp samples, executed counts and timelines instead of counters."""

import pytest
from harness import ALL_REDUCE, DURATION, ON_GPU, PROF, SPREAD, launches_for, simulated_only, summary

SAMPLES = "smsp__pcsamp_sample_count"
EXECUTED = "smsp__inst_executed.sum"
SAMPLED = "pmsampling:sm__inst_executed.sum"
INTERVAL = "profiler__pmsampler_interval_time"
ALL = ["--metrics", f"{SAMPLES},{EXECUTED},{SAMPLED},inst_executed"]
PASSES = 4
GRID = 4096 if ON_GPU else 64
WORK = f"launch work {GRID} 256"
STEP = f"profiler-start; {WORK}; launch more {GRID} 256; profiler-stop"


def assert_probed(result, alone=True):
    metrics = result["metrics"]
    instructions = result["instructions"]
    assert result["status"] == "complete"
    assert metrics[SAMPLES] == sum(sum(each["stalls"].values()) for each in instructions) > 0
    assert metrics["inst_executed"] == sum(each["executed"] for each in instructions) > 0
    assert metrics[SAMPLED] == pytest.approx(sum(value for _, _, value in result["timelines"][SAMPLED]))
    if alone:
        assert metrics[SAMPLED] == pytest.approx(metrics[EXECUTED], rel=0.001)
        assert metrics["inst_executed"] == metrics[EXECUTED] * (1 if ON_GPU else 8)


@pytest.mark.parametrize("mode", ["kernel", "spread", "application"])
def test_each_mode_carries_them_for_several_kernels(lab, mode):
    script = f"repeat {PASSES if mode == 'spread' else 1}; {WORK}; launch more {GRID // 2} 256; done"
    assert "ok" in lab.profile(script, "--replay-mode", mode, *ALL)
    results = lab.results()
    assert summary(results, "kernel", "passes_total", "replay_mode") == [(k, PASSES, mode) for k in ("work", "more")]
    for result in results:
        assert_probed(result)
        assert {each["function"] for each in result["instructions"]} == {result["kernel"]}


@pytest.mark.parametrize("mode", ["range", "app-range"])
def test_a_range_has_the_code_of_all_its_kernels(lab, mode):
    assert "ok" in lab.profile(f"repeat {PASSES if mode == 'range' else 1}; {STEP}; done", "--replay-mode", mode, *ALL)
    [result] = lab.results()
    assert_probed(result)
    assert {each["function"] for each in result["instructions"]} == {"work", "more"}


def test_the_nodes_of_a_graph_have_them(lab):
    assert "ok" in lab.profile(f"graph g; {WORK}; done; graph-launch g", *ALL)
    [result] = lab.results()
    assert_probed(result)


@pytest.mark.parametrize("option", ["--graph-profiling=graph", "--replay-mode=range"])
def test_a_graph_that_is_launched_whole_is_never_patched_for_counts(lab, option):
    script = f"graph g; {WORK}; launch more 8; done; repeat 6; profiler-start; graph-launch g; profiler-stop; done"
    output = lab.profile(script, option, "-c", "1", *ALL, "--metrics", "smsp__sass_inst_executed.sum")
    assert "rank 0 ok" in output
    assert "cannot count the instructions of a CUDA graph but by node" in output
    [result] = lab.results()
    metrics = result["metrics"]
    assert metrics["inst_executed"] is None
    assert metrics[SAMPLES] > 0
    assert metrics["smsp__sass_inst_executed.sum"] is None
    assert metrics[EXECUTED] > 0


def test_counts_alone_work_for_one_launch_after_another(lab):
    lab.profile(f"{WORK}; {WORK}; {WORK}", "--metrics", "inst_executed")
    [count] = {result["metrics"]["inst_executed"] for result in lab.results()}
    assert count > 0


def test_ranks_that_wait_for_each_other_have_them(lab, communicator):
    lab.job(communicator, 2, "collective meet", *ALL).succeed()
    results = lab.results()
    assert summary(results, "rank", "replay_mode") == [(0, "kernel"), (1, "kernel")]
    for result in results:
        assert_probed(result, alone=False)
    assert "are waiting, not a memory problem" in lab.run(PROF, "--import", "report", "--page", "source")


@simulated_only
def test_an_nccl_kernel_has_them_on_a_shared_gpu(lab):
    script = f"repeat {3 * launches_for(2, PASSES)}; nccl-allreduce 1024; done"
    lab.job("shmem", 2, script, "-c", "1", *ALL, env=lab.shared_gpu()).succeed()
    results = lab.results()
    assert summary(results, "kernel") == [(ALL_REDUCE,)] * 2
    for result in results:
        assert_probed(result, alone=False)


def test_samples_that_cupti_cannot_place_are_not_shown_as_zero(lab):
    script = f"push in; {WORK}; pop; launch late {GRID} 256; push in; launch late {GRID} 256; pop"
    output = lab.profile(script, "--nvtx", "--nvtx-include", "in/", *ALL)
    assert "select it alone" in output
    first, late = lab.results()
    assert_probed(first)
    assert late["metrics"][SAMPLES] is None
    assert late["metrics"]["inst_executed"] > 0
    assert {each["stalls"] for each in late["instructions"]} == {None}


@pytest.mark.quick
def test_one_pass_gives_a_timeline_at_the_interval_asked_for(lab):
    lab.profile(WORK, "--metrics", SAMPLED, "--pm-sampling-interval", "1000", "--pm-sampling-max-passes", "1")
    [result] = lab.results()
    assert summary([result], "status", "passes_total") == [("complete", 1)]
    points = result["timelines"][SAMPLED]
    assert points[0][0] == 0
    assert [length for _, length, _ in points] == pytest.approx([1000] * len(points), rel=0.05)
    page = lab.run(PROF, "--import", "report", "--print-metric-instances", "values")
    assert page.count("; ") == len(points) - 1
    cell = lab.table("--page", "raw", "--metrics", SAMPLED, "--print-metric-instances", "details")[2][11]
    samples = [sample.split(": ") for sample in cell.partition(" (")[2].removesuffix(")").split("; ")]
    assert [float(start) for start, _ in samples] == pytest.approx([start for start, _, _ in points], abs=1)
    assert [float(value) for _, value in samples] == pytest.approx([value for _, _, value in points], abs=0.01)
    assert "█" in page or "▇" in page


@simulated_only
def test_timelines_take_the_passes_that_they_need_and_may(lab):
    other = "pmsampling:l1tex__t_sectors.sum"
    lab.profile(WORK, "--metrics", f"{SAMPLED},{other}")
    [result] = lab.results()
    assert (result["passes_total"], sorted(result["timelines"])) == (2, [other, SAMPLED])
    output = lab.profile(WORK, "--metrics", f"{SAMPLED},{other}", "--pm-sampling-max-passes", "1", "--page", "raw")
    assert "it does not fit into the passes that --pm-sampling-max-passes allows" in output
    assert list(lab.results()[0]["timelines"]) == [SAMPLED]


@simulated_only
def test_a_launch_too_long_for_the_interval_is_sampled_again_or_says_so(lab):
    twice, slow = "launch k; launch k", {"PROF_SIM_DELAY_US": "60000"}
    options = ["--metrics", SAMPLED, *SPREAD, "-c", "1"]
    lab.profile(twice, *options, env=slow)
    [result] = lab.results()
    assert summary([result], "status", "passes_total") == [("complete", 2)]
    assert result["metrics"][INTERVAL] > 20000
    assert "raise --pm-sampling-interval" in lab.profile(twice, *options, "--pm-sampling-interval=1000", env=slow)
    [result] = lab.results()
    assert result["metrics"][SAMPLED] is None
    assert len(result["timelines"][SAMPLED]) > 8000


@simulated_only
@pytest.mark.parametrize(
    ("fault", "lost", "reason"),
    [
        ("no-sampling", SAMPLES, "cuptiPCSamplingEnable failed"),
        ("overflow", SAMPLES, "overflowed --warp-sampling-buffer-size"),
        ("bad-pass", "lts__t_sectors.sum", "its pass failed"),
    ],
)
@pytest.mark.parametrize("mode", ["kernel", "spread", "application"])
def test_a_pass_that_fails_costs_only_its_own_metrics(lab, fault, lost, reason, mode):
    options = [*ALL, "--metrics", f"{DURATION},lts__t_sectors.sum", "--disable-extra-suffixes", "--page", "raw"]
    options += ["--warp-sampling-interval", "0", "--replay-mode", mode, "-c", "1"]
    assert reason in lab.profile(f"repeat 6; {WORK}; done", *options, env={"PROF_SIM_FAULT": fault})
    [result] = lab.results()
    assert result["status"] == "complete"
    assert result["metrics"][lost] is None
    assert all(result["metrics"][name] > 0 for name in {SAMPLES, EXECUTED, SAMPLED, DURATION} - {lost})


@simulated_only
@pytest.mark.parametrize("mode", ["kernel", "application"])
def test_the_first_pass_may_be_the_one_that_fails(lab, mode):
    options = ["--metrics", f"lts__t_sectors.sum,{EXECUTED}", "--replay-mode", mode]
    assert "A pass gave nothing" in lab.profile(WORK, *options, env={"PROF_SIM_FAULT": "bad-pass"})
    [result] = lab.results()
    assert (result["metrics"]["lts__t_sectors.sum"], result["metrics"][EXECUTED]) == (None, GRID * 8)


@simulated_only
@pytest.mark.parametrize("mode", ["kernel", "spread"])
def test_a_pass_that_cannot_be_read_is_made_again(lab, mode):
    script = "repeat 12; launch gemm; sync; done"
    output = lab.profile(script, "-c", "1", "--replay-mode", mode, env={"PROF_SIM_FAULT": "lost-pass"})
    assert output.count("==WARNING==") == output.count("falls back from kernel replay") == (mode == "kernel")
    [result] = lab.results()
    assert (result["status"], result["not_measured"]) == ("complete", {})


@simulated_only
def test_busy_counters_leave_the_timing(lab):
    assert "the counters are busy" in lab.profile(WORK, *ALL, status=3, env={"PROF_SIM_FAULT": "busy"})
    assert summary(lab.results(), "status") == [("timing-only",)]


@simulated_only
def test_the_watchdog_in_an_instrumented_pass_names_the_section(lab):
    options = ["--set", "basic", "--section", "SourceCounters", *SPREAD, "-c", "1"]
    output = lab.profile(f"repeat 8; {WORK}; done", *options, status=3, env={"PROF_SIM_FAULT": "watchdog"})
    assert '"work" was stopped by the display\'s watchdog' in output
    assert "instruments the kernel and makes it far slower. That pass serves SourceCounters." in output
    [result] = lab.results()
    assert result["status"] == "failed"
    assert result["metrics"][DURATION] > 0
    assert result["metrics"]["inst_executed"] is None
