import os
import shutil

import pytest
import torch
from damage_helpers import GREEN, collection, make
from helpers import DATA, SIZE, TARGET, paint_folder, random_vgg
from safetensors.torch import save_file

import muraldata


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Test files run side by side, and so each keeps to one core."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


def pytest_sessionstart():
    if os.environ.get("CI") and not DATA.is_dir():
        pytest.exit(f"CI must run the tests on real files, and {DATA} is missing. Set MURALDATA_TEST_DATA.", 1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def raw(tmp_path_factory):
    return paint_folder(tmp_path_factory.mktemp("raw"), range(8))


@pytest.fixture(scope="session")
def built(raw, tmp_path_factory):
    """A finished dataset. Tests that change it use `dataset`."""
    out = tmp_path_factory.mktemp("built")
    muraldata.build_lines(raw, out, jobs=1, device="cpu")
    muraldata.build_masks(out, per_bucket=10, jobs=1)
    muraldata.augment(out, target=TARGET, size=SIZE, jobs=1)
    return out


@pytest.fixture
def dataset(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out")


@pytest.fixture(scope="session")
def magenta(tmp_path_factory):
    folder = collection(tmp_path_factory.mktemp("magenta"))
    make(folder)
    return folder


@pytest.fixture(scope="session")
def green(tmp_path_factory):
    """The same paintings, with another colour under the masks."""
    folder = collection(tmp_path_factory.mktemp("green"), GREEN)
    make(folder)
    return folder


@pytest.fixture(scope="session")
def vgg16_file(tmp_path_factory):
    """Random weights in the layout of the real file."""
    path = tmp_path_factory.mktemp("vgg") / "model.safetensors"
    save_file({**random_vgg("vgg16").state_dict(), "head.fc.bias": torch.zeros(1000)}, path)
    return path


@pytest.fixture
def offline(monkeypatch):
    import huggingface_hub

    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
