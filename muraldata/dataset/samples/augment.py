"""`augment`: training samples, fixed held-out crops and the default mask bank. The shard is the unit of work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, require_space, sha256_of, stamp_of
from muraldata.base.messages import progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import rng_for
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.base.versions import library_versions
from muraldata.dataset.samples import bank
from muraldata.dataset.samples.plan import ShardTask, plan_shards
from muraldata.dataset.samples.views import Pyramid, fixed_corners, random_view, recolour
from muraldata.dataset.settings import TARGET_MISSING, AugmentSettings, SampleSettings
from muraldata.dataset.storage import shards
from muraldata.dataset.storage.manifest import Manifest, Shard, editing, is_dataset, layer_path
from muraldata.dataset.storage.options import recall
from muraldata.imaging.files import NO_PIXEL_LIMIT, read_image, require_size
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import read_drawing

Transform = Callable[[np.random.Generator, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
SPACE_ADVICE = ", or lower --target or --size, or use --codec jpeg (old shards are kept until the new ones are whole)"


@dataclass(frozen=True)
class AugmentResult:
    dataset: Path
    samples: dict[str, int]  # in each split
    written: int  # shards that this run made
    too_small: list[str]


def _read_source(dataset: Path, name: str) -> Pyramid:
    image = read_image(layer_path(dataset, "images", name), NO_PIXEL_LIMIT)
    drawing_path = layer_path(dataset, "lines", name)
    drawing = read_drawing(drawing_path, NO_PIXEL_LIMIT)
    require_size(drawing_path, drawing, image.shape)
    return Pyramid(image, drawing)


def _transform_for(settings: SampleSettings) -> Transform:
    """What follows the warp: the user's pipeline, or else the colour change."""
    if settings.transforms:
        from muraldata.dataset.samples.transforms import UserTransforms

        return UserTransforms(Path(settings.transforms))
    return lambda rng, image, lines: (recolour(rng, image, settings.colour), lines)


def _samples(task: ShardTask) -> Iterator[shards.Sample]:
    settings = task.settings
    transform = _transform_for(settings)
    for run in task.runs:
        pyramid = _read_source(task.path.parents[1], run.source)
        for variant in range(run.start, run.stop):
            if task.split == "train":
                rng = rng_for(settings.seed, run.source, variant)
                image, lines = pyramid.render(random_view(rng, pyramid.shape, settings), settings.size)
                image, lines = transform(rng, image, lines)
            else:
                top, left = fixed_corners(*pyramid.shape, settings.size)[variant]
                image, lines = pyramid.crop(top, left, settings.size)
            yield shards.Sample(image, lines, sketch_of(image, task.canny), run.source, variant)
        del pyramid  # before the next is read, as one of a large scan takes a gigabyte


def _write(task: ShardTask | bank.BankTask) -> Shard:
    if isinstance(task, bank.BankTask):
        return bank.write_bucket(task)
    if not task.path.exists():  # else an interrupted run finished it: the name stands for the content
        shards.write_samples(task.path, _samples(task), task.count, task.settings.size, task.settings.codec)
    return shards.describe(task.path, task.split, task.count)


def _hash_drawings(manifest: Manifest) -> None:
    """Painters edit drawings between commands, so each is hashed again if it has been touched."""
    for name, source in manifest.sources.items():
        path = manifest.path("lines", name)
        stamp = stamp_of(path)
        if stamp is None:
            raise MuralError(f"{path} is missing. Run build-lines again to redraw it.")
        if stamp != source.lines_stamp:
            source.lines_sha256 = sha256_of(path)
            source.lines_stamp = stamp


def _update_shards(manifest: Manifest, settings: AugmentSettings) -> int:
    """Write the shards and masks that are missing, list them in the manifest, and return the number of new shards."""
    assert settings.target is not None
    sample_tasks = plan_shards(manifest, SampleSettings.part_of(settings), settings.target)
    mask_tasks = bank.plan_for_samples(manifest, settings.seed, settings.size, settings.jobs)
    done = shards.whole_shards(manifest)
    for shard in manifest.shards:
        if shard.file not in done:
            manifest.shard_path(shard).unlink(missing_ok=True)

    all_tasks: list[ShardTask | bank.BankTask] = [*mask_tasks, *sample_tasks]
    todo = [task for task in all_tasks if task.path.name not in done]
    require_space(manifest.folder, sum(task.bytes for task in todo if not task.path.exists()), SPACE_ADVICE)
    for shard in progress(parallel_map(_write, todo, settings.jobs, scheduler=settings.scheduler), "Shards", len(todo)):
        done[shard.file] = shard

    manifest.shards = [done[task.path.name] for task in sample_tasks]
    if mask_tasks:
        manifest.masks = [done[task.path.name] for task in mask_tasks]
    if todo:
        libraries = ["h5py", "albumentations"] if settings.transforms else ["h5py"]
        manifest.versions["augment"] = library_versions(*libraries)
    return sum(isinstance(task, ShardTask) for task in todo)


@documents_options(AugmentSettings)
def augment(
    dataset: PathLike = DEFAULT_DATASET,
    *,
    target: int | None = None,
    size: int | None = None,
    rotation: float | None = None,
    min_span: float | None = None,
    max_span: float | None = None,
    flip: bool | None = None,
    colour: float | None = None,
    transforms: PathLike | None = None,
    codec: str | None = None,
    seed: int | None = None,
    jobs: int | None = AugmentSettings.jobs,
    scheduler: str | None = AugmentSettings.scheduler,
) -> AugmentResult:
    """Write exactly `target` training samples, the held-out crops, and masks if there are none.

    An option left at None is as in the dataset's last run, or else has its default.

    Args:
        dataset: A folder that `build_lines` has made.

    Returns:
        The number of samples in each split, and the sources that are too small to give any.
    """
    given = AugmentSettings.given(locals())
    if target is None and not is_dataset(Path(dataset)):  # nothing could remember one
        raise SettingError(TARGET_MISSING)
    with editing(dataset) as manifest:
        settings = recall(manifest, "augment", AugmentSettings, given)
        manifest.require_sources()
        _hash_drawings(manifest)
        written = _update_shards(manifest, settings)
        manifest.settings["augment"] = SampleSettings.part_of(settings).as_dict() | {
            "target": settings.target,
            "transforms": settings.transforms and Path(settings.transforms).name,
        }
        manifest.keys["augment"] = manifest.keys["build"]
        manifest.save()  # the one moment at which readers change from the old shards to the new
        shards.delete_unlisted(manifest)
    return AugmentResult(Path(dataset), manifest.sample_counts(), written, manifest.too_small)
