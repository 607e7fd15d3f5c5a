"""Tests the HTML report in headless Chromium."""

import csv
import json
import lzma
import re
import shlex
import shutil
import subprocess
from urllib.parse import parse_qs, urlsplit

import made_reports as made
import pytest
from browser import Page, start_chromium, write_page
from harness import ALL_REDUCE, BIN, ON_GPU, ONE_PASS, PROF, ROOT, need
from standby import Standby

pytestmark = [
    pytest.mark.no_new_threads,
    pytest.mark.xdist_group("browser"),
    pytest.mark.skipif(ON_GPU, reason="needs no GPU"),
    pytest.mark.unsanitized(
        "it tests the page's JavaScript; the unit tests and the fuzzer run the code that writes it"
    ),
]

HOSTILE = """</script><!--<script><img src=x onerror="document.title='taken'">"""


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Returns a function that unpacks one of the reports from a GPU."""
    folder = tmp_path_factory.mktemp("real")

    def unpack(name):
        path = folder / f"{name}.prof-rep"
        path.write_bytes(lzma.decompress((ROOT / f"tests/data/{name}.prof-rep.xz").read_bytes()))
        return path

    return unpack


@pytest.fixture(scope="module")
def llama(real):
    return write_page(real("llama_slow_loader_trace"))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A report of 16 ranks. Rank 11 is late for the all-reduces, and rank 5 takes 32 times as long for `scale<2>`."""
    path = tmp_path_factory.mktemp("job") / "job.prof-rep"
    ranks = range(16)
    with made.empty_report(path) as report:
        made.add_gate(report, 0, "scale<2>", [320_000 if rank == 5 else 10_000 for rank in ranks])
        for gate, size, transfer in ((1, 10**6, 20_000), (2, 10**8, 1_000_000)):
            durations = [transfer + (0 if rank == 11 else 25_000_000) for rank in ranks]
            made.add_gate(report, gate, ALL_REDUCE, durations, late={11: 25_000_000}, allreduce_bytes=size)
        made.add_gate(report, 3, "scale<10>", [900 + rank for rank in ranks])
        made.add_gate(report, 4, "uneven", [100_000] * 16, last_pass_factor=3)
    write_page(path)
    return path


def open_job(chromium, job, address=""):
    return Page(chromium, job.with_suffix(".html"), address)


def open_run(chromium, lab, address=""):
    return Page(chromium, write_page(lab.folder / "report.prof-rep"), address)


def text_page(report, *options):
    return subprocess.check_output([PROF, "--import", report, *options], text=True)


def chosen(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.driver.current_url).fragment).items()}


# ---- The overview ----


def test_a_trace_opens_on_its_verdict_its_step_and_its_work(chromium, llama):
    page = Page(chromium, llama)
    assert page.texts("h2")[:2] == [
        "Rank 1 holds the others up by about 41.40 ms a step (32%): its GPU idles, most likely for a late host.",
        "A step takes 129.10 ms",
    ]
    times = [(row["Rank"], row["Compute"], row["(Waiting)"], row["Idle"]) for row in page.rows("#breakdown")]
    assert times == [("Rank 0", "19.88 ms", "46.54 ms", "6.14 ms"), ("Rank 1", "22.26 ms", "6.56 ms", "47.55 ms")]
    assert re.match(r"up to 41.40 ms \(32%\).*rank 1", page.texts("#gains summary")[0], re.S)
    work = page.rows("#traced")
    assert (work[0]["Work"], work[0]["Share"]) == ("allgather of 22.5 MB on 2 ranks", "31.6%")
    shares = [float(row["Share"][:-1]) for row in work]
    assert shares == sorted(shares, reverse=True)

    page.pointer_at("Each step", 0.06, 0.3).click().perform()
    page.settle()
    assert (chosen(page)["view"], chosen(page)["rank"]) == ("timeline", "1")
    assert re.match(r"16\d\.\d\d ms shown", page.text("#span"))


