"""`report`: one HTML page, with its pictures inside it."""

import base64
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_text
from muraldata.base.parallel import parallel_map
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.dataset.storage.shards import ShardReader
from muraldata.evaluation import table
from muraldata.imaging.files import encode, read_image
from muraldata.imaging.layers import encode_bits
from muraldata.imaging.sheets import fitted
from muraldata.lines.drawings import read_drawing
from muraldata.report import plots

SHOWN = {"train": 6, "val": 2, "test": 2}
PICTURED_GROUPS, PICTURED_MEMBERS = 60, 8


def _uri(data: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _picture(pixels: np.ndarray) -> str:
    return _uri(encode_bits(pixels)) if pixels.dtype == bool else _uri(encode(pixels, ".jpg"), "jpeg")


def _spread(length: int, number: int) -> list[int]:
    return sorted({(2 * k + 1) * length // (2 * number) for k in range(number)}) if length else []


def _samples(manifest: Manifest) -> list[dict[str, Any]]:
    rows = []
    for split in SPLITS:
        pairs = Pairs(manifest, split)
        for number, index in enumerate(_spread(len(pairs), SHOWN[split])):
            pair = pairs.pair((index + 1 + 2 * number) % len(pairs))  # the offset varies a held-out pair's bucket
            layers = (pair.image, ~pair.lines, ~pair.sketch, pair.mask)
            rows.append(
                {"caption": f"{split}: {pair.source}, holes {pair.bucket} %", "pictures": list(map(_picture, layers))}
            )
    return rows


def _sources(manifest: Manifest) -> list[dict[str, Any]]:
    """Before augment there are no samples, so the page shows corners of the sources."""
    names, rows = sorted(manifest.sources), []
    for name in (names[k] for k in _spread(len(names), 8)):
        layers = [
            read_image(manifest.path("images", name)),
            *(~read_drawing(manifest.path(layer, name)) for layer in ("lines", "sketches")),
        ]
        rows.append(
            {
                "caption": f"{manifest.sources[name].split}: {name}",
                "pictures": [_picture(x[:512, :512]) for x in layers],
            }
        )
    return rows


def _groups(manifest: Manifest) -> list[dict[str, Any]]:
    groups = manifest.duplicate_groups()
    names = [name for group in groups[:PICTURED_GROUPS] for name in group[:PICTURED_MEMBERS]]
    small = parallel_map(
        lambda name: _picture(fitted(read_image(manifest.path("images", name)), 140)), names, None, threads=True
    )
    thumbnails = dict(zip(names, small, strict=True))
    return [
        {"split": manifest.sources[g[0]].split, "members": [(name, thumbnails.get(name)) for name in g]} for g in groups
    ]


def _scores(manifest: Manifest) -> dict[str, Any] | None:
    if not (path := manifest.folder / table.SCORES_FILE).exists():
        return None
    scores = json.loads(path.read_bytes())
    return {
        "stale": scores["data_key"] != Pairs(manifest, scores["split"], scores["buckets"]).key,
        "tables": table.tables(scores),
        "notes": table.notes(scores),
        "plot": _uri(plots.scores_by_bucket(scores)),
        "sheet": _picture(read_image(manifest.folder / table.SHEET_FILE)),
    }


def write_report(dataset: PathLike = DEFAULT_DATASET, output: PathLike | None = None) -> Path:
    """Write the page to `output`, or to report.html in the dataset folder, and return its path."""
    manifest = Manifest.load(dataset)
    manifest.require_sources()
    content: dict[str, Any]
    try:
        manifest.require_shards()
    except MuralError as error:
        content = {"unfinished": str(error), "samples": _sources(manifest)}
    else:
        shares = {shard.part: ShardReader(manifest, shard).columns["hole_share"] for shard in manifest.masks}
        content = {
            "samples": _samples(manifest),
            "histogram": _uri(plots.hole_share_histogram(shares)),
            "scores": _scores(manifest),
        }
    pages = jinja2.Environment(loader=jinja2.PackageLoader("muraldata.report", ""), autoescape=True, trim_blocks=True)
    page = pages.get_template("page.html").render(
        name=manifest.folder.resolve().name, manifest=manifest, splits=SPLITS, groups=_groups(manifest), **content
    )
    write_text(path := Path(output or manifest.folder / "report.html"), page)
    return path
