"""Reading a user's folder of masks into the ratio buckets."""

import functools
import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.messages import count, log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of
from muraldata.dataset.settings import BankSettings
from muraldata.imaging.files import PictureError
from muraldata.masks.buckets import BUCKETS, bucket_of
from muraldata.masks.files import MaskFile
from muraldata.masks.read import resized_mask

MAX_HOLE_SHARE = max(high for _, high in BUCKETS.values())


@dataclass(frozen=True)
class ImportedMask:
    file: str
    bits: np.ndarray  # (S, ceil(S / 8)) uint8
    sha256: str  # of the bits
    hole_share: float
    reading: str  # how the file was understood

    @classmethod
    def of(cls, mask: np.ndarray, file: str, reading: str = "") -> "ImportedMask":
        bits = np.packbits(mask, axis=1)
        return cls(file, bits, hashlib.sha256(bits.data).hexdigest(), np.count_nonzero(mask) / mask.size, reading)


def _read(file: MaskFile, size: int) -> ImportedMask | str:
    """The mask, or the cause of failure."""
    try:
        mask, reading = file.read()
    except PictureError as error:
        return error.cause
    return ImportedMask.of(resized_mask(mask, size), file.name, reading)


def require_right_polarity(hole_shares: list[float], folder: Path, invert: bool) -> None:
    if sum(share > MAX_HOLE_SHARE for share in hole_shares) > len(hole_shares) / 2:
        advice = "If white is the hole, give --no-invert." if invert else "If black is the hole, add --invert."
        raise MuralError(f"Most masks in {folder} would be over 60 % hole, so they are probably inverted. {advice}")


def import_masks(
    folder: Path, files: list[MaskFile], settings: BankSettings, size: int, jobs: int | None
) -> tuple[dict[str, list[ImportedMask]], dict[str, str]]:
    """Each bucket's masks in a seeded order, and the files that failed, with their causes."""
    read = functools.partial(_read, size=size)
    outcomes = progress(parallel_map(read, files, jobs, threads=True), "Reading masks", len(files))
    failed = {}
    readings = Counter[str]()
    unique: dict[str, ImportedMask] = {}  # a repeated mask must not be in two splits
    for file, outcome in zip(files, outcomes, strict=True):
        if isinstance(outcome, str):
            failed[file.name] = outcome
        else:
            readings[outcome.reading] += 1
            unique.setdefault(outcome.sha256, outcome)
    for reading, number in readings.items():
        log.info("Read %s as: %s.", count(number, "file"), reading)

    masks = sorted(unique.values(), key=lambda mask: key_of(settings.seed, mask.sha256))
    require_right_polarity([mask.hole_share for mask in masks], folder, settings.invert)
    by_bucket = {bucket: [mask for mask in masks if bucket_of(mask.hole_share) == bucket] for bucket in BUCKETS}
    used = sum(map(len, by_bucket.values()))
    if not used:
        causes = "".join(f"\n  {file}: {cause}" for file, cause in failed.items())
        raise MuralError(f"{folder} holds no readable mask with a hole share of 1 to 60 %.{causes}")
    if used < len(masks):
        log.info("Left out %s with a hole share outside 1 to 60 %%.", count(len(masks) - used, "mask"))
    return by_bucket, failed
