"""The held-out pairs of an imported set: whole pictures, each with its own mask, read from their PNG files."""

import functools
from collections import defaultdict
from collections.abc import Iterable

from muraldata.base.errors import MuralError
from muraldata.base.files import sha256_of
from muraldata.base.seeds import key_of
from muraldata.base.settings import reject_unknown
from muraldata.dataset.storage.damage import clear_of, current_damage_hash, read_damage
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.pairs import Pair, Pairs, chosen_buckets
from muraldata.imaging.files import NO_PIXEL_LIMIT, read_image, require_size
from muraldata.imaging.layers import read_layer
from muraldata.lines.drawings import read_drawing
from muraldata.masks.buckets import BUCKETS

# A publisher's mask is scored whatever its hole share.
ALL_BUCKETS = {"0-1": (0.0, 0.01), **BUCKETS, "60-100": (0.6, 1.0)}


def _bucket(hole_share: float) -> str:
    return next(name for name, (_, high) in ALL_BUCKETS.items() if hole_share <= high)


class WholePairs(Pairs):
    """Pairs of the same picture are neighbours, as they are among crops."""

    def __init__(self, manifest: Manifest, split: str, buckets: Iterable[str] | None = None) -> None:
        self.buckets = chosen_buckets(buckets, ALL_BUCKETS)
        manifest.require_sources()
        self.manifest = manifest
        self.split = split
        self.masks_per_picture = 1

        pictures_of: dict[str, dict[str, int]] = defaultdict(dict)  # by photograph, the number of each of its pictures
        rows = []
        for name in manifest.names_in(split):
            source = manifest.sources[name]
            origin = source.origin or name
            variant = pictures_of[origin].setdefault(source.pixels_sha256, len(pictures_of[origin]))
            if _bucket(source.hole_share) in self.buckets:
                rows.append((origin, variant, source.hole_share, name))
        self._rows = [(origin, variant, name) for origin, variant, _, name in sorted(rows)]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def pixel_count(self) -> int:
        sources = [self.manifest.sources[name] for _, _, name in self._rows]
        return sum(source.width * source.height for source in sources)

    @functools.cached_property
    def key(self) -> str:
        content = []
        for _, _, name in self._rows:
            source = self.manifest.sources[name]
            edited = [sha256_of(self.manifest.path("lines", name)), current_damage_hash(self.manifest, name)]
            content.append([name, source.image_sha256, source.sketch_sha256, source.mask_sha256, *edited])
        return key_of(content)

    def pair(self, index: int, epoch: int = 0) -> Pair:
        origin, variant, name = self._rows[index]
        manifest = self.manifest
        image = read_image(manifest.path("images", name), NO_PIXEL_LIMIT)
        lines = read_drawing(manifest.path("lines", name), NO_PIXEL_LIMIT)
        require_size(manifest.path("lines", name), lines, image.shape)
        sketch = read_layer(manifest.path("sketches", name), NO_PIXEL_LIMIT).darkest == 0
        mask = read_layer(manifest.path("masks", name), NO_PIXEL_LIMIT).darkest > 0
        damage = None
        if current_damage_hash(manifest, name):
            damage = read_damage(manifest.path("damage", name), image.shape)
        if damage is not None:
            clear = clear_of(damage)
            lines &= clear
            sketch &= clear
            mask &= ~damage
        bucket = _bucket(manifest.sources[name].hole_share)
        return Pair(image, lines, sketch, origin, variant, damage, mask, bucket, own_name=name.partition("/")[2])


def open_pairs(manifest: Manifest, split: str, buckets: Iterable[str] | None = None) -> Pairs:
    """A split's pairs, whether they are cut by `augment` or whole."""
    reject_unknown([split], SPLITS, "split")
    if split not in manifest.splits:
        manifest.require_sources()
        raise MuralError(
            f"{manifest.folder} has no {split} pictures. Its set has only {' and '.join(manifest.splits)}."
        )
    if split in manifest.whole_splits:
        return WholePairs(manifest, split, buckets)
    return Pairs(manifest, split, buckets)
