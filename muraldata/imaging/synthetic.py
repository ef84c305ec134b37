"""Seeded mural-like paintings that know their own outlines. Shapes are arrays of x + iy."""

import cv2
import numpy as np

from muraldata.base.seeds import rng_for
from muraldata.imaging.noise import fixed_point, fractal_noise, wander

GROUNDS = np.array([(222, 200, 160), (214, 178, 128), (160, 78, 58), (228, 214, 186), (176, 190, 164), (190, 128, 84)])
PIGMENTS = np.array([
    (74, 146, 124), (128, 182, 156),  # malachite
    (52, 84, 138), (112, 146, 178),  # azurite
    (182, 62, 44), (140, 66, 48), (208, 128, 70),  # cinnabar, red ochre, minium
    (216, 172, 88), (236, 226, 204), (72, 54, 48),  # orpiment, shell white, darkened lead
])  # fmt: skip
INKS = np.array([(44, 32, 30), (96, 42, 30), (70, 48, 38)])
SKIN = np.array((232, 200, 168))
RING = np.exp(2j * np.pi * np.arange(64) / 64)


class Wall:
    """Paint goes on in layers: a new shape hides the colours and the outlines beneath it."""

    def __init__(self, rng: np.random.Generator, height: int, width: int) -> None:
        self.rng = rng
        self.height, self.width = height, width
        self.ground = GROUNDS[rng.integers(len(GROUNDS))] + rng.normal(0, 6, 3)
        self.palette = PIGMENTS[rng.permutation(len(PIGMENTS))[:7]] + rng.normal(0, 7, (7, 3))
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
        cv2.polylines(self.image, points, closed, colour.tolist(), self.brush_px, cv2.LINE_AA, 4)
        cv2.polylines(self.lines, points, closed, (255,), 1, cv2.LINE_AA, 4)

    def shape(self, outline: np.ndarray, colour: np.ndarray) -> None:
        points = [fixed_point(outline)]
        cv2.fillPoly(self.image, points, colour.tolist(), cv2.LINE_AA, 4)
        cv2.fillPoly(self.lines, points, (0,), cv2.LINE_8, 4)
        self.stroke(outline, colour, closed=True)


def _petal(base: complex, tip: complex, plumpness: float) -> np.ndarray:
    t = np.linspace(0, 1, 24)
    side = t + 1j * plumpness * np.sin(np.pi * t**1.3) * (1 - 0.25 * t**6)
    return base + (tip - base) * np.concatenate([side, side[::-1].conj()])


def _rosette(wall: Wall, centre: complex, radius: float, colours: np.ndarray, petals: int) -> None:
    for layer, reach in enumerate((1, 0.66) if radius > 34 else (1,)):
        for turn in np.exp(2j * np.pi * (np.arange(petals) + layer / 2) / petals):
            wall.shape(_petal(centre, centre + radius * reach * turn, 2.2 / petals), colours[layer])
            if radius > 60:
                wall.shape(_petal(centre, centre + radius * reach * 0.8 * turn, 1.4 / petals), colours[layer] / 2 + 116)
    wall.shape(centre + radius * 0.24 * RING, colours[2])


def _ribbon(wall: Wall, unit: float) -> None:
    rng = wall.rng
    spine = wander(rng, wall.spot(), rng.uniform(0, 2 * np.pi), unit * rng.uniform(0.7, 1.4), 0.8, 8)
    normal = 1j * np.gradient(spine) / np.abs(np.gradient(spine))
    t = np.linspace(0, 1, len(spine))
    half = normal * unit * rng.uniform(0.018, 0.036) * np.sin(np.pi * t) ** 0.6 * (1 + 0.4 * np.sin(14 * t))
    for side, colour in zip((1, -1), wall.colours(2), strict=True):
        wall.shape(np.concatenate([spine + side * half, spine[::-1]]), colour)


