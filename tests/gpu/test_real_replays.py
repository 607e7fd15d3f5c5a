"""Tests every replay mode on real programs. These run only from scripts/gpu-test."""

import re
import subprocess
import sys
from pathlib import Path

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
    assert_in_lockstep,
    assert_measured,
    need,
    summary,
)

CASES = BIN / "replay-cases"
HERE = ROOT / "tests/gpu"
TORCHRUN = ["torchrun", "--standalone", "--nproc_per_node=2", HERE / "torch_replays.py"]
INSTRUCTIONS = "smsp__inst_executed.sum"
COUNTS = ["--set", "basic", "--metrics", f"{LOADS},{STORES},{INSTRUCTIONS}"]
SHMEM = ["--communicator", "shmem"]
BARE = {}


def outputs(text):
    return sorted(set(re.findall(r"^output .*", text, re.MULTILINE)))


def bare(lab, program):
    if tuple(program) not in BARE:
        BARE[tuple(program)] = outputs(lab.run(*program))
    return BARE[tuple(program)]


def profile(lab, program, *options, like=None):
    """Checks that the program's output is the same as without prof, and returns the results."""
    log = lab.run(PROF, "-f", "-o", "report", *options, *program)
    print(*(line for line in log.splitlines() if line.startswith(("==WARN", "allocated", "kernel took"))), sep="\n")
    assert outputs(log), log
    assert set(outputs(log)) <= set(bare(lab, like or program))
    results = lab.results()
    for result in results[:6]:
        fields = summary([result], "rank", "workload", "status", "replay_mode", "passes_done", "replay_reason")
        print(
            result["kernel"][:40],
            *fields,
            [result["metrics"].get(name) for name in (DURATION, LOADS, STORES, INSTRUCTIONS)],
        )
    return results


def counts(result):
    return [result["metrics"][name] for name in (LOADS, STORES, INSTRUCTIONS)]


