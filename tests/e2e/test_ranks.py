"""Tests how prof finds which rank is slow, and why."""

import lzma
import re
import shutil
import sqlite3

import pytest
from harness import (
    DURATION,
    ONE_PASS,
    PROF,
    ROOT,
    SANITIZED,
    SPREAD,
    Job,
    apart,
    free_port,
    simulated_only,
)

pytestmark = pytest.mark.no_new_threads

MEETINGS = "repeat 30; {}; collective meet; done"
DELAY_MS = 25 if SANITIZED else 5  # A sanitizer itself delays a launch by up to a millisecond.
LATE = MEETINGS.format(f"@2 sleep {DELAY_MS}")
NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


def verdict(lab, *options):
    page = lab.run(PROF, "--import", "report", "--page", "ranks", *options)
    assert page.startswith("Verdict: ")
    return page.split("\n\n")[0]


def assert_rank_2_is_late_by_the_delay(lab):
    text = verdict(lab)
    [(rank, size, unit)] = re.findall(r"Rank (\d+) on \S+ arrives (\S+) (\w+) late", text)
    assert (rank, float(size) * NANOSECONDS[unit]) == ("2", pytest.approx(DELAY_MS * 1e6, rel=0.1)), text
    assert "Its host makes the launch late" in text.splitlines()[0]


def arrivals(lab):
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        return report.execute("SELECT meeting, rank, started_ns, lined_up FROM arrivals").fetchall()


@simulated_only
@pytest.mark.parametrize("mode", ["kernel", "spread"])
@pytest.mark.alone
def test_a_planted_delay_is_put_down_to_its_rank(lab, communicator, mode):
    output = lab.job(communicator, 4, LATE, "--replay-mode", mode).succeed()
    assert output.count("Verdict: Rank 2 on ") == 1
    assert_rank_2_is_late_by_the_delay(lab)
    assert {lined_up for *_, lined_up in arrivals(lab)} == {1}


@simulated_only
def test_the_first_table_under_the_verdict_is_of_the_late_launch(lab):
    script = "repeat 12; collective a; collective b; collective c; @1 sleep 150; collective late; done"
    output = lab.job("shmem", 2, script, *SPREAD).succeed()
    assert 'late at "late"' in output
    assert re.findall(r"Gate \d+: (\w+)", output)[0] == "late"


@simulated_only
@pytest.mark.alone
def test_the_same_with_the_hosts_clocks_seconds_apart(lab):
    port = free_port()
    tcp = ["--communicator", "tcp", "--lockstep-kernel-launch", "--communicator-tcp-port", port]
    command = [PROF, *tcp, *SPREAD, "-o", "report", *lab.script(LATE)]
    offsets = [3, 11, 0, 7]
    peers = [
        lab.start(*apart(offset), *command, env={"RANK": str(rank), "WORLD_SIZE": "4"})
        for rank, offset in enumerate(offsets)
    ]
    Job(peers, 4).succeed()
    assert_rank_2_is_late_by_the_delay(lab)
    assert "by clocks that agree to" in verdict(lab)


@simulated_only
@pytest.mark.alone
def test_a_rank_may_have_another_clock_than_its_prof(lab):
    apart(1)
    prefix = ["sh", "-c", 'exec unshare --time --fork --monotonic=$((RANK * 100)) "$@"', "sh"]
    lab.job("shmem", 4, LATE, *SPREAD, prefix=prefix).succeed()
    starts = [started for _, _, started, _ in arrivals(lab)]
    assert max(starts) - min(starts) < 90e9
    assert "Rank 2 on" in verdict(lab)


@simulated_only
@pytest.mark.parametrize("options", [[], SPREAD, ["--ranks", "1"], ["-c", "1"]])
@pytest.mark.alone
def test_no_delay_accuses_nobody(lab, communicator, options):
    lab.job(communicator, 4, MEETINGS.format("launch work"), *options).succeed()
    assert not re.search(r"arrives .* late|is slow:", verdict(lab))


