"""What goes out with a result: the list of losses, the sheet, and the mark in its XMP."""

import json
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import pyvips
from helpers import box_mask, cli, save
from PIL import Image

from muraldata import paint, read_image, restore
from muraldata.restoration import losses, sheet

PAINTING = paint(3, 120, 300)[0]
MASK = box_mask(PAINTING.shape, (10, 20, 4, 5), (14, 25, 1, 1), (60, 230, 16, 20))
SOURCE_TYPE = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType"
AI_EDITED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "mask.png", MASK)
    return tmp_path


def losses_of(folder, scan):
    restore(scan, "mask.png", "new.png", lines_mode="none")
    return json.loads((folder / "new.json").read_bytes())["losses"]


def test_the_record_lists_each_loss_with_its_area_and_box(folder):
    first, second = losses_of(folder, save(folder / "scan.tif", PAINTING, dpi=(254, 508)))
    assert first == {"number": 1, "pixels": 320, "mm2": 1.6, "box": {"x": 230, "y": 60, "width": 20, "height": 16}}
    assert second == {"number": 2, "pixels": 21, "mm2": 0.105, "box": {"x": 20, "y": 10, "width": 6, "height": 5}}


def camera_exif():
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x829D] = 5.6  # the f-number
    return exif


@pytest.mark.parametrize(
    ("name", "options", "is_real"),
    [
        ("a.png", {}, False),
        ("a.tif", {}, False),
        ("a.jpg", {}, False),
        ("a.bmp", {}, False),
        ("a.png", {"dpi": (72, 72)}, False),
        ("a.jpg", {"dpi": (300, 300), "exif": camera_exif()}, False),
        ("a.jpg", {"dpi": (300, 300)}, True),
        ("a.bmp", {"dpi": (300, 300)}, True),
    ],
)
def test_a_default_resolution_measures_nothing(folder, name, options, is_real):
    area = losses_of(folder, save(folder / name, PAINTING, **options))[0]["mm2"]
    assert area == (pytest.approx(320 * (25.4 / 300) ** 2, rel=0.001) if is_real else None)


@pytest.mark.parametrize("seed", range(5))
def test_losses_are_whole_however_the_mask_is_cut_into_strips(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    holes = rng.random((70, 90)) < rng.uniform(0.1, 0.5)
    monkeypatch.setattr(losses, "STRIP_PIXELS", 90 * (1 + 3 * seed))
    expected = cv2.connectedComponentsWithStats(holes.view(np.uint8))[2][1:].tolist()
    found = [(loss.box, loss.pixels) for loss in losses.list_losses(holes)]
    assert sorted([x.start, y.start, x.stop - x.start, y.stop - y.start, n] for (y, x), n in found) == sorted(expected)


def test_the_sheet_outlines_the_losses_and_shows_them_close_up(folder):
    white = np.where(MASK[..., None], 255, np.full_like(PAINTING, 90))
    restore(save(folder / "scan.png", white), "mask.png", "new.png", lines_mode="none")
    page = read_image("new.sheet.png")
    outlines = (page == sheet.OUTLINE).all(axis=2)
    boxes = cv2.connectedComponentsWithStats(outlines.view(np.uint8))[2][1:]
    assert len(boxes) == 4
    overview, close_up = sorted(boxes[boxes[:, 2] > 50].tolist(), key=lambda box: box[1])
    assert overview[2:4] == [3 * 20 + 2, 3 * 16 + 2] and close_up[2] > 1.5 * overview[2]
    for (left, top, width, height, _), pitch in ((overview, sheet.OVERVIEW_PX), (close_up, sheet.CLOSE_UP_PX)):
        middle = page[top + height // 2, left + width // 2 :, 0]
        assert middle[0] == 255 and abs(int(middle[pitch + sheet.GAP_PX]) - 90) < 15


def packet(attributes="", elements=""):
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about="uuid:1" {attributes}
    xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">{elements}
    <dc:source>莫高窟 &amp; 220</dc:source></rdf:Description></rdf:RDF></x:xmpmeta> <?xpacket end="w"?>\0""".encode()


def save_with_xmp(xmp):
    image = pyvips.Image.new_from_array(PAINTING, interpretation="srgb").copy()
    if xmp:
        image.set_type(pyvips.GValue.blob_type, "xmp-data", xmp)
    image.write_to_file("scan.tif")


def properties_of(path):
    """Pairs of name and value, as Pillow finds the packet."""
    with Image.open(path) as picture:
        picture.load()
        elements = list(ElementTree.fromstring(picture.info["xmp"]).iter())
    return [pair for element in elements for pair in [(element.tag, element.text), *element.items()]]


@pytest.mark.parametrize("output", ["a.png", "a.tif", "a.webp", "a.jpg"])
@pytest.mark.parametrize(
    "xmp",
    [None, packet('ext:DigitalSourceType="old"'), packet("", "<ext:DigitalSourceType>old</ext:DigitalSourceType>")],
    ids=["none", "attribute", "element"],
)
def test_every_format_says_once_that_a_model_edited_it_and_keeps_the_scans_xmp(xmp, output):
    save_with_xmp(xmp)
    restore("scan.tif", "mask.png", output, lines_mode="none")
    properties = properties_of(output)
    assert [value for name, value in properties if name == SOURCE_TYPE] == [AI_EDITED]
    assert {value for name, value in properties if name.endswith("}about")} == {"uuid:1" if xmp else ""}
    assert dict(properties).get("{http://purl.org/dc/elements/1.1/}source") == (xmp and "莫高窟 & 220")


@pytest.mark.parametrize(
    ("xmp", "warning"),
    [(packet()[:200], "is damaged"), (packet("", f"<dc:type>{'x' * 70_000}</dc:type>"), "too large for a JPEG")],
    ids=["cut", "large"],
)
def test_the_mark_is_written_even_if_the_scans_xmp_cannot_be(xmp, warning):
    save_with_xmp(xmp)
    assert warning in cli("restore", "scan.tif", "--mask", "mask.png", "--lines-mode", "none", "-o", "new.jpg")
    assert (SOURCE_TYPE, AI_EDITED) in properties_of("new.jpg")
