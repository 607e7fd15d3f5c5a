import re
import shlex
import sys

import pytest
from harness import (
    ALL_REDUCE,
    DURATION,
    MPIRUN,
    ON_GPU,
    PASSES,
    PROF,
    SCENARIO,
    assert_in_lockstep,
    assert_measured,
    launches_for,
    need,
    simulated_only,
    summary,
)

pytestmark = pytest.mark.no_new_threads

APPLICATION = ["--replay-mode", "application"]


def by_run(lab, *scripts):
    """Returns a program that takes the next of these scripts each time it runs, and then repeats the last."""
    for number, script in enumerate(scripts, 1):
        lab.script(script, f"run{number}")
    counter = f'echo >> runs$RANK; run=$(wc -l < runs$RANK); [ -e run$run ] || run={len(scripts)}; exec "$0" run$run'
    return ["sh", "-c", counter, SCENARIO]


def replay(lab, program, *options, status=0):
    return lab.run(PROF, *APPLICATION, "-f", "-o", "report", *options, *program, status=status)


@pytest.mark.parametrize("buffer", ["file", pytest.param("memory", marks=simulated_only)])
def test_the_program_runs_once_a_pass(lab, buffer):
    options = ["--app-replay-buffer", buffer, "--set", "basic", "--metrics", "sm__ctas_launched.sum"]
    output = replay(lab, lab.script("launch a 3; launch a 5"), *options)
    results = lab.results()
    assert output.count("scenario: rank 0 ok") == results[0]["passes_total"] >= PASSES
    assert f"Application replay pass {PASSES}" in output
    assert summary(results, "status", "replay_mode") == [("complete", "application")] * 2
    assert [result["metrics"]["sm__ctas_launched.sum"] for result in results] == [3, 5]
    assert [launch["pass"] for launch in results[0]["launches"]] == list(range(results[0]["passes_total"]))
    assert_measured(results[1])


@simulated_only
@pytest.mark.parametrize("shared", [False, True])
def test_ranks_run_again_together(lab, communicator, shared):
    script = "nccl-allreduce 64; nccl-allreduce 64; nccl-allreduce 64"
    output = lab.job(
        communicator, 2, script, *APPLICATION, "-s", 1, "-c", 1, env=lab.shared_gpu() if shared else None
    ).finish()
    assert output.count("scenario: rank 1 ok") == PASSES * (2 if shared else 1)
    assert_in_lockstep(lab.results(), [0, 1], ALL_REDUCE)


def test_prof_above_mpirun_and_below_it(lab):
    need("mpirun")
    program = lab.script("collective c")
    options = [*APPLICATION, "--metrics", f"{DURATION},sm__ctas_launched.sum", "-f", "-o", "report"]
    lab.run(PROF, "--communicator", "shmem", *options, *MPIRUN, "-n", 2, *program)
    assert_in_lockstep(lab.results(), [0, 1], "c")
    lab.run(*MPIRUN, "-n", 2, PROF, "--lockstep-kernel-launch", *options, *program)
    assert_in_lockstep(lab.results(), [0, 1], "c")
    assert {result["replay_mode"] for result in lab.results()} == {"application"}


@simulated_only
def test_an_mpi_program_below_its_launcher_gets_spread_and_the_command(lab):
    need("mpirun")
    lab.script(f"repeat {launches_for(2)}; collective c; done")
    run = f"subprocess.run([{SCENARIO!r}, 'script.txt'], check=True)"
    (lab.folder / "app.py").write_text(f"import ctypes, subprocess\nctypes.CDLL('libmpi.so.40')\n{run}")
    options = ["--lockstep-kernel-launch", "--communicator", "tcp", *APPLICATION, "-c", 1, "-f", "-o", "report"]
    output = lab.run(*MPIRUN, "-n", 2, PROF, *options, sys.executable, "app.py")
    assert summary(lab.results(), "status", "replay_mode") == [("complete", "spread")] * 2
    assert "MPI_Init" in lab.results()[0]["replay_reason"]
    advised = shlex.split(re.search(r"in front of the launcher: prof (.*)", output)[1])
    at = advised.index("mpirun")
    lab.run(PROF, *advised[:at], *MPIRUN, *advised[at + 1 :])
    assert summary(lab.results(), "status", "replay_mode") == [("complete", "application")] * 2


