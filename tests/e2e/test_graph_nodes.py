"""Tests copy, fill, host, event and child nodes. scenario checks that each node has its effect once, in order."""

import pytest
from harness import ONE_PASS, PASSES, SPREAD, summary

BLOCKS = "sm__ctas_launched.sum"
MANY_PASSES = ["--set", "basic", "--metrics", BLOCKS]
WHOLE = ["--graph-profiling", "graph"]
COPIES = "scratch copy; scratch copy-offset; scratch copy-2d"
FILLS = "scratch fill-8; scratch fill-16; scratch fill-32"
# The second kernel changes what the nodes before it read, so a node that runs late has another effect.
AROUND = "scratch add; {}; scratch add"
CHILD = f"child-graph; scratch add; scratch host; {FILLS}; done"
EVERY_NODE = AROUND.format(f"wait ready; {COPIES}; {CHILD}; record over")


def profile(lab, script, *options):
    output = lab.profile(script, *options)
    assert "scenario: rank 0 ok" in output
    assert "cannot be measured node by node" not in output
    return lab.results()


def launched(body, times):
    return f"graph g; {body}; done; stream main; record ready; repeat {times}; graph-launch g; done"


@pytest.mark.quick
def test_a_graph_with_every_type_of_node_is_measured_node_by_node(lab):
    results = profile(lab, launched(EVERY_NODE, 2), "-k", "scratch_add", *MANY_PASSES)
    assert summary(results, "workload", "status", "replay_mode") == [("node", "complete", "kernel")] * 6
    assert [result["metrics"][BLOCKS] for result in results] == [1] * 6


@pytest.mark.parametrize("nodes", [COPIES, FILLS, "scratch host"], ids=["copies", "fills", "host"])
def test_other_nodes_run_once_between_batched_kernels(lab, nodes):
    results = profile(lab, launched(AROUND.format(nodes), 3), "-k", "scratch_add", *SPREAD, *ONE_PASS)
    assert summary(results, "workload", "status") == [("node", "complete")] * 6


def test_the_kernels_of_nested_child_graphs_are_measured_in_order(lab):
    body = "launch a 2; child-graph; launch b 3; child-graph; launch c 4; done; done; launch d 5"
    results = profile(lab, launched(body, 1), "--metrics", BLOCKS)
    assert [(each["kernel"], each["metrics"][BLOCKS]) for each in results] == [("a", 2), ("b", 3), ("c", 4), ("d", 5)]


def test_a_wait_node_holds_the_graph_until_another_stream_is_ready(lab):
    graph = "graph g; wait ready; scratch host; launch k; done"
    producer = "stream producer; spin slow 300000; scratch add; record ready"
    results = profile(lab, f"{graph}; {producer}; stream main; graph-launch g", "-k", "k", *ONE_PASS)
    assert summary(results, "workload", "status") == [("node", "complete")]


def test_a_record_node_holds_another_stream_until_the_graph_gets_there(lab):
    graph = "graph g; launch k; spin slow 300000; scratch add; record ready; done"
    consumer = "stream consumer; wait ready; scratch host"
    results = profile(lab, f"{graph}; stream main; graph-launch g; {consumer}", "-k", "k", *ONE_PASS)
    assert summary(results, "workload", "status") == [("node", "complete")]


def test_a_graph_of_kernels_copies_and_fills_is_replayed_whole(lab):
    body = AROUND.format(f"{COPIES}; child-graph; scratch add; {FILLS}; done")
    (result,) = profile(lab, launched(body, 1), *WHOLE, *MANY_PASSES)
    assert (result["workload"], result["status"], result["replay_mode"]) == ("graph", "complete", "kernel")


@pytest.mark.parametrize("node", ["scratch host", "record over", "wait ready", "child-graph; scratch host; done"])
def test_a_graph_whose_effects_leave_the_gpu_is_never_replayed_whole(lab, node):
    (result,) = profile(lab, launched(AROUND.format(node), PASSES), *WHOLE, "-c", 1)
    assert (result["workload"], result["status"], result["replay_mode"]) == ("graph", "complete", "spread")
    assert "other nodes than kernels, copies and fills" in result["replay_reason"]
