"""The sheet beside a result: the photograph with its losses outlined, the result, and close-ups of both."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from muraldata.imaging.fitting import resized_holes
from muraldata.imaging.morphology import dilate
from muraldata.imaging.sheets import FONT_PX, GAP_PX, INK, PAPER, sheet
from muraldata.imaging.tiles import Box, extent
from muraldata.restoration.losses import Loss
from muraldata.restoration.scan import Scan

OVERVIEW_PX = 900
CLOSE_UP_PX = (OVERVIEW_PX - GAP_PX) // 2
CLOSE_UPS_A_ROW = 2
MAX_CLOSE_UPS = 4
SURROUNDINGS = 1.5  # a close-up is this many times as wide as its loss
MIN_VIEW_PX = 96
MAX_VIEW_SHARE = 0.4  # of the picture's longer side; of a larger loss, a close-up shows a part
RIM_SAMPLE_PX = 256
OUTLINE = (0, 255, 255)  # a colour that no wall has
FRAME = (255, 230, 0)
FRAME_PX = 2


@dataclass(frozen=True)
class _CloseUp:
    number: int  # of its loss in the record
    loss: Loss
    view: Box


def _centre(box: Box) -> np.ndarray:
    return np.array([(span.start + span.stop) // 2 for span in box])


def _rim_near_centre(holes: np.ndarray, box: Box) -> np.ndarray:
    """The middle of a crack's box may be sound, and that of a large loss shows nothing to compare the fill with."""
    step = 1 + max(extent(box)) // RIM_SAMPLE_PX
    sample = np.pad(holes[box][::step, ::step], 1)
    rim = (np.argwhere(sample & dilate(~sample, 1)) - 1) * step + (box[0].start, box[1].start)
    if not len(rim):
        return _centre(box)
    return rim[np.square(rim - _centre(box)).sum(axis=1).argmin()]


def _view_of(loss: Loss, holes: np.ndarray) -> Box:
    wanted_px = max(MIN_VIEW_PX, int(SURROUNDINGS * max(extent(loss.box))))
    side_px = min(wanted_px, max(MIN_VIEW_PX, int(MAX_VIEW_SHARE * max(holes.shape))), *holes.shape)
    is_whole = max(extent(loss.box)) <= side_px
    centre = _centre(loss.box) if is_whole else _rim_near_centre(holes, loss.box)
    top, left = (centre - side_px // 2).clip(0, np.subtract(holes.shape, side_px)).tolist()
    return slice(top, top + side_px), slice(left, left + side_px)


def _lies_in(box: Box, view: Box) -> bool:
    return all(span.start <= middle < span.stop for middle, span in zip(_centre(box), view, strict=True))


def _close_ups(losses: Sequence[Loss], holes: np.ndarray) -> list[_CloseUp]:
    """Of the largest losses that an earlier close-up does not show."""
    chosen: list[_CloseUp] = []
    for number, loss in enumerate(losses, start=1):
        if not any(_lies_in(loss.box, close_up.view) for close_up in chosen):
            chosen.append(_CloseUp(number, loss, _view_of(loss, holes)))
        if len(chosen) == MAX_CLOSE_UPS:
            break
    return chosen


def _outlined(picture: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """The outline lies just outside each loss, and so hides none of it."""
    holes = resized_holes(holes, picture.shape)
    return np.where((dilate(holes, 1) & ~holes)[..., None], np.array(OUTLINE, np.uint8), picture)


def _with_frames(overview: np.ndarray, close_ups: Sequence[_CloseUp], scale: float) -> np.ndarray:
    page = Image.fromarray(overview)
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(FONT_PX)
    for close_up in close_ups:
        rows, columns = close_up.view
        left, top, right, bottom = (scale * edge for edge in (columns.start, rows.start, columns.stop, rows.stop))
        pen.rectangle((left, top, right, bottom), outline=FRAME, width=FRAME_PX)
        corner = (left + GAP_PX, top + FRAME_PX)
        pen.text(corner, str(close_up.number), fill=FRAME, font=font, stroke_width=FRAME_PX, stroke_fill=INK)
    return np.asarray(page)


def _area_text(pixels: int, scan: Scan) -> str:
    if scan.pixel_area_mm2 is None:
        return f"{pixels:,} px"
    return f"{pixels:,} px, {pixels * scan.pixel_area_mm2:,.1f} sq mm"  # Pillow's own font has no superscripts


def _close_up_row(close_ups: Sequence[_CloseUp], before: Scan, after: Scan, holes: np.ndarray) -> np.ndarray:
    pictures = []
    headings = []
    for close_up in close_ups:
        pictures.append(_outlined(before.cropped(close_up.view).preview(CLOSE_UP_PX), holes[close_up.view]))
        pictures.append(after.cropped(close_up.view).preview(CLOSE_UP_PX))
        headings += [f"Loss {close_up.number}, before: {_area_text(close_up.loss.pixels, before)}", "After"]
    return sheet([pictures], headings, CLOSE_UP_PX)


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    width = max(part.shape[1] for part in parts)
    margins = [np.full((len(part), width - part.shape[1], 3), PAPER, np.uint8) for part in parts]
    return np.vstack([np.hstack(pair) for pair in zip(parts, margins, strict=True)])


def make_sheet(before: Scan, after: Scan, holes: np.ndarray, losses: Sequence[Loss]) -> np.ndarray:
    close_ups = _close_ups(losses, holes)
    overview = _outlined(before.preview(OVERVIEW_PX), holes)
    overview = _with_frames(overview, close_ups, OVERVIEW_PX / max(holes.shape))
    damaged = sum(loss.pixels for loss in losses)
    number = "1 loss" if len(losses) == 1 else f"{len(losses):,} losses"
    headings = [f"Before: {number}, {_area_text(damaged, before)}", "After: the fills are a model's invention"]
    parts = [sheet([[overview, after.preview(OVERVIEW_PX)]], headings, OVERVIEW_PX)]
    for start in range(0, len(close_ups), CLOSE_UPS_A_ROW):
        parts.append(_close_up_row(close_ups[start : start + CLOSE_UPS_A_ROW], before, after, holes))
    return _stacked(parts)
