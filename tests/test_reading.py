"""Pictures, drawings and masks as people really save them."""

import sys

import cv2
import numpy as np
import pytest
import pyvips
from helpers import DATA, box_mask, needs_data, save
from PIL import Image, ImageOps

from muraldata import MuralError, paint, read_image
from muraldata.lines.drawings import read_drawing
from muraldata.masks.read import read_mask
from muraldata.restoration.scan import Scan

PICTURE, LINES = paint(3, 96, 128)
MASK = box_mask(PICTURE.shape, (8, 16, 32, 40), (60, 70, 5, 50))


def grey(bits, on=255, off=0):
    return np.where(bits, on, off).astype(np.uint8)


def coloured(bits, on, off):
    return np.where(bits[..., None], on, off).astype(np.uint8)


def distance(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.jpg", PICTURE, exif=exif, quality=98, subsampling=0)
    assert distance(read_image(path), np.asarray(ImageOps.exif_transpose(Image.open(path)))) < 0.5


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_give_the_pixels_of_8(tmp_path, name):
    pyvips.Image.new_from_array(PICTURE * np.uint16(257), interpretation="rgb16").write_to_file(tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name), PICTURE)


@pytest.mark.parametrize(("profile", "tolerance"), [("p3", 1), ("cmyk", 6)])
def test_icc_profiles_are_converted_to_srgb(tmp_path, profile, tolerance):
    image = pyvips.Image.new_from_array(PICTURE, interpretation="srgb")
    image.icc_transform(profile, input_profile="srgb", black_point_compensation=True).write_to_file(tmp_path / "a.tif")
    assert distance(read_image(tmp_path / "a.tif"), PICTURE) < tolerance


