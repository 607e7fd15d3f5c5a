"""Tests ncu's command lines, config and response files, and the help."""

import re
import shlex
import subprocess

import pytest
from harness import BIN, ONE_PASS, PROF, ROOT, free_port, simulated_only

pytestmark = [pytest.mark.no_new_threads, simulated_only]
reads_manuals = pytest.mark.unsanitized("a sanitizer build writes no man page and no completion script")

SHARE = BIN.parent / "share"
FOUR = "launch a; launch b; launch c; launch d"


def lines_of(name):
    return [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]


def test_users_command_lines_pass_a_dry_run(lab):
    lines = lines_of("tests/data/command_lines.txt")
    assert len(lines) == 28
    for line in lines:
        assert "==PROF== Program: ./app\n" in lab.ask("--dry-run", *shlex.split(line))


def test_every_example_in_the_help_passes_a_dry_run(lab):
    examples = re.findall(r"Example: (?:srun )?prof (.*)", lab.ask("--help"))
    assert len(examples) > 8
    for example in examples:
        assert "==ERROR==" not in lab.ask("--dry-run", *shlex.split(example))


def test_every_option_with_no_effect_warns_once_and_says_why(lab):
    names = re.findall(r"^\| `(--[\w-]+)`[^|]*\| no effect", "\n".join(lines_of("docs/options.md")), re.MULTILINE)
    help_text = lab.ask("--help")
    words = []
    for name in names:
        value = re.search(rf"^  (?:-., )?{name}(?:, \S+)?(?: (\S+))?(?:  |$)", help_text, re.MULTILINE)[1]
        words += [name, value.split("|")[0]] if value else [name]
    warnings = [line for line in lab.ask("--dry-run", *words, *words).splitlines() if "WARNING" in line]
    assert [re.fullmatch(r"==WARNING== (\S+).* has no effect: .{20,}", line)[1] for line in warnings] == names
    assert len(names) > 10


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["--set", "full", "--section", "Tile"], " Tile is not collected"),
        (["--section", "regex:Nvlink.*"], "Nvlink_Tables, Nvlink_Topology are not collected"),
        (["--rule", "LocalMemoryUsage,PMSamplingData"], "--rule PMSamplingData has no effect"),
        (["--pm-sampling-interval", "1000"], "no effect without --section PmSampling"),
        (["--import-source", "yes"], "no effect without --section SourceCounters"),
        (["--metrics", "launch__func_cache_config,launch__grid_size"], "release of prof: launch__func_cache_config."),
        (["--clock-control", "base"], "--clock-control base has no effect: prof never changes GPU clocks"),
        (["--page", "source", "--print-source", "ptx"], "PTX is not kept"),
        (["-o", "r", "--print-units", "base"], "--print-units has no effect as -o prints nothing without --page."),
        (["--json", "--page", "raw"], "--page has no effect with --json."),
        (["-i", "r", "--kill", "yes"], "--kill has no effect with --import."),
        (["--query-metrics-mode", "all"], "--query-metrics-mode has no effect when a program is profiled."),
        (["--kill", "1"], "--kill has no effect without -c or --duration."),
        (["--profile-from-start", "0", "--disable-profiler-start-stop"], "waits for a cudaProfilerStart"),
    ],
)
def test_nothing_is_ignored_silently(lab, arguments, warning):
    assert lab.ask("--dry-run", *arguments).count(warning) == 1


def test_what_prof_does_anyway_needs_no_warning(lab):
    options = "--clock-control none --cache-control none --import-source no --target-processes all --forward-signals"
    assert "WARNING" not in lab.ask("--dry-run", *options.split(), "--mode", "launch-and-attach", "--set", "default")


def test_a_job_warns_once_and_not_once_a_rank(lab):
    port = free_port()
    peers = [lab.start_peer(rank, 2, port, "--clock-control", "base", *lab.script("sync")) for rank in range(2)]
    assert "".join(peer.finish() for peer in peers).count("--clock-control base has no effect") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lanch-count", 1], "Unknown option --lanch-count. Nearest: --launch-count, "),
        (["--launch", 1], "ambiguous: it begins --launch-skip-before-match, --launch-skip, --launch-count."),
        (["--section", "SpeedofLight"], "Unknown section 'SpeedofLight'. Nearest: SpeedOfLight, "),
        (["--section", "regex:Speed"], "matches no section's whole identifier"),
        (["--rule", "SOLBotleneck"], "Unknown rule 'SOLBotleneck'. Nearest: SOLBottleneck, "),
        (["--metrics", "dram__bytes_raed.sum"], "Nearest: dram__bytes_read.sum, "),
        (["--metrics", "dram__bytes_read.sun"], "Nearest: dram__bytes_read.sum, "),
        (["--metrics", "launch__gird_size"], "Nearest: launch__grid_size, "),
        (["--metrics", "regex:^nonsense"], "matches no metric"),
        (["--metrics", "group:memory__dram_tabel"], "Nearest: memory__dram_table, "),
        (["--metrics", "breakdown:dram__bytes.sum"], "only a throughput"),
        (["--metrics", "gld_efficiency,,no__such.sum"], "Unknown metric 'gld_efficiency'"),
        (["--metrics", "sum:dram__bytes"], "the prefixes are"),
        (["--chips", "gh10"], "Unknown chip 'gh10'. Nearest: gh100, "),
        (["--kernel-id", "gemm"], "--kernel-id: 'gemm': it has fewer than four fields."),
        (["--ranks", "4-2"], "--ranks: '4-2' is neither"),
        (["--range-filter", "::2"], "counts the ranges of --nvtx-include"),
        (["--native-include", "main"], "need --call-stack-type native"),
        (["--call-stack", "--python-include", "main"], "need --call-stack-type python"),
        (["--mode", "attach"], "--mode attach does not exist here"),
        (["--preload-library", "./absent.so"], "cannot be read"),
        (["--log-file", "absent/log"], "Cannot write the log file absent/log: No such file"),
        (["--log-file", "r.prof-rep"], "would overwrite the report"),
        (["--config-file-path", "absent"], "Cannot read the config file absent: No such file"),
        (["@."], "Cannot read the response file .: Is a directory"),
    ],
)
def test_a_mistake_is_refused_before_the_program_starts(lab, arguments, message):
    assert message in lab.ask(*arguments, "touch", "started", status=1)
    assert not (lab.folder / "started").exists()


