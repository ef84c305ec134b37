"""Which pairs are scored, and which are shown. Nothing else in this package knows how a split is laid out."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from muraldata.base.errors import MuralError
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.pairs import Pairs, pair_name


@dataclass(frozen=True)
class Case:
    """A pair without its pixels."""

    index: int  # in `Pairs`
    name: str  # of its exported files
    key: str  # changes with any of its layers
    source: str
    picture: str  # the same for all masks of one crop
    bucket: str
    shape: tuple[int, int]


def _read_case(pairs: Pairs, index: int) -> Case:
    pair = pairs.pair(index)
    digest = hashlib.sha256()
    for layer in (pair.image, pair.mask, pair.lines, pair.sketch, pair.valid):
        digest.update(layer.tobytes())
    height, width = pair.mask.shape
    return Case(
        index=index,
        name=pair_name(pair),
        key=key_of(digest.hexdigest(), height, width),
        source=pair.source,
        picture=f"{pair.source}/{pair.variant}",
        bucket=pair.bucket,
        shape=(height, width),
    )


def choose_cases(pairs: Pairs, limit: int | None) -> list[Case]:
    """All pairs, or those of `limit` evenly spread pictures. The pairs of a picture are neighbours in a split."""
    total = len(pairs)
    if total == 0:
        raise MuralError(f"{pairs.manifest.folder} has no {pairs.split} pairs in the chosen buckets.")
    case_at = functools.cache(functools.partial(_read_case, pairs))
    if limit is None or limit >= total:
        return [case_at(index) for index in range(total)]

    chosen = set()
    for number in range(limit):
        start = number * total // limit
        for outwards in (range(start, total), range(start, -1, -1)):
            for index in outwards:
                if case_at(index).picture != case_at(start).picture:
                    break
                chosen.add(index)
    return [case_at(index) for index in sorted(chosen)]


def by_picture(cases: Sequence[Case]) -> list[list[Case]]:
    return [list(group) for _, group in itertools.groupby(cases, key=lambda case: case.picture)]


def one_a_bucket(cases: Sequence[Case], buckets: Sequence[str]) -> list[Case]:
    """A pair of each bucket, from different pictures as far as there are any."""
    shown = []
    for number, bucket in enumerate(buckets):
        members = [case for case in cases if case.bucket == bucket]
        shown.append(members[number * len(members) // len(buckets)])
    return shown


def find_case(cases: Sequence[Case], name: str) -> Case:
    """The pair of that name, or a middling pair of the photograph of that name. A file suffix may follow either."""
    names = (name, name.rpartition(".")[0])
    matches = [case for case in cases if case.name in names or case.source in names]
    if not matches:
        raise MuralError(
            f"No scored pair or photograph is named '{name}'. They have names like {cases[0].name} and "
            f"{cases[0].source}, and --per-picture lists them all."
        )
    first_picture = by_picture(matches)[0]
    return first_picture[len(first_picture) // 2]
