"""Starts jobs on standby, and asks them for captures."""

import json
import re

from harness import PROF, Job, free_port, placed, wait_until

LOOPBACK = ["--communicator-tcp-hostname", "127.0.0.1"]
STEP = "launch embed; spin gemm 300; nccl-allreduce 4096; launch norm; sync; sleep 5"


class Standby:
    """Holds a job that repeats its step until the test ends it."""

    def __init__(self, lab, communicator, ranks, step=STEP, *options, before="", after="", name="train", env=None):
        self.lab = lab
        self.name = name
        lines = [before, f"repeat-until {name}.stop", step, "done", after]
        program = lab.script("; ".join(filter(None, lines)), f"{name}.txt")
        arguments = [PROF, "--standby", name, *LOOPBACK, "--communicator", communicator, *options]
        if communicator == "tcp":
            command = [*arguments, "--communicator-tcp-port", free_port(), *program]
            processes = [lab.start(*command, env={**placed(rank, ranks), **(env or {})}) for rank in range(ranks)]
        else:
            fan_out = f'for rank in $(seq 0 {ranks - 1}); do RANK=$rank WORLD_SIZE={ranks} "$@" & done; wait'
            processes = [lab.start(*arguments, "sh", "-c", fan_out, "sh", *program, env=env)]
        self.job = Job(processes, ranks)
        wait_until(lambda: len(self.pids) == ranks or processes[0].popen.poll() is not None, "the ranks to start")

    @property
    def pids(self):
        output = "".join(process.output for process in self.job.processes)
        return [int(pid) for pid in re.findall(r"Connected to process (\d+)", output)]

    def start_capture(self, *options):
        return self.lab.start(PROF, "--capture", self.name, "-f", "-o", "report", *options)

    def capture(self, *options, status=0):
        return self.start_capture(*options).finish(status)

    def status(self):
        return self.lab.run(PROF, "--status", self.name)

    def await_status(self, pattern):
        found = []
        wait_until(lambda: found.append(self.status()) or re.search(pattern, found[-1]), pattern)
        return found[-1]

    def succeed(self):
        """Ends the job, and checks that its results are right and that it has left nothing behind."""
        (self.lab.folder / f"{self.name}.stop").touch()
        output = self.job.succeed()
        assert not (self.lab.folder / f".config/prof/standby-{self.name}.job").exists()
        return output


def steps_of(lab, report="report"):
    return json.loads(lab.run(PROF, "--import", report, "--page", "steps", "--json"))
