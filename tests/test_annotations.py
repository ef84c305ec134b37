"""Damage as people record it: LabelMe and COCO files, and layers of another size."""

import base64
import itertools
import json

import cv2
import numpy as np
import pytest
from helpers import DATA, box_mask, cli, needs_data, save
from PIL import Image

from muraldata import MuralError, paint, restore
from muraldata.imaging.fitting import resized_dabs, resized_holes
from muraldata.imaging.layers import encode_bits
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import read_drawing, read_drawing_for
from muraldata.masks.pairing import MaskSet
from muraldata.masks.read import read_mask
from muraldata.masks.settings import MaskSettings

SHAPE = (60, 80)
PAINTING = paint(4, *SHAPE)[0]
BOX = box_mask(SHAPE, (10, 20, 15, 30))
CORNERS = [[20.2, 10.2], [49.8, 10.2], [49.8, 24.8], [20.2, 24.8]]
ROWS, COLUMNS = np.mgrid[:60, :80] + 0.5
RING = np.abs(np.hypot(COLUMNS - 40, ROWS - 30) - 15) < 4


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "scan.png", PAINTING)
    return tmp_path


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def shape(kind, points, label="loss", **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def labelme(path, *shapes, size=SHAPE, picture="scan.png"):
    return write(path, {"shapes": shapes, "imagePath": picture, "imageHeight": size[0], "imageWidth": size[1]})


def coco(path, entries):
    """`entries` holds one annotation for each picture's name."""
    images = [{"id": k, "file_name": name, "height": 60, "width": 80} for k, name in enumerate(entries)]
    annotations = [{"image_id": k, "category_id": 1, **entry} for k, entry in enumerate(entries.values())]
    return write(path, {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "loss"}]})


def runs_of(mask):
    runs = [len(list(run)) for _, run in itertools.groupby(mask.T.ravel())]
    return {"segmentation": {"size": mask.shape, "counts": [0] * int(mask[0, 0]) + runs}}


def holes_of(path, shape=None, **options):
    return MaskSet.open(path, MaskSettings(**options)).masks[0].read(shape)[0]


def used(name="new"):
    return read_mask(f"{name}.mask-used.png")[0]


PATCH = base64.b64encode(encode_bits(RING[5:, 10:])).decode()
LABELME = {
    "polygon": (shape("polygon", CORNERS), BOX),
    "untyped": (shape(None, CORNERS), BOX),
    "turned rectangle": (shape("oriented_rectangle", CORNERS), BOX),
    "rectangle drawn upwards": (shape("rectangle", [[49.8, 24.8], [20.2, 10.2]]), BOX),
    "circle": (shape("circle", [[40, 30], [46, 38]]), np.hypot(COLUMNS - 40, ROWS - 30) <= 10),
    "point": (shape("point", [[40, 30]]), np.hypot(COLUMNS - 40, ROWS - 30) <= 5),
    "points": (shape("points", [[0, 30], [80, 30]]), np.hypot(40 - np.abs(COLUMNS - 40), ROWS - 30) <= 5),
    "line": (shape("line", [[-9, 30], [99, 30]]), np.abs(ROWS - 30) < 5),
    "mask": (shape("mask", [[10, 5], [79, 59]], mask=PATCH), RING),
}


@pytest.mark.parametrize("name", LABELME)
def test_each_labelme_shape_gives_its_pixels(folder, name):
    entry, expected = LABELME[name]
    assert np.array_equal(holes_of(labelme(folder / "a.json", entry)), expected)


@pytest.mark.parametrize("width", [1, 4, 9])
def test_a_crack_is_an_open_line_of_the_chosen_width(folder, width):
    labelme(folder / "a.json", shape("linestrip", [[10.2, 10.2], [70.2, 10.2], [70.2, 50.2]]))
    cli("restore", "scan.png", "--mask", "a.json", "--crack-width", width, "-o", "new.png")
    assert used()[:, 40].sum() == used()[30].sum() == width


def test_overlaps_are_holes_and_background_shapes_are_cut_out(folder):
    island = shape("rectangle", [[30.2, 15.2], [34.8, 19.8]], "_background_")
    path = labelme(folder / "a.json", shape("polygon", CORNERS), shape("polygon", CORNERS), island)
    assert np.array_equal(holes_of(path, label="loss"), BOX & ~box_mask(SHAPE, (15, 30, 5, 5)))


