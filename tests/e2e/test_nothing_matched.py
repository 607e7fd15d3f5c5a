"""Tests what prof says when it has no results."""

import re
import shlex

import pytest
from harness import ONE_PASS, PROF, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]

SCRIPT = """
launch fill
push step; launch _Z6kernelI10AddFunctorEvPf; push ring comm; launch gemm_64; pop comm; pop
start io; launch copy; end io
push backward; parallel 1; launch grad; done; pop
"""


def paste_suggestion(lab, output):
    (command,) = re.findall(r"^==WARNING== Try: prof (.*)$", output, re.MULTILINE)
    lab.run("bash", "-c", f"{shlex.quote(PROF)} {command}")
    return lab.kernels()


@pytest.mark.parametrize(
    ("options", "why", "kernels"),
    [
        (["--nvtx-include", "step"], "is a push/pop range, which needs a / after", ["kernel", "gemm_64"]),
        (["--nvtx-include", "regex:st.p"], "write --nvtx-include regex:st.p/", ["kernel", "gemm_64"]),
        (["--nvtx-include", "io/"], "is a start/end range, which takes no /", ["copy"]),
        (["--nvtx-include", "ring/"], "is in the domain comm: write --nvtx-include comm@ring/", ["gemm_64"]),
        (["--nvtx-include", "backward/"], "pushed on one thread while another thread launched", ["grad"]),
        (["-k", "regex:AddFunctor"], "matches only in a template argument", ["kernel"]),
        (["-k", "AddFunctor"], "matches only in a template argument", ["kernel"]),
        (["--kernel-id", "::regex:AddFunctor:1"], "matches only in a template argument", ["kernel"]),
        (["-k", "_Z6kernelI10AddFunctorEvPf"], "matches the mangled name", ["kernel"]),
        (["-k", "gemm"], "-k has to equal the whole name", ["gemm_64"]),
        (["-k", "gemm.*"], "unless it starts with regex:", ["gemm_64"]),
    ],
)
def test_a_usual_slip_gets_a_command_that_works(lab, options, why, kernels):
    output = lab.profile(SCRIPT, *ONE_PASS, "--nvtx", *options)
    assert "==WARNING== No kernels were profiled.\n" in output
    assert why in output
    assert paste_suggestion(lab, output) == kernels


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["-k", "gemn_64"], "5 launches were seen: 5 with a name that does not match."),
        (["-k", "gemn_64"], "Kernels seen, nearest first: gemm_64, "),
        (["--nvtx", "--nvtx-include", "stop/"], "NVTX ranges seen, nearest first: step/, io, "),
        (["-k", "regex:^g", "-s", 9], "3 with a name that does not match; 2 skipped by -s."),
        (["--profile-from-start", "off"], "5 while profiling was off"),
        (["--launch-skip-before-match", 5], "5 skipped by --launch-skip-before-match"),
        (["--kernel-id", ":::2"], "5 that were not the invocation in --kernel-id"),
        (["--kernel-id", ":nowhere::"], "5 on another context or stream"),
        (["--range-filter", ":1:"], "5 in other instances than --range-filter names"),
        (["--devices", 3], "5 on a device that --devices leaves out"),
        (["--ranks", 3], "5 on a rank that --ranks leaves out"),
        (["--target-processes-filter", "python"], "left out processes that used CUDA: scenario"),
    ],
)
def test_it_says_where_the_launches_fell(lab, options, why):
    output = lab.profile(SCRIPT, *options)
    assert why in output
    assert "Try:" not in output


def test_a_program_with_no_kernels(lab):
    assert "No kernel launch was seen." in lab.run(PROF, "true")


def test_the_head_knows_what_the_other_ranks_launched(lab, communicator):
    output = lab.job(communicator, 2, "launch first; @1 launch second_stage", "-k", "second").succeed()
    assert output.count("No kernels were profiled") == 1
    assert "3 launches were seen" in output
    assert "nearest first: second_stage, first" in output


@pytest.mark.parametrize(("include", "warnings"), [("step", 1), ("step/", 0)])
def test_a_lockstep_range_that_never_matched(lab, communicator, include, warnings):
    output = lab.job(
        communicator, 2, "push step; launch k; pop", *ONE_PASS, "--lockstep-nvtx-include", include
    ).succeed()
    assert output.count("No launch was gated") == warnings


def test_a_rank_that_dies_has_already_said_what_it_saw(lab):
    assert "nearest first: gemm" in lab.profile("launch gemm; sleep 1000; signal KILL", "-k", "gemn", status=137)


def test_filters_on_import_are_explained_too(lab):
    lab.profile(SCRIPT, *ONE_PASS)
    output = lab.run(PROF, "-i", "report", "--nvtx-include", "step", "-o", "copy")
    assert "No result in the report passes the filters." in output
    assert "Try: prof -i report -o copy --nvtx-include step/\n" in output
    assert not (lab.folder / "copy.prof-rep").exists()


def test_the_command_can_be_pasted_whatever_the_names(lab):
    name = 'it\'s $HOME, "a/b" `x` \x1b[2J\u00e9 \\ !'
    (lab.folder / "a b").write_text(f"push {shlex.quote(name)}\nlaunch 'main$_omp_fn$0'\npop\n")
    include = re.sub(r"[@,\[\]/*+\\]", r"\\\g<0>", name)
    filters = ["-k", "main$_omp_fn$0", "--nvtx", "--nvtx-include", include]
    output = lab.run(PROF, *ONE_PASS, "-o", "report", *filters, lab.script("")[0], "a b")
    assert "\x1b" not in output
    assert paste_suggestion(lab, output) == ["main$_omp_fn$0"]
