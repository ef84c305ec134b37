"""`verify`: every file against its hash, and no painting in two splits."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, sha256_of
from muraldata.base.messages import progress
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.settings import VerifySettings
from muraldata.dataset.storage.manifest import FILE_NAME, Manifest
from muraldata.dataset.storage.shards import ShardReader
from muraldata.imaging.files import PictureError, require_size
from muraldata.lines.drawings import read_drawing


def _check_hash(item: tuple[Path, str]) -> str | None:
    path, sha256 = item
    if not path.is_file():
        return "missing"
    return None if sha256_of(path) == sha256 else "damaged: its hash is not the one in the manifest"


def _check_drawing(manifest: Manifest, name: str) -> str | None:
    """A drawing may be edited, so it has only to be readable, of the right size, and the one in the shards."""
    path, source = manifest.path("lines", name), manifest.sources[name]
    if _check_hash((path, source.lines_sha256)) is None:
        return None
    try:
        require_size(path, read_drawing(path, max_pixels=2**62), (source.height, source.width))
    except PictureError as error:
        return error.cause
    return "changed since the samples were made; run augment again" if manifest.shards else None


def _overlaps(manifest: Manifest, unreadable: set[Path]) -> dict[str, str]:
    splits = {name: {source.split} for name, source in manifest.sources.items()}
    for shard in manifest.shards:
        if manifest.shard_path(shard) not in unreadable:
            reader = ShardReader(manifest, shard)
            for name in {reader.text("source", row) for row in range(shard.count)}:
                splits.setdefault(name, set()).add(shard.part)
    together = defaultdict(list)
    for name, source in manifest.sources.items():
        together["group", source.group].append(name)
        together["pixels", source.image_sha256].append(name)
    problems = {}
    for names in together.values():
        if len(found := set().union(*(splits[name] for name in names))) > 1:
            problems[", ".join(names)] = f"split overlap: one painting is in {' and '.join(sorted(found))}"
    return problems


def verify(dataset: PathLike = DEFAULT_DATASET, **options: Any) -> dict[str, str]:
    """Each problem found, as file: cause. Empty for a sound dataset. Options: `VerifySettings`."""
    jobs, manifest = VerifySettings.parse(options).jobs, Manifest.load(dataset)
    hashed = [(manifest.shard_path(shard), shard.sha256) for shard in manifest.shards + manifest.masks]
    for name, source in manifest.sources.items():
        hashed += [
            (manifest.path("images", name), source.image_sha256),
            (manifest.path("sketches", name), source.sketch_sha256),
        ]
    causes = progress(parallel_map(_check_hash, hashed, jobs, threads=True), "Checking", len(hashed))
    found = {path: cause for (path, _), cause in zip(hashed, causes, strict=True) if cause}
    names = list(manifest.sources)
    causes = parallel_map(lambda name: _check_drawing(manifest, name), names, jobs, threads=True)
    found |= {manifest.path("lines", name): cause for name, cause in zip(names, causes, strict=True) if cause}
    problems = {path.relative_to(manifest.folder).as_posix(): cause for path, cause in found.items()}
    try:
        (manifest.require_shards if manifest.shards else manifest.require_sources)()
    except MuralError as error:
        problems[FILE_NAME] = str(error)
    return problems | _overlaps(manifest, set(found))
