"""The benchmarks run, and their figures that do not depend on time are right."""

import re
import sys

import pytest
from harness import BIN, ROOT, need, need_namespaces, simulated_only

pytestmark = [simulated_only, pytest.mark.unsanitized("a sanitizer build has no benchmarks")]


def bench(lab, *names):
    return lab.start(sys.executable, "-B", ROOT / "bench/run.py", BIN, "--brief", *names, driver=()).finish(timeout=300)


def test_each_figure_stands_beside_its_target(lab):
    assert len(re.findall(r"target at most \d+: (met|MISSED)", bench(lab, "gates", "memory", "summary"))) == 11


def test_the_steps_page_and_its_verdict_are_measured(lab):
    output = bench(lab, "steps", "stragglers")
    assert re.search(r"100,000 events .* target at most 12", output)
    assert len(re.findall(r"target at least 1: (met|MISSED)", output)) == 4, output


def test_the_head_hears_from_each_node_once_a_gate(lab):
    need_namespaces()
    output = bench(lab, "scale")
    assert re.search(r"16,384 simulated ranks on 2,048 nodes.*\n +messages to the head, a gate +2,048\n", output)
    assert re.search(r"the head's connections +8\n", output)


@pytest.mark.xdist_group("browser")
def test_the_web_page_is_timed(lab):
    need("chromedriver")
    assert len(re.findall(r" ms +target at most \d+: (met|MISSED)", bench(lab, "page"))) == 11
