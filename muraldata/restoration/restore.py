"""`restore`: fill the damage in a scan, and keep a record that tells the invented from the original."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, existing_file
from muraldata.base.messages import log
from muraldata.base.settings import documents_options
from muraldata.models.plugins import load_plugins
from muraldata.restoration.cases import Case, pair_folders
from muraldata.restoration.damage import read_damage
from muraldata.restoration.export import export, fill_scan
from muraldata.restoration.protection import Protection
from muraldata.restoration.record import guide_origin
from muraldata.restoration.saving import format_of, require_fit
from muraldata.restoration.scan import Scan
from muraldata.restoration.settings import RestoreSettings

if TYPE_CHECKING:
    from muraldata.restoration.restorer import Restorer


@dataclass(frozen=True)
class RestoreResult:
    outputs: list[Path]
    failed: dict[str, str]  # file: cause, when folders were given


def _load_restorer(settings: RestoreSettings) -> "Restorer":
    from muraldata.restoration.restorer import Restorer  # late, so that a refusal need not wait for PyTorch

    load_plugins(settings.plugin)
    return Restorer(settings.checkpoint, settings.device, line_weights=settings.weights, jobs=settings.jobs)


def _restore_case(case: Case, restorer: "Restorer", settings: RestoreSettings, protection: Protection) -> None:
    scan = Scan.read(case.image, settings.max_pixels)
    require_fit(scan, case.output)
    damage = read_damage(case, scan, settings)
    log.info("Lines: %s.", guide_origin(case.lines is not None, case.lines_mode))
    restoration = fill_scan(restorer, scan, damage, settings)
    if restoration.scale != 1:
        log.info(
            "The model worked at 1/%d size, and finer detail is from the wall (--scale).", round(1 / restoration.scale)
        )
    export(restoration, case, restorer, settings, protection)


def _restore_file(case: Case, settings: RestoreSettings) -> RestoreResult:
    format_of(case.output)  # refuses an unknown suffix
    for name, path in case.inputs.items():
        existing_file(path, f"{name} file")
    case = replace(case, paired_masks=tuple(case.mask_files(settings)))  # refuses an unknown label
    protection = Protection(case.inputs.values(), settings.overwrite)
    protection.check(case)
    _restore_case(case, _load_restorer(settings), settings, protection)
    return RestoreResult([case.output], {})


def _restore_folders(folders: Case, settings: RestoreSettings) -> RestoreResult:
    cases, failed = pair_folders(folders, settings)
    inputs = [path for folder in folders.inputs.values() for path in folder.rglob("*")]
    inputs += [path for case in cases for path in case.inputs.values()]  # which may lie behind links
    protection = Protection(inputs, settings.overwrite)
    restorer = _load_restorer(settings)
    outputs = []
    for case in cases:
        try:
            protection.check(case)
            _restore_case(case, restorer, settings, protection)
            outputs.append(case.output)
        except MuralError as error:
            failed[str(case.image)] = str(error).removeprefix(f"{case.image}: ")
    return RestoreResult(outputs, failed)


@documents_options(RestoreSettings)
def restore(
    image: PathLike,
    mask: PathLike | Sequence[PathLike],
    output: PathLike,
    lines: PathLike | None = None,
    *,
    hints: PathLike | None = None,
    lines_mode: str = RestoreSettings.lines_mode,
    align: bool = RestoreSettings.align,
    draft: bool = RestoreSettings.draft,
    scale: float | None = RestoreSettings.scale,
    adapt: float = RestoreSettings.adapt,
    checkpoint: PathLike | None = RestoreSettings.checkpoint,
    invert: bool = RestoreSettings.invert,
    label: str | Sequence[str] = RestoreSettings.label,
    crack_width: int = RestoreSettings.crack_width,
    dilate: int = RestoreSettings.dilate,
    large_mask: bool = RestoreSettings.large_mask,
    overwrite: bool = RestoreSettings.overwrite,
    weights: PathLike | None = RestoreSettings.weights,
    max_pixels: int = RestoreSettings.max_pixels,
    plugin: PathLike | Sequence[PathLike] = RestoreSettings.plugin,
    device: str | None = RestoreSettings.device,
    jobs: int | None = RestoreSettings.jobs,
) -> RestoreResult:
    """Fill the damaged parts of a scan, and change nothing else. For arrays, use `Restorer`.

    Beside each result go the mask, the lines, the fill alone, a before-and-after sheet and a JSON record.

    Args:
        image: The scan, or a folder of scans.
        mask: Its mask, as a picture or as LabelMe or COCO JSON. For a folder of scans, a folder of masks named like
            them, or one COCO file. Several are joined.
        output: A .png, .tif, .webp or .jpg file, or a folder if `image` is one.
        lines: A painter's drawing, or a folder of drawings named like the scans.
        hints: Dabs of colour on transparency, or a folder of such files.

    Returns:
        The results that were written and, for folders, the cause for each file that failed.

    Raises:
        MuralError: A single scan cannot be restored, or its result would replace a file that is not ours.
    """
    settings = RestoreSettings.from_arguments(locals())
    masks = [mask] if isinstance(mask, str | os.PathLike) else mask
    if not masks:
        raise SettingError("Give at least one mask.")
    if settings.lines_mode == "replace" and not lines:
        raise SettingError("--lines-mode replace needs a drawing. Give one with --lines, or use --lines-mode none.")
    if settings.lines_mode == "none" and lines:
        raise SettingError("--lines-mode none would ignore the drawing. Leave out one of the two.")

    given = Case(
        image=Path(image),
        masks=tuple(map(Path, masks)),
        lines=Path(lines) if lines else None,
        output=Path(output),
        lines_mode=settings.lines_mode,
        hints=Path(hints) if hints else None,
        draft=settings.draft,
    )
    if given.image.is_dir():
        return _restore_folders(given, settings)
    return _restore_file(given, settings)
