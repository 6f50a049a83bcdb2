"""The page as a person meets it: a real command, and headless Chromium at a laptop's size."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services import missing

LAPTOP = {"width": 1366, "height": 768}
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def serving(*words):
    """Run `wildtally WORDS --no-browser`, which is killed at the end. It gets its `link`."""
    start = "from wildtally.cli.main import main; main()"
    command = [sys.executable, "-c", start, *map(str, words), "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (found := re.search(r"http://\S+", said)):
                said += (line := server.stderr.readline())
                assert line, said
            server.link = found[0]
            yield server
        finally:
            server.kill()
            said = server.stderr.read()
            print(said, end="", file=sys.stderr)
        assert "Traceback" not in said


@contextmanager
def chromium():
    """It can reach loopback alone."""
    if not (program := shutil.which("chromium")):
        missing("no chromium on the PATH")
    options = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=options)


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched


class Person:
    """At one tab. Places are in the image's pixels."""

    def __init__(self, browser, link, **options):
        self.page = browser.new_page(viewport=LAPTOP, **options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.requests, self.received, self.errors = [], [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("websocket", lambda socket: socket.on("framereceived", self._receive))
        self.viewer = self.page.locator(".viewer")
        self.go_to(link)

    def go_to(self, link):
        self.page.goto(link)
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def settle(self):
        """Until an image is there with its points, or else the figures."""
        self.page.locator(".viewer[data-ready=true], .summary .headline:visible").first.wait_for()

    @property
    def image(self):
        return self.page.locator(".heading .name").inner_text()

    @property
    def view(self):
        return list(map(float, self.viewer.get_attribute("data-view").split(",")))

    def sees(self, text, within="body"):
        expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def sees_counts(self, *counts):
        """Of the image's points, by class."""
        expect(self.page.locator(".class .count")).to_have_text([f"{n:,}" for n in counts])

    def point_at(self, x, y):
        left, top, right, bottom = self.view
        box = self.viewer.bounding_box()
        across, down = (x - left) / (right - left), (y - top) / (bottom - top)
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])

    def click(self, x, y):
        self.point_at(x, y)
        self.page.mouse.down()
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def turn(self, key="Enter"):
        """Press a key that leads to another image, or to the figures."""
        before = self.viewer.get_attribute("data-showing")
        self.press(key)
        expect(self.viewer).not_to_have_attribute("data-showing", before)
        self.settle()

    def _receive(self, frame):
        self.received.append(frame)
