"""Tests the ways to start a job on one machine."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    MPIRUN,
    ONE_PASS,
    PASSES,
    PROF,
    SCENARIO,
    WRAPPER,
    Job,
    assert_in_lockstep,
    free_port,
    launches_for,
    need,
    summary,
)

pytestmark = pytest.mark.no_new_threads

SCRIPT = f"repeat {launches_for(2)}; launch compute; nccl-allreduce 4096; sync; done"
NCCL = ["-k", "regex:nccl.*"]
TORCHRUN = ["torchrun", "--standalone", "--nproc_per_node=2", "--no-python"]
# This prints the rank that MPICH gives the process. The number is its handle of MPI_COMM_WORLD.
MPI_RANK = """import ctypes, sys
mpi, rank, world = ctypes.CDLL(sys.argv[1]), ctypes.c_int(), 0x44000000
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
mpi.MPI_Finalize()
print(rank.value)
"""


def assert_profiled(lab, *command):
    Job([lab.start(*command, *lab.script(SCRIPT))], 2).succeed()
    results = lab.results()
    assert_in_lockstep(results, [0, 1], ALL_REDUCE)
    assert not any(result["duration_includes_launch_overhead"] for result in results)
    assert [path.name for path in lab.folder.glob("*.prof-rep*")] == ["report.prof-rep"]


@pytest.mark.quick
def test_prof_under_mpirun(lab):
    need("mpirun")
    assert_profiled(lab, *MPIRUN, "-n", 2, PROF, "--communicator=tcp", "--lockstep-kernel-launch", *NCCL, "-oreport")


def test_prof_above_mpirun_counts_the_ranks_itself(lab):
    need("mpirun")
    assert_profiled(lab, PROF, "--communicator", "shmem", *NCCL, "-o", "report", *MPIRUN, "-n", 2)


@pytest.mark.unsanitized("MPICH loads the driver into Python, which lacks TSan's runtime", under="thread")
def test_two_mpich_jobs_at_once_keep_their_own_ranks(lab):
    """Each rank asks MPI for its number, and names its kernel after that and its job."""
    need("mpiexec.hydra")
    library = Path(shutil.which("mpiexec.hydra")).resolve().parents[1] / "lib/libmpi.so.12"
    (lab.folder / "mpi_rank.py").write_text(MPI_RANK)
    program = ["sh", "-c", f'exec "$0" "$1$({sys.executable} mpi_rank.py {library})"', SCENARIO]
    sizes = {"one": 4, "two": 2}
    jobs = {}
    for name, ranks in sizes.items():
        for rank in range(ranks):
            lab.script(f"launch {name}{rank}", f"{name}{rank}")
        prof = [PROF, "--communicator=tcp", *ONE_PASS, "-o", name]
        jobs[name] = Job([lab.start("mpiexec.hydra", "-n", ranks, *prof, *program, name)], ranks)
    for name, job in jobs.items():
        job.succeed()
        assert summary(lab.results(name), "rank", "kernel") == [(rank, f"{name}{rank}") for rank in range(job.ranks)]


def test_prof_above_mpich_counts_the_ranks_itself(lab):
    need("mpiexec.hydra")
    assert_profiled(lab, PROF, "--communicator", "shmem", *NCCL, "-o", "report", "mpiexec.hydra", "-n", 2)


@pytest.mark.parametrize(
    "variable", ["JSM_NAMESPACE_RANK", "PMI_RANK", "PMI_ID", "FLUX_TASK_RANK", "PALS_RANKID", "PMIX_RANK"]
)
def test_rank_0_wrapper_knows_each_launcher(lab, variable):
    outputs = [
        lab.run(WRAPPER, "echo", "bare", env={"PROF": "echo", "SLURM_PROCID": "0", variable: rank}) for rank in "01"
    ]
    assert outputs == ["-f -o report -- echo bare\n", "bare\n"]


def test_prof_above_torchrun(lab):
    need("torchrun")
    shmem = ["--communicator", "shmem", "--communicator-shmem-num-peers", 2]
    assert_profiled(lab, PROF, *shmem, "-f", "-o", "report", *NCCL, *TORCHRUN)


def test_prof_under_torchrun(lab):
    need("torchrun")
    assert_profiled(lab, *TORCHRUN, PROF, "--lockstep-kernel-launch", *NCCL, "-o", "report")


def test_rank_0_wrapper_gets_all_passes(lab):
    need("mpirun")
    script = lab.script(f"repeat {PASSES}; launch compute; nccl-allreduce 4096; sync; done")
    Job([lab.start(*MPIRUN, "-n", 2, WRAPPER, *NCCL, "-o", "report", "--", *script)], 2).succeed()
    assert summary(lab.results(), "rank", "kernel", "status", "gate", "duration_includes_launch_overhead") == [
        (0, ALL_REDUCE, "complete", None, True)
    ]


@pytest.mark.parametrize("peers_option", ["--communicator-tcp-num-peers", "--communicator-num-peers"])
def test_ranks_started_by_hand_with_no_launcher(lab, peers_option):
    tcp = ["--communicator", "tcp", "--communicator-tcp-hostname", "localhost", "--communicator-tcp-port", free_port()]
    script = lab.script("launch k")
    command = [PROF, *tcp, peers_option, 3, "--lockstep-kernel-launch", "-o", "report", *script]
    for process in [lab.start(*command) for _ in range(3)]:
        process.finish()
    assert_in_lockstep(lab.results(), range(3), "k")


def test_options_override_the_launcher(lab):
    """Two of four ranks run under prof, and neither is rank 0."""
    port = free_port()
    script = lab.script("launch k")
    peers = [lab.start_peer(rank, 4, port, "--communicator-num-peers", 2, "-o", "report", *script) for rank in (2, 3)]
    for process in peers:
        process.finish()
    assert_in_lockstep(lab.results(), [2, 3], "k")


def test_each_rank_writes_its_own_report_and_import_joins_them(lab):
    lab.job("tcp", 2, SCRIPT, *NCCL, "-o", "rank%q{RANK}").succeed()
    assert summary(lab.results("rank1.prof-rep"), "rank") == [(1,)]
    assert_in_lockstep(lab.results("rank1.prof-rep", "rank0.prof-rep", "rank1.prof-rep"), [0, 1], ALL_REDUCE)


def test_ranks_that_share_only_some_names_overwrite_nothing(lab):
    port = free_port()
    script = lab.script("launch k")
    Job([lab.start_peer(rank, 3, port, "-f", "-o", name, *script) for rank, name in enumerate("aab")], 3).succeed()
    reports = list(lab.folder.glob("*.prof-rep"))
    assert len(reports) == 3
    assert_in_lockstep(lab.results(*reports), range(3), "k")


def test_two_launches_that_each_have_a_rank_0_make_one_job(lab):
    port = free_port()
    script = lab.script("launch k")
    for peer in [lab.start_peer(0, 1, port, "--communicator-num-peers", 2, "-o", "report", *script) for _ in range(2)]:
        peer.finish()
    assert_in_lockstep(lab.results(), [0, 1], "k")


def test_ranks_with_no_communicator_do_not_overwrite_each_other(lab):
    need("mpirun")
    lab.profile("launch old")
    options = ["--metrics", "launch__grid_size", "-f", "-o", "report"]
    lab.run(*MPIRUN, "-n", 3, PROF, *options, *lab.script("collective c"))
    assert summary(lab.results(*lab.folder.glob("*.prof-rep")), "rank", "kernel") == [(rank, "c") for rank in range(3)]
