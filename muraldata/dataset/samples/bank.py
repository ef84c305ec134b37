"""`masks`: the bank of masks in six ratio buckets, generated or imported."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from muraldata.base.files import PathLike, require_space, stamp_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of, rng_for
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.samples.damage_shapes import damage_shapes
from muraldata.dataset.samples.imported_masks import ImportedMask, import_masks
from muraldata.dataset.settings import DEFAULT_SIZE, BankSettings, BuildMasksSettings, key_fields
from muraldata.dataset.storage import shards
from muraldata.dataset.storage.damage import refresh_damage
from muraldata.dataset.storage.manifest import SPLITS, Manifest, Shard, editing
from muraldata.dataset.storage.options import recall
from muraldata.masks.buckets import BUCKETS
from muraldata.masks.generate import KINDS, generate_mask
from muraldata.masks.pairing import MaskSet

MIX = ("strokes", "cracks", "strokes", "flaking", "losses")
HELD_OUT_ONE_IN = 10  # for validation, and as many for test
# Training draws the buckets equally often, so with this many in each, no mask makes more than 1 in 96 draws.
MIN_TRAINING_MASKS = 16


@dataclass(frozen=True)
class MaskResult:
    dataset: Path
    counts: dict[str, int]  # masks in each bucket
    failed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BankTask:
    """The file of one bucket."""

    path: Path
    bucket: str
    size: int
    settings: BankSettings
    imported: list[tuple[ImportedMask, str]]  # each with its split
    generated: list[tuple[int, str]]  # the place of each in a wholly generated bucket, and its split

    @property
    def bytes(self) -> int:
        return (len(self.imported) + len(self.generated)) * self.size**2 // 8


def _splits_for(number: int) -> list[str]:
    """The split of each of `number` masks. With fewer than three, training comes first, then test."""
    held_out = max(1, number // HELD_OUT_ONE_IN)
    training = max(1, number - 2 * held_out)
    return (["train"] * training + ["test"] * held_out + ["val"] * held_out)[:number]


def write_bucket(task: BankTask) -> Shard:
    packed = [mask.bits for mask, _ in task.imported]
    origins = [mask.file for mask, _ in task.imported]
    for index, _ in task.generated:
        kind = task.settings.kind if task.settings.kind in KINDS else MIX[index % len(MIX)]
        rng = rng_for(task.settings.seed, "mask", task.bucket, index)
        packed.append(np.packbits(generate_mask(rng, task.size, task.bucket, kind), axis=1))
        origins.append(kind)
    splits = [split for _, split in (*task.imported, *task.generated)]
    shards.write_masks(task.path, packed, splits, origins, task.bucket)
    return shards.describe(task.path, task.bucket, len(packed))


def _plan_bucket(
    dataset: Path, bucket: str, masks: list[ImportedMask], shapes: list[ImportedMask], settings: BankSettings, size: int
) -> BankTask:
    """Generated masks stand in for a split that has no imported one, and top up a training split that has few.

    The `shapes` of real damage join the training masks, and leave the held-out ones as they are.
    """
    imported_splits = ["test"] * len(masks) if settings.only_test else _splits_for(len(masks))
    imported_in = Counter(imported_splits)
    all_generated = list(enumerate(_splits_for(settings.per_bucket)))
    generated = [(index, split) for index, split in all_generated if not imported_in[split]]
    content: list[tuple[object, str]] = [(mask.sha256, mask.file) for mask in masks + shapes]
    if imported_in["train"]:
        for_training = [(index, split) for index, split in all_generated if split == "train"]
        top_up = for_training[imported_in["train"] : MIN_TRAINING_MASKS]
        generated += top_up
        content += top_up

    key = key_of(key_fields(settings) | {"from_dir": None}, size, content)
    path = dataset.resolve() / "shards" / f"masks-{bucket}-{key}.h5"
    imported = [*zip(masks, imported_splits, strict=True), *((shape, "train") for shape in shapes)]
    return BankTask(path, bucket, size, settings, imported, generated)


def _is_whole(manifest: Manifest, size: int) -> bool:
    return (
        len(manifest.masks) == len(BUCKETS)
        and manifest.settings["masks"]["size"] == size
        and all(shards.is_whole(manifest, shard) for shard in manifest.masks)
    )


def _plan_bank(
    manifest: Manifest, settings: BankSettings, size: int, jobs: int | None
) -> tuple[list[BankTask], dict[str, str]]:
    """The bank's files (none if it is up to date), and the imported files that failed. Notes it in the manifest."""
    folder = Path(settings.from_dir) if settings.from_dir else None
    files = MaskSet.open(folder, settings).masks if folder else []
    stamps = {file.name: stamp_of(file.path) for file in files}
    manifest_name = {"from_dir": folder.resolve().name if folder else None}
    inputs = key_of(key_fields(settings) | manifest_name, size, stamps)
    if settings.from_damage:
        inputs = key_of(inputs, [(name, manifest.sources[name].damage_sha256) for name in manifest.names_in("train")])
    if manifest.keys.get("masks") == inputs and _is_whole(manifest, size):
        return [], {}

    imported, failed = import_masks(folder, files, settings, size, jobs) if folder else ({}, {})
    shapes = {}
    if settings.from_damage:
        shapes = damage_shapes(manifest, size, settings.seed, settings.per_bucket, jobs)
        log.info("Training also draws from %s of real damage.", count(sum(map(len, shapes.values())), "shape"))
    tasks = [
        _plan_bucket(manifest.folder, bucket, imported.get(bucket, []), shapes.get(bucket, []), settings, size)
        for bucket in BUCKETS
    ]
    wanted_in = {"test"} if settings.only_test else set(SPLITS)
    short = [task.bucket for task in tasks if any(split in wanted_in for _, split in task.generated)]
    if folder and short:
        log.info("Too few masks fall in %s %%, so generated ones are added there.", ", ".join(short))
    manifest.settings["masks"] = settings.as_dict() | manifest_name | {"size": size}
    manifest.keys["masks"] = "" if failed else inputs
    return tasks, failed


