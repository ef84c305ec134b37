"""An editor in this process, and a client that asks it what the page does."""

import http.client
import io
import json
import threading
import uuid
from contextlib import closing, contextmanager
from urllib.parse import urlencode, urlsplit

import numpy as np
from helpers import save
from PIL import Image

from muraldata import paint
from muraldata.editor.library import find_pictures
from muraldata.editor.server import Server, listen
from muraldata.editor.settings import EditSettings
from muraldata.editor.workspace import Workspace

TILE_PX = 256
PLASTER = (250, 250, 250)


def wall(path, height=200, width=300, losses=(), seed=3):
    """A synthetic painting with white squares on it, each given as x, y and half its side."""
    pixels = paint(seed, height, width)[0]
    for x, y, half in losses:
        pixels[y - half : y + half, x - half : x + half] = PLASTER
    return save(path, pixels)


@contextmanager
def serving(path, layers=None, **options):
    """The link of a running editor."""
    workspace = Workspace(find_pictures(path, layers), EditSettings(jobs=1, **options))
    with listen(0) as listener, closing(workspace):
        started = threading.Event()
        workspace.open_first()
        server = Server(workspace, "secret", started.set)
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/#secret"
        thread = threading.Thread(target=server.run_until_stopped, args=(listener,))
        thread.start()
        try:
            assert started.wait(60)
            yield link
        finally:
            server.should_exit = True
            thread.join()


class Client:
    def __init__(self, link):
        self.link = urlsplit(link)
        self.picture = self.state()["picture"]

    def send(self, path, body=None, headers=()):
        """The status, the content and the headers."""
        headers = {"Authorization": f"Bearer {self.link.fragment}", **dict(headers)}
        if isinstance(body, dict):
            body = json.dumps(body)
            headers["Content-Type"] = "application/json"
        with closing(http.client.HTTPConnection(self.link.hostname, self.link.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def post(self, action, body=None, status=200):
        answered, content, _ = self.send(f"/api/pictures/{self.picture}/{action}", body or {})
        assert answered == status, content
        return json.loads(content)

    def state(self, since=0):
        return json.loads(self.send(f"/api/state?since={since}")[1])

    def pictures(self):
        return {picture["name"]: picture["id"] for picture in json.loads(self.send("/api/pictures")[1])}

    def open(self, name, status=200):
        self.picture = self.pictures()[name]
        return self.post("open", status=status)

    def stroke(self, paint, points, size=20, **options):
        points = [(float(x), float(y), size) for x, y in points]
        return self.post("strokes", {"id": uuid.uuid4().hex, "paint": paint, "points": points, **options})

    def find(self):
        return self.post("find", {"left": 0, "top": 0, "right": 1e5, "bottom": 1e5})

    def load(self, layer, path, status=200):
        return self.post(f"load?{urlencode({'layer': layer, 'name': path.name})}", path.read_bytes(), status)

    def wait_until(self, holds):
        state = self.state()
        for _ in range(5000):
            if holds(state):
                return state
            later = self.state(state["revision"])
            assert later["revision"] > state["revision"], f"nothing more happens after {state}"
            state = later
        raise AssertionError("it never settles")

    def settle(self):
        self.wait_until(lambda state: state["document"]["modelReady"] and not state["document"]["toFill"])

    def tile(self, kind, level, row, column):
        status, content, headers = self.send(f"/api/pictures/{self.picture}/{kind}/{level}/{row}/{column}")
        assert status == 200, content
        if not content:
            return {}
        names = headers["X-Sprites"].split(",")
        sprites = np.array(Image.open(io.BytesIO(content)).convert("RGBA"))
        return dict(zip(names, np.split(sprites, len(names)), strict=True))

    def shown(self, sprite="after", level=0):
        """The restored picture as the page gets it (H x W x 3), or where another sprite is (H x W bool)."""
        document = self.state()["document"]
        height, width = (-(-document[side] // 2**level) for side in ("height", "width"))
        tiles = np.zeros((-(-height // TILE_PX), -(-width // TILE_PX), TILE_PX, TILE_PX, 4), np.uint8)
        for place in np.ndindex(tiles.shape[:2]):
            below = self.tile("scan", level, *place)["scan"] if sprite == "after" else 0
            tiles[place] = self.tile("layers", level, *place).get(sprite, below)
        pixels = np.vstack([np.hstack(row) for row in tiles])[:height, :width]
        return pixels[..., :3] if sprite == "after" else pixels[..., 3] > 0


@contextmanager
def editing(path, **options):
    with serving(path, **options) as link:
        yield Client(link)
