"""Overlapping tiles, of which only the middle is kept."""

import itertools
import math
from dataclasses import dataclass

Box = tuple[slice, slice]  # rows, columns
STRIDE_PX = 16  # every tile starts at a multiple, so that it meets the networks' strides in the same phase


@dataclass(frozen=True)
class Tile:
    core: Box  # the cores cover the picture exactly once
    window: Box  # the core with its context

    @property
    def core_in_window(self) -> Box:
        return relative(self.core, self.window)


def relative(inner: Box, outer: Box) -> Box:
    """`inner`, counted from the corner of `outer`."""
    rows, columns = inner
    top, left = outer[0].start, outer[1].start
    return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """`box` with a margin, as far as the picture reaches."""
    rows, columns = box
    return (
        slice(max(0, rows.start - margin), min(shape[0], rows.stop + margin)),
        slice(max(0, columns.start - margin), min(shape[1], columns.stop + margin)),
    )


def overlap(a: Box, b: Box) -> Box | None:
    rows, columns = (slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def extent(box: Box) -> tuple[int, int]:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def _spans(length: int, window_px: int, margin_px: int) -> list[slice]:
    parts = 1 if length <= window_px else math.ceil(length / (window_px - 2 * margin_px))
    step = STRIDE_PX * math.ceil(length / parts / STRIDE_PX)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def tiles(shape: tuple[int, ...], window_px: int, margin_px: int) -> list[Tile]:
    cores = itertools.product(_spans(shape[0], window_px, margin_px), _spans(shape[1], window_px, margin_px))
    return [Tile(core, window=grown(core, margin_px, shape)) for core in cores]
