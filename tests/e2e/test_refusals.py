"""Tests what prof does when it cannot get the counters, agreement between ranks, a port, a disk or a sound report."""

import socket
import sqlite3

import pytest
from harness import (
    DURATION,
    MPIRUN,
    ON_GPU,
    ONE_PASS,
    PASSES,
    PROF,
    ROOT,
    SPREAD,
    Job,
    assert_in_lockstep,
    free_port,
    need,
    need_namespaces,
    placed,
    simulated_only,
    summary,
)

pytestmark = pytest.mark.no_new_threads

REMEDIES = {"busy": "dcgmi profile --pause", "no-permission": "NVreg_RestrictProfilingToAdminUsers=0"}
COLLECTIVES = f"repeat {PASSES}; nccl-allreduce 8; sync; done"


def assert_timing_only(result):
    assert result["status"] == "timing-only"
    assert result["metrics"][DURATION] > 0
    assert result["metrics"]["sm__cycles_active.avg"] is None
    assert result["metrics"]["launch__grid_size"] == 1


@simulated_only
@pytest.mark.parametrize("fault", REMEDIES)
def test_counters_refused_on_all_ranks(lab, communicator, fault):
    output = lab.job(communicator, 2, COLLECTIVES, "-c", 1, env={"PROF_SIM_FAULT": fault}).finish(3)
    assert output.count(" ok\n") == 2
    assert [output.count(remedy) for remedy in REMEDIES.values()] == [2 * (name == fault) for name in REMEDIES]
    results = lab.results()
    assert summary(results, "rank") == [(0,), (1,)]
    for result in results:
        assert_timing_only(result)


@simulated_only
@pytest.mark.parametrize("fault", REMEDIES)
def test_counters_refused_on_one_rank(lab, communicator, fault):
    prefix = ["sh", "-c", f'[ $RANK = 0 ] || export PROF_SIM_FAULT={fault}; exec "$@"', "sh"]
    job = lab.job(communicator, 2, COLLECTIVES, "-c", 1, prefix=prefix)
    assert "==ERROR== Rank 1 on" in job.processes[-1].finish(3)
    job.processes[0].finish(3)
    complete, refused = lab.results()
    assert (complete["status"], complete["gate"]) == ("complete", refused["gate"])
    assert_timing_only(refused)


def test_counters_held_by_another_job(lab):
    gpu = lab.shared_gpu()
    # This process keeps the counters, because its result is unfinished.
    holder = lab.start(PROF, *SPREAD, *lab.script("launch k; sync; say holding; sleep 50000", "holder.txt"), env=gpu)
    holder.wait_for("holding")
    assert REMEDIES["busy"] in lab.profile("launch k", status=3, env=gpu)
    assert_timing_only(*lab.results())
    assert REMEDIES["busy"] in lab.run(PROF, "--doctor", status=1, env=gpu)


@simulated_only
def test_cupti_is_taken_on_one_rank(lab, communicator):
    prefix = ["sh", "-c", '[ $RANK = 0 ] || export PROF_SIM_FAULT=subscribed; exec "$@"', "sh"]
    output = lab.job(communicator, 2, COLLECTIVES, prefix=prefix).finish(3, timeout=30)
    assert output.count(" ok\n") == 2
    assert "goes on unprofiled: the program, or another tool, had already subscribed to CUPTI" in output
    assert summary(lab.results(), "rank", "status") == [(0, "complete")]


@pytest.mark.quick
def test_the_program_finalizes_cupti(lab):
    script = f"repeat {PASSES + 1}; launch before; done; cupti-finalize; launch after; sleep 2500"
    output = lab.profile(script, *SPREAD, status=3)
    assert "scenario: rank 0 ok" in output
    assert "the program has called cuptiFinalize" in output
    assert summary(lab.results(), "kernel", "status") == [("before", "complete"), ("before", "partial")]


