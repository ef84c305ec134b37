"""Masks for the bank, cut from the real damage of the training photographs."""

import functools

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of
from muraldata.dataset.samples.imported_masks import ImportedMask
from muraldata.dataset.storage.damage import read_damage, share_of
from muraldata.dataset.storage.manifest import Manifest
from muraldata.lines.drawings import is_edited
from muraldata.masks.buckets import BUCKETS, bucket_of
from muraldata.masks.read import resized_mask

MAX_SHAPES_A_SOURCE = 32  # so that one large wall does not fill the bank


def damaged_training_sources(manifest: Manifest) -> list[str]:
    """Without those that only have a transparent margin, which is no shape of damage."""
    names = []
    for name in manifest.names_in("train"):
        source = manifest.sources[name]
        if source.damage_share and (source.damage_from or is_edited(manifest.path("damage", name))):
            names.append(name)
    return names


def _shapes_of(name: str, manifest: Manifest, size: int, seed: int) -> list[ImportedMask]:
    """Squares of the mask at its own scale, half a square apart."""
    damage = read_damage(manifest.path("damage", name), manifest.sources[name].shape)
    if damage is None:
        return []
    side = min(size, *damage.shape)
    step = max(1, side // 2)
    squares = np.lib.stride_tricks.sliding_window_view(damage, (side, side))[::step, ::step]
    places = [place for place in np.ndindex(squares.shape[:2]) if bucket_of(share_of(squares[place]))]
    places.sort(key=lambda place: key_of(seed, name, place))
    masks = [resized_mask(squares[place], size) for place in places[:MAX_SHAPES_A_SOURCE]]
    return [ImportedMask.of(mask, file=f"damage/{name}.png") for mask in masks]


def damage_shapes(
    manifest: Manifest, size: int, seed: int, most: int, jobs: int | None
) -> dict[str, list[ImportedMask]]:
    """Up to `most` distinct shapes for each bucket."""
    cut = functools.partial(_shapes_of, manifest=manifest, size=size, seed=seed)
    found = parallel_map(cut, damaged_training_sources(manifest), jobs, threads=True)
    unique = {mask.sha256: mask for masks in found for mask in masks}
    if not unique:
        raise MuralError(
            f"No training photograph in {manifest.folder} has damage that covers 1 to 60 % of a crop. "
            "Give build-lines their masks with --damage, or give masks --no-from-damage."
        )
    masks = sorted(unique.values(), key=lambda mask: key_of(seed, mask.sha256))
    return {bucket: [mask for mask in masks if bucket_of(mask.hole_share) == bucket][:most] for bucket in BUCKETS}
