"""The job computes the same results, and a healthy one is never ended."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    MPIRUN,
    ONE_PASS,
    PASSES,
    PROF,
    ROOT,
    SPREAD,
    cuda_in_python,
    free_port,
    need,
    pause_until,
    pids_named,
    placed,
    rank_of,
    simulated_only,
    summary,
    wait_until,
)

pytestmark = simulated_only

LOCKSTEP = [PROF, "--lockstep-kernel-launch", "-o", "report", *ONE_PASS]


def run_python(lab, code, *options):
    """Profiles Python code. The code can use `gpu`, which is a driver_api.Gpu with the kernel `add`."""
    program = [
        sys.executable,
        "-c",
        f"from ctypes import *\nimport driver_api\ngpu = driver_api.Gpu(['add'], False)\n{code}",
    ]
    return lab.run(PROF, "-o", "report", *options, *program, env={"PYTHONPATH": str(ROOT / "tests/stacks")})


@pytest.mark.parametrize("mode", ["auto", "kernel"])
def test_a_kernel_that_writes_ordinary_host_memory_is_not_replayed(lab, mode):
    script = f"repeat {PASSES}; launch-odd pageable k; done"
    assert "rank 0 ok" in lab.profile(script, "--replay-mode", mode, "-c", 1)
    (result,) = lab.results()
    assert (result["status"], result["replay_mode"]) == ("complete", "spread")
    assert "ordinary host memory" in result["replay_reason"]


CHAIN = """
def allocate(size):
    address = c_uint64()
    gpu.call("cuMemAlloc_v2", byref(address), c_size_t(size))
    return address
host = c_uint64()
target = c_uint64({target})
for _ in range(5):
    table = allocate({size})
    gpu.call("cuMemcpyHtoD_v2", c_uint64(table.value + 8000), byref(target), c_size_t(8))
    target = table
