"""Overlapping tiles, of which only the middle is kept."""

import math
from dataclasses import dataclass

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    core: Box  # the cores cover the picture exactly once
    window: Box  # the core with its context

    @property
    def core_in_window(self) -> Box:
        return relative(self.core, self.window)


def relative(inner: Box, outer: Box) -> Box:
    rows, columns = (slice(i.start - o.start, i.stop - o.start) for i, o in zip(inner, outer, strict=True))
    return rows, columns


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    rows, columns = (
        slice(max(0, span.start - margin), min(side, span.stop + margin))
        for span, side in zip(box, shape, strict=False)
    )
    return rows, columns


def extent(box: Box) -> tuple[int, int]:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def _spans(length: int, window_px: int, margin_px: int) -> list[slice]:
    parts = 1 if length <= window_px else math.ceil(length / (window_px - 2 * margin_px))
    step = 16 * math.ceil(length / parts / 16)  # so that every tile meets the networks' strides in the same phase
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def tiles(shape: tuple[int, ...], window_px: int, margin_px: int) -> list[Tile]:
    rows, columns = (_spans(side, window_px, margin_px) for side in shape[:2])
    return [Tile((r, c), grown((r, c), margin_px, shape)) for r in rows for c in columns]
