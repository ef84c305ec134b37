"""The flecks and stains of the plain paint around a deep hole, copied into its fill.

A model keeps its texture faint, since a fleck in the wrong place is an error. Over a wide area that looks retouched.
"""

import cv2
import numpy as np

from muraldata.base.seeds import rng_for
from muraldata.imaging.morphology import dilate
from muraldata.models.patch_search import Search, copy_from, find_offsets
from muraldata.models.texture import blur, saturated, spread_out

SEARCH = Search(cell_px=16, tap_px=6, coherence=0.7, reuse_cost=0.4)
COLOUR_WEIGHT = 0.6  # in the search, beside the roughness's 1
MARK_SIGMA_PX = 5.5  # what is finer than this is a mark
EDGE_SIGMA_PX, EDGE_SLOPE = 4.0, 0.011  # colour that still changes by this much a pixel after such a blur is an edge
LONGEST_MARK_PX = 48
CLEAR_OF_FORMS_PX = 4
ROUGHNESS_SIGMAS_PX = ((5.0, 1.0), (20.0, 0.02))  # each with its weight: the nearest plain paint counts most
WHOLE_WINDOW_WEIGHT = 1e-5
MARK_LIMIT = 8.0  # a mark saturates at this multiple of the roughness
LEAST_ROUGHNESS = 1e-4
FADE_FROM_PX, FADE_TO_PX = 3, 14  # from intact paint, lines and edges
# Marks fade out where a window has little plain paint, which would be stamped over and over.
TOO_LITTLE_SHARE, ENOUGH_SHARE = 0.1, 0.2


def _long_parts(layer: np.ndarray) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(layer.view(np.uint8))
    lengths_px = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    return layer & (lengths_px > LONGEST_MARK_PX)[labels]


def _near_forms(picture: np.ndarray, holes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(H, W) bool: the painter's edges and strokes. A fleck has an outline too, but a short one."""
    soft = blur(picture, EDGE_SIGMA_PX)
    across, down = (cv2.Sobel(soft, cv2.CV_32F, dx, dy, ksize=1, scale=0.5) for dx, dy in ((1, 0), (0, 1)))
    slopes = np.hypot(across, down)  # (H, W, 3)
    edges = _long_parts(slopes.max(axis=2) > EDGE_SLOPE)
    return dilate(edges | _long_parts(lines) | (lines & holes), CLEAR_OF_FORMS_PX)


def _roughness(marks: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """(H, W): the root mean square of the marks, carried from the `plain` paint to everywhere."""
    weighted = np.dstack([np.square(marks).mean(axis=2) * plain, plain])
    spread = spread_out(weighted, ROUGHNESS_SIGMAS_PX, WHOLE_WINDOW_WEIGHT)
    return np.sqrt(spread[..., 0] / spread[..., 1]) + LEAST_ROUGHNESS


def weathered(filled: np.ndarray, holes: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8: a filled window whose plain areas have the marks of its plain, intact paint.

    Outlines and edges are neither copied nor covered.
    """
    picture = filled.astype(np.float32) / 255
    has_forms = _near_forms(picture, holes, lines)
    plain = ~holes & ~has_forms
    strength = np.interp(plain.mean(), (TOO_LITTLE_SHARE, ENOUGH_SHARE), (0, 1))
    if not strength:
        return filled

    colour = blur(picture, MARK_SIGMA_PX)
    marks = picture - colour
    roughness = _roughness(marks, plain)
    rng = rng_for("weathering")
    offsets = find_offsets(np.dstack([COLOUR_WEIGHT * colour, roughness]), ~plain, SEARCH, rng)
    sources = offsets.sources(holes.shape, offsets.ragged_borders(holes.shape, rng))
    copied = saturated(copy_from(marks * plain[..., None], sources), MARK_LIMIT * roughness)

    depth_px = cv2.distanceTransform((holes & ~has_forms).view(np.uint8), cv2.DIST_L2, 3)
    has_source = copy_from(plain.view(np.uint8), sources)
    share = (strength * has_source * np.interp(depth_px, (FADE_FROM_PX, FADE_TO_PX), (0, 1)))[..., None]
    mixed = colour + share * copied + np.sqrt(1 - share**2) * marks  # which keeps the grain's strength
    return np.rint(255 * mixed).clip(0, 255).astype(np.uint8)