def test_the_command_line_overrides_the_config_file_and_adds_to_its_lists(lab):
    config = "[Launch-and-attach, Import]\n-s = 1\n[launch-and-attach]\n-c = 1\n--metrics = launch__grid_size\n"
    (lab.folder / "config.ncu-cfg").write_text(config, encoding="utf-16", newline="\r\n")
    assert "==PROF== Config file: config.ncu-cfg\n" in lab.profile(FOUR, "--launch-co", 2, *ONE_PASS)
    assert "==PROF== Config file: config.ncu-cfg\n" in lab.run(PROF, "--import", "report")
    assert lab.kernels("--config-file", "off") == ["b", "c"]
    assert [(row[4], row[12]) for row in lab.table()[1:]] == [("c", ONE_PASS[1]), ("c", "launch__grid_size")]


def test_the_first_config_file_that_is_found_counts(lab):
    places = ["config.prof-cfg", "config.ncu-cfg", ".config/prof/config.prof-cfg"]
    places += [".config/NVIDIA Corporation/config.ncu-cfg", "other"]
    for number, place in enumerate(places):
        (lab.folder / place).parent.mkdir(parents=True, exist_ok=True)
        (lab.folder / place).write_text(f"[Launch-and-attach]\n-k = kernel{number}\n--SECTION = occupancy")
    assert "Launches: kernel4\n" in lab.ask("--dry-run", "--config-file-path", "other")
    assert "Launches: every kernel\n" in lab.ask("--dry-run", "--config-file", "off")
    for number, place in enumerate(places[:-1]):
        assert f"Launches: kernel{number}\n==PROF== Section: Occupancy" in lab.ask("--dry-run")
        (lab.folder / place).unlink()


@pytest.mark.parametrize(
    "entry", ["-k = regex:(", "-c = many", "--section = Nope", "--metrics = no__such", "--nvtx-include = a/"]
)
def test_a_bad_value_names_its_file_and_line(lab, entry):
    (lab.folder / "config.prof-cfg").write_text(f"[Launch-and-attach]\n\n{entry}\n")
    assert lab.ask("true", status=1).startswith("==ERROR== config.prof-cfg:3: ")


def test_a_response_file(lab):
    (lab.folder / "options").write_text("-k 'regex:^(b|d)$' \\\n  --launch-count=1\n", encoding="utf-8-sig")
    lab.profile(FOUR, "@options", *ONE_PASS)
    assert lab.kernels() == ["b"]


@reads_manuals
def test_the_man_page_has_every_option_and_no_mistake(lab):
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", SHARE / "man/man1/prof.1"]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert page.stderr == ""
    for name in set(re.findall(r"--[a-z][\w-]+", lab.ask("--help"))):
        assert name in page.stdout
    assert "prof --kernel-id '::regex:^(?!fill):2' ./app" in page.stdout


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--launch-s"], ["--launch-skip-before-match", "--launch-skip"]),
        (["-f", "--page", "s"], ["session", "source", "steps"]),
        (["--page", "=", "r"], ["raw", "ranks"]),
        (["-k", "regex", ":", "a", "--section", "Occ"], ["Occupancy"]),
        (["--set", "d"], ["detailed"]),
        (["--chips", "gh"], ["gh100"]),
        (["--import", "rep"], ["report.prof-rep"]),
        (["-c", "1", "mktem"], ["mktemp"]),
        (["./app", "--launch-s"], []),
    ],
)
@reads_manuals
def test_bash_completion(lab, words, expected):
    (lab.folder / "report.prof-rep").touch()
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _prof "$1"; printf "%s\\n" "${COMPREPLY[@]}"'
    output = lab.run("bash", "-c", script, SHARE / "bash-completion/completions/prof", PROF, *words)
    assert list(dict.fromkeys(output.split())) == expected