def plan_for_samples(manifest: Manifest, seed: int, size: int, jobs: int | None) -> list[BankTask]:
    """The bank that `augment` needs: the one that the user chose with `masks`, or else the default one."""
    if "masks" not in manifest.options:
        settings = BankSettings(seed=seed)
    elif _is_whole(manifest, size) and not manifest.options["masks"].get("from_damage"):  # shapes follow the sources
        return []
    else:
        settings = recall(manifest, "masks", BankSettings, given={})
    tasks, _ = _plan_bank(manifest, settings, size, jobs)
    return tasks


@documents_options(BuildMasksSettings)
def build_masks(
    dataset: PathLike = DEFAULT_DATASET,
    *,
    from_dir: PathLike | None = None,
    invert: bool | None = None,
    label: str | Sequence[str] | None = None,
    crack_width: int | None = None,
    only_test: bool | None = None,
    from_damage: bool | None = None,
    kind: str | None = None,
    per_bucket: int | None = None,
    seed: int | None = None,
    jobs: int | None = BuildMasksSettings.jobs,
) -> MaskResult:
    """Replace the dataset's mask bank, at the size of its samples.

    An option left at None is as in the dataset's last run, or else has its default.

    Args:
        dataset: A folder that `build_lines` has made.

    Returns:
        The number of masks in each bucket, and each imported file that failed, with its cause.
    """
    given = BuildMasksSettings.given(locals())
    with editing(dataset) as manifest:
        settings = recall(manifest, "masks", BuildMasksSettings, given)
        if settings.from_damage:
            manifest.require_sources()
            refresh_damage(manifest)
        size = manifest.settings.get("augment", {}).get("size", DEFAULT_SIZE)
        tasks, failed = _plan_bank(manifest, BankSettings.part_of(settings), size, settings.jobs)
        if tasks:
            done = shards.whole_shards(manifest)
            todo = [task for task in tasks if task.path.name not in done]
            require_space(manifest.folder, sum(task.bytes for task in todo))
            for shard in progress(parallel_map(write_bucket, todo, settings.jobs), "Masks", len(todo)):
                done[shard.file] = shard
            manifest.masks = [done[task.path.name] for task in tasks]
        manifest.save()
        shards.delete_unlisted(manifest, "masks-*.h5")
    return MaskResult(Path(dataset), {shard.part: shard.count for shard in manifest.masks}, failed)
