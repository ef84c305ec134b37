from typing import Any

import click

import muraldata
from muraldata.base.messages import count
from muraldata.cli.common import by_split, command_named, finish, options_from
from muraldata.dataset.settings import BuildSettings

SAMPLES_PER_SOURCE = 48  # as in the MuralNet paper


@command_named("build-lines")
@click.argument("raw")
@click.argument("out")
@options_from(BuildSettings)
def command(raw: str, out: str, **options: Any) -> None:
    """Make a line drawing of each photograph, and split them.

    Reads every picture below RAW, which is never changed, and writes the dataset folder OUT.
    A rerun does only what is new, and keeps drawings that you have edited.
    """
    result = muraldata.build_lines(raw, out, **options)
    if result.preview:
        finish(
            f"Wrote {result.preview}. Choose a --threshold there, and run again without --preview.",
            failed=result.failed,
        )
        return
    sources, target = sum(result.splits.values()), SAMPLES_PER_SOURCE * max(1, result.splits["train"])
    made = f"{out} has drawings of {count(sources, 'picture')} ({by_split(result.splits)})"
    made += f"; {result.processed:,} made or renewed."
    finish(made, "augment", out, "--target", str(target), failed=result.failed)
