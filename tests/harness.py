"""Runs prof and scenario as a user would, on the simulated driver or, with PROF_TEST_DRIVER=gpu, on a real one."""

import contextlib
import csv
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("PROF_TEST_BIN", ROOT / "build/bin")).resolve()
PROF = str(BIN / "prof")
SCENARIO = str(BIN / "scenario")
ON_GPU = os.environ.get("PROF_TEST_DRIVER") == "gpu"
# This is "address" or "thread" under scripts/sanitize, and empty otherwise.
SANITIZED = os.environ.get("PROF_TEST_SANITIZED", "")
UNSANITIZED = "Not run under a sanitizer:"
DRIVER = [] if ON_GPU else [str(BIN / "on-sim")]
WRAPPER = str(ROOT / ("slurm" if (ROOT / "slurm").exists() else "scripts/slurm") / "profile-rank0.sh")
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
DURATION = "gpu__time_duration.sum"
LOADS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
STORES = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"
SPREAD = ["--replay-mode", "spread"]
ONE_PASS = ["--metrics", DURATION]
# --set basic takes this many passes.
PASSES = 9 if ON_GPU else 4

PORT_NUMBERS = iter(range(500))

simulated_only = pytest.mark.skipif(ON_GPU, reason="needs the simulated driver")
cuda_in_python = pytest.mark.unsanitized("Python lacks the sanitizer's runtime, so it cannot load the driver or agent")


def leave_unsanitized(reason, under=None):
    """Ends the test if it runs under a sanitizer, or under the one that is named. CI allows no other skip."""
    if SANITIZED and under in (None, SANITIZED):
        pytest.skip(f"{UNSANITIZED} {reason}")


def need(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed; see scripts/install-deps launchers")


def need_namespaces():
    if ON_GPU:
        pytest.skip("runs on the simulated driver only")
    need("ip")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--mount", "true"], check=False).returncode != 0:
        pytest.skip("making network namespaces needs root")


def apart(seconds):
    """Returns a prefix that runs a command with its steady clock that many seconds ahead."""
    need("unshare")
    prefix = ["unshare", "--time", "--fork", f"--monotonic={seconds}"]
    if subprocess.run([*prefix, "true"], check=False).returncode != 0:
        pytest.skip("setting a process's clock needs root and time namespaces")
    return prefix


def pids_named(name, folder):
    """Finds a test's live processes of that name. It knows them by their HOME, which is the test's folder."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            is_ours = f"HOME={folder}".encode() in Path("/proc", pid, "environ").read_bytes().split(b"\0")
            if is_ours and Path("/proc", pid, "comm").read_text() == name + "\n":
                found.append(int(pid))
    return found


def rank_of(pid):
    found = re.search(rb"(?:^|\0)(?:OMPI_COMM_WORLD_)?RANK=(\d+)", Path(f"/proc/{pid}/environ").read_bytes())
    return int(found[1])


def pause_until(name):
    """Returns a scenario line that holds a rank until the test makes a file of that name."""
    return f"run sh -c 'for i in $(seq 1200);do [ -e {name} ] && break;sleep 0.05;done'"


def launches_for(ranks, passes=PASSES):
    """Returns the launches that complete one result on each rank. On a real GPU the ranks have to take turns."""
    return passes * (ranks if ON_GPU else 1)


def placed(rank, ranks=2):
    """Returns the variables that tell a rank its place when no launcher starts it."""
    return {"RANK": str(rank), "WORLD_SIZE": str(ranks)}


def free_port():
    """Finds a port in this worker's own range, which lies below those that Linux gives to outgoing connections."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for number in PORT_NUMBERS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", 10000 + worker * 500 + number)) as probe:
            return probe.getsockname()[1]
    raise AssertionError("no free port")


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)


