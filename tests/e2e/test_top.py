"""Tests --top: a trace of a few steady steps, and then counters for the work that takes most time."""

import json
import os
import random
import re
import shutil
import signal
import sqlite3

import pytest
from harness import PROF, ROOT, SCENARIO, pause_until, pids_named, rank_of, simulated_only

pytestmark = simulated_only


def example(lab, name):
    """A scenario's ranks find each other by its folder, so tests that run at once each need a copy."""
    return [SCENARIO, shutil.copy(ROOT / f"examples/{name}.scenario", lab.folder)]


def summary(lab):
    return json.loads(lab.run(PROF, "--import", "report", "--json"))


def statuses(found):
    return [[(each["rank"], each["status"]) for each in work["results"]] for work in found["top"]]


def complete_on(*ranks):
    return [(rank, "complete") for rank in ranks]


@pytest.mark.alone
@pytest.mark.parametrize("communicator", ["shmem", "tcp"])
def test_the_slow_loader_is_named_and_the_costliest_work_is_measured_on_both_ranks(lab, communicator):
    output = lab.launch(communicator, 2, example(lab, "llama"), "--top", "10").succeed()
    assert "==WARNING==" not in output
    page = lab.run(PROF, "--import", "report")
    assert page in output
    assert page.startswith("Verdict: rank 1 holds the others up")
    assert len(page.splitlines()) <= 35
    assert max(map(len, page.splitlines()[1:])) <= 120
    found = summary(lab)
    assert [(each["rank"], each["kind"]) for each in found["stragglers"]] == [(1, "late host")]
    assert (found["settled"], found["missing"]) == (True, [])
    assert statuses(found) == [complete_on(0, 1)] * 10
    assert found["top"][0]["detail"] == "allreduce of 1048576 bytes on 2 ranks"
    assert all(work["limit"] for work in found["top"])
    assert re.search(r"\n  1\. Up to .* from waiting for rank 1\n", page)
    # The gates and the trace have both timed the collective, and the details page shows the trace's figure too.
    [traced] = [work for work in found["work"] if work["detail"] == found["top"][0]["detail"]]
    bandwidth = f"bus bandwidth {traced['bus_bytes_per_second'] / 1e9:.3g} GB/s, in the trace"
    assert bandwidth in lab.run(PROF, "--import", "report", "--page", "details")
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        joined = "top_work JOIN results USING (run, rank, host, pid, sequence)"
        assert report.execute(f"SELECT count(*) FROM {joined} WHERE name = kernel").fetchone() == (20,)
    assert len(lab.run(PROF, "--import", "report", "--page", "raw", "--json").splitlines()) == 20


@pytest.mark.parametrize(("name", "pieces"), [("decode", 4), ("stencil", 2)])
def test_graphs_and_rings_are_measured(lab, name, pieces):
    assert "==WARNING==" not in lab.launch("shmem", 2, example(lab, name), "--top", 4).succeed()
    assert statuses(summary(lab)) == [complete_on(0, 1)] * pieces


def test_kernels_that_look_alike_are_told_apart_and_the_job_is_then_left_alone(lab):
    step = "spin gemm 300; launch a; spin gemm 9000; launch b; spin gemm 3000; launch c; launch d; launch e; sync"
    output = lab.profile(f"spin initialise 100000; repeat 40; {step}; done", "--top", "2", "--json", "--quiet")
    found = summary(lab)
    assert json.loads(next(line for line in output.splitlines() if line.startswith("{"))) == found
    assert [(work["name"], work["calls"]) for work in found["top"]] == [("gemm", 1)] * 2
    assert found["top"][0]["duration_ns"] >= 9e6 > found["top"][1]["duration_ns"] >= 3e6
    assert len(found["ranks"][0]["steps"]) < 20
    heading, *rows = lab.table("--page", "raw")
    durations = [float(row[heading.index("gpu__time_duration.sum")].replace(",", "")) for row in rows[1:]]
    assert durations == pytest.approx([9e6, 3e6], rel=0.1) or durations == pytest.approx([3e6, 9e6], rel=0.1)


