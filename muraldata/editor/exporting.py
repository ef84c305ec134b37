"""Export: `restore` on the saved layers, with the scan and the model that are already in memory."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import stamp_of
from muraldata.base.shell import shell_join
from muraldata.editor.document import Document
from muraldata.editor.model import Model
from muraldata.editor.settings import EditSettings
from muraldata.imaging.files import header_of
from muraldata.restoration.cases import Case
from muraldata.restoration.damage import LARGE_HOLE_SHARE, read_damage
from muraldata.restoration.export import export, fill_scan
from muraldata.restoration.protection import Protection
from muraldata.restoration.settings import RestoreSettings


class WouldReplace(MuralError):
    """A file of the last export has been changed by someone else."""


@dataclass(frozen=True)
class Exported:
    case: Case
    command: str  # which gives the same files


def _case(document: Document) -> Case:
    picture = document.picture
    suffix = ".tif" if header_of(picture.scan).needs_tiff else ".png"
    return Case(
        image=picture.scan,
        masks=(picture.layers["damage"],),
        lines=picture.layers["lines"],
        hints=picture.layers["hints"] if document.layers.painted["hints"].any() else None,
        output=picture.result_stem.with_name(picture.result_stem.name + suffix),
        lines_mode="replace",
    )


def _restore_settings(document: Document, settings: EditSettings) -> RestoreSettings:
    no_data = document.scan.no_data
    damage = document.layers.damage if no_data is None else document.layers.damage[~no_data]
    return RestoreSettings(
        lines_mode="replace",
        align=False,  # the lines lie where the user has seen them
        # With transparent parts, the scale that `restore` would choose depends a little on the damage.
        scale=settings.scale if no_data is None else document.preview.scale,
        large_mask=bool(np.count_nonzero(damage) > LARGE_HOLE_SHARE * damage.size),
        checkpoint=settings.checkpoint,
        plugin=settings.plugin,
        max_pixels=settings.max_pixels,
        device=settings.device,
        jobs=settings.jobs,
    )


def _command(case: Case, settings: RestoreSettings) -> str:
    words = ["muraldata", "restore", case.image, "--mask", case.masks[0], "--lines", case.lines]
    if case.hints:
        words += ["--hints", case.hints]
    for name, value in settings.non_default().items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            for one in value if isinstance(value, tuple) else [value]:
                words += [f"--{flag}", one]
    return shell_join(*words, "-o", case.output)


def export_document(document: Document, model: Model, settings: EditSettings, overwrite: bool) -> Exported:
    if not document.layers.damaged_pixels:
        raise MuralError("No damage is marked yet, so there is nothing to export.")
    if stamp_of(document.picture.scan) != document.scan_stamp:
        raise MuralError(f"{document.picture.scan} has changed since it was opened. Start the editor again.")
    document.preview.settle()
    with document.saver.writing:
        with document.lock:
            case = _case(document)
            files = document.picture.layers
            deleted = [name for name, path in files.items() if path in case.inputs.values() and not path.exists()]
            document.saver.mark_unsaved(["lines", *deleted])
        document.saver.save()
        protection = Protection(case.inputs.values(), overwrite)
        try:
            protection.check(case)
        except MuralError as error:
            if overwrite:
                raise
            raise WouldReplace(
                f"Files of an earlier export in {case.output.parent} have been changed since."
            ) from error
        options = _restore_settings(document, settings)
        with suppress(AttributeError):
            del document.srgb  # 300 MB at 100 megapixels, which are computed again if they are needed
        restorer = model.restorer()
        restoration = fill_scan(restorer, document.scan, read_damage(case, document.scan, options), options)
        export(restoration, case, restorer, options, protection)
    return Exported(case, _command(case, options))
