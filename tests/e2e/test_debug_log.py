"""PROF_LOG=debug says why things happened, and changes nothing else."""

import re
import subprocess

from harness import DRIVER, ONE_PASS, PROF, SPREAD, assert_in_lockstep, launches_for

DEBUG = {"PROF_LOG": "debug"}


def debug_lines(output):
    """Each as who wrote it and its text."""
    lines = [line for line in output.splitlines() if line.startswith("==DEBUG==")]
    found = [re.fullmatch(r"==DEBUG== \d\d:\d\d:\d\d\.\d{6} ([a-z\d ]+): (.+)", line) for line in lines]
    assert None not in found, lines
    return [match.groups() for match in found]


def test_it_says_why_a_gate_opened_a_pass_closed_and_a_mode_was_chosen(lab):
    script = f"repeat {launches_for(2)}; nccl-allreduce 4096; done"
    lines = debug_lines(lab.job("tcp", 2, script, "-c", 1, env=DEBUG).succeed())
    assert_in_lockstep(lab.results(), range(2), "ncclDevKernel_AllReduce_Sum_f32_RING_LL")
    assert any(who == "rank 0 prof" and "opens" in text and "AllReduce" in text for who, text in lines), lines
    for rank in range(2):
        own = "\n".join(text for who, text in lines if who == f"rank {rank} agent")
        assert "by spread replay: NCCL's kernels work with a proxy thread" in own
        assert re.search(r'The pass that ends with "nccl\w+" closed because its batch is full', own)


def test_it_goes_to_standard_error_alone(lab):
    command = [*DRIVER, PROF, *SPREAD, *ONE_PASS, *lab.script("launch k")]
    run = subprocess.run(command, env={**lab.env, **DEBUG}, capture_output=True, text=True, check=True, timeout=60)
    assert {who for who, _ in debug_lines(run.stderr)} >= {"rank 0 agent"}
    assert "==DEBUG==" not in run.stdout


def test_it_is_off_by_default(lab):
    assert "==DEBUG==" not in lab.profile("launch k", *ONE_PASS)
