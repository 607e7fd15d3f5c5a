"""Tests the rank numbers of processes that no launcher numbers, such as workers that a program starts itself."""

import json
import re

import pytest
from harness import ALL_REDUCE, ONE_PASS, PROF, SCENARIO, Lab, assert_in_lockstep, free_port, simulated_only, summary

pytestmark = [pytest.mark.no_new_threads, simulated_only]

# Each rank has a kernel of its own, which shows who it truly is.
STEP = "@0 launch of_0; @1 launch of_1; @2 launch of_2; nccl-allreduce 4096; sync"
SHMEM = ["--communicator", "shmem"]


def slurm_step(tasks: int) -> dict[str, str]:
    return {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}


def spawn(lab: Lab, workers: int, script: str, parent: bool = True) -> list[object]:
    """The parent launches a kernel, and then each worker does, the last rank first. Only then does NCCL start."""
    first = lab.script("launch early; sync", "first.txt")[1]
    own = [lab.script("launch of_parent; sync", "parent.txt")[1]] if parent else []
    return [SCENARIO, "--spawn", workers, first, lab.script(script)[1], *own]


def sources(lab: Lab) -> list[tuple[int, str]]:
    names, *rows = lab.table("--page", "session")
    return [(int(row[names.index("Rank")]), row[names.index("Rank From")]) for row in rows]


def kernels_by_rank(lab: Lab) -> dict[int, list[str]]:
    results = lab.results()
    assert len(set(summary(results, "rank", "pid"))) == len({result["pid"] for result in results})
    found: dict[int, list[str]] = {}
    for result in results:
        found.setdefault(result["rank"], []).append(result["kernel"])
    return found


@pytest.mark.parametrize(
    ("options", "env", "parent"),
    [([], {}, True), (SHMEM, slurm_step(1), False), (SHMEM, slurm_step(2), True)],
    ids=["plain", "lone-task", "one-of-two-tasks"],
)
def test_workers_get_their_ranks_from_nccl(lab: Lab, options: list[str], env: dict[str, str], parent: bool) -> None:
    output = lab.run(PROF, *options, *ONE_PASS, "-o", "report", *spawn(lab, 2, STEP, parent), env=env)
    workers = {rank: ["early", f"of_{rank}", ALL_REDUCE] for rank in (0, 1)}
    assert kernels_by_rank(lab) == workers | ({2: ["of_parent"]} if parent else {})
    assert sources(lab) == [(0, "NCCL"), (1, "NCCL"), *[(2, "parent")] * parent]
    assert not re.search(r'"early".*\(rank|"of_0".*\(rank 1|"of_1".*\(rank 0', output), output
    assert "==WARNING==" not in output
    if options:
        assert_in_lockstep([result for result in lab.results() if result["kernel"] == ALL_REDUCE], [0, 1], ALL_REDUCE)


def test_the_verdict_blames_the_worker_that_is_late(lab: Lab) -> None:
    program = spawn(lab, 3, "repeat 8; @2 sleep 100; nccl-allreduce 4096; sync; done")
    output = lab.run(PROF, *SHMEM, *ONE_PASS, "-k", "regex:nccl", "-c", 8, "-o", "report", *program)
    assert re.search(r"Verdict:\s+Rank 2 ", output), output


@pytest.mark.parametrize("options", [[], ["--ranks", "1"]], ids=["all", "one"])
def test_a_trace_has_the_true_ranks(lab: Lab, options: list[str]) -> None:
    # With no parent, rank 1 is the first process, and so is first taken for rank 0.
    program = spawn(lab, 2, STEP, parent=not options)
    lab.run(PROF, "--trace", *options, "-o", "report", "--export-trace", "trace.json", *program)
    assert sources(lab) == ([(1, "NCCL")] if options else [(0, "NCCL"), (1, "NCCL"), (2, "parent")])
    events = json.loads((lab.folder / "trace.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    kernels = {(names[event["pid"]].split()[1], event["name"]) for event in events if event["name"][:3] == "of_"}
    assert kernels == ({("1", "of_1")} if options else {("0", "of_0"), ("1", "of_1"), ("2", "of_parent")})
    assert sum(event["name"] == "early" for event in events) == (1 if options else 2)


def test_the_option_ranks_selects_by_the_true_rank(lab: Lab) -> None:
    lab.run(PROF, *SHMEM, *ONE_PASS, "--ranks", 1, "-o", "report", *spawn(lab, 2, STEP, parent=False))
    assert kernels_by_rank(lab) == {1: ["early", "of_1", ALL_REDUCE]}


def test_results_that_turn_out_to_be_unwanted_replace_no_report(lab: Lab) -> None:
    (lab.folder / "report.prof-rep").write_text("earlier")
    output = lab.run(PROF, *SHMEM, *ONE_PASS, "--ranks", 7, "-fo", "report", *spawn(lab, 2, STEP, parent=False))
    assert "turned out to have ranks which --ranks leaves out" in output
    assert (lab.folder / "report.prof-rep").read_text() == "earlier"


def test_workers_without_nccl_are_counted_as_they_were_started(lab: Lab) -> None:
    program = spawn(lab, 2, "@0 launch of_0; @1 launch of_1")
    output = lab.run(PROF, "--replay-mode", "application", "-o", "report", *program)
    assert kernels_by_rank(lab) == {0: ["early", "of_0"], 1: ["early", "of_1"], 2: ["of_parent"]}
    assert {result["status"] for result in lab.results()} == {"complete"}
    assert "(rank" not in output


def test_scripts_that_export_their_ranks_below_profs_that_were_started_by_hand(lab: Lab) -> None:
    tcp = ["--lockstep-kernel-launch", "--communicator-tcp-port", free_port(), "--communicator-num-peers", 2]
    script = lab.script("launch k")
    profs = [lab.start(PROF, *tcp, "-o", "report", "env", f"RANK={rank}", "WORLD_SIZE=2", *script) for rank in (1, 0)]
    assert "==WARNING==" not in "".join(prof.finish() for prof in profs)
    assert_in_lockstep(lab.results(), [0, 1], "k")
    assert sources(lab) == [(0, "launcher"), (1, "launcher")]
