import re

import pytest
from harness import BIN, SANITIZED, simulated_only

pytestmark = [
    simulated_only,
    pytest.mark.unsanitized("the TSan build lacks this one-thread program", under="thread"),
]
takes_minutes = pytest.mark.unsanitized("it would take minutes; scripts/sanitize runs 500 seeds instead")

SIMULATION = BIN / "lockstep-simulation"


@takes_minutes
def test_ten_thousand_seeds(lab):
    output = lab.run(SIMULATION, 10000, timeout=600)
    assert "10000 seeds passed, with up to 1024 ranks" in output
    # A simulation in which nothing goes wrong would prove nothing.
    for event in ("results", "deaths", "timeouts", "handovers", "restarts", "mergers"):
        assert int(re.search(rf"(\d+) {event}", output)[1]) > 100


@takes_minutes
def test_sixteen_thousand_ranks(lab):
    assert "2 seeds passed, with up to 16384 ranks" in lab.run(SIMULATION, 2, 0, 16384, timeout=600)


def test_a_seed_replays(lab):
    trace = lab.run(SIMULATION, 1, 42)
    assert trace.count("\n") > 10
    assert trace == lab.run(SIMULATION, 1, 42)
    assert trace != lab.run(SIMULATION, 1, 43)


def test_the_life_cycle_keeps_its_promises(lab):
    seeds = 2000 if SANITIZED else 10000
    output = lab.run(SIMULATION, "lifecycle", seeds, timeout=600)
    assert f"{seeds} seeds passed" in output
    faults = ("deaths", "freezes", "signals", "hangs", "full disks", "lost heads")
    for event in (*faults, "results", "reruns", "refusals", "failovers", "own reports", "spared jobs"):
        assert int(re.search(rf"(\d+) {event}", output)[1]) > seeds / 100


def test_a_seed_of_the_life_cycle_replays(lab):
    trace = lab.run(SIMULATION, "lifecycle", 1, 42)
    assert "exits with" in trace
    assert trace == lab.run(SIMULATION, "lifecycle", 1, 42)
    assert trace != lab.run(SIMULATION, "lifecycle", 1, 43)


def test_captures_begin_at_one_place_and_never_stall_the_job(lab):
    seeds = 200 if SANITIZED else 3000
    output = lab.run(SIMULATION, "captures", seeds)
    assert f"{seeds} seeds passed" in output
    faults = ("frozen ranks", "frozen commands", "killed commands", "interruptions", "ungated starts")
    for event in (*faults, "captures", "catch-ups", "refusals"):
        assert int(re.search(rf"(\d+) {event}", output)[1]) >= seeds / 200
