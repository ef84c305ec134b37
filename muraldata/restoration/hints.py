"""Colour hints: a dab decides the colour of the outlined region of the hole that it lies in."""

import cv2
import numpy as np

from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, grown, relative
from muraldata.restoration.levels import Level

GAP_RADIUS_PX = 2  # gaps in an outline of up to twice this are closed
REACH_PX, FADE_PX = 320, 64  # a dab's influence ends at REACH_PX, and fades over the last FADE_PX of that
OPEN_RIM_PX = 5  # where no line parts a region from intact paint, the hint fades in over this distance
SHADING_SIGMA_PX = 2.2  # the fill keeps its own variation that is finer than this
SHADING_ROUNDS = 3  # each takes out more of the old colour where that changes fast, as beside an outline
EDGE_SIGMA_PX = 0.7


def _nearest(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel: its distance to the nearest true one, and that one's place in `layer[seeds]`."""
    distance, numbers = cv2.distanceTransformWithLabels(
        (~seeds).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return distance, numbers - 1


def _regions(holes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(H, W) labels of the outlined parts of the holes, with 0 on lines and on intact paint."""
    free = holes & ~lines
    inner = free & ~dilate(lines, GAP_RADIUS_PX)
    number, labels = cv2.connectedComponents(inner.view(np.uint8), connectivity=4)
    if number > 1:  # each takes back the band along its outline
        distance, nearest = _nearest(inner)
        labels = np.where(free & (distance <= GAP_RADIUS_PX + 1), labels[inner][nearest], 0)
    narrow = free & (labels == 0)
    narrow_labels = cv2.connectedComponents(narrow.view(np.uint8), connectivity=4)[1]
    return np.where(narrow, number + narrow_labels, labels)


def _mean_within(layer: np.ndarray, region: np.ndarray) -> np.ndarray:
    """(H, W, 3): the local mean of `layer` over the region's own pixels."""
    weight = region.astype(np.float32)
    total = cv2.GaussianBlur(layer * weight[..., None], (0, 0), SHADING_SIGMA_PX)
    return total / (cv2.GaussianBlur(weight, (0, 0), SHADING_SIGMA_PX)[..., None] + 1e-6)


def apply_hints(level: Level, box: Box, filled: np.ndarray) -> np.ndarray:
    """`filled`, which is `box` of the level, with each hinted region moved to the colour of its nearest dab."""
    around = grown(box, REACH_PX, level.shape)
    holes = level.holes(around)
    colours, dabbed = level.dabs(around)
    if not (dabbed & holes).any():
        return filled
    lines = level.lines(around)
    regions = _regions(holes, lines)
    inside = relative(box, around)
    open_rim = ~holes & dilate(regions > 0, 1) & ~dilate(lines, GAP_RADIUS_PX)
    from_open_rim = cv2.distanceTransform((~open_rim).view(np.uint8), cv2.DIST_L2, 5)[inside]

    picture = filled.astype(np.float32)
    change = np.zeros_like(picture)
    for label in np.intersect1d(regions[dabbed & (regions > 0)], regions[inside]):
        region = regions == label
        distance, nearest = _nearest(dabbed & region)
        wanted = colours[dabbed & region][nearest[inside]].astype(np.float32)
        strength = ((REACH_PX - distance[inside]) / FADE_PX).clip(0, 1) * (from_open_rim / OPEN_RIM_PX).clip(0, 1)
        region = region[inside]
        shift = np.zeros_like(picture)
        for _ in range(SHADING_ROUNDS):
            shift += _mean_within(wanted - picture - shift, region)
        change += shift * (strength * region)[..., None]
    picture += cv2.GaussianBlur(change, (0, 0), EDGE_SIGMA_PX)
    return np.where(holes[inside][..., None], np.rint(picture).clip(0, 255).astype(np.uint8), filled)
