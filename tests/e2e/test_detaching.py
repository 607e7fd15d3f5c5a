"""Once -c is reached, the agent leaves CUPTI altogether."""

import pytest
from harness import ON_GPU, ONE_PASS, summary

DONE = "launch k; sync; sleep 400"


def detaches(lab, script):
    """Tells whether the program could subscribe to CUPTI after the script, which it cannot while the agent is there."""
    log = lab.folder / "calls"
    output = lab.profile(f"{script}; cupti-subscribe", "-c", "1", *ONE_PASS, env={"PROF_SIM_LOG": str(log)})
    assert "scenario: rank 0 ok" in output
    assert "==ERROR==" not in output
    assert summary(lab.results(), "kernel", "status") == [("k", "complete")]
    is_free = "CUPTI is free" in output
    if not ON_GPU:
        assert log.read_text().count("Finalize") == (1 if is_free else 0)
    return is_free


@pytest.mark.parametrize(
    "rest",
    [
        "repeat 100; launch k; sync; done",
        "graph g; launch k; launch l; done; repeat 20; graph-launch g; sync; done",
        "handshake h; sync; handshake h; sync",
    ],
)
def test_the_program_goes_on_without_cupti(lab, rest):
    assert detaches(lab, f"{DONE}; {rest}")


@pytest.mark.quick
def test_other_threads_may_be_launching(lab):
    """The agent tries at up to 100 synchronisations. The threads make only 90, so a try is left for the idle GPU."""
    threads = "parallel 6; repeat 15; repeat 10; launch k; done; sync; done; done"
    assert detaches(lab, f"{DONE}; {threads}; sync")


def test_cupti_stays_where_there_are_several_contexts(lab):
    assert not detaches(lab, f"launch k; launch-odd context other; {DONE}; sync")
