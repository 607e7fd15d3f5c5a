"""The marks and fixtures of the tests, and the rules for leaving a test out. docs/testing.md explains them."""

import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ON_GPU, ROOT, SANITIZED, UNSANITIZED, Lab, leave_unsanitized  # noqa: E402

MARKS = [
    "alone: the test measures a delay, so it runs with no other test beside it",
    "bulk: the test moves much data, so only two such tests run at a time under a sanitizer",
    "no_new_threads: other tests run the same threads, so scripts/sanitize thread --brief leaves this one out",
    "quick: gpu-test --quick runs the test; these tests touch every area in five minutes",
    "unsanitized(reason, under=None): the test cannot run under a sanitizer, or under the one that is named",
    "xdist_group(name): the tests of a group share a fixture, so they run on one worker",
]


def pytest_configure(config):
    # A pytest that was started in the background ignores SIGINT, and would pass that on to every process under test.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for mark in MARKS:
        config.addinivalue_line("markers", mark)


def pytest_collection_modifyitems(config, items):
    """The tests in tests/gpu are the only ones that the simulated driver leaves out."""
    if ON_GPU:
        return
    left_out = [item for item in items if Path(item.fspath).resolve().is_relative_to(ROOT / "tests/gpu")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_runtest_setup(item):
    for mark in item.iter_markers("unsanitized"):
        leave_unsanitized(*mark.args, **mark.kwargs)


def is_unsanitized(report):
    return SANITIZED and report.skipped and UNSANITIZED in str(report.longrepr)


def fail_a_skip_in_ci(report):
    """CI installs all that the tests need, so a skip or an expected failure there is a check that cannot fail."""
    if report.skipped and os.environ.get("CI") and not ON_GPU and not is_unsanitized(report):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI. {reason}"
        vars(report).pop("wasxfail", None)  # With this attribute, pytest would not count the failure.


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_a_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_a_skip_in_ci((yield).get_result())


def pytest_report_teststatus(report):
    """The summary counts the tests that opted out of a sanitizer apart from skipped ones."""
    return ("unsanitized", "u", "UNSANITIZED") if is_unsanitized(report) else None


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(params=os.environ.get("PROF_TEST_COMMUNICATORS", "shmem,tcp").split(","))
def communicator(request):
    return request.param
