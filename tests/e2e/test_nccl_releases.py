"""Tests that NCCL's launches get their true labels and gates, in each release that scenario imitates."""

import sqlite3

import pytest
from harness import ALL_REDUCE, ONE_PASS, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

ALL_GATHER = "ncclDevKernel_AllGather_RING_LL"
BROADCAST = "ncclDevKernel_Broadcast_RING_LL"
BROADCASTS = "ncclDevKernel_AllGatherV_RING_LL"
SYMMETRIC_REDUCE = "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_f32"
SYMMETRIC_GATHER = "ncclSymkDevKernel_AllGather_LL"
SPLIT = "nccl-split; nccl-allgather 100 0,2; nccl-allgather 100 1,3; sync"
NO_PLUGIN = {"NCCL_PROFILER_PLUGIN": "none"}


def labels(lab, rank=0):
    """Returns the kernel, operation and bytes of each of a rank's results."""
    found = [(result["kernel"], result["collective"] or {}) for result in lab.results() if result["rank"] == rank]
    return [(kernel, label.get("operation"), label.get("bytes")) for kernel, label in found]


def traced(lab):
    """Returns the name, the detail up to its algorithm, and the bytes of each of rank 0's traced kernels and copies."""
    query = """SELECT event_names.name, detail, bytes FROM events JOIN event_names ON event_names.id = events.name
    JOIN tracks ON tracks.id = track WHERE rank = 0 AND event_names.kind IN ('kernel', 'copy') ORDER BY start_ns"""
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        return [(name, detail.partition(", algorithm")[0], size) for name, detail, size in report.execute(query)]


@simulated_only
@pytest.mark.parametrize("release", ["2.27", "2.29", "2.32"])
def test_a_split_has_its_own_size_and_gates(lab, release):
    assert "==WARNING==" not in lab.job("shmem", 4, f"nccl-{release}; {SPLIT}", *ONE_PASS).succeed()
    results = lab.results()
    labelled = summary([result["collective"] for result in results], "operation", "bytes", "ranks", "protocol")
    assert labelled == [("allgather", 200, 2, "LL")] * 4
    gates = [result["gate"] for result in results]
    assert gates[0] == gates[2] != gates[1] == gates[3]
    assert not any(result["duration_includes_launch_overhead"] for result in results)


@simulated_only
def test_a_split_whose_size_is_not_told_does_not_get_its_parents(lab):
    output = lab.job("shmem", 4, f"nccl-2.26; {SPLIT}", *ONE_PASS).succeed()
    assert output.count("NCCL has not told the size of a communicator") == 1
    results = lab.results()
    assert summary(results, "status") == [("complete",)] * 4
    assert summary([r["collective"] for r in results], "operation", "bytes", "ranks") == [("allgather", None, None)] * 4


def test_a_simulated_group_leaves_no_calls_behind(lab):
    lab.profile("nccl-simulate; nccl-allreduce 1024; done; repeat 3; nccl-allreduce 1024; done", *ONE_PASS)
    assert labels(lab) == [(ALL_REDUCE, "allreduce", 1024)] * 3


MIXED = "nccl-group; nccl-broadcast 4; nccl-symmetric-allreduce 40; nccl-symmetric-allgather 400; done; sync"


@pytest.mark.parametrize("manner", ["nccl-2.28", "nccl-2.29", "nccl-2.32; nccl-nonblocking"])
def test_each_kernel_of_a_group_has_only_its_own_bytes(lab, manner):
    lab.job("shmem", 2, f"{manner}; {MIXED}", *ONE_PASS).succeed()
    expected = [(SYMMETRIC_REDUCE, "allreduce", 40), (SYMMETRIC_GATHER, "allgather", 800), (BROADCAST, "broadcast", 4)]
    assert labels(lab) == expected
    assert not any(result["duration_includes_launch_overhead"] for result in lab.results())


def test_a_kernel_that_is_not_selected_still_takes_its_bytes(lab):
    script = "nccl-group; nccl-allreduce 4; nccl-symmetric-allgather 400; done; sync"
    lab.job("shmem", 2, script, *ONE_PASS, "-k", ALL_REDUCE).succeed()
    assert labels(lab) == [(ALL_REDUCE, "allreduce", 4)]


def test_symmetric_kernels_alone_get_the_plugin(lab):
    calls = "nccl-symmetric-allreduce 4 0,1; nccl-symmetric-allreduce 40 0,2; nccl-allreduce 400"
    script = f"nccl-2.29; nccl-split; nccl-group; {calls}; done; sync"
    lab.job("shmem", 3, script, *ONE_PASS, "--ranks", "0", "-k", "regex:Symk").succeed()
    assert sorted(summary([r["collective"] for r in lab.results()], "bytes", "ranks")) == [(4, 2), (40, 2)]


