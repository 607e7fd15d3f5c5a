"""Tests --trace and --export-trace."""

import json
import sqlite3

import pytest
from harness import ALL_REDUCE, ONE_PASS, PROF, Job, apart, free_port, simulated_only

STREAMS = """name-context main; name-thread launcher; start whole
repeat 3; push step
stream alpha; launch a; stream beta; launch b; stream gamma; launch c; stream copies; copy 4096
pop; done; sync; end whole"""
EVENTS = """SELECT rank, tracks.name, event_names.kind, event_names.name, start_ns, duration_ns, bytes, number
FROM events JOIN tracks ON tracks.id = track JOIN event_names ON event_names.id = events.name ORDER BY start_ns"""


def events(lab, name="report"):
    with sqlite3.connect(lab.folder / f"{name}.prof-rep") as report:
        report.row_factory = lambda _, row: dict(
            zip(["rank", "track", "kind", "name", "start", "duration", "bytes", "number"], row, strict=True)
        )
        return report.execute(EVENTS).fetchall()


def slices(lab):
    """Checks that the exported trace's events nest, and returns them with the names of their rows."""
    lab.run(PROF, "--import", "report", "-f", "--export-trace", "trace.json")
    trace = json.loads((lab.folder / "trace.json").read_text())["traceEvents"]
    names = {(e["name"], e["tid"]): e["args"]["name"] for e in trace if e["name"].endswith("_name") and e["ph"] == "M"}
    found = [e for e in trace if e["ph"] == "X"]
    open_on = {}
    for event in found:
        ends = open_on.setdefault(event["tid"], [])
        while ends and ends[-1] <= event["ts"] + 1e-6:
            ends.pop()
        assert event["ts"] >= 0
        assert not ends or event["ts"] + event["dur"] <= ends[-1] + 1e-6
        ends.append(event["ts"] + event["dur"])
        event.update(row=names["thread_name", event["tid"]], process=names["process_name", event["pid"]])
    return found


def test_a_named_stream_has_one_id_in_every_table(lab):
    lab.profile(STREAMS, *ONE_PASS)
    ids = {result["stream_name"]: result["stream"] for result in lab.results()}
    assert "Trace: where the GPUs' time went" in lab.profile(STREAMS, "--trace")
    named = [e for e in events(lab) if e["track"] in ("alpha", "beta", "gamma", "copies")]
    expected = [("alpha", "a", None), ("beta", "b", None), ("gamma", "c", None), ("copies", "copy on device", 4096)]
    assert sorted((e["track"], e["name"], e["bytes"]) for e in named) == sorted(expected * 3)
    assert {(e["track"], e["number"]) for e in named if e["kind"] == "kernel"} == set(ids.items())
    rows = {e["name"]: e["row"] for e in slices(lab)}
    assert rows["a"].startswith(f"Stream {ids['alpha']} (alpha), context 1 (main)")
    assert "(launcher)" in rows["step"]
    assert lab.kernels() == []


def test_the_default_stream_has_its_name(lab):
    lab.profile("name-stream home; launch a; stream away; launch b", "--trace")
    assert {e["name"]: e["track"] for e in events(lab) if e["kind"] == "kernel"} == {"a": "home", "b": "away"}


def test_kernels_and_ranges_are_on_one_clock(lab):
    lab.profile("launch warm; sync; sleep 20; push work; sleep 2; launch k; sync; sleep 2; pop; sleep 20", "--trace")
    kernel, work = ({e["name"]: e for e in events(lab)}[name] for name in ("k", "work"))
    assert work["start"] < kernel["start"] < kernel["start"] + kernel["duration"] < work["start"] + work["duration"]


@pytest.mark.quick
def test_a_job_is_traced_with_no_gates(lab, communicator):
    script = "@0 launch only; nccl-allreduce 2048; start a; start b; end a; end b; push open"
    lab.job(communicator, 2, script, "--trace", env={"NCCL_PROFILER_PLUGIN": "none"}).succeed()
    found = slices(lab)
    reduces = [e for e in found if e["name"] == ALL_REDUCE]
    assert [e["args"] for e in reduces] == [{"detail": "allreduce of 2048 bytes on 2 ranks", "bytes": 2048}] * 2
    assert [e["process"][:6] for e in reduces] == ["Rank 0", "Rank 1"]
    assert [e["name"] for e in found].count("open") == 2
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        assert report.execute("SELECT count(*) FROM arrivals").fetchone() == (0,)
    lab.run(PROF, "--import", "report", "--import", "report", "--ranks", "1", "-o", "one")
    assert events(lab, "one") == [e for e in events(lab) if e["rank"] == 1]


