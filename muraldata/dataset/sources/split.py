"""Dividing sources among training, validation and test, a whole group at a time."""

from collections import Counter

from muraldata.base.messages import count, log, some_of
from muraldata.base.seeds import key_of
from muraldata.dataset.settings import DEFAULT_SIZE, BuildSettings, ImportSettings
from muraldata.dataset.sources.duplicates import update_groups
from muraldata.dataset.sources.history import earlier_split, inherit_splits_by_overlap
from muraldata.dataset.sources.split_file import OwnSplit
from muraldata.dataset.storage.manifest import SPLITS, Manifest

PAPER_SHARES = {"val": 100 / 1714, "test": 50 / 1714}  # MuralNet's 1564 : 100 : 50
SMALL_SET_SHARE = 0.1
ENOUGH_HELD_OUT = 50  # pictures, as in that paper's test set

Group = list[str]
Placed = list[tuple[Group, str]]  # groups, each with its split


def default_shares(total: int) -> dict[str, float]:
    """A tenth each for validation and test until they have enough pictures, and the paper's shares beyond that."""
    least = min(SMALL_SET_SHARE, ENOUGH_HELD_OUT / max(total, 1))
    return {split: max(share, least) for split, share in PAPER_SHARES.items()}


def _counts(placed: Placed) -> Counter[str]:
    return Counter(split for group, split in placed for _ in group)


def _settle(group: Group, wishes: dict[str, str]) -> str | None:
    """The split of a group whose members belong in one or more splits already. None if all are new."""
    wished = [split for split in SPLITS if any(wishes.get(name) == split for name in group)]
    if len(wished) > 1:
        # Models may have trained on part of the group, so only leaving the test set keeps that set clean.
        log.warning(
            "These pictures belong together but were in %s: %s. To keep the held-out sets clean, all are now in %s.",
            " and ".join(wished),
            ", ".join(f"{name} ({wishes.get(name, 'new')})" for name in group),
            wished[0],
        )
    return wished[0] if wished else None


def deal(groups: list[Group], counts: Counter[str], total: int, shares: dict[str, float] | None = None) -> Placed:
    """Fill the held-out splits up to their shares, with groups in the given order. The rest is for training.

    Args:
        groups: Those that have no split yet.
        counts: The pictures that each split holds already.
        total: The pictures in all.
        shares: The share of `total` that each held-out split should have. Each gets a group if there are enough.
    """
    shares = shares or default_shares(total)
    placed: Placed = []
    left = list(groups)
    counts = counts.copy()
    if left and not counts["train"]:
        largest = max(reversed(range(len(left))), key=lambda index: len(left[index]))
        placed.append((left.pop(largest), "train"))

    for split, share in shares.items():
        wanted = max(1, round(share * total))
        test_is_waiting = split == "val" and "test" in shares and not counts["test"]
        passed_over: list[Group] = []
        for group in left:
            is_the_last_one = group is left[-1] and not passed_over
            keep_for_test = test_is_waiting and is_the_last_one and counts["val"] > 0
            if counts[split] + len(group) <= wanted and not keep_for_test:
                placed.append((group, split))
                counts[split] += len(group)
            else:
                passed_over.append(group)
        if passed_over and not counts[split]:  # every group is larger than the share
            smallest = min(range(len(passed_over)), key=lambda index: len(passed_over[index]))
            placed.append((passed_over.pop(smallest), split))
        left = passed_over
    return placed + [(group, "train") for group in left]


def _shuffled(groups: list[Group], manifest: Manifest, seed: int) -> list[Group]:
    """In an order that depends on the seed and the pixels. Groups too small to give samples come last."""

    def turn(group: Group) -> tuple[bool, str]:
        sources = [manifest.sources[name] for name in group]
        too_small = all(source.shorter_side < DEFAULT_SIZE for source in sources)
        return too_small, key_of(seed, min(source.pixels_sha256 for source in sources))

    return sorted(groups, key=turn)


def _place_by_shares(manifest: Manifest, earlier: dict[str, str], settings: BuildSettings) -> Placed:
    settled: Placed = []
    new = []
    for group in manifest.groups():
        if split := _settle(group, earlier):
            settled.append((group, split))
        else:
            new.append(group)
    shuffled = _shuffled(new, manifest, settings.seed)
    return settled + deal(shuffled, _counts(settled), len(manifest.sources), settings.held_out_shares)


