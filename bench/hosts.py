"""Makes hosts in private network namespaces, on one switch. They can reach nothing else."""

import contextlib
import os
from collections.abc import Iterator

from bed import Bed, Command

HEAD_IP = "10.78.0.1"


@contextlib.contextmanager
def hosts(bed: Bed, count: int) -> Iterator[list[Command]]:
    """Gives a prefix for each host, which runs a command there."""
    if os.geteuid() != 0:
        raise RuntimeError("making network namespaces needs root")
    with contextlib.ExitStack() as stack:
        prefixes: list[Command] = []
        for index in range(count):
            setup = f"hostname node{index} && ip link set lo up && echo up && exec cat"
            holder = stack.enter_context(bed.start(["unshare", "--net", "--uts", "sh", "-c", setup]))
            assert holder.stdout is not None
            if (answer := holder.stdout.readline()) != "up\n":
                raise RuntimeError(f"cannot make a network namespace: {answer}")
            prefixes.append(["nsenter", "--target", holder.pid, "--net", "--uts"])
            if index == 0:
                bed.run(*prefixes[0], "ip", "link", "add", "eth0", "type", "bridge")
            else:
                cable = f"link add port{index} up mtu 9000 master eth0 type veth peer eth0 mtu 9000 netns {holder.pid}"
                bed.run(*prefixes[0], "ip", *cable.split())
            bed.run(*prefixes[-1], "ip", "address", "add", f"10.78.0.{index + 1}/24", "dev", "eth0")
            bed.run(*prefixes[-1], "ip", "link", "set", "eth0", "up")
        yield prefixes
