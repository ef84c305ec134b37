"""Scans are read and written as they are: channels, depth, colour and credits."""

import numpy as np
import pytest
import pyvips
import tifffile
from helpers import box_mask, cli, save
from PIL import Image

from muraldata import MuralError, Restorer, paint, read_image, restore
from muraldata.imaging.files import read_no_data
from muraldata.restoration.damage import Damage
from muraldata.restoration.export import fill_scan
from muraldata.restoration.scan import Scan
from muraldata.restoration.settings import RestoreSettings

PAINTING = paint(3, 64, 96)[0]
MASK = box_mask(PAINTING.shape, (20, 40, 16, 20))
ARTIST, COPYRIGHT, DESCRIPTION = 315, 33432, 270


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "mask.png", MASK)
    return tmp_path


def profile_of(name):
    image = pyvips.Image.new_from_array(PAINTING, interpretation="srgb")
    return image.icc_transform(name, input_profile="srgb").get("icc-profile-data")


def restored(scan, output="new.tif"):
    return restore(scan, "mask.png", output, lines_mode="none").outputs[0]


class MeanFill:
    """Stands in for the model, so that only the conversions show."""

    adaptation = None

    def working_scale(self, image, scale):
        return 1

    def guide(self, image, mask, lines, **options):
        return np.zeros_like(mask)

    def __call__(self, image, mask, lines, hints, **options):
        return np.where(mask[..., None], image[~mask].mean(axis=0).round().astype(np.uint8), image)


def test_an_extra_channel_is_kept_and_is_not_transparency(folder):
    selection = np.uint8(200) * box_mask(MASK.shape, (0, 0, 30, 50))
    tifffile.imwrite("scan.tif", np.dstack([PAINTING, selection]), photometric="rgb", extrasamples=["unspecified"])
    assert np.array_equal(read_image("scan.tif"), PAINTING) and read_no_data("scan.tif") is None
    plain = restored(save(folder / "plain.png", PAINTING), "plain.tif")
    assert np.array_equal(read_image(restored("scan.tif")), read_image(plain))
    assert np.array_equal(tifffile.imread("new.tif")[..., 3], selection)
    with pytest.raises(MuralError, match="extra channel"):
        restored("scan.tif", "other.png")


def test_alpha_after_an_extra_channel_is_transparency():
    channels = np.dstack([PAINTING, 0 * PAINTING[..., 0], np.uint8(255) * ~MASK])
    tifffile.imwrite("scan.tif", channels, photometric="rgb", extrasamples=["unspecified", "unassalpha"])
    assert np.array_equal(read_no_data("scan.tif"), MASK)
    assert np.array_equal(read_image("scan.tif"), np.where(MASK[..., None], 255, PAINTING))
    assert read_no_data(restored("scan.tif")) is None


