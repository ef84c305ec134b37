"""What the page may ask for, with the limits of each request. Positions are in pixels of the scan."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from muraldata.editor.cells import whole
from muraldata.imaging.tiles import Box, extent, grown

MAX_POINTS = 20_000
MAX_BRUSH_PX = 2000
MAX_PAIRS = 50
MAX_RIM_PX = 64

Position = Annotated[float, Field(ge=-1e6, le=1e6)]
Diameter = Annotated[float, Field(ge=0, le=MAX_BRUSH_PX)]
Byte = Annotated[int, Field(ge=0, le=255)]


class Stroke(BaseModel):
    id: str = Field(max_length=64)  # so that a stroke which is sent twice is painted once
    paint: Literal["damage", "lines", "hints", "damage-dab", "sound-dab"]
    shape: Literal["brush", "lasso"] = "brush"
    erase: bool = False
    colour: tuple[Byte, Byte, Byte] = (0, 0, 0)
    points: list[tuple[Position, Position, Diameter]] = Field(min_length=1, max_length=MAX_POINTS)  # x, y, size


class View(BaseModel):
    """The part of the picture that is on the screen."""

    left: Position
    top: Position
    right: Position
    bottom: Position

    def within(self, shape: tuple[int, ...]) -> Box:
        """All of the picture, if none of it is in view."""
        rows = slice(math.floor(self.top), math.ceil(self.bottom))
        columns = slice(math.floor(self.left), math.ceil(self.right))
        box = grown((rows, columns), 0, shape)
        return box if min(extent(box)) > 0 else whole(shape)


class Search(View):
    rim_px: int = Field(0, ge=0, le=MAX_RIM_PX)  # by which what is found is grown


class PointPairs(BaseModel):
    # x and y as fractions of the tracing's size, and then x and y on the scan
    pairs: list[tuple[Position, Position, Position, Position]] = Field(min_length=2, max_length=MAX_PAIRS)


class Acceptance(BaseModel):
    replace: bool = False  # whether a loaded file takes the place of what its layer had


class Export(BaseModel):
    overwrite: bool = False
