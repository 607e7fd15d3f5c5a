"""Tests how --metric-distribution-groups divides the metrics among the ranks."""

import sqlite3

import pytest
from harness import PASSES, PROF, SPREAD, assert_in_lockstep, assert_measured, free_port, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

GROUPS = ["--metric-distribution-groups", 2]
METRICS = ["dram__bytes_read.sum", "gpu__time_duration.sum", "lts__t_sectors.sum", "sm__ctas_launched.sum"]
FOUR_PASSES = ["--metrics", ",".join(METRICS), "--disable-extra-suffixes"]


@pytest.mark.quick
def test_the_default_metrics_take_fewer_passes(lab, communicator):
    lab.job(communicator, 2, "collective c", *GROUPS).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], "c")
    assert max(result["passes_total"] for result in results) < PASSES
    assert results[0]["metric_ranks"] == results[1]["metric_ranks"]
    assert set(results[0]["metric_ranks"].values()) == {0, 1}
    for name in results[0]["metric_ranks"]:
        assert results[0]["metrics"][name] == results[1]["metrics"][name]
    assert "(rank 1) " in lab.run(PROF, "--import", "report.prof-rep", "--ranks", 0)


@simulated_only
def test_each_value_comes_from_the_nearest_rank(lab):
    lab.job("shmem", 4, "repeat 2; nccl-allreduce 64; done", *GROUPS, *FOUR_PASSES).succeed()
    results = lab.results()
    assert summary(results, "status", "passes_total") == [("complete", 2)] * 4
    assert [sorted(set(result["metric_ranks"].values())) for result in results] == [[0, 1], [0, 1], [1, 2], [2, 3]]


@simulated_only
def test_a_value_that_one_group_withheld_has_that_reason_on_every_rank(lab):
    tcp = ["--communicator", "tcp", "--communicator-tcp-port", free_port(), *GROUPS, *FOUR_PASSES]
    program = lab.script("launch a")
    peers = [
        lab.start(PROF, *tcp, "-o", f"part{rank}", *program, env={"RANK": str(rank), "WORLD_SIZE": "2"})
        for rank in (0, 1)
    ]
    for peer in peers:
        peer.finish()
    name = next(name for name in METRICS if lab.results("part0")[0]["metrics"][name] is not None)
    with sqlite3.connect(lab.folder / "part0.prof-rep") as report:
        withhold = "UPDATE metric_values SET value = NULL, reason = 'its passes disagree' WHERE metric = "
        report.execute(withhold + "(SELECT id FROM metrics WHERE name = ?)", [name])
    lab.run(PROF, "--import", "part0", "--import", "part1", "-o", "report")
    found = [(result["status"], result["not_measured"]) for result in lab.results()]
    assert found == [("complete", {name: "its passes disagree"})] * 2


@simulated_only
@pytest.mark.parametrize("lockstep", [[], ["--lockstep-kernel-launch"]])
def test_separate_reports_join_on_import(lab, lockstep):
    program = lab.script("repeat 2; launch a; done")
    options = [
        "--communicator",
        "tcp",
        "--communicator-tcp-port",
        free_port(),
        *lockstep,
        *GROUPS,
        *FOUR_PASSES,
        *SPREAD,
    ]
    peers = [
        lab.start(PROF, *options, "-o", f"part{rank}", *program, env={"RANK": str(rank), "WORLD_SIZE": "2"})
        for rank in (0, 1)
    ]
    assert all("left to a rank that has no result" in peer.finish() for peer in peers)
    (alone,) = lab.results("part0")
    assert (alone["status"], [alone["metrics"][name] for name in METRICS].count(None)) == ("partial", 2)
    for result in lab.results("part0", "part1"):
        assert result["status"] == "complete"
        assert_measured(result)