@simulated_only
def test_the_program_traces_kernels_itself(lab):
    assert "prof loses the durations" in lab.profile("launch k", *ONE_PASS, env={"PROF_SIM_FAULT": "tracing"})
    (result,) = lab.results()
    assert (result["status"], result["launches"][0]["duration_ns"]) == ("complete", None)


@pytest.mark.parametrize(
    ("ranks", "options", "words"),
    [
        ((0, 1), ["-k", "other"], "were given different -k"),
        ((0, 1), ["--metrics", DURATION], "were given different --metrics"),
        ((0, 1), ["--communicator-num-peers", 3], "expect 2 and 3 peers"),
        ((0, 0), [], "There is a rank 0 on"),
        ((1, 1), [], "There is a rank 1 on"),
    ],
)
def test_ranks_that_disagree_all_stop_before_the_program(lab, ranks, options, words):
    port = free_port()
    peers = [
        lab.start_peer(ranks[0], 2, port, "echo", "ran"),
        lab.start_peer(ranks[1], 2, port, *options, "echo", "ran"),
    ]
    for peer in peers:
        output = peer.finish(1, timeout=30)
        assert words in output
        assert "ran\n" not in output


def test_the_port_is_taken(lab):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        for peer in [lab.start_peer(rank, 2, port, "true") for rank in (0, 1)]:
            assert f"Port {port} on 127.0.0.1 is taken" in peer.finish(1, timeout=30)


def test_two_jobs_start_at_once(lab):
    need("mpirun")
    script = lab.script("repeat 2; collective c; done; sleep 300")
    options = ["--lockstep-kernel-launch", "--metrics", "launch__grid_size", "-c", 1]
    jobs = {name: Job([lab.start(*MPIRUN, "-n", 2, PROF, *options, "-o", name, *script)], 2) for name in "ab"}
    for name, job in jobs.items():
        job.succeed()
        assert_in_lockstep(lab.results(name), [0, 1], "c")


def test_a_job_starts_straight_after_a_killed_one(lab):
    port = free_port()
    hanging = lab.script("collective c; sync; say running; sleep 50000")
    killed = [lab.start_peer(rank, 2, port, "-f", "-o", "report", *hanging) for rank in (0, 1)]
    killed[1].wait_for("running")
    for process in killed:
        process.kill()
    script = lab.script("collective c")
    Job([lab.start_peer(rank, 2, port, "-f", "-o", "report", *script) for rank in (0, 1)], 2).succeed()
    assert_in_lockstep(lab.results(), [0, 1], "c")


@simulated_only
def test_a_rank_starts_the_next_job_while_the_head_is_still_in_the_last(lab):
    port = free_port()
    script = lab.script("launch k; @0 sleep 1000")
    prof = f"{PROF} --lockstep-kernel-launch --communicator-tcp-port {port}"
    loop = f'for name in a b; do {prof} -o $name "$@" || exit; done'
    for rank in [lab.start("sh", "-c", loop, "sh", *ONE_PASS, *script, env=placed(r)) for r in (0, 1)]:
        rank.finish()
    for name in "ab":
        assert_in_lockstep(lab.results(name), [0, 1], "k")


def test_one_ranks_unwritable_report_stops_all_before_the_program(lab):
    port = free_port()
    peers = [lab.start_peer(rank, 2, port, "-o", path, "echo", "ran") for rank, path in enumerate(["r", "absent/r"])]
    for peer in peers:
        output = peer.finish(1, timeout=30)
        assert "absent/r.prof-rep cannot be written: No such file or directory" in output
        assert "ran\n" not in output


def on_small_disk(size, options=("-o", "disk/report")):
    need_namespaces()
    mount = f'mkdir disk && mount -t tmpfs -o size={size} disk disk && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, "sh", PROF, *options]


def test_a_full_disk_is_found_before_the_program_starts(lab):
    output = lab.run(*on_small_disk("16k"), "echo", "ran", status=1)
    assert "cannot be written: No space left on device" in output
    assert "ran\n" not in output


