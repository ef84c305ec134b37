"""Seeded mural-like paintings that know their own outlines. Shapes are arrays of x + iy."""

import cv2
import numpy as np

from muraldata.base.seeds import rng_for
from muraldata.imaging.noise import SUBPIXEL_BITS, fixed_point, fractal_noise, wander

GROUNDS = np.array([(222, 200, 160), (214, 178, 128), (160, 78, 58), (228, 214, 186), (176, 190, 164), (190, 128, 84)])
PIGMENTS = np.array([
    (74, 146, 124), (128, 182, 156),  # malachite
    (52, 84, 138), (112, 146, 178),  # azurite
    (182, 62, 44), (140, 66, 48), (208, 128, 70),  # cinnabar, red ochre, minium
    (216, 172, 88), (236, 226, 204), (72, 54, 48),  # orpiment, shell white, darkened lead
])  # fmt: skip
INKS = np.array([(44, 32, 30), (96, 42, 30), (70, 48, 38)])
SKIN = np.array((232, 200, 168))
HAIR = INKS[0] + 16
PLASTER = np.array((206, 186, 152), np.float32)
STAIN_TINT = np.array((0.85, 1, 1.2), np.float32)  # stains take more blue than red
RING = np.exp(2j * np.pi * np.arange(64) / 64)  # the unit circle

PALETTE_SIZE = 7
MIN_UNIT_PX = 256  # motifs are sized in a unit that follows the picture's shorter side within these limits
MAX_UNIT_PX = 720
DOUBLE_ROSETTE_PX = 34  # a rosette with a larger radius has two rows of petals
SHADED_ROSETTE_PX = 60
DETAILED_FIGURE_PX = 50  # a larger figure has a banded aureole, folds and a face
OUTLINE_COVERAGE = 50  # of 255