class Process:
    """Runs a command with its output in a file, so that a test can read it while the command runs."""

    def __init__(self, command, folder, log, env):
        self.log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, text, times=1):
        wait_until(lambda: self.output.count(text) >= times or self.popen.poll() is not None, text)
        assert self.output.count(text) >= times, self.output

    def finish(self, status=0, timeout=120):
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail(f"still running after {timeout} s:\n{self.output}")
        assert self.popen.returncode == status, self.output
        return self.output

    def members(self):
        """Returns the live processes of the command's session."""
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                state, _, _, session = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[:4]
                if int(session) == self.popen.pid and state != "Z":
                    found.append(int(pid))
        return found

    def kill(self):
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.popen.wait()


class Job:
    """Holds a job's profs, with one Process for each."""

    def __init__(self, processes, ranks):
        self.processes = processes
        self.ranks = ranks

    def finish(self, status=0, timeout=120):
        return "".join(process.finish(status, timeout) for process in self.processes)

    def assert_nothing_left(self):
        """Checks that no process, socket or GPU memory remains. Shared memory goes away with the processes."""
        sockets = Path("/proc/net/unix").read_text()
        for process in self.processes:
            assert not process.members()
            assert f"@prof-{process.popen.pid}-" not in sockets
        if ON_GPU:
            query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
            assert subprocess.check_output(query, text=True, timeout=30).strip() == ""

    def succeed(self):
        """Waits for the job. Checks that every rank's kernels had the right effect, and that prof gave no error."""
        output = self.finish()
        assert sorted(line for line in output.splitlines() if line.startswith("scenario:")) == sorted(
            f"scenario: rank {rank} ok" for rank in range(self.ranks)
        ), output
        assert "==ERROR==" not in output
        return output


