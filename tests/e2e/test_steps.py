"""Tests --page steps: where a step's time goes, and which rank holds the others up."""

import json
import lzma
import re
from statistics import median

import pytest
from harness import PROF, ROOT, simulated_only

pytestmark = pytest.mark.no_new_threads

TIMES = ["Duration (ns)", "Compute (ns)", "Communication (ns)", "Exposed Communication (ns)", "Idle (ns)"]
# These are medians in ms, worked out from the events by interval arithmetic, with steps cut at the first all-gather.
LLAMA = {
    "slow_loader": {"0": [129.1, 19.9, 121.5, 103.0, 6.1], "1": [129.2, 22.3, 80.0, 60.3, 47.5]},
    "even": {"0": [86.4, 21.8, 77.8, 58.8, 6.2], "1": [86.4, 19.4, 77.4, 58.9, 6.3]},
}
# Ranks 0 to 3 are the first stage, and 4 to 7 the second. Neighbours are a tensor group.
GROUPS = """repeat 7; {fault}
@0,1,2,3 spin attention 8000; @0,1,2,3 spin mlp 12000; nccl-allreduce 4096 0,1; nccl-allreduce 4096 2,3
nccl-exchange 1024 0,4; nccl-exchange 1024 1,5; nccl-exchange 1024 2,6; nccl-exchange 1024 3,7
@4,5,6,7 spin attention 8000; @4,5,6,7 spin mlp 12000; nccl-allreduce 4096 4,5; nccl-allreduce 4096 6,7
nccl-allreduce 65536 0,2; nccl-allreduce 65536 1,3; nccl-allreduce 65536 4,6; nccl-allreduce 65536 5,7
nccl-allreduce 4; done"""


def page(lab, *options):
    return lab.run(PROF, "--import", "report", "--page", "steps", *options)


def analysis(lab):
    return json.loads(page(lab, "--json"))


def rows(lab):
    heading, *cells = lab.table("--page", "steps")
    return [dict(zip(heading, row, strict=True)) for row in cells]


def unpack(lab, name):
    packed = (ROOT / f"tests/data/llama_{name}_trace.prof-rep.xz").read_bytes()
    (lab.folder / "report.prof-rep").write_bytes(lzma.decompress(packed))


@pytest.mark.parametrize("name", LLAMA)
def test_a_real_jobs_steps_are_broken_down(lab, name):
    unpack(lab, name)
    steps = rows(lab)
    for rank, expected in LLAMA[name].items():
        own = [step for step in steps if step["Rank"] == rank]
        assert len(own) == 24
        assert [median(int(step[time]) for step in own) / 1e6 for time in TIMES] == pytest.approx(expected, rel=0.02)
    for step in steps:
        duration, compute, _, exposed, idle = (int(step[time]) for time in TIMES)
        assert compute + exposed + idle == duration
        assert step["Idle For Host (ns)"] == "n/a"


def test_a_real_slow_loader_is_named(lab):
    unpack(lab, "slow_loader")
    text = page(lab)
    cost = re.match(r"Verdict: rank 1 holds the others up by about ([\d.]+) ms a step .* late host\.\n", text)
    assert cost, text
    assert float(cost[1]) == pytest.approx(129.1 - 86.4, rel=0.05)
    assert "at the allgather of 16779264 bytes" in text
    found = analysis(lab)
    assert [(each["ranks"], each["kind"]) for each in found["stragglers"]] == [([1], "late host")]
    # Rank 0 spends 47 ms in this all-gather, and all but 5 of them waiting.
    gather = next(work for work in found["work"] if work["detail"] == "allgather of 16779264 bytes on 2 ranks")
    assert gather["bus_bytes_per_second"] == pytest.approx(16779264 / 2 / 4.8e-3, rel=0.05)
    overlaps = [(w["alone_ns"], w["beside_communication_ns"]) for w in found["work"] if "192x192_64x4" in w["name"]]
    assert overlaps == [pytest.approx((68e3, 91e3), rel=0.03)] * 2


