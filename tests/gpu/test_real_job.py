"""Tests the verdict and trace of a whole job, on examples/ddp.py. These run only from scripts/gpu-test."""

import json

import pytest
from harness import PROF, ROOT, summary

JOB = ["torchrun", "--standalone", "--nproc_per_node=2", ROOT / "examples/ddp.py", "12"]
GRADIENT_BYTES = 4 * (512 * 512 + 512 + 512 + 1)
OPTIONS = ["--communicator", "shmem", "-o", "report", "--html", "report.html"]


@pytest.mark.quick
def test_the_all_reduce_has_its_operation_and_bytes(lab):
    selection = ["--collective", "allreduce", "--collective-min-bytes", "1000000", "--set", "collective", "-c", "4"]
    output = lab.run(PROF, *OPTIONS, *selection, *JOB, timeout=300)
    labels = [result["collective"] for result in lab.results()]
    assert summary(labels, "operation", "bytes", "ranks") == [("allreduce", GRADIENT_BYTES, 2)] * 8
    assert {label["algorithm"] for label in labels} in ({"RING"}, {"TREE"})
    assert "Verdict:" in output
    assert "time-sliced" in output


def test_the_trace_has_every_step_and_all_reduce(lab):
    lab.run(PROF, *OPTIONS, "--trace", "--export-trace", "trace.json", *JOB, timeout=300)
    events = [event for event in json.loads((lab.folder / "trace.json").read_text())["traceEvents"] if "dur" in event]
    steps = [event for event in events if event["name"].startswith("step ")]
    reduces = [
        event for event in events if event["args"].get("detail", "").startswith(f"allreduce of {GRADIENT_BYTES} ")
    ]
    assert len(steps) == len(reduces) == 2 * 12
    assert all(step["ts"] < reduce["ts"] for step, reduce in zip(steps, reduces, strict=True))
    assert "copy to device" in {event["name"] for event in events}
