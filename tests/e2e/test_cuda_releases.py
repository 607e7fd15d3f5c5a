"""Tests the choice of CUPTI, the releases of CUDA from 12.6 on, MPS and green contexts."""

import re
import sys

import pytest
from harness import (
    BIN,
    DURATION,
    ON_GPU,
    ONE_PASS,
    PROF,
    ROOT,
    STORES,
    assert_in_lockstep,
    cuda_in_python,
    simulated_only,
    summary,
)

pytestmark = pytest.mark.no_new_threads

SIMULATED_CUPTI = BIN.parent / "lib/sim/libcupti.so.13"
NO_AUTO_RANGES = "cannot measure at a kernel's own edges"
CUDA_12_6 = {"PROF_SIM_DRIVER": "12060", "PROF_SIM_CUPTI": "24"}
CUDA_13_3 = {"PROF_SIM_DRIVER": "13030", "PROF_SIM_CUPTI": "130300"}
SM_THROUGHPUT = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
# This subscribes to CUPTI, before or after CUDA starts, as a tool that is willing to share it.
OTHER_TOOL = """
import ctypes, struct, sys, driver_api
def subscribe():
    request = struct.pack("QQQQQ", 40, 0, 0, 0, 1)
    status = ctypes.CDLL("libcupti.so.13").cuptiSubscribe_v2(ctypes.byref(ctypes.c_void_p()), ignore, None, request)
    print("the other tool got", status)
ignore = ctypes.CFUNCTYPE(None)(lambda: None)
if sys.argv[1] == "first": subscribe()
gpu = driver_api.Gpu(["k"], False)
gpu.launch("k")
gpu.call("cuCtxSynchronize")
if sys.argv[1] == "last": subscribe()
"""

simulated_13_only = pytest.mark.skipif(
    ON_GPU or not SIMULATED_CUPTI.exists(), reason="needs the simulated driver of a build for CUDA 13"
)


def cupti_12(lab, folder="cuda12", has_range_profiler=True):
    """Copies the simulated CUPTI under the name of CUDA 12's, which makes it behave as release 12.8."""
    code = SIMULATED_CUPTI.read_bytes().replace(b"libcupti.so.13", b"libcupti.so.12")
    if not has_range_profiler:
        code = code.replace(b"cuptiRangeProfilerEnable", b"cuptiRangeProfilerAbsent")
    (lab.folder / folder).mkdir()
    (lab.folder / folder / "libcupti.so.12").write_bytes(code)
    return lab.folder / folder / "libcupti.so.12"


def preloaded(lab, library):
    """Returns a prefix that loads the library into the program, as PyTorch's import does."""
    checks = lab.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0:detect_odr_violation=0"
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={checks}"]


def run_python(lab, *arguments, options=(), status=0, env=None):
    env = {"PYTHONPATH": str(ROOT / "tests/stacks"), **(env or {})}
    return lab.run(PROF, "-f", "-o", "report", *options, sys.executable, *arguments, status=status, env=env)


@simulated_13_only
@pytest.mark.parametrize("driver", ["13000", "12080"])
def test_beside_a_loaded_cupti_12_the_driver_decides_which_is_used(lab, driver):
    """Each CUPTI gives exact durations only under its own driver."""
    prefix = preloaded(lab, cupti_12(lab))
    lab.run(PROF, "-o", "report", *prefix, *lab.script("launch k"), env={"PROF_SIM_DRIVER": driver})
    assert summary(lab.results(), "status", "duration_includes_launch_overhead") == [("complete", False)]


@simulated_13_only
def test_a_cupti_that_is_newer_than_the_driver_works(lab):
    env = {"PROF_SIM_DRIVER": "13000", "PROF_SIM_CUPTI": "130101"}
    lab.run(PROF, "-o", "report", *lab.script("launch k"), env=env)
    assert summary(lab.results(), "kernel", "status") == [("k", "complete")]


