"""Which files make up one restoration, and how folders pair into them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.imaging.files import NO_PIXEL_LIMIT, PictureError, is_tiff, opened
from muraldata.imaging.folders import Partners, list_pictures, without_suffix


@dataclass(frozen=True)
class Case:
    image: Path
    masks: tuple[Path, ...]
    lines: Path | None
    output: Path
    lines_mode: str = "add"
    hints: Path | None = None
    draft: bool = False  # whether the model's guess at the missing lines is written too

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


def _lossless_suffix(scan: Path) -> str:
    with opened(scan, NO_PIXEL_LIMIT) as image:
        return ".tif" if is_tiff(image) or image.interpretation == "cmyk" else ".png"


def _masks_of(file: str, mask_folders: Sequence[Partners]) -> tuple[Path, ...]:
    """A scan needs a mask in at least one of the folders: not every wall has every kind of damage."""
    holding = [folder for folder in mask_folders if folder.candidates(file)]
    if not holding:
        places = " or ".join(str(folder.folder) for folder in mask_folders)
        raise MuralError(f"no mask named {without_suffix(file)}.* in {places}")
    return tuple(folder.of(file) for folder in holding)


def _strays(files: Sequence[str], layers: Partners) -> list[Path]:
    paired = {layer for file in files for layer in layers.candidates(file)}
    return [layers.folder / layer for layer in layers.files if layer not in paired]


def pair_folders(folders: Case) -> tuple[list[Case], dict[str, str]]:
    """A case for each scan in `folders.image`, and the cause for each file that is in none."""
    if any(folders.output.resolve().is_relative_to(folder.resolve()) for folder in folders.inputs.values()):
        raise MuralError(
            f"{folders.output} is in a folder of inputs, which are never overwritten. Choose another folder with -o."
        )
    files = list_pictures(folders.image)
    mask_folders = [Partners(folder, "mask") for folder in folders.masks]
    drawings = Partners(folders.lines, "drawing") if folders.lines else None
    hints = Partners(folders.hints, "hints") if folders.hints else None
    stems = Counter(without_suffix(file) for file in files)

    cases = []
    failed = {}
    for file in files:
        scan = folders.image / file
        name = without_suffix(file) if stems[without_suffix(file)] == 1 else file  # a.jpg and a.png stay apart
        try:
            output = folders.output / (name + _lossless_suffix(scan))
            drawing = drawings.of(file) if drawings else None
            dabs = hints.of(file) if hints and hints.candidates(file) else None  # not every scan needs any
            masks_of_scan = _masks_of(file, mask_folders)
            cases.append(replace(folders, image=scan, masks=masks_of_scan, lines=drawing, output=output, hints=dabs))
        except PictureError as error:
            failed[file] = error.cause
        except MuralError as error:
            failed[file] = str(error)
    for layers in [*mask_folders, hints] if hints else mask_folders:
        for stray in _strays(files, layers):
            failed[str(stray)] = f"no picture of that name in {folders.image}"
    return cases, failed
