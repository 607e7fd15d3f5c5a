"""Tests the rules and pages on real data: tests/gpu/planted.cu and a two-rank all-reduce, with --set full.

On a GPU the reports are made afresh. Elsewhere they are the recorded ones.
"""

import lzma
import re

import pytest
from harness import ALL_REDUCE, BIN, DURATION, MPIRUN, ON_GPU, PROF, ROOT, Lab, summary

pytestmark = [pytest.mark.no_new_threads, pytest.mark.xdist_group("advice")]

LIMITS = {
    "bandwidth": ("SOLBottleneck", "The bandwidth of DRAM limits it"),
    "arithmetic": ("SOLBottleneck", "Arithmetic limits it"),
    "doubles": ("SOLBottleneck", "Arithmetic limits it"),
    "halves": ("SOLBottleneck", "Arithmetic limits it"),
    "strided": ("UncoalescedGlobalAccess", "of the 32 bytes of each sector"),
    "conflicts": ("SharedMemoryConflicts", "Bank conflicts cause"),
    "spills": ("LocalMemoryUsage", "with 32 registers a thread"),
    "occupancy": ("TheoreticalOccupancy", "153600 bytes of shared memory"),
    "dependent": ("CPIStall", "(long_scoreboard)"),
    "overwrites": ("UncoalescedGlobalAccess", "of the 32 bytes of each sector"),
    "tail": ("LaunchConfiguration", "tail wave"),
}
THREADS = 16896 * 256


def unpacked(lab, name):
    packed = (ROOT / f"tests/data/{name}.prof-rep.xz").read_bytes()
    (lab.folder / "report.prof-rep").write_bytes(lzma.decompress(packed))
    return lab


def recorded(factory, name, *command):
    lab = Lab(factory.mktemp(name))
    if ON_GPU:
        source = ["--import-source", "yes", "--source-folders", ROOT / "tests/gpu"]  # It was built elsewhere.
        lab.run(PROF, "--set", "full", *source, "-o", "report", *command, timeout=300)
    else:
        unpacked(lab, name)
    return lab


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return recorded(tmp_path_factory, "planted", BIN / "planted")


@pytest.fixture(scope="module")
def kernels(planted):
    return {result["kernel"]: result for result in planted.results()}


def show(lab, *options):
    return lab.run(PROF, "--import", "report", *options)


@pytest.mark.parametrize("kernel", LIMITS)
def test_each_kernel_gets_its_rule_and_no_other(kernels, kernel):
    [advice] = [advice for advice in kernels[kernel]["advice"] if advice["type"] != "INF"]
    rule, evidence = LIMITS[kernel]
    assert (advice["type"], advice["rule"]) == ("OPT", rule)
    assert evidence in advice["evidence"]
    assert advice["remedy"]


@pytest.mark.parametrize(
    ("kernel", "metric", "by_hand"),
    [
        ("arithmetic", "derived__flop_single", THREADS * (512 * 8 * 2 + 7)),
        ("doubles", "derived__flop_double", THREADS * (512 * 8 * 2 + 7)),
        ("halves", "derived__flop_half", THREADS * 512 * 4),
        ("bandwidth", "derived__flop_single", 2**27),
        ("bandwidth", "dram__bytes_read.sum", 2**29),
        ("bandwidth", "pmsampling:dram__bytes_read.sum", 2**29),
        ("bandwidth", "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", 2**29 / 32),
    ],
)
@pytest.mark.quick
def test_counts_match_hand_arithmetic(kernels, kernel, metric, by_hand):
    assert kernels[kernel]["metrics"][metric] == pytest.approx(by_hand, rel=0.01)


def test_three_ways_of_counting_instructions_agree(kernels):
    for result in kernels.values():
        metrics = result["metrics"]
        assert metrics["smsp__inst_executed.sum"] == metrics["pmsampling:sm__inst_executed_realtime.sum"]
        assert metrics["smsp__inst_executed.sum"] == sum(each["executed"] for each in result["instructions"])


def test_the_roofline_names_the_roof(kernels):
    for kernel, roof in [("bandwidth", "the DRAM's bandwidth"), ("arithmetic", "the arithmetic peak")]:
        [advice] = [advice for advice in kernels[kernel]["advice"] if advice["rule"] == "SOLFPRoofline"]
        assert f"so its roof is {roof}" in advice["evidence"]


