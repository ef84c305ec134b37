"""Layers as ordinary PNG files, which `restore` and any paint program read.

In the drawing, a stroke of the user's is black and an extracted line nearly so. Only the second gives way to damage.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import pyvips

from muraldata.editor.cells import Cell, box_of, cells_in, whole
from muraldata.editor.layers import DAMAGE_DAB, DRAWN, ERASED, SOUND_DAB, Edit, Layers
from muraldata.imaging.files import NO_PIXEL_LIMIT, require_size
from muraldata.imaging.layers import NOTE_KEY, Layer, read_layer
from muraldata.imaging.marks import histogram
from muraldata.lines.drawings import is_edited, strokes_in
from muraldata.masks.read import read_mask
from muraldata.restoration.damage import read_hints

DRAWN_TONE, EXTRACTED_TONE, PAPER_TONE = 0, 16, 255
DAB_TONES = {DAMAGE_DAB: 255, SOUND_DAB: 128}


def _image_of(pixels: np.ndarray) -> pyvips.Image:
    height, width = pixels.shape[:2]
    return pyvips.Image.new_from_memory(pixels.view(np.uint8).data, width, height, pixels[0, 0].size, "uchar")


def _drawing(layers: Layers) -> pyvips.Image:
    tone = (_image_of(layers.painted["lines"]) == DRAWN).ifthenelse(DRAWN_TONE, EXTRACTED_TONE)
    image = _image_of(layers.guide).ifthenelse(tone, PAPER_TONE).copy()
    lines = layers.painted["lines"]  # where a tracing has replaced every line, none is to be extracted later
    cells = [cell for cell in sorted(layers.unextracted) if not lines[box_of(cell, layers.shape)].all()]
    note = json.dumps({"unextracted": cells})
    image.set_type(pyvips.GValue.gstr_type, f"png-comment-0-{NOTE_KEY}", note)
    return image


def encode_layer(layers: Layers, name: str) -> bytes:
    image = _image_of(layers.painted[name])
    if name == "damage":
        image = image != 0
    elif name == "lines":
        image = _drawing(layers)
    elif name == "dabs":
        image = (image == DAMAGE_DAB).ifthenelse(DAB_TONES[DAMAGE_DAB], (image == SOUND_DAB) & DAB_TONES[SOUND_DAB])
    interpretation = "srgb" if name == "hints" else "b-w"
    return image.copy(interpretation=interpretation).pngsave_buffer(compression=1, filter="none")


def _strokes(layer: Layer, path: Path) -> np.ndarray:
    tones = set(np.flatnonzero(histogram(layer.darkest)).tolist())
    is_ours = layer.note.startswith("{") and layer.alpha is None and tones <= {DRAWN_TONE, EXTRACTED_TONE, PAPER_TONE}
    return layer.darkest != PAPER_TONE if is_ours else strokes_in(layer, path)


def _unextracted(layer: Layer, strokes: np.ndarray) -> set[Cell]:
    """A paint program drops the file's note. Then the cells without any line are taken not to have been extracted."""
    cells = set(cells_in(whole(strokes.shape)))
    try:
        return cells & {(row, column) for row, column in json.loads(layer.note)["unextracted"]}
    except (ValueError, LookupError, TypeError):
        return {cell for cell in cells if not strokes[box_of(cell, strokes.shape)].any()}


def load_drawing(layers: Layers, path: Path, is_a_painters: bool) -> None:
    """Set the lines of fresh layers. The guide is left to the caller."""
    layer = read_layer(path, NO_PIXEL_LIMIT)
    require_size(path, layer.darkest, layers.shape)
    strokes = _strokes(layer, path)
    is_a_networks = not (is_a_painters or layer.note.startswith("{") or is_edited(path))
    layers.extracted = strokes if is_a_networks else strokes & (layer.darkest == EXTRACTED_TONE)
    layers.painted["lines"][strokes & ~layers.extracted] = DRAWN
    layers.unextracted = _unextracted(layer, strokes)


def _read_pixels(name: str, path: Path) -> np.ndarray:
    if name == "damage":
        return read_mask(path, max_pixels=NO_PIXEL_LIMIT)[0]
    if name == "hints":
        return read_hints(path, NO_PIXEL_LIMIT)
    layer = read_layer(path, NO_PIXEL_LIMIT)
    if name == "lines":
        return _strokes(layer, path)
    dabs = np.zeros(256, np.uint8)
    dabs[list(DAB_TONES.values())] = list(DAB_TONES)
    return cv2.LUT(layer.brightest, dabs)


def edit_to_match(layers: Layers, name: str, path: Path) -> Edit:
    """The edit that makes a layer what its file is."""
    pixels = _read_pixels(name, path)
    require_size(path, pixels, layers.shape)
    edit = {}
    for cell in cells_in(whole(layers.shape)):
        box = box_of(cell, layers.shape)
        old = layers.painted[name][box]
        new = pixels[box]
        if name == "hints":  # a paint program may leave colour in transparent pixels
            new = (new.view(np.uint32) * (new[..., 3:] != 0)).view(np.uint8)
        elif name == "lines":
            is_hidden = layers.extracted[box] & (old == 0) & ~layers.guide[box]  # by damage
            is_as_before = (new == layers.guide[box]) | is_hidden
            new = np.where(is_as_before, old, np.where(new, np.uint8(DRAWN), np.uint8(ERASED)))
        if not np.array_equal(old, new):
            edit[name, cell] = new.copy()
    return edit
