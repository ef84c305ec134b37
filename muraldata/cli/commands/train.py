from typing import Any

import muraldata
from muraldata.cli.common import command_named, finish, options_from, shards_option
from muraldata.training.settings import TrainSettings


@command_named("train")
@shards_option
@options_from(TrainSettings)
def command(shards: str, **options: Any) -> None:
    """Train a model to fill holes, guided by line drawings.

    The same command resumes a run that was stopped. On a laptop, try --model lite --minutes 10.
    """
    result = muraldata.train(shards, **options)
    made = f"Trained for {result.steps:,} steps, to a validation PSNR of {result.best_psnr or 0:.2f} dB."
    made += f" Previews are in {result.run / 'previews'}."
    plugins = [word for file in options.get("plugin", ()) for word in ("--plugin", file)]
    finish(made, "evaluate", "--shards", shards, "--checkpoint", result.best, *plugins)