def test_each_pipeline_stage_measures_its_own_work(lab):
    first = "@0 spin embed 6000; " + "; ".join(f"@0 launch a{i}" for i in range(12))
    second = "@1 spin head 5000; " + "; ".join(f"@1 launch b{i}" for i in range(6))
    script = f"repeat 30; {first}; nccl-exchange 1024 0,1; {second}; sync; done"
    output = lab.job("shmem", 2, script, "--top", "3", env={"PROF_LOG": "debug"}).succeed()
    assert "==WARNING==" not in output
    assert "stops waiting" not in output
    found = summary(lab)
    by_name = dict(zip((work["name"] for work in found["top"]), statuses(found), strict=True))
    assert (by_name["embed"], by_name["head"]) == (complete_on(0), complete_on(1))


def test_a_job_that_never_settles_gets_its_kernels_by_name(lab):
    dice = random.Random(1)
    script = "; ".join(f"launch k{i} {dice.randrange(1, 99)}; spin slow 5000; sync" for i in range(120))
    output = lab.profile(script, "--top", "1", "--duration", "0.1")
    assert "steps had not settled in time" in output
    found = summary(lab)
    assert (found["settled"], found["top"][0]["name"], statuses(found)) == (False, "slow", [complete_on(0)])


def test_a_job_that_ends_early_says_what_is_missing(lab):
    output = lab.profile("repeat 3; spin slow 2000; launch b; sync; done", "--top", "1")
    assert "There are no counters: the job or the capture ended before its steps had settled" in output
    assert re.search(r"slow +kernel +3 ", output)
    assert [each["name"] for each in summary(lab)["kernels_by_name"]] == ["slow"]
    step = "spin slow 2000; " + "; ".join(f"launch k{i}" for i in range(16))
    output = lab.profile(f"repeat 9; {step}; sync; done; sleep 500; {step}; sync", "--top", "1")
    assert "Of 1 result, 0 did not begin and 1 did not get all their passes" in output
    assert summary(lab)["top"][0]["limit"] is None


def test_the_others_go_on_when_a_rank_is_lost_before_the_choice(lab):
    step = "spin slow 5000; " + "; ".join(f"launch k{i}" for i in range(8))
    job = lab.job("shmem", 2, f"launch a; sync; {pause_until('go')}; repeat 60; {step}; sync; done", "--top", "1")
    job.processes[0].wait_for("Connected to process", 2)
    os.kill(next(pid for pid in pids_named("scenario", lab.folder) if rank_of(pid) == 1), signal.SIGKILL)
    job.processes[0].wait_for("was lost")
    (lab.folder / "go").touch()
    assert "timed out" not in job.finish(status=3)
    assert statuses(summary(lab)) == [complete_on(0)]


def test_a_rank_chooses_by_itself_when_the_head_is_lost(lab):
    step = "spin slow 5000; " + "; ".join(f"launch k{i}" for i in range(8))
    job = lab.job("tcp", 2, f"launch a; sync; {pause_until('go')}; repeat 60; {step}; sync; done", "--top", "1")
    for process in job.processes:
        process.wait_for("Connected to process")
    job.processes[0].kill()
    (lab.folder / "go").touch()
    output = job.processes[1].finish(status=3)
    assert "scenario: rank 1 ok" in output
    assert re.search(r"slow \(1\) .* 1 of 1\n", output)


def test_a_graph_that_cannot_be_taken_apart_is_one_piece_of_work(lab):
    graph = "conditional-graph g; launch a 2; spin b 2000; done"
    lab.profile(f"{graph}; repeat 90; graph-launch g; sync; done", "--top", "1")
    found = summary(lab)
    assert (found["top"][0]["name"], statuses(found)) == ("graph", [complete_on(0)])
    assert found["top"][0]["duration_ns"] >= 2e6


@pytest.mark.parametrize(
    "options", ["--trace", "-k gemm", "-c 3", "--ranks 0", "--replay-mode application", "--graph-profiling graph"]
)
def test_options_that_contradict_it_are_refused(lab, options):
    assert "--top cannot go with --" in lab.profile("launch a", "--top", "3", *options.split(), status=1)
