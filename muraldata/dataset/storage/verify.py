"""`verify`: every file against its hash, and no painting in two splits."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, sha256_of
from muraldata.base.messages import progress
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.settings import VerifySettings
from muraldata.dataset.storage.damage import current_damage_hash, read_damage
from muraldata.dataset.storage.manifest import FILE_NAME, DamagedManifest, Manifest
from muraldata.dataset.storage.shards import ShardReader, sha256_when_closed
from muraldata.imaging.files import NO_PIXEL_LIMIT, PictureError, require_size
from muraldata.lines.drawings import read_drawing

CHANGED = "changed since the samples were made; run augment again"


def _check_hash(path: Path, sha256: str, hash_of: Callable[[Path], str] = sha256_of) -> str | None:
    if not path.is_file():
        return "missing"
    return None if hash_of(path) == sha256 else "damaged: its hash is not the one in the manifest"


def _check_drawing(manifest: Manifest, name: str) -> str | None:
    """A drawing may be edited, so it has only to be readable, of the right size, and the one in the shards."""
    path = manifest.path("lines", name)
    source = manifest.sources[name]
    if _check_hash(path, source.lines_sha256) is None:
        return None
    try:
        require_size(path, read_drawing(path, NO_PIXEL_LIMIT), (source.height, source.width))
    except PictureError as error:
        return error.cause
    return CHANGED if manifest.shards else None


def _check_damage_mask(manifest: Manifest, name: str) -> str | None:
    source = manifest.sources[name]
    try:
        if current_damage_hash(manifest, name) == source.damage_sha256:
            return None
        read_damage(manifest.path("damage", name), source.shape)
    except PictureError as error:
        return error.cause
    except MuralError:
        return "missing"
    return CHANGED if manifest.shards else None


def _damaged_files(manifest: Manifest, jobs: int | None) -> dict[Path, str]:
    checks = {}
    for shard in manifest.shards + manifest.masks:
        path = manifest.shard_path(shard)
        checks[path] = functools.partial(_check_hash, path, shard.sha256, sha256_when_closed)
    for name, source in manifest.sources.items():
        for layer, sha256 in (("images", source.image_sha256), ("sketches", source.sketch_sha256)):
            path = manifest.path(layer, name)
            checks[path] = functools.partial(_check_hash, path, sha256)
        checks[manifest.path("lines", name)] = functools.partial(_check_drawing, manifest, name)
        if source.mask_sha256:
            path = manifest.path("masks", name)
            checks[path] = functools.partial(_check_hash, path, source.mask_sha256)
        if source.damage_sha256 or manifest.path("damage", name).exists():
            checks[manifest.path("damage", name)] = functools.partial(_check_damage_mask, manifest, name)
    causes = progress(parallel_map(operator.call, list(checks.values()), jobs, threads=True), "Checking", len(checks))
    return {path: cause for path, cause in zip(checks, causes, strict=True) if cause}


def _overlaps(manifest: Manifest, unreadable: set[Path]) -> dict[str, str]:
    """The paintings that are in two splits, by the manifest or by what the shards hold."""
    splits_of = defaultdict(set)
    for shard in manifest.shards:
        if manifest.shard_path(shard) not in unreadable:
            for name in ShardReader(manifest, shard).source_names():
                splits_of[name].add(shard.part)
    same_pixels = defaultdict(list)
    for name, source in sorted(manifest.sources.items()):
        splits_of[name].add(source.split)
        same_pixels[source.pixels_sha256 or source.image_sha256].append(name)

    problems = {}
    for names in (*manifest.groups(), *same_pixels.values()):
        splits = {split for name in names for split in splits_of[name]}
        if len(splits) > 1:
            problems[", ".join(names)] = f"split overlap: one painting is in {' and '.join(sorted(splits))}"
    return problems


@documents_options(VerifySettings)
def verify(dataset: PathLike = DEFAULT_DATASET, *, jobs: int | None = VerifySettings.jobs) -> dict[str, str]:
    """Check every file of a dataset against its hash, and that no painting is in two splits.

    Args:
        dataset: The dataset folder.

    Returns:
        Each problem found, as file: cause. Empty for a sound dataset.
    """
    settings = VerifySettings.from_arguments(locals())
    try:
        manifest = Manifest.load(dataset)
    except DamagedManifest as error:
        return {FILE_NAME: str(error)}
    damaged = _damaged_files(manifest, settings.jobs)
    problems = {path.relative_to(manifest.folder).as_posix(): cause for path, cause in damaged.items()}
    try:
        manifest.require_sources()
        if manifest.shards:
            manifest.require_shards()
    except MuralError as error:
        problems[FILE_NAME] = str(error)
        return problems  # groups, splits and shards need not agree until the commands have finished
    return problems | _overlaps(manifest, set(damaged))
