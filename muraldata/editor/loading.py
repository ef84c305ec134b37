"""Files that the user brings: a mask or a drawing is proposed for review, and colour hints are added."""

from pathlib import Path

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.editor.cells import whole
from muraldata.editor.document import Document
from muraldata.editor.proposals import Proposal
from muraldata.editor.requests import Placement
from muraldata.imaging.files import require_size
from muraldata.imaging.layers import as_coverage
from muraldata.lines.drawings import read_drawing
from muraldata.masks.read import read_mask
from muraldata.restoration.damage import read_hints


def load_mask(document: Document, path: Path, invert: bool, max_pixels: int) -> None:
    holes, _ = read_mask(path, invert, max_pixels)
    require_size(path, holes, document.scan.shape)
    document.propose(Proposal("mask", whole(holes.shape), holes))


def load_hints(document: Document, path: Path, max_pixels: int) -> None:
    hints = read_hints(path, max_pixels)
    require_size(path, hints, document.scan.shape)
    with document.lock:
        document.commit(document.layers.painting("hints", whole(hints.shape), hints[..., 3] != 0, hints))


def load_tracing(document: Document, path: Path, max_pixels: int) -> None:
    """One of the scan's own size is proposed as it lies. Any other waits to be placed."""
    document.tracing = tracing = read_drawing(path, max_pixels)
    is_in_place = tracing.shape == document.scan.shape
    document.propose(Proposal("drawing", whole(tracing.shape), tracing) if is_in_place else None)


def loaded_tracing(document: Document) -> np.ndarray:
    if document.tracing is None:
        raise MuralError("Load the tracing again.")
    return document.tracing


def place(document: Document, placement: Placement) -> None:
    tracing = loaded_tracing(document)
    pairs = np.array(placement.pairs)
    matrix, _ = cv2.estimateAffinePartial2D(pairs[:, :2] * tracing.shape[::-1], pairs[:, 2:].copy(), method=cv2.LMEDS)
    lines = cv2.warpAffine(as_coverage(tracing), matrix, document.scan.shape[::-1]) > 100
    document.propose(Proposal("drawing", whole(lines.shape), lines))
