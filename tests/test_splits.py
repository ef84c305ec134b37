import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from helpers import DATA, cli, manifest_of, needs_data, paint_folder, save, splits_of

import muraldata
from muraldata import build_lines, paint
from muraldata.dataset.sources.duplicates import find_groups
from muraldata.dataset.sources.fingerprints import fingerprint_of
from muraldata.dataset.sources.split import deal
from muraldata.dataset.sources.split_file import read_split_file


def groups_of(images, jobs=2):
    """For each picture, the first of its group."""
    prints = [fingerprint_of(np.ascontiguousarray(image)) for image in images]
    first_of = {index: group[0] for group in find_groups(prints.__getitem__, len(images), jobs) for index in group}
    return [first_of[index] for index in range(len(images))]


def test_copies_and_overlapping_crops_are_grouped_and_other_paintings_are_not():
    wall = paint(50, 640, 640)[0]
    first = wall[:420, :420]
    recompressed = cv2.imdecode(cv2.imencode(".jpg", first, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1)
    smaller = cv2.resize(first, (230, 230), interpolation=cv2.INTER_AREA)
    copies = [first, recompressed, smaller, first[:, ::-1], np.rot90(first), wall[130:550, 150:570]]
    others = [paint(seed, 420, 420)[0] for seed in range(6)] + [np.full((99, 99, 3), 200, np.uint8)]
    assert groups_of(copies + others) == groups_of(copies + others, 1) == [0] * 6 + list(range(6, 13))


@needs_data
def test_real_overlapping_crops_form_their_four_paintings():
    paths = sorted((DATA / "murals/overlapping-crops").rglob("*.*"))
    assert sorted(Counter(groups_of(list(map(muraldata.read_image, paths)))).values()) == [5, 5, 5, 5]


@needs_data
def test_real_close_ups_are_grouped_with_the_wide_view_that_holds_them():
    names = ("220-5-1", "8", "B-1", "B-3", "B-right")
    images = [muraldata.read_image(next(DATA.glob(f"murals/cave220/{name}.*"))) for name in names]
    assert groups_of(images) == [0] * 5


def test_1714_sources_are_split_as_in_the_paper():
    dealt = deal([[str(k)] for k in range(1714)], Counter(), 1714)
    assert Counter(split for _, split in dealt) == {"train": 1564, "val": 100, "test": 50}


@pytest.mark.parametrize("seed", range(30))
def test_three_groups_of_any_sizes_fill_every_split(seed):
    rng = np.random.default_rng(seed)
    groups = [["x"] * size for size in rng.integers(1, 30, rng.integers(3, 9))]
    dealt = deal(groups, Counter(), sum(map(len, groups)))
    assert len(dealt) == len(groups) and {split for _, split in dealt} == {"train", "val", "test"}


def test_new_photographs_move_no_old_one_and_a_copy_follows_its_original(raw, dataset, tmp_path):
    before, more = splits_of(dataset), shutil.copytree(raw, tmp_path / "raw")
    held_out = next(name for name, split in before.items() if split == "test")
    save(more / "copy.jpg", muraldata.read_image(raw / f"{held_out}.png")[:, ::-1])
    build_lines(paint_folder(more, range(20, 26)), dataset)
    after = splits_of(dataset)
    assert before.items() <= after.items() and after["copy"] == "test"


def test_a_photograph_that_joins_two_splits_leaves_the_test_set_clean(tmp_path):
    wall, raw = paint(51, 300, 700)[0], tmp_path / "raw"
    save(raw / "left.png", wall[:, :330])
    save(raw / "right.png", wall[:, 370:])
    (tmp_path / "split.csv").write_text("left,train\nright,test\n")
    build_lines(raw, tmp_path / "out", split=tmp_path / "split.csv")
    save(raw / "middle.png", wall[:, 100:600])
    assert "belong together" in cli("build-lines", raw, tmp_path / "out")
    assert set(splits_of(tmp_path / "out").values()) == {"train"}


def test_another_seed_splits_afresh_and_then_holds(raw, dataset):
    first = splits_of(dataset)
    assert "split afresh" in cli("build-lines", raw, dataset, "--seed", 1)
    second = splits_of(dataset)
    assert second != first and Counter(second.values()) == Counter(first.values())
    build_lines(raw, dataset)
    assert splits_of(dataset) == second


def test_folders_can_be_the_groups(tmp_path):
    for cave in range(3):
        paint_folder(tmp_path / f"raw/cave{cave}", [2 * cave, 2 * cave + 1], 64)
    build_lines(tmp_path / "raw", tmp_path / "out", group_by="folder")
    assert len({(name[:5], split) for name, split in splits_of(tmp_path / "out").items()}) == 3
    assert len({source["group"] for source in manifest_of(tmp_path / "out")["sources"].values()}) == 3


@pytest.mark.parametrize(
    "text", ["p01,test\np02,val\n", "\ufeffFile;Split\r\np01.png; Test\r\n\r\nP02;validation;\r\n"]
)
def test_a_split_file_is_followed_as_spreadsheets_save_it(raw, dataset, tmp_path, text):
    (tmp_path / "split.csv").write_bytes(text.encode())
    build_lines(raw, dataset, split=tmp_path / "split.csv")
    assert {n: s for n, s in splits_of(dataset).items() if s != "train"} == {"p01": "test", "p02": "val"}


@pytest.mark.parametrize("text", ["p01,test\np77,val", "p01,test\np02,tset", "p01,test\np01,val"])
def test_a_slip_in_a_split_file_is_named_by_line(raw, dataset, tmp_path, text):
    (tmp_path / "split.csv").write_text(text)
    assert "line 2" in cli("build-lines", raw, dataset, "--split", tmp_path / "split.csv", status=1)


FILES = ["set/a.png", "b.png", "1.png", "2.png", "north, left.png"]


@pytest.mark.parametrize(
    "text",
    [
        "set,val\nb,test\n",
        "Split;File\nval;set\ntest;b\n",
        ",name,split,remark\n0,set,val,\n1,b,test,train\n",
        "Cave 220, our split\n\nfile,split\nset,val\nb,test\n",
        "Our split;;\nset;val;\nb;test;\n",
        "sep=;\nfile;split\nset;val\nb;test\n",
        "id,picture,split\n1,set,val\n2,b,test\n",
        "id,wall,split\n2,set,val\n1,b,test\n",
        "1,set,val\n2,b,test\n",
        "image,partition\nset,val\nb,test\n",
        "file;split;remark\nset;val;red, green, blue, gold, white\nb;test;a, b, c, d\n",
    ],
)
def test_a_split_files_columns_are_found(tmp_path, text):
    (tmp_path / "split.csv").write_text(text)
    assert read_split_file(tmp_path / "split.csv", FILES).splits == {"set/a.png": "val", "b.png": "test"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("north, left;test\n", {"north, left.png": "test"}),
        ("id,split\n1,val\n2,test", {"1.png": "val", "2.png": "test"}),
    ],
)
def test_a_name_in_a_split_file_may_hold_a_comma_or_be_a_number(tmp_path, text, expected):
    (tmp_path / "split.csv").write_text(text)
    assert read_split_file(tmp_path / "split.csv", FILES).splits == expected


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("b,tset\nset,val", 1),
        ("set,tset\nb,val", 1),
        ("id,file,split\n1,bb,test\n2,set,val", 2),
        ("id,file,split\n1,x,test\n2,y,val", 2),
    ],
)
def test_a_slip_is_taken_neither_for_a_title_nor_as_a_reason_to_use_row_numbers(tmp_path, text, line):
    (tmp_path / "split.csv").write_text(text)
    with pytest.raises(muraldata.MuralError, match=f"line {line}"):
        read_split_file(tmp_path / "split.csv", FILES)


