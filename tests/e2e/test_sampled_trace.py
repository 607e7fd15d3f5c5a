"""Tests the counters that are sampled beside a trace. A simulated kernel works at the rates that its name gives."""

import importlib
import json
import lzma
import re
import sqlite3
from statistics import median

import pytest
from harness import PROF, ROOT, simulated_only

SAMPLED = ["--trace", "--set", "pmsampling"]
SHARE = ".avg.pct_of_peak_sustained_elapsed"
INSTRUCTIONS = "sm__inst_executed_realtime.sum"
# A launch takes 10 us and 1 us for each block, and a warp executes 1000 instructions.
GEMM = "gemm_sm40_tensor80_cache30_dram10"
SCALE = "scale_sm10_cache60_dram90"
SHORT = f"repeat 20; launch {GEMM} 290; launch {SCALE} 90; done; sync"
LONG = f"repeat 60; launch {GEMM} 290; sync; sleep 8; done"


def samplers(lab, name="report"):
    """Returns the rows of that table, each with its samples as (start, duration, values by metric)."""
    with sqlite3.connect(lab.folder / f"{name}.prof-rep") as report:
        report.row_factory = sqlite3.Row
        rows = [dict(row, samples=[]) for row in report.execute("SELECT * FROM samplers ORDER BY rank")]
        for row in rows:
            blocks = "SELECT start_ns, samples FROM sample_blocks WHERE sampler = ? ORDER BY start_ns"
            for start, block in report.execute(blocks, [row["id"]]):
                for duration, *values in json.loads(block):
                    row["samples"].append((start, duration, dict(zip(row["metrics"].split(","), values, strict=True))))
                    start += duration
    return rows


def kernels(lab):
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        query = "SELECT start_ns, duration_ns FROM events JOIN event_names ON id = events.name WHERE kind = 'kernel'"
        return sorted(report.execute(query))


@simulated_only
def test_the_samples_hold_all_the_work_on_the_clock_of_the_trace(lab):
    assert "WARNING" not in lab.profile(f"launch first; sync; sleep 20; {SHORT}", *SAMPLED)
    [gpu] = samplers(lab)
    assert (gpu["interval_ns"], gpu["lost_ns"], gpu["problem"]) == (200_000, 0, "")
    ran = kernels(lab)[1:]
    later = [sample for sample in gpu["samples"] if sample[0] + sample[1] > ran[0][0]]
    assert sum(values[INSTRUCTIONS] for *_, values in later) == pytest.approx(20 * 380_000, rel=1e-3)
    dram = sum(duration * values["dram__bytes" + SHARE] for _, duration, values in later)
    assert dram == pytest.approx(20 * (300_000 * 10 + 100_000 * 90), rel=1e-3)
    for start, duration, values in later:
        busy = sum(max(0, min(start + duration, began + took) - max(start, began)) for began, took in ran)
        assert values["sm__cycles_active" + SHARE] == pytest.approx(100 * busy / duration, abs=10)
    assert len(gpu["samples"]) - len(later) < 10, "the idle samples are merged"
    lab.run(PROF, "--import", "report", "-o", "copy")
    assert samplers(lab, "copy") == [gpu]


def test_named_metrics_are_sampled(lab):
    metrics = "pmsampling:dram__bytes_read.sum,gpu__time_duration.sum"
    output = lab.profile(SHORT, "--trace", "--metrics", metrics, "--set", "full", "--pm-sampling-interval", "100000")
    assert "--metrics gpu__time_duration.sum has no effect with --trace" in output
    assert "--set full has no effect with --trace" in output
    [gpu] = samplers(lab)
    assert (gpu["metrics"], gpu["interval_ns"]) == (f"sm__cycles_active{SHARE},dram__bytes_read.sum", 100_000)
    assert gpu["samples"]
    assert "cannot be sampled" in lab.profile(SHORT, "--trace", "--metrics", "pmsampling:no__such.sum", status=1)


@simulated_only
def test_metrics_beyond_one_pass_are_left_out(lab):
    output = lab.profile(SHORT, *SAMPLED, "--metrics", "pmsampling:l1tex__t_sectors.sum")
    assert "cannot sample in one pass with the rest: pmsampling:l1tex__t_sectors.sum." in output
    assert INSTRUCTIONS in samplers(lab)[0]["metrics"]


@pytest.mark.parametrize("chip", ["ga100", "ad102", "gh100", "gb100", "gb202"])
def test_the_set_takes_one_pass(lab, chip):
    metrics = re.findall(r"pmsampling:[\w.]+", lab.ask("--dry-run", "--verbose", *SAMPLED, "true"))
    assert len(metrics) == 6
    output = lab.ask("--dry-run", "--chips", chip, "--metrics", ",".join(metrics), "true")
    assert "WARNING" not in output
    assert re.search(r"\b1 pass\b", output), output