def test_a_disk_that_fills_up_loses_nothing(lab):
    script = lab.script("launch k; sync; sleep 300; repeat 400; launch k; done")
    output = lab.run(*on_small_disk("200k"), *ONE_PASS, *script, status=1, env={"TMPDIR": str(lab.folder)})
    assert "disk/report.prof-rep: database or disk is full. All results were saved to another file" in output
    assert len(lab.results(*lab.folder.glob("prof-*.prof-rep"))) == 401


@pytest.mark.bulk
@simulated_only
@pytest.mark.parametrize("size", ["16k", "1m", "5m", "10m", "13m"])
def test_a_temporary_disk_that_fills_up_loses_nothing(lab, size):
    script = lab.script(f"repeat 600; launch {'k' * 4000}; done")
    prof = on_small_disk(size, options=("--csv", "--page", "raw"))
    output = lab.run(*prof, *ONE_PASS, *script, env={"TMPDIR": str(lab.folder / "disk")})
    assert "==ERROR==" not in output
    assert sum(line.startswith('"') and "k" * 4000 in line for line in output.splitlines()) == 600


@simulated_only
def test_a_name_that_is_taken_during_the_run_is_left_alone(lab):
    output = lab.run(PROF, "-o", "report", *lab.script("run sh -c 'echo theirs >report.prof-rep'; launch k"))
    assert (lab.folder / "report.prof-rep").read_text() == "theirs\n"
    assert "report.1.prof-rep" in output
    assert summary(lab.results("report.1.prof-rep"), "kernel") == [("k",)]


@simulated_only
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "not a prof report"),
        (lambda data: b"NVR\0" + data, "not a prof report"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:8192] + b"\xff" * 8192 + data[16384:], "damaged|malformed"),
        ("PRAGMA application_id = 0", "not a prof report"),
        ("PRAGMA user_version = 99", "format version 99"),
        ("DROP TABLE samples", "no such table"),
        ("UPDATE results SET status = 'fine'", "unknown word 'fine'"),
    ],
)
def test_a_damaged_or_foreign_report(lab, damage, words):
    data = (ROOT / "tests/data/format1.prof-rep").read_bytes()
    (lab.folder / "bad").write_bytes(damage(data) if callable(damage) else data)
    if not callable(damage):
        sqlite3.connect(lab.folder / "bad").executescript(damage)
    output = lab.run(PROF, "--import", "bad", "--json", status=1)
    assert output.startswith("==ERROR== Cannot read the report bad: ")
    assert any(word in output for word in words.split("|"))


def test_doctor(lab):
    lines = lab.run(PROF, "--doctor").splitlines()
    assert [line.split()[1] for line in lines] == ["Driver:", "CUPTI:", "Counter", "Counters,"]
    assert ("SIMULATED" in lines[0]) != ON_GPU


@simulated_only
@pytest.mark.parametrize("fault", REMEDIES)
def test_doctor_gives_the_remedy(lab, fault):
    (error,) = [
        line
        for line in lab.run(PROF, "--doctor", status=1, env={"PROF_SIM_FAULT": fault}).splitlines()
        if "ERROR" in line
    ]
    assert REMEDIES[fault] in error


def test_doctor_under_a_launcher_checks_the_rendezvous(lab):
    need("mpirun")
    output = lab.run(*MPIRUN, "-n", 2, PROF, "--doctor", env=lab.shared_gpu())
    assert output.count("Rendezvous: joined the head on 127.0.0.1, in a job of 2 peers") == 2
    assert output.count(": free.") == 2


def test_doctor_names_a_rank_that_does_not_come(lab):
    peer = lab.start_peer(0, 2, free_port(), "--doctor", "--communicator-timeout", 1)
    assert "Rendezvous: After 1 s, rank 1 had not joined" in peer.finish(1)
