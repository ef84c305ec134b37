"""`evaluate` against a plain torchmetrics loop, which must give the same scores."""

import json
import math
from pathlib import Path

from measuring import HERE, command, fresh, paintings, python, row

from muraldata.evaluation.labels import label_of

TOLERANCE = 1e-3  # relative
# The plain loop fills on all cores and `evaluate` on one, so the patch search copies a few other patches. Telea's
# pictures are the same in both, and its row holds the metrics themselves to TOLERANCE.
MODEL_TOLERANCE = 1e-2


def require_same_scores(scores: dict, plain: dict) -> None:
    for method in scores["rows"]:
        for metric, expected in plain[label_of(method)].items():
            found = method["overall"][metric]
            if metric != "fid":
                found = found["mean"]
            if not math.isclose(found, expected, rel_tol=MODEL_TOLERANCE if method["condition"] else TOLERANCE):
                raise SystemExit(f"{label_of(method)}: {metric} is {found}, and {expected} in the plain loop.")


def compare_evaluate(raw: Path, work: Path, device: str) -> None:
    out = fresh(work / "out")
    command("build-lines", raw, out, "--device", device)
    command("augment", out, "--target", 24)
    words = ("evaluate", "--shards", out, "--device", device, "--json", work / "ours.json")
    ours = command(*words)
    plain = python(HERE / "plain_evaluate.py", out, work / "plain.json", device)
    scores = json.loads((work / "ours.json").read_text())
    size = f"{scores['pairs']} pairs, {len(scores['rows'])} rows"
    row("`evaluate`", size, ours, plain)
    row("its rerun", size, command(*words))
    require_same_scores(scores, json.loads((work / "plain.json").read_text()))


def evaluate(work: Path, device: str) -> None:
    compare_evaluate(paintings(work, 24, 720), work, device)
