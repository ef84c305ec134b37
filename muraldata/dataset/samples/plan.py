"""Which shards a dataset needs. A shard's file name is a hash of all that decides its content."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file, sha256_of
from muraldata.base.messages import count, log, some_of
from muraldata.base.seeds import key_of
from muraldata.dataset.samples.crops import fixed_corners
from muraldata.dataset.settings import SampleSettings, key_fields
from muraldata.dataset.storage.damage import MAX_DAMAGE_SHARE, read_damage
from muraldata.dataset.storage.manifest import SPLITS, Manifest, Source
from muraldata.dataset.storage.shards import sample_bytes

SHARD_BYTES = 100_000_000
MIN_TRAINING_SHARDS = 16  # so that a small dataset still keeps many cores busy
MIN_SAMPLES_PER_SHARD = 64


class Run(NamedTuple):
    """Consecutive samples of one source."""

    source: str
    start: int  # the first variant
    stop: int


@dataclass(frozen=True)
class ShardTask:
    path: Path
    split: str
    runs: list[Run]
    settings: SampleSettings
    canny: tuple[float, float]
    has_damage: bool

    @property
    def count(self) -> int:
        return sum(run.stop - run.start for run in self.runs)

    @property
    def bytes(self) -> int:
        return self.count * sample_bytes(self.settings.size, self.settings.codec, self.has_damage)


def _require_every_split(manifest: Manifest) -> None:
    if manifest.is_imported:
        if not manifest.names_in("train"):
            scoring = manifest.command("evaluate --shards {}")
            raise MuralError(f"{manifest.folder} has no training pictures to cut. To score its pairs, run: {scoring}")
        return
    empty = " or ".join(split for split in SPLITS if not manifest.names_in(split))
    if not empty:
        return
    if "split_file" in manifest.keys:
        raise MuralError(f"The split file leaves no picture for {empty}. Change it, and run build-lines again.")
    raise MuralError(
        f"Too few sources to split: {count(len(manifest.sources), 'picture')} of "
        f"{count(len(manifest.groups()), 'distinct painting')} leave none for {empty}, "
        "so add photographs of other paintings and run build-lines again."
    )


def _crop_count(manifest: Manifest, name: str, size: int) -> int:
    """The number of a source's fixed crops. With none, it gives no training samples either."""
    source = manifest.sources[name]
    damage_matters = source.damage_share > (MAX_DAMAGE_SHARE if source.split == "train" else 0)
    damage = read_damage(manifest.path("damage", name), source.shape) if damage_matters else None
    return len(fixed_corners(source.shape, size, damage))


def _large_enough(manifest: Manifest, split: str, size: int) -> list[str]:
    sides = {name: manifest.sources[name].shorter_side for name in manifest.names_in(split)}
    largest = max(sides.values())
    if largest < size:
        raise MuralError(
            f"Every {split} source is smaller than {size} px. Use --size {largest} or less, or add larger ones."
        )
    manifest.too_small += [name for name, side in sides.items() if side < size]
    return [name for name, side in sides.items() if side >= size]


def _usable_sources(manifest: Manifest, size: int) -> dict[str, dict[str, int]]:
    """By split, the sources that give samples, with their numbers of fixed crops. The manifest notes the others."""
    _require_every_split(manifest)
    manifest.too_small = []
    manifest.too_damaged = []
    usable = {}
    for split in [split for split in manifest.splits if split not in manifest.whole_splits]:
        crops = {name: _crop_count(manifest, name, size) for name in _large_enough(manifest, split, size)}
        manifest.too_damaged += [name for name, number in crops.items() if not number]
        usable[split] = {name: number for name, number in crops.items() if number}
        if not usable[split]:
            raise MuralError(
                f"Every {split} source is mostly damage, in any crop of {size} px. Use a smaller --size, or add other "
                "photographs. If black is the damage in your masks, run build-lines again with --invert."
            )

    reasons = {f"smaller than {size} px": manifest.too_small, "with too little intact paint": manifest.too_damaged}
    for reason, names in reasons.items():
        names.sort()
        if names:
            log.warning("Left out %s %s: %s.", count(len(names), "source"), reason, some_of(names))
    return usable


def _pack(samples_of: dict[str, int], per_shard: int) -> Iterator[list[Run]]:
    """The runs of each shard. A source's samples may go on in the next shard."""
    runs = []
    room = per_shard
    for name, number in samples_of.items():
        start = 0
        while start < number:
            stop = min(number, start + room)
            runs.append(Run(name, start, stop))
            room -= stop - start
            start = stop
            if not room:
                yield runs
                runs = []
                room = per_shard
    if runs:
        yield runs


def _spread(target: int, names: list[str], seed: int) -> dict[str, int]:
    each, remainder = divmod(target, len(names))
    one_more = set(sorted(names, key=lambda name: key_of(seed, name))[:remainder])
    return {name: each + 1 if name in one_more else each for name in names}


def _content_hashes(source: Source) -> list[str]:
    hashes = [source.image_sha256, source.lines_sha256]
    return [*hashes, source.damage_sha256] if source.damage_share else hashes


def _tasks(
    manifest: Manifest, split: str, shards: Iterator[list[Run]], settings: SampleSettings, recipe: dict[str, Any]
) -> Iterator[ShardTask]:
    canny = manifest.line_settings.canny
    folder = manifest.folder.resolve() / "shards"
    sources = manifest.sources
    for index, runs in enumerate(shards):
        content = [(*run, *_content_hashes(sources[run.source])) for run in runs]
        path = folder / f"{split}-{index:05d}-{key_of(recipe, canny, content)}.h5"
        has_damage = any(sources[run.source].damage_share for run in runs)
        yield ShardTask(path, split, runs, settings, canny, has_damage)


def plan_shards(manifest: Manifest, settings: SampleSettings, target: int) -> list[ShardTask]:
    """The shards of `target` training samples, then those of the held-out crops."""
    usable = _usable_sources(manifest, settings.size)
    most_per_shard = max(1, SHARD_BYTES // sample_bytes(settings.size, "raw"))

    recipe = key_fields(settings) | {"opencv": cv2.__version__}
    if settings.transforms:
        pipeline = existing_file(settings.transforms, "pipeline file").resolve()
        settings = dataclasses.replace(settings, transforms=str(pipeline))
        recipe["transforms"] = sha256_of(pipeline)
    per_shard = min(most_per_shard, max(MIN_SAMPLES_PER_SHARD, target // MIN_TRAINING_SHARDS))
    shards = _pack(_spread(target, list(usable["train"]), settings.seed), per_shard)
    tasks = list(_tasks(manifest, "train", shards, settings, recipe))

    size = settings.size
    for split in [split for split in usable if split != "train"]:
        tasks += _tasks(
            manifest, split, _pack(usable[split], most_per_shard), SampleSettings(size=size), {"size": size}
        )
    return tasks
