import dataclasses

import cv2
import numpy as np
import pytest
import torch
from helpers import CPU, DATA, needs_data
from safetensors.torch import load_file, save_file
from skimage.morphology import skeletonize

from muraldata import MuralError, paint, read_image
from muraldata.base.winograd import WinogradConv
from muraldata.evaluation.metrics import line_f_score
from muraldata.imaging.morphology import dilate
from muraldata.lines import extract
from muraldata.lines.canny import sketch_of
from muraldata.lines.drawings import read_drawing
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings


def draw(image, **options):
    settings = LineSettings(**options)
    return extract_lines([image], settings, load_network(settings, "cpu"))[0]


def agreement(found, wanted, region=None):
    """Of the skeletons, so that the width of the pen does not count."""
    return line_f_score(skeletonize(found), skeletonize(wanted), region)


def test_the_bundled_network_finds_the_outlines_of_an_unseen_painting():
    image, outlines = paint(500)
    assert agreement(draw(image), outlines) > 0.85


@needs_data
@pytest.mark.parametrize(("name", "least"), [("case1.png", 0.82), ("case2.png", 0.74), ("case3.png", 0.84)])
def test_the_bundled_network_draws_unseen_murals_like_the_authors_of_dhmurals(name, least):
    folder = DATA / "damaged/dunhuang"
    image = read_image(folder / "images" / name)
    theirs = read_drawing(folder / "lines" / name)
    intact = ~dilate(read_image(folder / "masks" / name)[..., 0] > 127, 4)
    ours = agreement(draw(image), theirs, intact)
    assert ours > least
    assert ours > agreement(sketch_of(image, LineSettings().canny), theirs, intact)


def test_grain_and_jpeg_noise_stay_white():
    wall = (np.random.default_rng(0).normal(0, 6, (256, 256, 1)) + np.array([200, 180, 150])).astype(np.uint8)
    assert not draw(cv2.imdecode(cv2.imencode(".jpg", wall, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1)).any()


def test_a_faint_stroke_on_its_own_hue_is_drawn():
    wall = np.full((96, 96, 3), (190, 120, 90), np.uint8)
    cv2.line(wall, (0, 48), (95, 48), (160, 98, 72), 2, cv2.LINE_AA)
    assert draw(wall)[45:52, 8:-8].any(axis=0).all()


def test_tiled_and_whole_drawings_agree():
    image, settings = paint(1, 600, 500)[0], LineSettings()
    network = load_network(settings, "cpu")
    whole, tiled = (extract_lines([image], settings, dataclasses.replace(network, window_px=n))[0] for n in (1024, 320))
    assert whole.mean() > 0.03 and np.count_nonzero(whole != tiled) <= 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (33, 47), (5, 3000)])
@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_any_size_gives_a_drawing_of_that_size(shape, scale):
    assert draw(np.full((*shape, 3), 150, np.uint8), scale=scale).shape == shape


def test_the_controls_do_what_they_say():
    image = paint(2, 200, 200)[0]
    usual = draw(image)
    assert draw(image, threshold=0.8).sum() < usual.sum() < draw(image, threshold=0.2).sum()
    thin = draw(image, thin=True)
    assert thin.sum() < 0.7 * usual.sum() and not (thin & ~usual).any()
    areas = cv2.connectedComponentsWithStats(draw(image, min_speck=50).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    assert areas.min() >= 50


@pytest.mark.parametrize("channels", [6, 260])  # which have tiles of 6 and of 4
@pytest.mark.parametrize(("padding", "height", "width"), [(0, 9, 14), (1, 8, 8), (2, 111, 120), (1, 1, 1900)])
def test_winograd_matches_the_plain_convolution(channels, padding, height, width):
    torch.manual_seed(0)
    conv, x = torch.nn.Conv2d(channels, 5, 3, padding=padding), torch.randn(2, channels, height, width)
    with torch.inference_mode():
        torch.testing.assert_close(WinogradConv(conv)(x), conv(x), atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A file of random weights in the published layout, a picture, and kornia's logits for it."""
    from kornia.models.dexined import DexiNed

    torch.manual_seed(0)
    plain = DexiNed(pretrained=False)
    image = paint(0, 48, 64)[0]
    bgr = torch.tensor(image[..., ::-1] - (103.939, 116.779, 123.68)).permute(2, 0, 1)[None].float()
    with torch.no_grad():
        plain(bgr)  # gives the batch norms statistics to fold
        logits = plain.eval()(bgr)[0, 0].numpy()
    path = tmp_path_factory.mktemp("published") / "DexiNed_BIPED_10.pth"
    torch.save(plain.state_dict(), path)
    return path, image, logits


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.05)])
def test_the_published_network_gives_kornias_logits_in_the_cpus_fast_precision(
    published, monkeypatch, dtype, tolerance
):
    path, image, expected = published
    monkeypatch.setattr(extract, "fast_dtype", lambda device: dtype)
    network = load_network(LineSettings(weights=path), str(CPU))
    assert network.dtype == load_network(LineSettings(), str(CPU)).dtype == dtype
    assert np.abs(network.logits([image])[0] - expected).max() < tolerance * np.abs(expected).max()


def test_logits_that_overflow_16_bits_are_an_error_and_not_a_blank_drawing(tmp_path, monkeypatch):
    tensors = load_file(LineSettings().weights_file())
    tensors["stem.0.0.weight"] *= 1e6
    save_file(tensors, tmp_path / "large.safetensors")
    image = paint(0, 32, 32)[0]
    monkeypatch.setattr(extract, "fast_dtype", lambda device: torch.float16)
    with pytest.raises(MuralError, match="not finite in float16"):
        draw(image, weights=tmp_path / "large.safetensors")


def test_weights_that_cannot_be_had_are_an_error_that_says_what_to_do(offline):
    with pytest.raises(MuralError, match=r"DexiNed_BIPED_10\.pth.*--weights FILE"):
        load_network(LineSettings(weights="biped"), "cpu")


def test_a_pickle_of_anything_but_tensors_is_refused(tmp_path):
    torch.save({"weight": LineSettings()}, tmp_path / "w.pth")
    with pytest.raises(MuralError, match="plain tensors"):
        load_network(LineSettings(weights=tmp_path / "w.pth"), "cpu")
