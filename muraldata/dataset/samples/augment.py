"""`augment`: training samples, fixed held-out crops and the default mask bank. The shard is the unit of work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, require_space, sha256_of, stamp_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import rng_for
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.base.versions import library_versions
from muraldata.dataset.samples import bank
from muraldata.dataset.samples.crops import ViewChooser, fixed_corners
from muraldata.dataset.samples.plan import Run, ShardTask, plan_shards
from muraldata.dataset.samples.views import Layers, Pyramid, recolour
from muraldata.dataset.settings import TARGET_MISSING, AugmentSettings, SampleSettings
from muraldata.dataset.storage import shards
from muraldata.dataset.storage.damage import clear_of, read_damage, refresh_damage
from muraldata.dataset.storage.manifest import Manifest, Shard, editing, is_dataset, layer_path
from muraldata.dataset.storage.options import recall
from muraldata.imaging.files import NO_PIXEL_LIMIT, read_image, require_size
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import read_drawing

Transform = Callable[[np.random.Generator, np.ndarray, np.ndarray, np.ndarray | None], Layers]
SPACE_ADVICE = ", or lower --target or --size, or use --codec jpeg (old shards are kept until the new ones are whole)"


@dataclass(frozen=True)
class AugmentResult:
    dataset: Path
    samples: dict[str, int]  # in each split
    written: int  # shards that this run made
    too_small: list[str]
    too_damaged: list[str]


def _read_source(dataset: Path, name: str) -> Pyramid:
    image = read_image(layer_path(dataset, "images", name), NO_PIXEL_LIMIT)
    drawing_path = layer_path(dataset, "lines", name)
    drawing = read_drawing(drawing_path, NO_PIXEL_LIMIT)
    require_size(drawing_path, drawing, image.shape)
    return Pyramid(image, drawing, read_damage(layer_path(dataset, "damage", name), image.shape))


def _transform_for(settings: SampleSettings) -> Transform:
    """What follows the warp: the user's pipeline, or else the colour change."""
    if settings.transforms:
        from muraldata.dataset.samples.transforms import UserTransforms

        return UserTransforms(Path(settings.transforms))
    return lambda rng, image, lines, damage: (recolour(rng, image, settings.colour, damage), lines, damage)


def _training_layers(pyramid: Pyramid, run: Run, settings: SampleSettings, transform: Transform) -> Iterator[Layers]:
    choose_view = ViewChooser(pyramid, settings)
    for variant in range(run.start, run.stop):
        rng = rng_for(settings.seed, run.source, variant)
        view, damage = choose_view(rng)
        image, lines = pyramid.render(view, settings.size)
        yield transform(rng, image, lines, damage)


def _held_out_layers(pyramid: Pyramid, run: Run, size: int) -> Iterator[Layers]:
    for top, left in fixed_corners(pyramid.shape, size, pyramid.damage)[run.start : run.stop]:
        yield pyramid.crop(top, left, size)


def _samples_of(run: Run, task: ShardTask, transform: Transform) -> Iterator[shards.Sample]:
    """The source is let go before the next is read, as the pyramid of a large scan takes a gigabyte."""
    pyramid = _read_source(task.path.parents[1], run.source)
    if task.split == "train":
        all_layers = _training_layers(pyramid, run, task.settings, transform)
    else:
        all_layers = _held_out_layers(pyramid, run, task.settings.size)
    for variant, (image, lines, damage) in zip(range(run.start, run.stop), all_layers, strict=True):
        sketch = sketch_of(image, task.canny)
        if damage is not None:
            clear = clear_of(damage)
            lines &= clear
            sketch &= clear
        yield shards.Sample(image, lines, sketch, run.source, variant, damage)


def _samples(task: ShardTask) -> Iterator[shards.Sample]:
    transform = _transform_for(task.settings)
    for run in task.runs:
        yield from _samples_of(run, task, transform)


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
            raise MuralError(f"{path} is missing. Run {manifest.builder} again to redraw it.")
        if stamp != source.lines_stamp:
            source.lines_sha256 = sha256_of(path)
            source.lines_stamp = stamp


def _mention_edited_damage(manifest: Manifest) -> None:
    """A drawing has no lines where its mask once was, and only build-lines can draw them."""
    changed = [s for s in manifest.sources.values() if s.drawn_around not in ("", s.damage_sha256)]
    if changed:
        log.info(
            "Using %s. If you have taken damage away, run %s first, to have lines drawn there.",
            count(len(changed), "edited damage mask"),
            manifest.builder,
        )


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
        The number of samples in each split, and the sources that are too small or too damaged to give any.
    """
    given = AugmentSettings.given(locals())
    if target is None and not is_dataset(Path(dataset)):  # nothing could remember one
        raise SettingError(TARGET_MISSING)
    with editing(dataset) as manifest:
        settings = recall(manifest, "augment", AugmentSettings, given)
        manifest.require_sources()
        _hash_drawings(manifest)
        refresh_damage(manifest)
        _mention_edited_damage(manifest)
        written = _update_shards(manifest, settings)
        manifest.settings["augment"] = SampleSettings.part_of(settings).as_dict() | {
            "target": settings.target,
            "transforms": settings.transforms and Path(settings.transforms).name,
        }
        manifest.keys["augment"] = manifest.keys["build"]
        manifest.save()  # the one moment at which readers change from the old shards to the new
        shards.delete_unlisted(manifest)
    return AugmentResult(Path(dataset), manifest.sample_counts(), written, manifest.too_small, manifest.too_damaged)
