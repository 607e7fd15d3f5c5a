"""Tests that the profs of two hosts find their head, whatever addresses its host has."""

import pytest
from cluster import Network
from harness import ONE_PASS, PROF, Job, assert_in_lockstep, need_namespaces, placed

pytestmark = pytest.mark.no_new_threads

LOCKSTEP = [PROF, "--lockstep-kernel-launch", "--communicator-timeout=30", *ONE_PASS, "-o", "report"]


@pytest.fixture
def network(lab):
    need_namespaces()
    hosts = Network(lab.folder)
    yield hosts
    hosts.close()


def own_home(lab, node):
    return {"HOME": str(lab.folder / node), "PROF_SECRET": "shared by the job"}


def assert_they_meet(lab, network, head, *options, shares_home=False):
    """Runs rank 0 on node1, and two more ranks behind a relay on node2."""
    script = lab.script("launch k")
    processes = []
    for rank, node in enumerate(["node1", "node2", "node2"]):
        env = {**placed(rank, 3), "MASTER_ADDR": head, "MASTER_PORT": "29500", "LOCAL_WORLD_SIZE": node[-1]}
        home = {} if shares_home else own_home(lab, node)
        processes.append(lab.start(*network.on(node), *LOCKSTEP, *options, *script, env={**env, **home}))
    Job(processes, 3).succeed()
    assert_in_lockstep(lab.results(), range(3), "k")


def add_dead_interface(network):
    """Gives node1 the address 10.88.0.1, to which node2's packets are lost."""
    network.run("node1", "ip link add eth1 type veth peer name eth2")
    network.run("node1", "ip address add 10.88.0.1/24 dev eth1")
    network.run("node1", "ip link set eth1 up")
    network.run("node2", "ip route add 10.88.0.0/24 via 10.77.0.99")


def test_the_heads_name_leads_only_to_an_interface_that_is_out_of_reach(lab, network):
    add_dead_interface(network)
    network.name({"10.88.0.1": "node1"})
    assert_they_meet(lab, network, "node1", shares_home=True)
    assert [path.name for path in (lab.folder / ".config/prof").iterdir()] == ["key"]


@pytest.mark.parametrize("options", [[], ["--communicator-tcp-hostname", "head"]])
def test_each_host_knows_the_head_by_another_address(lab, network, options):
    add_dead_interface(network)
    network.name({"10.88.0.1": "head"}, ["node1"])
    network.name({"10.77.0.1": "head"}, ["node2"])
    assert_they_meet(lab, network, "head", *options)


def test_mpirun_lists_a_dead_address_first(lab, network):
    add_dead_interface(network)
    script = lab.script("launch k")
    env = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_MCA_orte_hnp_uri": "7.0;tcp://10.88.0.1,10.77.0.1:4000"}
    processes = [
        lab.start(
            *network.on(node), *LOCKSTEP, *script, env={**env, **own_home(lab, node), "OMPI_COMM_WORLD_RANK": str(rank)}
        )
        for rank, node in enumerate(["node1", "node2"])
    ]
    Job(processes, 2).succeed()
    assert_in_lockstep(lab.results(), range(2), "k")


@pytest.mark.parametrize(
    ("head", "options"), [("node1", []), ("unknown", ["--communicator-tcp-hostname", "[fd77::1]"])]
)
def test_hosts_with_only_ipv6(lab, network, head, options):
    for node in ("node1", "node2"):
        network.run(node, "ip -4 address flush dev eth0")
        network.run(node, f"ip address add fd77::{node[-1]}/64 dev eth0 nodad")
    network.name({"fd77::1": "node1"}, ["node2"])
    network.name({"127.0.1.1": "node1"}, ["node1"])
    assert_they_meet(lab, network, head, *options)


def test_a_pytorchjob_has_one_prof_in_each_pod(lab, network):
    """The worker's pod starts first, while the master's name is still unknown."""
    master = {"MASTER_ADDR": "job-master-0", "MASTER_PORT": "23456"}
    sizes = {"WORLD_SIZE": "4", "PET_NNODES": "2", "PET_NPROC_PER_NODE": "2"}
    worker = 'TORCHELASTIC_RUN_ID=none LOCAL_RANK=$i LOCAL_WORLD_SIZE=2 RANK=$((PET_NODE_RANK * 2 + i)) "$@"'
    torchrun = ["sh", "-c", f"for i in 0 1; do {worker} & done; wait", "sh", *lab.script("launch k")]

    def start_pod(number, node):
        env = {**master, **sizes, "RANK": number, "PET_NODE_RANK": number, **own_home(lab, node), "PROF_LOG": "debug"}
        return lab.start(*network.on(node), *LOCKSTEP, *torchrun, env=env)

    worker_pod = start_pod("1", "node2")
    worker_pod.wait_for("The head's host 'job-master-0' has no address yet")
    network.name({"10.77.0.1": "job-master-0"})
    Job([start_pod("0", "node1"), worker_pod], 4).succeed()
    assert_in_lockstep(lab.results(), range(4), "k")
