import pytest
from harness import ALL_REDUCE, ONE_PASS, PASSES, SPREAD, simulated_only, summary

pytestmark = pytest.mark.no_new_threads

SCRIPT = """
launch plain
push epoch
  launch in_epoch
  push 'fwd pass'; launch in_fwd; pop
  push ring comm; launch in_ring; pop comm
  start io; launch in_io; end io
pop
start io store; launch in_store; end io store
nccl-allreduce 64
launch _ZN2ns5scaleIfEEvPT_
"""


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["-k", "plain"], ["plain"]),
        (["-k", "scale"], ["scale"]),
        (["--kernel-name=regex:_(fwd|io)"], ["in_fwd", "in_io"]),
        (["-s", 1, "-c", 2], ["in_epoch", "in_fwd"]),
        (["-k", "regex:^in_", "-s3", "-c1"], ["in_io"]),
        (["--nvtx", "--nvtx-include", "epoch/"], ["in_epoch", "in_fwd", "in_ring", "in_io"]),
        (["--nvtx", "--nvtx-include", "[epoch]"], ["in_epoch", "in_ring", "in_io"]),
        (["--nvtx", "--nvtx-include", "epoch/fwd pass"], ["in_fwd"]),
        (["--nvtx", "--nvtx-include", "comm@ring/", "--nvtx-include", "store@io"], ["in_ring", "in_store"]),
        (["--nvtx", "--nvtx-include", "io"], ["in_io"]),
        (
            ["--nvtx", "--nvtx-include", "epoch/", "--nvtx-exclude", "regex:fwd.*/", "--nvtx-exclude=io"],
            ["in_epoch", "in_ring"],
        ),
        (["--nvtx", "--nvtx-include", "NCCL@ncclAllReduce/"], [ALL_REDUCE]),
    ],
)
def test_filters(lab, options, kernels):
    lab.profile(SCRIPT, *ONE_PASS, *options)
    assert [result["kernel"] for result in lab.results()] == kernels


def test_nothing_selected_makes_no_report(lab):
    assert "==WARNING== No kernels were profiled." in lab.profile(SCRIPT, "-k", "in_")
    assert not list(lab.folder.glob("report*"))


def test_a_result_goes_on_only_where_the_filters_allow(lab):
    lab.profile(
        f"start on; launch k; end on; repeat {PASSES}; launch k; done", *SPREAD, "--nvtx", "--nvtx-include", "on"
    )
    assert summary(lab.results(), "status", "passes_done") == [("partial", 1)]


@pytest.mark.quick
def test_streams_carry_their_nvtx_names(lab):
    lab.profile("launch a; stream 'copy in'; launch b", *ONE_PASS)
    first, second = lab.results()
    assert (first["stream_name"], second["stream_name"]) == (None, "copy in")
    assert first["stream"] != second["stream"]


@simulated_only
def test_ranges_beyond_the_depth_limit_still_balance(lab):
    script = "push a; repeat 2000; push deep; done; repeat 2000; pop; done; launch k; pop; launch outside"
    lab.profile(script, *ONE_PASS, "--nvtx", "--nvtx-include", "[a]")
    assert summary(lab.results(), "kernel") == [("k",)]
