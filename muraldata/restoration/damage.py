"""The user's masks, drawing and colour hints, read and checked against their scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.messages import log
from muraldata.imaging import colour
from muraldata.imaging.files import PictureError, header_of, opened, pixels_of
from muraldata.imaging.fitting import resized_dabs, resized_drawing, same_proportions, scaling_note
from muraldata.imaging.layers import Layer, read_layer
from muraldata.imaging.morphology import dilate
from muraldata.lines.drawings import strokes_in
from muraldata.lines.offset import Offset, find_offset
from muraldata.masks.files import MaskFile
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
    offset: Offset | None = None  # by which the drawing missed the scan, before it was corrected


def _shows_scan(layer: Layer, scan: Scan, tolerance: int) -> bool:
    if layer.alpha is not None:  # the marks are then in the alpha, whatever the colours
        return False
    if not same_proportions(layer.darkest.shape, scan.shape):
        return False
    step = 1 + max(scan.shape) // SAMPLE_PX
    sample = scan.sampled(step).srgb()
    darkest, brightest = sample.min(axis=2), sample.max(axis=2)
    is_mid_tone = (brightest > MID_TONES[0]) & (darkest < MID_TONES[1])
    rows, columns = (
        (2 * np.arange(0, side, step) + 1) * layer_side // (2 * side)
        for side, layer_side in zip(scan.shape, layer.darkest.shape, strict=True)
    )
    places = np.ix_(rows, columns)
    layer_tones = np.dstack([layer.darkest[places], layer.brightest[places]])  # (h, w, 2)
    difference = cv2.absdiff(layer_tones, np.dstack([darkest, brightest])).max(axis=2)
    is_copied = is_mid_tone & (difference <= tolerance)
    copied_tones = np.unique(layer_tones[is_copied], axis=0)
    return bool(is_copied.sum() > COPY_SHARE * is_mid_tone.sum() and len(copied_tones) >= MIN_COPIED_TONES)


def _layer_over(scan: Scan, path: Path, tolerance: int, max_pixels: int) -> Layer:
    layer = read_layer(path, max_pixels)
    if _shows_scan(layer, scan, tolerance):
        raise PictureError(path, "the photograph shows in it. Save the painted layer alone, without the scan beneath")
    return layer


def _share_of_picture(holes: np.ndarray, scan: Scan) -> float:
    """Transparent parts are not counted, so that a cut-out of the scan itself is seen to cover all of it."""
    if scan.no_data is not None:
        holes = holes[~scan.no_data]
    return np.count_nonzero(holes) / holes.size


def _joined_masks(masks: Sequence[MaskFile], scan: Scan, settings: RestoreSettings) -> tuple[np.ndarray, str]:
    joined = np.zeros(scan.shape, bool)
    readings = []
    orientation = header_of(scan.path).orientation
    for mask in masks:
        source = mask.annotation or _layer_over(scan, mask.path, MASK_TOLERANCE, settings.max_pixels)
        holes, how = mask.holes_from(source, scan.shape, settings.max_pixels, orientation)
        log.info("Read %s as: %s; %.1f %% is damage.", mask, how, 100 * np.count_nonzero(holes) / holes.size)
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


def _read_holes(case: Case, scan: Scan, settings: RestoreSettings) -> tuple[np.ndarray, str]:
    masks = case.mask_files(settings)
    marked, read_as = _joined_masks(masks, scan, settings)
    name = " with ".join(map(str, masks))
    if not marked.any():
        is_annotated = all(mask.annotation for mask in masks)
        advice = "Annotate the damage, or choose another --label." if is_annotated else "Paint it white on black."
        raise MuralError(f"{name} is empty: it marks no damage. {advice}")
    holes = dilate(marked, settings.dilate)
    if _share_of_picture(holes, scan) == 1:
        raise MuralError(f"{name} marks the whole picture as damage, which leaves nothing to restore from.")
    share = _share_of_picture(marked, scan)
    if share > LARGE_HOLE_SHARE and not settings.large_mask:
        raise MuralError(
            f"{name} marks {100 * share:.0f} % of the picture as damage, so it is probably inverted. "
            f"{'Leave out' if settings.invert else 'Add'} --invert, or confirm it with --large-mask."
        )
    return holes, read_as


def _announce_scaling(path: Path, layer: np.ndarray, scan: Scan) -> None:
    if scaled := scaling_note(path, layer.shape, scan.shape):
        log.info("%s was %s to the scan's size.", path, scaled)


def _read_drawing(path: Path, scan: Scan, max_pixels: int) -> np.ndarray:
    layer = _layer_over(scan, path, DRAWING_TOLERANCE, max_pixels)
    _announce_scaling(path, layer.darkest, scan)
    return resized_drawing(strokes_in(layer, path), scan.shape)


def _read_dabs(path: Path, scan: Scan, holes: np.ndarray, max_pixels: int) -> np.ndarray:
    hints = read_hints(path, max_pixels)
    _announce_scaling(path, hints, scan)
    hints = resized_dabs(hints, scan.shape)
    if not hints[..., 3][holes].any():
        log.warning("No dab of %s lies in a hole, so it changes nothing.", path)
    return hints


def _aligned(damage: Damage, scan: Scan) -> Damage:
    if damage.drawing is None:
        return damage
    unknown = damage.holes if scan.no_data is None else damage.holes | scan.no_data
    offset = find_offset(damage.drawing, scan.working_rgb(), unknown)
    if offset is None:
        return damage
    log.info(
        "The drawing was turned by %.1f degrees and up to %.0f px off the paint. It has been aligned (--no-align).",
        abs(offset.degrees),
        offset.largest_px,
    )
    return replace(damage, drawing=offset.corrected(damage.drawing), offset=offset)


def read_damage(case: Case, scan: Scan, settings: RestoreSettings) -> Damage:
    holes, read_as = _read_holes(case, scan, settings)
    drawing = _read_drawing(case.lines, scan, settings.max_pixels) if case.lines else None
    hints = _read_dabs(case.hints, scan, holes, settings.max_pixels) if case.hints else None
    damage = Damage(holes, drawing, read_as, hints)
    return _aligned(damage, scan) if settings.align else damage
