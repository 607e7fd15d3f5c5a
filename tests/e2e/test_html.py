"""Tests the HTML report in headless Chromium."""

import lzma
import shlex

import pytest
from harness import ON_GPU, ONE_PASS, PROF, ROOT, SPREAD, need

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.skipif(ON_GPU, reason="needs no GPU")]

HOSTILE = """</script><!--<script><img src=x onerror="document.title='taken'">"""


@pytest.fixture(scope="module")
def chromium():
    need("chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking", "window-size=1280,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options=options, service=webdriver.chrome.service.Service("chromedriver")) as driver:
        yield driver


class Page:
    def __init__(self, driver, lab):
        self.driver = driver
        lab.run(PROF, "--import", "report", "--html", "report.html")
        driver.get((lab.folder / "report.html").as_uri())
        assert self.run("return performance.getEntriesByType('resource').length") == 0

    def run(self, script):
        answer = self.driver.execute_script(script)
        assert self.driver.get_log("browser") == []
        return answer

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [found.text for found in self.all(selector)]

    def click(self, selector, text):
        next(found for found in self.all(selector) if text in found.text).click()

    def chart(self, selector, expression):
        return self.run(f"return Chart.getChart(document.querySelector({selector!r})).{expression}")


@pytest.mark.alone
def test_a_job_shows_its_late_rank(lab, chromium):
    lab.job("shmem", 3, "repeat 24; @1 sleep 20; nccl-allreduce 4096; done", *SPREAD, "-s", "1", "-c", "5").succeed()
    page = Page(chromium, lab)
    assert page.texts("#verdict p")[0].startswith("Verdict: Rank 1 on")
    assert page.all("#simulated")[0].is_displayed()
    cells = page.chart("#heat canvas", "data.datasets[0].data")
    assert len(cells) == 15
    assert {cell["rank"] for cell in sorted(cells, key=lambda cell: cell["value"])[-5:]} == {1}
    assert len(page.chart("#timeline canvas", "data.datasets[0].data")) >= 3 * 20
    assert "allreduce of 4096 bytes on 3 ranks" in page.texts("#kernels tbody tr")[0]


def test_a_kernel_has_its_advice_charts_and_source(lab, chromium):
    (lab.folder / "report.prof-rep").write_bytes(
        lzma.decompress((ROOT / "tests/data/planted.prof-rep.xz").read_bytes())
    )
    page = Page(chromium, lab)
    page.click("#kernels th button", "Duration")
    names = page.texts("#kernels td:nth-child(2)")
    assert (names[0], names[-1]) == ("spills", "dependent")
    page.click("#kernels tbody tr", "dependent")
    assert page.texts("#kernel .OPT b") == ["CPIStall:"]
    assert page.chart("[aria-label='What warps wait for']", "data.labels")[0] == "long_scoreboard"
    assert any("zeros[at % kElements]" in line and "long_scoreboard" in line for line in page.texts("#kernel tr"))
    page.click("#kernels tbody tr", "arithmetic")
    [point] = page.chart("[aria-label=Roofline]", "data.datasets[1].data")
    assert 0.9 < point["y"] / page.chart("[aria-label=Roofline]", "data.datasets[0].data")[-1]["y"] <= 1
    assert "Occupancy" in page.texts("#kernel summary")


def test_the_copied_command_profiles_that_kernel(lab, chromium):
    lab.profile("launch other; launch 'main$_omp_fn$0'", *ONE_PASS)
    page = Page(chromium, lab)
    page.run("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
    page.click("#kernels tbody tr", "omp_fn")
    page.click("#kernel button", "Copy the command")
    words = shlex.split(page.run("return window.copied"))
    assert words[0] == "prof"
    lab.run(PROF, *words[1:])
    assert [result["kernel"] for result in lab.results("profile1.prof-rep")] == ["main$_omp_fn$0"]


@pytest.mark.parametrize("options", [ONE_PASS, ["--trace"]])
def test_names_stay_text(lab, chromium, options):
    name = shlex.quote(HOSTILE)
    lab.profile(f"stream {name}; push {name}; launch {name}; pop", *options)
    page = Page(chromium, lab)
    assert HOSTILE in page.texts("td")
    assert page.all("img") == []
    assert page.run("return document.title") == "prof report"


def test_the_timeline_zooms(lab, chromium):
    from selenium.webdriver import ActionChains

    lab.profile("repeat 20; push step; launch k; sleep 2; pop; done", "--trace")
    page = Page(chromium, lab)
    whole = page.chart("#timeline canvas", "data.datasets[0].data.length")
    assert whole >= 40
    ActionChains(chromium).drag_and_drop_by_offset(page.all("#timeline canvas")[0], 100, 0).perform()
    assert page.chart("#timeline canvas", "data.datasets[0].data.length") < whole / 2
    page.click("#timeline button", "Show all")
    assert page.chart("#timeline canvas", "data.datasets[0].data.length") == whole
