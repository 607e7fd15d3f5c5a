"""Measures what --top 10 costs on the real jobs in examples/, and whether it answers."""

from bed import Bed
from figures import heading, holds, show, times
from jobs import SLOW_MS, example_jobs, launch


def run(bed: Bed) -> None:
    for job in example_jobs(bed):
        heading(f"--top 10 on {job.name}, with {job.ranks} ranks")
        slow = ["--slow-rank", "1", "--slow-ms", str(SLOW_MS)] if job.name == "llama" else []
        top = launch(bed, job, "top", "--communicator=tcp", "--top", 10, arguments=slow)
        bare = launch(bed, job, arguments=slow)
        [summary] = top.results
        show("no profiler", bare.seconds, "s")
        show("under prof", top.seconds, "s", times(top.seconds, bare.seconds, 3) if slow else "")
        holds("the outputs are equal", bool(bare.printed) and top.printed == bare.printed)
        complete = [[each["status"] for each in work["results"]].count("complete") for work in summary["top"]]
        show("pieces of work that are complete on all ranks", complete.count(job.ranks), "", f"of {len(complete)}")
        blamed = [(each["rank"], each["kind"]) for each in summary["stragglers"]]
        holds(
            "the verdict names the slow loader" if slow else "the verdict accuses nobody",
            blamed == [(1, "late host")] * bool(slow),
        )
