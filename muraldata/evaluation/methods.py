"""The things that `evaluate` compares: checkpoints, classical fills, and other tools' results."""

import dataclasses
import functools
import importlib.metadata
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.files import PathLike, sha256_of
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.pairs import Pair
from muraldata.evaluation.cases import Case
from muraldata.evaluation.settings import BASELINES
from muraldata.imaging.files import read_image, require_size
from muraldata.imaging.folders import folded, list_pictures, without_suffix
from muraldata.imaging.sheets import with_holes

TELEA_RADIUS_PX = 3
PATCHMATCH_PATCH_SIZE = 3
LEAST_PATCHMATCH_VERSION = 2  # earlier ones download or compile their library on import
# LaMa names a result after its mask: a_mask.png, a_mask001.png or a_crop000_mask000.png.
_LAMA_SUFFIX = re.compile(r"(_crop\d+)?_mask\d*$")

Fill = Callable[[Case, Pair], np.ndarray]


@dataclass(frozen=True)
class Method:
    """One row of the table. It loads no network until a score is missing."""

    key: str  # changes whenever its results could
    load: Callable[[], Fill]
    about: dict[str, Any]  # goes into its row, and `labels` names it from that
    condition: str | None = None  # where its lines come from, if that is ours to choose
    measure_cost: Callable[[Pair], dict[str, Any]] = lambda pair: {}
    is_timed: bool = True


def composite(fill: Fill, case: Case, pair: Pair) -> np.ndarray:
    """A method's result, with the known pixels pasted back. The method never sees what the holes hid."""
    unknown = pair.unknown
    damaged = dataclasses.replace(pair, image=with_holes(pair.image, unknown), mask=unknown)
    return np.where(pair.mask[..., None], fill(case, damaged), pair.image)


def split_name(given: PathLike) -> tuple[str | None, str]:
    """NAME=PATH as its two parts. A path that exists is taken whole, since a file's name may hold an equals sign."""
    text = os.fspath(given)
    name, equals, path = text.partition("=")
    if not equals or os.path.exists(text):
        return None, text
    if not name.strip() or not path:
        raise SettingError(f"'{text}' needs both a name and a path: NAME=PATH.")
    return name.strip(), os.path.expanduser(path)  # a shell does not expand ~ after the equals sign


def _telea(case: Case, damaged: Pair) -> np.ndarray:
    return cv2.inpaint(damaged.image, damaged.mask.view(np.uint8), TELEA_RADIUS_PX, cv2.INPAINT_TELEA)


def _patchmatch_version() -> str:
    try:
        version = importlib.metadata.version("pypatchmatch")
    except importlib.metadata.PackageNotFoundError:
        version = "0"
    if int(version.partition(".")[0]) < LEAST_PATCHMATCH_VERSION:
        raise MuralError(
            f"--baselines patchmatch needs pypatchmatch {LEAST_PATCHMATCH_VERSION} or later. "
            "Install muraldata with its [patchmatch] extra."
        )
    return version


def _load_patchmatch(seed: int) -> Fill:
    from patchmatch import patch_match

    if not patch_match.patchmatch_available:
        raise MuralError("pypatchmatch is installed, but its native library does not load. Install it again.")
    patch_match.set_random_seed(seed)  # each inpainting starts from it anew
    return lambda case, damaged: patch_match.inpaint(damaged.image, damaged.mask, patch_size=PATCHMATCH_PATCH_SIZE)


def baseline(name: str, seed: int) -> Method:
    about = {"own_name": BASELINES[name]}
    if name == "telea":
        return Method(key_of(name), load=lambda: _telea, about=about)
    key = key_of(name, _patchmatch_version(), seed)
    return Method(key, load=functools.partial(_load_patchmatch, seed), about=about)


def _result_files(folder: Path, cases: Sequence[Case]) -> dict[str, Path]:
    """The file of each pair, by the pair's name."""
    files_named = defaultdict(list)
    for file in list_pictures(folder):
        stem = folded(without_suffix(file))
        for name in {stem, _LAMA_SUFFIX.sub("", stem)}:
            files_named[name].append(file)

    missing = [case.name for case in cases if folded(case.name) not in files_named]
    if missing:
        raise MuralError(
            f"{folder} has no result for {len(missing):,} of the {len(cases):,} pairs, such as {missing[0]}.png. "
            "A pair's name changes with its picture and mask, so results from before `masks` or `augment` was rerun "
            "were made for other pairs. Run `muraldata export` again, run the tool on those pictures, and give each "
            "result the name of its picture."
        )
    paths = {}
    for case in cases:
        file, *others = files_named[folded(case.name)]
        if others:
            raise MuralError(f"{folder} holds both {file} and {others[0]}. Keep only the tool's results in it.")
        paths[case.name] = folder / file
    return paths


def from_folder(given: PathLike, cases: Sequence[Case]) -> Method:
    """Another tool's results, given as DIR or NAME=DIR."""
    name, folder = split_name(given)
    paths = _result_files(Path(folder), cases)
    resolved = Path(folder).resolve()

    def read_result(case: Case, damaged: Pair) -> np.ndarray:
        result = read_image(paths[case.name])
        require_size(paths[case.name], result, case.shape)
        return result

    return Method(
        key_of({pair: sha256_of(path) for pair, path in paths.items()}),
        load=lambda: read_result,
        about={"path": str(resolved), "given_name": name, "own_name": resolved.name},
        is_timed=False,
    )
