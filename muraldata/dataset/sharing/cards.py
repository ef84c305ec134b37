"""What describes an export: a dataset card for people, and Croissant metadata for programs."""

import re
from datetime import date
from pathlib import Path
from typing import Any

from muraldata.base.files import sha256_of
from muraldata.dataset.storage.manifest import Manifest

FOLDERS = {
    "images": "The intact picture, sRGB.",
    "lines": "Its line drawing, black on white, as in DhMurals1714.",
    "edges": "Its Canny sketch, white on black, as EdgeConnect reads edges.",
    "masks": "White is the hole.",
    "damaged": "The picture with the hole white. Validation and test only.",
}
_COLUMNS = {
    "name": "File name without .png.",
    "split": "train, val or test.",
    "source": "The photograph.",
    "bucket": "Hole share in %.",
}
# The vocabulary of Croissant 1.0.
_PLAIN_TERMS = (
    "citeAs column extract field fileProperty fileObject fileSet format includes isLiveDataset jsonPath key md5 "
    "parentField path recordSet references regex repeated replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: f"cr:{term}" for term in _PLAIN_TERMS.split()},
}


def _as_text(value: object) -> str:
    """Markdown that shows `value` as it is."""
    return re.sub(r"([\\`*_\[\]<>|#&!~])", r"\\\1", " ".join(str(value).split()))


def dataset_card(manifest: Manifest, name: str, license: str | None, counts: dict[str, int]) -> str:
    settings = manifest.settings
    made = {
        **settings["lines"],
        **settings["split"],
        **settings["augment"],
        "masks": "imported" if settings["masks"]["from_dir"] else settings["masks"]["kind"],
    }
    made["weights"] = Path(made["weights"]).name
    drawn = "model-labelled (DexiNed), except any that were edited afterwards"
    return Path(__file__).with_name("card.md").read_text().format(
        name=_as_text(name),
        size=settings["augment"]["size"],
        license=_as_text(license or "not stated. Ask the owner of the photographs before you use or share them"),
        drawings="supplied with the photographs" if settings["imported_lines"] else drawn,
        splits="\n".join(f"| {split} | {len(manifest.names_in(split)):,} | {n:,} |" for split, n in counts.items()),
        folders="\n".join(f"| `{folder}/` | {meaning} |" for folder, meaning in FOLDERS.items()),
        settings="\n".join(f"| {_as_text(key)} | {_as_text(value)} |" for key, value in made.items()),
    )  # fmt: skip


def croissant(name: str, license: str | None, index: Path) -> dict[str, Any]:
    def field(record: str, column: str, description: str, kind: str, source: dict[str, Any]) -> dict[str, Any]:
        return {
            "@type": "cr:Field",
            "@id": f"{record}/{column}",
            "name": column,
            "description": description,
            "dataType": kind,
            "source": source,
        }

    def records(record: str, fields: list[dict[str, Any]]) -> dict[str, Any]:
        return {"@type": "cr:RecordSet", "@id": record, "name": record, "field": fields}

    files: list[dict[str, Any]] = [
        {
            "@type": "cr:FileObject",
            "@id": "index",
            "name": "index",
            "contentUrl": index.name,
            "encodingFormat": "application/jsonlines",
            "sha256": sha256_of(index),
        }
    ]
    columns = _COLUMNS | {folder: f"Path of the file in {folder}/." for folder in FOLDERS if folder != "damaged"}
    sets = [
        records(
            "pairs",
            [
                field("pairs", c, text, "sc:Text", {"fileObject": {"@id": "index"}, "extract": {"column": c}})
                for c, text in columns.items()
            ],
        )
    ]
    for folder, meaning in FOLDERS.items():
        files.append(
            {
                "@type": "cr:FileSet",
                "@id": f"{folder}-files",
                "name": f"{folder}-files",
                "encodingFormat": "image/png",
                "includes": f"*/{folder}/*.png",
            }
        )
        sources = [
            {"fileSet": {"@id": f"{folder}-files"}, "extract": {"fileProperty": part}}
            for part in ("filename", "content")
        ]
        sets.append(
            records(
                folder,
                [
                    field(folder, "file", "File name.", "sc:Text", sources[0]),
                    field(folder, "image", meaning, "sc:ImageObject", sources[1]),
                ],
            )
        )
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": "Crops of murals with line drawings, Canny sketches and masks, for line-guided inpainting.",
        "version": "1.0.0",
        "datePublished": date.today().isoformat(),
        **({"license": license} if license else {}),
        "distribution": files,
        "recordSet": sets,
    }
