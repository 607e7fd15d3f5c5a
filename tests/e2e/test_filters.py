"""Tests the filters other than -k and NVTX expressions."""

import shutil

import pytest
from harness import (
    ALL_REDUCE,
    ONE_PASS,
    PASSES,
    PROF,
    SCENARIO,
    SPREAD,
    assert_in_lockstep,
    free_port,
    launches_for,
    simulated_only,
    summary,
)

pytestmark = pytest.mark.no_new_threads

SCALE = "_ZN2ns5scaleIfEEvPT_"


def blocks(lab, script, *options, env=None):
    """The scripts tell launches of one kernel apart by their block size."""
    lab.profile(script, *ONE_PASS, *options, env=env)
    return [result["block"][0] for result in lab.results()]


def launch_numbers(lab):
    return [result["launches"][0]["launch"] for result in lab.results()]


NAMES = f"name-context main; launch foo 1 1; launch {SCALE} 1 2; stream halo; launch foobar 1 3; launch bar 1 4"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--kernel-name-base", "mangled", "-k", SCALE], [2]),
        (["--kernel-name-base", "demangled", "-k", "regex:ns::.*<float>"], [2]),
        (["--kernel-name-base", "demangled", "--kernel-id", "::void ns::scale<float>(T1 *):1"], [2]),
        (["--kernel-id", "::regex:^(?!foo):"], [2, 4]),
        (["--kernel-id", ":halo::"], [3, 4]),
        (["--kernel-id", "ma.n:ha.*:bar:"], [4]),
        (["--kernel-id", ":halo::", "-k", "regex:foo"], [3]),
        (["--launch-skip-before-match", 1, "-k", "regex:foo"], [3]),
        (["--launch-skip-before-match", 2, "-s", 1], [4]),
    ],
)
def test_names_and_ids(lab, options, expected):
    assert blocks(lab, NAMES, *options) == expected


def test_an_id_selects_by_the_numbers_that_a_report_shows(lab):
    blocks(lab, NAMES)
    last = lab.results()[-1]
    assert last["context_name"] == "main"
    assert blocks(lab, NAMES, "--kernel-id", f"{last['context']}:{last['stream']}::") == [3, 4]


def test_invocations_count_for_each_name_and_shape(lab):
    blocks(lab, "repeat 4; launch a 1; launch a 2; launch b 1; done", "--kernel-id", ":::2|4", "-s", 1)
    assert launch_numbers(lab) == [4, 5, 9, 10, 11]


@pytest.mark.quick
def test_later_invocations_complete_the_one_that_was_named(lab):
    lab.profile(f"repeat {PASSES + 5}; launch k; done", "--kernel-id", "::k:3")
    assert summary(lab.results(), "status") == [("complete",)]
    assert launch_numbers(lab) == [2]


def test_filter_mode_per_launch_config(lab):
    blocks(lab, "repeat 3; launch a 1; launch a 2; done", "--filter-mode", "per-launch-config", "-s", 1, "-c", 1)
    assert launch_numbers(lab) == [2, 3]


@simulated_only
@pytest.mark.parametrize(
    ("options", "devices"),
    [(["-c", 1], [0]), (["-c", 1, "--filter-mode", "per-gpu"], [0, 1]), (["--devices", 1, "-c", 2], [1, 1])],
)
def test_devices(lab, options, devices):
    script = "repeat 3; two-devices both; sleep 120; done"
    blocks(lab, script, *options, env={"PROF_SIM_DEVICES": "2"})
    assert sorted(result["device"] for result in lab.results()) == devices


