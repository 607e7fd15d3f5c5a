import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab  # noqa: E402


def pytest_configure(config):
    # Started in the background, we would pass an ignored SIGINT on to every process under test.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "xdist_group: tests that share a fixture, and so a worker")
    config.addinivalue_line("markers", "alone: other tests would make a rank really late")
    config.addinivalue_line("markers", "bulk: so much data that it is too slow for CI under a sanitizer")
    config.addinivalue_line("markers", "quick: part of gpu-test --quick, which touches every area in five minutes")
    config.addinivalue_line("markers", "threads: keeps several threads of one process busy, so CI runs it under TSan")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(params=os.environ.get("PROF_TEST_COMMUNICATORS", "shmem,tcp").split(","))
def communicator(request):
    return request.param
