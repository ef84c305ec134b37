"""What the bands of a libvips image mean, and their conversion to sRGB."""

import io

import pyvips
from PIL import ImageCms

from muraldata.imaging import tiff

ICC_FIELD = "icc-profile-data"
EXTRA_SAMPLES_FIELD = "tiff-extra-samples"  # our own field, set when a TIFF is opened
ICC_OPTIONS = {"intent": "relative", "black_point_compensation": True}
LAB_SPACES = ("lab", "labq", "labs")
WHITE = {"uchar": 255, "ushort": 65535}
HEADROOM = 2  # resampling and sharpening leave floating-point values above white

_PROFILE_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
_INTERPRETATIONS = {("uchar", 1): "b-w", ("uchar", 3): "srgb", ("ushort", 1): "grey16", ("ushort", 3): "rgb16"}


class ProfileError(ValueError):
    """An ICC profile that says nothing of its picture's colours."""


def colour_bands(image: pyvips.Image) -> int:
    """1 for grey, 3 for RGB or Lab, 4 for CMYK. Any further bands are alpha or extra channels."""
    if image.interpretation == "cmyk":
        return 4
    if image.bands < 3 or image.interpretation in ("b-w", "grey16"):
        return 1
    return 3


def extra_samples(image: pyvips.Image) -> tuple[int, ...]:
    """For each band after the colours, `tiff.ALPHA` or `tiff.UNSPECIFIED` (a saved selection, infrared)."""
    number = image.bands - colour_bands(image)
    if not number or not image.get_typeof(EXTRA_SAMPLES_FIELD):
        return (tiff.ALPHA,) * number
    stated = image.get(EXTRA_SAMPLES_FIELD)[:number]
    # libvips has undone any premultiplication.
    return tuple(tiff.ALPHA if kind in (tiff.ALPHA, tiff.PREMULTIPLIED_ALPHA) else tiff.UNSPECIFIED for kind in stated)


def alpha_band(image: pyvips.Image) -> int | None:
    kinds = extra_samples(image)
    return colour_bands(image) + kinds.index(tiff.ALPHA) if tiff.ALPHA in kinds else None


def white_level(image: pyvips.Image) -> float:
    """The value of white. Floats and wide integers do not state it, so it is the least usual one that holds them."""
    if image.format in WHITE:
        return WHITE[image.format]
    peak = image[: colour_bands(image)].max()
    return next((white for white in (1, 255, 65535) if peak <= HEADROOM * white), peak)


def usable_profile(image: pyvips.Image) -> bytes | None:
    """The embedded ICC profile, if there is one to apply. Raises ProfileError if the colours cannot be known."""
    if not image.get_typeof(ICC_FIELD) or image.interpretation in LAB_SPACES:
        return None
    profile = image.get(ICC_FIELD)
    try:
        space = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.xcolor_space.strip()
    except (OSError, ValueError):
        space = None
    stated_length = int.from_bytes(profile[:4])
    if space is None or len(profile) < stated_length:
        raise ProfileError("its ICC profile is cut short or damaged")

    own_space = _PROFILE_SPACES[colour_bands(image)]
    if space == own_space:
        return profile
    if {space, own_space} == {"GRAY", "RGB"}:
        return None  # left behind by a conversion to or from grey
    raise ProfileError(f"its ICC profile is for {space}, but its pixels are {own_space}")


def _integer_colours(image: pyvips.Image, white: float) -> pyvips.Image:
    """The colour bands alone, at 8 or 16 bits."""
    bands = colour_bands(image)
    if image.bands > bands:
        image = image[:bands]
    if image.interpretation in LAB_SPACES:
        return image
    if image.format not in WHITE:
        image = (image * (WHITE["ushort"] / white) + 0.5).cast("ushort")
    interpretation = _INTERPRETATIONS.get((image.format, bands), "cmyk")
    return image if image.interpretation == interpretation else image.copy(interpretation=interpretation)


def to_rgb(image: pyvips.Image, white: float, profile: str = "srgb") -> pyvips.Image:
    """Three 8-bit bands, whatever the transparency. A picture with no profile of its own keeps its values."""
    colours = _integer_colours(image, white)
    if usable_profile(image) or image.interpretation == "cmyk":
        return colours.icc_transform(profile, embedded=True, depth=8, **ICC_OPTIONS)
    return colours if colours.interpretation == "srgb" else colours.colourspace("srgb")


def to_srgb(image: pyvips.Image, white: float | None = None) -> pyvips.Image:
    """Three 8-bit sRGB bands, white where the picture is transparent. `white` is measured if it is not given."""
    if image.interpretation == "labq":  # three values packed in four bands
        return image.colourspace("srgb")
    white = white or white_level(image)
    rgb = to_rgb(image, white)
    band = alpha_band(image)
    if band is None:
        return rgb
    alpha = (image[band] * (255 / white) + 0.5).cast("uchar")
    return rgb.bandjoin(alpha).flatten(background=255)