def test_a_timeline_shows_the_tail_wave(kernels):
    result = kernels["tail"]
    points = result["timelines"]["pmsampling:sm__cycles_active.avg.pct_of_peak_sustained_elapsed"]
    assert points[-1][0] + points[-1][1] == pytest.approx(result["metrics"][DURATION], rel=0.05)
    assert points[len(points) // 4][2] > 95
    assert points[3 * len(points) // 4][2] < 10


@pytest.mark.quick
def test_the_stall_is_on_the_planted_line_and_names_the_load(planted):
    heading, *rows = planted.table("-k", "dependent", "--page", "source", "--print-source", "cuda")
    lines = [dict(zip(heading, row, strict=True)) for row in rows]
    worst = max(lines, key=lambda line: int(line["Samples"]))
    assert "zeros[at % kElements]" in worst["Source"]
    assert int(worst["stall_long_scoreboard"]) > 0.9 * sum(int(line["Samples"]) for line in lines)
    place = f"planted.cu:{worst['Line']}"
    spot = rf"most often:\n.*{place} .*\n +It needs R\d+ from LDG at 0x\w+ \({place}\)"
    assert re.search(spot, show(planted, "-k", "dependent", "--page", "source"))


def test_every_long_scoreboard_stall_names_a_memory_instruction(kernels):
    stalled = [
        each for result in kernels.values() for each in result["instructions"] if each["stalls"].get("long_scoreboard")
    ]
    assert len(stalled) > 100
    assert [each for each in stalled if each["waits_for"] is None] == []


def test_overwriting_the_address_of_a_load_is_explained(kernels):
    by_offset = {each["offset"]: each for each in kernels["overwrites"]["instructions"]}
    pattern = r"overwrites R(\d+), from which LDG at (0x\w+) has yet to take its address"
    cases = [(each, found) for each in by_offset.values() if (found := re.match(pattern, each["waits_for"] or ""))]
    assert len(cases) > 5
    for each, found in cases:
        register = int(found[1])
        assert each["sass"].split()[1] == f"R{register},"
        assert f"[R{register - register % 2}.64]" in by_offset[int(found[2], 16)]["sass"]


def records(lab, *options):
    heading, *rows = lab.table(*options)
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_the_kernels_page_has_one_line_for_each_by_time(planted):
    rows = records(planted, "--page", "kernels")
    times = [float(row["Time (ns)"]) for row in rows]
    assert (len(rows), times) == (len(LIMITS), sorted(times, reverse=True))
    limits = {re.search(r"(\w+)\(", row["Kernel Name"])[1]: (row["Limit"], row["Near Peak"]) for row in rows}
    assert limits["bandwidth"] == ("DRAM bandwidth", "yes")
    assert limits["doubles"] == ("FP64 arithmetic", "yes")
    assert limits["conflicts"] == ("bank conflicts", "no")
    assert len(show(planted, "--page", "kernels").splitlines()) < len(LIMITS) + 10


def test_a_sampled_trace_is_advised_by_what_it_could_save(lab):
    rows = records(unpacked(lab, "decoder_sampled"), "--page", "advice")
    savings = [float(row["Estimated Saving (ns)"]) for row in rows if row["Near Peak"] == "no"]
    assert len(savings) > 3
    assert savings == sorted(savings, reverse=True)
    assert ("CatArrayBatchedCopy", "index arithmetic") in [(row["Subject"][:19], row["Limit"]) for row in rows]
    products = rows[len(savings)]
    assert (products["Subject"][:5], products["Limit"], products["Near Peak"]) == ("nvjet", "tensor cores", "yes")


def test_pytorchs_kernels_get_their_rates_and_limits(lab):
    """The report is of the default set on an H100, with an NVTX range around each operation."""
    results = {result["nvtx"][-1]["name"]: result for result in unpacked(lab, "torch_kernels").results()}
    assert {name: (each["advice"][0]["limit"], each["advice"][0]["near_peak"]) for name, each in results.items()} == {
        **dict.fromkeys(["BF16", "FP16", "TF32", "FP64"], ("tensor cores", True)),
        "FP8": ("tensor cores", False),
        "FP32": ("FP32 without tensor cores", False),
        "unaligned": ("unaligned matrices", False),
        **dict.fromkeys(["flash", "flash16"], ("an older attention kernel", False)),
        "cudnn": ("attention", True),
        **dict.fromkeys(["skinny", "add"], ("DRAM bandwidth", True)),
        "sum": ("DRAM bandwidth", False),
        "transpose": ("L2 bandwidth", False),
        "broadcast": ("instructions", False),
        **dict.fromkeys(["cast", "softmax"], ("latency", False)),
        **dict.fromkeys(["small", "tiny"], ("launch overhead", False)),
    }
    product, attention = 2 * 8192 * 4096 * 2048, 4 * 4 * 16 * 4096 * 4096 * 128
    # FlashAttention keeps the pipe active in 55% of the cycles, but with mma instructions, and so is at 37%.
    cases = [("BF16", product, 4096), ("TF32", product, 2048), ("flash", attention, 4096), ("cudnn", attention, 4096)]
    for name, flop, peak_per_sm_cycle in cases:
        metrics, tensor = results[name]["metrics"], results[name]["tensor"]
        assert tensor["flop_per_second"] == pytest.approx(1e9 * flop / metrics[DURATION])
        by_hand = flop / (peak_per_sm_cycle * 132 * metrics["gpc__cycles_elapsed.max"])
        assert tensor["share_of_peak"] == pytest.approx(by_hand, rel=0.01)


def test_a_late_rank_comes_first_in_the_advice(lab):
    page = show(unpacked(lab, "llama_slow_loader_trace"), "--page", "advice")
    assert "1. Up to 41.40 ms (32.1%) from waiting for rank 1\n" in page


def test_a_rank_that_is_late_at_the_gates_comes_first(lab):
    page = show(unpacked(lab, "llama_slow_loader_counters"), "--page", "advice")
    assert page.startswith("First, a late rank. Rank 1 on vm arrives 41.92 ms late")


def test_a_collective_has_one_bandwidth_on_every_page(lab):
    results = unpacked(lab, "llama_slow_loader_counters").results()
    shortest_ns, longest_ns = sorted(result["metrics"][DURATION] for result in results)
    assert shortest_ns < longest_ns
    bus = 1e9 * 16779264 / 2 / shortest_ns
    assert [result["collective"]["bus_bandwidth"] for result in results] == pytest.approx([bus, bus])
    for page, times in [("details", 2), ("ranks", 1), ("kernels", 1)]:
        assert show(lab, "--page", page).count(f" {bus / 1e9:.3g} GB/s") == times
    assert "or more, as the time may include waiting" in show(lab, "--ranks", "0")


def test_rules_can_be_chosen_and_say_what_they_lack(planted):
    page = show(planted, "-k", "spills", "--rule", "LocalMemoryUsage")
    assert re.findall(r"^ +(?:OPT|INF|WRN) +(\w+)", page, re.MULTILINE) == ["LocalMemoryUsage"]
    page = show(planted, "-k", "spills", "--rule", "LocalMemoryUsage", "--set", "basic")
    assert "WRN   LocalMemoryUsage: It needs more metrics: add --section MemoryWorkloadAnalysis.\n" in page
    assert "OPT" not in show(planted, "--apply-rules", "no")
    heading, *rows = planted.table("-k", "spills", "--print-rule-details")
    assert ["LocalMemoryUsage", "OPT"] in [row[heading.index("Rule Name") :][:2] for row in rows]


def test_the_full_set_completes_on_an_all_reduce_and_calls_it_waiting(tmp_path_factory):
    job = ["--communicator", "shmem", "-c", "1", *MPIRUN, "-n", "2", BIN / "allreduce", "60"]
    lab = recorded(tmp_path_factory, "allreduce_full", *job)
    results = lab.results()
    assert summary(results, "rank", "kernel", "status") == [(rank, ALL_REDUCE, "complete") for rank in (0, 1)]
    for result in results:
        assert {advice["type"] for advice in result["advice"]} == {"INF"}
        assert "waits for other ranks" in result["advice"][0]["evidence"]
        assert any("ncclDevFunc" in each["function"] and each["executed"] > 0 for each in result["instructions"])
        assert len(result["timelines"]) == 7
    assert "a function that is called through a pointer" in show(lab, "--page", "source")