def test_transparency_is_white_and_the_suffix_does_not_matter(tmp_path):
    path = save(tmp_path / "壁画 1.JPG", np.dstack([PICTURE, grey(~MASK)]), format="png")
    assert np.array_equal(read_image(path), coloured(MASK, 255, PICTURE))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_truncated_file_is_an_error(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", PICTURE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MuralError, match="truncated"):
        read_image(path)


def test_a_picture_above_the_limit_is_refused_from_its_header(tmp_path):
    path = save(tmp_path / "a.png", PICTURE)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(MuralError, match=r"128 x 96 px is above the limit"):
        read_image(path, max_pixels=10_000)


@needs_data
def test_the_public_format_files_are_read_or_refused_with_a_cause():
    refused = {}
    for path in sorted((DATA / "formats").rglob("*.*")):
        try:
            pixels = read_image(path)
        except MuralError as error:
            refused[path.name] = str(error)
            continue
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3
        if path.suffix == ".png":
            other = Image.open(path)
            if other.mode in ("RGB", "P", "L", "1") and not {"transparency", "icc_profile"} & set(other.info):
                assert distance(pixels, np.asarray(other.convert("RGB"))) < 1, path
    assert len(refused) <= 2 and all("unsupported" in cause for cause in refused.values()), refused


DRAWINGS = {
    "black on white.png": grey(LINES, 0, 255),
    "white on black.png": grey(LINES),
    "pencil.png": grey(LINES, 120, 225),
    "red pen.png": coloured(LINES, (255, 0, 0), 255),
    "black on clear.png": coloured(LINES, (0, 0, 0, 255), 0),
    "white on clear.png": coloured(LINES, 255, (255, 255, 255, 0)),
    "lossy.jpg": grey(LINES, 0, 255),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_drawing_gives_the_same_strokes_however_it_is_saved(tmp_path, name):
    assert np.array_equal(read_drawing(save(tmp_path / name, DRAWINGS[name])), LINES)


MASKS = {
    "white.png": grey(MASK),
    "one bit.png": MASK,
    "labels.png": grey(MASK, 1),
    "16-bit labels.png": MASK.astype(np.uint16),
    "16-bit.png": MASK * np.uint16(65535),
    "lossy.jpg": grey(MASK),
    "red on black.png": coloured(MASK, (128, 0, 0), 0),
    "red on white.png": coloured(MASK, (255, 0, 0), 255),
    "black on clear.png": coloured(MASK, (0, 0, 0, 255), 0),
    "faint on clear.png": coloured(MASK, (255, 0, 0, 100), 0),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_gives_the_same_holes_however_it_is_saved(tmp_path, name):
    holes, how = read_mask(save(tmp_path / name, MASKS[name]))
    assert np.array_equal(holes, MASK) and how.endswith("= hole")
    assert np.array_equal(read_mask(tmp_path / name, invert=True)[0], ~MASK)


def test_palette_labels_are_holes(tmp_path):
    labels = Image.fromarray(grey(MASK, 1))
    labels.putpalette([0, 0, 0, 128, 0, 0])
    labels.save(tmp_path / "voc.png")
    assert np.array_equal(read_mask(tmp_path / "voc.png")[0], MASK)


@pytest.mark.parametrize("read", [read_mask, read_drawing])
def test_a_photograph_is_not_taken_for_a_mask_or_a_drawing(tmp_path, read):
    with pytest.raises(MuralError, match="photograph"):
        read(save(tmp_path / "a.png", paint(5, 256, 256)[0]))


LEFT = MASK & (np.arange(MASK.shape[1]) < 36)
OUTLINE = MASK & ~cv2.erode(grey(MASK), np.ones((3, 3))).astype(bool)
TWO_PAINTS = {
    "a brush that overlaps itself": np.dstack([coloured(MASK, (255, 0, 0), 0), grey(LEFT, 222, grey(MASK, 102))]),
    "two opacities": np.dstack([0 * PICTURE, grey(LEFT, 255, grey(MASK, 25))]),
    "grey labels": grey(LEFT, 255, grey(MASK, 85)),
    "pink beside red": coloured(LEFT, (255, 0, 0), coloured(MASK, (255, 174, 201), 255)),
    "outlined labels": grey(OUTLINE, 255, grey(MASK, 1)),
    "255 in 16 bits": MASK * np.uint16(255),
    "labels 1 and 300": np.where(LEFT, 300, MASK).astype(np.uint16),
}


@pytest.mark.parametrize("name", TWO_PAINTS)
def test_whatever_was_painted_is_a_hole(tmp_path, name):
    assert np.array_equal(read_mask(save(tmp_path / "a.png", TWO_PAINTS[name]))[0], MASK)


@pytest.mark.parametrize("name", ["grey labels", "pink beside red"])
def test_two_paints_survive_jpeg(tmp_path, name):
    holes = read_mask(save(tmp_path / "a.jpg", TWO_PAINTS[name], quality=85))[0]
    assert np.count_nonzero(holes ^ MASK) < 0.03 * MASK.sum()


def test_grey_strokes_on_white_are_holes_when_black_is_the_damage(tmp_path):
    assert np.array_equal(read_mask(save(tmp_path / "a.png", ~TWO_PAINTS["grey labels"]), invert=True)[0], MASK)


@pytest.mark.parametrize("seed", range(5))
def test_a_soft_edge_is_cut_at_half_its_own_paint(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tones = np.zeros((96, 192), np.uint8)
    expected = np.zeros(tones.shape, bool)
    for x, tone in ((48, 255), (144, rng.integers(90, 200))):
        disc = cv2.circle(np.zeros_like(tones), (x, 48), int(rng.integers(8, 40)), 255, cv2.FILLED, cv2.LINE_AA)
        tones += np.rint(disc * (tone / 255)).astype(np.uint8)
        expected |= disc > 127
    holes = read_mask(save(tmp_path / "a.png", tones))[0]
    assert np.count_nonzero(holes ^ expected) < 0.005 * expected.sum()


STROKE = box_mask(PICTURE.shape, (40, 0, 2, 128))
PALE_STROKES = {
    "grey": grey(LINES, 0, grey(STROKE, 140, 255)),
    "sky blue": coloured(LINES, 0, coloured(STROKE, (153, 217, 234), 255)),
    "half opaque": np.dstack([0 * PICTURE, grey(LINES, 255, grey(STROKE, 110))]),
}


@pytest.mark.parametrize("name", PALE_STROKES)
def test_a_pale_stroke_counts_right_up_to_the_black_ones(tmp_path, name):
    assert np.array_equal(read_drawing(save(tmp_path / "a.png", PALE_STROKES[name])), LINES | STROKE)


def test_a_faded_scan_under_a_drawing_gives_no_strokes(tmp_path):
    faded = 255 - (255 - PICTURE) // 3
    assert np.array_equal(read_drawing(save(tmp_path / "a.png", coloured(STROKE, 0, faded))), STROKE)


@pytest.mark.parametrize("wall", [PICTURE // 3, 255 - (255 - PICTURE) // 3], ids=["dark", "pale"])
def test_paint_on_a_dark_or_pale_photograph_is_not_a_mask(tmp_path, wall):
    with pytest.raises(MuralError, match="photograph"):
        read_mask(save(tmp_path / "a.png", coloured(MASK, (255, 0, 0), wall)))


def test_paint_on_a_fragment_against_black_is_not_a_mask(tmp_path):
    fragment = np.pad(coloured(MASK, 255, PICTURE), ((0, 96), (0, 64), (0, 0)))
    with pytest.raises(MuralError, match="photograph"):
        read_mask(save(tmp_path / "a.png", fragment))


@needs_data
def test_real_jpeg_masks_are_cut_at_half():
    paths = sorted((DATA / "damaged/frescoes").glob("*mask*"))
    assert len(paths) == 4
    for path in paths:
        dark = read_image(path)[..., 0] < 128
        assert np.count_nonzero(read_mask(path, invert=True)[0] ^ dark) < 0.001 * dark.sum()


def test_a_pale_stroke_counts_where_it_runs_along_a_black_one(tmp_path):
    beside = np.roll(STROKE, 2, axis=0)
    assert np.array_equal(
        read_drawing(save(tmp_path / "a.png", grey(STROKE, 0, grey(beside, 150, 255)))), STROKE | beside
    )


def test_marks_as_faint_as_rough_papers_own_tones_are_not_strokes(tmp_path):
    paper = np.random.default_rng(0).normal(225, 8, LINES.shape).clip(0, 255)
    stains = box_mask(LINES.shape, (70, 10, 2, 100))
    assert np.array_equal(read_drawing(save(tmp_path / "a.png", grey(STROKE, 0, grey(stains, 165, paper)))), STROKE)


def test_a_faint_block_in_a_mask_with_soft_edges_is_not_a_label(tmp_path):
    soft = cv2.circle(grey(MASK, 0), (40, 48), 30, 255, cv2.FILLED, cv2.LINE_AA)
    block = box_mask(MASK.shape, (8, 88, 24, 24))
    holes = read_mask(save(tmp_path / "a.png", grey(block, 2, soft)))[0]
    assert np.count_nonzero(holes ^ (soft > 127)) < 0.01 * holes.sum()


@pytest.mark.parametrize(("suffix", "tolerance"), [(".bmp", 0), (".jp2", 0), (".avif", 2)])
def test_bmp_jpeg_2000_and_avif_are_read_and_checked(tmp_path, suffix, tolerance):
    options = {"quality": 95, "subsampling": "4:4:4"}
    path = save(tmp_path / f"a{suffix}", PICTURE, **options)
    assert distance(read_image(path), PICTURE) <= tolerance
    for mask in (grey(MASK), coloured(MASK, (255, 0, 0), 0)):
        assert np.array_equal(read_mask(save(tmp_path / f"mask{suffix}", mask, **options))[0], MASK)
    with pytest.raises(MuralError, match="above the limit"):
        read_image(path, max_pixels=10_000)
    for length in (path.stat().st_size * 2 // 3, 40):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(MuralError, match="truncated"):
            read_image(path)


@pytest.mark.parametrize("suffix", [".jp2", ".avif"])
def test_jpeg_2000_and_avif_keep_their_transparency(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", coloured(MASK, (0, 0, 0, 255), 0), quality=100)
    assert np.array_equal(read_mask(path)[0], MASK)


def in_p3():
    image = pyvips.Image.new_from_array(PICTURE, interpretation="srgb").icc_transform("p3", input_profile="srgb")
    return image.numpy(), image.get("icc-profile-data")


def test_jpeg_2000_keeps_its_16_bits_and_its_profile(tmp_path):
    pixels, profile = in_p3()
    deep = pixels * np.uint16(256) + 77
    data = cv2.imencode(".jp2", deep[..., ::-1], [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])[1].tobytes()
    start, colour, end = data.index(b"jp2h") - 4, data.index(b"colr") - 4, data.index(b"jp2c") - 4
    header = data[start + 4 : colour] + (11 + len(profile)).to_bytes(4) + b"colr\2\0\0" + profile
    (tmp_path / "a.jp2").write_bytes(data[:start] + (4 + len(header)).to_bytes(4) + header + data[end:])
    assert np.array_equal(Scan.read(tmp_path / "a.jp2").pixels, deep)
    assert distance(read_image(tmp_path / "a.jp2"), PICTURE) < 1


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_a_phones_picture_is_turned_once_and_converted_to_srgb(tmp_path, suffix):
    pixels, profile = in_p3()
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"a{suffix}"
    options = {"exif": exif.tobytes(), "icc_profile": profile, "quality": 95, "subsampling": "4:4:4"}
    if suffix == ".heic":
        heif = pytest.importorskip("pillow_heif")
        heif.encode("RGB", (96, 128), np.rot90(pixels).tobytes(), path, **options)
    else:
        save(path, np.rot90(pixels), **options)
    assert distance(read_image(path), PICTURE) < 2 < distance(pixels, PICTURE)


def test_heic_without_its_decoder_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(MuralError, match=r"\[heic\] extra"):
        read_image(tmp_path / "a.heic")
