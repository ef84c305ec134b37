"""An export's Croissant metadata, by which programs find and read its files."""

from datetime import date
from pathlib import Path
from typing import Any

from muraldata.base.files import sha256_of
from muraldata.dataset.sharing.cards import FOLDERS

Node = dict[str, Any]  # of JSON-LD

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


def _field(record: str, column: str, description: str, data_type: str, source: Node) -> Node:
    return {
        "@type": "cr:Field",
        "@id": f"{record}/{column}",
        "name": column,
        "description": description,
        "dataType": data_type,
        "source": source,
    }


def _record_set(name: str, fields: list[Node]) -> Node:
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}


def _index_file(index: Path) -> Node:
    return {
        "@type": "cr:FileObject",
        "@id": "index",
        "name": "index",
        "contentUrl": index.name,
        "encodingFormat": "application/jsonlines",
        "sha256": sha256_of(index),
    }


def _index_records(folders: list[str]) -> Node:
    paths = {folder: f"Path of the file in {folder}/." for folder in folders if folder != "damaged"}
    fields = []
    for column, description in (_COLUMNS | paths).items():
        source = {"fileObject": {"@id": "index"}, "extract": {"column": column}}
        fields.append(_field("pairs", column, description, "sc:Text", source))
    return _record_set("pairs", fields)


def _folder_files(folder: str) -> Node:
    return {
        "@type": "cr:FileSet",
        "@id": f"{folder}-files",
        "name": f"{folder}-files",
        "encodingFormat": "image/png",
        "includes": f"*/{folder}/*.png",
    }


def _folder_records(folder: str) -> Node:
    def source(file_property: str) -> Node:
        return {"fileSet": {"@id": f"{folder}-files"}, "extract": {"fileProperty": file_property}}

    name = _field(folder, "file", "File name.", "sc:Text", source("filename"))
    image = _field(folder, "image", FOLDERS[folder], "sc:ImageObject", source("content"))
    return _record_set(folder, [name, image])


def croissant(name: str, license: str | None, index: Path, folders: list[str]) -> Node:
    metadata = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": "Crops of murals with line drawings, Canny sketches and masks, for line-guided inpainting.",
        "version": "1.0.0",
        "datePublished": date.today().isoformat(),
        "distribution": [_index_file(index), *map(_folder_files, folders)],
        "recordSet": [_index_records(folders), *map(_folder_records, folders)],
    }
    if license:
        metadata["license"] = license
    return metadata