RING_BY_PYCOCOTOOLS = (
    "VX18a16K4L4M2N2N2N2N_OYO0f0M@0?0C0<OF090I06OL040L031M02O000000000000000000000001N03OM040L041J070G0:1D0=0A0`03ZO0g0"
    "a02N2N2N2N3L4L5JeV1"
)
COCO = {
    "polygon": ({"segmentation": [np.ravel(CORNERS).tolist()]}, BOX),
    "box alone": ({"segmentation": [], "bbox": [20, 10, 30, 15]}, BOX),
    "turned box": ({"bbox": [27.5, 2.5, 15, 30], "attributes": {"rotation": 90}}, BOX),
    "runs": (runs_of(RING), RING),
    "runs from the first pixel to the last": (runs_of(~RING), ~RING),
    "compressed runs": ({"segmentation": {"size": SHAPE, "counts": RING_BY_PYCOCOTOOLS}}, RING),
    "no runs": (runs_of(BOX & False), BOX & False),
}


@pytest.mark.parametrize("name", COCO)
def test_each_coco_segmentation_gives_its_pixels(folder, name):
    entry, expected = COCO[name]
    assert np.array_equal(holes_of(coco(folder / "a.json", {"scan.png": entry})), expected)


def test_labels_are_chosen_and_an_unknown_one_names_the_others(folder):
    labelme(folder / "a.json", shape("polygon", CORNERS, "脱落"), shape("circle", [[60, 45], [65, 45]], "face"))
    command = ["restore", "scan.png", "--mask", "a.json", "-o", "new.png"]
    assert "LabelMe shapes (脱落) = hole" in cli(*command, "--label", "脱落")
    assert np.array_equal(used(), BOX)
    assert json.loads((folder / "new.json").read_bytes())["settings"]["label"] == ["脱落"]
    assert "Choose from: face, 脱落" in cli(*command, "--label", "crack", status=2)
    save(folder / "mask.png", BOX)
    assert "have none" in cli("restore", "scan.png", "--mask", "mask.png", "--label", "x", "-o", "b.png", status=2)


def test_one_coco_file_serves_a_scan_or_a_folder(folder):
    entries = {"JPEGImages\\scan.jpg": runs_of(RING), "b.png": runs_of(BOX), "elsewhere.png": runs_of(BOX)}
    coco(folder / "all.json", entries)
    restore("scan.png", "all.json", "new.png", lines_mode="none")
    assert np.array_equal(used(), RING)

    for name in ("scan.png", "cave/b.png", "c.png"):
        save(folder / "scans" / name, PAINTING)
    result = restore("scans", "all.json", "out", lines_mode="none")
    assert result.failed == {"c.png": "no mask named c.* in all.json"}
    assert np.array_equal(used("out/scan"), RING) and np.array_equal(used("out/cave/b"), BOX)
    assert "named c.*" in cli("restore", "scans/c.png", "--mask", "all.json", "-o", "c.png", status=1)


def test_pictures_of_one_name_in_two_folders_never_share_an_annotation(folder):
    path = coco(folder / "all.json", {"x/a.jpg": runs_of(RING), "y/a.jpg": runs_of(BOX), "b.jpg": runs_of(BOX)})
    pairing = MaskSet.open(path, MaskSettings()).pair(["x/a.jpg", "y/a.jpg", "z/a.jpg", "x/b.jpg", "y/b.jpg"])
    assert {picture: mask.name for picture, mask in pairing.masks.items()} == {f: f for f in ("x/a.jpg", "y/a.jpg")}
    assert set(pairing.failed) == {"x/b.jpg", "y/b.jpg"}


def test_labelme_files_may_lie_beside_their_pictures(folder):
    for name in "ab":
        save(folder / f"scans/{name}.jpg", PAINTING)
    labelme(folder / "scans/a.json", shape("polygon", CORNERS), picture="a.jpg")
    write(folder / "scans/catalogue.json", {"cave": 220})
    result = restore("scans", "scans", "out", lines_mode="none")
    assert np.array_equal(used("out/a"), BOX) and result.failed == {"b.jpg": "no mask named b.* in scans"}