@pytest.mark.quick
def test_three_modes_give_identical_counts(lab):
    found = {}
    for mode in ("kernel", "spread", "application"):
        (result,) = profile(lab, [CASES, "in-place", 12], "-k", "update", "-c", 1, "--replay-mode", mode, *COUNTS)
        assert (result["status"], result["replay_mode"]) == ("complete", mode)
        assert_measured(result)
        found[mode] = counts(result)
    assert found["kernel"] == found["spread"] == found["application"]
    assert found["kernel"][:2] == [(8 << 20) // 32] * 2


def test_one_object_serves_replay_after_replay(lab):
    results = profile(lab, [CASES, "in-place", 3], "-k", "regex:update|clustered", *COUNTS)
    assert summary(results, "status", "replay_mode") == [("complete", "kernel")] * 4
    assert counts(results[0]) == counts(results[1]) == counts(results[2])
    assert (results[3]["metrics"][STORES], results[3]["metrics"]["launch__cluster_size"]) == (4 * 256 * 4 // 32, 2)


def test_a_throughput_that_two_ranks_share_has_its_usual_value(lab):
    options = ["-k", "chain", "-c", 1]
    lab.run(PROF, *options, "-o", "whole", BIN / "known-kernels")
    lab.launch("shmem", 2, [BIN / "known-kernels"], *options, "--metric-distribution-groups", 2).finish()
    (whole,), shared = lab.results("whole"), lab.results()
    name = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
    print([(result["passes_total"], result["metrics"][name]) for result in (whole, *shared)])
    assert_in_lockstep(shared, [0, 1], "chain")
    assert shared[0]["metrics"].keys() == whole["metrics"].keys()
    assert shared[0]["metrics"][name] == pytest.approx(whole["metrics"][name], rel=0.03)


def test_cache_control(lab):
    read = {}
    for control in ("all", "none"):
        options = ["-k", "update", "-s", 2, "-c", 1, "--replay-mode", "spread", "--cache-control", control]
        (result,) = profile(lab, [CASES, "in-place", 12], *options, "--metrics", "dram__bytes_read.sum")
        read[control] = result["metrics"]["dram__bytes_read.sum"]
    print(read)
    assert read["all"] == pytest.approx(8 << 20, rel=0.05)
    assert read["none"] < (8 << 20) / 4


def test_a_full_gpu(lab):
    results = profile(lab, [CASES, "full", 95, 2], "-k", "update", *COUNTS)
    assert summary(results, "status", "replay_mode") == [("complete", "kernel")] * 2
    assert results[0]["metrics"][STORES] == (1 << 20) // 32


def test_a_write_to_what_was_not_saved_stops_the_replay(lab):
    (result,) = profile(lab, [CASES, "stray", 95], "-k", "stray")
    assert (result["status"], result["replay_mode"]) == ("partial", "spread")
    assert "too costly to save" in result["replay_reason"]


def test_a_graph_with_every_common_node(lab):
    results = profile(lab, [CASES, "graph", 4], "-k", "regex:update|clustered", *COUNTS)
    assert [result["kernel"] for result in results] == ["update", "clustered"] * 2 + [
        "clustered",
        "update",
        "clustered",
    ]
    assert set(summary(results, "workload", "status")) == {("node", "complete")}
    assert results[0]["metrics"][STORES] == (1 << 20) // 32


def test_a_graph_with_a_loop(lab):
    graph, *nodes = profile(lab, [CASES, "loop", 11], "-k", "regex:update|count_down", "-c", 1, *COUNTS)
    assert (graph["workload"], graph["status"]) == ("graph", "complete")
    of_the_driver = graph["metrics"][STORES] - 3 * (512 * 256 * 4 // 32 + 1)  # It steers the loop with kernels.
    assert 0 <= of_the_driver < 64
    assert sorted((node["kernel"], node["status"], len(node["launches"])) for node in nodes) == [
        ("count_down", "timing-only", 3),
        ("update", "timing-only", 3),
    ]


def test_a_program_may_reset_the_device_again_and_again(lab):
    log = lab.run(PROF, "-o", "report", CASES, "reset", 5)
    assert re.findall(r"^round \d has the sum (\d+)$", log, re.MULTILINE) == [str(2 * 4 * 32)] * 5, log
    assert summary(lab.results(), "kernel", "status") == [("count_threads", "complete")] * 10


def sectors_of_fences(lab):
    """Measures the store sectors of a system-wide fence in each of 256 warps. Only some machines count any."""
    lab.run(PROF, "-fo", "fence", *COUNTS, CASES, "fence")
    [result] = lab.results("fence.prof-rep")
    sectors = result["metrics"][STORES] - 8 * 1024 * 4 // 32
    assert sectors in {0, 256}
    return sectors


@pytest.mark.parametrize("mode", ["spread", "auto"])
def test_a_dispatch_whose_work_varies(lab, mode):
    need("mpirun")
    log = lab.run(
        *MPIRUN,
        "-n",
        2,
        PROF,
        "--lockstep-kernel-launch",
        "--replay-mode",
        mode,
        "-c",
        1,
        *COUNTS,
        "-o",
        "report",
        BIN / "dispatch",
    )
    assert log.count("24 rounds correct") == 2
    results = lab.results()
    print(
        [
            (r["replay_mode"], r["duration_spread"], r["metrics"][STORES], r["duration_includes_launch_overhead"])
            for r in results
        ]
    )
    assert_in_lockstep(results, [0, 1], "dispatch")
    for result in results:
        if mode == "spread":
            # Passes of unequal work are taken again, or else the values that combine them are withheld.
            assert result["duration_spread"] <= 0.2 or result["flagged_metrics"]
            assert all(result["metrics"][name] is None for name in result["flagged_metrics"])
        else:
            assert result["replay_mode"] == "kernel"
            assert result["metrics"][STORES] == 8192 * 4096 // 32 + sectors_of_fences(lab)


def test_mpi_ranks_with_a_prof_each_are_not_run_again(lab):
    need("mpirun")
    options = ["--lockstep-kernel-launch", "--replay-mode", "application", "-c", 1, "-o", "report"]
    log = lab.run(*MPIRUN, "-n", 2, PROF, *options, BIN / "dispatch")
    assert "cannot call MPI_Init twice" in log
    assert summary(lab.results(), "status", "replay_mode") == [("complete", "spread")] * 2


class TestPyTorch:
    ALL = (*TORCHRUN, "graph", "overlap", "one_shot")

    def run(self, lab, part, *options):
        need("torchrun")
        return profile(lab, [*TORCHRUN, part], *SHMEM, "--nvtx", "--nvtx-include", f"{part}/", *options, like=self.ALL)

    def test_a_graph_by_node(self, lab):
        results = self.run(lab, "graph", "-c", 3)  # cuBLAS takes two kernels for this product.
        assert set(summary(results, "workload", "status")) == {("node", "complete")}
        gemm, reductions = results[0], [result for result in results if result["nccl"]]
        reduce = reductions[0]
        assert ("gemm" in gemm["demangled"], gemm["replay_mode"]) == (True, "kernel")
        assert_in_lockstep(reductions, [0, 1], ALL_REDUCE)
        assert summary(reduce["nccl"], "operation", "bytes") == [("ncclAllReduce", 1 << 20)]
        assert not reduce["duration_includes_launch_overhead"]

    def test_a_graph_whole(self, lab):
        assert_in_lockstep(self.run(lab, "graph", "-c", 1, "--graph-profiling", "graph"), [0, 1], "graph")

    def test_an_all_gather_beside_a_gemm(self, lab):
        assert_in_lockstep(self.run(lab, "overlap", "-c", 1, "--replay-mode", "range"), [0, 1], "overlap")

    def test_symmetric_memory(self, lab):
        results = self.run(lab, "one_shot", "-k", "regex:one_shot")
        assert_in_lockstep(results, [0, 1], results[0]["kernel"])
        assert {result["replay_mode"] for result in results} == {"kernel"}


def test_triton(lab):
    log = lab.run(PROF, "-o", "report", "-k", "triple", *COUNTS, sys.executable, HERE / "triton_program.py")
    assert outputs(log) == [f"output {3.0 * (1 << 20)}"]
    (result,) = lab.results()
    assert (result["status"], result["replay_mode"], counts(result)[:2]) == (
        "complete",
        "kernel",
        [(4 << 20) // 32] * 2,
    )


# XLA picks among kernels by timing them. That can change the order of a sum, which only integers ignore.
@pytest.mark.parametrize(("dtype", "xla_flags"), [("uint32", ""), ("float32", "--xla_gpu_autotune_level=0")])
def test_jax(lab, dtype, xla_flags):
    lab.env["XLA_FLAGS"] = xla_flags
    results = profile(lab, [sys.executable, HERE / "jax_program.py", dtype], "--kernel-id", "::regex:fusion:1|13")
    print(summary(results, "kernel", "workload"))
    assert set(summary(results, "status", "replay_mode")) == {("complete", "kernel")}


def test_nvshmem_is_never_rewound(lab):
    need("mpirun")
    need("nvcc")
    home = Path(*pytest.importorskip("nvidia.nvshmem").__path__)
    build = [
        "nvcc",
        "-rdc=true",
        "-arch=native",
        f"-I{home}/include",
        HERE / "nvshmem_ring.cu",
        "-o",
        lab.folder / "ring",
    ]
    subprocess.run([*build, f"-L{home}/lib", "-lnvshmem_device", "-l:libnvshmem_host.so.3"], check=True, timeout=120)
    library_path = f"{home}/lib:{lab.env.get('LD_LIBRARY_PATH', '')}"
    lab.env.update(LD_LIBRARY_PATH=library_path, NVSHMEM_BOOTSTRAP="MPI", NVSHMEM_REMOTE_TRANSPORT="none")
    lab.env.update(NVSHMEM_SYMMETRIC_SIZE="32M", NVSHMEM_DISABLE_NCCL="1")
    log = lab.run(PROF, *SHMEM, "-k", "ring", "-c", 1, "-o", "report", *MPIRUN, "-n", 2, "./ring", 20)
    assert outputs(log) == ["output 20 on rank 0", "output 20 on rank 1"]
    results = lab.results()
    assert_in_lockstep(results, [0, 1], "ring")
    assert all(result["replay_mode"] == "spread" and "NVSHMEM" in result["replay_reason"] for result in results)


def test_a_kernel_that_faults_when_it_is_patched_names_the_section(lab):
    output = lab.run(
        PROF, "--section", "SourceCounters", "--replay-mode", "application", BIN / "planted", "hasty", status=1
    )
    assert "instruments the kernel and makes it far slower. That pass serves SourceCounters." in output