def test_a_real_even_run_on_one_gpu_accuses_nobody(lab):
    unpack(lab, "even")
    text = page(lab)
    assert text.startswith("Verdict: no rank holds the others up")
    assert "may share a GPU" in text
    assert analysis(lab)["stragglers"] == []


@simulated_only
@pytest.mark.alone
@pytest.mark.parametrize(
    ("fault", "slowdown", "kind"),
    [
        ("", 1, None),
        ("@2 sync; @2 sleep 60", 1, "late host"),
        ("@2 spin extra 30000", 1, "more work"),
        ("", 2, "slower"),
    ],
)
def test_waiting_is_followed_through_three_kinds_of_group(lab, fault, slowdown, kind):
    prefix = ["sh", "-c", f'[ $RANK = 2 ] && export PROF_SIM_SLOWDOWN={slowdown}; exec "$@"', "sh"]
    output = lab.job("shmem", 8, GROUPS.format(fault=fault), "--trace", prefix=prefix).succeed()
    found = analysis(lab)
    assert [(each["ranks"], each["kind"]) for each in found["stragglers"]] == ([([2], kind)] if kind else []), output
    assert found["verdict"][0] in output
    assert re.findall(r"rank \d+", found["verdict"][0]) == (["rank 2"] if kind else [])
    assert found["remarks"] == []
    if kind:
        assert 3 in found["stragglers"][0]["waiting_ranks"]


@simulated_only
@pytest.mark.alone
def test_the_page_fits_a_screen_and_says_who_shares_a_gpu(lab):
    kernels = "; ".join(f"spin a_kernel_with_a_long_name_{'x' * 80}{number} 1000" for number in range(20))
    lab.job("shmem", 10, f"repeat 6; {kernels}; nccl-allreduce 4096; done", "--trace", env=lab.shared_gpu()).succeed()
    text = page(lab)
    assert text.startswith("Verdict: no rank holds")
    assert "Some ranks share a GPU (ranks 0-9)" in text
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 120
    assert len(re.findall(r"^  \d +5 ", page(lab, "--print-details", "all"), re.MULTILINE)) == 10


@pytest.mark.alone
def test_idle_time_is_split_by_its_cause(lab):
    lab.profile("repeat 6; spin a 5000; sync; sleep 30; spin b 5000; done", "--trace")
    steps = rows(lab)
    assert [step["Step"] for step in steps] == ["1", "2", "3", "4", "5"]
    assert median(int(step["Compute (ns)"]) for step in steps) == pytest.approx(10e6, rel=0.05)
    assert median(int(step["Idle For Host (ns)"]) for step in steps) >= 30e6
    assert median(int(step["Idle For Streams (ns)"]) for step in steps) < 5e6


def test_a_trace_with_no_step_gives_its_totals(lab):
    output = lab.profile("; ".join(f"launch k{number}" for number in range(30)), "--trace")
    assert "Verdict: no step repeats" in output
    assert "Sums over the trace" in output
    assert "Trace: where the GPUs' time went" in output
    assert rows(lab) == []
    assert analysis(lab)["step_ns"] is None


def test_a_report_of_counters_has_no_steps(lab):
    output = lab.run(PROF, "--import", ROOT / "examples/allreduce.prof-rep", "--page", "steps")
    assert "Verdict: none, as the report has no trace. Record one with --trace." in output
    # The summary of --top shares this verdict, and --trace cannot go with --top.
    output = lab.run(PROF, "--import", ROOT / "examples/allreduce.prof-rep", "--page", "top", "--json")
    assert json.loads(output)["verdict"] == ["Verdict: none, as the report has no trace."]


def test_a_trace_can_end_with_json(lab):
    output = lab.run(PROF, "--trace", "--json", *lab.script("repeat 20; launch a; launch b 2; done"))
    found = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    assert sorted((work["name"], work["calls"]) for work in found["work"]) == [("a", 1), ("b", 1)]
