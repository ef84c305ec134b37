"""Which shards a dataset needs. A shard's file name is a hash of all that decides its content."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file, sha256_of
from muraldata.base.messages import count, log
from muraldata.base.seeds import key_of
from muraldata.dataset.samples.views import fixed_corners
from muraldata.dataset.settings import SampleSettings, key_fields
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.shards import sample_bytes

SHARD_BYTES = 100_000_000
MIN_TRAINING_SHARDS = 16  # so that a small dataset still keeps many cores busy
MIN_SAMPLES_PER_SHARD = 64
NAMES_SHOWN = 5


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

    @property
    def count(self) -> int:
        return sum(run.stop - run.start for run in self.runs)

    @property
    def bytes(self) -> int:
        return self.count * sample_bytes(self.settings.size, self.settings.codec)


def _require_every_split(manifest: Manifest) -> None:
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


def _usable_sources(manifest: Manifest, size: int) -> dict[str, list[str]]:
    """The names in each split, without those smaller than a sample, which are noted in the manifest."""
    _require_every_split(manifest)
    sources = manifest.sources
    usable = {}
    for split in SPLITS:
        names = manifest.names_in(split)
        usable[split] = [name for name in names if sources[name].shorter_side >= size]
        if not usable[split]:
            largest = max(sources[name].shorter_side for name in names)
            raise MuralError(
                f"Every {split} source is smaller than {size} px. Use --size {largest} or less, or add larger ones."
            )

    small = sorted(name for name, source in sources.items() if source.shorter_side < size)
    manifest.too_small = small
    if small:
        shown = ", ".join(small[:NAMES_SHOWN]) + (" and others (see the report)" if len(small) > NAMES_SHOWN else "")
        log.warning("Left out %s smaller than %d px: %s.", count(len(small), "source"), size, shown)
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


def _tasks(
    manifest: Manifest, split: str, shards: Iterator[list[Run]], settings: SampleSettings, recipe: dict[str, Any]
) -> Iterator[ShardTask]:
    canny = manifest.line_settings.canny
    folder = manifest.folder.resolve() / "shards"
    sources = manifest.sources
    for index, runs in enumerate(shards):
        content = [(*run, sources[run.source].image_sha256, sources[run.source].lines_sha256) for run in runs]
        path = folder / f"{split}-{index:05d}-{key_of(recipe, canny, content)}.h5"
        yield ShardTask(path, split, runs, settings, canny)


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
    shards = _pack(_spread(target, usable["train"], settings.seed), per_shard)
    tasks = list(_tasks(manifest, "train", shards, settings, recipe))

    size = settings.size
    for split in ("val", "test"):
        sources = {name: manifest.sources[name] for name in usable[split]}
        crops = {name: len(fixed_corners(source.height, source.width, size)) for name, source in sources.items()}
        tasks += _tasks(manifest, split, _pack(crops, most_per_shard), SampleSettings(size=size), {"size": size})
    return tasks
