"""How users' masks are read, in every command that reads them."""

from dataclasses import dataclass

from muraldata.base.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class MaskSettings(Settings):
    invert: bool = setting(False, "In the masks, black is the damage.")
    label: tuple[str, ...] = setting(
        (), "Of LabelMe or COCO annotations, take only this label. Repeat it for several. Default: all.", metavar="NAME"
    )
    crack_width: int = setting(10, "Width in pixels of annotated lines and points.", low=1, high=1000)
