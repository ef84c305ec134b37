import dataclasses

import cv2
import numpy as np
import pytest
import torch
from helpers import CPU, DATA, needs_data
from line_agreement import agreement

from muraldata import MuralError, paint, read_image
from muraldata.lines.drawings import read_drawing
from muraldata.lines.extract import extract_lines, load_network
from muraldata.lines.settings import LineSettings
from muraldata.lines.winograd import WinogradConv


def draw(image, **options):
    settings = LineSettings(**options)
    return extract_lines([image], settings, load_network(settings, "cpu"))[0]


def test_the_bundled_network_finds_the_outlines_of_an_unseen_painting():
    image, outlines = paint(500)
    assert agreement(draw(image), outlines)[0] > 0.85


@needs_data
def test_the_bundled_network_draws_like_the_authors_of_dhmurals():
    image, lines = (DATA / "line-pairs" / part / "000740.jpg" for part in ("images", "lines"))
    f_score, dice = agreement(draw(read_image(image)), read_drawing(lines))
    assert f_score > 0.92 and dice > 0.7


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


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("channels", [6, 260])  # which have tiles of 6 and of 4
@pytest.mark.parametrize(("padding", "height", "width"), [(0, 9, 14), (1, 8, 8), (2, 111, 120), (1, 1, 1900)])
def test_winograd_matches_the_plain_convolution(channels, padding, height, width):
    torch.manual_seed(0)
    conv, x = torch.nn.Conv2d(channels, 5, 3, padding=padding), torch.randn(2, channels, height, width)
    with torch.inference_mode():
        torch.testing.assert_close(WinogradConv(conv)(x), conv(x), atol=1e-4, rtol=0)


def test_the_published_network_gives_kornias_logits(tmp_path):
    from kornia.models.dexined import DexiNed

    torch.manual_seed(0)
    plain, image = DexiNed(pretrained=False), paint(0, 48, 64)[0]
    bgr = torch.tensor(image[..., ::-1] - (103.939, 116.779, 123.68)).permute(2, 0, 1)[None].float()
    with torch.no_grad():
        plain(bgr)  # gives the batch norms statistics to fold
        expected = plain.eval()(bgr)[0, 0].numpy()
    torch.save(plain.state_dict(), tmp_path / "DexiNed_BIPED_10.pth")
    network = load_network(LineSettings(weights=tmp_path / "DexiNed_BIPED_10.pth"), str(CPU))
    assert np.abs(network.logits([image])[0] - expected).max() < 1e-3 * np.abs(expected).max()


def test_weights_that_cannot_be_had_are_an_error_that_says_what_to_do(offline):
    with pytest.raises(MuralError, match=r"DexiNed_BIPED_10\.pth.*--weights FILE"):
        load_network(LineSettings(weights="biped"), "cpu")


def test_a_pickle_of_anything_but_tensors_is_refused(tmp_path):
    torch.save({"weight": LineSettings()}, tmp_path / "w.pth")
    with pytest.raises(MuralError, match="plain tensors"):
        load_network(LineSettings(weights=tmp_path / "w.pth"), "cpu")