gpu.counter = table
gpu.launch("add")
"""


@cuda_in_python
@pytest.mark.parametrize(
    ("target", "size", "fault", "reason"),
    [
        ("addressof(host)", 8192, "", "may write ordinary host memory"),
        ("0", 8192, "", "its memory could be saved"),
        ("0", 60 << 20, "", "reaches over 256 MiB"),
        ("addressof(host)", 8192, "no-pageable", "its memory could be saved"),
    ],
)
def test_a_host_address_is_found_behind_any_number_of_tables(lab, target, size, fault, reason):
    lab.env["PROF_SIM_FAULT"] = fault
    run_python(lab, CHAIN.format(target=target, size=size))
    assert reason in lab.results()[0]["replay_reason"]


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_worker_that_leaves_by_exit_does_not_doom_a_slow_collective_of_the_others(lab, lockstep):
    script = "@2 launch k; @2 exit 0; @0,1 sleep 1000; @1 sleep 5000; @0,1 collective pair 0,1"
    options = ["--lockstep-timeout", 1] if lockstep else ["--lockstep-nvtx-include", "absent/", "--nvtx"]
    output = lab.job("tcp", 3, script, *ONE_PASS, *options).finish(3)
    assert output.count(" ok\n") == 2
    assert "Ending the job" not in output


@pytest.mark.bulk
def test_a_measured_collective_may_wait_for_a_slow_rank_as_long_as_it_takes(lab):
    output = lab.job("shmem", 2, "@1 sleep 18000; collective c; sync", *ONE_PASS, "--lockstep-timeout", 1).finish(3)
    assert output.count(" ok\n") == 2


@pytest.mark.parametrize(("timeout", "status"), [(120, 3), (3, 0)])
def test_no_rank_is_killed_for_a_lost_relay(lab, timeout, status):
    need("mpirun")
    slow = "@0 sleep 4500; collective c; sync; @0 sleep 5000; @0 say checkpoint"
    script = lab.script(f"collective c; sync; say paused; {pause_until('go')}; {slow}")
    timeouts = ["--lockstep-timeout", 2, "--communicator-timeout", timeout]
    job = lab.start(*MPIRUN, "-n", 3, *LOCKSTEP, *timeouts, *script)
    job.wait_for("paused", 3)
    os.kill(*pids_named("prof-relay", lab.folder), signal.SIGKILL)
    (lab.folder / "go").touch()
    wait_until(lambda: job.popen.poll() is not None, "the end")
    assert ("checkpoint" in job.output, job.output.count(" ok\n"), job.popen.returncode) == (True, 3, 3)
    assert ("exits with 0 in place of 3" in job.output) == (status == 0)
    assert len(lab.results(*lab.folder.glob("report*.prof-rep"))) == 6


@pytest.mark.parametrize("others", [[PROF], []], ids=["under prof", "bare"])
def test_with_no_communicator_our_status_waits_for_the_other_ranks(lab, others):
    need("mpirun")
    script = lab.script("launch k; @1 sleep 3000")
    command = [*MPIRUN, "-n", 1, PROF, *script, ":", "-n", 1, *others, *script]
    assert lab.run(*command, status=3, env={"PROF_SIM_FAULT": "busy"}).count(" ok\n") == 2


def test_under_a_launcher_a_slow_start_is_not_taken_for_a_missing_rank(lab):
    need("mpirun")
    script = lab.script("sleep 3000; launch k")
    command = [*MPIRUN, "-n", 1, *LOCKSTEP, "--communicator-timeout", 1, *script, ":", "-n", 1, *script]
    job = lab.start(*command)
    wait_until(lambda: job.popen.poll() is not None, "the end")
    assert job.output.count(" ok\n") == 2
    assert "had not joined" in job.output


def test_asking_the_gpu_for_its_chip_does_not_make_the_relay_part_of_the_program(lab):
    options = ["--metrics", "breakdown:sm__throughput", "-c", 1, "--kill", "yes", "-k", "k"]
    job = lab.job("tcp", 3, f"say paused; {pause_until('go')}; repeat 100000; launch k; sleep 1; done", *options)
    wait_until(lambda: all("paused" in process.output for process in job.processes), "the ranks")
    (relay,) = pids_named("prof-relay", lab.folder)
    parent = int(Path(f"/proc/{relay}/stat").read_text().split()[3])
    assert parent not in [process.popen.pid for process in job.processes]
    (lab.folder / "go").touch()
    assert "==ERROR==" not in job.finish()


def test_the_programs_own_port_is_not_taken(lab):
    port = free_port()
    options = ["--lockstep-kernel-launch", "--communicator-tcp-port", port]
    output = lab.run(PROF, *options, "echo", "ran", status=1, env={**placed(0), "MASTER_PORT": str(port)})
    assert output.startswith("==ERROR== --communicator-tcp-port is equal to MASTER_PORT")


@pytest.mark.parametrize("first", ["graph-launch g", "push wanted; graph-launch g; pop"])
@pytest.mark.parametrize("second", ["graph-launch g", "push wanted; graph-launch g; pop"])
def test_the_launches_of_one_graph_run_in_turn_on_any_streams(lab, first, second):
    script = f"graph g; spin k 700000; done; stream a; {first}; stream b; {second}; sync"
    start = time.monotonic()
    lab.profile(script, "--nvtx", "--nvtx-include", "wanted/", "-s", 2)
    assert time.monotonic() - start > 1.4


def test_a_node_keeps_its_launch_attributes(lab):
    log = lab.folder / "calls"
    lab.profile("graph g; launch-odd hinted k; done; graph-launch g", *ONE_PASS, env={"PROF_SIM_LOG": str(log)})
    assert {"attribute-11", "attribute-16"} <= set(log.read_text().split())


def test_memory_that_cuda_13_1_binds_to_a_multicast_group_is_never_restored(lab):
    assert "rank 0 ok" in lab.profile("launch-odd multicast-v2 k")
    assert "multicast" in lab.results()[0]["replay_reason"]


@pytest.mark.parametrize("lockstep", [[], ["--communicator", "shmem"]])
def test_no_call_falls_between_the_launches_of_a_group_on_two_devices(lab, lockstep):
    script = f"repeat {PASSES + 1}; launch k; nccl-two-devices 4096; done"
    options = [*lockstep, *SPREAD, "-c", 2, "--filter-mode", "per-gpu"]
    assert "rank 0 ok" in lab.profile(script, *options, env={"PROF_SIM_DEVICES": "2", "SCENARIO_SPIN_LIMIT": "5"})
    results = [result for result in lab.results() if result["kernel"] == ALL_REDUCE and result["status"] == "complete"]
    assert sorted((result["device"], result["nccl"][0]["bytes"]) for result in results) == [(0, 4096), (1, 4096)]


def test_releasing_a_borrowed_context_does_not_end_a_range(lab):
    script = "profiler-start; launch a 2; retain-release; launch b 5; profiler-stop"
    lab.profile(script, "--replay-mode", "range", "--metrics", "sm__ctas_launched.sum")
    assert [result["metrics"]["sm__ctas_launched.sum"] for result in lab.results()] == [7]


@cuda_in_python
def test_a_destroyed_context_keeps_no_counter_image(lab):
    code = """
for _ in range(5):
    gpu.launch("add")
    gpu.call("cuDevicePrimaryCtxRelease_v2", 0)
    gpu = driver_api.Gpu(["add"], False)
print("images:", open("/proc/self/maps").read().count("prof-counters"))
"""
    assert "images: 0\n" in run_python(lab, code)
    assert summary(lab.results(), "status") == [("complete",)] * 5


def test_each_of_a_series_of_destroyed_contexts_gives_its_results(lab):
    script = "repeat 5; launch-odd context k; launch-odd context k; destroy-contexts; done"
    assert "rank 0 ok" in lab.profile(script, *ONE_PASS)
    assert summary(lab.results(), "kernel", "status") == [("k", "complete")] * 10


def test_a_rank_whose_prof_is_told_to_stop_is_known_to_have_gone(lab):
    job = lab.job("tcp", 2, "collective c; sync; say running; repeat 100000; collective c; sync; done", *ONE_PASS)
    job.processes[1].wait_for("running")
    job.processes[1].popen.terminate()
    assert "rank 1, which it may be waiting for, has gone" in job.processes[0].finish(3, 30)


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "sh"]], ids=["direct", "wrapped"])
def test_no_rank_outlives_mpirun_when_its_prof_is_killed(lab, wrapper):
    need("mpirun")
    script = lab.script("say running; repeat 100000; collective c; sync; done")
    job = lab.start(*MPIRUN, "-n", 2, *LOCKSTEP, *wrapper, *script)
    job.wait_for("running", 2)
    os.kill(next(pid for pid in pids_named("prof", lab.folder) if rank_of(pid) == 1), signal.SIGKILL)
    job.finish(137, 30)
    wait_until(lambda: not pids_named("scenario", lab.folder), "the ranks to end", 10)