@simulated_only
def test_no_program_below_torchrun_is_run_again(lab):
    need("torchrun")
    program = lab.script(f"say once; repeat {PASSES}; collective c; done")
    options = ["--lockstep-kernel-launch", *APPLICATION, "-c", 1, "-o", "report"]
    output = lab.run("torchrun", "--standalone", "--nproc_per_node=2", "--no-python", PROF, *options, *program)
    assert output.count("once\n") == 2
    assert "cannot join torchrun's store twice" in output
    assert summary(lab.results(), "status", "replay_mode") == [("complete", "spread")] * 2


@simulated_only
def test_kill_ends_every_run(lab):
    replay(lab, lab.script("launch a; sleep 100000"), "-c", 1, "--kill", "yes")
    assert summary(lab.results(), "status") == [("complete",)]


@simulated_only
@pytest.mark.parametrize(
    ("second", "options", "complaint"),
    [
        ("launch b 2; launch a", [], None),
        ("launch b 2; launch a", ["--app-replay-mode", "strict"], r'launch 1 of rank 0 is "b" .* had "a"'),
        ("launch a; launch c; launch b 2", [], r'launch 2 of rank 0 is "c" .* had "b"'),
        ("launch a; launch c; launch b 2", ["--app-replay-mode", "relaxed"], None),
        ("launch a", [], r'rank 0 did not launch "b"'),
        ("launch a; launch b 3", [], r'is "b" \(3, 1, 1\).* had "b" \(2, 1, 1\)'),
        ("launch a; launch b 3", ["--app-replay-match", "name"], None),
        ("launch a; stream other; launch b 2", [], None),
        ("launch a; stream other; launch b 2", ["--app-replay-match", "all"], r'launch 2 of rank 0 is "b"'),
    ],
)
def test_runs_that_differ(lab, second, options, complaint):
    output = replay(lab, by_run(lab, "launch a; launch b 2", second), *options, status=1 if complaint else 0)
    results = lab.results()
    assert [result["kernel"] for result in results] == ["a", "b"]
    if complaint:
        assert re.search(f"Run 2 of the program differs from the first: .*{complaint}", output)
        assert output.count("rank 0 ok") == 2
        assert results[1]["passes_done"] == 1
    else:
        assert {result["status"] for result in results} == {"complete"}


@simulated_only
def test_relaxed_keeps_what_it_could_not_pair(lab):
    output = replay(lab, by_run(lab, "launch a; launch b", "launch a"), "--app-replay-mode", "relaxed")
    assert summary(lab.results(), "status", "passes_done") == [("complete", PASSES), ("partial", 1)]
    assert "run 2 of the program did not launch it" in output


@pytest.mark.quick
def test_a_run_that_fails_is_named_with_its_metrics(lab):
    output = replay(lab, by_run(lab, "launch a", "launch a", "exit 7"), status=7)
    line = re.search(rf'Run 3 of the program failed with status 7. It was for pass 3 of {PASSES} of "a" .*', output)[0]
    assert ("which holds" if ON_GPU else "one of those for") in line
    assert "sm__throughput" in line or ON_GPU
    assert summary(lab.results(), "status", "passes_done") == [("partial", 2)]


@simulated_only
def test_a_failure_is_passed_over_on_request(lab):
    replay(lab, lab.script("launch a; run false"), "--check-exit-code", "no", status=1)
    assert summary(lab.results(), "status") == [("complete",)]


@simulated_only
def test_a_run_that_hangs_is_ended(lab):
    output = replay(lab, by_run(lab, "launch a", "sleep 100000"), "--lockstep-timeout", 1, status=3)
    assert re.search(r"Run 2 of the program hung. It was for pass 2 .*sm__throughput", output)
    assert summary(lab.results(), "status", "passes_done") == [("partial", 1)]


@simulated_only
def test_no_rank_runs_again_once_one_has_failed(lab):
    job = lab.launch("tcp", 2, by_run(lab, "launch a", "launch a; @1 run false"), *APPLICATION)
    assert job.processes[0].finish().count("rank 0 ok") == 2
    assert "Run 2 of the program failed" in job.processes[1].finish(1)
    assert summary(lab.results(), "passes_done") == [(2,), (2,)]


@simulated_only
def test_every_run_reads_the_same_input(lab):
    (lab.folder / "input").write_text("launch a\n")
    program = f"cat > script.txt; exec {SCENARIO} script.txt"
    lab.run("sh", "-c", '"$@" < input', "sh", PROF, *APPLICATION, "-o", "report", "sh", "-c", program)
    assert summary(lab.results(), "status") == [("complete",)]
