"""Opening the HTML page in Chromium, and using it as a person does."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

ROW = 19  # the height of a row of the flame graph
LANE = 24  # and of a lane of the timeline


@contextlib.contextmanager
def chromium():
    executable = shutil.which("chromium")
    assert executable, "chromium is not installed: run scripts/setup test"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield browser
        browser.close()


class Viewer:
    """One tab. `problems` collects console messages, exceptions and requests for anything else."""

    def __init__(self, page):
        self.page = page
        self.problems = []
        page.set_default_timeout(20_000)
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("request", self._note_request)

    def _note_request(self, request):
        if not request.is_navigation_request():
            self.problems.append(f"request for {request.url}")

    def open(self, url):
        self.page.goto("about:blank")
        self.page.goto(url)
        self.page.wait_for_selector("body[aria-busy=false]")
        return self

    def text(self, selector):
        return " ".join(self.page.inner_text(selector).split())

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_inner_texts()]

    def press(self, *keys):
        """Returns the status line, which describes the box that the keyboard is on."""
        for key in keys:
            self.page.keyboard.press(key)
        return self.text("#status")

    def point(self, canvas, across, down):
        """Moves the mouse to a fraction of a canvas's width, and so many pixels down it."""
        box = self.page.locator(canvas).bounding_box()
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down)

    def hover(self, across, depth):
        """The tooltip of a box in the flame graph, whose row 0 is "all"."""
        self.point("#flame-canvas", across, (depth + 0.5) * ROW)
        return self.text("#tooltip") if self.page.is_visible("#tooltip") else None

    def click(self, across, depth):
        self.point("#flame-canvas", across, (depth + 0.5) * ROW)
        self.page.mouse.down()
        self.page.mouse.up()

    def drag(self, start, end, lane=0):
        self.point("#track-canvas", start, (lane + 0.5) * LANE)
        self.page.mouse.down()
        self.point("#track-canvas", end, (lane + 0.5) * LANE)
        self.page.mouse.up()

    def pixel(self, canvas, across, down):
        # From a copy, because Chromium warns of repeated reads from one canvas.
        script = """(canvas, [across, down]) => {
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            return [...copy.getImageData(across * canvas.width, down, 1, 1).data];
        }"""
        return tuple(self.page.locator(canvas).evaluate(script, [across, down]))

    def box_colour(self, across, depth):
        return self.pixel("#flame-canvas", across, depth * ROW + 2)

    def colour(self, name):
        """One of the theme's, as pixel() gives it."""
        script = "name => getComputedStyle(document.body).getPropertyValue(name)"
        return (*bytes.fromhex(self.page.evaluate(script, f"--{name}")[1:]), 255)