def _cloud(wall: Wall, unit: float) -> None:
    centre, colour = wall.spot(), wall.colours(1)[0] * 0.55 + 104
    radius, way = unit * wall.rng.uniform(0.035, 0.06), wall.rng.choice([-1, 1])
    wall.shape(_petal(centre, centre + way * radius * (5.5 + 1.5j), 0.12), colour)
    t = np.linspace(0, 1, 48)
    for offset in (1.3 + 0.2j, -1.2 + 0.3j, -0.7j, 0.6j):
        lobe = centre + offset * radius
        wall.shape(lobe + radius * RING, colour)
        wall.stroke(lobe + radius * (1 - 0.9 * t) * np.exp(1j * way * (9 * t + 1)), colour)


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

    for band, reach in enumerate((1, 0.86, 0.72) if size > 50 else (0.9,)):
        oval(0.05j, 0.86 * reach, reach, colours[band % 2] * (1 - 0.2 * (band // 2)))
    oval(-0.52j, 0.42, 0.42, colours[2])
    for lean in (-3, 3, -2, 2, -1, 1, 0):
        wall.shape(
            centre + size * _petal(0.66j + lean * 0.13, 1.14j + lean * 0.29 - 0.05j * abs(lean), 0.3), colours[4]
        )
    oval(0.62j, 0.68, 0.2, colours[3])
    oval(0.2j, 0.43, 0.48, colours[3])
    wall.shape(centre + size * _petal(-0.34j, 0.16j, 0.3), SKIN)
    oval(0.5j, 0.17, 0.07, SKIN)
    oval(-0.76j, 0.09, 0.09, INKS[0] + 16)
    oval(-0.55j, 0.22, 0.21, INKS[0] + 16)
    oval(-0.46j, 0.19, 0.21, SKIN)
    if size > 50:
        smile = np.exp(1j * np.linspace(0.5, np.pi - 0.5, 16))
        for fold in (0.26, 0.34, 0.42):
            wall.stroke(centre + size * (0.02j + fold * smile), colours[3])
        for at in (-0.085 - 0.54j, 0.085 - 0.54j, -0.39j):
            wall.stroke(centre + size * (at + 0.055 * smile), SKIN)


def _border(wall: Wall, top: float, depth: float) -> None:
    colours, style = wall.colours(5), wall.rng.integers(3)
    band = np.array([-9, wall.width + 9, wall.width + 9 + 1j * depth, -9 + 1j * depth]) + 1j * top
    wall.shape(band, colours[3])
    for index, x in enumerate(np.arange(0, wall.width + depth, depth)):
        centre = complex(x, top + depth / 2)
        if style == 0:
            _rosette(wall, centre, depth * 0.46, colours, 6)
        elif style == 1:
            wall.shape(centre + depth * np.array([-0.5 - 0.5j, 0.5 - 0.5j, 0.5j]), colours[index % 2])
        else:
            wall.shape(centre + depth * 0.42 * RING, colours[index % 2])
            wall.shape(centre + depth * 0.2 * RING, colours[2])


def _compose(wall: Wall) -> None:
    rng, unit = wall.rng, min(max(min(wall.height, wall.width), 256), 720) * wall.rng.uniform(0.9, 1.15)
    crowd = max(1, round(wall.height * wall.width / unit**2))
    if rng.random() < 0.5:
        _hills(wall, unit)
    for _ in range(crowd * int(rng.integers(10, 16))):
        wall.new_brush()
        motif = rng.integers(3)
        if motif == 0:
            _ribbon(wall, unit)
        elif motif == 1:
            _cloud(wall, unit)
        else:
            _rosette(wall, wall.spot(), unit * rng.uniform(0.04, 0.15), wall.colours(3), int(rng.integers(6, 11)))
    wall.brush_strength = rng.uniform(0.7, 1)
    for _ in range(crowd):
        heart = (wall.spot() + complex(wall.width, wall.height)) / 3 if crowd == 1 else wall.spot()
        size = unit * rng.uniform(0.17, 0.27)
        if rng.random() < 0.6:
            attendants = wall.colours(5)
            for side in (-1, 1):
                _figure(wall, heart + size * (side * 1.3 + 0.5j), size * 0.52, attendants)
        _figure(wall, heart, size, wall.colours(5))
    depth = unit * rng.uniform(0.07, 0.11)
    for top in (-1, wall.height - depth):
        if rng.random() < 0.6:
            _border(wall, top, depth)


def _age(wall: Wall) -> np.ndarray:
    """Uneven pigment, fading towards the plaster, stains and grain."""
    rng, shape = wall.rng, (wall.height, wall.width)
    image = cv2.GaussianBlur(wall.image, (0, 0), rng.uniform(0.4, 0.8)).astype(np.float32)
    fading = (rng.uniform(0.05, 0.3) + 0.09 * fractal_noise(rng, shape, (200, 200), 0.65)).clip(0, 0.6)
    image += (np.array((206, 186, 152), np.float32) - image) * fading[..., None]
    stains = rng.uniform(0.015, 0.05) * fractal_noise(rng, shape, (120, 90), 0.7)
    image *= 1 + stains[..., None] * np.array((0.85, 1, 1.2), np.float32)
    grain = rng.uniform(1, 4) * fractal_noise(rng, shape, (3, 3)) + rng.normal(0, 2, shape)
    return (image + grain[..., None]).clip(0, 255).astype(np.uint8)


def paint(seed: int, height: int = 512, width: int = 512) -> tuple[np.ndarray, np.ndarray]:
    """A painting (H x W x 3 uint8) and its true outlines (H x W bool, about two pixels wide)."""
    wall = Wall(rng_for("painting", seed), height, width)
    _compose(wall)
    return _age(wall), wall.lines > 50
