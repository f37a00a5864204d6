"""Splits, cameras and pixels of any depth: the same pictures give the same set, or a message with the cause."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from oodcast.datasets import Shape, load, loading
from oodcast.datasets.arrays import from_dataset
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import checked, compose_sweep
from tests.helpers import TINY, write_folders

SHAPE = Shape(8)
PICTURES = np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype=np.uint8)
PICTURES[1] //= 200  # Alone, this one would pass for values from 0 to 1.
PICTURES[2] //= 5
PICTURES[0, 0, 0], PICTURES[0, 0, 1] = 0, 255
LABELS = ["cat", "dog"] * 3


def read(reference, shape=SHAPE):
    (found,) = load(str(reference), shape=shape)
    return found


def plan(*overrides):
    return make_plan("test", compose_sweep(TINY, ["data.targets=[]", "train.batch_size=2", *overrides]))[0]


def stored(folder, form, images):
    """The arrays in class folders, or in one `.npz`."""
    if form == "npz":
        np.savez(folder / "all.npz", images=images, labels=LABELS)
        return folder / "all.npz"
    for row, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        file = folder / label / f"{row}.{form}"
        if form == "tif":
            tifffile.imwrite(file, image, photometric="rgb" if image.ndim == 3 else "minisblack", compression="lzw")
        elif form == "png":
            file.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image)))
        else:
            np.save(file, image)
    return folder


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("form", "kind", "white"),
    [
        *((form, np.uint16, white) for form in ("png", "tif") for white in (255, 1023, 4095, 16383, 65535)),
        *((form, kind, 4095) for form in ("tif", "npy", "npz") for kind in (np.int16, np.int32, np.uint32, np.float32)),
        *((form, kind, white) for form in ("tif", "npz") for kind in (np.float16, np.float64) for white in (1, 255)),
        ("npz", np.int64, 255),
    ],
)
def test_the_same_pictures_give_the_same_set_however_they_are_stored(tmp_path, colour, form, kind, white):
    pictures = PICTURES if colour else PICTURES[..., 0]
    wide = pictures * (white / 255)
    wide = (wide if np.issubdtype(kind, np.floating) else wide.round()).astype(kind)
    expected = read(write_folders(tmp_path / "plain", pictures, LABELS)).fingerprint
    (tmp_path / "wide").mkdir()
    assert read(stored(tmp_path / "wide", form, wide)).fingerprint == expected


def test_streams_and_datasets_take_the_scale_of_the_whole_set(tmp_path, monkeypatch):
    expected = read(write_folders(tmp_path / "plain", PICTURES, LABELS))
    items = [
        {"image": picture.astype(np.float32), "label": label} for picture, label in zip(PICTURES, LABELS, strict=True)
    ]
    assert from_dataset(items, SHAPE).shuffled().fingerprint == expected.fingerprint
    monkeypatch.setattr(loading, "MEMORY_BYTES", 0)
    streamed = read(stored(tmp_path / "wide", "tif", (PICTURES * (4095 / 255)).round().astype(np.uint16)))
    assert streamed.images[:].equal(expected.images)


def test_floats_may_overshoot_and_dark_16_bit_images_stay_dark(tmp_path):
    over = read(
        stored(tmp_path, "npz", np.where(PICTURES == 255, 1.04, np.where(PICTURES == 0, -0.03, PICTURES / 255)))
    )
    assert over.fingerprint == read(stored(tmp_path, "npz", PICTURES)).fingerprint
    assert read(stored(tmp_path, "npz", (PICTURES // 5).astype(np.uint16) * 257)).images.max() == 51


@pytest.mark.parametrize(("low", "high"), [(-1000, 1000), (-2.1, 2.6), (0, 16), (0, 5000), (0, 10**6)])
def test_an_unusual_range_is_refused_until_it_is_given(tmp_path, low, high):
    file = stored(tmp_path, "npz", low + PICTURES / 255 * (high - low))
    with pytest.raises(ValueError, match=f"from {low:g} to .*pixel.range".replace("+", ".")):
        read(file)
    found = read(file, Shape(8, float_range=(low, high))).fingerprint
    assert found == read(stored(tmp_path, "npz", PICTURES)).fingerprint


def test_a_darker_target_is_not_taken_for_one_of_fewer_bits(tmp_path):
    bright, dark = (stored(tmp_path / f"to {top}", "tif", PICTURES * np.uint16(top)) for top in (16, 4))
    sets = f"data.source={bright}", f"data.targets=[{dark}]"
    with pytest.raises(BadInput, match=r"up to 4095, .* up to 1023"):
        plan(*sets)
    assert plan(*sets, "data.pixel_range=[0,4095]").warnings == []
    assert "read as 12-bit" in plan(sets[0]).warnings[0]


@given(
    st.integers(3, 90),
    st.integers(3, 90),
    st.sampled_from(["center", "squash", "border"]),
    st.sampled_from([0.875, 0.95, 1, 1.15]),
)
def test_each_crop_mode_gives_timms_own_pixels(height, width, mode, crop):
    picture = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    options = {"interpolation": "bicubic", "crop_pct": crop, "crop_mode": mode, "mean": (0.2, 0.4, 0.6)}
    theirs = timm.data.create_transform(37, normalize=False, **options)(Image.fromarray(picture))
    shape = Shape(37, 3, crop, "bicubic", mode, (51, 102, 153) if mode == "border" else (0,))
    assert shape.fit(torch.from_numpy(picture).permute(2, 0, 1)[None])[0].equal(theirs)


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        (["train", "val", "test"] * 2, "holds the splits"),
        (["Training", "Validation"] * 3, "holds the splits"),
        (["seg_train/cat", "seg_train/dog", "seg_test"] * 2, "holds the splits"),
        (["cat/train", "cat/test", "dog/train", "dog/test", "cat/train", "dog/train"], "holds the splits"),
        (["cam1", "cam2"] * 3, "look like cameras"),
        (["2024-01", "2024-02"] * 3, "look like cameras or sessions"),
    ],
)
def test_folders_that_are_no_classes_are_refused(tmp_path, places, cause):
    with pytest.raises(BadInput, match=cause):
        plan(f"data.source={write_folders(tmp_path / 'all', PICTURES, places)}")


def test_classes_may_hold_cameras_or_be_named_train(tmp_path):
    cameras = [f"{label}/camera_{row % 3}" for row, label in enumerate(LABELS)]
    assert read(write_folders(tmp_path / "a", PICTURES, cameras)).classes == ("cat", "dog")
    assert read(write_folders(tmp_path / "b", PICTURES, ["bus", "train"] * 3)).classes == ("bus", "train")
    source = f"data.source={write_folders(tmp_path / 'c', PICTURES, ['cam1', 'cam2'] * 3)}"
    assert plan(source, "data.classes=[cam2,cam1]").suites[0].classes == ["cam2", "cam1"]


@pytest.mark.parametrize("column", ["split", "Usage"])
def test_a_csv_with_splits_needs_one_to_be_named(tmp_path, column):
    write_folders(tmp_path, PICTURES, LABELS)
    rows = [f"{label}/{row}.png,{label},{'train' if row < 4 else 'test'}" for row, label in enumerate(LABELS)]
    (tmp_path / "all.csv").write_text("\n".join([f"path,label,{column}", *rows]))
    with pytest.raises(ValueError, match=r"Name one: .*all.csv/test or .*all.csv/train"):
        read(tmp_path / "all.csv")
    assert [(len(found := read(tmp_path / "all.csv" / name)), found.name) for name in ("train", "test")] == [
        (4, "train"),
        (2, "test"),
    ]


@pytest.mark.parametrize("name", ["no", "010", "2024_01", "1.10", "1e3", "2024-01-05", "12:30", "Off"])
def test_a_name_stays_as_it_was_typed(tmp_path, name):
    (file := tmp_path / "sweep.yaml").write_text(
        f"data:\n  source: {name}\n  classes: [{name}, null]\n  crop: null\ntrain: {{lr: 1e-3}}\n"
        f"search:\n  grid: {{data.holdout: [{name}]}}\n  variants:\n    {name}: {{model: mlp}}\n"
    )
    config, cluster = checked(compose_sweep(str(file), [f"data.targets=[{name}]", f"cluster.account={name}"]))
    found = config.data.source, *config.data.targets, *config.search.grid["data.holdout"], *config.search.variants
    assert (*found, cluster.account) == (name,) * 5
    assert (config.data.classes, config.data.crop, config.train.lr) == ([name, "null"], None, 0.001)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_wide_tiff_is_turned_and_inverted_as_an_8_bit_one_is(tmp_path, orientation):
    for name, pixels in {"plain": PICTURES[0, ..., 0], "wide": PICTURES[0, ..., 0] * np.uint16(257)}.items():
        (tmp_path / name).mkdir()
        tifffile.imwrite(
            tmp_path / name / "a.tif", pixels, photometric="miniswhite", extratags=[(274, "H", 1, orientation)]
        )
    assert read(tmp_path / "wide").images.equal(read(tmp_path / "plain").images)


def test_masks_bytes_of_0_and_1_and_a_file_with_two_labels_are_refused(tmp_path):
    write_folders(tmp_path / "pair", PICTURES, ["images", "masks"] * 3)
    with pytest.raises(ValueError, match="the folder masks"):
        read(f"unlabelled:{tmp_path / 'pair'}")
    with pytest.raises(BadInput, match="multiply them by 255"):
        plan(f"data.source={stored(tmp_path, 'npz', PICTURES % 2)}")
    (tmp_path / "list.csv").write_text("path,label\npair/images/0.png,cat\npair/images/0.png,dog")
    with pytest.raises(ValueError, match="already has the label cat"):
        read(tmp_path / "list.csv")


def test_a_trial_that_crops_the_originals_has_an_id_of_those_files(tmp_path):
    def ids(*settings):
        plans = [plan(f"data.source={source}", "train.crop_area=0.5", *settings) for source in sources]
        return {each.trials[0].id for each in plans}, plans[0].warnings

    sources = [stored(tmp_path, "npz", PICTURES), *(stored(tmp_path / form, form, PICTURES) for form in ("png", "tif"))]
    assert len(ids()[0]) == 1
    found, warnings = ids("train.crop_original=true")
    assert len(found) == 3
    assert any("crop_original needs image files" in each for each in warnings)
