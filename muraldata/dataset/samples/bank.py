"""`masks`: the bank of masks in six ratio buckets, generated or imported."""

import dataclasses
import functools
import hashlib
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, require_space, stamp_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of, rng_for
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.settings import DEFAULT_SIZE, BankSettings, MaskSettings
from muraldata.dataset.storage import shards
from muraldata.dataset.storage.manifest import SPLITS, Manifest, Shard, editing
from muraldata.imaging.files import PictureError
from muraldata.imaging.folders import list_pictures
from muraldata.masks.buckets import BUCKETS, bucket_of
from muraldata.masks.generate import KINDS, generate_mask
from muraldata.masks.read import read_mask, resized_mask

MIX = ("strokes", "cracks", "strokes", "flaking", "losses")
Imported = list[tuple[np.ndarray, str]]  # packed bits, file


@dataclass(frozen=True)
class MaskResult:
    dataset: Path
    counts: dict[str, int]  # masks in each bucket
    failed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BankTask:
    path: Path
    bucket: str
    size: int
    settings: BankSettings
    imported: Imported


def _splits_for(number: int) -> list[str]:
    held_out = max(1, number // 10)
    return (["train"] * max(1, number - 2 * held_out) + ["test"] * held_out + ["val"] * held_out)[:number]


def write_bucket(task: BankTask) -> Shard:
    settings, packed, origins = task.settings, [bits for bits, _ in task.imported], [file for _, file in task.imported]
    splits = ["test"] * len(packed) if settings.only_test else _splits_for(len(packed))
    unfilled = set(SPLITS) - set(splits)
    for index, split in enumerate(_splits_for(settings.per_bucket)):
        if split in unfilled:
            kind = settings.kind if settings.kind in KINDS else MIX[index % len(MIX)]
            mask = generate_mask(rng_for(settings.seed, "mask", task.bucket, index), task.size, task.bucket, kind)
            packed.append(np.packbits(mask, axis=1))
            splits.append(split)
            origins.append(kind)
    shards.write_masks(task.path, packed, splits, origins, task.bucket)
    return shards.describe(task.path, task.bucket, len(packed))


def _import_one(path: Path, invert: bool, size: int) -> tuple[np.ndarray | None, float, str]:
    try:
        mask, how = read_mask(path, invert)
    except PictureError as error:
        return None, 0, error.cause
    mask = resized_mask(mask, size)
    return np.packbits(mask, axis=1), np.count_nonzero(mask) / mask.size, how


def _import(
    folder: Path, files: list[str], settings: BankSettings, size: int, jobs: int | None
) -> tuple[dict[str | None, Imported], dict[str, str]]:
    read = functools.partial(_import_one, invert=settings.invert, size=size)
    results = parallel_map(read, [folder / file for file in files], jobs, threads=True)
    unique: dict[str, tuple[np.ndarray, float, str]] = {}  # a repeated mask must not be in two splits
    failed, readings = {}, Counter[str]()
    for file, (bits, hole_share, how) in zip(files, progress(results, "Reading masks", len(files)), strict=True):
        if bits is None:
            failed[file] = how
        else:
            readings[how] += 1
            unique.setdefault(key_of(settings.seed, hashlib.sha256(bits.data).hexdigest()), (bits, hole_share, file))
    for how, number in readings.items():
        log.info("Read %s as: %s.", count(number, "file"), how)
    by_bucket: dict[str | None, Imported] = defaultdict(list)
    for _, (bits, hole_share, file) in sorted(unique.items()):
        by_bucket[bucket_of(hole_share)].append((bits, file))
    if sum(hole_share > 0.6 for _, hole_share, _ in unique.values()) > len(unique) / 2:
        advice = "Leave out" if settings.invert else "If black is the hole, add"
        raise MuralError(
            f"Most masks in {folder} would be over 60 % hole, so they are probably inverted. {advice} --invert."
        )
    if len(by_bucket[None]) == len(unique):
        causes = "".join(f"\n  {file}: {cause}" for file, cause in failed.items())
        raise MuralError(f"{folder} holds no readable mask with a hole share of 1 to 60 %.{causes}")
    if by_bucket[None]:
        log.info("Left out %s with a hole share outside 1 to 60 %%.", count(len(by_bucket[None]), "mask"))
    if short := [bucket for bucket in BUCKETS if len(by_bucket[bucket]) < (1 if settings.only_test else len(SPLITS))]:
        log.info("Too few masks fall in %s %%, so generated ones fill the gaps.", ", ".join(short))
    return by_bucket, failed


def plan_bank(
    manifest: Manifest, settings: BankSettings, size: int, jobs: int | None
) -> tuple[list[BankTask], dict[str, str]]:
    """The files to write (none if the bank is up to date), and the imported files that failed."""
    folder = manifest.folder / settings.from_dir if settings.from_dir else None
    files = list_pictures(folder) if folder else []
    stamps = [(file, stamp_of(folder / file)) for file in files] if folder else []
    inputs = key_of(settings.as_dict(), size, stamps)
    if manifest.keys.get("masks") == inputs and is_whole(manifest, size):
        return [], {}
    imported, failed = _import(folder, files, settings, size, jobs) if folder else ({}, {})
    manifest.settings["masks"] = settings.as_dict() | {"size": size}
    manifest.keys["masks"] = "" if failed else inputs
    tasks = []
    for bucket in BUCKETS:
        own = imported.get(bucket, [])
        content = [(hashlib.sha256(bits.data).hexdigest(), file) for bits, file in own]
        name = f"masks-{bucket}-{key_of(settings.as_dict() | {'from_dir': None}, size, content)}.h5"
        tasks.append(BankTask(manifest.folder.resolve() / "shards" / name, bucket, size, settings, own))
    return tasks, failed


def bank_bytes(tasks: list[BankTask]) -> int:
    return sum((len(task.imported) + task.settings.per_bucket) * task.size**2 // 8 for task in tasks)


def is_whole(manifest: Manifest, size: int) -> bool:
    return (
        len(manifest.masks) == len(BUCKETS)
        and manifest.settings["masks"]["size"] == size
        and all(shards.is_whole(manifest, shard) for shard in manifest.masks)
    )


def stored_settings(manifest: Manifest, seed: int) -> BankSettings:
    """Those of the bank that the user asked for with `masks`, or else the default bank's."""
    if not manifest.settings.get("own_masks"):
        return BankSettings(seed=seed)
    return BankSettings.parse({name: value for name, value in manifest.settings["masks"].items() if name != "size"})


def build_masks(dataset: PathLike = DEFAULT_DATASET, **options: Any) -> MaskResult:
    """Replace the dataset's mask bank, at the size of its samples. Options: `MaskSettings`."""
    given = MaskSettings.parse(options)
    with editing(dataset) as manifest:
        settings = BankSettings.part_of(given)
        if given.from_dir:  # stored relative to the dataset, so that a shared manifest does not show the user's folders
            list_pictures(Path(given.from_dir))
            relative = os.path.relpath(Path(given.from_dir).resolve(), manifest.folder.resolve())
            settings = dataclasses.replace(settings, from_dir=relative)
        size = manifest.settings.get("augment", {}).get("size", DEFAULT_SIZE)
        tasks, failed = plan_bank(manifest, settings, size, given.jobs)
        if tasks:
            require_space(manifest.folder, bank_bytes(tasks))
            manifest.masks = list(progress(parallel_map(write_bucket, tasks, given.jobs), "Masks", len(tasks)))
        manifest.settings["own_masks"] = True
        manifest.save()
        for path in shards.unlisted(manifest, (shard.file for shard in manifest.masks)):
            if path.name.startswith("masks-"):
                path.unlink()
    return MaskResult(Path(dataset), {shard.part: shard.count for shard in manifest.masks}, failed)