def test_top_lists_what_its_text_lists(lab, chromium):
    script = "repeat 45; spin gemm 900; spin norm 100; nccl-allreduce 4096; sync; done"
    lab.job("shmem", 2, script, "--top", "2").succeed()
    page = open_run(chromium, lab)
    assert page.texts("h2")[1].startswith("A step takes")
    wanted = json.loads(text_page(lab.folder / "report.prof-rep", "--json"))["top"]
    assert [row["Share"] for row in page.rows("#measured")] == [f"{100 * row['share']:.1f}%" for row in wanted]
    assert len(page.rows("#traced")) == 3
    page.click("#measured a", "gemm")
    assert "Occupancy" in page.texts("#sections summary")


def test_work_is_searched_and_sorted_and_instances_differ(chromium, job):
    page = open_job(chromium, job)
    assert page.text("#verdict h2").startswith("Rank 11 on node1 arrives 25.00 ms late")
    assert page.find("#simulated").is_displayed()
    page.click("#measured th", "Each")
    assert [row["Each"] for row in page.rows("#measured")] == ["1.00 ms", "100.00 us", "20.00 us", "10.00 us", "907 ns"]
    page.click("#measured th", "Work")
    page.search("SCALE")
    assert page.texts("#measured td a") == ["scale<2>", "scale<10>"]
    chromium.refresh()
    assert page.texts("#measured td a") == ["scale<2>", "scale<10>"]


def test_each_view_has_an_address(chromium, job):
    page = open_job(chromium, job)
    page.click("#measured a", "scale<2>")
    page.choose("rank", "9 on node1")
    link = chromium.current_url.partition("#")[2]
    page.click("nav a", "Collectives")
    page.back()
    assert page.text("#remarks").startswith("Rank 9,")
    page.back()
    assert not page.text("#remarks").startswith("Rank 9,")
    page.back()
    assert page.texts("nav [aria-current]") == ["Overview"]
    page = open_job(chromium, job, link)
    assert (page.text("#work h2"), page.text("#remarks")[:7]) == ("scale<2>", "Rank 9,")


def test_no_kernel_or_notice_is_dropped(chromium, tmp_path):
    with made.empty_report(tmp_path / "many.prof-rep") as report:
        made.add_kernel_names(report, [f"kernel{number}" for number in range(700)])
        made.add_stream(report, 0, 7, 700, "n", "n * 10000", "9000 - n")
        for number in range(25):
            made.insert(report, "notices", None, made.RUN, "warning", f"Notice {number}.")
    page = Page(chromium, write_page(tmp_path / "many.prof-rep"))
    assert page.text("#traced .dataTables_info") == "1 to 15 of 700"
    page.search("kernel699")
    assert [row["Each"] for row in page.rows("#traced")] == ["8.30 us"]
    page.click("#verdict a", "23 more warnings")
    assert len(page.rows("#notices")) == 25


def test_a_filtered_trace_gets_no_verdict(lab, chromium):
    lab.profile("repeat 30; launch a; launch b; done", "--trace")
    page = Page(chromium, write_page(lab.folder / "report.prof-rep", "-k", "b"))
    assert page.texts("#breakdown, #verdict h2") == []
    assert "it has no verdict and no steps" in page.text("#traced .alert")
    assert [(row["Work"], row["Calls"]) for row in page.rows("#traced")] == [("b", "30")]


def test_a_baseline_leads_with_the_step(chromium, real):
    page = Page(chromium, write_page(real("llama_even_trace"), "--baseline", real("llama_slow_loader_trace")))
    assert page.text("#verdict h2").startswith("The step went from 129.10 ms to 86.38 ms")
    changes = {row["On the average rank"]: row["Change"] for row in page.rows("#verdict")}
    assert (changes["Step"], changes["Compute"]) == ("-42.72 ms", "in the noise")
    assert "in the noise" not in [row["Change"] for row in page.rows("#changes")]
    page.click("#changes button", "Show those")
    assert "in the noise" in [row["Change"] for row in page.rows("#changes")]


