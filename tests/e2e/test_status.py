"""Tests --status, and who may find a job on standby."""

import json
import re
import stat

import pytest
from harness import PROF, pause_until, wait_until
from standby import LOOPBACK, Standby


@pytest.mark.quick
def test_a_running_job_is_listed_with_its_step_and_its_last_calls(lab, communicator):
    assert "No job of yours is on standby" in lab.run(PROF, "--status")
    job = Standby(lab, communicator, 2)
    status = job.await_status(r"(?m)^  1 .* ms .* [mu]s")
    assert status.startswith("Verdict: the job is running")
    assert len(re.findall(r"(?m)^  \d +[0-9a-f]{16} +\d of 2 +\d+ +0 +0 +allreduce of 4096 bytes", status)) == 2
    assert re.search(r"(?m)^train +\S+ +2 .* standby ", lab.run(PROF, "--status"))
    listed = json.loads(lab.run(PROF, "--status", "--json"))
    assert (listed["name"], listed["size"], listed["state"]) == ("train", 2, "standby")
    running = json.loads(lab.run(PROF, "--status", "--json", "train"))
    assert not running["hangs"]
    assert [rank["step_s"] >= 0.005 for rank in running["ranks"]] == [True, True]
    job.succeed()
    assert "No job of yours is on standby" in lab.run(PROF, "--status")


@pytest.mark.quick
def test_a_hang_is_followed_to_the_rank_that_waits_for_nobody(lab, communicator):
    """Rank 0 waits for rank 1, which waits in another communicator for rank 2."""
    hang = f"@2 {pause_until('go')}; nccl-allgather 512 1,2; sync; nccl-allreduce 64 0,1; sync"
    (lab.folder / "train.stop").touch()
    job = Standby(lab, communicator, 3, "sync", before="nccl-allreduce 64; sync", after=hang)
    verdict, evidence, *_ = job.await_status(r"\n  rank 1 has not").splitlines()
    assert re.fullmatch(
        r"Verdict: rank 2 has not entered collective 1 of communicator \w+ \(allgather of 1024 bytes\), "
        r"for which rank 1 has waited [\d.]+ s\.",
        verdict,
    )
    assert "for which rank 0 has waited" in evidence
    hung = json.loads(lab.run(PROF, "--status", "train", "--json"))
    assert hung["hangs"]
    assert hung["verdict"][0].startswith("Verdict: rank 2 has not entered")
    calls = [{(each["size"], each["last_call"]) for each in rank["communicators"]} for rank in hung["ranks"]]
    assert [(2, "allgather of 1024 bytes") in each for each in calls] == [False, True, False]
    (lab.folder / "go").touch()
    job.succeed()


def test_a_name_is_taken_until_its_job_has_gone(lab):
    job = Standby(lab, "shmem", 1)
    again = [PROF, "--standby", "train", *LOOPBACK, "touch", "ran"]
    assert "The name 'train' is taken by a job on standby" in lab.run(*again, status=1)
    assert not (lab.folder / "ran").exists()
    assert "These are listed: train" in lab.run(PROF, "--status", "trian", status=1)

    entry = lab.folder / ".config/prof/standby-train.job"
    text = entry.read_text()
    job.job.processes[0].kill()
    wait_until(lambda: not job.job.processes[0].members(), "the job to die")
    assert "The job 'train' has ended" in lab.run(PROF, "--status")
    assert not entry.exists()
    entry.write_text(text)
    lab.run(*again)
    assert (lab.folder / "ran").exists()
    assert not entry.exists()


def test_only_the_owners_secret_reaches_the_job(lab):
    job = Standby(lab, "shmem", 1)
    assert stat.S_IMODE((lab.folder / ".config/prof/standby-train.job").stat().st_mode) == 0o600
    for command in (["--status", "train"], ["--capture", "train", "--trace"]):
        assert "another PROF_SECRET" in lab.run(PROF, *command, status=1, env={"PROF_SECRET": "a guess"})
    assert "under way" not in job.status()
    job.succeed()
