"""Tests call stacks and their filters, on the programs in tests/stacks."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import BIN, ONE_PASS, PROF, ROOT, cuda_in_python

pytestmark = pytest.mark.no_new_threads

NATIVE = [BIN / "call-stacks"]
TRAIN = ROOT / "tests/stacks/train.py"


def record(lab, program, *options):
    return lab.run(PROF, *ONE_PASS, "-f", "-o", "report", *options, *program, env={"PYTHONDONTWRITEBYTECODE": "1"})


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["--native-include", "step"], ["stencil", "pack", "reduce"]),
        (["--native-include", "set_up", "--native-include", "app::Solver::finish"], ["fill", "reduce"]),
        (["--native-include", "call-stacks@halo.cpp@exchange"], ["pack"]),
        (["--native-include", "call-stacks@@step/sweep"], ["stencil"]),
        (["--native-include", "call_stacks.cpp@[main/step]"], ["pack"]),
        (["--native-include", "regex:.*@@app::.*", "--native-exclude", "halo.cpp@+"], ["stencil", "reduce"]),
    ],
)
def test_native_filters_in_a_run_and_on_import(lab, options, kernels):
    record(lab, NATIVE, "--call-stack", *options)
    assert lab.kernels() == kernels
    record(lab, NATIVE, "--call-stack-type", "native")
    assert lab.kernels(*options) == kernels


@pytest.mark.quick
def test_a_native_stack_is_recorded_with_inlined_frames(lab):
    output = record(lab, NATIVE, "--call-stack", "-k", "stencil", "--page", "details")
    (result,) = lab.results()
    frames = [(frame["function"], Path(frame["file"]).name, frame["line"]) for frame in result["native_stack"][:3]]
    assert frames == [
        ("main", "call_stacks.cpp", 36),
        ("app::Solver::step", "call_stacks.cpp", 23),
        ("app::sweep<float>", "call_stacks.cpp", 15),
    ]
    assert {Path(frame["module"]).name for frame in result["native_stack"]} == {"call-stacks"}
    assert "call_stacks.cpp:23 in call-stacks\n" in output
    assert result["python_stack"] == []


def test_with_no_python_its_stack_is_empty(lab):
    output = record(lab, NATIVE, "--call-stack-type", "python", "--python-include", "step")
    assert "4 with a call stack that its filters reject" in output


@cuda_in_python
@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        (["--python-include", "step"], ["matmul", "update"]),
        (["--python-include", "train.py@step/forward"], ["matmul"]),
        (["--python-include", "__main__@@[<module>]", "--python-include", "threading@@run"], ["fill", "copy"]),
        (["--python-exclude", "regex:for.*|pre.*"], ["fill", "update"]),
    ],
)
def test_python_filters(lab, options, kernels):
    record(lab, [sys.executable, TRAIN], "--call-stack-type", "python", *options)
    assert lab.kernels() == kernels
    assert lab.kernels(*options) == kernels


def interpreters():
    """Returns our Python and torchrun's, which is usually another release."""
    beside = Path(shutil.which("torchrun") or sys.executable).resolve().with_name("python3")
    return sorted({sys.executable, str(beside if beside.exists() else sys.executable)})


@cuda_in_python
@pytest.mark.parametrize("python", interpreters())
@pytest.mark.parametrize("mode", ["releases-lock", "keeps-lock"])
def test_a_python_stack_is_recorded(lab, python, mode):
    record(lab, [python, TRAIN, mode], "--call-stack-type", "python", "--call-stack", "-k", "matmul")
    (result,) = lab.results()
    stack = result["python_stack"]
    assert [frame["function"].split(".")[-1] for frame in stack] == ["<module>", "step", "forward", "launch", "call"]
    assert (stack[2]["module"], stack[2]["file"]) == ("__main__", str(TRAIN))
    assert stack[2]["line"] == line_of(TRAIN, 'launch("matmul")')
    modules = [Path(frame["module"]).name for frame in result["native_stack"]]
    assert modules[-1].startswith("libffi")
    assert not any(module.startswith("libc.so") for module in modules)


@cuda_in_python
def test_a_launch_does_not_wait_for_ever_for_the_interpreters_lock(lab):
    output = record(lab, [sys.executable, TRAIN, "lock-taken"], "--call-stack-type", "python")
    assert "another thread kept the interpreter's lock" in output
    assert [bool(result["python_stack"]) for result in lab.results()] == [False, True, True, True]
