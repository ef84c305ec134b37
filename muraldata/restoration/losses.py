"""The separate losses of a mask, with their areas and boxes."""

from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.imaging.tiles import Box

STRIP_PIXELS = 4_000_000  # labels for a whole scan would take 4 bytes a pixel


@dataclass(frozen=True)
class Loss:
    """Damaged pixels that touch, at a side or at a corner."""

    pixels: int
    box: Box


def _touching(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """(2, N) pairs of pieces that touch across two rows of piece numbers, in which -1 is intact."""
    pairs = np.hstack([(upper, lower), (upper[1:], lower[:-1]), (upper[:-1], lower[1:])])
    return pairs[:, (pairs >= 0).all(axis=0)]


def _pieces(holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The losses of each strip, as (N, 5) rows of OpenCV's statistics, and the (2, M) pairs of them that touch."""
    strip_rows = max(1, STRIP_PIXELS // holes.shape[1])
    pieces = []
    links = []
    number = 0
    last_row = np.full(holes.shape[1], -1)
    for top in range(0, len(holes), strip_rows):
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(holes[top : top + strip_rows].view(np.uint8))
        statistics[:, cv2.CC_STAT_TOP] += top
        pieces.append(statistics[1:])
        outer_rows = np.where(labels[[0, -1]] > 0, labels[[0, -1]] + number - 1, -1)
        links.append(_touching(last_row, outer_rows[0]))
        last_row = outer_rows[1]
        number += len(statistics) - 1
    return np.vstack(pieces), np.hstack(links)


def _loss_numbers(pieces: int, links: np.ndarray) -> np.ndarray:
    if not links.size:
        return np.arange(pieces)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(pieces, pieces))
    return connected_components(graph, directed=False)[1]


def list_losses(holes: np.ndarray) -> list[Loss]:
    """The largest first, and equal ones from the top down."""
    pieces, links = _pieces(holes)
    if not len(pieces):
        return []
    numbers = _loss_numbers(len(pieces), links)
    order = np.argsort(numbers)
    firsts = np.unique(numbers[order], return_index=True)[1]
    left, top, width, height, pixels = pieces[order].T
    lefts, tops = np.minimum.reduceat([left, top], firsts, axis=1).tolist()
    rights, bottoms = np.maximum.reduceat([left + width, top + height], firsts, axis=1).tolist()
    areas = np.add.reduceat(pixels, firsts).tolist()
    boxes = zip(map(slice, tops, bottoms), map(slice, lefts, rights), strict=True)
    losses = [Loss(area, box) for area, box in zip(areas, boxes, strict=True)]
    return sorted(losses, key=lambda loss: (-loss.pixels, loss.box[0].start, loss.box[1].start))
