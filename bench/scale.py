"""Measures the head's work as a job grows, in a simulation and with real processes on eight hosts."""

import contextlib
import re
import time
from pathlib import Path
from statistics import median

from bed import Bed, Command, numbers
from figures import heading, show
from hosts import HEAD_IP, hosts
from turns import answer, ask

PORT = 20000
GATES = 200
MIB = 1 << 20


def simulate(bed: Bed, nodes: int, each: int) -> None:
    heading(f"{each * nodes:,} simulated ranks on {nodes:,} nodes, with a prof each")
    output = bed.run(bed.bin / "head-cost", nodes, each, 5 if bed.brief else 20)
    show("messages to the head, a gate", round(numbers(output, "messages")[0]), "")
    show("the head's time, a gate", numbers(output, "gate")[0], "ms")
    show("the head's time to admit them", numbers(output, "start")[0], "ms")
    show("the head's heap", numbers(output, "bytes")[0] / MIB, "MiB")


def places(nodes: list[Command], each: int, command: Command) -> list[tuple[Command, dict[str, str]]]:
    ranks = len(nodes) * each
    shared = {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(each), "MASTER_ADDR": HEAD_IP}
    return [([*nodes[rank // each], *command], {**shared, "RANK": str(rank)}) for rank in range(ranks)]


def prof(bed: Bed) -> Command:
    return [bed.prof, "--lockstep-kernel-launch", "--communicator-tcp-port", PORT, "--section", "LaunchStats"]


def segments_in(bed: Bed, head: Command) -> list[int]:
    """Counts the messages on each of the head's connections. They seldom queue, so each is one TCP segment."""
    table = bed.run(*head, "ss", "--tcp", "--info", "--numeric", "state", "established", f"sport = :{PORT}")
    return [int(count) for count in re.findall(r"data_segs_in:(\d+)", table)]


def time_gates(bed: Bed, nodes: list[Command], each: int) -> None:
    with contextlib.ExitStack() as stack:
        jobs = places(nodes, each, [*prof(bed), bed.bin / "gate-cost", GATES, "turns"])
        ranks = [stack.enter_context(bed.start(command, env=env)) for command, env in jobs]

        def turn() -> float:
            for rank in ranks:
                ask(rank)
            return median(answer(rank)[0] for rank in ranks)

        turn()
        before = segments_in(bed, nodes[0])
        gate_us = turn()
        messages = sum(segments_in(bed, nodes[0])) - sum(before)
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{ranks[0].pid}/status").read_text())[0]
        for rank in ranks:
            assert rank.stdin is not None
            rank.stdin.close()
    show("the head's connections", len(before), "")
    show("messages to the head, a gate", messages / GATES, "", "heartbeats included")
    show("a gate", gate_us / 1000, "ms")
    show("the head's resident memory", int(peak) / 1024, "MiB")


def profile_job(bed: Bed, nodes: list[Command], each: int) -> None:
    """Runs a job with the whole agent in each rank. So many ranks fit only on the simulated driver."""
    command = [bed.bin / "on-sim", *prof(bed), "--lockstep-nvtx-include", "all/", "-fo", "job", bed.bin / "scenario"]
    (bed.scratch / "script").write_text("push all\nrepeat 4\nlaunch k\ndone\n")
    start = time.monotonic()
    bed.run_together(places(nodes, each, [*command, "script"]))
    seconds = time.monotonic() - start
    results = bed.complete_results("job", 4 * each * len(nodes))
    if len({result["gate"] for result in results}) != 4:
        raise RuntimeError("the ranks were not in lockstep")
    show("a whole job, with 4 results a rank", seconds, "s")


def run(bed: Bed) -> None:
    for shape in [(32, 8), (2048, 8)] if bed.brief else [(32, 8), (256, 8), (2048, 2), (2048, 8), (256, 64)]:
        simulate(bed, *shape)
    with hosts(bed, 8) as nodes:
        for each in [2] if bed.brief else [2, 8, 32]:
            heading(f"{8 * each} real ranks in 8 network namespaces, with a prof each")
            time_gates(bed, nodes, each)
            if (bed.bin / "on-sim").exists():
                profile_job(bed, nodes, each)
