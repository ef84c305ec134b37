import statistics
from typing import Any

import click

import muraldata
from muraldata.base.messages import count
from muraldata.cli.common import by_split, command_named, finish, options_from
from muraldata.dataset.settings import BuildSettings

SAMPLES_PER_SOURCE = 48  # as in the MuralNet paper
MOST_PLAUSIBLE_DAMAGE = 0.5


@command_named("build-lines")
@click.argument("raw")
@click.argument("out")
@options_from(BuildSettings)
def command(raw: str, out: str, **options: Any) -> None:
    """Make a line drawing of each photograph, and split them.

    Reads every picture below RAW, which is never changed, and writes the dataset folder OUT.
    A rerun does only what is new, and keeps drawings and damage masks that you have edited.
    An option holds for the dataset until it is given again.
    """
    result = muraldata.build_lines(raw, out, **options)
    if result.preview:
        finish(
            f"Wrote {result.preview}. Choose a --threshold there, and run again without --preview.",
            failed=result.failed,
        )
        return
    pictures = count(sum(result.splits.values()), "picture")
    if result.group_by == "content":
        pictures += f" of {count(result.paintings, 'distinct painting')}"
    elif result.group_by == "folder":
        pictures += f" in {count(result.paintings, 'group')} of folders and distinct paintings"
    made = f"{out} has drawings of {pictures} ({by_split(result.splits)}); {result.processed:,} made or renewed."
    if result.damage_shares:
        mean_share = statistics.mean(result.damage_shares.values())
        made += (
            f" Damage is marked on {count(len(result.damage_shares), 'picture')}, and covers {mean_share:.0%} of them."
        )
        if mean_share > MOST_PLAUSIBLE_DAMAGE:
            made += " If that is too much, black may be the damage in your masks: see --invert."
    target = SAMPLES_PER_SOURCE * max(1, result.splits["train"])
    finish(made, "augment", out, "--target", str(target), failed=result.failed)