@simulated_only
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no-permission", "no permission to read the counters"),
        ("busy", "the counters are busy: another process holds them"),
        ("taken-meanwhile", "no samples came, as happens when another process holds the counters"),
    ],
)
def test_the_trace_goes_on_where_counters_are_refused(lab, fault, reason):
    output = lab.profile(SHORT, *SAMPLED, env={"PROF_SIM_FAULT": fault})
    assert f"GPU 0, is traced without counters: {reason}." in output
    assert [(gpu["problem"], gpu["samples"]) for gpu in samplers(lab)] == [(reason, [])]
    assert len(kernels(lab)) == 40


@simulated_only
def test_a_failure_midway_keeps_the_samples_so_far(lab):
    output = lab.profile(LONG, *SAMPLED, env={"PROF_SIM_FAULT": "sampler-fails"})
    assert re.search(r"is traced without counters after [\d.]+ s: cuptiPmSamplingDecodeData", output), output
    assert samplers(lab)[0]["samples"]
    assert len(kernels(lab)) == 60
    assert any(event["name"].startswith("Sampling ends: cuptiPm") for event in exported(lab))


@simulated_only
@pytest.mark.parametrize("fault", ["slow-reader", "sampler-overflows"])
def test_lost_samples_are_counted(lab, fault):
    assert "of its counter samples, which were not read in time" in lab.profile(
        LONG, *SAMPLED, env={"PROF_SIM_FAULT": fault}
    )
    [gpu] = samplers(lab)
    first, last = gpu["samples"][0], gpu["samples"][-1]
    gaps = last[0] + last[1] - first[0] - sum(duration for _, duration, _ in gpu["samples"])
    assert (gpu["lost_ns"], gpu["problem"]) == (pytest.approx(gaps, rel=0.01), "")
    marked = sum(event["dur"] for event in exported(lab) if event["name"] == "not sampled")
    assert 1000 * marked == pytest.approx(gaps, rel=0.01)


def test_one_of_two_ranks_on_a_gpu_gets_the_counters(lab):
    script = f"nccl-allreduce 1024; {SHORT}; nccl-allreduce 1024; sync"
    output = lab.job("shmem", 2, script, *SAMPLED, env=lab.shared_gpu()).succeed()
    assert output.count("is traced without counters") == 1
    assert sorted(bool(gpu["samples"]) for gpu in samplers(lab)) == [False, True]


@simulated_only
def test_sampling_follows_the_window(lab):
    outside = "launch outside_dram50 990; sync; sleep 60"
    inside = f"profiler-start; {SHORT}; sleep 60; profiler-stop; sleep 60"
    script = f"{outside}; {inside}; {outside}; {inside}; {outside}"
    lab.profile(script, *SAMPLED, "--profile-from-start", "no")
    [gpu] = samplers(lab)
    assert sum(values[INSTRUCTIONS] for *_, values in gpu["samples"]) == pytest.approx(40 * 380_000, rel=1e-3)
    assert (gpu["lost_ns"], gpu["problem"]) == (0, "")


def exported(lab):
    lab.run(PROF, "--import", "report", "--export-trace", "trace.json")
    return json.loads((lab.folder / "trace.json").read_text())["traceEvents"]


@simulated_only
def test_the_counters_are_tracks_beside_the_kernels(lab):
    lab.profile(f"launch first; sync; sleep 20; launch {GEMM} 990; sync; sleep 5", *SAMPLED)
    events = exported(lab)
    [gemm] = [event for event in events if event["name"] == GEMM]

    def value(metric, time):
        track = [e for e in events if e["ph"] == "C" and e["name"] == f"GPU 0: {metric}" and e["pid"] == gemm["pid"]]
        return [point["args"]["value"] for point in track if point["ts"] <= time][-1]

    assert [value("dram__bytes" + SHARE, gemm["ts"] + after) for after in (-500, 500, 1500)] == [0, 10, 0]
    assert value(INSTRUCTIONS + ".per_second", gemm["ts"] + 500) == pytest.approx(990_000 / 1e-3)
    assert "not sampled" not in {event["name"] for event in events}


def steps(lab, *options):
    return json.loads(lab.run(PROF, "--import", "report", "--page", "steps", "--json", *options))


def shares(work):
    names = ["sm__inst_executed_realtime", "sm__pipe_tensor_cycles_active_realtime", "lts__t_sectors", "dram__bytes"]
    return [work["estimates"][name + SHARE] for name in names]


