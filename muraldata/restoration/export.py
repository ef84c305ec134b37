"""From a scan and its damage to the files of a result. `restore` is `fill_scan`, then `export`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
from tqdm import tqdm

from muraldata.base.files import write_json
from muraldata.base.messages import log
from muraldata.base.parallel import parallel_map
from muraldata.imaging.files import write_image
from muraldata.imaging.layers import write_bits
from muraldata.lines.drawings import write_drawing
from muraldata.restoration.cases import Case
from muraldata.restoration.damage import Damage
from muraldata.restoration.losses import list_losses
from muraldata.restoration.no_data import cover_no_data, unknown_pixels
from muraldata.restoration.protection import Protection
from muraldata.restoration.record import make_record
from muraldata.restoration.saving import require_fit, write_fill, write_scan
from muraldata.restoration.scan import Scan
from muraldata.restoration.settings import RestoreSettings
from muraldata.restoration.sheet import make_sheet

if TYPE_CHECKING:
    from muraldata.restoration.adapting import Adaptation
    from muraldata.restoration.restorer import LinesMode, Restorer


@dataclass(frozen=True)
class Restoration:
    before: Scan
    after: Scan
    damage: Damage
    guide: np.ndarray  # H x W bool: the lines that the model was shown
    scale: float  # at which the model worked
    adaptation: "Adaptation | None" = None
    draft: np.ndarray | None = None  # H x W bool: the model's guess at the lines in the holes


def fill_scan(restorer: "Restorer", scan: Scan, damage: Damage, settings: RestoreSettings) -> Restoration:
    """Restore in memory. Neither the scan nor the damage is changed."""
    holes = damage.holes
    unknown = unknown_pixels(holes, scan.no_data)

    image = cover_no_data(scan.srgb(), holes, scan.no_data)
    scale = restorer.working_scale(image, settings.scale)
    lines_mode = cast("LinesMode", settings.lines_mode)
    guide = restorer.guide(image, unknown, damage.drawing, lines_mode=lines_mode, scale=scale)
    draft = restorer.draft_lines(image, unknown, guide, scale=scale) if settings.draft else None
    del image  # 300 MB at 100 megapixels

    image = cover_no_data(scan.working_rgb(), holes, scan.no_data)
    if settings.adapt:
        log.info("Fitting the model to this wall for %g s.", settings.adapt)
        restorer = restorer.adapted(image, unknown, settings.adapt, guide, scale=scale)
    hints = None if damage.hints is None else scan.hints_in_working_space(damage.hints)
    with tqdm(desc="Filling", disable=None, leave=False) as bar:

        def show(done: int, planned: int) -> None:
            bar.total = planned
            bar.update(done - bar.n)

        fill = restorer(image, unknown, guide, hints, lines_mode="replace", scale=scale, progress=show)[holes]  # (N, 3)
    del image
    return Restoration(scan, scan.with_fill(holes, fill), damage, guide, scale, restorer.adaptation, draft)


def export(
    restoration: Restoration, case: Case, restorer: "Restorer", settings: RestoreSettings, protection: Protection
) -> None:
    """Write the result, its side files and its record, in place of any that `protection` lets go."""
    require_fit(restoration.after, case.output)
    holes = restoration.damage.holes
    losses = list_losses(holes)
    with protection.staged(case) as stage:
        files = {name: stage / path.name for name, path in case.outputs.items()}
        writers = [
            lambda: write_scan(restoration.after, files["result"]),
            lambda: write_fill(restoration.after, holes, files["fill"]),
            lambda: write_bits(files["mask"], holes),
            lambda: write_drawing(files["lines"], restoration.guide),
            lambda: write_image(files["sheet"], make_sheet(restoration.before, restoration.after, holes, losses)),
        ]
        if (draft := restoration.draft) is not None:
            writers.append(lambda: write_drawing(files["draft"], restoration.guide | draft))
        list(parallel_map(lambda write: write(), writers, settings.jobs, threads=True))
        write_json(stage / case.record.name, make_record(case, files, restoration, losses, restorer, settings))