def test_a_baseline_that_cannot_be_read_leaves_no_page(lab, real):
    (lab.folder / "old").write_text("not a report")
    output = lab.run(PROF, "--import", real("planted"), "--baseline", "old", "--html", "page.html", status=1)
    assert "Cannot read the report old" in output
    assert list(lab.folder.glob("page*")) == []


# ---- One piece of work ----


def test_a_metric_is_shown_across_the_ranks_and_its_section_stays_open(chromium, job):
    page = open_job(chromium, job, "view=work&id=m0")
    assert page.texts("#across .outlier") == ["5"]
    page.click("summary", "Cycles")
    page.click("#sections button", "Its cycles")
    assert page.chart("Across the ranks", "data.datasets[0].data") == list(range(1000, 1016))
    assert page.texts("#across .outlier") == []
    page.run("scrollTo(0, 300)")
    page.choose("rank", "7 on node0")
    assert page.run("return scrollY") == 300
    [row] = page.rows("details[open]:last-child")
    assert (row["Metric"], row["Rank 7"], row["Least"], row["Most"]) == ("Its cycles", "1,007", "1,000", "1,015")


def test_doubtful_values_are_marked_as_in_text(chromium, job):
    page = open_job(chromium, job, "view=work&id=m4&rank=0&q=its")
    assert "(~) may combine passes" in page.text("#remarks")
    marked = [line.split("\t") for line in page.texts("#sections tr") if "(~)" in line]
    in_text = re.findall(r"(Its \w+) +(\S+) +(\(~\) \S+)", text_page(job, "-k", "uneven", "--ranks", "0"))
    assert [tuple(cells[:3]) for cells in marked] == in_text == [("Its throughput", "%", "(~) 40.00")]
    page.click("nav a", "Overview")
    assert [row["Work"][:6] for row in page.rows("#measured") if "(~)" in row["SM"]] == ["uneven"]


def test_a_collective_has_one_bandwidth_without_its_waiting(chromium, job):
    # 1 MB in 20 us, times 2 * 15 / 16. Rank 0 has also waited for 25 ms.
    assert "bus bandwidth 93.8 GB/s" in text_page(job, "--page", "ranks")
    page = open_job(chromium, job, "view=work&id=m1&rank=0")
    assert (page.tiles()["Duration"], page.tiles()["Bus bandwidth"]) == ("25.02 ms", "93.8 GB/s")
    assert "bus bandwidth 93.8 GB/s" in page.text("#remarks")
    for view, table in (("Overview", "#measured"), ("Collectives", "#collectives")):
        page.click("nav a", view)
        assert [row["Bus bandwidth"] for row in page.rows(table) if row["Bus bandwidth"]] == ["188 GB/s", "93.8 GB/s"]
    points = page.chart(
        "Bandwidth against size", "data.datasets.map(({label, data}) => [label, data.map(({x, y}) => [x, y])])"
    )
    assert points == [["allreduce on 16 ranks", [[10**6, 93.75e9], [10**8, 187.5e9]]]]


def test_an_uneven_all_to_all_shows_each_ranks_bytes(lab, chromium):
    lab.job("shmem", 3, "nccl-alltoall 1000", *ONE_PASS).succeed()
    sizes = [result["collective"]["bytes"] for result in lab.results()]
    assert sizes == [6000, 6000, 9000]
    page = open_run(chromium, lab)
    page.click("#measured a", "alltoall of 6 KB to 9 KB on 3 ranks")
    page.click("#sections button", "Size")
    assert page.chart("Across the ranks", "data.datasets[0].data") == sizes
    page.pointer_at("Across the ranks", 0.85, 0.5).click().perform()
    page.settle()
    assert page.tiles()["Size"] == "9.00 Kbyte"