@simulated_only
@pytest.mark.alone
def test_the_time_that_prof_takes_on_one_rank_is_left_out(lab):
    """Rank 1 alone collects, and its counters take 20 ms to start and as long to stop."""
    script = MEETINGS.format("launch work")
    lab.job("shmem", 3, script, "--ranks", "1", "-k", "meet", *SPREAD, env={"PROF_SIM_FAULT": "slow"}).succeed()
    assert "No rank is late time after time" in verdict(lab)
    starts = {}
    for meeting, _, started, _ in arrivals(lab):
        starts.setdefault(meeting, []).append(started)
    assert sorted(max(each) - min(each) for each in starts.values())[len(starts) // 2] < 10e6


def slow_gpu_on_rank_1(lab, *options):
    delay_us = 30000 if SANITIZED else 6000
    prefix = ["sh", "-c", f'PROF_SIM_DELAY_US=$((RANK == 1 ? {delay_us} : 0)) exec "$@"', "sh"]
    lab.job("shmem", 3, MEETINGS.format("launch work"), *ONE_PASS, *options, prefix=prefix).succeed()
    return verdict(lab)


@simulated_only
@pytest.mark.alone
def test_a_slow_gpu_is_told_from_a_late_host(lab):
    text = slow_gpu_on_rank_1(lab)
    assert re.match(r"Verdict: The GPU of rank 1 on \S+ is slow", text)
    assert "arrives" not in text
    assert re.search(rf"{DURATION} .* rank 1\n", lab.run(PROF, "--import", "report", "--page", "ranks"))
    text = slow_gpu_on_rank_1(lab, "-k", "meet")
    assert re.match(r"Verdict: Rank 1 on .* Its host is on time, but its GPU is still at earlier work", text)


@pytest.mark.quick
def test_ranks_that_share_a_gpu_are_told_so(lab):
    lab.job("shmem", 2, "repeat 4; collective meet; done", *ONE_PASS, env=lab.shared_gpu()).succeed()
    assert "their durations are time-sliced" in verdict(lab)
    heading, *rows = lab.table("--page", "ranks")
    assert {row[heading.index("Time-Sliced")] for row in rows} == {"yes"}


@simulated_only
@pytest.mark.alone
def test_waiting_and_work_add_up(lab):
    lab.job("shmem", 4, LATE, *SPREAD, "-s", "2", "-c", "2").succeed()
    heading, *rows = lab.table("--page", "ranks")
    last = [dict(zip(heading, row, strict=True)) for row in rows[-4:]]
    assert {row["Work (ns)"] for row in last} == {str(min(int(row["Duration (ns)"]) for row in last))}
    assert min(last, key=lambda row: int(row["Waiting (ns)"]))["Rank"] == "2"


def test_waiting_is_not_known_without_the_arrivals(lab):
    lab.profile("nccl-allreduce 64; sync", *ONE_PASS)
    heading, row = lab.table("--page", "ranks")
    assert [row[heading.index(name)] for name in ("Arrival (ns)", "Waiting (ns)")] == ["n/a", "n/a"]


def test_arrivals_and_a_trace_outlast_their_release(lab):
    lab.run(PROF, "--import", ROOT / "tests/data/format4.prof-rep", "-o", "report", "--export-trace", "trace.json")
    assert "Rank 1 on" in verdict(lab)
    assert len(arrivals(lab)) == 16
    assert (lab.folder / "trace.json").read_text().count("allreduce of 4096 bytes on 2 ranks") == 16


def test_a_real_jobs_verdict_and_trace_outlast_their_release(lab):
    lab.run(PROF, "--import", ROOT / "tests/data/format4_ddp.prof-rep", "-o", "report", "--export-trace", "trace.json")
    assert "No rank is late time after time: the largest median delay is 132.68 us" in verdict(lab)
    assert (lab.folder / "trace.json").read_text().count("allreduce of 1052676 bytes on 2 ranks") >= 2 * 12


def test_a_real_llamas_slow_loader_is_named_although_it_delays_one_all_gather_in_seven(lab):
    packed = (ROOT / "tests/data/llama_slow_loader_counters.prof-rep.xz").read_bytes()
    (lab.folder / "report.prof-rep").write_bytes(lzma.decompress(packed))
    assert verdict(lab).startswith('Verdict: Rank 1 on vm arrives 41.92 ms late at "ncclDevKernel_AllGather_RING_LL"')
    assert "at one place in the step, in 17 of 18 launches" in verdict(lab)
    assert "Rank 0" not in verdict(lab)


@simulated_only
@pytest.mark.alone
@pytest.mark.parametrize(
    "script",
    [
        f"repeat 10; @2 sleep {DELAY_MS}; repeat 7; collective meet; done; done",
        f"repeat 200; collective meet; done; repeat 20; @2 sleep {DELAY_MS}; collective meet; done",
    ],
)
def test_a_rank_that_is_late_at_few_of_equal_launches_is_named(lab, script):
    lab.job("shmem", 3, script, *ONE_PASS).succeed()
    assert_rank_2_is_late_by_the_delay(lab)


@simulated_only
@pytest.mark.alone
@pytest.mark.unsanitized("its 16,420 gated launches take over a minute under a sanitizer, and miss the time limit")
def test_a_verdict_says_that_it_does_not_cover_later_arrivals(lab):
    script = "repeat 16400; collective meet; done; repeat 20; @1 sleep 20; collective meet; done"
    lab.job("shmem", 2, script, *ONE_PASS).succeed()
    assert "No rank is late time after time" not in verdict(lab)
    assert "recorded for the first 16384 gated launches of a rank, and not for later ones" in verdict(lab)


def test_reports_with_nothing_to_compare_say_why(lab):
    lab.profile("launch k")
    assert "one rank" in verdict(lab)
    shutil.copy(ROOT / "tests/data/format1.prof-rep", lab.folder / "report.prof-rep")
    assert "Arrivals are not known" in verdict(lab)


@simulated_only
@pytest.mark.alone
def test_a_thousand_ranks_stay_readable(lab):
    lab.job("shmem", 4, LATE, *SPREAD, "-c", "2").succeed()
    with sqlite3.connect(lab.folder / "report.prof-rep") as report:
        for table, more in [("results", ", id = id + 100 * :n"), ("arrivals", "")]:
            for rank in range(4, 1000):
                report.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table} WHERE rank = 0")
                report.execute(f"UPDATE copy SET rank = :n, device_uuid = :n{more}", {"n": rank})
                report.execute(f"INSERT INTO {table} SELECT * FROM copy")
                report.execute("DROP TABLE copy")
    page = lab.run(PROF, "--import", "report", "--page", "ranks").splitlines()
    assert "Rank 2 on" in page[0]
    assert sum("of 1000 ranks are shown" in line for line in page) == 2
    assert len(page) < 160
    assert len(lab.table("--page", "ranks")) == 2001
