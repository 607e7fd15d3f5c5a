"""Tests what a trace of PyTorch records, its window and its samples. These run only from scripts/gpu-test."""

import json
import sqlite3
import sys

from harness import PROF, ROOT

KERNELS = """SELECT event_names.name, function, queued_ns, device_uuid, (SELECT group_concat(name, '/') FROM (
SELECT name FROM range_set_members AS members WHERE members.range_set = events.range_set ORDER BY position))
FROM events JOIN event_names ON event_names.id = events.name JOIN kernel_names USING (symbol)
JOIN tracks ON tracks.id = track ORDER BY start_ns"""


def test_a_window_of_pytorch_has_names_ranges_and_launch_times(lab):
    program = [sys.executable, ROOT / "tests/gpu/torch_window.py"]
    output = lab.run(
        PROF, "--trace", "--profile-from-start", "off", "-o", "report", *program, env={"PROF_LOG": "debug"}
    )
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        names, functions, queued, uuids, ranges = zip(*report.execute(KERNELS), strict=True)
    print(*zip(names, queued, ranges, strict=True), sep="\n")
    assert ranges == ("eager", "replay/first", "replay/second") * 2
    assert set(functions) == {"vectorized_elementwise_kernel"}
    assert [word in name for word, name in zip(["sin", "cos", "tanh"] * 2, names, strict=True)] == [True] * 6
    assert all(0 < each < 1e9 for each in queued)
    assert f"uuid {uuids[0]}" in output
    assert output.count("The trace's records are off") == 1


GRAPH_STEPS = [sys.executable, ROOT / "tests/gpu/torch_graph_steps.py"]
BYTES_READ = "dram__bytes_read.sum"
TENSOR = "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed"


def sampled_graph_steps(lab):
    metrics = f"pmsampling:{BYTES_READ},pmsampling:{TENSOR}"
    print(lab.run(PROF, "--trace", "--metrics", metrics, "-o", "report", *GRAPH_STEPS, 1))
    page = json.loads(lab.run(PROF, "--import", "report", "--page", "steps", "--json"))
    return page["ranks"][0]["sampling"], [work for work in page["work"] if work["kind"] == "kernel"]


def test_samples_are_fitted_to_the_kernels_of_a_graph(lab):
    _, works = sampled_graph_steps(lab)
    streaming = [work["estimates"] for work in works if "elementwise" in work["name"]]
    gemms = [work["estimates"] for work in works if "elementwise" not in work["name"]]
    assert len(streaming) == len(gemms) == 2
    for estimates in streaming:
        assert abs(estimates[BYTES_READ]["value"] - 4 * 2**26) <= estimates[BYTES_READ]["error"]
        assert estimates[TENSOR]["value"] <= estimates[TENSOR]["error"]
    assert all(estimates[TENSOR]["value"] > 70 for estimates in gemms)


def test_samples_that_include_another_process_give_no_estimates(lab):
    other = lab.start(*GRAPH_STEPS, 60)
    other.wait_for("replaying")
    sampling, works = sampled_graph_steps(lab)
    other.kill()
    assert "another process" in sampling["problem"]
    assert [work["estimates"] for work in works] == [{}] * 4
