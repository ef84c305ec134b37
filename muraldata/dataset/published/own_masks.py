"""The one mask of each held-out picture of an imported set: masks/<name>.png, white where the hole is."""

import functools
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import sha256_of
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of, rng_for
from muraldata.dataset.samples.bank import MIX
from muraldata.dataset.samples.imported_masks import require_right_polarity
from muraldata.dataset.settings import DEFAULT_SIZE, ImportSettings
from muraldata.dataset.sources.update import mention_readings
from muraldata.dataset.storage.damage import read_damage, share_of
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.files import PictureError, size_text
from muraldata.imaging.layers import write_bits
from muraldata.masks.buckets import BUCKETS
from muraldata.masks.files import MaskFile
from muraldata.masks.generate import generate_mask

MASKS_TO_JUDGE = 15  # for their polarity, before any work is done


@dataclass(frozen=True)
class _Task:
    name: str
    file: MaskFile | None  # None if one is to be generated
    bucket: str  # for that
    key: str


def check_polarity(files: list[MaskFile], settings: ImportSettings) -> None:
    shares = []
    for file in files[:: len(files) // MASKS_TO_JUDGE + 1]:
        try:
            shares.append(share_of(file.read(max_pixels=settings.max_pixels)[0]))
        except PictureError:
            continue  # it is named when its turn comes
    if shares:
        require_right_polarity(shares, files[0].path.parent, settings.invert)


def _stretched(holes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """With the same hole share, and whatever the proportions, since the publishers' loaders stretch masks too."""
    return cv2.resize(holes.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def _mask_for(task: _Task, shape: tuple[int, int], settings: ImportSettings) -> tuple[np.ndarray, str]:
    if task.file is None:
        rng = rng_for(settings.seed, "own mask", task.name)
        return _stretched(generate_mask(rng, DEFAULT_SIZE, task.bucket, str(rng.choice(MIX))), shape), ""
    holes, how = task.file.read(max_pixels=settings.max_pixels)
    if holes.shape != shape:
        how += f", scaled from {size_text(holes.shape)}"
    return _stretched(holes, shape), how


def _write(task: _Task, manifest: Manifest, settings: ImportSettings) -> str | MuralError:
    """How the file was read, or why it is of no use."""
    source = manifest.sources[task.name]
    try:
        holes, how = _mask_for(task, source.shape, settings)
    except PictureError as error:
        return error
    damage = read_damage(manifest.path("damage", task.name), source.shape)
    if damage is not None:
        holes &= ~damage
    if not holes.any():
        return MuralError(f"{task.file or 'generated for it'}: it hides no intact paint, so there is nothing to score")
    path = manifest.path("masks", task.name)
    write_bits(path, holes)
    source.mask_sha256 = sha256_of(path)
    source.hole_share = float(np.count_nonzero(holes) / (holes.size if damage is None else np.count_nonzero(~damage)))
    source.mask_from = task.key
    return how


def _tasks(manifest: Manifest, files: dict[str, MaskFile | None], split: str, seed: int) -> list[_Task]:
    tasks = []
    buckets = list(BUCKETS)
    for number, name in enumerate(manifest.names_in(split)):
        file = files[name]
        bucket = buckets[number % len(buckets)]
        made_from = file.key() if file else (seed, bucket)
        tasks.append(_Task(name, file, bucket, key_of(made_from, manifest.sources[name].damage_sha256)))
    return tasks


def update_own_masks(manifest: Manifest, files: dict[str, MaskFile | None], settings: ImportSettings) -> None:
    """Write those that are missing or stale. A source whose mask fails is noted as skipped."""
    for name in manifest.names_in("train"):
        manifest.drop_own_mask(name)
    todo = [
        task
        for split in ("val", "test")
        for task in _tasks(manifest, files, split, settings.seed)
        if task.key != manifest.sources[task.name].mask_from or not manifest.path("masks", task.name).exists()
    ]
    if not todo:
        return
    for task in todo:
        manifest.sources[task.name].mask_from = ""
    manifest.keys.pop("build", None)
    manifest.save()

    write = functools.partial(_write, manifest=manifest, settings=settings)
    outcomes = progress(parallel_map(write, todo, settings.jobs, threads=True), "Masks", len(todo))
    readings = Counter[tuple[str, str]]()
    for task, outcome in zip(todo, outcomes, strict=True):
        if isinstance(outcome, MuralError):
            manifest.skipped[manifest.sources[task.name].file] = f"mask {outcome}"
        elif task.file:
            readings["mask", outcome] += 1
    mention_readings(readings)
    for split, number in Counter(manifest.sources[task.name].split for task in todo if not task.file).items():
        log.info("The set has no masks for %s, so %s got a generated one.", split, count(number, "picture"))
