"""`evaluate`: score restorers on the fixed held-out pairs."""

import dataclasses
import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from muraldata.base.devices import map_on_cores, pick_device
from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_json
from muraldata.base.messages import count, log, progress
from muraldata.base.settings import DEFAULT_DATASET
from muraldata.base.versions import library_versions
from muraldata.dataset.sharing.export import pair_name
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pair, Pairs
from muraldata.evaluation import methods, metrics
from muraldata.evaluation.perceptual import Inception, Lpips, Seen
from muraldata.evaluation.settings import EvaluateSettings
from muraldata.evaluation.statistics import fid, kid, mean_with_interval
from muraldata.evaluation.table import SCORES_FILE, SHEET_FILE, label_of
from muraldata.imaging.files import write_image
from muraldata.imaging.sheets import sheet, with_holes
from muraldata.lines.extract import LineNetwork, extract_lines, load_network
from muraldata.lines.settings import LineSettings
from muraldata.models.checkpoints import BUNDLED, Checkpoint

FEATURE_NAMES = {"vgg16": "VGG-16 relu5_3", "inception": "Inception v3"}


@dataclass
class Scored:
    """One method's result on one pair."""

    source: str
    crop: str
    bucket: str
    values: dict[str, float]
    features: tuple[np.ndarray, np.ndarray] | None  # the result's and the original's
    seconds: float


@dataclass
class Judges:
    lines: LineSettings
    network: LineNetwork
    lpips: Lpips | None = None
    inception: Inception | None = None
    not_computed: dict[str, str] = field(default_factory=dict)

    def original(self, pair: Pair) -> tuple[Seen | None, np.ndarray | None]:
        seen = self.lpips.see(pair.image) if self.lpips else None
        return seen, self.inception.pooled(pair.image) if self.inception else seen.pooled if seen else None

    def score(
        self, result: np.ndarray, pair: Pair, original: tuple[Seen | None, np.ndarray | None], seconds: float
    ) -> Scored:
        truth, hole, (seen, real) = pair.image, pair.mask, original
        values = {
            name + part: score(result, truth, where)
            for part, where in (("", None), ("_hole", hole))
            for name, score in (("psnr", metrics.psnr), ("mse", metrics.mse))
        }
        values["ssim"], values["ssim_hole"] = metrics.ssim(result, truth, hole)
        values["colour_bias"] = metrics.colour_bias(result, truth, hole)
        values["line_f"] = metrics.line_agreement(
            extract_lines([result], self.lines, self.network)[0], pair.lines, hole
        )
        features = self.inception.pooled(result) if self.inception else None
        if self.lpips and seen:
            ours = self.lpips.see(result)
            values["lpips"], values["lpips_hole"] = self.lpips.distance(ours, seen, hole)
            features = ours.pooled if features is None else features
        both = None if features is None or real is None else (features, real)
        return Scored(pair.source, f"{pair.source}/{pair.variant}", pair.bucket, values, both, seconds)


def _judges(settings: EvaluateSettings, lines: LineSettings, device: torch.device) -> Judges:
    judges = Judges(lines, load_network(lines, str(device)))
    if settings.features == "inception":
        judges.inception = Inception(settings.inception_weights, device)
    try:
        if settings.features == "none":
            raise MuralError("--features is none.")
        judges.lpips = Lpips(settings.perceptual_weights, device)
    except MuralError as error:
        if settings.perceptual_weights and settings.features != "none":
            raise
        judges.not_computed = dict.fromkeys(["LPIPS"] if judges.inception else ["LPIPS", "FID", "KID"], str(error))
    return judges


def _names(checkpoints: list[Checkpoint]) -> list[str]:
    short = [
        "bundled" if c.path == BUNDLED else c.path.resolve().parent.name if c.path.stem == "best" else c.path.stem
        for c in checkpoints
    ]
    return [name if Counter(short)[name] == 1 else str(c.path) for name, c in zip(short, checkpoints, strict=True)]


def _summary(scored: list[Scored], seed: int) -> dict[str, Any]:
    sources, crops = (np.array([getattr(one, name) for one in scored]) for name in ("source", "crop"))
    summary: dict[str, Any] = {"n": len(scored)}
    for name in scored[0].values:
        summary[name] = mean_with_interval(np.array([one.values[name] for one in scored]), sources, seed)
    if scored[0].features and len(set(crops)) > 1:
        ours, real = np.array([one.features for one in scored]).transpose(1, 0, 2)
        summary |= {"fid": fid(ours, real), "kid": kid(ours, real, crops)}
    return summary


def _row(method: methods.Method, scored: list[Scored], buckets: list[str], seed: int) -> dict[str, Any]:
    return {
        "method": method.name,
        "condition": method.condition,
        **method.about,
        "seconds_per_picture": float(np.median([one.seconds for one in scored])) if method.timed else None,
        "overall": _summary(scored, seed),
        "buckets": {bucket: _summary([one for one in scored if one.bucket == bucket], seed) for bucket in buckets},
    }


