"""Tests how prof labels NCCL's launches, and how filters select by those labels."""

import pytest
from harness import ALL_REDUCE, DURATION, ONE_PASS, PROF, summary

pytestmark = pytest.mark.no_new_threads

COLLECTIVES = "repeat 2; nccl-allreduce 1000; nccl-allreduce 8000; nccl-exchange 500 0,1; launch k; done"


@pytest.mark.quick
def test_a_launch_has_its_operation_and_bandwidths(lab):
    lab.job("shmem", 3, COLLECTIVES, *ONE_PASS, "--ranks", "0").succeed()
    reduce, _, exchange, local = lab.results()[:4]
    seconds = reduce["metrics"][DURATION] / 1e9
    assert reduce["collective"] == {
        "operation": "allreduce",
        "bytes": 1000,
        "ranks": 3,
        "algorithm": "TREE",
        "protocol": "LL",
        "algorithm_bandwidth": pytest.approx(1000 / seconds),
        "bus_bandwidth": pytest.approx(1000 / seconds * 2 * 2 / 3),
        "transfer_ns": reduce["metrics"][DURATION],
        "waiting_ns": None,
        "may_include_waiting": True,
    }
    assert summary([exchange["collective"]], "operation", "bytes", "algorithm") == [("sendrecv", 500, None)]
    assert local["collective"] is None
    assert "NCCL: sendrecv of 500 bytes in 2 calls on 3 ranks, communicator" in lab.run(PROF, "--import", "report")
    assert set(lab.kernels("--collective", "send")) == {"ncclDevKernel_SendRecv"}


def test_collectives_are_selected_by_operation_and_size(lab):
    options = [*ONE_PASS, "--ranks", "0", "--collective"]
    lab.job("shmem", 2, COLLECTIVES, *options, "all_reduce,Broadcast", "--collective-min-bytes", "8000").succeed()
    assert [(result["kernel"], result["collective"]["bytes"]) for result in lab.results()] == [(ALL_REDUCE, 8000)] * 2
    assert "no NCCL operation of the kind and size" in lab.job("shmem", 2, COLLECTIVES, *options, "gather").succeed()
    assert "Nearest: allreduce" in lab.run(PROF, "--dry-run", "--collective", "alreduce", status=1)


def choices(lab, *report):
    return {(c["bytes"], c["algorithm"], c["protocol"]) for c in (r["collective"] for r in lab.results(*report))}


def test_algorithm_and_protocol_are_not_taken_from_the_name(lab, communicator):
    lab.job(communicator, 2, "repeat 2; nccl-allreduce 1000; nccl-allreduce 8000; done", *ONE_PASS).succeed()
    assert choices(lab) == {(1000, "TREE", "LL"), (8000, "RING", "SIMPLE")}
    lab.run(PROF, "--import", "report", "--collective-min-bytes", "8000", "-o", "large")
    assert choices(lab, "large") == {(8000, "RING", "SIMPLE")}
    for page in ("details", "ranks"):
        assert "on 2 ranks, algorithm TREE, protocol LL, communicator" in lab.run(
            PROF, "--import", "report", "--page", page
        )
    heading, *rows = lab.table("--page", "ranks")
    assert {row[heading.index("Protocol")] for row in rows} == {"LL", "SIMPLE"}


def test_the_older_plugin_interface_gives_them_too(lab):
    lab.profile("nccl-2.27; nccl-allreduce 8000", *ONE_PASS)
    assert choices(lab) == {(8000, "RING", "SIMPLE")}


def test_a_non_blocking_communicators_launches_are_labelled_and_selected(lab):
    options = [*ONE_PASS, "--ranks", "0", "--collective-min-bytes", "1"]
    lab.job("shmem", 2, f"nccl-nonblocking; {COLLECTIVES}", *options).succeed()
    labels = summary([result["collective"] for result in lab.results()], "operation", "bytes", "ranks")
    assert labels == [("allreduce", 1000, 2), ("allreduce", 8000, 2), ("sendrecv", 500, 2)] * 2


def test_a_non_blocking_communicator_waits_for_its_own_ranks_however_late(lab):
    script = "nccl-nonblocking; @1 sleep 2500; nccl-allreduce 8 0,1; sync; @2 sleep 4000"
    lab.job("shmem", 3, script, *ONE_PASS, "--ranks", "0").succeed()
    (result,) = lab.results()
    assert not result["duration_includes_launch_overhead"]


@pytest.mark.parametrize("manner", ["", "nccl-nonblocking"])
def test_each_launch_of_a_group_has_the_calls_of_its_own_communicator(lab, manner):
    """The ranks queue their calls in a circle, and NCCL launches them in the order of the communicators' ids."""
    pairs = ["0,1", "1,2", "0,2"]
    calls = [
        f"@{rank} stream s{n}; @{rank} nccl-allreduce {100 * (n + 1)} {pairs[n]}"
        for rank in range(3)
        for n in (rank, (rank + 2) % 3)
    ]
    script = f"{manner}; nccl-group; {'; '.join(calls)}; done; sync"
    lab.job("shmem", 3, script, *ONE_PASS).succeed()
    labels = {(r["rank"], r["collective"]["bytes"], r["collective"]["ranks"]) for r in lab.results()}
    assert labels == {(0, 100, 2), (0, 300, 2), (1, 200, 2), (1, 100, 2), (2, 300, 2), (2, 200, 2)}


def test_a_choice_that_is_told_after_the_last_launch_is_kept(lab):
    lab.profile("nccl-allreduce 8000", *ONE_PASS, "-c", "1")
    assert choices(lab) == {(8000, "RING", "SIMPLE")}


def test_the_users_own_plugin_is_left_in_place(lab):
    lab.profile("nccl-allreduce 8000", *ONE_PASS, env={"NCCL_PROFILER_PLUGIN": "none"})
    assert choices(lab) == {(8000, None, None)}


def test_a_baseline_shows_that_the_choice_has_changed(lab):
    script = "nccl-allreduce 1000; nccl-allreduce 8000"
    lab.profile(script, *ONE_PASS)
    (lab.folder / "report.prof-rep").rename(lab.folder / "before.prof-rep")
    page = lab.profile(script, *ONE_PASS, "--baseline", "before", env={"NCCL_ALGO": "RING"})
    assert "1000 bytes on 1 rank: NCCL chose algorithm RING, protocol LL; it was algorithm TREE, protocol LL" in page
    assert page.count("NCCL chose") == 1
    assert "in the baseline" not in page
