"""Measures what sampling counters beside a trace costs, and how close the estimates are to exact counters."""

import json
import sqlite3
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bed import HERE, Bed, Command
from figures import at_least, heading, percent_slower, show, under

SHARE = ".avg.pct_of_peak_sustained_elapsed"
DURATION = "gpu__time_duration.sum"
# Each sampled metric, and the counter that measures the same thing around one kernel.
METRICS = {
    "SM": ("sm__inst_executed_realtime" + SHARE, "sm__inst_executed" + SHARE),
    "Tensor": ("sm__pipe_tensor_cycles_active_realtime" + SHARE, "sm__pipe_tensor_cycles_active" + SHARE),
    "L2": ("lts__t_sectors" + SHARE,) * 2,
    "DRAM": ("dram__bytes" + SHARE,) * 2,
}


@dataclass(frozen=True)
class Comparison:
    name: str
    exact: float
    estimate: float | None
    error: float | None

    @property
    def miss(self) -> float:
        """Returns the distance in points. A value that reads n/a counts as far off."""
        return 100 if self.estimate is None else abs(self.estimate - self.exact)

    @property
    def is_inside(self) -> bool:
        return self.error is not None and self.miss <= self.error


def exact_by_start(trace: Path, step: Sequence[Mapping[str, Any]]) -> dict[int, Mapping[str, float]]:
    """Gives each traced kernel the exact metrics of its place in the step, which is a list of results."""
    with sqlite3.connect(trace) as report:
        kernels = report.execute(
            "SELECT start_ns, function FROM events JOIN event_names ON id = events.name "
            "JOIN kernel_names USING (symbol) ORDER BY start_ns"
        ).fetchall()
    names = [name for _, name in kernels]
    wanted = [result["kernel"] for result in step]
    return {
        kernels[first + place][0]: result["metrics"]
        for first, name in enumerate(names)
        if name == wanted[0] and names[first : first + len(wanted)] == wanted
        for place, result in enumerate(step)
    }


def compare(
    works: Sequence[Mapping[str, Any]], exact: Mapping[int, Mapping[str, float]]
) -> dict[str, list[Comparison]]:
    """Compares the longest pieces of work on the steps page, as far as they make up 95% of the kernels' time."""
    kernels = [work for work in works if work["kind"] == "kernel"]
    left = 0.95 * sum(work["share"] for work in kernels)
    found: dict[str, list[Comparison]] = {title: [] for title in METRICS}
    for work in kernels:
        if left <= 0:
            break
        left -= work["share"]
        launches = [exact[start] for start in work["starts_ns"]]
        for title, (sampled, counted) in METRICS.items():
            value = sum(each[counted] * each[DURATION] for each in launches) / sum(each[DURATION] for each in launches)
            estimate = work["estimates"][sampled]
            found[title].append(Comparison(work["name"], value, estimate["value"], estimate["error"]))
    return found


def show_accuracy(found: Mapping[str, Sequence[Comparison]]) -> None:
    for title, pairs in found.items():
        miss = median(pair.miss for pair in pairs)
        show(f"{title}: median miss of {len(pairs)} pieces of work", miss, "points", under(miss, 2))
        show(f"{title}: worst miss", max(pair.miss for pair in pairs), "points")
        show(f"{title}: median stated error", median(pair.error or 100 for pair in pairs), "points")
    everything = [pair for pairs in found.values() for pair in pairs]
    inside = 100 * sum(pair.is_inside for pair in everything) / len(everything)
    show("inside their stated error", inside, "%", at_least(inside, 90))


def step_ms(output: str) -> float:
    return next(float(line.split()[2]) for line in output.splitlines() if line.startswith("step "))


def show_slowdown(bed: Bed, program: Command, is_gpu_bound: bool) -> None:
    sampled: Command = [bed.prof, "--trace", "--set", "pmsampling", "-f", "-o", "sampled", *program]
    # Only one process can hold the counters, so the runs cannot take turns side by side.
    runs = [(step_ms(bed.run(*program)), step_ms(bed.run(*sampled))) for _ in range(1 if bed.brief else 5)]
    bare, slowed = (median(times) for times in zip(*runs, strict=True))
    show("no profiler", bare, "ms")
    remark = percent_slower(slowed, bare, 3) if is_gpu_bound else f"{100 * (slowed / bare - 1):+.2f} %"
    show("under --trace --set pmsampling", slowed, "ms", remark)
    [rank] = json.loads(bed.run(bed.prof, "--import", "sampled", "--page", "steps", "--json"))["ranks"]
    show("of that, the GPU idles", median(step["idle_ns"] for step in rank["steps"]) / 1e6, "ms")


def run(bed: Bed) -> None:
    counters = ",".join([DURATION, *(counted for _, counted in METRICS.values())])
    for model in ("encoder", "decoder"):
        program: Command = [sys.executable, HERE / "sampled_step.py", model]
        heading(f"A training step of the {model}, with a batch that keeps the GPU busy on any host")
        show_slowdown(bed, [*program, "large"], is_gpu_bound=True)
        heading(f"A training step of the {model}, with a quarter of that batch")
        show_slowdown(bed, program, is_gpu_bound=False)
        bed.run(bed.prof, "--profile-from-start", "no", "--metrics", counters, "-f", "-o", "exact", *program, "exact")
        step = [json.loads(line) for line in bed.run(bed.prof, "--import", "exact", "--json").splitlines()]
        page = json.loads(bed.run(bed.prof, "--import", "sampled", "--page", "steps", "--json"))
        show_accuracy(compare(page["work"], exact_by_start(bed.scratch / "sampled.prof-rep", step)))
