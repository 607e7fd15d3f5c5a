"""Measures how long the HTML page takes to write, to open and to use, for large jobs."""

import contextlib
import importlib.util
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import steps
import summary
from bed import Bed
from figures import heading, show, under

if TYPE_CHECKING:
    from selenium.webdriver.remote.webdriver import WebDriver

OPEN_MS = 2000
VIEW_MS = 1000
MOVE_MS = 100

# Each script does what a reader would, and the time runs until the browser has drawn the next frame.
TIMED = """const done = arguments[0], start = performance.now();
    {};
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)))"""
PRESS = "[...document.querySelectorAll('button')].find((each) => each.textContent === '{}').click()"
SEARCH = "Object.assign(document.querySelector('input'), {value: 'kernel1'}).dispatchEvent(new Event('input'))"


@contextlib.contextmanager
def chromium() -> Iterator["WebDriver"]:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking", "window-size=1440,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options=options, service=webdriver.chrome.service.Service("chromedriver")) as browser:
        yield browser


def use_page(browser: "WebDriver", page: Path, is_trace: bool) -> dict[str, float]:
    """Opens the page anew, and returns the milliseconds that each use takes."""

    def timed(script: str) -> float:
        return float(browser.execute_async_script(TIMED.replace("{}", script)))

    def view(address: str) -> float:
        return timed(f"history.pushState(null, '', '#' + {address}); showView()")

    browser.get("about:blank")
    browser.get(page.as_uri())
    timed("")
    times = {"open the overview": float(browser.execute_script("return performance.now()"))}
    times["search"] = timed(SEARCH)
    times["open a kernel"] = view("'view=work&id=' + allWork[0].id")
    times["open the heat map"] = view("'view=ranks&map=traced'" if is_trace else "'view=ranks&map=duration'")
    if is_trace:
        times["open the timeline"] = view("'view=timeline'")
        times["pan within a step"] = median(timed(PRESS.format(arrow)) for arrow in "→←→←→")
        timed(PRESS.format("Show all"))
        times["zoom in and out of the whole trace"] = median(timed(PRESS.format(sign)) for sign in "+\u2212" * 3)
    if errors := browser.get_log("browser"):
        raise RuntimeError(f"the page has errors: {errors}")
    return times


def measure(bed: Bed, browser: "WebDriver", title: str, report: Path, is_trace: bool) -> None:
    heading(f"--html of {title}")
    page = bed.scratch / "page.html"
    start = time.monotonic()
    bed.run(bed.prof, "--import", report, "--html", page, "-f")
    show("write the page", time.monotonic() - start, "s")
    show("its size", page.stat().st_size / 2**20, "MiB")
    rounds = [use_page(browser, page, is_trace) for _ in range(1 if bed.brief else 3)]
    for use in rounds[0]:
        taken = median(times[use] for times in rounds)
        most = OPEN_MS if use == "open the overview" else VIEW_MS if use.startswith("open") else MOVE_MS
        show(use, taken, "ms", under(taken, most))


def counters_report(bed: Bed, ranks: int, kernels: int) -> Path:
    """Makes a report in which each value differs a little from rank to rank, as equal ones take no room."""
    path = summary.make_report(bed, ranks * kernels, ranks, kernels)
    with contextlib.closing(sqlite3.connect(path)) as report:
        report.execute("DELETE FROM nccl_calls")
        report.execute(
            "UPDATE metric_values SET value = value * (1 + result * 7919 % 1009 / 1e5) "
            "WHERE typeof(value) = 'real' AND metric IN (SELECT id FROM metrics WHERE name LIKE '%.%')"
        )
        report.commit()
    return path


def run(bed: Bed) -> None:
    if shutil.which("chromedriver") is None or importlib.util.find_spec("selenium") is None:
        return heading("--html is not measured: it needs Chromium and Selenium. See scripts/install-deps browser.")
    ranks, events = (10, 20_000) if bed.brief else (1000, 1_000_000)
    with chromium() as browser:
        for its_ranks, its_events in [(ranks, 5 * events)] if bed.brief else [(2, events), (ranks, 5 * events)]:
            title = f"a trace of {its_events:,} events on {its_ranks:,} ranks"
            measure(bed, browser, title, steps.make_report(bed, its_events, its_ranks), is_trace=True)
        title = f"--set basic for 30 kernels on {ranks:,} ranks"
        measure(bed, browser, title, counters_report(bed, ranks, 30), is_trace=False)
