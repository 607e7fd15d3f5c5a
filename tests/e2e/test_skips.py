"""conftest.py fails every kind of skip in CI, and lets a test opt out of a sanitizer."""

import shutil
import sys

import pytest
from harness import ROOT, simulated_only

pytestmark = simulated_only


def run_pytest(lab, source, status, **env):
    for name in ("conftest.py", "harness.py"):
        shutil.copy(ROOT / "tests" / name, lab.folder)
    (lab.folder / "test_sample.py").write_text(f"import pytest\n{source}\n")
    env = {"CI": "true", "PROF_TEST_SANITIZED": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
    return lab.run(sys.executable, "-m", "pytest", "-q", "--assert=plain", "test_sample.py", status=status, env=env)


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def test(): pytest.importorskip('absent')", pytest.ExitCode.TESTS_FAILED),
        ("@pytest.mark.skipif(True, reason='absent')\ndef test(): pass", pytest.ExitCode.TESTS_FAILED),
        ("@pytest.mark.xfail\ndef test(): assert False", pytest.ExitCode.TESTS_FAILED),
        ("pytest.importorskip('absent')", pytest.ExitCode.INTERRUPTED),
    ],
    ids=["importorskip", "skipif", "xfail", "module"],
)
def test_a_skip_fails_in_ci(lab, source, status):
    assert "No test may be skipped in CI" in run_pytest(lab, source, status)


def test_a_skip_is_allowed_elsewhere(lab):
    assert "1 skipped" in run_pytest(lab, "def test(): pytest.importorskip('absent')", 0, CI="")


@pytest.mark.parametrize(("sanitizer", "outcome"), [("", "passed"), ("address", "passed"), ("thread", "unsanitized")])
def test_a_mark_opts_out_of_the_sanitizer_that_it_names(lab, sanitizer, outcome):
    source = "@pytest.mark.unsanitized('a reason', under='thread')\ndef test(): pass"
    assert f"1 {outcome} in" in run_pytest(lab, source, 0, PROF_TEST_SANITIZED=sanitizer)
