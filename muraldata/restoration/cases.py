"""Which files make up one restoration, and how folders pair into them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.imaging.files import PictureError, header_of
from muraldata.imaging.folders import Partners, list_pictures, without_suffix
from muraldata.masks.files import MaskFile
from muraldata.masks.pairing import MaskSet, Pairing
from muraldata.masks.settings import MaskSettings


@dataclass(frozen=True)
class Case:
    image: Path
    masks: tuple[Path, ...]
    lines: Path | None
    output: Path
    lines_mode: str = "add"
    hints: Path | None = None
    draft: bool = False  # whether the model's guess at the missing lines is written too
    paired_masks: tuple[MaskFile, ...] = ()  # those in `masks`, if they have been looked up already

    @property
    def inputs(self) -> dict[str, Path]:
        """By their names in the record."""
        inputs = {"image": self.image}
        for number, mask in enumerate(self.masks, start=1):
            inputs["mask" if number == 1 else f"mask_{number}"] = mask
        if self.lines:
            inputs["lines"] = self.lines
        if self.hints:
            inputs["hints"] = self.hints
        return inputs

    def mask_files(self, settings: MaskSettings) -> Sequence[MaskFile]:
        return self.paired_masks or [one.only_for(self.image) for one in MaskSet.open_all(self.masks, settings)]

    @property
    def shows_extracted_lines_only(self) -> bool:
        return self.lines is None and self.lines_mode == "add"

    @property
    def outputs(self) -> dict[str, Path]:
        """The pictures to write, by their names in the record."""
        outputs = {
            "result": self.output,
            "mask": self.output.with_suffix(".mask-used.png"),
            "lines": self.output.with_suffix(".lines.png") if self.shows_extracted_lines_only else self.lines_used,
            "fill": self.output.with_suffix(".fill.png"),
            "sheet": self.output.with_suffix(".sheet.png"),
        }
        if self.draft:
            outputs["draft"] = self.output.with_suffix(".lines-draft.png")
        return outputs

    @property
    def lines_used(self) -> Path:
        return self.output.with_suffix(".lines-used.png")

    @property
    def record(self) -> Path:
        return self.output.with_suffix(".json")


def _masks_of(file: str, pairings: Sequence[Pairing], places: Sequence[Path]) -> tuple[MaskFile, ...]:
    """A scan needs a mask in at least one of the places: not every wall has every kind of damage."""
    for pairing in pairings:
        if file in pairing.failed:
            raise MuralError(pairing.failed[file])
    masks = tuple(pairing.masks[file] for pairing in pairings if file in pairing.masks)
    if not masks:
        raise MuralError(f"no mask named {without_suffix(file)}.* in {' or '.join(map(str, places))}")
    return masks


def _strays(files: Sequence[str], layers: Partners) -> list[Path]:
    paired = {layer for file in files for layer in layers.candidates(file)}
    return [layers.folder / layer for layer in layers.files if layer not in paired]


def pair_folders(folders: Case, settings: MaskSettings) -> tuple[list[Case], dict[str, str]]:
    """A case for each scan in `folders.image`, and the cause for each file that is in none."""
    if any(folders.output.resolve().is_relative_to(folder.resolve()) for folder in folders.inputs.values()):
        raise MuralError(
            f"{folders.output} is in a folder of inputs, which are never overwritten. Choose another folder with -o."
        )
    files = list_pictures(folders.image)
    pairings = [masks.pair(files) for masks in MaskSet.open_all(folders.masks, settings)]
    drawings = Partners(folders.lines, "drawing") if folders.lines else None
    hints = Partners(folders.hints, "hints") if folders.hints else None
    stems = Counter(without_suffix(file) for file in files)

    cases = []
    failed = {}
    for file in files:
        scan = folders.image / file
        name = without_suffix(file) if stems[without_suffix(file)] == 1 else file  # a.jpg and a.png stay apart
        try:
            output = folders.output / (name + (".tif" if header_of(scan).needs_tiff else ".png"))
            drawing = drawings.of(file) if drawings else None
            dabs = hints.of(file) if hints and hints.candidates(file) else None  # not every scan needs any
            masks = _masks_of(file, pairings, folders.masks)
            case = replace(folders, image=scan, lines=drawing, output=output, hints=dabs)
            cases.append(replace(case, masks=tuple(mask.path for mask in masks), paired_masks=masks))
        except PictureError as error:
            failed[file] = error.cause
        except MuralError as error:
            failed[file] = str(error)

    # A COCO file describes a whole collection, of which these scans may be a part.
    strays = [mask.path for pairing in pairings for mask in pairing.strays if not mask.is_part_of_file]
    if hints:
        strays += _strays(files, hints)
    for stray in strays:
        failed[str(stray)] = f"no picture of that name in {folders.image}"
    return cases, failed