@pytest.mark.parametrize("manner", ["", "nccl-nonblocking"])
def test_a_collective_has_its_algorithm_and_protocol(lab, manner):
    # The very first kernel's record may be sent before NCCL has reported its algorithm.
    lab.profile(f"{manner}; repeat 2; nccl-allreduce 2048; nccl-allreduce 8192; done", "--trace")
    assert [e["args"]["detail"] for e in slices(lab) if e["name"] == ALL_REDUCE][2:] == [
        "allreduce of 2048 bytes on 1 rank, algorithm TREE, protocol LL",
        "allreduce of 8192 bytes on 1 rank, algorithm RING, protocol SIMPLE",
    ]


@simulated_only
def test_hosts_whose_clocks_differ_are_put_on_one(lab):
    tcp = ["--communicator", "tcp", "--communicator-tcp-port", free_port()]
    command = [PROF, *tcp, "--trace", "-o", "report", *lab.script("collective meet; sync")]
    Job([lab.start(*apart(60 * n), *command, env={"RANK": str(n), "WORLD_SIZE": "2"}) for n in (0, 1)], 2).succeed()
    first, second = (e["start"] + e["duration"] for e in events(lab) if e["name"] == "meet")
    assert abs(first - second) < 1e9


def test_a_killed_rank_keeps_what_it_had_sent(lab):
    lab.profile("launch early; sync; sleep 1500; signal KILL", "--trace", status=137)
    assert "early" in [e["name"] for e in events(lab)]


def test_gated_launches_make_a_timeline_too(lab):
    lab.job("shmem", 2, "repeat 2; collective meet; done", *ONE_PASS).succeed()
    assert sorted(e["name"] for e in slices(lab)) == ["held by prof"] * 4 + ["meet"] * 4


@pytest.mark.parametrize("option", ["-k=a", "--set=full"])
def test_options_for_counters_say_that_they_do_nothing(lab, option):
    assert "has no effect" in lab.run(PROF, "--dry-run", "--trace", *option.split("="))


@simulated_only
def test_a_rank_that_cannot_be_traced_says_so(lab):
    assert "is not traced" in lab.profile("launch k", "--trace", status=3, env={"PROF_SIM_FAULT": "tracing"})


def query(lab, sql, name="report"):
    with sqlite3.connect(lab.folder / f"{name}.prof-rep") as report:
        return report.execute(sql).fetchall()


def test_an_event_has_its_launch_time_its_ranges_and_its_gpu(lab):
    script = "start whole; push outer; push inner; launch a; pop; sleep 5; push late; launch c; pop; pop; end whole"
    lab.profile(script + "; launch b; sync", "--trace")
    lab.run(PROF, "--import", "report", "--import", "report", "-o", "copy")
    for name in ("report", "copy"):
        assert query(lab, "SELECT DISTINCT length(device_uuid) FROM tracks WHERE kind = 'stream'", name) == [(32,)]
        ranges = """SELECT event_names.name, members.kind, members.name FROM events
            JOIN event_names ON id = events.name JOIN range_set_members AS members USING (range_set)
            WHERE event_names.name IN ('a', 'b') ORDER BY 2, position"""
        expected = [("a", "push-pop", "outer"), ("a", "push-pop", "inner"), ("a", "start-end", "whole")]
        assert query(lab, ranges, name) == expected
        times = "SELECT event_names.name, start_ns, queued_ns FROM events JOIN event_names ON id = events.name"
        found = {each: (start, queued) for each, start, queued in query(lab, times, name)}
        launched = {each: found[each][0] - found[each][1] for each in "abc"}
        assert launched["a"] < found["late"][0] - 4e6 < launched["c"] < launched["b"]
        assert found["late"][1] is None


CALLS = """SELECT rank, operation, ranks, comm_rank, peer, event_calls.number FROM event_calls
JOIN events USING (track, sequence) JOIN tracks ON tracks.id = track ORDER BY rank, start_ns, operation DESC"""


def test_nccl_calls_have_numbers_that_match_across_ranks(lab):
    lab.job("shmem", 3, "repeat 2; nccl-allreduce 2048; nccl-ring 512; done; sync", "--trace").succeed()
    assert query(lab, CALLS) == [
        (rank, operation, 3, rank, peer, number)
        for rank in range(3)
        for number in range(2)
        for operation, peer in [("ncclAllReduce", None), ("ncclSend", (rank + 1) % 3), ("ncclRecv", (rank - 1) % 3)]
    ]
    assert len(query(lab, "SELECT DISTINCT communicator FROM event_calls")) == 1
