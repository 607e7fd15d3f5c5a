"""Tests --baseline, on two real traces of a Llama and on the simulated driver."""

import lzma
import re

import pytest
from harness import DURATION, ONE_PASS, PROF, ROOT, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]

BLOCKS = "sm__ctas_launched.sum"


@pytest.fixture
def llama(lab):
    for name, recorded in [("before", "llama_slow_loader_trace"), ("report", "llama_even_trace")]:
        packed = (ROOT / f"tests/data/{recorded}.prof-rep.xz").read_bytes()
        (lab.folder / f"{name}.prof-rep").write_bytes(lzma.decompress(packed))
    return lab


def compare(lab, *options):
    return lab.run(PROF, "--import", "report", "--baseline", "before", *options)


def keep_as_baseline(lab):
    (lab.folder / "report.prof-rep").rename(lab.folder / "before.prof-rep")


def changed_work(page):
    """Returns the first word of each row in the table of changes."""
    return re.findall(r"^  (\w+)", page.split("Changes by")[1].split("\n\n")[0], re.MULTILINE)[1:]


def test_two_traces_lead_with_the_step_and_leave_out_the_noise(llama):
    """Rank 1's data loader was mended, and the optimiser was fused."""
    page = compare(llama)
    assert page.startswith("The step went from 129.10 ms to 86.38 ms: 42.72 ms less (-33.1%).\n")
    assert "In the baseline rank 1 holds the others up" in page
    assert re.search(r"Compute .* in the noise", page)
    assert re.search(r"Idle +26.85 ms +6.23 ms +-20.61 ms", page)
    assert changed_work(page) == ["multi_tensor_apply_kernel"]
    assert len(page.splitlines()) < 30
    rows = llama.table("--baseline", "before")
    assert rows[1][:4] == ["", "(step)", "Step", "ns"]
    assert ["multi_tensor_apply_kernel", "(traced)", "Calls A Step", "", "34", "21"] in [row[:6] for row in rows]


def test_filters_apply_to_both_traces(llama):
    page = compare(llama, "-k", "multi_tensor_apply_kernel")
    assert changed_work(page) == ["multi_tensor_apply_kernel"]
    assert "Filters have left work out" in page
    assert "The step went" not in page


def test_results_are_listed_by_the_time_that_they_account_for(lab):
    options = ["--metrics", f"{DURATION},{BLOCKS}"]
    lab.profile("launch grown 10; launch same 5; launch gone 2000", *options)
    keep_as_baseline(lab)
    page = lab.profile("launch grown 30; launch same 5; launch new 900", *options, "--baseline", "before")
    assert "One launch of each kernel that both reports have went from" in page
    assert changed_work(page) == ["gone", "new", "grown"]
    assert "grown (30, 1, 1)x(32, 1, 1), was (10, 1, 1)x(32, 1, 1): 2 of 2 metrics in common changed" in page
    assert re.search(rf"{BLOCKS} +cta +10 +30 +\+200.0%", page)
    rows = [[row[0], *row[2:7]] for row in lab.table("--baseline", "before")]
    assert ["same", BLOCKS, "cta", "5", "5", "0.00"] in rows
    assert ["gone", "only in the baseline", "", "n/a", "n/a", "n/a"] in rows


def test_a_kernel_is_paired_across_its_template_arguments(lab):
    lab.profile("launch _Z4gemmILi64EEvv 100", *ONE_PASS)
    keep_as_baseline(lab)
    lab.profile("launch _Z4gemmILi128EEvv 50", *ONE_PASS)
    assert "gemm<128> (50, 1, 1)x(32, 1, 1), was gemm<64> (100, 1, 1)x(32, 1, 1): 1 of 1" in compare(lab)


def test_a_late_rank_that_has_gone_shows_in_counters_too(lab):
    options = [*ONE_PASS, "-c", "6"]
    lab.job("shmem", 2, "repeat 6; @1 sleep 200; nccl-allreduce 64; sync; done", *options).succeed()
    keep_as_baseline(lab)
    lab.job("shmem", 2, "repeat 6; nccl-allreduce 64; sync; done", *options).succeed()
    assert re.search(r"waiting in collectives went from .* ms less", compare(lab))


def test_a_trace_and_counters_are_not_compared(llama):
    llama.profile("launch k", *ONE_PASS, "-f")
    assert compare(llama).startswith("Nothing can be compared")


def test_a_missing_baseline_is_refused_before_the_program_starts(lab):
    output = lab.profile("say started", "--baseline", "absent", status=1)
    assert output == "==ERROR== Cannot read the report absent: No such file or directory.\n"
