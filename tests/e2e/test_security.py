"""Only this user's job gets in. All traffic here goes to a head that the test started on the loopback."""

import contextlib
import os
import random
import re
import socket
import stat

import pytest
from harness import ONE_PASS, PROF, Job, assert_in_lockstep, free_port, simulated_only, wait_until

pytestmark = [pytest.mark.no_new_threads, simulated_only]

# No key can be made below a file, not even by root.
NO_HOME = {"HOME": os.devnull}


def run_job(lab, ranks=2, env=None):
    lab.job("tcp", ranks, "collective c", *ONE_PASS, env=env).succeed()
    assert_in_lockstep(lab.results(), range(ranks), "c")


def start_head(lab, port, script):
    def listening():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
            return True

    head = lab.start_peer(0, 2, port, *ONE_PASS, "-o", "report", *script)
    wait_until(listening, "the head")
    return head


def test_ranks_that_start_together_make_one_private_key(lab):
    run_job(lab, ranks=8)
    (key,) = (lab.folder / ".config/prof").iterdir()
    assert (key.name, stat.S_IMODE(key.stat().st_mode)) == ("key", 0o600)
    assert stat.S_IMODE(key.parent.stat().st_mode) == 0o700


def test_with_no_writable_home_the_secret_can_come_from_the_environment(lab):
    run_job(lab, env={**NO_HOME, "PROF_SECRET": "correct horse"})


def test_an_existing_key_needs_no_writing(lab):
    folder = lab.folder / ".config/prof"
    folder.mkdir(parents=True)
    (folder / "key").write_text("correct horse\n")
    (folder / "key").chmod(0o400)
    folder.chmod(0o500)
    before = folder.stat().st_mtime_ns
    run_job(lab)
    assert folder.stat().st_mtime_ns == before


def test_with_neither_the_error_says_what_to_provide(lab):
    output = lab.start_peer(0, 2, free_port(), "true", env=NO_HOME).finish(1)
    assert "PROF_SECRET" in output
    assert "~/.config/prof/key" in output


def test_the_error_names_why_the_keys_folder_cannot_be_made(lab):
    output = lab.start_peer(0, 2, free_port(), "true", env={"HOME": "/sys", "XDG_CONFIG_HOME": "/sys/config"}).finish(1)
    assert re.search(r"/key: (Read-only file system|Operation not permitted|Permission denied)", output), output


def test_shmem_needs_no_secret(lab):
    lab.job("shmem", 2, "collective c", *ONE_PASS, env=NO_HOME).succeed()


def test_a_key_that_others_can_read_is_refused(lab):
    run_job(lab)
    (lab.folder / ".config/prof/key").chmod(0o644)
    assert "is open to other users" in lab.start_peer(0, 2, free_port(), "true").finish(1)


def test_a_job_on_one_node_listens_on_the_loopback_only(lab):
    port = free_port()
    start_head(lab, port, ["true"])
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    assert [row[1] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"] == [f"0100007F:{port:04X}"]


def test_strangers_and_garbage_do_not_disturb_the_job(lab):
    port = free_port()
    script = lab.script("collective c")
    head = start_head(lab, port, script)

    def greeting(mechanism):
        return b"\xff" + bytes(8) + b"\x7f\x03\x01" + mechanism.ljust(20, b"\0") + bytes(32)

    noise = random.Random(1)
    payloads = [
        b"GET / HTTP/1.1\r\n\r\n",
        greeting(b"NULL") + b"\x04\x06\x05READY",
        greeting(b"CURVE") + b"\x06" + b"\x7f" * 8,
    ]
    payloads += [prefix + noise.randbytes(50000) for prefix in (b"", greeting(b"CURVE")) for _ in range(100)]
    for payload in payloads:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port), timeout=5) as stranger:
            stranger.sendall(payload)
    impostor = lab.start_peer(1, 2, port, *ONE_PASS, "echo", "ran", env={"PROF_SECRET": "a guess"})
    assert "another secret" in impostor.finish(1)

    with socket.create_connection(("127.0.0.1", port), timeout=5):  # And one that says nothing.
        Job([head, lab.start_peer(1, 2, port, *ONE_PASS, "-o", "report", *script)], 2).succeed()
    assert_in_lockstep(lab.results(), [0, 1], "c")


def test_the_secret_stays_out_of_the_report_and_the_output(lab):
    output = lab.job("tcp", 2, "launch k", env={"PROF_SECRET": "correct horse"}).succeed()
    assert "correct horse" not in output + lab.run(PROF, "--import", "report")
    assert b"correct horse" not in (lab.folder / "report.prof-rep").read_bytes()
