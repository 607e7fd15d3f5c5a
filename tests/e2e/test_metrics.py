"""Tests --metrics and the listing options. `lab.ask` uses the real CUPTI, which needs no GPU for these."""

import csv
import re
from pathlib import Path

import pytest
from harness import DURATION, ONE_PASS, PROF, launches_for, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

SHARE_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
ROLLUPS = [".avg", ".max", ".min", ".sum"]


def rows(lab, *options):
    return list(csv.DictReader(lab.ask("--csv", *options).splitlines()))


def listed(lab, metrics):
    return lab.ask("--list-metrics", "--chips", "gh100", "--metrics", metrics).split()


def test_sets_sections_rules_and_chips(lab):
    sets = {row["Identifier"]: row for row in rows(lab, "--list-sets")}
    assert list(sets) == ["basic", "collective", "detailed", "full", "nvlink", "pmsampling", "roofline"]
    assert sets["basic"]["Sections"] == "SpeedOfLight, LaunchStats, Occupancy, WorkloadDistribution"
    sections = rows(lab, "--list-sections", "--section", "Occupancy")
    assert [row["Identifier"] for row in sections if row["Enabled"] == "yes"] == ["Occupancy"]
    assert "TheoreticalOccupancy" in lab.ask("--list-rules")
    assert {"ga100", "ad102", "gh100", "gb100"} <= set(lab.ask("--list-chips").split())
    assert DURATION in lab.ask("--list-metrics").split()


@pytest.mark.parametrize(
    ("metrics", "names"),
    [
        ("dram__bytes_read", [f"dram__bytes_read{rollup}" for rollup in ROLLUPS]),
        ("regex:^dram__bytes_r", [f"dram__bytes_read{rollup}" for rollup in ROLLUPS]),
        (r"regex:^dram__bytes_(read|write)\.sum", ["dram__bytes_read.sum", "dram__bytes_write.sum"]),
        (r"regex:^dram__bytes\.sum\.per_s", ["dram__bytes.sum.per_second"]),
        ("regex:^launch__grid", ["launch__grid_size"]),
        ("lts__t_sector_hit_rate", [f"lts__t_sector_hit_rate.{suffix}" for suffix in ("max_rate", "pct", "ratio")]),
        ("sm__throughput.max", [f"sm__throughput.max.pct_of_peak_sustained_{of}" for of in ("active", "elapsed")]),
        (
            "breakdown:gpu__dram_throughput",
            [f"dram__cycles_active{SHARE_OF_PEAK}", f"fbpa__dram_sectors{SHARE_OF_PEAK}"],
        ),
    ],
)
def test_expansion(lab, metrics, names):
    assert listed(lab, metrics) == names


def test_every_member_of_every_group_exists(lab):
    groups = lab.ask("--query-metrics", "--query-metrics-collection", "groups").split()
    members = re.search(r"Command line profiler metrics \((\d+)", lab.ask("--dry-run", "--metrics", ",".join(groups)))
    assert len(groups) == 7
    assert len(listed(lab, ",".join(groups))) == int(members[1])


def test_query_metrics(lab):
    base = {row["Metric Name"]: row for row in rows(lab, "--query-metrics", "--chips", "GH100")}
    assert (base["dram__bytes_read"]["Metric Type"], base["dram__bytes_read"]["Metric Unit"]) == ("Counter", "byte")
    assert "DRAM" in base["dram__bytes_read"]["Metric Description"]
    assert [base[name]["Metric Unit"] for name in ("sm__ctas_active", "sm__warps_active")] == [
        "cta*cycle",
        "cycle*warp",
    ]
    assert len(base) > 3000
    options = ["--query-metrics-mode", "suffix", "--metrics", "lts__t_sector_hit_rate", "--chips", "ga100,gh100"]
    assert summary(rows(lab, "--query-metrics", *options), "Chip", "Metric Name") == [
        (chip, f"lts__t_sector_hit_rate.{end}") for chip in ("ga100", "gh100") for end in ("max_rate", "pct", "ratio")
    ]


