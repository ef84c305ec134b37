"""An export's dataset card, which tells people what it holds and how it was made."""

import re
from collections.abc import Iterable
from pathlib import Path

from muraldata.dataset.storage.manifest import Manifest

FOLDERS = {
    "images": "The intact picture, sRGB.",
    "lines": "Its line drawing, black on white in RGB, as in DhMurals1714.",
    "edges": "Its Canny sketch, white on black, as EdgeConnect reads edges.",
    "masks": "White is the hole.",
    "damage": "White where the photograph itself is damaged. It is part of the hole, and must count in no score.",
    "damaged": "The picture with the hole white. Validation and test only.",
}
HUB_LICENSES = (
    "cc0-1.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "cc-by-nd-4.0", "cc-by-nc-sa-4.0", "cc-by-nc-nd-4.0",
    "odc-by", "mit", "apache-2.0",
)  # fmt: skip
NO_LICENSE = "not stated. Ask the owner of the photographs before you use or share them"
CUT_CONTENT = "Crops of mural photographs, {size} px square"
PUBLISHED_CONTENT = "Pictures of a published set"
CUT_HELD_OUT = (
    "Sources were split before augmentation. Validation and test pair each crop with one fixed mask in each bucket\n"
    "  of hole share, from masks that training does not use"
)
PUBLISHED_HELD_OUT = "The split is the publisher's. Validation and test pictures are whole, each with one fixed mask"
EXTRACTED_LINES = "model-labelled (DexiNed), except any that were edited afterwards"


def _as_text(value: object) -> str:
    """Markdown that shows `value` as it is."""
    return re.sub(r"([\\`*_\[\]<>|#&!~])", r"\\\1", " ".join(str(value).split()))


def _as_yaml(text: str) -> str:
    """A quoted string, escaped so that it is also inert where a viewer shows the header as Markdown."""
    return '"' + re.sub(r"[^\w .,-]", lambda found: f"\\U{ord(found[0]):08x}", text) + '"'


def _hub_license(license: str | None) -> str:
    """Hugging Face refuses a card whose licence is not on its list. The card's text has the user's own words."""
    if not license:
        return "unknown"
    identifier = "-".join(license.lower().split())
    return identifier if identifier in HUB_LICENSES else "other"


def _table_rows(rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def dataset_card(manifest: Manifest, name: str, license: str | None, counts: dict[str, int], folders: list[str]) -> str:
    """Markdown, under the YAML header that Hugging Face reads. `counts` has each exported split's pairs."""
    settings = manifest.settings
    made_with = settings["lines"] | settings["split"] | settings.get("augment", {})
    if "masks" in settings:
        made_with["masks"] = "imported" if settings["masks"]["from_dir"] else settings["masks"]["kind"]
    splits = [(split, f"{len(manifest.names_in(split)):,}", f"{pairs:,}") for split, pairs in counts.items()]
    template = Path(__file__).with_name("card.md").read_text()
    return template.format(
        pretty_name=_as_yaml(name),
        hub_license=_hub_license(license),
        name=_as_text(name),
        content=PUBLISHED_CONTENT if manifest.is_imported else CUT_CONTENT.format(size=settings["augment"]["size"]),
        held_out=PUBLISHED_HELD_OUT if manifest.is_imported else CUT_HELD_OUT,
        license=_as_text(license or NO_LICENSE),
        drawings="supplied with the photographs" if settings["imported_lines"] else EXTRACTED_LINES,
        splits=_table_rows(splits),
        folders=_table_rows([(f"`{folder}/`", FOLDERS[folder]) for folder in folders]),
        settings=_table_rows([(_as_text(key), _as_text(value)) for key, value in made_with.items()]),
    )