def test_broadcasts_from_several_roots_have_kernels_of_their_own(lab):
    script = "nccl-2.29; nccl-group; nccl-allgatherv 4; nccl-allgatherv 40; nccl-allreduce 400; done; sync"
    lab.job("shmem", 2, script, "--trace").succeed()
    kernels = [(name, size) for name, _, size in traced(lab) if name.startswith("nccl")]
    assert kernels == [(ALL_REDUCE, 400), (BROADCASTS, 4 + 8), (BROADCASTS, 40 + 80)]


@simulated_only
def test_an_all_to_all_of_sends_and_receives_leaves_its_own_part_off_the_bus(lab):
    """Each rank sends 100 bytes to rank 0, 200 to rank 1 and 300 to rank 2."""
    lab.job("shmem", 3, "nccl-alltoall 100; nccl-ring 8; sync", *ONE_PASS, "--collective", "alltoall").succeed()
    results = lab.results()
    labelled = summary([result["collective"] for result in results], "operation", "bytes")
    assert labelled == [("alltoall", 600), ("alltoall", 600), ("alltoall", 900)]
    bus_bytes = [r["collective"]["bus_bandwidth"] * r["collective"]["transfer_ns"] / 1e9 for r in results]
    assert bus_bytes == pytest.approx([500, 400, 600])
    heading, *rows = lab.table("--page", "ranks")
    assert [row[heading.index("Bytes")] for row in rows] == ["600", "600", "900"]
    assert len(lab.kernels("--collective", "alltoall")) == len(lab.kernels("--collective", "sendrecv")) == 3


@pytest.mark.parametrize("release", ["2.28", "2.29"])
def test_a_copy_engine_collective_gives_no_kernel_its_bytes(lab, release):
    script = f"nccl-{release}; nccl-copy-allgather 64; nccl-group; nccl-copy-allgather 64; nccl-allreduce 4; done; sync"
    output = lab.job("shmem", 2, script, "--trace").succeed()
    assert output.count("NCCL runs allgather calls on the copy engines") == 1
    events = [event for event in traced(lab) if event[2] in (4, 64) or event[1]]
    assert events == [("copy on device", "", 64)] * 2 + [(ALL_REDUCE, "allreduce of 4 bytes on 2 ranks", 4)]


def test_a_kernel_that_is_given_nccls_window_communicates_on_the_first_rank_too(lab):
    lab.profile("launch-odd nccl-buffer gemm; launch-odd nccl-window device_api", *ONE_PASS)
    found = [(result["kernel"], result["metrics"]["launch__communicates"]) for result in lab.results()]
    assert found == [("gemm", 0), ("device_api", 1)]


def test_a_trace_labels_the_collectives_of_a_graph(lab):
    graph = "graph step; nccl-allreduce 8; launch k; nccl-allreduce 80; child-graph; nccl-allgather 400; done; done"
    lab.job("shmem", 2, f"{graph}; repeat 2; graph-launch step; done; sync", "--trace").succeed()
    step = [
        (ALL_REDUCE, "allreduce of 8 bytes on 2 ranks", 8),
        ("k", "(1, 1, 1)x(32, 1, 1)", None),
        (ALL_REDUCE, "allreduce of 80 bytes on 2 ranks", 80),
        (ALL_GATHER, "allgather of 800 bytes on 2 ranks", 800),
    ]
    assert [event for event in traced(lab) if event[1]] == step * 2


def test_each_launch_of_an_updated_graph_has_the_calls_of_its_time(lab):
    lab.profile("; ".join(f"graph g; nccl-allreduce {size}; done; graph-launch g" for size in (8, 80)), "--trace")
    assert [size for name, _, size in traced(lab) if name == ALL_REDUCE] == [8, 80]


def test_an_update_relabels_the_nodes_of_a_child_graph(lab):
    graph = "graph g; nccl-allreduce {0}; child-graph; nccl-allreduce {0}0; done; done; graph-launch g"
    lab.profile("; ".join(graph.format(size) for size in (8, 16)), "--trace")
    assert [size for name, _, size in traced(lab) if name == ALL_REDUCE] == [8, 80, 16, 160]


@pytest.mark.parametrize("options", [["--trace"], [*ONE_PASS, "--collective", "allreduce"]], ids=["trace", "counters"])
@pytest.mark.parametrize(
    ("manner", "env", "cause"),
    [
        ("", {"NCCL_NVTX_DISABLE": "1"}, "as NCCL's NVTX ranges are off"),
        ("nccl-2.24", {}, "as this NCCL is older than 2.25"),
        ("nccl-nonblocking", NO_PLUGIN, "as NCCL launches them from another thread"),
    ],
)
def test_a_missing_label_is_explained_once(lab, manner, env, cause, options):
    output = lab.profile(f"{manner}; repeat 2; nccl-allreduce 8; done; sync", *options, env=env)
    assert output.count("no operation, bytes or ranks") == output.count(cause) == 1
