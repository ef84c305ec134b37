"""Files that the user brings: a mask or a drawing is proposed for review, and colour hints are added."""

from pathlib import Path

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.editor.cells import whole
from muraldata.editor.document import Document
from muraldata.editor.proposals import Proposal
from muraldata.editor.requests import PointPairs
from muraldata.imaging.fitting import resized_dabs, resized_drawing, same_proportions, scaling_note
from muraldata.lines.drawings import read_drawing
from muraldata.lines.placement import fit_points
from muraldata.masks.pairing import MaskSet
from muraldata.masks.settings import MaskSettings
from muraldata.restoration.damage import read_hints


def load_mask(document: Document, path: Path, invert: bool, max_pixels: int) -> None:
    """A picture, or a LabelMe or COCO file."""
    scan = document.picture.scan
    holes, _ = MaskSet.open(path, MaskSettings(invert=invert)).only_for(scan).read_for(scan, max_pixels=max_pixels)
    if not holes.any():
        raise MuralError(f"{path} marks no damage on this picture.")
    document.propose(Proposal("mask", whole(holes.shape), holes))


def load_hints(document: Document, path: Path, max_pixels: int) -> None:
    hints = read_hints(path, max_pixels)
    scaling_note(path, hints.shape, document.scan.shape)  # refuses other proportions
    hints = resized_dabs(hints, document.scan.shape)
    with document.lock:
        document.commit(document.layers.painting("hints", whole(hints.shape), hints[..., 3] != 0, hints))


def load_tracing(document: Document, path: Path, max_pixels: int) -> None:
    """One of the scan's proportions is proposed as it lies. Any other waits to be placed."""
    shape = document.scan.shape
    document.tracing = tracing = read_drawing(path, max_pixels)
    if same_proportions(tracing.shape, shape):
        document.propose(Proposal("drawing", whole(shape), resized_drawing(tracing, shape)))
    else:
        document.propose(None)


def loaded_tracing(document: Document) -> np.ndarray:
    if document.tracing is None:
        raise MuralError("Load the tracing again.")
    return document.tracing


def place(document: Document, points: PointPairs) -> None:
    from muraldata.lines.registration import refine  # late, since SciPy would hold up the start

    tracing = loaded_tracing(document)
    pairs = np.array(points.pairs)  # (N, 4)
    placement = fit_points(pairs[:, :2] * tracing.shape[::-1], pairs[:, 2:])
    placement = refine(placement, tracing, document.srgb, document.layers.damage)
    document.propose(Proposal("drawing", whole(document.scan.shape), placement.apply(tracing, document.scan.shape)))
