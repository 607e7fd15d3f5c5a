import pytest
from cluster import Slurm
from harness import (
    ALL_REDUCE,
    MPIRUN,
    PASSES,
    PROF,
    ROOT,
    WRAPPER,
    Job,
    assert_in_lockstep,
    need,
    need_namespaces,
    pause_until,
    wait_until,
)

pytestmark = pytest.mark.xdist_group("slurm")

LOCKSTEP = [PROF, "--communicator=tcp", "--lockstep-kernel-launch", "-o", "report"]
SRUN = ["srun", "--nodes=2", "--ntasks-per-node=2"]
SCRIPT = f"repeat {PASSES}; nccl-allreduce 4096; sync; done"


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    need_namespaces()
    need("slurmctld")
    cluster = Slurm(tmp_path_factory.mktemp("slurm"))
    yield cluster
    cluster.close()


def submit(lab, slurm, *command, node="node1"):
    return lab.start(*slurm.on(node), *command, env=slurm.env)


def assert_four_ranks_on_two_nodes(results):
    assert_in_lockstep(results, range(4), ALL_REDUCE)
    assert [result["host"] for result in results] == ["node1", "node1", "node2", "node2"]
    assert not any(result["duration_includes_launch_overhead"] for result in results)


def test_srun(lab, slurm):
    Job([submit(lab, slurm, *SRUN, *LOCKSTEP, *lab.script(SCRIPT), node="node2")], 4).succeed()
    assert_four_ranks_on_two_nodes(lab.results())


def test_mpirun_in_an_allocation(lab, slurm):
    need("mpirun")
    command = ["salloc", *SRUN[1:], *MPIRUN, "-n", 4, *LOCKSTEP, *lab.script(SCRIPT)]
    Job([submit(lab, slurm, *command)], 4).succeed()
    assert_four_ranks_on_two_nodes(lab.results())


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_mpich_in_an_allocation(lab, slurm, node):
    """Hydra starts a step with one task on each node. From node2, mpiexec is not on rank 0's host."""
    need("mpiexec.hydra")
    command = ["salloc", *SRUN[1:], "mpiexec.hydra", "-n", 4, *LOCKSTEP, *lab.script(SCRIPT)]
    Job([submit(lab, slurm, *command, node=node)], 4).succeed()
    assert_four_ranks_on_two_nodes(lab.results())


def test_mpirun_from_a_host_that_does_not_run_rank_0(lab, slurm):
    need("mpirun")
    (lab.folder / "ranks").write_text("rank 0=node2 slot=0\nrank 1=node1 slot=0\n")
    command = ["salloc", "--nodes=2", *MPIRUN[:3], "--rankfile", "ranks", "-n", 2, *LOCKSTEP, *lab.script(SCRIPT)]
    Job([submit(lab, slurm, *command)], 2).succeed()
    assert [result["host"] for result in lab.results()] == ["node2", "node1"]
    assert [path.name for path in (lab.folder / ".config/prof").iterdir()] == ["key"]


def test_one_prof_a_node_above_torchrun(lab, slurm):
    need("torchrun")
    torchrun = "torchrun --nnodes=2 --nproc_per_node=2 --node_rank=$SLURM_NODEID --master_addr=node1 --no-python"
    command = ["srun", "--nodes=2", *LOCKSTEP, "sh", "-c", f'exec {torchrun} "$@"', "sh", *lab.script(SCRIPT)]
    Job([submit(lab, slurm, *command)], 4).succeed()
    assert_four_ranks_on_two_nodes(lab.results())


def test_batch_script(lab, slurm):
    script = ROOT / "scripts/slurm/profile.sbatch"
    submit(lab, slurm, "sbatch", "--wait", "--ntasks-per-node=2", script, "-c", 1, *lab.script(SCRIPT)).finish()
    (report,) = lab.folder.glob("report-*.prof-rep")
    assert_four_ranks_on_two_nodes(lab.results(report))


def test_rank_0_wrapper(lab, slurm):
    Job([submit(lab, slurm, *SRUN, WRAPPER, *lab.script(SCRIPT))], 4).succeed()
    assert [(result["rank"], result["status"]) for result in lab.results()] == [(0, "complete")]


def test_two_steps_at_once_on_the_same_nodes(lab, slurm):
    steps = [[*SRUN, *LOCKSTEP[:-1], name, *lab.script(f"sleep 500; {SCRIPT}")] for name in ("one", "two")]
    jobs = [Job([submit(lab, slurm, *step)], 4) for step in steps]
    for job, name in zip(jobs, ("one", "two"), strict=True):
        job.succeed()
        assert_four_ranks_on_two_nodes(lab.results(name))


def test_scancel_leaves_a_readable_report(lab, slurm):
    script = lab.script(f"{SCRIPT}; say measured; sleep 60000")
    job = submit(lab, slurm, *SRUN, "--job-name=cancelled", "--unbuffered", *LOCKSTEP, *script)
    job.wait_for("measured", times=4)
    submit(lab, slurm, "scancel", "--name=cancelled").finish()
    job.finish(status=143, timeout=20)
    assert_four_ranks_on_two_nodes(lab.results(*lab.folder.glob("*.prof-rep")))


def test_a_job_on_standby_is_captured_from_outside(lab, slurm):
    """The commands run on the second node and in no job step, and the head is on the first."""
    hang = f"@3 {pause_until('go')}; nccl-allreduce 64; sync"
    script = f"repeat-until stop; nccl-allreduce 4096; sync; sleep 5; done; {hang}"
    job = submit(lab, slurm, *SRUN, PROF, "--communicator=tcp", "--standby", "train", *lab.script(script))
    job.wait_for("On standby as train")
    submit(lab, slurm, PROF, "--capture", "train", "-c", "1", "-o", "report", node="node2").finish()
    results = lab.results()
    assert_in_lockstep(results, range(4), ALL_REDUCE)
    assert [result["host"] for result in results] == ["node1", "node1", "node2", "node2"]

    (lab.folder / "stop").touch()
    status = [PROF, "--status", "train"]
    wait_until(
        lambda: "Verdict: rank 3 has not entered" in submit(lab, slurm, *status, node="node2").finish(), "a hang"
    )
    (lab.folder / "go").touch()
    Job([job], 4).succeed()
    assert [path.name for path in (lab.folder / ".config/prof").iterdir()] == ["key"]
