"""What the editor's own server refuses."""

import pytest
from editor_helpers import editing, wall

from muraldata.editor.server import listen


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    wall(folder / "neighbour.png")
    with editing(wall(folder / "wall.png")) as client:
        yield client


def test_it_listens_on_loopback_alone():
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9999", "Origin": "http://localhost:9999"}, 200),  # through a tunnel
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer secreT"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Host": "example.invalid"}, 403),
        ({"Host": "localhost.example.invalid"}, 403),
        ({"Origin": "http://example.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_request_needs_the_token_and_our_host_and_origin(client, headers, status):
    assert client.send(f"/api/pictures/{client.picture}/scan/0/0/0", headers=headers)[0] == status
    assert client.send(f"/api/pictures/{client.picture}/undo", {}, headers)[0] == status


@pytest.mark.parametrize(
    "path",
    [
        "/wall.png",
        "/../server.py",
        "/..%2fserver.py",
        "/docs",
        "/openapi.json",
        "/api/pictures/neighbour.png/scan/0/0/0",
        "/api/pictures/{}/scan/0/1/0",
        "/api/pictures/{}/scan/0/-1/0",
        "/api/pictures/{}/layers/9999999999/0/0",
        "/api/pictures/{}/exported/result",
    ],
)
def test_it_serves_only_what_was_opened(client, path):
    assert client.send(path.format(client.picture))[0] == 404


def test_the_page_may_load_nothing_from_elsewhere(client):
    status, _, headers = client.send("/", headers={"Authorization": ""})
    assert status == 200 and headers["Content-Security-Policy"].startswith("default-src 'self';")


@pytest.mark.parametrize(
    "change",
    [
        {"points": []},
        {"points": [(1, 1, 1)] * 20_001},
        {"points": [(1, 1, 1e5)]},
        {"points": [(1e30, 1, 5)]},
        {"points": [(float("nan"), 1, 5)]},
        {"paint": "scan"},
        {"colour": (256, 0, 0)},
    ],
)
def test_a_stroke_past_the_limits_is_refused(client, change):
    client.post("strokes", {"id": "a", "paint": "damage", "points": [(1, 1, 5)]} | change, status=422)
    assert not client.state()["document"]["canUndo"]


@pytest.mark.parametrize(
    ("action", "headers", "status"),
    [
        ("strokes", {"Content-Length": "2000001"}, 413),
        ("load?layer=damage&name=a", {"Content-Length": "500000001"}, 413),
        ("strokes", {"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_an_unbounded_request_is_refused_unread(client, action, headers, status):
    assert client.send(f"/api/pictures/{client.picture}/{action}", b"", headers)[0] == status
