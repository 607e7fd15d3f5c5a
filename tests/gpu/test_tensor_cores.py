"""Checks the tensor cores' operations, rate and peak against hand arithmetic, on cuBLAS's kernels."""

import pytest
from harness import DURATION, PASSES, PROF, ROOT, need

FLOP = 2 * 8192 * 4096 * 2048
# A Hopper SM does this many dense operations in a cycle.
PEAKS = {"BF16": 4096, "FP16": 4096, "TF32": 2048, "FP8": 8192}


def test_the_default_set_gives_a_matrix_products_rate_and_share_of_peak(lab):
    need("torchrun")
    options = ["--nvtx", "--nvtx-include", "products/", "--replay-mode", "kernel", "-o", "report"]
    lab.run(PROF, *options, "python3", ROOT / "tests/gpu/torch_gemms.py", timeout=300)
    by_duration = sorted(lab.results(), key=lambda result: result["metrics"][DURATION])
    products = {result["nvtx"][-1]["name"]: result for result in by_duration}
    for name, peak in PEAKS.items():
        result = products[name]
        metrics, tensor = result["metrics"], result["tensor"]
        print(result["kernel"], tensor)
        assert (result["passes_total"], tensor["type"]) == (PASSES, name)
        # The tiles at the edges may be padded.
        assert FLOP <= tensor["flop"] <= 1.05 * FLOP
        assert tensor["flop_per_second"] == pytest.approx(1e9 * tensor["flop"] / metrics[DURATION])
        by_hand = tensor["flop"] / (peak * metrics["launch__sm_count"] * metrics["gpc__cycles_elapsed.max"])
        assert tensor["share_of_peak"] == pytest.approx(by_hand, rel=0.05)
        assert result["advice"][0]["limit"] == "tensor cores"
        assert "TFLOP/s of " + name in result["advice"][0]["evidence"]
    assert products["FP32"]["tensor"] is None
    assert products["FP32"]["advice"][0]["limit"] == "FP32 without tensor cores"
