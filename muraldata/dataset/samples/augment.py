"""`augment`: training samples, fixed held-out crops and the default mask bank. The shard is the unit of work."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, existing_file, require_space, sha256_of, stamp_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of, rng_for
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.base.versions import library_versions
from muraldata.dataset.samples import bank
from muraldata.dataset.samples.views import Pyramid, fixed_corners, random_view, recolour
from muraldata.dataset.settings import AugmentSettings, SampleSettings
from muraldata.dataset.storage import shards
from muraldata.dataset.storage.manifest import SPLITS, Manifest, Shard, editing, layer_path
from muraldata.imaging.files import read_image, require_size
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import read_drawing

SHARD_BYTES, MIN_SHARDS = 100_000_000, 16
Run = tuple[str, int, int]  # a source, its first variant, and one past its last


@dataclass(frozen=True)
class AugmentResult:
    dataset: Path
    samples: dict[str, int]  # in each split
    written: int  # shards that this run made
    too_small: list[str]


@dataclass(frozen=True)
class ShardTask:
    path: Path
    split: str
    runs: list[Run]
    settings: SampleSettings
    canny: tuple[float, float]

    @property
    def count(self) -> int:
        return sum(stop - start for _, start, stop in self.runs)


def _read_source(folder: Path, name: str) -> Pyramid:
    image = read_image(layer_path(folder, "images", name), max_pixels=2**62)
    drawing = read_drawing(layer_path(folder, "lines", name), max_pixels=2**62)
    require_size(layer_path(folder, "lines", name), drawing, image.shape)
    return Pyramid(image, drawing)


def _samples(task: ShardTask) -> Iterator[shards.Sample]:
    settings, size, folder, own = task.settings, task.settings.size, task.path.parents[1], None
    if settings.transforms:
        from muraldata.dataset.samples.transforms import UserTransforms

        own = UserTransforms(Path(settings.transforms))
    for name, start, stop in task.runs:
        pyramid = _read_source(folder, name)
        for variant in range(start, stop):
            if task.split == "train":
                rng = rng_for(settings.seed, name, variant)
                image, lines = pyramid.render(random_view(rng, pyramid.shape, settings), size)
                image, lines = own(rng, image, lines) if own else (recolour(rng, image, settings.colour), lines)
            else:
                image, lines = pyramid.crop(*fixed_corners(*pyramid.shape, size)[variant], size)
            yield shards.Sample(image, lines, sketch_of(image, task.canny), name, variant)
        del pyramid  # before the next is read, as one of a large scan takes a gigabyte


def _write(task: ShardTask | bank.BankTask) -> Shard:
    if isinstance(task, bank.BankTask):
        return bank.write_bucket(task)
    if not task.path.exists():  # else an interrupted run finished it: the name stands for the content
        shards.write_samples(task.path, _samples(task), task.count, task.settings.size, task.settings.codec)
    return shards.describe(task.path, task.split, task.count)


def _usable_sources(manifest: Manifest, size: int) -> dict[str, list[str]]:
    if not all(manifest.names_in(split) for split in SPLITS):
        groups = len({source.group for source in manifest.sources.values()})
        empty = " or ".join(split for split in SPLITS if not manifest.names_in(split))
        raise MuralError(
            f"Too few sources to split: {count(len(manifest.sources), 'picture')} of "
            f"{count(groups, 'distinct painting')} leave none for {empty}, "
            "so add photographs of other paintings and run build-lines again."
        )
    small = {name for name, source in manifest.sources.items() if min(source.width, source.height) < size}
    manifest.too_small = sorted(small)
    usable = {split: [name for name in manifest.names_in(split) if name not in small] for split in SPLITS}
    for split, names in usable.items():
        if not names:
            best = max(min(manifest.sources[n].width, manifest.sources[n].height) for n in manifest.names_in(split))
            raise MuralError(
                f"Every {split} source is smaller than {size} px. Use --size {best} or less, or add larger ones."
            )
    if small:
        shown = ", ".join(manifest.too_small[:5]) + (" and others (see the report)" if len(small) > 5 else "")
        log.warning("Left out %s smaller than %d px: %s.", count(len(small), "source"), size, shown)
    return usable


def _note_drawings(manifest: Manifest) -> None:
    """Painters edit drawings between commands, so each is hashed again if it has been touched."""
    for name, source in manifest.sources.items():
        path = manifest.path("lines", name)
        if (stamp := stamp_of(path)) is None:
            raise MuralError(f"{path} is missing. Run build-lines again to redraw it.")
        if stamp != source.lines_stamp:
            source.lines_sha256, source.lines_stamp = sha256_of(path), stamp


def _pack(variants: dict[str, int], per_shard: int) -> Iterator[list[Run]]:
    runs, room = [], per_shard
    for name, number in variants.items():
        start = 0
        while start < number:
            stop = min(number, start + room)
            runs.append((name, start, stop))
            room, start = room - (stop - start), stop
            if not room:
                yield runs
                runs, room = [], per_shard
    if runs:
        yield runs


def _plan(manifest: Manifest, given: AugmentSettings) -> list[ShardTask]:
    assert given.target is not None
    sources, canny, tasks = manifest.sources, manifest.line_settings.canny, []
    for split, names in _usable_sources(manifest, given.size).items():
        per_shard = max(1, SHARD_BYTES // shards.sample_bytes(given.size, "raw"))
        if split == "train":
            each, spare = divmod(given.target, len(names))
            lucky = set(sorted(names, key=lambda name: key_of(given.seed, name))[:spare])
            variants = {name: each + (name in lucky) for name in names}
            per_shard = min(per_shard, max(64, given.target // MIN_SHARDS))
            own = existing_file(given.transforms, "pipeline file").resolve() if given.transforms else None
            settings = dataclasses.replace(SampleSettings.part_of(given), transforms=str(own) if own else None)
            recipe = settings.as_dict() | {"transforms": own and sha256_of(own), "opencv": cv2.__version__}
        else:
            variants = {
                name: len(fixed_corners(sources[name].height, sources[name].width, given.size)) for name in names
            }
            settings, recipe = SampleSettings(size=given.size), {"size": given.size}
        for index, runs in enumerate(_pack(variants, per_shard)):
            content = [(*run, sources[run[0]].image_sha256, sources[run[0]].lines_sha256) for run in runs]
            name = f"{split}-{index:05d}-{key_of(recipe, canny, content)}.h5"
            tasks.append(ShardTask(manifest.folder.resolve() / "shards" / name, split, runs, settings, canny))
    return tasks


def augment(dataset: PathLike = DEFAULT_DATASET, **options: Any) -> AugmentResult:
    """Write exactly `target` training samples, and the held-out crops. Options: `AugmentSettings`."""
    settings = AugmentSettings.parse(options)
    with editing(dataset) as manifest:
        manifest.require_sources()
        _note_drawings(manifest)
        tasks = _plan(manifest, settings)
        done = {shard.file: shard for shard in manifest.shards if shards.is_whole(manifest, shard)}
        for shard in manifest.shards:
            if shard.file not in done:
                manifest.shard_path(shard).unlink(missing_ok=True)
        todo = [task for task in tasks if task.path.name not in done]
        mask_tasks: list[bank.BankTask] = []
        if not (manifest.settings.get("own_masks") and bank.is_whole(manifest, settings.size)):
            mask_tasks, _ = bank.plan_bank(
                manifest, bank.stored_settings(manifest, settings.seed), settings.size, settings.jobs
            )
        needed = sum(
            t.count * shards.sample_bytes(settings.size, t.settings.codec) for t in todo if not t.path.exists()
        )
        advice = ", or lower --target or --size, or use --codec jpeg (old shards are kept until the new ones are whole)"
        require_space(manifest.folder, needed + bank.bank_bytes(mask_tasks), advice)

        work: list[ShardTask | bank.BankTask] = [*mask_tasks, *todo]
        for shard in progress(
            parallel_map(_write, work, settings.jobs, scheduler=settings.scheduler), "Shards", len(work)
        ):
            done[shard.file] = shard
        manifest.shards = [done[task.path.name] for task in tasks]
        manifest.masks = [done[task.path.name] for task in mask_tasks] or manifest.masks
        manifest.settings["augment"] = SampleSettings.part_of(settings).as_dict() | {
            "target": settings.target,
            "transforms": settings.transforms and Path(settings.transforms).name,
        }
        if work:
            manifest.versions["augment"] = library_versions("h5py", *["albumentations"] * bool(settings.transforms))
        manifest.keys["augment"] = manifest.keys["build"]
        manifest.save()  # the one moment at which readers change from the old shards to the new
        for path in shards.unlisted(manifest, (shard.file for shard in manifest.shards + manifest.masks)):
            path.unlink()
    return AugmentResult(Path(dataset), manifest.sample_counts(), len(todo), manifest.too_small)
