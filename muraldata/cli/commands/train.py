from typing import Any

import muraldata
from muraldata.base.messages import count
from muraldata.base.weights import HUB_FILES
from muraldata.cli.common import EVALUATE_WITHOUT_VGG, command_named, finish, options_from, shards_option
from muraldata.training.settings import TrainSettings


def _vgg_words(options: dict[str, Any]) -> tuple[str, ...]:
    """Let evaluate use the VGG-16 that training used, if there was one. A user's own recipe may have used none."""
    from huggingface_hub import try_to_load_from_cache

    if options.get("perceptual", TrainSettings.perceptual) != "vgg16":
        return EVALUATE_WITHOUT_VGG
    if file := options.get("perceptual_weights"):
        return ("--perceptual-weights", file)
    is_cached = isinstance(try_to_load_from_cache(*HUB_FILES["vgg16"]), str)
    return () if is_cached else EVALUATE_WITHOUT_VGG


@command_named("train")
@shards_option
@options_from(TrainSettings)
def command(shards: str, **options: Any) -> None:
    """Train a model to fill holes, guided by line drawings.

    The same command resumes a run that was stopped. On a laptop, try --model lite --minutes 10 --perceptual none.
    """
    result = muraldata.train(shards, **options)
    made = f"Trained for {count(result.steps, 'step')}, to a validation PSNR of {result.best_psnr or 0:.2f} dB."
    made += f" Previews are in {result.run / 'previews'}."
    plugins = [word for file in options.get("plugin", ()) for word in ("--plugin", file)]
    finish(made, "evaluate", "--shards", shards, "--checkpoint", result.best, *plugins, *_vgg_words(options))
