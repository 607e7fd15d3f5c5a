"""Finds and runs the programs of a benchmark."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Command = Sequence[str | int | Path]
HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Bed:
    bin: Path
    scratch: Path
    brief: bool  # If set, the benchmarks use fewer rounds and smaller sizes.

    @property
    def prof(self) -> Path:
        return self.bin / "prof"

    def inject(self, tool: str) -> list[str]:
        """Returns a prefix that runs a program under one of this folder's CUPTI clients."""
        return ["env", f"CUDA_INJECTION64_PATH={self.bin.parent}/lib/prof/lib{tool}.so"]

    @property
    def driver(self) -> list[Path]:
        """Returns a prefix that gives a program the simulated driver if the machine has no real one."""
        return [] if Path("/dev/nvidiactl").exists() else [self.bin / "on-sim"]

    @contextlib.contextmanager
    def start(
        self, command: Command, output: int | IO[str] = subprocess.PIPE, env: Mapping[str, str] | None = None
    ) -> Iterator[subprocess.Popen[str]]:
        """Starts a command. Leaving the block closes its input, and kills it if it has not ended 15 s later."""
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=self.scratch,
            env={**os.environ, "XDG_CONFIG_HOME": str(self.scratch), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        try:
            yield process
        except BaseException:
            # torchrun's workers have sessions of their own too. It ends them on SIGTERM, but cannot on SIGKILL.
            process.terminate()
            raise
        finally:
            assert process.stdin is not None
            with contextlib.suppress(subprocess.TimeoutExpired, BrokenPipeError):
                process.stdin.close()
                process.wait(15)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def run_together(self, jobs: Sequence[tuple[Command, Mapping[str, str]]], timeout: float = 600) -> str:
        """Runs the commands side by side and returns their output. Raises an error if any of them fails."""
        with tempfile.TemporaryFile("a+") as log, contextlib.ExitStack() as stack:
            processes = [stack.enter_context(self.start(command, log, env)) for command, env in jobs]
            statuses = {process.wait(timeout) for process in processes}
            log.seek(0)
            output = log.read()
        if statuses != {0} or "==ERROR==" in output:
            raise RuntimeError(f"{' '.join(map(str, jobs[0][0]))} failed:\n{output[-3000:]}")
        return output

    def run(self, *command: str | int | Path, timeout: float = 600) -> str:
        return self.run_together([(command, {})], timeout)

    def complete_results(self, report: str, count: int) -> list[Any]:
        """Returns the report's complete results. Raises an error unless there are `count` of them."""
        results = [json.loads(line) for line in self.run(self.prof, "--import", report, "--json").splitlines()]
        complete = [result for result in results if result["status"] == "complete"]
        if len(complete) != count:
            raise RuntimeError(f"expected {count} complete results, and got {len(complete)}")
        return complete


def numbers(output: str, label: str) -> list[float]:
    """Returns the number from each line that consists of the label and a number."""
    found = [float(line.split()[-1]) for line in output.splitlines() if line.rpartition(" ")[0] == label]
    if not found:
        raise RuntimeError(f"no '{label}' in:\n{output[-3000:]}")
    return found
