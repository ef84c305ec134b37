"""The user's masks, drawing and colour hints, read and checked against their scan."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.messages import log
from muraldata.imaging import colour
from muraldata.imaging.files import PictureError, opened, pixels_of, require_size
from muraldata.imaging.layers import Layer, read_layer
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import strokes_in
from muraldata.masks.read import holes_in
from muraldata.restoration.cases import Case
from muraldata.restoration.scan import Scan
from muraldata.restoration.settings import RestoreSettings

LARGE_HOLE_SHARE = 0.5  # a mask with more damage than this is probably inverted
FAINTEST_DAB = 0.1  # of the greatest opacity; the faint rim of a soft brush stores its colour too coarsely

# What tells paint on a flattened copy of the scan.
SAMPLE_PX = 256
MID_TONES = (12, 243)  # black and white prove nothing: masks and scans both have them
MASK_TOLERANCE = 12  # of 255, for a copy saved as JPEG
DRAWING_TOLERANCE = 6  # less, since paper can be close to the colour of plaster
COPY_SHARE = 0.4  # of the scan's mid-tones
MIN_COPIED_TONES = 20  # a label or the paper may match the scan by chance, but only in a few tones


@dataclass(frozen=True)
class Damage:
    holes: np.ndarray  # H x W bool
    drawing: np.ndarray | None = None  # H x W bool
    read_as: str = ""  # how the mask files were understood
    hints: np.ndarray | None = None  # H x W x 4 uint8, in sRGB


def _shows_scan(layer: Layer, scan: Scan, tolerance: int) -> bool:
    if layer.alpha is not None:  # the marks are then in the alpha, whatever the colours
        return False
    step = 1 + max(scan.shape) // SAMPLE_PX
    sample = scan.sampled(step).srgb()
    darkest, brightest = sample.min(axis=2), sample.max(axis=2)
    is_mid_tone = (brightest > MID_TONES[0]) & (darkest < MID_TONES[1])
    layer_tones = np.dstack([layer.darkest[::step, ::step], layer.brightest[::step, ::step]])  # (h, w, 2)
    difference = cv2.absdiff(layer_tones, np.dstack([darkest, brightest])).max(axis=2)
    is_copied = is_mid_tone & (difference <= tolerance)
    copied_tones = np.unique(layer_tones[is_copied], axis=0)
    return bool(is_copied.sum() > COPY_SHARE * is_mid_tone.sum() and len(copied_tones) >= MIN_COPIED_TONES)


def _layer_over(scan: Scan, path: Path, tolerance: int, max_pixels: int) -> Layer:
    layer = read_layer(path, max_pixels)
    require_size(path, layer.darkest, scan.shape)
    if _shows_scan(layer, scan, tolerance):
        raise PictureError(path, "the photograph shows in it. Save the painted layer alone, without the scan beneath")
    return layer


def _share_of_picture(holes: np.ndarray, scan: Scan) -> float:
    """Transparent parts are not counted, so that a cut-out of the scan itself is seen to cover all of it."""
    if scan.no_data is not None:
        holes = holes[~scan.no_data]
    return np.count_nonzero(holes) / holes.size


def _joined_masks(paths: tuple[Path, ...], scan: Scan, settings: RestoreSettings) -> tuple[np.ndarray, str]:
    joined = np.zeros(scan.shape, bool)
    readings = []
    for path in paths:
        layer = _layer_over(scan, path, MASK_TOLERANCE, settings.max_pixels)
        holes, how = holes_in(layer, settings.invert, path)
        log.info("Read %s as: %s; %.1f %% is damage.", path, how, 100 * np.count_nonzero(holes) / holes.size)
        joined |= holes
        readings.append(how)
    return joined, "; ".join(readings)


def read_hints(path: Path, max_pixels: int) -> np.ndarray:
    """H x W x 4 uint8, in sRGB. A dab is opaque, however lightly it was painted, and the rest is transparent."""
    with opened(path, max_pixels) as image:
        band = colour.alpha_band(image)
        if band is None or image[band].min() > 0:
            raise PictureError(path, "it has no transparent part. Save the layer of colour dabs alone")
        colours = colour.to_rgb(image[: colour.colour_bands(image)], colour.white_level(image))
        return pixels_of(colours.bandjoin(image[band] > FAINTEST_DAB * image[band].max()))


def read_damage(case: Case, scan: Scan, settings: RestoreSettings) -> Damage:
    marked, read_as = _joined_masks(case.masks, scan, settings)
    name = " with ".join(map(str, case.masks))
    if not marked.any():
        raise MuralError(f"{name} is empty: it marks no damage. Paint the damage white on black.")
    holes = dilate(marked, settings.dilate)
    if _share_of_picture(holes, scan) == 1:
        raise MuralError(f"{name} marks the whole picture as damage, which leaves nothing to restore from.")
    share = _share_of_picture(marked, scan)
    if share > LARGE_HOLE_SHARE and not settings.large_mask:
        raise MuralError(
            f"{name} marks {100 * share:.0f} % of the picture as damage, so it is probably inverted. "
            f"{'Leave out' if settings.invert else 'Add'} --invert, or confirm it with --large-mask."
        )

    drawing = None
    if case.lines:
        layer = _layer_over(scan, case.lines, DRAWING_TOLERANCE, settings.max_pixels)
        drawing = strokes_in(layer, case.lines)
    hints = None
    if case.hints:
        hints = read_hints(case.hints, settings.max_pixels)
        require_size(case.hints, hints, scan.shape)
        if not hints[..., 3][holes].any():
            log.warning("No dab of %s lies in a hole, so it changes nothing.", case.hints)
    return Damage(holes, drawing, read_as, hints)
