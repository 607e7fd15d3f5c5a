"""Once -c is reached, the agent leaves CUPTI altogether."""

import pytest
from harness import ON_GPU, ONE_PASS, summary

pytestmark = pytest.mark.threads

DONE = "launch k; sync; sleep 400"


def detaches(lab, script, env=None):
    log = lab.folder / "calls"
    output = lab.profile(script, "-c", "1", *ONE_PASS, env={"PROF_SIM_LOG": str(log), **(env or {})})
    assert "scenario: rank 0 ok" in output
    assert "==ERROR==" not in output
    assert summary(lab.results(), "kernel", "status") == [("k", "complete")]
    return None if ON_GPU else log.read_text().count("Finalize")


@pytest.mark.parametrize(
    "rest",
    [
        "repeat 100; launch k; sync; done",
        "graph g; launch k; launch l; done; repeat 20; graph-launch g; sync; done",
        "handshake h; sync; handshake h; sync",
    ],
)
def test_the_program_goes_on_without_cupti(lab, rest):
    assert detaches(lab, f"{DONE}; {rest}") in (None, 1)


@pytest.mark.quick
def test_other_threads_may_be_launching(lab):
    assert detaches(lab, f"{DONE}; parallel 6; repeat 150; launch k; sync; done; done; sync") in (None, 0, 1)


def test_cupti_stays_where_there_are_several_contexts(lab):
    assert detaches(lab, f"launch k; launch-odd context other; {DONE}; sync") in (None, 0)
