"""`export`: PNG folders and .flist files for other tools, with a dataset card and Croissant metadata."""

import functools
import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, require_space, write_json, write_text
from muraldata.base.messages import log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.settings import ExportSettings
from muraldata.dataset.sharing.cards import FOLDERS, croissant, dataset_card
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import as_coverage, write_grey
from muraldata.imaging.sheets import with_holes

MARKER = ".muraldata-export.json"
CHUNK = 128
_OUR_NAMES = re.compile(r"[0-9a-f]{16}_\d{5,}(_\d+-\d+)?\.png")


def pair_name(pair: Pair, with_bucket: bool = True) -> str:
    """A file name that changes with the pair's picture and mask, so that a result fits no other pair.

    It is plain ASCII, because .flist files are split at spaces. index.jsonl gives the source's own name.
    """
    content = hashlib.sha256(np.ascontiguousarray(pair.image).data)
    content.update(np.packbits(pair.mask).data)
    name = f"{key_of(pair.source, content.hexdigest())}_{pair.variant:05d}"
    return f"{name}_{pair.bucket}" if with_bucket else name


def _write_pairs(indices: range, pairs: Pairs, target: Path) -> list[dict[str, str]]:
    rows, split = [], pairs.split
    for pair in map(pairs.pair, indices):
        name = pair_name(pair, split != "train")
        files = {
            folder: f"{split}/{folder}/{name}.png" for folder in FOLDERS if folder != "damaged" or split != "train"
        }
        if not all((target / file).exists() for file in files.values()):
            write_image(target / files["images"], pair.image)
            for folder, white in (("lines", ~pair.lines), ("edges", pair.sketch), ("masks", pair.mask)):
                write_grey(target / files[folder], as_coverage(white))
            if "damaged" in files:
                write_image(target / files["damaged"], with_holes(pair.image, pair.mask))
        rows.append({"name": name, "split": split, "source": pair.source, "bucket": pair.bucket, **files})
    return rows


def _claim(target: Path, manifest: Manifest, only: str | None) -> dict[str, Pairs]:
    """The splits that the folder is to hold. Removes our own files of any that held other samples."""
    marker = target / MARKER
    if not marker.exists() and any(not entry.name.startswith(".") for entry in target.iterdir()):
        raise MuralError(f"{target} holds files that muraldata did not write. Choose an empty folder with --to.")
    earlier = json.loads(marker.read_bytes()) if marker.exists() else {}
    splits = {split: Pairs(manifest, split) for split in SPLITS if only in (None, split) or split in earlier}
    for split, pairs in splits.items():
        if earlier.get(split, pairs.key) != pairs.key:
            for folder in FOLDERS:
                (target / f"{split}_{folder}.flist").unlink(missing_ok=True)
                for path in (target / split / folder).glob("*.png"):
                    if _OUR_NAMES.fullmatch(path.name):
                        path.unlink()
    write_json(marker, {split: pairs.key for split, pairs in splits.items()})
    return splits


def export(dataset: PathLike = DEFAULT_DATASET, **options: Any) -> dict[str, int]:
    """Write the dataset to the folder `to`, and return the pairs in each split. Options: `ExportSettings`."""
    settings, manifest = ExportSettings.parse(options), Manifest.load(dataset)
    manifest.require_shards()
    target, index = Path(str(settings.to)).resolve(), []
    with locked(target):
        splits = _claim(target, manifest, settings.only)
        missing = sum(
            (len(pairs) - len(list((target / s / "images").glob("*.png")))) * pairs.size**2
            for s, pairs in splits.items()
        )
        require_space(target, 3.5 * missing, ", or export one split with --only")
        for split, pairs in splits.items():
            chunks = [range(start, min(start + CHUNK, len(pairs))) for start in range(0, len(pairs), CHUNK)]
            written = parallel_map(
                functools.partial(_write_pairs, pairs=pairs, target=target), chunks, settings.jobs, threads=True
            )
            rows = [row for chunk in progress(written, split, len(chunks)) for row in chunk]
            for folder in FOLDERS.keys() & rows[0].keys():
                write_text(target / f"{split}_{folder}.flist", "".join(f"{target / row[folder]}\n" for row in rows))
            index += rows
        if re.search(r"[\s#]", str(target)):
            log.warning(
                "MuralNet and EdgeConnect cut .flist lines at a space or #. Give them the folders, or export elsewhere."
            )
        counts = {split: len(pairs) for split, pairs in splits.items()}
        write_text(target / "index.jsonl", "".join(json.dumps(row) + "\n" for row in index))
        name = settings.name or manifest.folder.resolve().name
        write_text(target / "README.md", dataset_card(manifest, name, settings.license, counts))
        write_json(target / "croissant.json", croissant(name, settings.license, target / "index.jsonl"))
    return counts
