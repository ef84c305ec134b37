"""`train`: find or make the run's folder, and finish the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from muraldata.base.files import PathLike
from muraldata.base.messages import log
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.storage.manifest import Manifest
from muraldata.dataset.storage.pairs import Pairs
from muraldata.dataset.storage.whole_pairs import open_pairs
from muraldata.models.plugins import load_plugins
from muraldata.training.runs import Identity, RunFolder, changed_config
from muraldata.training.settings import TrainSettings


@dataclass(frozen=True)
class TrainResult:
    run: Path
    best: Path
    last: Path
    steps: int
    best_psnr: float | None


def train_on(pairs: Pairs, val_pairs: Pairs, settings: TrainSettings) -> TrainResult:
    """`train` for pairs that are already open, and plug-ins that are already loaded."""
    identity = Identity.of(settings, pairs.key)
    run = RunFolder(Path(settings.run)) if settings.run else RunFolder.find(pairs.manifest.folder / "runs", identity)
    run.check(identity)

    last = run.open_last()
    best_psnr = run.best_psnr()
    if last and last.training["finished"] and best_psnr is not None:
        log.info("This run has already finished.")
        return TrainResult(run.path, run.best, run.last, last.training["position"]["step"], best_psnr)

    from muraldata.training.fit import fit  # which loads PyTorch

    position = fit(run, identity, settings, pairs, val_pairs)
    return TrainResult(run.path, run.best, run.last, position.step, position.best_psnr)


@documents_options(TrainSettings)
def train(
    shards: PathLike = DEFAULT_DATASET,
    *,
    model: str = TrainSettings.model,
    plugin: PathLike | Sequence[PathLike] = TrainSettings.plugin,
    config: str | Sequence[str] = TrainSettings.config,
    run: PathLike | None = TrainSettings.run,
    steps: int | None = TrainSettings.steps,
    minutes: float | None = TrainSettings.minutes,
    epochs: float | None = TrainSettings.epochs,
    batch_size: int | None = TrainSettings.batch_size,
    stage2_batch_size: int | None = TrainSettings.stage2_batch_size,
    accumulate: int = TrainSettings.accumulate,
    crop: int | None = TrainSettings.crop,
    perceptual: str = TrainSettings.perceptual,
    perceptual_weights: PathLike | None = TrainSettings.perceptual_weights,
    rough_lines: bool = TrainSettings.rough_lines,
    init_from: PathLike | None = TrainSettings.init_from,
    one_stage: bool = TrainSettings.one_stage,
    learning_rate: float | None = TrainSettings.learning_rate,
    discriminator_rate: float | None = TrainSettings.discriminator_rate,
    l1_weight: float | None = TrainSettings.l1_weight,
    content_weight: float | None = TrainSettings.content_weight,
    style_weight: float | None = TrainSettings.style_weight,
    histogram_weight: float | None = TrainSettings.histogram_weight,
    edge_weight: float | None = TrainSettings.edge_weight,
    adversarial_weight: float | None = TrainSettings.adversarial_weight,
    ccn: bool | None = TrainSettings.ccn,
    attention: bool | None = TrainSettings.attention,
    skips: bool | None = TrainSettings.skips,
    sca: bool | None = TrainSettings.sca,
    scap_rounds: int | None = TrainSettings.scap_rounds,
    activation: str | None = TrainSettings.activation,
    precision: str = TrainSettings.precision,
    compile: bool = TrainSettings.compile,
    save_minutes: float = TrainSettings.save_minutes,
    val_pairs: int | None = TrainSettings.val_pairs,
    seed: int = TrainSettings.seed,
    device: str | None = TrainSettings.device,
    jobs: int | None = TrainSettings.jobs,
) -> TrainResult:
    """Train a model to fill holes, or resume the run that the same call began.

    An option that is left at None takes the model's own value, which docs/training.md lists.

    Args:
        shards: The dataset folder.

    Returns:
        The run's folder, its best and last checkpoints, its steps and its best validation PSNR.
    """
    settings = TrainSettings.from_arguments(locals())
    load_plugins(settings.plugin)
    changed_config(settings)  # a slip in the options is named before any fault of the dataset
    manifest = Manifest.load(shards)
    return train_on(open_pairs(manifest, "train"), open_pairs(manifest, "val"), settings)