def _with_validation(placed: Placed, manifest: Manifest, earlier: dict[str, str], seed: int) -> Placed:
    """Take validation from training: what was in it before, then new pictures, and others only if it is empty."""
    settled: Placed = []
    new = []
    for group, split in placed:
        were_in = {earlier[name] for name in group if name in earlier}
        if split == "train" and not were_in:
            new.append(group)
        elif split == "train" and were_in == {"val"}:
            settled.append((group, "val"))
        else:
            settled.append((group, split))
    if not new and not _counts(settled)["val"]:
        new = [group for group, split in settled if split == "train"]
        settled = [(group, split) for group, split in settled if split != "train"]
    shares = {"val": default_shares(len(manifest.sources))["val"]}
    return settled + deal(_shuffled(new, manifest, seed), _counts(settled), len(manifest.sources), shares)


def _place_by_file(manifest: Manifest, earlier: dict[str, str], own: OwnSplit, seed: int) -> Placed:
    wishes = {name: own.splits[source.file] for name, source in manifest.sources.items() if source.file in own.splits}
    if not own.moves_known:
        for name, split in earlier.items():
            taken_from_training = split == "val" and not own.names_validation
            wishes[name] = "train" if taken_from_training else split
    placed = [(group, _settle(group, wishes) or "train") for group in manifest.groups()]
    if not own.names_validation:
        placed = _with_validation(placed, manifest, earlier, seed)

    moved = [
        f"{name} ({earlier[name]} to {split})"
        for group, split in placed
        for name in group
        if earlier.get(name, split) != split
    ]
    if moved and own.moves_known:
        shown = some_of(moved)
        log.warning(
            "The split file moves %s: %s. Do not score older checkpoints on them.", count(len(moved), "picture"), shown
        )
    return placed


def _changed_option(manifest: Manifest, settings: BuildSettings) -> str | None:
    """What the user has changed, since the last split, of that which decides it."""
    before = manifest.settings.get("split")
    if before is None:
        return None
    if before["seed"] != settings.seed:
        return "The seed has"
    if BuildSettings(shares=before.get("shares")).held_out_shares != settings.held_out_shares:
        return "The shares have"
    return None


def _earlier_splits(manifest: Manifest, settings: BuildSettings, own: OwnSplit | None) -> dict[str, str]:
    """By name, the split that each picture had before, under whatever name."""
    changed = _changed_option(manifest, settings)
    if changed and own is None:
        log.warning("%s changed, so the sources are split afresh. Do not score older checkpoints on them.", changed)
        manifest.past_splits = {}
        for source in manifest.departed:
            source.split = ""
        return {}
    if settings.group_by != "none":
        inherit_splits_by_overlap(manifest, settings.jobs)
    return {name: split for name, source in manifest.sources.items() if (split := earlier_split(manifest, source))}


def split_as_published(manifest: Manifest, published: dict[str, str], settings: ImportSettings) -> None:
    """Give each source its publisher's split, even where that parts a group.

    Training needs validation, so a set that has none gets it from paintings that are in training alone.
    """
    update_groups(manifest, "content", settings.jobs)
    splits = dict(published)
    if "train" in splits.values() and "val" not in splits.values():
        earlier = {
            name: split for name, source in manifest.sources.items() if (split := earlier_split(manifest, source))
        }
        groups = [group for group in manifest.groups() if all(published[name] == "train" for name in group)]
        placed = _with_validation([(group, "train") for group in groups], manifest, earlier, settings.seed)
        taken = [name for group, split in placed if split == "val" for name in group]
        splits |= dict.fromkeys(taken, "val")
        if taken:
            log.info("The set has no validation split, so %s from training serve as one.", count(len(taken), "picture"))
    for name, split in splits.items():
        _assign(manifest, name, split)
    manifest.settings["split"] = {"seed": settings.seed, "group_by": "publisher"}


def _assign(manifest: Manifest, name: str, split: str) -> None:
    source = manifest.sources[name]
    source.split = split
    manifest.past_splits |= dict.fromkeys(source.hashes, split)


def split_sources(manifest: Manifest, settings: BuildSettings, own: OwnSplit | None) -> None:
    """Set each source's group and split. A picture keeps its split, unless the user changes how they are split."""
    update_groups(manifest, settings.group_by, settings.jobs)
    earlier = _earlier_splits(manifest, settings, own)
    if own is None:
        placed = _place_by_shares(manifest, earlier, settings)
        manifest.keys.pop("split_file", None)
    else:
        placed = _place_by_file(manifest, earlier, own, settings.seed)
        manifest.keys["split_file"] = own.key
    for group, split in placed:
        for name in group:
            _assign(manifest, name, split)
    manifest.settings["split"] = {"seed": settings.seed, "group_by": settings.group_by}
    if settings.shares:
        manifest.settings["split"]["shares"] = settings.shares
