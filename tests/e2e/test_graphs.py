import pytest
from harness import (
    ALL_REDUCE,
    DURATION,
    ONE_PASS,
    PASSES,
    SPREAD,
    assert_in_lockstep,
    launches_for,
    simulated_only,
    summary,
)

BLOCKS = "sm__ctas_launched.sum"
WHOLE = ["--graph-profiling", "graph"]
GRAPH = "graph g; launch a 2; launch b 3; launch a 2; done"


def blocks(results):
    return [(result["kernel"], result["metrics"][BLOCKS]) for result in results]


@pytest.mark.quick
def test_each_selected_node_gets_its_counters(lab):
    assert "ok" in lab.profile(
        f"{GRAPH}; stream main; graph-launch g", "-k", "a", "--set", "basic", "--metrics", BLOCKS
    )
    results = lab.results()
    assert (
        summary(results, "workload", "status", "replay_mode", "stream_name")
        == [("node", "complete", "kernel", "main")] * 2
    )
    assert blocks(results) == [("a", 2), ("a", 2)]


def test_nodes_are_separate_work_under_spread(lab):
    assert "ok" in lab.profile(f"{GRAPH}; push loop; repeat {PASSES}; graph-launch g; done; pop", *SPREAD)
    results = lab.results()
    assert summary(results, "kernel", "status") == [(name, "complete") for name in "aba"]
    assert all(launch["duration_ns"] > 0 for result in results for launch in result["launches"])


@pytest.mark.quick
def test_the_whole_graph(lab):
    assert "ok" in lab.profile(
        f"{GRAPH}; graph-launch g; launch plain 9", *WHOLE, "--set", "basic", "--metrics", BLOCKS
    )
    results = lab.results()
    assert summary(results, "workload", "status") == [("graph", "complete"), ("kernel", "complete")]
    assert blocks(results) == [("graph", 7), ("plain", 9)]


def test_k_picks_the_graphs_that_hold_a_kernel(lab):
    lab.profile(
        f"{GRAPH}; graph h; launch c 5; done; graph-launch g; graph-launch h", *WHOLE, "-k", "c", "--metrics", BLOCKS
    )
    assert blocks(lab.results()) == [("graph", 5)]


def test_a_captured_collective_by_node_and_whole(lab, communicator):
    script = f"graph g; launch gemm; nccl-allreduce 64; done; repeat {launches_for(2)}; graph-launch g; done"
    for options, name in ((["-k", "regex:nccl"], ALL_REDUCE), (WHOLE, "graph")):
        lab.job(communicator, 2, script, "-c", 1, *options).succeed()
        results = lab.results()
        assert_in_lockstep(results, [0, 1], name)
        assert summary(results[0]["nccl"], "operation", "bytes") == [("ncclAllReduce", 64)]


def test_a_graph_that_signals_through_peer_memory_is_replayed_whole(lab):
    lab.job("shmem", 2, "graph g; launch a; collective c; done; graph-launch g", *WHOLE).succeed()
    assert_in_lockstep(lab.results(), [0, 1], "graph")


def test_nothing_waits_during_a_capture(lab):
    script = "@0 graph g; collective c; done; @1 sleep 3000; launch a"
    output = lab.job("shmem", 2, script, "-k", "c", "--lockstep-timeout", 1).succeed()
    assert "1 that were only captured into a CUDA graph" in output


def test_branches_still_overlap(lab):
    assert "ok" in lab.profile(
        "graph g; launch a; handshake h; launch a; done; graph-launch g; graph-launch g", "-k", "a", *ONE_PASS
    )
    assert summary(lab.results(), "status") == [("complete",)] * 4


def test_an_update_is_followed(lab):
    script = "graph g; launch a 2; done; graph-launch g; graph g; launch a 6; done; graph-launch g"
    assert "ok" in lab.profile(script, "--metrics", BLOCKS)
    assert blocks(lab.results()) == [("a", 2), ("a", 6)]


def test_a_conditional_graph_gets_whole_counters_and_node_timings(lab):
    script = "conditional-graph g; launch a 2; launch b 3; done; graph-launch g; graph-launch g"
    output = lab.profile(script, "-k", "b", "--metrics", BLOCKS)
    assert "cannot be measured node by node, as it has a conditional node" in output
    graph, node = lab.results()
    assert blocks([graph]) == [("graph", 5 + 2)]  # The driver tests the condition with kernels of its own.
    assert (node["kernel"], node["workload"], node["status"], node["grid"]) == ("b", "node", "timing-only", [3, 1, 1])
    assert node["metrics"][DURATION] > 0


@simulated_only
def test_a_graph_never_runs_twice_where_its_launch_cannot_be_called_off(lab):
    output = lab.profile(f"{GRAPH}; graph-launch g", env={"PROF_SIM_FAULT": "fixed-parameters"})
    assert "scenario: rank 0 ok" in output
    assert "this driver does not let prof run its nodes" in output
