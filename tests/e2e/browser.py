"""Opens an HTML report in headless Chromium, and uses it as a reader would."""

import shutil
import subprocess

from harness import PROF, need

# It reads a copy, as Chromium warns of a canvas that is read twice.
READ_PIXELS = """const canvas = document.querySelector(`canvas[aria-label="${arguments[0]}"]`);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const {data, width, height} = copy.getImageData(0, 0, canvas.width, canvas.height);
    """


def start_chromium():
    need("chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking", "window-size=1280,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options=options, service=webdriver.chrome.service.Service(shutil.which("chromedriver")))


def write_page(report, *options):
    page = report.with_suffix(".html")
    subprocess.run([PROF, "--import", report, "--html", page, "-f", *options], check=True, capture_output=True)
    return page


class Page:
    """Each method also checks that the page has logged no error."""

    def __init__(self, driver, path, address=""):
        self.driver = driver
        driver.get("about:blank")
        driver.get(f"{path.as_uri()}#{address}")
        assert self.run("return performance.getEntriesByType('resource').length") == 0

    def run(self, script, *arguments):
        answer = self.driver.execute_script(script, *arguments)
        log = self.driver.get_log("browser")
        assert log == [], log
        return answer

    def settle(self):
        """Lets the page handle the events that the last action has queued."""
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText.trim())", selector
        )

    def text(self, selector):
        return " ".join(self.texts(selector))

    def rows(self, selector):
        """Returns the rows of the first table in that element, each as a map from the headings to the texts."""
        script = """return [...document.querySelector(arguments[0] + ' table').rows].map(
            (row) => [...row.cells].map((cell) => cell.textContent.trim()))"""
        headings, *rows = self.run(script, selector)
        return [dict(zip(headings, row, strict=False)) for row in rows]

    def tiles(self):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True))

    def click(self, selector, text):
        script = """const it = [...document.querySelectorAll(arguments[0])].find(
            (each) => each.textContent.includes(arguments[1]));
            it.scrollIntoView({block: 'center'});
            return it"""
        self.run(script, selector, text).click()
        self.settle()

    def choose(self, name, text):
        from selenium.webdriver.support.select import Select

        Select(self.find(f"#choose-{name}")).select_by_visible_text(text)

    def search(self, text):
        self.find("input[type=search]").send_keys(text)

    def back(self):
        self.driver.back()
        self.settle()

    def pointer_at(self, canvas, across, down):
        """Returns actions that begin on a canvas, at these shares of its width and height."""
        from selenium.webdriver import ActionChains

        found = self.find(f"canvas[aria-label='{canvas}']")
        offsets = (across - 0.5) * found.size["width"], (down - 0.5) * found.size["height"]
        return ActionChains(self.driver, duration=0).move_to_element_with_offset(found, *map(int, offsets))

    def chart(self, label, expression):
        return self.run(f"return Chart.getChart(document.querySelector('[aria-label=\"{label}\"]')).{expression}")

    def colours(self, canvas, columns, rows):
        """Returns the red, green and blue near the corner of each cell of a canvas, by row."""
        script = """const [, columns, rows] = arguments;
            const cell = (x, y) => {
              const at = 4 * ((Math.floor(y * height / rows) + 2) * width + Math.floor(x * width / columns) + 2);
              return [...data.slice(at, at + 3)];
            };
            return d3.range(rows).map((y) => d3.range(columns).map((x) => cell(x, y)))"""
        return self.run(READ_PIXELS + script, canvas, columns, rows)

    def ink(self):
        """Returns, for each row of the timeline, its label and the share of it that each strong colour covers."""
        script = """const names = ["compute", "communication", "overlap", "host"];
            const colours = names.map((name) => d3.rgb(COLOURS[name]));
            let top = 0;
            return [...document.querySelectorAll(".labels > *")].map(({innerText, offsetHeight}) => {
              const shares = Object.fromEntries(names.map((name) => [name, 0]));
              for (let i = 4 * (top + 2) * width; i < 4 * (top + offsetHeight - 1) * width; i += 4) {
                const isNear = ({r, g, b}) => Math.hypot(r - data[i], g - data[i + 1], b - data[i + 2]) < 40;
                const name = names[colours.findIndex(isNear)];
                if (name) shares[name] += data[i + 3] / 255 / width / (offsetHeight - 3);
              }
              top += offsetHeight;
              return [innerText, shares];
            })"""
        return self.run(READ_PIXELS + script, "Timeline")

    def ticks(self, action):
        """Returns the times that the timeline's axis writes during the action."""
        self.run("""window.ticks = [];
            const pen = document.querySelector("[aria-label='Time axis']").getContext("2d");
            pen.fillText = (text) => ticks.push(text)""")
        action()
        return [text for text in self.run("return ticks") if text.endswith("s") and not text.startswith("Step")]
