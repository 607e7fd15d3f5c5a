"""Kills, stops and fills the disk of a job's processes at random moments.

PROF_TEST_SEEDS=FIRST-LAST chooses the seeds. A seed fixes the layout, the faults and their moments, but not the
scheduling.
"""

import contextlib
import os
import random
import re
import signal
import sqlite3
import time

import pytest
from harness import (
    MPIRUN,
    ONE_PASS,
    PROF,
    SANITIZED,
    free_port,
    need,
    pids_named,
    rank_of,
    simulated_only,
    wait_until,
)

RANKS = 3
STEPS = 40
VICTIMS = ["rank 0", "rank 2", "head", "peer 1", "peer 2", "relay", "disk"]
STEP = "launch-odd pool k; collective c; sync; sleep 20"
SCRIPT = f"say running; repeat {STEPS}; {STEP}; done; @0 sleep 300; @0 say checkpoint"
# Whether a prof, relay or head is stopped for longer than this is part of the seed. A rank is stopped for less, as one
# that stays silent for so long is taken for frozen.
TIMEOUT_S = 4
FIRST, LAST = map(int, os.environ.get("PROF_TEST_SEEDS", "1-4" if SANITIZED else "1-20").split("-"))


def start(lab, by_hand, names, replays):
    # A broken replay of "c" ends the job, so several passes are only for "k", whose memory is the rank's own.
    selection = ["-k", "k", "-c", STEPS] if replays else ONE_PASS
    options = ["-o", names, *selection, "--communicator-timeout", TIMEOUT_S, "--lockstep-timeout", 2 * TIMEOUT_S]
    command = [*options, *lab.script(SCRIPT)]
    env = lab.file_faults("DISK_FULL")
    if not by_hand:
        need("mpirun")
        return [lab.start(*MPIRUN, "-n", RANKS, PROF, "--lockstep-kernel-launch", *command, env=env)]
    port = free_port()
    return [lab.start_peer(rank, RANKS, port, *command, env=env) for rank in range(RANKS)]


def find_victims(lab):
    victims = {f"rank {rank_of(pid)}": pid for pid in pids_named("scenario", lab.folder)}
    victims |= {"head" if rank_of(pid) == 0 else f"peer {rank_of(pid)}": pid for pid in pids_named("prof", lab.folder)}
    return victims | dict(zip(["relay"], pids_named("prof-relay", lab.folder), strict=False))


def plan_faults(chance):
    """Chooses the faults. Each has a moment, a victim and a signal; the signal is None for a full disk."""
    events = []
    for victim in chance.sample(
        ["rank 0", "rank 2", "head", "peer 1", "peer 2", "relay", "disk"], chance.randint(1, 2)
    ):
        moment = chance.uniform(0, 1.5)
        if victim == "disk":
            events.append((moment, victim, None))
        elif chance.random() < 0.5:
            events.append((moment, victim, signal.SIGKILL))
        else:
            is_long = not victim.startswith("rank") and chance.random() < 0.3
            length = TIMEOUT_S + 2 if is_long else chance.uniform(0.05, 1)
            events += [(moment, victim, signal.SIGSTOP), (moment + length, victim, signal.SIGCONT)]
    return sorted(events)


def end_unprofiled_ranks(lab):
    """A kernel that no prof watches waits for a dead peer until the user ends the job, as it would without prof."""
    deadline = time.monotonic() + 2 * TIMEOUT_S + 4
    wait_until(lambda: not pids_named("scenario", lab.folder) or time.monotonic() > deadline, "the ranks to end")
    for pid in pids_named("scenario", lab.folder):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@simulated_only
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_the_promises_hold(lab, seed):
    chance = random.Random(seed)
    by_hand = chance.random() < 0.5
    names = chance.choice(["report", "report", "report%p"])
    events = plan_faults(chance)
    replays = chance.random() < 0.3
    print(f"by hand: {by_hand}, -o {names}, replays: {replays}, {events}")
    spare = lab.spare_folder()
    processes = start(lab, by_hand, names, replays)

    def output():
        return "".join(process.output for process in processes)

    wait_until(lambda: output().count("running\n") == RANKS, "the ranks")
    victims = {}
    with contextlib.suppress(OSError, TypeError):  # On a busy machine, some may have ended already.
        victims = find_victims(lab)
    began = time.monotonic()
    for moment, victim, blow in events:
        time.sleep(max(0, began + moment - time.monotonic()))
        if blow is None:
            lab.fill_disk()
        elif victim in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victims[victim], blow)
    killed = {victim for _, victim, blow in events if blow == signal.SIGKILL}
    killed_a_rank = any(victim.startswith("rank") for victim in killed)
    hit_a_prof = any(not victim.startswith(("rank", "disk")) for _, victim, _ in events)
    if by_hand and killed_a_rank and (hit_a_prof or replays):
        end_unprofiled_ranks(lab)
    wait_until(lambda: all(process.popen.poll() is not None for process in processes), "the job to end", 45)
    wait_until(lambda: not pids_named("scenario", lab.folder), "the ranks to end", 30)

    # mpirun takes the death of a prof for the death of its rank.
    lost_a_rank = killed_a_rank or (not by_hand and killed - {"relay"})
    print(output())
    if not lost_a_rank:
        assert (output().count(" ok\n"), output().count("checkpoint\n")) == (RANKS, 1)

    reports = [*lab.folder.glob("*.prof-rep"), *spare.glob("*.prof-rep")]
    # A prof that is killed as it makes a report may leave that empty.
    readable = [
        report
        for report in reports
        if not killed or lab.start(PROF, "-i", report, "--page", "session").popen.wait(60) == 0
    ]
    saved = set()
    if readable:
        lab.run(PROF, *[word for report in readable for word in ("-i", report)], "-o", "joined")
        with contextlib.closing(sqlite3.connect(lab.folder / "joined.prof-rep")) as joined:
            saved = set(joined.execute("SELECT kernel, sequence, rank FROM results WHERE status = 'complete'"))
    announced = re.findall(r'Profiling "(\w)" - (\d+):.*\(rank (\d)\)', output())
    assert {(kernel, int(sequence), int(rank)) for kernel, sequence, rank in announced} <= saved
    if all(process.popen.returncode == 0 for process in processes):
        assert len(saved) == RANKS * STEPS * (1 if replays else 2)