@simulated_only
def test_each_kernel_gets_its_own_rates(lab):
    """Two of the kernels are far shorter than a sample, and one runs beside the others."""
    rates = {GEMM: [40, 80, 30, 10], SCALE: [10, 0, 60, 90], "tiny_sm70": [70, 0, 0, 0], "side_cache5": [0, 0, 5, 0]}
    step = (
        f"stream main; launch {GEMM} 321; launch {SCALE} 47; launch tiny_sm70 19; stream side; launch side_cache5 123"
    )
    output = lab.profile(f"repeat 150; {step}; done; sync", *SAMPLED)
    assert re.search(rf"{GEMM} .* 40±\d +80±\d+ +30±\d +10±\d$", output, re.MULTILINE), output
    assert "are estimates from sampled counters" in output
    assert max(len(line) for line in output.splitlines() if "±" in line) <= 120
    page = steps(lab)
    works = {work["name"]: work for work in page["work"]}
    for name, expected in rates.items():
        assert [each["value"] for each in shares(works[name])] == pytest.approx(expected, abs=1.5), name
    assert works[GEMM]["estimates"][INSTRUCTIONS]["value"] == pytest.approx(321_000, rel=0.01)
    assert page["ranks"][0]["sampling"]["sm_clock_hz"] == pytest.approx(2e9)
    heading, *rows = lab.table("--page", "steps", "--print-details", "all")
    dram = {row[heading.index("Name")]: float(row[heading.index(f"dram__bytes{SHARE} (estimate)")]) for row in rows}
    assert dram == pytest.approx({name: expected[3] for name, expected in rates.items()}, abs=1.5)


@simulated_only
def test_a_ratio_is_not_shared_out(lab):
    output = lab.profile(
        SHORT, "--trace", "--metrics", "pmsampling:lts__t_sector_hit_rate.pct,pmsampling:dram__bytes.sum"
    )
    assert "(1) is lts__t_sector_hit_rate.pct." in output
    assert "n/a where it is a ratio" in output
    [gemm] = [work for work in steps(lab)["work"] if work["name"] == GEMM]
    assert gemm["estimates"]["lts__t_sector_hit_rate.pct"]["value"] is None


@simulated_only
def test_work_that_the_trace_lacks_withholds_the_values(lab):
    script = f"repeat 20; launch {GEMM} 290; launch {SCALE} 90; sync; sleep 2; done"
    output = lab.profile(script, *SAMPLED, env={"PROF_SIM_FAULT": "other-process"})
    assert "no counters from rank 0: the samples include work that the trace lacks" in output
    assert "±" not in output


def test_a_shared_gpu_withholds_the_values(lab):
    script = f"repeat 12; launch {GEMM} 290; launch {SCALE} 90; nccl-allreduce 1024; sync; done"
    assert "±" not in lab.job("shmem", 2, script, *SAMPLED, env=lab.shared_gpu()).succeed()
    problems = {rank["sampling"]["problem"]: rank["rank"] for rank in steps(lab)["ranks"]}
    sampling = problems["the samples include another process on the same GPU"]
    [alone] = steps(lab, "--ranks", str(sampling))["ranks"]
    assert problems[alone["sampling"]["problem"]] == sampling


@simulated_only
@pytest.mark.alone
def test_instructions_show_that_a_slow_rank_has_no_more_work(lab):
    body = "; ".join(f"launch k{i}_sm50 200" for i in range(4))
    program = lab.script(f"repeat 12; {body}; nccl-allreduce 1024; sync; done")
    slow = ["sh", "-c", 'PROF_SIM_DELAY_US=$((2000 + RANK * 4000)) exec "$@"', "sh"]
    lab.launch("shmem", 2, [*slow, *program], *SAMPLED).succeed()
    page = steps(lab)
    assert [rank["sampling"]["instructions_per_step"] for rank in page["ranks"]] == pytest.approx([8e5] * 2, rel=0.02)
    assert re.search(r"longer for about (9[89]|10[012])% of the instructions", " ".join(page["verdict"])), page[
        "verdict"
    ]


def test_damaged_samples_are_refused(lab):
    lab.profile(SHORT, *SAMPLED)
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        report.execute("UPDATE sample_blocks SET samples = '[[-5, 1]]'")
    assert "its counter samples are damaged" in lab.run(PROF, "--import", "report", "--page", "steps", status=1)


def test_the_fit_of_a_real_recording_agrees_with_exact_counters(lab, monkeypatch):
    """Both were recorded on an H100, from bench/sampled_step.py."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    bench = importlib.import_module("sampled")
    report = lab.folder / "report.prof-rep"
    report.write_bytes(lzma.decompress((ROOT / "tests/data/decoder_sampled.prof-rep.xz").read_bytes()))
    exact = [json.loads(line) for line in (ROOT / "tests/data/decoder_exact.jsonl").read_text().splitlines()]
    page = steps(lab)
    found = bench.compare(page["work"], bench.exact_by_start(report, exact))
    for title, pairs in found.items():
        assert len(pairs) > 50
        assert median(pair.miss for pair in pairs) <= 2, title
        assert median(pair.error for pair in pairs) <= 8, title
    inside = [pair.is_inside for pairs in found.values() for pair in pairs]
    assert sum(inside) >= 0.9 * len(inside)
    instructions = sum(result["metrics"]["sm__inst_executed.sum"] for result in exact)
    assert page["ranks"][0]["sampling"]["instructions_per_step"] == pytest.approx(instructions, rel=0.04)
