"""Restoring a manifest that is empty, cut or missing, as after a power cut or a broken copy."""

from contextlib import suppress
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.messages import log
from muraldata.dataset.storage.identity import hash_pixels_in
from muraldata.dataset.storage.manifest import (
    EDITABLE_LAYERS,
    FILE_NAME,
    SPARE_FILE,
    SPLITS,
    DamagedManifest,
    Manifest,
    Shard,
)
from muraldata.dataset.storage.migrations import names_in_layer
from muraldata.lines.drawings import is_edited


def _from_shards(folder: Path) -> Manifest:
    """A new manifest that knows whose each edited file is, and the split of each picture that is in a shard."""
    from muraldata.dataset.storage.shards import ShardReader

    manifest = Manifest(folder)
    split_of: dict[str, str] = {}
    for split in SPLITS:
        for path in sorted(folder.glob(f"shards/{split}-*.h5")):
            with suppress(MuralError):
                reader = ShardReader(manifest, Shard(path.name, split, count=0, bytes=0, sha256=""))
                split_of = dict.fromkeys(reader.source_names(), split) | split_of
    for layer in EDITABLE_LAYERS:
        for name in names_in_layer(folder, layer):
            if is_edited(manifest.path(layer, name)) and (pixels := hash_pixels_in(manifest.path("images", name))):
                manifest.left_edits(layer)[name] = pixels
    for name, split in split_of.items():
        if pixels := hash_pixels_in(manifest.path("images", name)):
            manifest.past_splits[pixels] = split
    return manifest


def load_or_restore(folder: Path) -> Manifest:
    """The dataset's manifest, or else its spare copy, or else what the shards still tell."""
    with suppress(DamagedManifest):
        return Manifest.load(folder)
    with suppress(DamagedManifest):
        manifest = Manifest.load(folder, SPARE_FILE)
        log.warning("%s was damaged or missing, and is restored from its spare copy.", folder / FILE_NAME)
        return manifest
    log.warning(
        "%s was damaged or missing, and is made anew. Your edits and the splits of the samples are kept. "
        "Earlier options are lost: give them again, here and to augment and masks.",
        folder / FILE_NAME,
    )
    return _from_shards(folder)