@simulated_13_only
def test_cupti_13_2_is_passed_over_under_an_older_driver(lab):
    env = {"LD_LIBRARY_PATH": f"{SIMULATED_CUPTI.parent}/newer:{SIMULATED_CUPTI.parent}", "PROF_SIM_DRIVER": "13000"}
    check = [BIN.parent / "lib/prof/gpu-check"]
    assert f"from {SIMULATED_CUPTI}" in lab.start(*check, env=env, driver=()).finish()
    assert (
        "does not know this release" in lab.start(*check, env={**env, "PROF_SIM_DRIVER": "13020"}, driver=()).finish()
    )


@simulated_13_only
@pytest.mark.parametrize("mode", ["auto", "spread"])
@pytest.mark.parametrize(
    ("env", "launches"),
    [({"PROF_SIM_DRIVER": "13000"}, 1), ({"PROF_SIM_DRIVER": "13020", "PROF_SIM_FAULT": "first-launch-missed"}, 2)],
    ids=["older-driver", "own-driver"],
)
def test_a_cupti_that_misses_the_first_launch_gives_the_counts(lab, mode, env, launches):
    options = ["--replay-mode", mode, "--metrics", STORES, "-c", "1"]
    output = lab.profile(f"repeat {launches}; launch k; done", *options, env={**env, "PROF_SIM_CUPTI": "130200"})
    assert output.count(NO_AUTO_RANGES) == 1
    (result,) = lab.results()
    assert (result["status"], result["duration_includes_launch_overhead"]) == ("complete", True)
    assert result["metrics"][STORES] == 1


@simulated_13_only
def test_a_cupti_with_no_range_profiler_is_passed_over(lab):
    old, usable = cupti_12(lab, "old", has_range_profiler=False), cupti_12(lab)
    env = {**CUDA_12_6, "PROF_CUPTI_PATH": f"{old.parent}::{lab.folder}/missing:{usable.parent}"}
    output = lab.run(PROF, "--doctor", env=env)
    assert "supports CUDA 12.6" in output
    assert f"from {usable}" in output

    output = lab.profile("launch k", status=3, env={**CUDA_12_6, "PROF_CUPTI_PATH": str(old.parent)})
    assert f"libcupti.so.12 of CUDA 12.6 Update 2 or later was not found ({old} is older)" in output
    assert "scenario: rank 0 ok" in output


@simulated_13_only
def test_cuda_12_6_gives_counters_but_no_timelines(lab):
    env = {**CUDA_12_6, "PROF_CUPTI_PATH": str(cupti_12(lab).parent)}
    lab.profile("launch k", "--metrics", f"{STORES},pmsampling:dram__bytes_read.sum", env=env)
    (result,) = lab.results()
    assert result["metrics"][STORES] == 1
    assert "may sample another GPU" in result["not_measured"]["pmsampling:dram__bytes_read.sum"]


@simulated_13_only
def test_with_no_auto_ranges_a_short_kernel_loses_only_what_depends_on_its_elapsed_time(lab):
    def measured(**env):
        lab.profile("launch k", "--set", "basic", "--metrics", "l1tex__t_sector_hit_rate,dram__bytes_read", env=env)
        return {name for name, value in lab.results()[0]["metrics"].items() if value is not None}

    exact, short = measured(), measured(PROF_SIM_CUPTI="26")
    assert short >= {"l1tex__t_sector_hit_rate.pct", "dram__bytes_read.sum", "gpc__cycles_elapsed.avg.per_second"}
    assert exact - short == {name for name in exact if re.search(r"_elapsed(\.max|\.sum)?$", name)} >= {SM_THROUGHPUT}
    assert measured(PROF_SIM_CUPTI="26", PROF_SIM_DELAY_US="2000") == exact


