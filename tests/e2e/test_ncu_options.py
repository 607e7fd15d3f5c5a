"""Options of ncu's that prof cannot honour get a warning, or a refusal with the reason and the way out."""

import shlex

import pytest
from harness import ONE_PASS, PROF

pytestmark = pytest.mark.no_new_threads


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--mps client touch ran", "--mps client does not exist here"),
        ("--mps primary-client touch ran", "--mps primary-client does not exist here"),
        ("--mps control --mps-num-clients 2 --mps-timeout 300", "--mps control with no program does not exist here"),
        ("--process-id 1", "cannot attach to a running process. Start the program under prof"),
    ],
)
def test_half_of_a_launch_and_attach_pair_is_refused(lab, arguments, reason):
    assert reason in lab.run(PROF, *arguments.split(), status=1)
    assert not (lab.folder / "ran").exists()


def test_the_way_out_for_mps_clients_profiles_both(lab):
    advice = lab.run(PROF, "--mps", "client", "true", status=1).rpartition("as in: prof ")[2]
    for name in ("first", "second"):
        (lab.folder / name).write_text(f"#!/bin/sh\nexec {shlex.join(lab.script(f'launch {name}', f'{name}.txt'))}\n")
        (lab.folder / name).chmod(0o755)
    lab.run(PROF, *ONE_PASS, *shlex.split(advice))
    assert sorted(lab.kernels()) == ["first", "second"]


def test_mps_control_profiles_its_own_program_and_says_what_it_leaves_out(lab):
    output = lab.profile("launch k", *ONE_PASS, "--mps", "control", "--mps-num-clients", "1", "--mps-timeout", "60")
    assert output.count("neither starts MPS nor waits for its clients") == 3
    assert lab.kernels() == ["k"]
    assert "WARNING" not in lab.profile("launch k", *ONE_PASS, "--mps", "none")


@pytest.mark.parametrize(
    "arguments", ["--section Mine", "--section regex:Mi.e", "--set mine", "--section theirs/Mine.section"]
)
def test_a_section_from_a_section_file_is_refused_with_the_way_out(lab, arguments):
    (lab.folder / "theirs").mkdir()
    (lab.folder / "theirs/Mine.section").write_text('Identifier: "Mine"\nSets { Identifier: "mine" }\n')
    output = lab.run(PROF, "--section-folder", "theirs", *arguments.split(), "true", status=1)
    assert output.count("prof cannot read ncu's .section files. Give the section's metrics to --metrics, or") == 1
    assert "theirs" in output


def test_a_misspelt_section_is_not_blamed_on_section_files(lab):
    output = lab.run(PROF, "--section", "Ocupancy", "true", status=1)
    assert "Nearest: Occupancy" in output
    assert ".section" not in output