@simulated_only
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_a_cupti_that_crashes_with_no_driver_does_not_take_prof_along(lab):
    env = {"PROF_SIM_FAULT": "no-driver-crash", **lab.sanitizer_options("handle_segv=0")}  # The crash is no finding.
    assert "==ERROR== CUPTI does not work here" in lab.run(PROF, "--list-chips", env=env, status=1)
    assert "are not checked until the first kernel" in lab.run(PROF, "--dry-run", *ONE_PASS, env=env)


def test_a_query_with_no_chip_asks_the_gpu(lab):
    output = lab.run(PROF, "--query-metrics", "--metrics", "dram__bytes")
    assert re.match(r"Chip g[a-z]\d+\n.*\ndram__bytes +Counter", output, re.DOTALL)


def test_a_dry_run_shows_what_each_pass_holds(lab):
    output = lab.ask("--dry-run", "--chips", "gh100")
    passes = re.findall(r"  Pass \d+: (.*)", output)
    assert f"Chip gh100: 29 counter metrics in {len(passes)} passes" in output
    assert len(passes) == 9
    assert sum(DURATION in each for each in passes) == 1
    assert sum(f"sm__throughput{SHARE_OF_PEAK} (part)" in each for each in passes) > 1
    assert "in 1 pass\n" in lab.ask("--dry-run", "--chips", "gh100", *ONE_PASS)


@pytest.mark.quick
def test_expanded_metrics_are_collected_and_shown(lab):
    metrics = r"regex:^sm__ctas_launched\.sum$,group:memory__dram_table,breakdown:gpu__dram_throughput"
    lab.profile(f"repeat {launches_for(1)}; launch k 5; done", "-c", 1, "--metrics", metrics)
    shown = {row[12]: row[14] for row in lab.table()[1:]}
    assert shown["sm__ctas_launched.sum"] == "5"
    assert {"dram__bytes_read.sum", f"dram__cycles_active{SHARE_OF_PEAK}"} < shown.keys()
    assert len(shown) == 11
    assert "n/a" not in shown.values()


@pytest.mark.parametrize(("options", "rollups"), [([], ROLLUPS), (["--disable-extra-suffixes"], [".sum"])])
def test_the_other_rollups_come_along_on_the_raw_page(lab, options, rollups):
    lab.profile("launch k", "--metrics", "sm__ctas_launched.sum", *options)
    names = [name for name in lab.table("--page", "raw")[0] if name.startswith("sm__ctas")]
    assert names == [f"sm__ctas_launched{rollup}" for rollup in rollups]
    assert [row[12] for row in lab.table()[1:]] == ["sm__ctas_launched.sum"]


def test_link_counters_do_not_cost_the_others(lab):
    metrics = ["--metrics", "pcie__read_bytes.sum,sm__ctas_launched.sum"]
    assert "Chip gh100: 4 counter metrics in 1 pass" in lab.ask("--dry-run", "--chips", "gh100", *metrics)
    assert "So pcie__read_bytes.sum will read n/a" in lab.profile("launch k 3", *metrics)
    (result,) = lab.results()
    assert (result["metrics"]["pcie__read_bytes.sum"], result["metrics"]["sm__ctas_launched.sum"]) == (None, 3)


@simulated_only
def test_link_counters_are_collected_beside_the_duration(lab):
    assert "WARNING" not in lab.profile("repeat 2; launch k; done", "--metrics", f"{DURATION},nvlrx__bytes.sum")
    assert lab.results()[0]["metrics"]["nvlrx__bytes.sum"] == 256


def test_a_section_that_is_not_collected_leaves_the_duration(lab):
    assert "NumaAffinity is not collected" in lab.profile("launch k", "--section", "NumaAffinity")
    assert [row[11:13] for row in lab.table()[1:]] == [["Timing", "Duration"]]


def test_every_launch_metric_that_is_listed_is_given(lab):
    lab.profile("launch k", *ONE_PASS, "--disable-extra-suffixes")
    names = [lab.ask("--query-metrics", "--query-metrics-collection", kind).split() for kind in ("launch", "device")]
    assert set(lab.results()[0]["metrics"]) == {DURATION, *names[0], *names[1]}