def test_a_key_follows_its_own_pictures_shapes(folder):
    def keys(second):
        path = coco(folder / "all.json", {"a.png": runs_of(RING), "b.png": runs_of(second)})
        return [mask.key() for mask in MaskSet.open(path, MaskSettings()).masks]

    before, after = keys(BOX), keys(RING)
    assert before[0] == after[0] and before[1] != after[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"shapes": [', "cannot be read"),
        ('{"cave": 220}', "neither LabelMe"),
        ('{"shapes": []}', "'imagePath' is missing"),
        (shape("spline", CORNERS), "'spline' is unknown"),
        (shape("circle", [[1, 2]]), "too few points"),
        (shape("line", [[1, 2], [float("nan"), 3]]), "not a place"),
        (shape("mask", CORNERS, mask="AAAA"), "mask shapes are damaged"),
        ({"segmentation": {"size": SHAPE, "counts": [5, 10**9]}}, "do not fit"),
    ],
)
def test_damaged_annotations_are_refused_with_their_cause(folder, content, cause):
    if isinstance(content, str):
        (folder / "a.json").write_text(content)
    elif "label" in content:
        labelme(folder / "a.json", content)
    else:
        coco(folder / "a.json", {"scan.png": content})
    with pytest.raises(MuralError, match=cause):
        holes_of(folder / "a.json")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_annotations_of_a_turned_photograph_fit_it_upright_or_as_stored(folder, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(folder / "turned.png", PAINTING, exif=exif)
    upright = read_mask(save(folder / "upright.png", BOX, exif=exif))[0]
    as_stored = MaskSet.open(labelme(folder / "a.json", shape("polygon", CORNERS)), MaskSettings()).masks[0]
    holes, how = as_stored.read_for("turned.png")
    assert np.array_equal(holes, upright) and "turned upright" in how

    labelme(folder / "b.json", shape("polygon", CORNERS), size=(80, 60))
    restore("turned.png", ["a.json", "b.json"], "new.png", lines_mode="none")
    assert np.array_equal(used(), upright | box_mask((80, 60), (10, 20, 15, 30)))


def test_annotations_are_drawn_at_the_size_of_the_scan(folder):
    path = labelme(folder / "a.json", LABELME["circle"][0])
    rows, columns = np.mgrid[:240, :320] + 0.5
    assert np.array_equal(holes_of(path, (240, 320)), np.hypot(columns - 160, rows - 120) <= 40)
    path = coco(folder / "b.json", {"scan.png": runs_of(RING)})
    assert np.array_equal(holes_of(path, (120, 160)), RING.repeat(2, 0).repeat(2, 1))


def test_layers_of_the_same_proportions_are_scaled_and_the_command_says_so(folder):
    save(folder / "mask.png", BOX.repeat(3, 0).repeat(3, 1))
    save(folder / "lines.png", ~box_mask((240, 320), (70, 90, 1, 100)))
    save(folder / "hints.png", np.uint8(255) * np.dstack([box_mask((30, 40), (6, 15, 1, 1))] * 4))
    layers = ["--mask", "mask.png", "--lines", "lines.png", "--hints", "hints.png", "--lines-mode", "replace"]
    output = cli("restore", "scan.png", *layers, "-o", "new.png")
    assert all(f"scaled from {size} px" in output for size in ("240 x 180", "320 x 240", "40 x 30"))
    assert np.array_equal(used(), BOX) and "No dab" not in output
    assert read_drawing("new.lines-used.png")[17, 23:47].all()


@pytest.mark.parametrize("seed", range(6))
def test_scaling_loses_no_hole_and_no_dab(seed):
    rng = np.random.default_rng(seed)
    holes = rng.random((300, 400)) < 0.0005
    factor = np.exp(rng.uniform(-3.5, 0.7))
    size = (round(300 * factor), round(400 * factor))
    places = ((np.argwhere(holes) + 0.5) * size / (300, 400)).astype(int)
    dabs = resized_dabs(np.uint8(255) * np.dstack([holes] * 4), size)
    for scaled in (resized_holes(holes, size), dabs[..., 3] > 0):
        assert dilate(scaled, int(factor > 1))[tuple(places.T)].all()
        assert scaled.sum() <= holes.sum() * np.ceil(factor) ** 2


@pytest.mark.parametrize("size", [(37, 49), (100, 133), (200, 267), (290, 387), (330, 440), (450, 600), (900, 1200)])
def test_scaling_breaks_no_hairline(folder, size):
    hairline = cv2.circle(np.zeros((300, 400), np.uint8), (200, 150), 120, 255)
    lines, note = read_drawing_for(save(folder / "a.png", ~hairline), size)
    regions = cv2.connectedComponents((~lines).view(np.uint8), connectivity=4)[1]
    assert regions[0, 0] != regions[size[0] // 2, size[1] // 2] and note == "scaled from 400 x 300 px"


@needs_data
def test_the_real_exports_have_the_areas_that_their_tools_state():
    root = DATA / "annotations"
    stated = json.loads((root / "coco/annotations/instances_default.json").read_bytes())
    masks = MaskSet.open(root / "coco", MaskSettings())
    for image in stated["images"]:
        area = sum(entry["area"] for entry in stated["annotations"] if entry["image_id"] == image["id"])
        path = root / "coco/images" / image["file_name"]
        holes = masks.only_for(path).read_for(path)[0]
        assert (~dilate(~holes, 1)).sum() <= area <= holes.sum()  # the pixels that an outline touches are holes too

    pieces = {}
    for mask in MaskSet.open(root / "labelme", MaskSettings()).masks:
        pieces[mask.name] = cv2.connectedComponents(mask.read()[0].view(np.uint8))[0] - 1
    assert pieces == {"crack.json": 1, "primitives.json": 8, "shapes.json": 5}