@simulated_13_only
@pytest.mark.parametrize("mode", ["kernel", "spread", "application"])
def test_a_cupti_with_no_auto_ranges_gives_the_same_counts(lab, communicator, mode):
    options = ["--replay-mode", mode, "--metrics", f"{STORES},{DURATION},dram__bytes_read.sum", "-c", "1"]
    counts = []
    for env in ({}, {"PROF_SIM_CUPTI": "28"}):
        output = lab.job(communicator, 2, "repeat 9; collective k; done", *options, env=env).finish()
        results = lab.results()
        assert_in_lockstep(results, [0, 1], "k")
        assert (NO_AUTO_RANGES in output) == bool(env)
        assert {(r["duration_includes_launch_overhead"], r["passes_total"] > 1) for r in results} == {(bool(env), True)}
        counts.append([result["metrics"][STORES] for result in results])
    assert counts[0] == counts[1]


@simulated_only
def test_under_mps_a_rank_gets_durations_and_traces_but_no_counter(lab):
    mps = {"PROF_SIM_FAULT": "mps"}
    output = lab.profile("launch k", "--metrics", f"{STORES},pmsampling:dram__bytes_read.sum", status=3, env=mps)
    assert "Run the job without MPS" in output
    (result,) = lab.results()
    assert result["status"] == "timing-only"
    assert {name for name, value in result["metrics"].items() if value is not None and "." in name} == {DURATION}
    assert "under MPS" in result["not_measured"][STORES]
    assert "under MPS" in lab.run(PROF, "--doctor", status=1, env=mps)
    assert "my_kernel" in lab.profile("launch my_kernel; sync", "--trace", env=mps) + str(lab.table())


@simulated_13_only
@cuda_in_python
@pytest.mark.parametrize("order", ["first", "last"])
def test_a_trace_shares_cupti_13_3_with_another_tool(lab, order):
    assert "the other tool got 0" in run_python(lab, "-c", OTHER_TOOL, order, options=["--trace"], env=CUDA_13_3)
    assert any("k" in row for row in lab.table())


@simulated_13_only
@cuda_in_python
def test_counters_need_cupti_13_3_for_themselves(lab):
    assert "the other tool got 39" in run_python(lab, "-c", OTHER_TOOL, "last", options=ONE_PASS, env=CUDA_13_3)
    assert summary(lab.results(), "status") == [("complete",)]
    assert "shares traces but no counters" in run_python(lab, "-c", OTHER_TOOL, "first", status=3, env=CUDA_13_3)
    assert summary(lab.results(), "status") == [("timing-only",)]
    sampled = ["--trace", "--set", "pmsampling"]
    assert "the other tool got 39" in run_python(lab, "-c", OTHER_TOOL, "last", options=sampled, env=CUDA_13_3)
    assert "traced without counters" in run_python(lab, "-c", OTHER_TOOL, "first", options=sampled, env=CUDA_13_3)


@cuda_in_python
@pytest.mark.parametrize("use", ["current", "stream"])
def test_a_green_context_has_its_own_sm_count(lab, use):
    options = ["--set", "basic", "--metrics", "sm__ctas_launched.sum", "--kernel-id", ":::1"]
    assert "green context ok" in run_python(lab, ROOT / "tests/stacks/green_context.py", use, options=options)
    results = {result["kernel"]: result for result in lab.results()}
    green, whole = results["green"]["metrics"], results["after"]["metrics"]
    assert green["launch__sm_count"] == 16
    assert whole["launch__sm_count"] == green["device__attribute_multiprocessor_count"] > 16
    assert green["launch__waves_per_multiprocessor"] == 2048 / 32 / 16
    assert green["sm__ctas_launched.sum"] == whole["sm__ctas_launched.sum"] == 2048
    assert green[OCCUPANCY] > 0
    assert "green context" in results["green"]["not_measured"][SM_THROUGHPUT]
    assert whole[SM_THROUGHPUT] > 0
    assert summary(results.values(), "status", "replay_mode") == [("complete", "kernel")] * 2


@simulated_only
@cuda_in_python
def test_a_launch_is_timed_on_the_green_contexts_own_default_stream(lab):
    env = {"PROF_SIM_FAULT": "no-permission", "PROF_SIM_DELAY_US": "5000"}
    run_python(lab, ROOT / "tests/stacks/green_context.py", "current", options=["-c", 1], status=3, env=env)
    assert lab.results()[0]["metrics"][DURATION] >= 5e6
