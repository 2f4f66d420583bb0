"""The report page, in Chromium. Pages are local files, and every test checks that they asked for nothing else."""

import json
import shutil

import pytest
from hostile import NAMES, hostile_model
from onnx.helper import make_node
from runner import ROOT, make_model
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from training import segmenter

import lowtide as package
from lowtide import _report
from lowtide.sizes import format_bytes

LAYERS = "main > section:last-of-type"
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-background-networking"]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, width=1200, scheme="light", scripts=True):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.driver.get(path.as_uri())

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait(self, expression):
        return WebDriverWait(self.driver, 60, 0.05).until(lambda _: self.value(expression))

    def all(self, selector, expression="each.textContent"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => {expression})")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def column(self, number):
        return self.all(f"{LAYERS} tbody td:nth-child({number})")

    def sort_by(self, label):
        self.find(LAYERS).find_element(By.XPATH, f".//th/button[.='{label}']").click()

    def wait_for_charts(self):
        self.wait("document.querySelector('.peak')")

    def requests(self):
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        return [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]


@pytest.fixture(scope="module")
def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert binary and driver, "run tools/provide browser"
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (*FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield Browser(started)


@pytest.fixture
def browser(chromium, tmp_path):
    chromium.driver.get("about:blank")
    chromium.requests()
    yield chromium
    assert chromium.driver.get_log("browser") == []
    pages = {path.as_uri() for path in tmp_path.glob("*.html")}
    assert {url for url in chromium.requests() if url != "data:,"} <= pages


def page_of(lowtide, model, *options):
    """The page's path, and the same plan's JSON."""
    path = lowtide.folder / "page.html"
    return path, lowtide.call("plan", lowtide.save(model), "--html", path, "--json", *options).report


def test_the_chart_shows_the_plan(lowtide, browser):
    path, report = page_of(lowtide, segmenter(64, 32), "--train", "--budget", "16M")
    browser.open(path)
    browser.wait_for_charts()
    planned = format_bytes(report["planned_bytes"])
    assert {f"peak {planned}", "budget 16.0 MiB"} <= set(browser.all("svg text"))
    assert {"weights", "gradients", "optimiser state", "saved activations"} <= set(browser.all(".legend > div"))
    boxes = browser.all(".area", "[each.getBBox().y, each.getBBox().y + each.getBBox().height]")
    top, base = min(box[0] for box in boxes), max(box[1] for box in boxes)
    budget = browser.value("document.querySelector('.budget').y1.baseVal.value")
    assert (base - top) / (base - budget) == pytest.approx(report["planned_bytes"] / report["budget_bytes"], abs=0.005)
    assert browser.all(".peak", "each.getBBox().y + each.getBBox().height") == [pytest.approx(top, abs=0.2)]
    assert len(browser.all("circle")) == len(report["tradeoffs"])
    webdriver.ActionChains(browser.driver, duration=0).move_to_element(browser.find(".peak")).perform()
    assert f"stage {report['peak_stage'] + 1} of" in browser.find(".tip").text
    assert planned in browser.find(".tip").text


def test_the_table_sorts_by_value(lowtide, browser):
    path, report = page_of(lowtide, ROOT / "examples/video3d.onnx")
    layers = [layer for layer in report["layers"] if layer["output_bytes"]]

    def names(key=lambda _: 0):
        return [layer["name"] for layer in sorted(layers, key=key)]

    browser.open(path)
    assert browser.column(1) == names()
    for expected in (names(lambda x: -x["output_bytes"]), names(lambda x: x["output_bytes"]), names()):
        browser.sort_by("output")
        assert browser.column(1) == expected
    browser.sort_by("type")
    assert browser.column(1) == names(lambda x: x["type"])
    assert browser.all("th[aria-sort=ascending]") == ["type"]


def test_names_stay_text(lowtide, browser, tmp_path):
    path, _ = page_of(lowtide, hostile_model(tmp_path))
    for width in (1200, 340):
        browser.open(path, width)
        browser.wait_for_charts()
        assert browser.value("[window.broken, document.images.length, document.scripts.length]") == [None, 0, 2]
        assert browser.value("document.documentElement.scrollWidth") <= width
    shown = browser.column(1)
    assert shown[:4] == NAMES[:4]
    assert shown[4:7] == ["\ufffd[2J" + "\ufffd" * 6, "\ufffd" * 3, "\ufffd\u2067שכבה\u2069 12 \u2067طبقة\u2069"]
    assert (len(shown), max(map(len, shown))) == (len(NAMES), 60)
    assert browser.driver.title.startswith("<i>model&\ufffd.onnx")
    browser.open(path, scripts=False)
    assert "planned peak" in browser.find("pre").text
    assert NAMES[2] in browser.find("pre").text


def test_ten_thousand_layers(lowtide, browser):
    nodes = [make_node("Transpose", [f"t{i}"], [f"t{i + 1}"], f"layer {i}") for i in range(10_000)]
    path, _ = page_of(lowtide, make_model(nodes, {"t0": (8, 8)}, ["t10000"]))
    browser.open(path)
    first = len(browser.column(1))
    assert 100 < first < 1000
    browser.value(f"document.querySelector('{LAYERS} .scroll').scrollTop = 1e6")
    browser.wait(f"document.querySelector('{LAYERS} tbody').rows.length > {first}")
    browser.sort_by("layer")
    browser.sort_by("layer")
    assert browser.column(1)[:2] == ["layer 9999", "layer 9998"]
    browser.find("input").send_keys("R 500")
    assert browser.column(1) == [f"layer {i}" for i in (*range(5009, 4999, -1), 500)]


class Spike(_report.Report):
    """One moment in 50,000 is the peak."""

    def _document(self):
        moments = [_report.Moment("op", [100, 900 * (i == 31_337)], "forward") for i in range(50_000)]
        kinds = [_report.Figure("weights", 100), _report.Figure("temporaries", 900)]
        return _report.Document("spike", kinds=kinds, timeline=_report.Timeline(moments, 31_337, budget=10**9))

    def to_dict(self):
        return {}


def test_a_brief_peak_is_drawn(browser, tmp_path):
    Spike().save(tmp_path / "page.html")
    browser.open(tmp_path / "page.html", 400)
    browser.wait_for_charts()
    level, spike = browser.all(".area", "each.getBBox().y")
    base = browser.all(".area", "each.getBBox().y + each.getBBox().height")[0]
    assert (base - spike) / (base - level) == pytest.approx(10, rel=0.01)
    assert "budget 954 MiB, off the scale" in browser.all("svg text")


def test_a_narrow_page_keeps_its_labels_and_rounds_as_the_text_does(browser, tmp_path):
    class Steps(Spike):
        def _document(self):
            moments = [_report.Moment("op", [12544], f"step {step}: forward") for step in range(4)]
            return _report.Document(
                "tie", kinds=[_report.Figure("weights", 12544)], timeline=_report.Timeline(moments, 0)
            )

    Steps().save(tmp_path / "page.html")
    browser.open(tmp_path / "page.html", 400)
    browser.wait_for_charts()
    labels = browser.all("svg text")
    assert labels.count("forward") == 4 and "peak 12.2 KiB" in labels and "12.2 KiB" in str(Steps())


def brightness(browser, expression):
    return int(browser.value(expression).split(",")[1])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_light_and_dark(lowtide, browser, scheme):
    browser.open(page_of(lowtide, segmenter(8), "--train")[0], scheme=scheme)
    ink, paper = (brightness(browser, f"getComputedStyle(document.body).{key}") for key in ("color", "backgroundColor"))
    assert (ink - paper if scheme == "dark" else paper - ink) > 180


def test_several_reports_in_a_dark_notebook(browser, tmp_path):
    plans = [package.Session(model).plan() for model in (hostile_model(tmp_path), ROOT / "examples/video3d.onnx")]
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8><body style='color:#eee'><h1>Mine</h1>")
    browser.open(notebook)
    size = browser.all("h1", "getComputedStyle(each).fontSize")
    for plan in plans:  # as a notebook adds an output
        browser.driver.execute_script("document.body.insertAdjacentHTML('beforeend', arguments[0])", plan._repr_html_())
    assert browser.all("h1", "getComputedStyle(each).fontSize") == size
    for index, plan in enumerate(plans):
        browser.driver.switch_to.frame(index)
        browser.value("frameElement.scrollIntoView()")
        browser.wait_for_charts()
        assert f"peak {format_bytes(plan.planned_bytes)}" in browser.all("svg text")
        browser.wait("Math.abs(innerHeight - document.querySelector('main').offsetHeight) < 5")
        assert brightness(browser, "getComputedStyle(document.body).backgroundColor") < 50
        browser.driver.switch_to.default_content()
    assert browser.value("window.broken") is None
