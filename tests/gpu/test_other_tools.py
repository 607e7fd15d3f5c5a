"""Tests programs that use CUPTI or capture graphs themselves. These run only from scripts/gpu-test."""

import re
import sys
from pathlib import Path

import pytest
from harness import PROF

HERE = Path(__file__).parent
PROFILED = [PROF, "-k", "vectorized_elementwise_kernel", "-o", "report"]
MEMCPY_RECORDS, CONCURRENT_KERNEL_RECORDS = 1, 10


def complete(lab):
    return [result for result in lab.results() if result["status"] == "complete"]


def run_both_ways(lab, mode, *options):
    program = [sys.executable, HERE / "torch_program.py", mode]
    bare, profiled = lab.run(*program), lab.run(*PROFILED, *options, *program)
    assert re.search(r"sum \S+", profiled)[0] == re.search(r"sum \S+", bare)[0]
    assert complete(lab)
    return bare, profiled


@pytest.mark.parametrize("mode", ["profiler", "profiler-first"])
def test_torch_profiler_loses_its_gpu_events_and_prof_says_so(lab, mode):
    bare, profiled = run_both_ways(lab, mode)
    assert bare.count("saw 10 tanh kernels") == profiled.count("saw 0 tanh kernels") == 2
    assert profiled.count("uses torch.profiler") == 1


@pytest.mark.parametrize("mode", ["profiler", "profiler-first", "graph"])
def test_they_outlive_the_agents_leaving_cupti(lab, mode):
    print(run_both_ways(lab, mode, "-c", "1")[1])


def test_graph_capture_is_not_disturbed(lab):
    run_both_ways(lab, "graph")
    # Ten launches come before the capture, and ten after the graph's one launch. The capture itself gives none.
    results = lab.results()
    assert [result["workload"] for result in results].count("node") == 10
    tanh = [(result["workload"], result["status"]) for result in results if "tanh_kernel" in result["mangled"]]
    assert tanh == [(workload, "complete") for workload in ("kernel", "node", "kernel") for _ in range(10)]


@pytest.mark.parametrize(
    ("kind", "words"), [(CONCURRENT_KERNEL_RECORDS, "keeps its records"), (MEMCPY_RECORDS, "the program loses them")]
)
def test_a_program_that_collects_activity_records(lab, kind, words):
    output = lab.run(*PROFILED, sys.executable, HERE / "cupti_program.py", kind)
    print(output)
    assert words in output
    assert (int(re.search(r"value 11, (\d+) bytes", output)[1]) > 0) == (kind == CONCURRENT_KERNEL_RECORDS)
    assert complete(lab)
