"""Dividing sources among training, validation and test, a whole group at a time."""

import csv
import io
import posixpath
from collections import Counter, defaultdict
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file
from muraldata.base.messages import log
from muraldata.base.seeds import key_of
from muraldata.dataset.settings import DEFAULT_SIZE, BuildSettings
from muraldata.dataset.sources.duplicates import Groups, join_overlapping
from muraldata.dataset.sources.fingerprints import fingerprint_path, read_fingerprint
from muraldata.dataset.storage.manifest import SPLITS, Manifest
from muraldata.imaging.folders import folded, without_suffix

HELD_OUT_SHARES = {"val": 100 / 1714, "test": 50 / 1714}  # the paper's 1564 : 100 : 50
_SPELLINGS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    try:
        text = existing_file(path, "split file").read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MuralError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count))
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    named = [k for k, title in enumerate(header) if title in ("split", "set", "subset")]
    if named and _SPELLINGS.keys().isdisjoint(header):
        columns = [k for k, title in enumerate(header) if title and k not in named][:1] + named[:1]
        rows = [(number, [cells[k] for k in columns if k < len(cells)]) for number, cells in rows[1:]]
    return [(number, list(filter(None, cells))) for number, cells in rows]


def read_split_file(path: Path, files: list[str]) -> dict[str, str]:
    """File to split. A row names a picture, with or without its suffix, or a folder; the closest row wins."""
    rows: dict[str, tuple[str, int]] = {}
    for number, cells in _rows(path):
        split = _SPELLINGS.get(cells[-1].lower()) if len(cells) == 2 else None
        if split is None:
            raise MuralError(
                f"{path}, line {number}: expected a picture or folder, then train, val or test, not {cells}."
            )
        name = folded(posixpath.normpath(cells[0].replace("\\", "/")))
        if rows.setdefault(name, (split, number))[0] != split:
            raise MuralError(f"{path}, line {number}: {cells[0]} is already in {rows[name][0]} (line {rows[name][1]}).")
    chosen, unused = {}, set(rows)
    for file in files:
        parts = folded(file).split("/")
        names = [
            folded(file),
            folded(without_suffix(file)),
            *("/".join(parts[:n]) for n in range(len(parts) - 1, 0, -1)),
        ]
        unused.difference_update(names)
        if match := next((name for name in names if name in rows), None):
            chosen[file] = rows[match][0]
    if unused:
        name = min(unused, key=lambda name: rows[name][1])
        raise MuralError(f"{path}, line {rows[name][1]}: there is no picture or folder '{name}' among the photographs.")
    if not chosen:
        raise MuralError(f"{path} assigns no picture to a split.")
    return chosen


def _group(manifest: Manifest, group_by: str, jobs: int | None) -> None:
    names = sorted(manifest.sources)
    sources, groups = [manifest.sources[name] for name in names], Groups(len(names))
    if group_by == "folder":
        groups.join_equal(posixpath.dirname(name) or None for name in names)
    if group_by != "none" and len(names) > 1:
        groups.join_equal(source.image_sha256 for source in sources)
        paths = [fingerprint_path(manifest.folder, source.image_sha256) for source in sources]
        join_overlapping(groups, lambda index: read_fingerprint(paths[index]), len(names), jobs)
    for index, source in enumerate(sources):
        source.group = names[groups.of(index)]


def _settle(members: list[str], wishes: dict[str, str]) -> str | None:
    """The split of a group that already has members in one or more splits."""
    present = [split for split in SPLITS if any(wishes.get(name) == split for name in members)]
    if len(present) > 1:
        # Models may have trained on part of the group, so only leaving the test set keeps that set clean.
        log.warning(
            "These pictures belong together but were in %s: %s. To keep the held-out sets clean, all are now in %s.",
            " and ".join(present), ", ".join(f"{name} ({wishes.get(name, 'new')})" for name in members), present[0],
        )  # fmt: skip
    return present[0] if present else None


def _deal(new_groups: list[list[str]], counts: Counter[str], total: int) -> list[tuple[list[str], str]]:
    """Fill validation and test up to their shares, in the given order. The rest is for training."""
    dealt, left = [], list(new_groups)
    if left and not counts["train"]:
        dealt.append((left.pop(max(range(len(left)), key=lambda k: (len(left[k]), k))), "train"))
    for split, share in HELD_OUT_SHARES.items():
        room, rest = max(1, round(share * total)) - counts[split], list[list[str]]()
        for position, members in enumerate(left):
            spare_for_test = split == "val" and not counts["test"] and not rest and position == len(left) - 1
            if len(members) <= room and not (spare_for_test and counts["val"]):
                dealt.append((members, split))
                room -= len(members)
                counts[split] += len(members)
            else:
                rest.append(members)
        if rest and not counts[split]:  # every group is larger than the share
            dealt.append((rest.pop(min(range(len(rest)), key=lambda k: len(rest[k]))), split))
        left = rest
    return dealt + [(members, "train") for members in left]


def split_sources(manifest: Manifest, settings: BuildSettings, own_split: dict[str, str] | None) -> None:
    """Set each source's group and split. A source keeps its split, unless the seed or the user moves it."""
    sources = manifest.sources
    groups_key = key_of(settings.group_by, sorted((name, source.image_sha256) for name, source in sources.items()))
    if manifest.keys.get("groups") != groups_key or not all(source.group for source in sources.values()):
        _group(manifest, settings.group_by, settings.jobs)
        manifest.keys["groups"] = groups_key
    if own_split is not None:
        wishes = {name: own_split[source.file] for name, source in sources.items() if source.file in own_split}
    elif manifest.settings.get("split", {}).get("seed", settings.seed) != settings.seed:
        log.warning("The seed has changed, so the sources are split afresh. Do not score older checkpoints on them.")
        wishes, manifest.past_splits = {}, {}
    else:
        wishes = {n: split for n, s in sources.items() if (split := s.split or manifest.past_splits.get(s.sha256))}

    members_of = defaultdict(list)
    for name, source in sorted(sources.items()):
        members_of[source.group].append(name)
    fates = [(members, _settle(members, wishes) or ("train" if own_split else None)) for members in members_of.values()]
    settled = [(members, split) for members, split in fates if split]

    def turn(members: list[str]) -> tuple[bool, str]:
        too_small = all(min(sources[name].width, sources[name].height) < DEFAULT_SIZE for name in members)
        return too_small, key_of(settings.seed, min(sources[name].sha256 for name in members))

    counts = Counter(split for members, split in settled for _ in members)
    new_groups = sorted((members for members, split in fates if not split), key=turn)
    for members, split in settled + _deal(new_groups, counts, len(sources)):
        for name in members:
            sources[name].split = manifest.past_splits[sources[name].sha256] = split
    manifest.settings["split"] = {"seed": settings.seed, "group_by": settings.group_by}
