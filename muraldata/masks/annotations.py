"""LabelMe and COCO JSON files."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from muraldata.imaging.files import PictureError
from muraldata.masks.shapes import MAX_COORDINATE_PX, Shape

BOX_INSET_PX = 0.01  # a COCO box ends before the pixel that its far edge touches

# COCO's compressed run lengths: each character holds five bits of a signed number, and a bit for "more follow".
_RLE_FIRST_CHARACTER = 48
_RLE_BITS = 5
_RLE_MORE = 0x20
_RLE_SIGN = 0x10

_LABELME_KINDS = {
    "polygon": "polygon",
    "oriented_rectangle": "polygon",
    "rotation": "polygon",
    "line": "line",
    "linestrip": "line",
    "circle": "circle",
}


@dataclass(frozen=True)
class Annotation:
    """The shapes on one picture."""

    format: str  # LabelMe or COCO
    picture: str  # its file, as the annotation names it, with forward slashes
    size: tuple[int, int]  # its height and width
    shapes: tuple[Shape, ...]
    labels: frozenset[str]  # all that the file knows


def _points(values: Any, least: int = 1) -> np.ndarray:
    points = np.array(values, float).reshape(-1, 2)
    if len(points) < least or not (np.abs(points) < MAX_COORDINATE_PX).all():
        raise ValueError("a shape has too few points, or one that is not a place")
    return points


def _size(height: Any, width: Any) -> tuple[int, int]:
    if min(int(height), int(width)) < 1:
        raise ValueError(f"a picture is said to be {width} x {height} px")
    return int(height), int(width)


def _corners(points: np.ndarray) -> np.ndarray:
    left, top = points.min(axis=0)
    right, bottom = points.max(axis=0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def _labelme_shapes(entry: dict[str, Any]) -> list[Shape]:
    kind = entry.get("shape_type") or "polygon"  # the first versions had no other
    label = str(entry["label"])
    points = _points(entry["points"], least=2 if kind == "circle" else 1)
    if kind == "rectangle":
        return [Shape("polygon", label, _corners(points))]
    if kind in ("point", "points"):
        return [Shape("line", label, point[None]) for point in points]
    if kind == "mask":
        return [Shape("png", label, points[:1], entry["mask"].encode())]
    if kind not in _LABELME_KINDS:
        raise ValueError(f"the shape type {kind!r} is unknown")
    return [Shape(_LABELME_KINDS[kind], label, points)]


def _labelme(content: dict[str, Any]) -> list[Annotation]:
    shapes = tuple(shape for entry in content["shapes"] for shape in _labelme_shapes(entry))
    picture = content["imagePath"].replace("\\", "/")
    size = _size(content["imageHeight"], content["imageWidth"])
    return [Annotation("LabelMe", picture, size, shapes, frozenset(shape.label for shape in shapes))]


def _decompressed(text: str) -> list[int]:
    runs: list[int] = []
    value = 0
    shift = 0
    for character in text.encode():
        code = character - _RLE_FIRST_CHARACTER
        value |= (code % _RLE_MORE) << shift
        shift += _RLE_BITS
        if code & _RLE_MORE:
            continue
        if code & _RLE_SIGN:
            value -= 1 << shift
        if len(runs) > 2:  # later runs are stored as the change from the last of their kind
            value += runs[-2]
        runs.append(value)
        value = 0
        shift = 0
    return runs


def _runs(segmentation: dict[str, Any], size: tuple[int, int]) -> bytes:
    counts = segmentation["counts"]
    runs = np.array(_decompressed(counts) if isinstance(counts, str) else counts, np.int64)
    area = size[0] * size[1]
    if tuple(segmentation["size"]) != size or ((runs < 0) | (runs > area)).any() or runs.sum() > area:
        raise ValueError("the run lengths of a mask do not fit its picture")
    return runs.tobytes()


def _box(entry: dict[str, Any]) -> np.ndarray:
    corner, sides = _points(entry["bbox"], least=2)
    degrees = float((entry.get("attributes") or {}).get("rotation", 0))  # as CVAT writes it
    sides = (sides - 2 * BOX_INSET_PX).clip(min=0)
    return cv2.boxPoints((tuple(corner + sides / 2 + BOX_INSET_PX), tuple(sides), degrees)).astype(float)


def _coco_shapes(entry: dict[str, Any], label: str, size: tuple[int, int]) -> list[Shape]:
    segmentation = entry.get("segmentation")
    if isinstance(segmentation, dict):
        return [Shape("runs", label, np.zeros((1, 2)), _runs(segmentation, size))]
    polygons = [_points(polygon) for polygon in segmentation or [] if polygon]
    return [Shape("polygon", label, polygon) for polygon in polygons or [_box(entry)]]


def _coco(content: dict[str, Any]) -> list[Annotation]:
    names = {category["id"]: str(category["name"]) for category in content.get("categories", [])}
    sizes = {image["id"]: _size(image["height"], image["width"]) for image in content["images"]}
    shapes: dict[Any, list[Shape]] = defaultdict(list)
    for entry in content["annotations"]:
        label = names.setdefault(entry["category_id"], str(entry["category_id"]))
        shapes[entry["image_id"]] += _coco_shapes(entry, label, sizes[entry["image_id"]])
    labels = frozenset(names.values())
    files = {image["id"]: image["file_name"].replace("\\", "/") for image in content["images"]}
    return [Annotation("COCO", file, sizes[key], tuple(shapes[key]), labels) for key, file in files.items()]


def read_annotations(path: Path) -> list[Annotation] | None:
    """One for each picture that a JSON file describes. None if it is neither LabelMe's nor COCO's."""
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and "shapes" in content:
            return _labelme(content)
        if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            return _coco(content)
    except KeyError as error:
        raise PictureError(path, f"its annotations are incomplete: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise PictureError(path, f"its annotations cannot be read ({error})") from None
    return None