def test_a_split_file_without_validation_gets_it_from_training_and_keeps_it(tmp_path):
    raw, out, split = (
        paint_folder(tmp_path / "raw/train", range(4), 64).parent,
        tmp_path / "out",
        tmp_path / "split.csv",
    )
    paint_folder(raw / "test", [4, 5], 64)
    split.write_text("train,train\ntest,test\n")
    assert build_lines(raw, out, split=split, jobs=1).splits == {"train": 3, "val": 1, "test": 2}
    before = splits_of(out)
    assert before["test/p04"] == before["test/p05"] == "test"
    paint_folder(raw / "train", [6, 7, 9], 64)
    for options in ({}, {"split": split}):
        build_lines(raw, out, jobs=1, **options)
        assert before.items() <= splits_of(out).items()
    assert muraldata.augment(out, target=5, size=32, jobs=1).samples["val"] == 4


@pytest.mark.parametrize(("total", "held_out"), [(8, 1), (43, 4), (300, 30), (700, 50)])
def test_a_small_collection_holds_out_a_tenth_for_each_until_that_is_fifty(total, held_out):
    dealt = deal([[str(k)] for k in range(total)], Counter(), total)
    assert Counter(split for _, split in dealt) == {"train": total - 2 * held_out, "val": held_out, "test": held_out}


def test_shares_set_the_split_and_then_hold(raw, dataset):
    assert "split afresh" in cli("build-lines", raw, dataset, "--shares", "50,12.5,37.5", "--jobs", 1)
    chosen = splits_of(dataset)
    assert Counter(chosen.values()) == {"train": 4, "val": 1, "test": 3}
    assert "afresh" not in cli("build-lines", raw, dataset)
    muraldata.build_lines(raw, dataset, shares=(4, 1, 3))
    assert splits_of(dataset) == chosen


@pytest.mark.parametrize("shares", ["80,20", "80,20,0", "a,b,c", "90,-5,15", "nan,1,1"])
def test_bad_shares_are_refused(raw, tmp_path, shares):
    assert "three numbers above 0" in cli("build-lines", raw, tmp_path / "out", "--shares", shares, status=2)
