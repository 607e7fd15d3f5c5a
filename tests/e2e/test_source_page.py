"""Tests the source page with real code and a real nvdisasm. The counts come from the simulated driver."""

import os
import shutil
from pathlib import Path

import pytest
from harness import BIN, PROF, need, simulated_only, wait_until

pytestmark = [pytest.mark.no_new_threads, simulated_only]

CUBIN = BIN.parent / "lib/sim/work.cubin"
SOURCE = Path(__file__).resolve().parent.parent / "sim/work.cu"
COUNTERS = ["--section", "SourceCounters"]
STATEMENT = "out[threadIdx.x] = in[threadIdx.x] * 3;"


@pytest.fixture
def code():
    need("nvdisasm")
    if not CUBIN.exists():
        pytest.skip("the build had no nvcc")
    return {"PROF_SIM_CUBIN": str(CUBIN)}


def page(lab, *options):
    return lab.run(PROF, "--import", "report", "--page", "source", *options)


def moved_source(lab, code):
    """Makes the module look as if it had been built in a folder that no longer exists."""
    folder = os.fsencode(SOURCE.parent)
    (lab.folder / "moved.cubin").write_bytes(CUBIN.read_bytes().replace(folder, b"/" + b"x" * (len(folder) - 1)))
    return {**code, "PROF_SIM_CUBIN": str(lab.folder / "moved.cubin")}


def test_the_code_of_any_rank_reaches_the_report(lab, code, communicator):
    lab.job(communicator, 2, "launch work", *COUNTERS, "--ranks", "1", "--import-source", "yes", env=code).succeed()
    [result] = lab.results()
    assert [each["offset"] for each in result["instructions"]] == list(range(0, 128, 16))
    assert any(each["sass"].startswith("LDG.E") for each in result["instructions"])
    assert {each["file"] for each in result["instructions"]} == {str(SOURCE)}
    lab.run(PROF, "--import", "report", "-k", "work", "-f", "-o", "report")
    assert lab.results() == [result]
    assert STATEMENT in page(lab)


def test_one_run_of_nvdisasm_serves_a_modules_kernels(lab, code):
    (lab.folder / "counting").write_text('#!/bin/sh\necho run >> runs\nexec nvdisasm "$@"\n')
    (lab.folder / "counting").chmod(0o755)
    lab.profile("launch work; launch fill", *COUNTERS, env={**code, "PROF_NVDISASM": "./counting"})
    work, fill = (" ".join(each["sass"] for each in result["instructions"]) for result in lab.results())
    assert ("LDG" in work, "LDG" in fill, "STG" in fill) == (True, False, True)
    assert (lab.folder / "runs").read_text() == "run\n"


def test_embedded_source_outlives_its_file(lab, code):
    env = moved_source(lab, code)
    assert "--import-source could not read" in lab.profile("launch work", *COUNTERS, "--import-source", "1", env=env)
    assert "not found; see --import-source" in page(lab)
    assert STATEMENT in page(lab, "--resolve-source-file", SOURCE)
    (lab.folder / "a/b").mkdir(parents=True)
    copy = Path(shutil.copy(SOURCE, lab.folder / "a/b"))
    lab.profile("launch work", *COUNTERS, "--import-source", "yes", "--source-folders", "a", env=env)
    copy.unlink()
    assert STATEMENT in page(lab)


def test_source_text_stays_text(lab, code):
    lab.profile("launch work", *COUNTERS, env=code)
    (lab.folder / "work.cu").write_bytes(b'=cmd("\x1b[2J")\r\n' * 20)
    assert '=cmd("\\x1b[2J")' in page(lab, "--resolve-source-file", "work.cu")
    rows = lab.table("--page", "source", "--print-source", "cuda", "--resolve-source-file", "work.cu")
    assert {row[rows[0].index("Source")] for row in rows[1:]} == {'\'=cmd("\\x1b[2J")'}


@pytest.mark.parametrize(("program", "warning"), [("/absent", "nvdisasm was not found"), ("false", "gave no SASS")])
def test_without_nvdisasm_there_are_offsets(lab, code, program, warning):
    assert warning in lab.profile("launch work", *COUNTERS, env={**code, "PROF_NVDISASM": program})
    assert "No SASS" in page(lab)
    assert "0x0070" in page(lab)


@pytest.mark.parametrize(("ending", "shown"), [('exec nvdisasm "$@"', []), ("exit 1", ["nvdisasm failed: odd module"])])
def test_what_nvdisasm_says_is_shown_only_if_it_fails(lab, code, ending, shown):
    (lab.folder / "noisy").write_text(f"#!/bin/sh\necho odd module >&2\n{ending}\n")
    (lab.folder / "noisy").chmod(0o755)
    output = lab.profile("launch work", *COUNTERS, env={**code, "PROF_NVDISASM": "./noisy"})
    assert [line.removeprefix("==WARNING== ") for line in output.splitlines() if "odd module" in line] == shown


def test_a_signal_cuts_a_hung_nvdisasm_short_and_keeps_the_counts(lab, code):
    (lab.folder / "hang").write_text("#!/bin/sh\ntouch hanging\nexec sleep 100\n")
    (lab.folder / "hang").chmod(0o755)
    env = {**code, "PROF_NVDISASM": "./hang"}
    process = lab.start(PROF, "-o", "report", *COUNTERS, *lab.script("launch work"), env=env)
    wait_until((lab.folder / "hanging").exists, "nvdisasm to start")
    process.popen.terminate()
    process.finish(timeout=20)
    assert not process.members()
    assert len(lab.results()[0]["instructions"]) == 8


def test_a_report_with_no_counts_says_what_to_add(lab):
    assert "No samples: add --section SourceCounters." in lab.profile("launch work", "--page", "source")