class Lab:
    """Owns one test's folder, which is also its HOME, and the processes that the test starts."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        launchers = ("SLURM_", "OMPI_", "PMIX_", "RANK", "WORLD_SIZE", "XDG_CONFIG_HOME", "PROF_SECRET")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(launchers)}
        self.env.update(HOME=str(folder), PROF=PROF, SCENARIO_SPIN_LIMIT="60")
        self.env["OMPI_MCA_plm_rsh_agent"] = "false"  # mpirun looks for ssh even when it has no use for it.

    def shared_gpu(self):
        """Returns variables that put this test's processes on one simulated GPU, and no other test's."""
        return {"PROF_SIM_GPU": str(hash(self.folder))}

    def file_faults(self, *faults):
        """Returns variables that preload tests/sim/file_faults.cpp. With "DISK_FULL", `fill_disk` takes effect."""
        variables = {f"PROF_SIM_{name}": str(self.folder / "full") for name in faults}
        checks = self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        return {**variables, "LD_PRELOAD": str(BIN.parent / "lib/sim/libfile_faults.so"), "ASAN_OPTIONS": checks}

    def sanitizer_options(self, option):
        """Returns variables that give this option to whichever sanitizer is in use."""
        return {
            name: f"{self.env.get(name, '')}:{option}" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
        }

    def fill_disk(self):
        (self.folder / "full").touch()

    def spare_folder(self):
        """Makes a TMPDIR for this test's processes."""
        (self.folder / "spare").mkdir()
        self.env["TMPDIR"] = str(self.folder / "spare")
        return self.folder / "spare"

    def script(self, text, name="script.txt"):
        (self.folder / name).write_text(text.replace("; ", "\n") + "\n")
        return [SCENARIO, str(self.folder / name)]

    def start(self, *command, env=None, driver=DRIVER):
        log = self.folder / f"output{len(self.processes)}.txt"
        self.processes.append(Process([*driver, *command], self.folder, log, {**self.env, **(env or {})}))
        return self.processes[-1]

    def run(self, *command, status=0, env=None, timeout=120):
        return self.start(*command, env=env).finish(status, timeout)

    def ask(self, *options, status=0):
        """Runs prof with the real CUPTI, for questions that need no GPU."""
        process = self.start(PROF, *options, env=self.sanitizer_options(f"log_path={self.folder}/finding"), driver=())
        wait_until(lambda: process.popen.poll() is not None, "prof to answer")
        findings = "".join(path.read_text() for path in self.folder.glob("finding.*"))
        if "RTLD_DEEPBIND" in findings:
            leave_unsanitized("the real CUPTI loads a library with RTLD_DEEPBIND, which the sanitizers refuse")
        assert findings == ""
        if "CUPTI does not work here" in process.output:
            pytest.skip("this CUPTI needs a driver; put 13.0 or 13.1 on LD_LIBRARY_PATH")
        return process.finish(status)

    def profile(self, script, *options, status=0, env=None):
        """Profiles the script as a single rank, into report.prof-rep."""
        return self.run(PROF, "-f", "-o", "report", *options, *self.script(script), status=status, env=env)

    def start_peer(self, rank, ranks, port, *arguments, env=None):
        tcp = ["--communicator", "tcp", "--lockstep-kernel-launch", "--communicator-tcp-port", port]
        return self.start(PROF, *tcp, *arguments, env={**placed(rank, ranks), **(env or {})})

    def job(self, communicator, ranks, script, *options, env=None, prefix=()):
        return self.launch(communicator, ranks, [*prefix, *self.script(script)], *options, env=env)

    def launch(self, communicator, ranks, program, *options, env=None):
        """Starts the ranks with no launcher, and profiles them into report.prof-rep."""
        arguments = ["-f", "-o", "report", *options]
        if communicator == "tcp":
            port = free_port()
            peers = [self.start_peer(rank, ranks, port, *arguments, *program, env=env) for rank in range(ranks)]
            return Job(peers, ranks)
        fan_out = f'for rank in $(seq 0 {ranks - 1}); do RANK=$rank WORLD_SIZE={ranks} "$@" & done; wait'
        command = [PROF, "--communicator", communicator, *arguments, "sh", "-c", fan_out, "sh", *program]
        return Job([self.start(*command, env=env)], ranks)

    def results(self, *reports):
        imports = [word for report in reports or ["report.prof-rep"] for word in ("--import", report)]
        return [json.loads(line) for line in self.run(PROF, *imports, "--json").splitlines()]

    def kernels(self, *options):
        """Returns the kernel of each result in report.prof-rep that passes these filters."""
        output = self.run(PROF, "--import", "report.prof-rep", "--json", "--quiet", *options)
        return [json.loads(line)["kernel"] for line in output.splitlines()]

    def table(self, *options):
        command = [PROF, "--import", "report.prof-rep", "--csv", *options]
        output = subprocess.check_output(command, cwd=self.folder, env=self.env, timeout=60)
        return list(csv.reader(io.StringIO(output.decode(), newline="")))

    def await_results(self, count):
        """Waits until the report of a running job holds that many complete results, and returns all its results."""
        command = [PROF, "--import", self.folder / "report.prof-rep", "--json"]

        def complete():
            return subprocess.run(command, capture_output=True, check=False).stdout.count(b'"complete"')

        wait_until(lambda: complete() >= count, f"{count} results")
        return self.results()

    def close(self):
        for process in self.processes:
            process.kill()


def summary(results, *fields):
    return [tuple(result[field] for field in fields) for result in results]


def assert_measured(result):
    """Checks that every metric has a value. On a GPU, prof may withhold some for time slices or tiny grids."""
    withheld = ("the GPU ran another process", "with so few blocks", "it combines passes") if ON_GPU else ()
    assert {name: why for name, why in result["not_measured"].items() if not why.startswith(withheld)} == {}
    assert set(result["not_measured"]) == {name for name, value in result["metrics"].items() if value is None}


def assert_in_lockstep(results, ranks, kernel, count=1):
    """Each rank has `count` complete results for the kernel, with a value for every metric and the same gates."""
    assert summary(results, "rank", "kernel", "status") == [
        (rank, kernel, "complete") for rank in ranks for _ in range(count)
    ]
    gates = [result["gate"] for result in results]
    assert None not in gates
    assert gates == gates[:count] * len(ranks)
    assert len(set(gates)) == count
    for result in results:
        assert_measured(result)
        assert result["simulated"] != ON_GPU
