"""Tests what scripts that were written for ncu rely on."""

import re

import pytest
from harness import DURATION, ONE_PASS, PROF, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]

RETIRED = "smsp__warp_issue_stalled_memory_dependency_per_warp_active.pct"
BLACKWELL = "sm__inst_executed_pipe_tmem.sum"
UNCOLLECTED = "launch__func_cache_config"
TEMPLATE = "_ZN2ns4gemmILi128ELb1ElEEvPKfT1_"


def test_only_a_job_gets_columns_that_ncu_lacks(lab):
    lab.profile("launch k", *ONE_PASS)
    assert lab.table()[1][-1] == "11000"
    assert lab.table("--page", "raw", "--metrics", DURATION)[2][11:] == ["11000"]
    assert lab.table("--print-summary", "per-kernel")[0][-1] == "Average"
    lab.profile("launch k", *ONE_PASS, "--communicator", "shmem", "-f")
    assert lab.table()[0][15:] == ["Rank", "Gate", "Status", "Range Mode", "Simulated"]


def test_the_page_comes_straight_after_the_line_that_the_process_has_left(lab):
    output = lab.run(PROF, "--csv", *ONE_PASS, *lab.script("launch k"))
    assert re.search(r'Profiling "k".*\n(.*\n)*==PROF== Disconnected from process \d+\n"ID",', output)


def test_sections_bring_the_columns_of_their_rules(lab):
    lab.profile("launch k", "--section", "LaunchStats")
    header, first, *_, rule = lab.table()
    assert (len(header), header[15]) == (20, "Rule Name")
    assert first[11:] == ["Launch Statistics", "Block Size", "", "32", ""]
    assert rule[11:17] == ["LaunchStats", "", "", "", "LaunchConfiguration", "OPT"]
    assert '"Block Size","","32",\n' in lab.run(PROF, "-i", "report", "--csv")
    assert {len(row) for row in lab.table("--apply-rules", "no")} == {15}


def test_unknown_names_among_known_ones_warn_first_and_read_na(lab):
    output = lab.profile("launch k", "--metrics", f",{RETIRED},,{DURATION},{BLACKWELL},{UNCOLLECTED},regex:^nonsense,")
    before = output.partition("Connected to process")[0]
    for name in (RETIRED, BLACKWELL, UNCOLLECTED, "regex:^nonsense"):
        assert re.search(f"==WARNING== .*{re.escape(name)}", before)
    shown = {row[12]: row[14] for row in lab.table()[1:]}
    assert shown == {DURATION: "11000", RETIRED: "n/a", BLACKWELL: "n/a", UNCOLLECTED: "n/a"}


def test_a_list_with_only_names_of_other_chips_is_refused(lab):
    assert "other chips than this machine's gh100" in lab.profile("launch k", "--metrics", BLACKWELL, status=1)
    assert not list(lab.folder.glob("*.prof-rep"))


def test_an_import_keeps_the_column_of_a_metric_that_the_report_lacks(lab):
    lab.profile("launch k", *ONE_PASS)
    options = ["--page", "raw", "--metrics", f"{DURATION},,dram__bytes.sum"]
    assert [row[11:] for row in lab.table(*options)] == [["dram__bytes.sum", DURATION], ["", "ns"], ["n/a", "11000"]]
    assert "==WARNING== The report has no metric 'dram__bytes.sum'" in lab.run(PROF, "-i", "report", *options)


@pytest.mark.parametrize(
    "pattern", ["void ns::gemm<128, 1, long>(const float *, T3)", r"regex:gemm<\(int\)128, \(bool\)1"]
)
def test_a_demangled_name_matches_with_its_casts_and_without(lab, pattern):
    options = ["--kernel-name-base", "demangled", "-k", pattern]
    lab.profile(f"launch other; launch {TEMPLATE}", *ONE_PASS, *options)
    assert [row[4] for row in lab.table()[1:]] == ["void ns::gemm<128, 1, long>(const float *, T3)"]
    assert lab.kernels(*options) == ["gemm"]


def test_the_full_set_has_the_tables_and_metrics_that_scripts_look_for(lab):
    assert "WARNING" not in lab.profile("launch k", "--set", "full")
    page = lab.run(PROF, "-i", "report", "--print-details", "body")
    assert "    Section: GPU Speed Of Light Throughput\n    Table Name : GPU Throughput\n    ---" in page
    assert "Table Name : Pipe Utilization (% of active cycles)\n" in page
    assert "Table Name : Warp State (All Cycles)\n" in page
    assert lab.table("--print-details", "all")[0][11:14] == ["Section Name", "Body Item Label", "Metric Name"]
    metrics = lab.results()[0]["metrics"]
    assert metrics["launch__shared_mem_per_block_allocated"] == 1024
    for name in (
        "lts__t_sectors_srcunit_tex_op_read.sum",
        "lts__t_sectors_srcunit_tex_op_write.sum",
        "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
        "sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active",
    ):
        assert metrics[name] is not None


def test_the_instances_of_a_source_metric_add_up_to_it(lab):
    lab.profile("launch k", "--section", "SourceCounters")
    header, _, row = lab.table("--page", "raw", "--print-metric-instances", "details")
    for name in ("inst_executed", "smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_long_scoreboard"):
        total, _, instances = row[header.index(name)].partition(" (")
        assert sum(map(int, re.findall(r"0x\w+: (\d+)", instances))) == int(total) > 0
