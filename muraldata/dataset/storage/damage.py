"""A source's damage mask: damage/<name>.png, white where the photograph itself is damaged. Most sources have none."""

from pathlib import Path

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import sha256_of, stamp_of
from muraldata.dataset.storage.manifest import Manifest, Source
from muraldata.imaging.files import NO_PIXEL_LIMIT, require_size
from muraldata.imaging.layers import Layer, read_layer, write_bits
from muraldata.lines.drawings import write_drawing
from muraldata.masks.read import holes_in

RIM_PX = 3  # how far from a loss the line network and Canny draw its outline
MAX_DAMAGE_SHARE = 0.5  # of a crop that is still used


def _is_black_and_white(layer: Layer) -> bool:
    """As nearly every mask is, which spares the search for soft edges and noise."""
    is_grey = np.array_equal(layer.darkest, layer.brightest)
    return layer.alpha is None and is_grey and np.count_nonzero(layer.darkest) == np.count_nonzero(layer.darkest == 255)


def read_damage(path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    """H x W bool, True on damage. None if there is no file, or it marks nothing."""
    if not path.exists():
        return None
    layer = read_layer(path, NO_PIXEL_LIMIT)
    damage = layer.darkest > 0 if _is_black_and_white(layer) else holes_in(layer, invert=False, path=path)[0]
    require_size(path, damage, shape)
    return damage if damage.any() else None


def write_damage(path: Path, damage: np.ndarray) -> None:
    """A mask that muraldata may replace. Like a drawing, it carries its own hash, by which `is_edited` knows it."""
    write_drawing(path, ~damage)


def write_edited_damage(path: Path, damage: np.ndarray) -> None:
    """A person's mask, which no command replaces or deletes."""
    write_bits(path, damage)


def share_of(layer: np.ndarray | None) -> float:
    return 0.0 if layer is None else np.count_nonzero(layer) / layer.size


def clear_of(damage: np.ndarray, rim_px: int = RIM_PX) -> np.ndarray:
    """H x W bool: where a line can be the painting's own, and not the outline of a loss."""
    side_px = 2 * rim_px + 1
    return ~cv2.dilate(damage.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_RECT, (side_px, side_px))).view(bool)


def damage_hash(source: Source, path: Path) -> str:
    """The file's hash, or "" if there is none. An untouched file is not read."""
    stamp = stamp_of(path)
    if stamp is None:
        return ""
    return source.damage_sha256 if stamp == source.damage_stamp else sha256_of(path)


def note_damage(source: Source, path: Path, damage: np.ndarray | None) -> None:
    source.damage_sha256 = damage_hash(source, path)
    source.damage_stamp = stamp_of(path)
    source.damage_share = share_of(damage)


def current_damage_hash(manifest: Manifest, name: str) -> str:
    """`damage_hash`, but a lost mask is an error: without it, damage would pass for paint."""
    source = manifest.sources[name]
    path = manifest.path("damage", name)
    digest = damage_hash(source, path)
    if not digest and source.came_with_damage:
        raise MuralError(
            f"{path} is missing. Run {manifest.builder} again to restore it. To mark no damage, paint it black."
        )
    return digest


def refresh_damage(manifest: Manifest) -> None:
    """People edit masks between commands, so bring each source's record up to date."""
    for name, source in manifest.sources.items():
        path = manifest.path("damage", name)
        if current_damage_hash(manifest, name) != source.damage_sha256:
            note_damage(source, path, read_damage(path, source.shape))
        elif source.damage_sha256:
            source.damage_stamp = stamp_of(path)
