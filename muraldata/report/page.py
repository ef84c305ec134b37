"""`report`: one HTML page, with its pictures inside it."""

import base64
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_text
from muraldata.base.messages import log
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.dataset.storage.shards import ShardReader
from muraldata.dataset.storage.whole_pairs import open_pairs
from muraldata.evaluation import table
from muraldata.evaluation.labels import label_of
from muraldata.evaluation.store import KeptScores, read_scores
from muraldata.imaging.files import encode, read_image
from muraldata.imaging.layers import encode_bits
from muraldata.imaging.sheets import fitted, with_holes
from muraldata.lines.drawings import read_drawing
from muraldata.report import plots

SHOWN_SAMPLES = {"train": 6, "val": 2, "test": 2}
SHOWN_SOURCES = 8
SOURCE_CORNER_PX = 512
PICTURED_GROUPS = 60
PICTURED_MEMBERS = 8
THUMBNAIL_PX = 140
RESULT_PX = 256
TITLE_END = b": muraldata report</title>"  # as in page.html, within its first HEAD_BYTES
HEAD_BYTES = 4096


def _data_uri(data: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _picture_uri(pixels: np.ndarray) -> str:
    if pixels.dtype == bool:
        return _data_uri(encode_bits(pixels))
    return _data_uri(encode(pixels, ".jpg"), "jpeg")


def _evenly_spread(length: int, number: int) -> list[int]:
    """The middles of `number` equal parts of `range(length)`."""
    if length == 0:
        return []
    return sorted({(2 * part + 1) * length // (2 * number) for part in range(number)})


def _captioned(caption: str, layers: list[np.ndarray]) -> dict[str, Any]:
    return {"caption": caption, "pictures": [_picture_uri(layer) for layer in layers]}


def _samples(manifest: Manifest, splits: list[str]) -> list[dict[str, Any]]:
    rows = []
    for split in splits:
        pairs = open_pairs(manifest, split)
        for number, index in enumerate(_evenly_spread(len(pairs), SHOWN_SAMPLES[split])):
            offset = 1 + 2 * number  # varies a held-out pair's bucket
            pair = pairs.pair((index + offset) % len(pairs))
            caption = f"{split}: {pair.source}, holes {pair.bucket} %"
            rows.append(_captioned(caption, [pair.image, ~pair.lines, ~pair.sketch, pair.unknown]))
    return rows


def _sources(manifest: Manifest) -> list[dict[str, Any]]:
    """Before augment there are no samples, so the page shows corners of the sources."""
    names = sorted(manifest.sources)
    corner = np.s_[:SOURCE_CORNER_PX, :SOURCE_CORNER_PX]
    rows = []
    for index in _evenly_spread(len(names), SHOWN_SOURCES):
        name = names[index]
        image = read_image(manifest.path("images", name))[corner]
        lines = read_drawing(manifest.path("lines", name))[corner]
        sketch = read_drawing(manifest.path("sketches", name))[corner]
        rows.append(_captioned(f"{manifest.sources[name].split}: {name}", [image, ~lines, ~sketch]))
    return rows


def _duplicate_groups(manifest: Manifest) -> list[dict[str, Any]]:
    def thumbnail(name: str) -> str:
        return _picture_uri(fitted(read_image(manifest.path("images", name)), THUMBNAIL_PX))

    groups = manifest.duplicate_groups()
    pictured = [name for group in groups[:PICTURED_GROUPS] for name in group[:PICTURED_MEMBERS]]
    thumbnails = dict(zip(pictured, parallel_map(thumbnail, pictured, None, threads=True), strict=True))
    return [
        {"split": manifest.sources[group[0]].split, "members": [(name, thumbnails.get(name)) for name in group]}
        for group in groups
    ]


def _side_by_side(scores: table.Scores, pairs: Pairs) -> dict[str, Any] | None:
    """A column for each bucket and a row for each method, since methods can be many."""
    shown = scores.get("shown")
    if not shown:
        return None
    examples = [pairs.pair(case["index"]) for case in shown]
    rows: list[tuple[str, list[Any]]] = [
        ("Damaged", [with_holes(pair.image, pair.unknown) for pair in examples]),
        ("Original", [pair.image for pair in examples]),
    ]
    for row in scores["rows"]:
        kept = KeptScores(pairs.manifest.folder, row["key"])
        rows.append((label_of(row), [kept.picture(case["key"]) for case in shown]))

    def cell(pixels: np.ndarray | None) -> str | None:
        if pixels is None:
            return None
        return _picture_uri(fitted(pixels, min(RESULT_PX, max(pixels.shape[:2]))))

    return {
        "buckets": [pair.bucket for pair in examples],
        "rows": [(label, [cell(pixels) for pixels in pictures]) for label, pictures in rows],
    }


def _as_shown(error: MuralError, manifest: Manifest) -> str:
    """Without the folders above the dataset, since the page gets shared."""
    return str(error).replace(f"{manifest.folder.absolute().parent}{os.sep}", "")


def _scores(manifest: Manifest) -> dict[str, Any] | None:
    try:
        scores = read_scores(manifest.folder)
    except MuralError as error:
        log.warning("%s", error)
        return {"problem": _as_shown(error, manifest)}
    if scores is None:
        return None
    section = {
        "tables": table.tables(scores),
        "notes": table.notes(scores),
        "plot": _data_uri(plots.scores_by_bucket(scores)),
    }
    pairs = open_pairs(manifest, scores["split"], scores["buckets"])
    if scores["data_key"] != pairs.key:
        problem = "The samples or masks have changed since these scores. Run muraldata evaluate again."
        return {**section, "problem": problem}
    return {**section, "results": _side_by_side(scores, pairs)}


def _content(manifest: Manifest) -> dict[str, Any]:
    try:
        manifest.require_shards()
    except MuralError as error:
        if manifest.whole_splits:  # they need no augment
            return {"samples": _samples(manifest, manifest.whole_splits), "scores": _scores(manifest)}
        return {"unfinished": _as_shown(error, manifest), "samples": _sources(manifest)}
    shares = {shard.part: ShardReader(manifest, shard).columns["hole_share"] for shard in manifest.masks}
    return {
        "samples": _samples(manifest, manifest.splits),
        "histogram": _data_uri(plots.hole_share_histogram(shares)),
        "scores": _scores(manifest),
    }


def _require_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head and TITLE_END not in head:
        raise MuralError(f"{path} is not a report of muraldata. Choose another name with -o, or delete it.")


def write_report(dataset: PathLike = DEFAULT_DATASET, output: PathLike | None = None) -> Path:
    """Show a dataset, and every method that was scored on its pairs, on one HTML page that needs no other file.

    Args:
        dataset: The dataset folder.
        output: The file to write. Default: report.html in the dataset folder. Only a report is replaced.

    Returns:
        The page's path.
    """
    manifest = Manifest.load(dataset)
    manifest.require_sources()
    path = Path(output or manifest.folder / "report.html")
    _require_replaceable(path)
    loader = jinja2.PackageLoader("muraldata.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    page = template.render(
        name=manifest.folder.resolve().name,
        manifest=manifest,
        splits=SPLITS,
        groups=_duplicate_groups(manifest),
        **_content(manifest),
    )
    write_text(path, page)
    return path