class Wall:
    """Paint goes on in layers: a new shape hides the colours and the outlines beneath it."""

    def __init__(self, rng: np.random.Generator, height: int, width: int) -> None:
        self.rng = rng
        self.height = height
        self.width = width
        self.ground = GROUNDS[rng.integers(len(GROUNDS))] + rng.normal(0, 6, 3)
        pigments = PIGMENTS[rng.permutation(len(PIGMENTS))[:PALETTE_SIZE]]
        self.palette = pigments + rng.normal(0, 7, pigments.shape)
        self.ink = INKS[rng.integers(len(INKS))]
        self.image = np.full((height, width, 3), self.ground.clip(0, 255), np.uint8)
        self.lines = np.zeros((height, width), np.uint8)
        self.new_brush()

    def new_brush(self) -> None:
        self.brush_px = int(self.rng.choice([1, 1, 1, 2]))
        self.brush_strength = self.rng.uniform(0.35, 1)

    def colours(self, number: int) -> np.ndarray:
        return self.palette[self.rng.permutation(len(self.palette))[:number]]

    def spot(self) -> complex:
        return complex(self.rng.uniform(0, self.width), self.rng.uniform(0, self.height))

    def stroke(self, path: np.ndarray, over: np.ndarray, closed: bool = False) -> None:
        points = [fixed_point(path)]
        colour = over + (self.ink - over) * self.brush_strength
        cv2.polylines(self.image, points, closed, colour.tolist(), self.brush_px, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.polylines(self.lines, points, closed, (255,), 1, cv2.LINE_AA, SUBPIXEL_BITS)

    def shape(self, outline: np.ndarray, colour: np.ndarray) -> None:
        points = [fixed_point(outline)]
        cv2.fillPoly(self.image, points, colour.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.fillPoly(self.lines, points, (0,), cv2.LINE_8, SUBPIXEL_BITS)
        self.stroke(outline, colour, closed=True)


def _petal(base: complex, tip: complex, plumpness: float) -> np.ndarray:
    t = np.linspace(0, 1, 24)
    side = t + 1j * plumpness * np.sin(np.pi * t**1.3) * (1 - 0.25 * t**6)
    return base + (tip - base) * np.concatenate([side, side[::-1].conj()])


def _rosette(wall: Wall, centre: complex, radius: float, colours: np.ndarray, petals: int) -> None:
    reaches = (1, 0.66) if radius > DOUBLE_ROSETTE_PX else (1,)
    for layer, reach in enumerate(reaches):
        turns = np.exp(2j * np.pi * (np.arange(petals) + layer / 2) / petals)
        for turn in turns:
            wall.shape(_petal(centre, centre + radius * reach * turn, 2.2 / petals), colours[layer])
            if radius > SHADED_ROSETTE_PX:
                highlight = colours[layer] / 2 + 116
                wall.shape(_petal(centre, centre + radius * reach * 0.8 * turn, 1.4 / petals), highlight)
    wall.shape(centre + radius * 0.24 * RING, colours[2])


def _ribbon(wall: Wall, unit: float) -> None:
    rng = wall.rng
    start = wall.spot()
    heading = rng.uniform(0, 2 * np.pi)
    spine = wander(rng, start, heading, length=unit * rng.uniform(0.7, 1.4), bend=0.8, knots=8)
    normal = 1j * np.gradient(spine) / np.abs(np.gradient(spine))
    t = np.linspace(0, 1, len(spine))
    taper = np.sin(np.pi * t) ** 0.6
    flutter = 1 + 0.4 * np.sin(14 * t)
    half_width = normal * unit * rng.uniform(0.018, 0.036) * taper * flutter
    for side, colour in zip((1, -1), wall.colours(2), strict=True):
        wall.shape(np.concatenate([spine + side * half_width, spine[::-1]]), colour)


def _cloud(wall: Wall, unit: float) -> None:
    centre = wall.spot()
    colour = wall.colours(1)[0] * 0.55 + 104  # thinned with white
    radius = unit * wall.rng.uniform(0.035, 0.06)
    way = wall.rng.choice([-1, 1])
    tail = _petal(centre, centre + way * radius * (5.5 + 1.5j), plumpness=0.12)
    wall.shape(tail, colour)
    t = np.linspace(0, 1, 48)
    for offset in (1.3 + 0.2j, -1.2 + 0.3j, -0.7j, 0.6j):
        lobe = centre + offset * radius
        wall.shape(lobe + radius * RING, colour)
        spiral = radius * (1 - 0.9 * t) * np.exp(1j * way * (9 * t + 1))
        wall.stroke(lobe + spiral, colour)


def _hills(wall: Wall, unit: float) -> None:
    t = np.linspace(-1, 1, 40)
    for row in (0.2, 0.12):
        for x in wall.rng.permutation(np.arange(0, wall.width, unit * 0.17)):
            ridge = unit * (0.13 * t - 1j * row * wall.rng.uniform(0.9, 1.5) * (1 - np.abs(t) ** 1.7))
            colour = wall.colours(1)[0]
            for scale, tint in ((1, colour), (0.72, colour * 0.7 + 66)):
                wall.shape(x + 1j * (wall.height + 2) + ridge * scale, tint)


def _figure(wall: Wall, centre: complex, size: float, colours: np.ndarray) -> None:
    """A seated figure with halo and lotus throne, `size` from its heart to the rim of its aureole."""

    def oval(at: complex, across: float, down: float, colour: np.ndarray) -> None:
        wall.shape(centre + size * (at + across * RING.real + 1j * down * RING.imag), colour)

    aureole = colours[:2]
    halo, robe, lotus = colours[2:]
    is_detailed = size > DETAILED_FIGURE_PX
    for band, reach in enumerate((1, 0.86, 0.72) if is_detailed else (0.9,)):
        oval(0.05j, 0.86 * reach, reach, aureole[band % 2] * (1 - 0.2 * (band // 2)))
    oval(-0.52j, 0.42, 0.42, halo)
    for lean in (-3, 3, -2, 2, -1, 1, 0):
        petal = _petal(base=0.66j + lean * 0.13, tip=1.14j + lean * 0.29 - 0.05j * abs(lean), plumpness=0.3)
        wall.shape(centre + size * petal, lotus)
    oval(0.62j, 0.68, 0.2, robe)  # legs
    oval(0.2j, 0.43, 0.48, robe)  # body
    wall.shape(centre + size * _petal(-0.34j, 0.16j, 0.3), SKIN)  # chest
    oval(0.5j, 0.17, 0.07, SKIN)  # hands
    oval(-0.76j, 0.09, 0.09, HAIR)  # topknot
    oval(-0.55j, 0.22, 0.21, HAIR)
    oval(-0.46j, 0.19, 0.21, SKIN)  # face
    if is_detailed:
        smile = np.exp(1j * np.linspace(0.5, np.pi - 0.5, 16))
        for fold in (0.26, 0.34, 0.42):
            wall.stroke(centre + size * (0.02j + fold * smile), robe)
        for at in (-0.085 - 0.54j, 0.085 - 0.54j, -0.39j):  # eyes and mouth
            wall.stroke(centre + size * (at + 0.055 * smile), SKIN)


def _border(wall: Wall, top: float, depth: float) -> None:
    colours = wall.colours(5)
    style = ("rosettes", "triangles", "pearls")[wall.rng.integers(3)]
    band = np.array([-9, wall.width + 9, wall.width + 9 + 1j * depth, -9 + 1j * depth]) + 1j * top
    wall.shape(band, colours[3])
    for index, x in enumerate(np.arange(0, wall.width + depth, depth)):
        centre = complex(x, top + depth / 2)
        if style == "rosettes":
            _rosette(wall, centre, depth * 0.46, colours, petals=6)
        elif style == "triangles":
            wall.shape(centre + depth * np.array([-0.5 - 0.5j, 0.5 - 0.5j, 0.5j]), colours[index % 2])
        else:
            wall.shape(centre + depth * 0.42 * RING, colours[index % 2])
            wall.shape(centre + depth * 0.2 * RING, colours[2])


def _flower(wall: Wall, unit: float) -> None:
    centre = wall.spot()
    radius = unit * wall.rng.uniform(0.04, 0.15)
    _rosette(wall, centre, radius, wall.colours(3), petals=int(wall.rng.integers(6, 11)))


def _group_of_figures(wall: Wall, unit: float, near_middle: bool) -> None:
    heart = wall.spot()
    if near_middle:
        heart = (heart + complex(wall.width, wall.height)) / 3
    size = unit * wall.rng.uniform(0.17, 0.27)
    if wall.rng.random() < 0.6:
        attendants = wall.colours(5)
        for side in (-1, 1):
            _figure(wall, heart + size * (side * 1.3 + 0.5j), size * 0.52, attendants)
    _figure(wall, heart, size, wall.colours(5))


def _compose(wall: Wall) -> None:
    rng = wall.rng
    shorter_side = min(wall.height, wall.width)
    unit = min(max(shorter_side, MIN_UNIT_PX), MAX_UNIT_PX) * rng.uniform(0.9, 1.15)
    crowd = max(1, round(wall.height * wall.width / unit**2))
    if rng.random() < 0.5:
        _hills(wall, unit)
    for _ in range(crowd * int(rng.integers(10, 16))):
        wall.new_brush()
        motif = (_ribbon, _cloud, _flower)[rng.integers(3)]
        motif(wall, unit)
    wall.brush_strength = rng.uniform(0.7, 1)
    for _ in range(crowd):
        _group_of_figures(wall, unit, near_middle=crowd == 1)
    depth = unit * rng.uniform(0.07, 0.11)
    for top in (-1, wall.height - depth):
        if rng.random() < 0.6:
            _border(wall, top, depth)


def _age(wall: Wall) -> np.ndarray:
    """Uneven pigment, fading towards the plaster, stains and grain."""
    rng = wall.rng
    shape = (wall.height, wall.width)
    image = cv2.GaussianBlur(wall.image, (0, 0), rng.uniform(0.4, 0.8)).astype(np.float32)
    fading = (rng.uniform(0.05, 0.3) + 0.09 * fractal_noise(rng, shape, cell_px=(200, 200), roughness=0.65)).clip(
        0, 0.6
    )
    image += (PLASTER - image) * fading[..., None]
    stains = rng.uniform(0.015, 0.05) * fractal_noise(rng, shape, cell_px=(120, 90), roughness=0.7)
    image *= 1 + stains[..., None] * STAIN_TINT
    grain = rng.uniform(1, 4) * fractal_noise(rng, shape, cell_px=(3, 3)) + rng.normal(0, 2, shape)
    return (image + grain[..., None]).clip(0, 255).astype(np.uint8)


def paint(seed: int, height: int = 512, width: int = 512) -> tuple[np.ndarray, np.ndarray]:
    """Make a mural-like painting that knows its own outlines.

    Args:
        seed: The same seed and size give the same painting.
        height: In pixels.
        width: In pixels.

    Returns:
        The painting (H x W x 3 uint8 RGB), and its true outlines (H x W bool, about two pixels wide).
    """
    wall = Wall(rng_for("painting", seed), height, width)
    _compose(wall)
    return _age(wall), wall.lines > OUTLINE_COVERAGE
