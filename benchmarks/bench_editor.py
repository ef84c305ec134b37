"""The editor as a user waits for it in Chromium: python benchmarks/bench_editor.py [SIDE_PX]...

Targets on two cores: a fill in 0.3 s and a proposal in 1 s at any size; 100 MP on the screen in 5 s, and under 4 GB.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyvips
from editor_driver import Editor, Point, chromium, editor_process
from measuring import Cost, fresh, row
from playwright.sync_api import Browser, expect

import muraldata

PAINTING_PX = 1000
SIDES_PX = (1000, 10_000)
LOSS_COLOUR = (0, 255, 0)
LOSS_LENGTH_PX, LOSS_WIDTH_PX = 60, 12
LOSSES = [(x, y) for y in (300, 500, 700) for x in (150, 380, 610, 840)]
STROKES = 8  # the other losses are for dabs
VIEWPORT = {"width": 1440, "height": 900}

# Milliseconds from lifting the pointer until the page has drawn a frame in which the loss is filled.
TIME_THE_FILL = """async ([x, y]) => {
    const { stageEvents, camera, tiles } = await import("./stage.js");
    const place = { level: 0, row: Math.floor(y / 256), column: Math.floor(x / 256) };
    const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const isFilled = () => {
        const sprites = tiles.spritesAt("layers", place);
        if (!sprites?.has("after")) return false;
        pixel.drawImage(sprites.get("after"), -(x % 256), -(y % 256));
        return pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join() !== "0,255,0";
    };
    window.measured = new Promise((resolve) => camera.canvas.addEventListener("pointerup", (lifted) => {
        const done = new AbortController();
        stageEvents.addEventListener("frame", () => {
            if (!isFilled()) return;
            resolve(performance.now() - lifted.timeStamp);
            done.abort();
        }, { signal: done.signal });
    }, { once: true }));
}"""
# The same, until the proposal has come and all the tiles in view show it.
TIME_THE_PROPOSAL = """async () => {
    const { stageEvents, camera, tiles } = await import("./stage.js");
    const { state } = await import("./state.js");
    window.measured = new Promise((resolve) => camera.canvas.addEventListener("pointerup", (lifted) => {
        stageEvents.addEventListener("frame", () => {
            const isShown = !state.isFinding && state.document.proposal && tiles.areCurrent;
            if (isShown) resolve(performance.now() - lifted.timeStamp);
        });
    }, { once: true }));
}"""


def _write_scan(path: Path, picture: np.ndarray, side: int) -> None:
    """The picture's corner, repeated as often as `side` needs. The large scan has 16 bits."""
    painting = picture[:PAINTING_PX, :PAINTING_PX].copy()
    for x, y in LOSSES:
        rows = slice(y - LOSS_WIDTH_PX // 2, y + LOSS_WIDTH_PX // 2)
        painting[rows, x - LOSS_LENGTH_PX // 2 : x + LOSS_LENGTH_PX // 2] = LOSS_COLOUR
    if side > PAINTING_PX:
        image = pyvips.Image.new_from_array(painting * np.uint16(257), interpretation="rgb16")
    else:
        image = pyvips.Image.new_from_array(painting, interpretation="srgb")
    image.replicate(side // PAINTING_PX, side // PAINTING_PX).write_to_file(path)


def _along(loss: Point, length_px: int) -> list[Point]:
    x, y = loss
    return [(x + step, y) for step in np.linspace(-length_px / 2, length_px / 2, 6).tolist()]


def _timed_stroke(tab: Editor, points: list[Point], script: str, argument: object = None) -> float:
    tab.page.evaluate(script, argument)
    tab.stroke(*points)
    seconds = tab.page.evaluate("window.measured") / 1000
    tab.settle()
    return seconds


def _peak_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])


def _measure(browser: Browser, scan: Path, side: int, device: str) -> None:
    size = f"{side**2 // 10**6} MP, {16 if side > PAINTING_PX else 8} bits"
    page = browser.new_page(viewport=VIEWPORT)
    started = time.perf_counter()
    with editor_process(scan, "--device", device) as (server, link), page:
        tab = Editor(page, link)
        page.evaluate("""async () => {
            const { tiles } = await import("./stage.js");
            while (!tiles.hasScan) await new Promise(requestAnimationFrame);
        }""")
        row("`edit`: from the command to the scan on the screen", size, Cost(time.perf_counter() - started))

        expect(page.locator("#activity")).to_contain_text("px")  # the model is loaded
        tab.look_at((PAINTING_PX / 2, PAINTING_PX / 2), zoom=1)
        tab.settle()
        page.locator("#size").fill("45")  # 22 px
        fills = [_timed_stroke(tab, _along(at, LOSS_LENGTH_PX), TIME_THE_FILL, list(at)) for at in LOSSES[:STROKES]]
        row("`edit`: from a stroke to its fill, median", size, Cost(statistics.median(fills)))

        tab.press("Find")
        page.locator("#size").fill("30")  # 8 px
        tab.stroke(*_along(LOSSES[-1], LOSS_LENGTH_PX // 2))
        tab.press("Sound")
        proposals = [_timed_stroke(tab, _along((x, y - 100), 40), TIME_THE_PROPOSAL) for x, y in LOSSES[-5:]]
        row("`edit`: from a dab to its proposal, median", size, Cost(statistics.median(proposals)))

        started = time.perf_counter()
        tab.press("Export")
        expect(page.locator("#export-title")).to_have_text("Exported")
        seconds = time.perf_counter() - started
        row("`edit`: export, and the server's memory throughout", size, Cost(seconds, _peak_bytes(server.pid)))


def time_editor(picture: np.ndarray, work: Path, device: str, sides: tuple[int, ...] = SIDES_PX) -> None:
    with chromium() as browser:
        for side in sides:
            scan = fresh(work / "editor") / "scan.tif"
            scan.parent.mkdir(parents=True)
            _write_scan(scan, picture, side)
            _measure(browser, scan, side, device)


def editor(work: Path, device: str, sides: tuple[int, ...] = SIDES_PX) -> None:
    time_editor(muraldata.paint(0, PAINTING_PX, PAINTING_PX)[0], work, device, sides)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        editor(Path(temporary), "cpu", tuple(map(int, sys.argv[1:])) or SIDES_PX)
