"""Tests filters on programs that use the CUDA runtime and PyTorch. These run only from scripts/gpu-test."""

import sys

from harness import BIN, ONE_PASS, PROF, ROOT

TORCH = [sys.executable, ROOT / "tests/gpu/torch_stacks.py"]


def profile(lab, program, *options):
    return lab.run(PROF, *ONE_PASS, "-f", "-o", "report", *options, *program)


def functions(stack):
    return [frame["function"] for frame in stack]


def test_native_stacks_through_the_runtime(lab):
    include = "known-kernels@@main/*/launch_gather"
    profile(lab, [BIN / "known-kernels"], "--call-stack", "--native-include", include)
    assert lab.kernels() == ["gather"] * 42
    stack = lab.results()[0]["native_stack"]
    print(functions(stack))
    assert (stack[0]["function"], stack[0]["file"].endswith("known_kernels.cpp")) == ("main", True)


def test_python_and_native_stacks_in_pytorch(lab):
    filters = ["--python-include", "torch_stacks.py@main/forward", "--native-include", "libtorch_cuda.so@@+"]
    profile(lab, TORCH, "--call-stack", "--call-stack-type", "python", *filters)
    (result,) = lab.results()
    print(functions(result["python_stack"]), functions(result["native_stack"])[-12:])
    assert "tanh" in result["demangled"]
    assert functions(result["python_stack"]) == ["<module>", "main", "forward"]


def test_the_backward_pass_needs_a_process_wide_stack(lab):
    options = ["--nvtx", "--nvtx-include", "step/", "--kernel-name-base", "demangled", "-k", "regex:tanh_backward"]
    assert "pushed on one thread while another thread launched" in profile(lab, TORCH, *options)
    profile(lab, TORCH, *options, "--nvtx-push-pop-scope", "process")
    assert len(lab.results()) == 1


def test_the_runtimes_profiler_start_and_stop(lab):
    profile(lab, TORCH, "--profile-from-start", "off")
    names = [result["demangled"] for result in lab.results()]
    assert "tanh" in names[0]
    assert not any("cos_kernel" in name for name in names)