def test_a_kernel_has_its_advice_charts_and_source(chromium, real):
    page = Page(chromium, write_page(real("planted")))
    page.click("#measured a", "dependent")
    assert "CPIStall" in page.text("#advice .OPT small")
    assert page.chart("What warps wait for", "data.labels")[0] == "long_scoreboard"
    assert any(
        "zeros[at % kElements]" in row["Source"] and "long_scoreboard" in row["Stalls"] for row in page.rows("#source")
    )
    page.back()
    page.click("#measured a", "arithmetic")
    roof, [point] = page.chart("Roofline", "data.datasets.map(({data}) => data)")
    assert 0.9 < point["y"] / roof[-1]["y"] <= 1


# ---- The command ----


def paste(lab, page):
    """Copies the command, runs it in a shell, and returns its results."""
    page.run("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
    page.click("#again button", "Copy")
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    crowded = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_hwloc_base_binding_policy": "none"}
    lab.run("bash", "-c", page.run("return copied"), env={"PATH": f"{BIN}:{lab.env['PATH']}", **as_root, **crowded})
    results = lab.results("profile1.prof-rep")
    (lab.folder / "profile1.prof-rep").unlink()
    return results


@pytest.mark.parametrize(
    "options", [ONE_PASS, [*ONE_PASS, "--kernel-name-base", "mangled", "-k", "regex:^_Z", "-s", "1"], ["--trace"]]
)
def test_the_command_profiles_the_launch_on_the_screen(lab, chromium, options):
    step = "launch other; launch '_Z4k$_0IiEvv' 2; launch '_Z4k$_0IiEvv' 3"
    lab.profile(f"repeat 30; {step}; done" if "--trace" in options else step, *options)
    page = open_run(chromium, lab, "q=(3)x")
    page.click("td a", "k$_0<int>")
    [result] = paste(lab, page)
    assert (result["kernel"], result["grid"], result["status"]) == ("k$_0", [3, 1, 1], "complete")
    assert len(result["metrics"]) > 100


def test_the_command_passes_over_a_warm_up_outside_the_range(lab, chromium):
    lab.profile("launch k; push step; launch k; launch other; pop", *ONE_PASS, "--nvtx", "--nvtx-include", "step/")
    [result] = paste(lab, open_run(chromium, lab, "view=work&id=m0"))
    assert (result["kernel"], result["nvtx"][0]["name"]) == ("k", "step")


def test_the_command_profiles_the_graph_on_the_screen(lab, chromium):
    script = "graph a; launch k; done; graph b; launch k; launch k; done; graph-launch a; push b; graph-launch b; pop"
    lab.profile(script, *ONE_PASS, "--graph-profiling", "graph")
    [result] = paste(lab, open_run(chromium, lab, "view=work&id=m1"))
    assert (result["workload"], result["nvtx"][0]["name"]) == ("graph", "b")


def test_the_command_of_a_tcp_job_has_a_launcher(lab, chromium):
    need("mpirun")
    script = "@0 launch log; repeat 3; nccl-allreduce 8192; nccl-allreduce 4096; done"
    lab.job("tcp", 2, script, *ONE_PASS, "-k", "regex:nccl", "-c", "2").succeed()
    page = open_run(chromium, lab)
    page.click("#measured a", "allreduce of 4.1 KB")
    results = paste(lab, page)
    assert [(result["rank"], result["collective"]["bytes"]) for result in results] == [(0, 4096), (1, 4096)]
    page.choose("launcher", "srun")
    assert page.text("#again code").startswith("srun -N 1 -n 2 prof --communicator tcp")


def test_the_command_of_a_capture_asks_the_running_job_again(lab, chromium):
    job = Standby(lab, "shmem", 2)
    job.capture("--trace", "--duration", "0.3")
    page = open_run(chromium, lab)
    page.click("#traced a", "gemm")
    assert page.text("#again code").startswith("prof --capture train ")
    assert [(result["rank"], result["kernel"]) for result in paste(lab, page)] == [(0, "gemm"), (1, "gemm")]
    job.succeed()


def test_the_command_counts_on_the_rank_on_the_screen(lab, chromium):
    script = "@0 launch k 9; repeat 30; launch k 2; launch k 3; nccl-allreduce 4096; done"
    lab.job("shmem", 2, script, "--trace").succeed()
    page = open_run(chromium, lab, "q=(3)x")
    page.click("#traced a", "k")
    page.choose("rank", page.texts("#choose-rank option")[1])
    assert [(result["rank"], result["grid"]) for result in paste(lab, page)] == [(1, [3, 1, 1])]


# ---- The heat map ----


def dark_ranks(page, column, columns):
    """Returns the ranks that are dark in a column, by their colour."""
    found = {}
    for rank, row in enumerate(page.colours("Heat map", columns, 16)):
        red, green, blue = row[column]
        if red + green + blue < 400:
            found.setdefault("red" if red > blue else "blue", []).append(rank)
    return found


def test_each_caption_of_the_heat_map_is_true(chromium, job):
    page = open_job(chromium, job, "view=ranks")
    others = [rank for rank in range(16) if rank != 11]
    assert "and so holds the others up" in page.text(".caption")
    assert dark_ranks(page, 1, 5) == {"red": [11]}
    page.choose("map", "Duration")
    assert re.search("Blue .* in a collective.* the late rank is the palest", page.text(".caption"))
    assert dark_ranks(page, 1, 5) == {"blue": others}
    page.choose("map", "Waiting")
    assert re.search("Blue is a rank that waits.* holds them up is the palest", page.text(".caption"))
    assert dark_ranks(page, 0, 2) == {"blue": others}


def test_each_column_of_the_heat_map_is_judged_by_itself(chromium, job):
    page = open_job(chromium, job, "view=ranks&map=duration")
    assert [dark_ranks(page, column, 5) for column in (0, 3, 4)] == [{"red": [5]}, {}, {}]


def test_a_cell_of_the_heat_map_opens_its_rank(chromium, job):
    page = open_job(chromium, job, "view=ranks&map=duration")
    page.pointer_at("Heat map", 3.5 / 5, 7.5 / 16).click().perform()
    page.settle()
    assert (page.text("#work h2"), page.tiles()["Duration"]) == ("scale<10>", "907 ns")
    assert page.text("#remarks").startswith("Rank 7,")


# ---- The timeline ----


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    """Eight seconds, in which one stream is busy for 10 us of each millisecond, and another for half of the time."""
    path = tmp_path_factory.mktemp("long") / "long.prof-rep"
    with made.empty_report(path) as report:
        made.add_kernel_names(report, ["rare", ALL_REDUCE])
        made.add_stream(report, 0, 7, 8000, "0", "n * 1000000", "10000")
        made.add_stream(report, 0, 8, 8000, "1", "n * 1000000 + 500000", "500000")
    return write_page(path)


def test_the_timeline_has_as_much_colour_as_work(chromium, long_trace):
    page = Page(chromium, long_trace, "view=timeline")
    page.click("button", "Show all")
    ink = dict(page.ink())
    assert ink["Stream 7"]["compute"] == pytest.approx(0.01, abs=0.005)
    assert ink["Stream 8"]["communication"] == pytest.approx(0.5, abs=0.02)


def test_the_timeline_zooms_pans_and_goes_back(chromium, long_trace):
    page = Page(chromium, long_trace, "view=timeline&from=6209000000&to=6215000000")
    ticks = page.ticks(lambda: page.click("button", "+"))
    assert page.text("#span").startswith("3.00 ms shown")
    assert {"6,211.0 ms", "6,211.5 ms", "6,212.0 ms"} <= set(ticks)
    page.pointer_at("Timeline", 0.75, 0.5).click_and_hold().move_by_offset(-200, 0).release().perform()
    assert 6_211_000_000 < int(chosen(page)["from"]) < 6_211_300_000
    assert page.text("#span").startswith("3.00 ms shown")
    page.pointer_at("Time axis", 0.25, 0.3).click_and_hold().move_by_offset(100, 0).release().perform()
    assert re.match(r"3\d\d\.\d\d us shown", page.text("#span"))
    for _ in range(3):
        page.back()
    assert page.text("#span").startswith("6.00 ms shown")


def test_the_timeline_shows_overlap(chromium, llama):
    step = list(csv.DictReader(text_page(llama.with_suffix(".prof-rep"), "--page", "steps", "--csv").splitlines()))[5]
    duration, communication, exposed = (
        int(step[f"{name} (ns)"]) for name in ("Duration", "Communication", "Exposed Communication")
    )
    start = Page(chromium, llama).run("return stepsOf(0)[5].start")
    page = Page(chromium, llama, f"view=timeline&from={start}&to={start + duration}")
    label, ink = page.ink()[0]
    assert label.startswith("Rank 0")
    assert ink["overlap"] == pytest.approx((communication - exposed) / duration, abs=0.02)
    assert ink["communication"] == pytest.approx(exposed / duration, abs=0.02)


def test_of_many_ranks_the_chosen_one_comes_first(chromium, job):
    page = open_job(chromium, job, "view=timeline&rank=11")
    assert page.texts(".labels > *")[:3] == ["Rank 11 node1", "Gated launches", "Rank 0 node0"]


def test_a_sampled_trace_has_its_estimates_and_counter_rows(chromium, real):
    page = Page(chromium, write_page(real("decoder_sampled")), "q=192x192")
    assert (page.rows("#traced")[0]["Tensor"], page.rows("#traced")[0]["DRAM"]) == ("85±10%", "35±5%")
    page.click("nav a", "Timeline")
    ink = {label: shares["host"] for label, shares in page.ink()}
    assert ink["SMs active (0 to 100%)"] > 0.85 > ink["Tensor (0 to 100%)"] > 0.2


def test_a_long_trace_is_cut_evenly_and_says_so(chromium, tmp_path):
    with made.empty_report(tmp_path / "large.prof-rep") as report:
        made.add_kernel_names(report, [f"kernel{number}" for number in range(50)])
        for rank in range(4):
            made.add_stream(report, rank, 7, 505_000, "n % 50", "n * 10000", "5000")
    page = Page(chromium, write_page(tmp_path / "large.prof-rep"), "view=timeline&open=none")
    assert re.match(r"The timeline has all events from .* of a trace of 5.05 s", page.text("#timeline .alert"))
    page.click("button", "Show all")
    assert page.text("#span").startswith("5.00 s shown")
    assert [shares["compute"] for _, shares in page.ink()] == pytest.approx([0.5] * 4, abs=0.02)


# ---- Any report ----


@pytest.mark.parametrize("options", [ONE_PASS, ["--trace"]])
def test_names_stay_text(lab, chromium, options):
    name = shlex.quote(HOSTILE)
    lab.profile(f"stream {name}; push {name}; launch {name}; pop", *options)
    page = open_run(chromium, lab)
    assert HOSTILE in page.texts("td a")
    show_every_view(page)
    assert page.texts("img") == []
    assert page.run("return document.title") == "prof report"


def show_every_view(page):
    """Returns the text of each view, and of the first measured and traced work."""
    script = """const addresses = VIEWS.map(({id}) => ({view: id}));
        for (const {id} of [...report.measured.slice(0, 1), ...report.traced.slice(0, 1)])
          addresses.push({view: "work", id});
        for (const {id} of hasSeveralRanks ? heatMeasures() : []) addresses.push({view: "ranks", map: id});
        return addresses.map((choices) => {
          history.replaceState(null, "", addressOf(choices));
          showView();
          if (document.querySelector("img")) throw new Error("A name became HTML");
          return document.querySelector("main").innerText;
        })"""
    return page.run(script)


@pytest.mark.parametrize("name", ["format1", "format3", "format4_ddp", "format6", "format7"])
def test_old_reports_have_every_view(chromium, tmp_path, name):
    report = shutil.copyfile(ROOT / f"tests/data/{name}.prof-rep", tmp_path / "report.prof-rep")
    for text in show_every_view(Page(chromium, write_page(report))):
        assert text and not re.search(r"undefined|NaN|null|\[object", text)