def test_a_strip_or_a_tag_above_50_mb_is_read():
    wall = np.full((4200, 4400, 3), 90, np.uint8)
    tifffile.imwrite("strip.tif", wall, rowsperstrip=len(wall), compression="zlib", compressionargs={"level": 1})
    assert np.array_equal(read_image("strip.tif"), wall)
    tifffile.imwrite("layers.tif", PAINTING, extratags=[(37724, 7, 55_000_000, bytes(55_000_000), True)])
    assert np.array_equal(read_image("layers.tif"), PAINTING)


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("pixels", [PAINTING, PAINTING[..., 1]], ids=["rgb", "grey"])
def test_a_float_tiff_gives_the_pixels_of_8_bits_and_stays_float(folder, pixels, white):
    values = np.float32(pixels * (white / 255))
    tifffile.imwrite("scan.tif", values, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    plain = save(folder / "plain.png", pixels)
    assert np.array_equal(read_image("scan.tif"), read_image(plain))
    assert np.array_equal(read_image(restored("scan.tif")), read_image(restored(plain, "plain.tif")))
    assert np.array_equal(tifffile.imread("new.tif")[~MASK], values[~MASK])


@pytest.mark.parametrize("name", ["raw.dng", "renamed.tif"])
def test_a_camera_raw_file_is_refused(name):
    tifffile.imwrite(name, PAINTING, extratags=[(50706, 1, 4, (1, 4, 0, 0), True)])
    with pytest.raises(MuralError, match="camera raw"):
        read_image(name)


def test_the_fill_takes_nothing_from_a_transparent_border(folder):
    border = box_mask(MASK.shape, (0, 0, 64, 40))
    fills = []
    for hidden in (0, 255):
        scan = np.where(border[..., None], (hidden, hidden, hidden, 0), (120, 70, 50, 255)).astype(np.uint8)
        result = np.asarray(Image.open(restored(save(folder / "scan.png", scan), "new.png")))
        assert np.array_equal(result[~MASK], scan[~MASK])
        fills.append(result[MASK])
    assert np.array_equal(*fills) and np.abs(fills[0].mean(axis=0) - (120, 70, 50, 255)).max() < 2


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_the_fill_keeps_a_colour_outside_srgb(scale):
    wall = np.full_like(PAINTING, (10, 170, 150)) * scale
    tifffile.imwrite("scan.tif", wall * ~MASK[..., None], iccprofile=profile_of("p3"))
    assert np.array_equal(
        fill_scan(MeanFill(), Scan.read("scan.tif"), Damage(MASK), RestoreSettings()).after.pixels, wall
    )
    in_own_values = Restorer()(np.uint8(wall // scale), MASK, lines_mode="none")
    assert np.array_equal(tifffile.imread(restored("scan.tif")), in_own_values * scale)
    assert np.abs(in_own_values.astype(int) - (10, 170, 150)).max() <= 2


def test_the_shadows_of_a_linear_scan_keep_their_depth():
    profile = bytearray(profile_of("srgb"))
    for table in range(132, 132 + 12 * int.from_bytes(profile[128:132]), 12):
        if profile[table + 1 : table + 4] == b"TRC":
            start = int.from_bytes(profile[table + 4 : table + 8])
            profile[start : start + 12] = b"curv" + bytes(8)  # a curve with no points is the identity
    wall = np.full(PAINTING.shape, (380, 640, 900), np.uint16)
    tifffile.imwrite("scan.tif", wall, iccprofile=bytes(profile))
    after = fill_scan(MeanFill(), Scan.read("scan.tif"), Damage(MASK), RestoreSettings()).after
    assert np.abs(after.pixels / wall - 1).max() < 0.05


def test_a_scanners_input_profile_is_enough(folder):
    profile = profile_of("cmyk")
    assert b"B2A1" in profile
    inks = np.full((*MASK.shape, 4), 60, np.uint8)
    input_only = profile[:12] + b"scnr" + profile[16:].replace(b"B2A", b"xxx")
    tifffile.imwrite("inks.tif", inks, photometric="separated", iccprofile=input_only)
    with pytest.raises(MuralError, match="ICC profile cannot convert"):
        restored("inks.tif")

    profile = profile_of("p3")
    tifffile.imwrite("scan.tif", PAINTING, iccprofile=profile[:12] + b"scnr" + profile[16:])
    plain = restored(save(folder / "plain.png", PAINTING), "plain.tif")
    assert np.array_equal(tifffile.imread(restored("scan.tif")), tifffile.imread(plain))


def test_a_broken_profile_is_named_and_does_not_stop_a_folder(folder):
    for name, profile in {"cut": profile_of("p3")[:200], "inks": profile_of("cmyk"), "sound": None}.items():
        save(folder / f"scans/{name}.jpg", PAINTING, icc_profile=profile)
        save(folder / f"masks/{name}.png", MASK)
    output = cli("restore", "scans", "--mask", "masks", "-o", "new", status=1)
    assert "cut.jpg: its ICC profile is cut short" in output and "inks.jpg: its ICC profile is for CMYK" in output
    assert (folder / "new/sound.png").exists()
    with pytest.raises(MuralError, match="ICC profile"):
        read_image("scans/cut.jpg")


def test_a_grey_picture_that_kept_its_rgb_profile_is_read(folder):
    path = save(folder / "grey.png", PAINTING[..., 1], icc_profile=profile_of("srgb"))
    assert np.array_equal(read_image(path)[..., 0], PAINTING[..., 1])


@pytest.mark.parametrize("turn", [b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>6</tiff:Orientation>"])
def test_a_tiff_keeps_its_credits_and_profile_and_its_xmp_is_upright(turn):
    namespaces = b'xmlns="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"'
    xmp = b"<RDF %s><Description>%s</Description></RDF>" % (namespaces, turn)
    texts = {ARTIST: "敦煌研究院", COPYRIGHT: "© 2020"}
    tags = [(code, "s", 0, text.encode(), True) for code, text in texts.items()]
    tags += [(274, "H", 1, 6, True), (700, "B", len(xmp), xmp, True)]
    options = {"description": "Cave 220", "metadata": None, "iccprofile": profile_of("p3"), "resolution": (600, 600)}
    tifffile.imwrite("scan.tif", np.rot90(PAINTING), extratags=tags, **options)
    with tifffile.TiffFile(restored("scan.tif")) as result:
        page = result.pages.first
        assert {code: page.tags[code].value for code in texts} == texts and page.description == "Cave 220"
        assert turn.replace(b"6", b"1") in page.tags[700].value and page.iccprofile == profile_of("p3")
        assert page.resolution == pytest.approx((600, 600))
        assert np.array_equal(page.asarray()[~MASK], PAINTING[~MASK])


@pytest.mark.parametrize(("scan", "output"), [("a.jpg", "b.tif"), ("a.jpg", "b.png"), ("a.tif", "b.png")])
def test_credits_cross_between_formats(folder, scan, output):
    credits = {ARTIST: "A. Painter", COPYRIGHT: "CC BY (2020)", DESCRIPTION: "North wall"}
    exif = Image.Exif()
    exif.update(credits)
    with Image.open(restored(save(folder / scan, PAINTING, exif=exif), output)) as result:
        assert {code: result.getexif().get(code) for code in credits} == credits


@pytest.mark.parametrize("channels", [PAINTING, np.dstack([PAINTING, np.uint8(255) * ~MASK[::-1, ::-1]])])
def test_an_open_scan_can_be_filled_twice_and_gives_the_commands_pixels(folder, channels):
    scan = Scan.read(save(folder / "scan.png", channels))
    restorer = Restorer()
    fill_scan(restorer, scan, Damage(np.ascontiguousarray(MASK[::-1])), RestoreSettings(lines_mode="none"))
    after = fill_scan(restorer, scan, Damage(MASK), RestoreSettings(lines_mode="none")).after
    assert np.array_equal(scan.pixels, channels) and np.array_equal(scan.srgb(), read_image("scan.png"))
    assert np.array_equal(after.srgb(), read_image(restored("scan.png")))


def test_the_model_is_told_of_transparency_only_near_the_holes(folder):
    class Spy(MeanFill):
        def __call__(self, image, mask, lines, hints, **options):
            self.mask = mask
            return image

    border = box_mask((64, 400), (0, 0, 20, 400))
    holes = box_mask(border.shape, (20, 40, 16, 20))
    scan = Scan.read(save(folder / "scan.png", np.dstack([np.uint8(255) * ~border] * 4)))
    fill_scan(spy := Spy(), scan, Damage(holes), RestoreSettings())
    assert spy.mask[:36, 40:60].all() and not spy.mask[:, 150:].any()
