"""The editor in Chromium, worked by mouse, pen and keys."""

import io
import resource
import shutil
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from editor_driver import Editor, chromium, editor_process
from editor_helpers import PLASTER, Client, serving, wall
from helpers import save
from PIL import Image
from playwright.sync_api import expect

from muraldata import paint, read_image
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import read_drawing
from muraldata.masks.read import read_mask

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_tab(browser):
    """Opens tabs of one browser profile. None may raise an error, or ask another server for anything."""
    context = browser.new_context(viewport={"width": 900, "height": 560})
    hosts = set()
    context.on("request", lambda request: hosts.add(urlsplit(request.url.removeprefix("blob:")).hostname))
    tabs = []

    def open_tab(link):
        tabs.append(Editor(context.new_page(), link))
        tabs[-1].page.on("dialog", lambda dialog: dialog.accept())
        tabs[-1].settle()
        return tabs[-1]

    yield open_tab
    context.close()
    assert [tab.errors for tab in tabs] == [[]] * len(tabs) and hosts == {"127.0.0.1"}


def on_screen(tab, height=200, width=300):
    """The picture's pixels in a screenshot at 100 %."""
    tab.page.mouse.move(0, 0)
    tab.look_at((width / 2, height / 2), zoom=1)
    tab.settle()
    left, top = (int(value + 0.5) for value in tab.on_screen([(0, 0)])[0])
    shot = tab.page.screenshot(clip={"x": left, "y": top, "width": width, "height": height})
    return np.array(Image.open(io.BytesIO(shot)).convert("RGB"))


def saved_damage(tab, scan):
    tab.wait_until_saved()
    return read_mask(f"{scan}.layers/damage.png")[0]


def test_marking_drawing_colouring_comparing_and_exporting(tmp_path, new_tab):
    scan = wall(tmp_path / "wall.png", losses=[(60, 60, 8), (200, 120, 25)])
    before = read_image(scan)
    with serving(scan) as link:
        tab = new_tab(link)
        assert "#" not in tab.page.url
        tab.stroke((50, 60), (70, 60))
        tab.type_keys("l")
        tab.stroke((170, 90), (230, 90), (230, 150), (170, 150))
        tab.type_keys("e", "[", "[")
        tab.stroke((60, 60))
        damage = saved_damage(tab, scan)
        assert damage[92:148, 172:228].all() and damage[60, 45] and not damage[60, 60]
        tab.type_keys("Control+z", "Control+z", "Control+Shift+z")
        damage = saved_damage(tab, scan)
        assert damage[60, 60] and damage[120, 200]

        tab.press("Lines")
        tab.stroke((200.5, 80))
        tab.page.keyboard.down("Shift")
        tab.stroke((200.5, 160))
        tab.page.keyboard.up("Shift")
        tab.type_keys("i")
        tab.stroke((20.5, 20.5))
        tab.stroke((185, 120))
        tab.wait_until_saved()
        assert read_drawing(f"{scan}.layers/lines.png")[90:150, 200].all()
        assert Image.open(f"{scan}.layers/hints.png").getpixel((185, 120)) == (*before[20, 20], 255)

        tab.press("Damage")
        after = on_screen(tab)
        assert np.array_equal(after[~damage], before[~damage])
        assert not (after[damage] == PLASTER).all(axis=1).any()
        tab.page.keyboard.down("\\")
        assert np.array_equal(on_screen(tab), before)
        tab.page.keyboard.up("\\")
        tab.press("Split")
        assert np.array_equal(on_screen(tab)[:, np.r_[:120, 170:300]], np.hstack([before[:, :120], after[:, 170:]]))
        tab.type_keys("y", "q")
        assert np.array_equal((on_screen(tab) != after).any(axis=2), damage)

        tab.press("Export")
        expect(tab.page.locator("#command")).to_contain_text("muraldata restore")
        with tab.page.expect_download() as download:
            tab.press("Download result")
        assert np.array_equal(read_image(download.value.path()), after)


def test_a_pen_presses_lightly_and_the_wheel_and_space_move_the_view(tmp_path, new_tab):
    scan = wall(tmp_path / "wall.png")
    with serving(scan) as link:
        tab = new_tab(link)
        session = tab.page.context.new_cdp_session(tab.page)
        start, end = tab.on_screen([(50, 100), (250, 100)])
        for kind, (x, y), force in [("mousePressed", start, 0.15), ("mouseMoved", end, 0.6), ("mouseReleased", end, 0)]:
            event = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1, "force": force}
            session.send("Input.dispatchMouseEvent", event | {"pointerType": "pen"})
        damage = saved_damage(tab, scan)
        assert damage[:, 50].sum() == pytest.approx(7, abs=1) and damage[:, 250].sum() == pytest.approx(22, abs=1)

        tab.page.mouse.move(*start)
        tab.page.mouse.wheel(0, -200)
        fixed, moved = tab.on_screen([(50, 100), (250, 100)])
        assert fixed == pytest.approx(start, abs=1) and moved[0] > end[0] + 50
        tab.page.keyboard.down(" ")
        tab.stroke((50, 100), (80, 100))
        assert tab.on_screen([(50, 100)])[0][0] > start[0] + 50
        assert np.array_equal(saved_damage(tab, scan), damage)


