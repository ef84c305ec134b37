"""Which files make up one restoration, and how folders pair into them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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

    @property
    def inputs(self) -> dict[str, Path]:
        """By their names in the record."""
        inputs = {"image": self.image}
        for number, mask in enumerate(self.masks, start=1):
            inputs["mask" if number == 1 else f"mask_{number}"] = mask
        if self.lines:
            inputs["lines"] = self.lines
        return inputs

    @property
    def shows_extracted_lines_only(self) -> bool:
        return self.lines is None and self.lines_mode == "add"

    @property
    def outputs(self) -> dict[str, Path]:
        """The pictures to write, by their names in the record."""
        return {
            "result": self.output,
            "mask": self.output.with_suffix(".mask-used.png"),
            "lines": self.output.with_suffix(".lines.png") if self.shows_extracted_lines_only else self.lines_used,
            "fill": self.output.with_suffix(".fill.png"),
            "sheet": self.output.with_suffix(".sheet.png"),
        }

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


def _stray_masks(files: Sequence[str], masks: Partners) -> list[Path]:
    paired = {mask for file in files for mask in masks.candidates(file)}
    return [masks.folder / mask for mask in masks.files if mask not in paired]


def pair_folders(folders: Case) -> tuple[list[Case], dict[str, str]]:
    """A case for each scan in `folders.image`, and the cause for each file that is in none."""
    if any(folders.output.resolve().is_relative_to(folder.resolve()) for folder in folders.inputs.values()):
        raise MuralError(
            f"{folders.output} is in a folder of inputs, which are never overwritten. Choose another folder with -o."
        )
    files = list_pictures(folders.image)
    mask_folders = [Partners(folder, "mask") for folder in folders.masks]
    drawings = Partners(folders.lines, "drawing") if folders.lines else None
    stems = Counter(without_suffix(file) for file in files)

    cases = []
    failed = {}
    for file in files:
        scan = folders.image / file
        name = without_suffix(file) if stems[without_suffix(file)] == 1 else file  # a.jpg and a.png stay apart
        try:
            output = folders.output / (name + _lossless_suffix(scan))
            drawing = drawings.of(file) if drawings else None
            cases.append(Case(scan, _masks_of(file, mask_folders), drawing, output, folders.lines_mode))
        except PictureError as error:
            failed[file] = error.cause
        except MuralError as error:
            failed[file] = str(error)
    for masks in mask_folders:
        for stray in _stray_masks(files, masks):
            failed[str(stray)] = f"no picture of that name in {folders.image}"
    return cases, failed
