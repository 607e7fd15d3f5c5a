"""Compares the cost of a gate with bare barriers, and measures how far apart the ranks leave a barrier."""

import shutil
import socket
from statistics import median

from bed import Bed, Command, numbers
from figures import heading, show, times, under

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "false", "--mca", "pml", "ob1"]
MPI_TRANSPORTS = {"shmem": ["self,vader"], "tcp": ["self,tcp", "--mca", "btl_tcp_if_include", "lo"]}
NO_COUNTERS = ["--section", "LaunchStats"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def pass_gates(bed: Bed, communicator: str, ranks: int, gates: int, floods: bool = False) -> str:
    """Over TCP each rank has a prof, and a connection, as if it had a node to itself."""
    program: Command = [bed.bin / "gate-cost", gates]
    prof: Command = [bed.prof, "--quiet", *NO_COUNTERS, "-fo", "gates", "--communicator", communicator]
    if communicator == "shmem":
        fan_out = f'for rank in $(seq 0 {ranks - 1}); do RANK=$rank WORLD_SIZE={ranks} "$@" & done; wait'
        return bed.run(*prof, "sh", "-c", fan_out, "sh", *program)
    command = [*prof, "--lockstep-kernel-launch", "--communicator-tcp-port", free_port(), *program]
    place = {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
    return bed.run_together(
        [([*command, *["flood"] * (floods and rank > 0)], {**place, "RANK": str(rank)}) for rank in range(ranks)]
    )


def skew_us(output: str) -> float:
    left: dict[str, list[int]] = {}
    for line in output.splitlines():
        if line.startswith("left "):
            left.setdefault(line.split()[1], []).append(int(line.split()[2]))
    return median(max(each) - min(each) for each in left.values()) / 1000


def run(bed: Bed) -> None:
    gates, runs = (200, 1) if bed.brief else (4000, 5)
    has_mpi = shutil.which("mpirun") is not None and (bed.bin / "mpi-barrier-cost").exists()
    for communicator, barrier, title, most_skew in [
        ("shmem", "futex", "a futex barrier", 2),
        ("tcp", "zeromq", "a bare ZeroMQ round", 20),
    ]:
        for ranks in (2, 8):
            heading(f"A gate of {ranks} ranks over {communicator}")
            bare: list[float] = []
            outputs: list[str] = []
            for _ in range(runs):
                bare += numbers(bed.run(bed.bin / "barrier-cost", barrier, ranks, gates), "gate")
                outputs.append(pass_gates(bed, communicator, ranks, gates))
            if has_mpi:
                mpi: Command = [*MPIRUN, "--mca", "btl", *MPI_TRANSPORTS[communicator], "-n", ranks]
                show("MPI_Barrier", median(numbers(bed.run(*mpi, bed.bin / "mpi-barrier-cost", gates), "gate")), "us")
            show(title, median(bare), "us")
            ours = median(numbers("".join(outputs), "gate"))
            show("prof", ours, "us", times(ours, median(bare), 2))
            if ranks == 2 and communicator == "tcp":
                flooded = pass_gates(bed, communicator, ranks, gates, floods=True)
                show("prof, beside 1,000 results a second", median(numbers(flooded, "gate")), "us")
            if ranks == 2:
                skew = median(map(skew_us, outputs))
                show("skew of the release", skew, "us", under(skew, most_skew))
