"""Working the editor as a user does, in Chromium. The tests and the benchmark share it."""

import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

PATIENCE_MS = 120_000
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
Point = tuple[float, float]  # x and y on the scan

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        yield browser
        browser.close()


@contextmanager
def editor_process(path: object, *options: object, port: int = 0) -> Iterator[tuple[subprocess.Popen, str]]:
    """`muraldata edit`, and the link that it prints. It is stopped by Ctrl-C."""
    words = [sys.executable, "-m", "muraldata", "edit", path, "--no-browser", "--port", port, *options]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as process:
        try:
            first_line = process.stderr.readline()
            link = re.search(r"http://\S+", first_line)
            assert link, first_line + process.stderr.read()
            yield process, link[0]
        finally:
            process.send_signal(signal.SIGINT)
            try:
                print(process.communicate(timeout=PATIENCE_MS / 1000)[1], file=sys.stderr, end="")
            finally:
                process.kill()


class Editor:
    """One tab."""

    def __init__(self, page: Page, link: str) -> None:
        self.page = page
        self.errors: list[object] = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(link)

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).click()

    def type_keys(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def on_screen(self, points: Sequence[Point]) -> list[Point]:
        return self.page.evaluate(
            """async (points) => {
                const { camera } = await import("./stage.js");
                await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
                const { left, top } = camera.canvas.getBoundingClientRect();
                const { corner, zoom } = camera;
                return points.map(([x, y]) => [left + corner.x + x * zoom, top + corner.y + y * zoom]);
            }""",
            list(map(list, points)),
        )

    def stroke(self, *points: Point) -> None:
        first, *rest = self.on_screen(points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in rest:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def look_at(self, point: Point, zoom: float) -> None:
        self.page.evaluate(
            """async ([[x, y], zoom]) => {
                const { camera } = await import("./stage.js");
                camera.zoomBy(zoom / camera.zoom);
                const { corner, canvas } = camera;
                camera.pan(canvas.clientWidth / 2 - corner.x - x * zoom, canvas.clientHeight / 2 - corner.y - y * zoom);
            }""",
            [list(point), zoom],
        )

    def load(self, path: object) -> None:
        self.page.locator("#file").set_input_files(str(path))

    def settle(self) -> None:
        """Wait until nothing is on its way, and the screen shows all that the server has."""
        self.on_screen([])
        expect(self.page.locator("#picture")).to_have_attribute("aria-busy", "false")

    def wait_until_saved(self) -> None:
        self.settle()
        expect(self.page.locator("#saving")).to_have_text("Saved")