def _score_all(
    pairs: Pairs, crops: list[int], compared: list[methods.Method], judges: Judges, settings: EvaluateSettings
) -> tuple[list[list[Scored]], list[list[np.ndarray]]]:
    """The scores of each method, and a row of pictures for each bucket."""
    on_gpu, per_crop = judges.network.device.type == "cuda", len(pairs.buckets)
    batch_size = settings.batch_size or (16 if on_gpu else 1)
    shown = {crops[k * len(crops) // per_crop] * per_crop + k for k in range(per_crop)}

    def score_crops(some: list[int]) -> tuple[list[list[Scored]], list[list[np.ndarray]]]:
        items = {index: pairs.pair(index) for crop in some for index in range(crop * per_crop, (crop + 1) * per_crop)}
        originals = {crop: judges.original(items[crop * per_crop]) for crop in some}
        rows = {index: [with_holes(pair.image, pair.mask)] for index, pair in items.items() if index in shown}
        scores: list[list[Scored]] = [[] for _ in compared]
        for method, own in zip(compared, scores, strict=True):
            for start in range(0, len(items), batch_size):
                indices = list(items)[start : start + batch_size]
                batch = [items[index] for index in indices]
                guides, started = [method.guides(pair) for pair in batch], time.perf_counter()
                results = method.fill(batch, guides)
                seconds = (time.perf_counter() - started) / len(batch)
                for index, result in zip(indices, results, strict=True):
                    own.append(judges.score(result, items[index], originals[index // per_crop], seconds))
                    rows.get(index, []).append(result)
        return scores, [[*row, items[index].image] for index, row in rows.items()]

    step = -(-batch_size // per_crop)
    groups = [crops[start : start + step] for start in range(0, len(crops), step)]
    parts = list(progress(map_on_cores(score_crops, groups, 1 if on_gpu else settings.jobs), "Scoring", len(groups)))
    return [[one for scores, _ in parts for one in scores[k]] for k in range(len(compared))], [
        row for _, rows in parts for row in rows
    ]


def evaluate(
    shards: PathLike = DEFAULT_DATASET, checkpoints: PathLike | Iterable[PathLike] = (), **options: Any
) -> dict[str, Any]:
    """The scores, as docs/evaluation.md describes them. Options: `EvaluateSettings`."""
    settings, manifest = EvaluateSettings.parse(options), Manifest.load(shards)
    pairs, device = Pairs(manifest, settings.split, settings.bucket_list), pick_device(settings.device)
    given: list[PathLike | None] = [checkpoints] if isinstance(checkpoints, str | os.PathLike) else list(checkpoints)
    opened = [Checkpoint.open(path) for path in given or ([] if settings.results else [None])]
    lines = dataclasses.replace(manifest.line_settings, weights=settings.weights or manifest.line_settings.weights)
    total = len(pairs) // len(pairs.buckets)
    crops = sorted({k * total // (settings.limit or total) for k in range(settings.limit or total)})
    compared = [methods.telea()]
    for name, checkpoint in zip(_names(opened), opened, strict=True):
        compared += methods.from_checkpoint(name, checkpoint, settings.condition_list, pairs, lines, device)
        if seen := compared[-1].about["seen_in_training"]:
            log.warning(
                "%s was trained on %s of this split, so its scores are too good.", name, count(len(seen), "source")
            )
    if settings.results:
        wanted = [
            pair_name(pairs.pair(crop * len(pairs.buckets) + k)) for crop in crops for k in range(len(pairs.buckets))
        ]
        compared.append(methods.from_folder(Path(settings.results), wanted))
    judges = _judges(settings, lines, device)
    scored, pictures = _score_all(pairs, crops, compared, judges, settings)
    scores: dict[str, Any] = {
        "split": settings.split,
        "size": pairs.size,
        "pairs": len(scored[0]),
        "sources": len({one.source for one in scored[0]}),
        "buckets": pairs.buckets,
        "data_key": pairs.key,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "one CPU core",
        "feature_network": None if "FID" in judges.not_computed else FEATURE_NAMES[settings.features],
        "not_computed": judges.not_computed,
        "versions": library_versions("torch"),
        "rows": [_row(method, own, pairs.buckets, settings.seed) for method, own in zip(compared, scored, strict=True)],
    }
    if settings.json:
        write_json(Path(settings.json), scores)
    if os.access(manifest.folder, os.W_OK):
        write_image(
            manifest.folder / SHEET_FILE, sheet(pictures, ["damaged", *map(label_of, scores["rows"]), "original"])
        )
        write_json(manifest.folder / SCORES_FILE, scores)
    return scores
