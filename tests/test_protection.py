"""`restore` replaces only its own files, and a record always describes the result beside it."""

import hashlib
import json
import os

import numpy as np
import pytest
from helpers import box_mask, cli, contents, save

from muraldata import MuralError, paint, read_image, restore

PAINTING = paint(5, 48, 64)[0]
MASK = box_mask(PAINTING.shape, (10, 10, 8, 12))
COMMAND = ["restore", "scan.png", "--mask", "mask.png", "-o", "new.tif"]
PICTURES = ["new.tif", "new.mask-used.png", "new.lines.png", "new.fill.png", "new.sheet.png"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "scan.png", PAINTING)
    save(tmp_path / "mask.png", MASK)
    return tmp_path


def record_is_true(folder):
    outputs = json.loads((folder / "new.json").read_text())["outputs"].values()
    return all(hashlib.sha256((folder / one["file"]).read_bytes()).hexdigest() == one["sha256"] for one in outputs)


@pytest.mark.parametrize("name", PICTURES)
@pytest.mark.parametrize("retouched", [False, True])
def test_a_strangers_or_retouched_file_is_replaced_only_on_request(folder, name, retouched):
    if retouched:
        cli(*COMMAND)
    save(folder / name, 255 - PAINTING)
    before = contents(folder)
    output = cli(*COMMAND, status=1)
    assert name in output and "--overwrite" in output and contents(folder) == before
    cli(*COMMAND, "--overwrite")
    assert contents(folder)[name] != before[name] and record_is_true(folder)


@pytest.mark.parametrize("output", ["scan.png", "mask.png", "link.png"])
def test_overwrite_never_replaces_an_input(folder, output):
    os.link("scan.png", "link.png")
    before = contents(folder)
    with pytest.raises(MuralError, match="would overwrite"):
        restore("scan.png", "mask.png", output, overwrite=True)
    assert contents(folder) == before


def test_a_folder_of_masters_is_kept(folder):
    for name in "ab":
        save(folder / f"scans/{name}.png", PAINTING)
        save(folder / f"masks/{name}.png", MASK)
    master = save(folder / "masters/a.png", 255 - PAINTING)
    result = restore("scans", "masks", "masters")
    assert [path.name for path in result.outputs] == ["b.png"] and len(result.failed) == 1
    assert np.array_equal(read_image(master), 255 - PAINTING)
    assert not restore("scans", "masks", "masters", overwrite=True).failed


def test_overwrite_spares_the_other_inputs_and_results_of_a_folder(folder):
    for name in ("a", "a.fill", "scans/a"):
        save(folder / f"work/scans/{name}.png", PAINTING)
        save(folder / f"masks/{name}.png", MASK)
    before = contents(folder / "work/scans")
    result = restore("work/scans", "masks", "work", overwrite=True)
    assert len(result.outputs) == 1 and len(result.failed) == 2
    assert contents(folder / "work/scans") == before


def test_a_record_of_version_0_1_still_claims_its_files(folder):
    outputs = {}
    for key, name in zip(["result", "mask", "fill", "sheet"], [*PICTURES[:2], *PICTURES[3:]], strict=True):
        data = save(folder / name, 255 - PAINTING).read_bytes()
        outputs[key] = {"file": name, "sha256": hashlib.sha256(data).hexdigest()}
    (folder / "new.json").write_text(json.dumps({"outputs": outputs}))
    cli(*COMMAND)
    assert np.array_equal(read_image("new.tif")[~MASK], PAINTING[~MASK])


@pytest.mark.parametrize("renames", range(6))
def test_a_rerun_killed_at_any_rename_leaves_no_false_record_and_can_be_finished(folder, monkeypatch, renames):
    restore("scan.png", "mask.png", "new.tif")
    names = set(os.listdir())
    replace = os.replace
    done = []

    def dying_replace(source, target):
        if str(target) in [*PICTURES, "new.json"]:
            if len(done) == renames:
                raise KeyboardInterrupt
            done.append(target)
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", dying_replace)
        restore("scan.png", "mask.png", "new.tif", dilate=2)
    assert not (folder / "new.json").exists() or record_is_true(folder)
    restore("scan.png", "mask.png", "new.tif", dilate=2)
    assert record_is_true(folder) and set(os.listdir()) == names