def test_found_damage_is_filled_only_once_it_is_accepted(tmp_path, new_tab):
    scan = wall(tmp_path / "wall.png", losses=[(60, 60, 12), (200, 120, 12)])
    with serving(scan) as link:
        tab = new_tab(link)
        tab.press("Find")
        tab.stroke((54, 60), (66, 60))
        expect(tab.page.locator("#advice")).to_contain_text("Now choose Sound")
        tab.press("Sound")
        tab.stroke((10, 20), (290, 20), (290, 185), (10, 100), (250, 70))
        expect(tab.page.locator("#accept")).to_be_enabled()
        tab.page.locator("#rim").fill("6")
        tab.settle()
        assert np.array_equal(Client(link).shown(), read_image(scan))
        tab.type_keys("Enter")
        damage = saved_damage(tab, scan)
        assert damage[106:134, 186:214].all() and damage.mean() < 0.15


def test_a_tracing_is_placed_by_two_pairs_of_points_and_refined(tmp_path, new_tab):
    picture, outlines = paint(3, 200, 300)
    scan = save(tmp_path / "wall.png", picture)
    turn = cv2.getRotationMatrix2D((0, 0), 8, 1.5) + np.array([[0, 0, 20], [0, 0, 120]])
    tracing = save(tmp_path / "tracing.png", 255 - cv2.warpAffine(outlines * np.uint8(255), turn, (520, 520)))
    with serving(scan) as link:
        tab = new_tab(link)
        tab.press("Lines")
        tab.load(tracing)
        expect(tab.page.locator("#advice")).to_contain_text("Click a spot on the tracing")
        pane = tab.page.locator("#tracing").bounding_box()
        zoom = (min(pane["width"], pane["height"]) - 40) / 520
        for point in [(40, 40), (260, 170)]:
            x, y = (turn @ (*point, 1) - 260) * zoom
            tab.page.mouse.click(pane["x"] + pane["width"] / 2 + x, pane["y"] + pane["height"] / 2 + y)
            tab.stroke((point[0] + 4, point[1] - 3))  # a careless click
        tab.press("Replace")
        expect(tab.page.locator("#tracing")).to_be_hidden()
        tab.wait_until_saved()
    placed = read_drawing(f"{scan}.layers/lines.png")
    assert dilate(outlines, 1)[placed].mean() > 0.9 and dilate(placed, 1)[outlines].mean() > 0.9


def test_stepping_through_a_folder_whose_names_look_like_markup(tmp_path, new_tab):
    name = "<img src=x onerror=alert(1)> 壁.png"
    wall(tmp_path / "scans" / name)
    wall(tmp_path / "scans/z.png", 120, 160)
    with serving(tmp_path / "scans") as link:
        tab = new_tab(link)
        tab.stroke((100, 100))
        tab.type_keys("PageDown")
        expect(tab.page.locator("#activity")).to_have_text("160 × 120 px")  # noqa: RUF001
        expect(tab.page.locator("option")).to_have_text([f"{name} ✓", "z.png"])
    assert read_mask(tmp_path / "scans.layers/damage" / f"{name}.png")[0][100, 100]


def test_a_reload_and_a_second_tab_lose_no_stroke(tmp_path, new_tab):
    scan = wall(tmp_path / "wall.png")
    with serving(scan) as link:
        first = new_tab(link)
        first.page.route("**/strokes", lambda route: route.abort())
        first.stroke((50, 50))
        expect(first.page.locator("#saving")).to_have_text("Saving…")
        first.page.goto("about:blank")
        first.page.unroute("**/strokes")
        first.page.goto(link)
        expect(first.page.locator("#notices")).to_contain_text("Recovered 1 stroke")

        second = new_tab(link)
        second.stroke((150, 50))
        first.stroke((250, 50))
        second.wait_until_saved()
        assert saved_damage(first, scan)[50, [50, 150, 250]].all()
        assert np.array_equal(on_screen(first), on_screen(second))


def test_a_full_disk_and_a_killed_server_say_so_and_lose_no_stroke(tmp_path, new_tab):
    scan = wall(tmp_path / "wall.png")
    no_limit = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)
    no_room = (0, resource.RLIM_INFINITY)
    with editor_process(scan, "--jobs", 1) as (server, link):
        tab = new_tab(link)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, no_room)
        tab.stroke((30, 50))
        expect(tab.page.get_by_role("alert")).to_contain_text("not saved")
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, no_limit)
        expect(tab.page.locator("#saving")).to_have_text("Saved")
        assert read_mask(f"{scan}.layers/damage.png")[0][50, 30]

        Client(link).stroke("damage", [(90, 50)])  # in the journal alone, if the disk is full by the next pause
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, no_room)
        tab.stroke((150, 50))  # in the server's memory and in the browser
        expect(tab.page.locator("#saving")).to_have_text("Not saved")
        tab.page.evaluate("""async () => {
            const { state } = await import("./state.js");
            while (state.unsentStrokes) await new Promise(requestAnimationFrame);
        }""")  # the client's stroke alone could have caused that text
        server.kill()
        tab.stroke((210, 50))  # in the browser alone
        expect(tab.page.get_by_role("alert")).to_contain_text("Not saved yet: 1 stroke")
        tab.page.close()

    with editor_process(scan, "--jobs", 1, port=urlsplit(link).port) as (server, new_link):
        assert new_link != link
        tab = new_tab(new_link)
        Client(new_link).stroke("damage", [(270, 50)])
    assert server.returncode == 0
    assert read_mask(f"{scan}.layers/damage.png")[0][50, 30::60].all()
    assert not list((tmp_path / "wall.png.layers/.journal").iterdir())
