"""What build-lines is given: the photographs, and the drawings and damage masks that go with them."""

from collections.abc import Iterable
from pathlib import Path

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.messages import count, log, some_of
from muraldata.base.shell import shell_join
from muraldata.dataset.settings import BuildSettings
from muraldata.dataset.sources.layouts import signs_of_a_published_set
from muraldata.dataset.sources.survey import ADD_PICTURES
from muraldata.dataset.storage.manifest import Manifest, is_dataset
from muraldata.imaging.folders import Partners, list_files
from muraldata.masks.files import MaskFile
from muraldata.masks.pairing import MaskSet


def open_damage(out: Path, settings: BuildSettings) -> MaskSet | None:
    if not settings.damage:
        return None
    path = Path(settings.damage).resolve()
    if path.is_relative_to(out.resolve() / "damage"):
        raise SettingError(f"The masks in {out / 'damage'} are the dataset's own, and are used without --damage.")
    return MaskSet.open(path, settings)


def list_raw_files(raw: Path, out: Path, settings: BuildSettings, masks: MaskSet | None) -> list[str]:
    """The files below `raw`, without those of any dataset, and without the supplied drawings and masks."""
    others = {Path(folder).resolve() for folder in (out, settings.lines) if folder}
    files = list_files(raw, lambda folder: folder in others or is_dataset(folder))
    if masks:  # not their whole folder, since LabelMe saves its files beside the photographs
        mask_paths = {mask.path for mask in masks.masks}
        root = raw.resolve()
        files = [file for file in files if root / file not in mask_paths]
    if not files:
        raise MuralError(f"{raw} holds no pictures. {ADD_PICTURES}")
    if signs := signs_of_a_published_set(files, split_is_given=bool(settings.split)):
        importing = shell_join("muraldata", "import", raw, out)
        raise MuralError(
            f"{raw} is laid out as a published set ({some_of(signs)}), and not as a folder of photographs. "
            f"To keep its split, drawings and test masks, run: {importing}\n"
            "Or give build-lines the photographs' own folder, with --lines for drawings and --damage for damage masks."
        )
    return files


def pair_drawings(files: Iterable[str], manifest: Manifest, settings: BuildSettings) -> dict[str, Path]:
    """By file. One that lacks its drawing is noted as skipped."""
    if not settings.lines:
        return {}
    partners = Partners(Path(settings.lines).resolve(), "drawing")
    drawings = {}
    for file in files:
        try:
            drawings[file] = partners.of(file)
        except MuralError as error:
            manifest.skipped[file] = str(error)
    return drawings


def pair_damage(
    files: Iterable[str], manifest: Manifest, masks: MaskSet | None
) -> tuple[dict[str, MaskFile], dict[str, str]]:
    """The masks by file, and the cause of failure for each mask that fits no photograph.

    A misnamed mask would leave its photograph's damage to be learnt as paint, so it counts as failed.
    """
    if masks is None:
        return {}, {}
    pairing = masks.pair([*files, *manifest.skipped])
    if not pairing.masks and not pairing.failed:
        raise MuralError(
            f"No mask in {masks.path} has the name of a photograph. "
            "The mask of cave/a.jpg is cave/a.png or cave/a.json."
        )
    manifest.skipped |= pairing.failed
    if others := [mask.name for mask in pairing.strays if mask.is_part_of_file]:
        log.warning(
            "The annotations also cover %s, not among these: %s.", count(len(others), "picture"), some_of(others)
        )
    cause = "no photograph has this damage mask's name; rename or remove the mask"
    return pairing.masks, {str(mask.path): cause for mask in pairing.strays if not mask.is_part_of_file}
