"""Tests the built-in sections against CUPTI's own metric lists, and sections that users add."""

import json
import re

import pytest
from harness import DURATION, PROF

pytestmark = pytest.mark.no_new_threads

CHIPS = ["ga100", "ga102", "ad102", "gh100", "gb100"]
BLOCKS = "sm__ctas_launched.sum"
MINE = {
    "id": "Mine",
    "title": "My Figures",
    "sets": ["mine"],
    "rows": [["Blocks", BLOCKS], ["Twice", "derived__twice"]],
    "tables": [{"title": "More", "rows": [["Duration", DURATION]]}],
    "derived": {"derived__twice": {"unit": "block", "is": ["*", 2, BLOCKS]}},
}


def folder_with(lab, text):
    (lab.folder / "sections/below").mkdir(parents=True)
    (lab.folder / "sections/below/mine.json").write_text(text)
    return ["--section-folder-recursive", "sections"]


@pytest.mark.parametrize("chip", CHIPS)
def test_every_chip_has_every_row_and_samples_in_one_pass(lab, chip):
    output = lab.ask("--dry-run", "--chips", chip, "--set", "full,roofline,detailed,collective,pmsampling")
    assert [line for line in output.splitlines() if "WARNING" in line] == []
    assert output.count("timelines of") == 1
    assert ("lacks" in lab.ask("--dry-run", "--chips", chip, "--set", "nvlink")) == (chip == "ad102")


def test_the_sets_above_hold_every_section(lab):
    rows = [line.split('","') for line in lab.ask("--list-sections", "--csv").splitlines()[1:]]
    assert [row[0] for row in rows if row[3] == "yes" and row[4] == '"'] == []


@pytest.mark.parametrize("chip", CHIPS)
def test_the_collective_set_takes_at_most_three_passes(lab, chip):
    output = lab.ask("--dry-run", "--chips", chip, "--set", "collective")
    assert 1 <= int(re.search(r"metrics in (\d+) pass", output)[1]) <= 3


@pytest.mark.quick
def test_a_section_of_the_users_is_collected_and_kept_in_the_report(lab):
    lab.profile("launch k 7", *folder_with(lab, json.dumps(MINE)), "--set", "mine")
    assert [row[11:15] for row in lab.table()[1:]] == [
        ["My Figures", "Blocks", "cta", "7"],
        ["My Figures", "Twice", "block", "14"],
    ]
    assert [row[11:14] for row in lab.table("--print-details", "body")[1:]] == [["My Figures", "More", "Duration"]]


def test_a_row_that_only_another_chip_has_reads_na_with_the_reason(lab):
    rows = [["Blocks", BLOCKS], ["Rays", "sm__inst_executed_pipe_tensor_subpipe_hmma.sum"]]
    options = folder_with(lab, json.dumps({**MINE, "rows": rows}))
    output = lab.run(PROF, *options, "--set", "mine", *lab.script("launch k 7"))
    assert re.search(r"Blocks .* 7\n +Rays +\(!\) n/a", output)
    assert "(!) not measured: this GPU" in output


def test_a_dry_run_knows_that_every_chip_has_the_launch_metrics(lab):
    derived = {"derived__twice": {"is": ["/", BLOCKS, "launch__thread_count"]}}
    options = folder_with(lab, json.dumps({**MINE, "derived": derived}))
    output = lab.ask(*options, "--set", "mine", "--dry-run", "--chips", "gh100")
    assert "Chip gh100: " in output
    assert "lacks" not in output


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"row": []}, "unknown key 'row'"),
        ({"rows": [["Blocks"]]}, "row 1 is not [LABEL, METRIC]"),
        ({"rows": [["Blocks", "sm__ctas_lunched.sum"]]}, "Unknown metric 'sm__ctas_lunched.sum'"),
        ({"rows": [["Samples", "smsp__pcsamp_sample_cont"]]}, "Nearest: smsp__pcsamp_sample_count"),
        ({"rows": [["Patched", "pmsampling:smsp__sass_inst_executed_op_branch.sum"]]}, "cannot be sampled"),
        ({"derived": {"derived__twice": {"is": ["+", 1, "derived__twice"]}}}, "is derived from itself"),
        ({"derived": {"derived__twice": {"is": ["^", 1, 2]}}}, "one of + - * / min max"),
    ],
)
def test_a_wrong_section_is_refused_before_the_program_starts(lab, change, complaint):
    options = folder_with(lab, json.dumps({**MINE, **change}))
    assert complaint in lab.ask(*options, "--set", "mine", "--dry-run", status=1)
