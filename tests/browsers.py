"""Chromium and Firefox behind one small interface, driven as a reader would."""

import base64
import shutil

import pypdfium2
import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.ui import Select, WebDriverWait

PROGRAMS = {"chromium": ["chromium", "chromedriver"], "firefox": ["firefox-esr", "geckodriver"]}
WATCH = """window.faults = [];
for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
    addEventListener(kind, (event) => faults.push(`${kind} ${event.message ?? event.reason}`));"""


def _started(name, downloads):
    program, driver = map(shutil.which, PROGRAMS[name])
    if not (program and driver):
        pytest.skip(f"{' and '.join(PROGRAMS[name])} are not on PATH")
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.arguments.extend(["--headless", "--no-sandbox", "--disable-dev-shm-usage"])
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        return webdriver.Chrome(options, webdriver.ChromeService(driver))
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    options.set_preference("pdfjs.disabled", True)
    options.set_preference("dom.w3c_touch_events.enabled", 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


class Browser:
    def __init__(self, name, downloads):
        self.name, self.downloads, self.driver = name, downloads, _started(name, downloads)
        self.run = self.driver.execute_script
        self.driver.set_window_size(1400, 1200)

    def open(self, page):
        self.driver.get("about:blank")
        self.driver.get(page.as_uri())
        self.run(WATCH)

    def wait(self, condition):
        return WebDriverWait(self.driver, 20, 0.05).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)"
        return self.run(script, selector)

    def click(self, selector, text=""):
        found = self.driver.find_elements("css selector", selector)
        found[[text in own for own in self.texts(selector)].index(True)].click()
        self.settle()

    def settle(self):
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def go(self, view):
        self.run("location.hash = arguments[0]", view)
        self.wait(lambda: self.find(".view.shown").get_attribute("id") == view)
        self.settle()

    def choose(self, selector, label):
        Select(self.find(selector)).select_by_visible_text(label)
        self.settle()

    def download(self, selector, text=""):
        for earlier in self.downloads.iterdir():
            earlier.unlink()
        self.click(selector, text)

        def finished():
            files = list(self.downloads.iterdir())
            is_whole = len(files) == 1 and files[0].suffix in (".pdf", ".tsv", ".svg")
            return is_whole and files[0].stat().st_size and files[0]

        return self.wait(finished)

    def trace(self, selector, *paths, kind="mouse"):
        """Press, move and lift a pointer per path. Places are shares of the element's size."""
        element = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        box = self.run("return arguments[0].getBoundingClientRect().toJSON()", element)
        actions = ActionBuilder(self.driver, mouse=PointerInput(kind, f"{kind}0"))
        for number, path in enumerate(paths):
            pointer = (
                actions.add_pointer_input(kind, f"{kind}{number}")
                if number
                else actions.pointer_inputs[0]
            )
            for step, (x, y) in enumerate(path):
                place = box["x"] + x * box["width"], box["y"] + y * box["height"]
                pointer.create_pointer_move(20, *map(int, place), origin="viewport")
                if not step and path[1:]:
                    pointer.create_pointer_down(button=0)
            if path[1:]:
                pointer.create_pointer_up(0)
        actions.perform()
        self.settle()

    def colours(self, selector, *places):
        """Of a canvas, at shares of its size from the top left."""
        script = """const [canvas, places] = arguments, side = canvas.width;
        const pixel = ([x, y]) => canvas.getContext("2d").getImageData(x * side, y * side, 1, 1);
        return places.map((place) => [...pixel(place).data].slice(0, 3));"""
        return self.run(script, self.find(selector), places)

    def printed(self):
        # chromedriver's own command gives up after 10 s, which a busy machine can take.
        if self.name == "chromium":
            pdf = self.driver.execute_cdp_cmd("Page.printToPDF", {})["data"]
        else:
            pdf = self.driver.print_page()
        return pypdfium2.PdfDocument(base64.b64decode(pdf))