START_STOP = """
launch k 1 1
profiler-start; launch k 1 2; profiler-stop
launch k 1 3
profiler-start; profiler-start; launch k 1 4; profiler-stop
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [1, 2, 4]),
        (["--profile-from-start", "off"], [2, 4]),
        (["--profile-from-start", "off", "-s", 1], [4]),
        (["--disable-profiler-start-stop"], [1, 2, 3, 4]),
        (["--range-filter", ":2:"], [4]),
    ],
)
def test_profiler_start_and_stop(lab, options, expected):
    assert blocks(lab, START_STOP, *options) == expected


def test_a_result_does_not_go_on_while_profiling_is_off(lab):
    lab.profile(f"launch k; profiler-stop; repeat {PASSES}; launch k; done", *SPREAD)
    assert summary(lab.results(), "status", "passes_done") == [("partial", 1)]


@pytest.mark.parametrize(("opening", "closing", "include"), [("push A", "pop", "A/"), ("start A", "end A", "A")])
@pytest.mark.parametrize(
    ("text", "expected"), [("yes:2:3", [23]), ("yes::[13]", [11, 13, 21, 23]), ("::4", [21]), ("no:1:6", [11, 13, 23])]
)
def test_range_filter(lab, opening, closing, include, text, expected):
    """The second of every three ranges has no launch, but it is still counted."""
    script = "".join(
        f"profiler-start; {opening}; push inner; launch k 1 {n}1; pop; {closing}; {opening}; {closing}; "
        f"launch k 1 99; {opening}; launch k 1 {n}3; {closing}; profiler-stop; "
        for n in (1, 2)
    )
    assert blocks(lab, script, "--nvtx", "--nvtx-include", include, "--range-filter", text) == expected


def test_a_process_wide_stack_covers_other_threads(lab):
    script = "push step; launch k 1 1; parallel 1; launch k 1 2; done; pop; parallel 1; launch k 1 3; done"
    include = ["--nvtx", "--nvtx-include", "step/"]
    assert blocks(lab, script, *include) == [1]
    assert blocks(lab, script, *include, "--nvtx-push-pop-scope", "process") == [1, 2]
    assert lab.results()[1]["nvtx"] == [{"domain": "", "name": "step"}]


def test_in_a_process_wide_stack_another_thread_may_pop(lab):
    script = "repeat 2; push step; launch k 1 1; parallel 1; pop; done; launch k 1 2; done"
    assert blocks(lab, script, "--nvtx", "--nvtx-include", "[step]", "--nvtx-push-pop-scope", "process") == [1, 1]


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        ([], ["child", "root"]),
        (["--target-processes", "application-only"], ["root"]),
        (["--target-processes-filter", "helper"], ["child"]),
        (["--target-processes-filter", "regex:^scen"], ["root"]),
        (["--target-processes-filter", "exclude:scenario"], ["child"]),
        (["--target-processes-filter", "exclude-tree:wrap.sh"], ["root"]),
    ],
)
def test_target_processes(lab, options, kernels):
    shutil.copy(SCENARIO, lab.folder / "helper")
    lab.script("launch child", "child.txt")
    (lab.folder / "wrap.sh").write_text("#!/bin/sh\n./helper child.txt || exit\n")
    (lab.folder / "wrap.sh").chmod(0o755)
    output = lab.profile("run ./wrap.sh; launch root", *ONE_PASS, *options)
    assert sorted(lab.kernels()) == kernels
    assert output.count("Connected to process") == len(kernels)
    assert output.count("scenario: rank 0 ok") == 2


def test_ranks_collect_while_the_others_keep_step(lab, communicator):
    script = f"repeat {launches_for(2) + 2}; nccl-allreduce 64; done"
    output = lab.job(communicator, 4, script, "--ranks", "1,3-9", "-c", 1).succeed()
    assert "WARNING" not in output
    results = lab.results()
    assert_in_lockstep(results, [1, 3], ALL_REDUCE)
    assert not any(result["duration_includes_launch_overhead"] for result in results)


def test_kill_waits_for_the_rank_that_collects(lab, communicator):
    script = "repeat 100000; collective ring; sleep 20; done"
    job = lab.job(communicator, 2, script, "--ranks", 1, "-s", 20, "-c", 1, "--kill", "yes")
    assert "as --kill asks" in job.finish(timeout=60)
    assert summary(lab.results(), "rank", "status") == [(1, "complete")]


def test_a_rank_that_is_left_out_has_nothing_to_warn_of(lab):
    port = free_port()
    arguments = ["--ranks", 0, *ONE_PASS, "-o", "r%q{RANK}", *lab.script("collective ring")]
    outputs = [peer.finish() for peer in [lab.start_peer(rank, 2, port, *arguments) for rank in range(2)]]
    assert "--ranks leaves it out" in outputs[1]
    assert "WARNING" not in "".join(outputs)
    assert [path.name for path in lab.folder.glob("*.prof-rep")] == ["r0.prof-rep"]


@simulated_only
def test_a_rank_on_another_device_keeps_step(lab, communicator):
    script = f"repeat {PASSES + 2}; nccl-allreduce 64; done"
    lab.job(communicator, 2, script, "--devices", 0, "-c", 1, env={"PROF_SIM_DEVICES": "2"}).succeed()
    assert summary(lab.results(), "rank", "status", "duration_includes_launch_overhead") == [(0, "complete", False)]


@simulated_only
def test_each_peer_may_name_its_own_device(lab):
    port = free_port()
    arguments = [*ONE_PASS, "-o", "report", *lab.script("collective ring")]
    env = {"PROF_SIM_DEVICES": "2"}
    for peer in [lab.start_peer(rank, 2, port, "--devices", rank, *arguments, env=env) for rank in range(2)]:
        peer.finish()
    assert summary(lab.results(), "rank", "device") == [(0, 0), (1, 1)]


def test_ranks_that_skip_unequally_before_the_match_still_pair(lab, communicator):
    script = f"@0 repeat 3; launch warm; done; repeat {launches_for(2) + 8}; collective ring; done"
    lab.job(communicator, 2, script, "-k", "ring", "--launch-skip-before-match", 4, "-c", 1).succeed()
    assert summary(lab.results(), "rank", "status") == [(0, "complete"), (1, "complete")]


def test_the_program_can_be_given_no_input_and_a_library(lab):
    program = ["sh", "-c", 'cat; echo "[$LD_PRELOAD]"']
    options = ["--null-stdin", "--preload-library", "libm.so.6", "--preload-library=libdl.so.2"]
    lab.env.pop("LD_PRELOAD", None)
    output = lab.run("sh", "-c", 'echo typed | "$@"', "sh", PROF, *options, *program)
    assert output.startswith("[libm.so.6:libdl.so.2]\n")


def test_an_unchecked_failure_is_still_the_exit_status(lab):
    assert "returned an error code" not in lab.profile("launch k; exit 7", "--check-exit-code", "no", status=7)
