"""Measures the agent's own memory over ten million launches."""

from bed import Bed, Command, numbers
from figures import at_most, heading, show

BURST = 1000
# Libraries' pages are shared and can be dropped, so they do not count.
PROBE = "sleep 0.2; awk '/^Rss(Anon|Shmem)/ { kib += $2 } END { print \"kib\", kib }' /proc/$1/status\n"


def run(bed: Bed) -> None:
    launches = 100_000 if bed.brief else 10_000_000
    (bed.scratch / "probe").write_text(PROBE)
    lines = ["repeat 10", f"repeat {launches // BURST // 10}", "push step", f"repeat {BURST}", "launch k", "done"]
    lines += ["pop", "sync", "done", "run sh -c 'sh probe $PPID'", "done"]
    (bed.scratch / "script").write_text("\n".join(lines) + "\n")

    def mib(*prefix: Command) -> list[float]:
        command = [word for part in prefix for word in part]
        return [kib / 1024 for kib in numbers(bed.run(*bed.driver, *command, bed.bin / "scenario", "script"), "kib")]

    heading(f"A rank's resident memory after {launches:,} launches{', on the simulated driver' if bed.driver else ''}")
    baseline = mib(bed.inject("empty_callback"))[-1]
    show("an empty CUPTI callback", baseline, "MiB")
    for title, options in {"rejected by -k": ["-k", "other"], "counted by -s, in lockstep": ["-s", "99999999"]}.items():
        ours = mib([bed.prof, "--communicator", "shmem"], options)
        growth = f"{ours[-1] - ours[0]:+.2f} since the first tenth; "
        show(title, ours[-1], "MiB", growth + at_most(ours[-1] - baseline, 32, "MiB"))
