"""Each published set's reader on its official layout, with a few made-up images in it."""

import hashlib
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
import torchvision
from PIL import Image

from oodcast.datasets import Shape, load, readers
from oodcast.datasets.catalog import find
from oodcast.harness.cli import main
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import built_in, checked, compose_sweep
from oodcast.harness.plan.search import search_points


def put(root, **shades):
    """Flat grey images. A test knows each by its shade."""
    for name, shade in shades.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), shade).save(root / name, "PNG")


def seen(reference, root, shape=Shape(4)):  # noqa: B008
    """The class of each shade."""
    (found,) = load(reference, root, shape)
    assert found.partial
    return {int(image[0, 0, 0]): found.classes[label] for image, label in zip(found.images, found.labels, strict=True)}


def flat(*shades, side=32):
    return np.array(shades, np.uint8).reshape(-1, 1, 1, 1).repeat(side, 1).repeat(side, 2).repeat(3, 3)


def test_cifar_pickles_are_read_only_with_the_official_checksums(tmp_path, monkeypatch):
    def batch(folder, name, **content):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_bytes(data := pickle.dumps(content))
        return hashlib.md5(data).hexdigest()

    pixels = flat(*range(60)).reshape(60, -1)
    for kind, folder, key in [
        ("CIFAR10", "cifar-10-batches-py", "labels"),
        ("CIFAR10", "ciFAIR-10", "labels"),
        ("CIFAR100", "cifar-100-python", "fine_labels"),
    ]:
        train, test = (
            batch(folder, "train", data=pixels, **{key: [1] * 59 + [3]}),
            batch(folder, "test_batch", data=pixels[7:8], **{key: [len(folder) % 10]}),
        )
        reader = getattr(torchvision.datasets, kind)
        if folder == "cifar-10-batches-py":
            with pytest.raises(ValueError, match="not unpickled"):
                load("cifar10:test", tmp_path)
        monkeypatch.setattr(reader, "train_list", [["train", train]])
        monkeypatch.setattr(
            reader, "meta", {"filename": "meta", "key": "names", "md5": batch(folder, "meta", names=[])}
        )
        monkeypatch.setattr(
            *((readers, "CIFAIR_TEST_MD5", test) if "FAIR" in folder else (reader, "test_list", [["test_batch", test]]))
        )
    assert seen("cifar10:test", tmp_path) == seen("cifair10:test", tmp_path) == {7: "truck"}
    assert seen("cifar100:test", tmp_path) == {7: "6"}
    assert seen("cifair10:train", tmp_path) == dict.fromkeys(range(50), "automobile") | {59: "cat"}


def test_arrays_of_the_cifar_shifts_and_the_digits(tmp_path):
    for folder in ("CIFAR-10-C", "CIFAR-100-C", "cifar10.1", "synth", "svhn"):
        (tmp_path / folder).mkdir()
    for folder in ("CIFAR-10-C", "CIFAR-100-C"):
        np.save(tmp_path / folder / "fog.npy", flat(*range(10)))
        np.save(tmp_path / folder / "labels.npy", np.array([3, 8] * 5, np.uint8))
    np.save(tmp_path / "cifar10.1" / "cifar10.1_v6_data.npy", flat(5))
    np.save(tmp_path / "cifar10.1" / "cifar10.1_v6_labels.npy", [2])
    for file in ("synth/synth_test_32x32.mat", "svhn/test_32x32.mat"):
        scipy.io.savemat(tmp_path / file, {"X": np.moveaxis(flat(1, 2), 0, -1), "y": [[10], [4]]})
    assert seen("cifar10_c:fog_3", tmp_path) == {4: "cat", 5: "ship"}
    assert seen("cifar100_c:fog_5", tmp_path) == {8: "3", 9: "8"}
    assert [(each.name, each.synthetic) for each in load("cifar10_c:fog_*", tmp_path)][:2] == [
        ("fog_1", True),
        ("fog_2", True),
    ]
    assert seen("cifar10_1:test", tmp_path) == {5: "bird"}
    assert seen("synth:test", tmp_path) == seen("svhn:test", tmp_path) == {1: "0", 2: "4"}


def test_stl10_equals_torchvisions_reading_without_the_monkeys(tmp_path):
    (folder := tmp_path / "stl10_binary").mkdir()
    np.random.default_rng(0).integers(256, size=3 * 3 * 96 * 96, dtype=np.uint8).tofile(folder / "test_X.bin")
    np.array([3, 8, 2], np.uint8).tofile(folder / "test_y.bin")
    theirs = torchvision.datasets.STL10.__new__(torchvision.datasets.STL10)
    theirs.root = tmp_path
    ours = find("stl10:test", tmp_path)[0].read()
    assert np.array_equal(ours.images, theirs._STL10__loadfile("test_X.bin")[0][[0, 2]])
    assert [ours.classes[label] for label in ours.labels] == ["automobile", "bird"]


def test_the_imagenet_family(tmp_path):
    tench, goldfish = "n01440764", "n01443537"
    put(tmp_path, **{f"imagenet/val/{tench}/a.JPEG": 1, f"imagenet/train/{goldfish}/a.JPEG": 2})
    for variant in ("matched-frequency", "threshold0.7", "top-images"):
        put(tmp_path / f"imagenetv2-{variant}-format-val", **{"1/a.jpeg": 3, "10/a.jpeg": 4})
    for folder in ("imagenet-r", "imagenet-a", "Tiny-ImageNet-C/snow/2"):
        put(tmp_path / folder, **{f"{goldfish}/a.jpg": 5, f"{tench}/a.jpg": 6})
    put(tmp_path / "tiny-imagenet-200", **{f"train/{goldfish}/images/a.JPEG": 7, "val/images/val_0.JPEG": 8})
    (tmp_path / "tiny-imagenet-200/wnids.txt").write_text(f"{goldfish}\n")
    (tmp_path / "tiny-imagenet-200/val/val_annotations.txt").write_text(f"val_0.JPEG\t{goldfish}\t0\t32\t44\t62\n")
    assert seen("imagenet:test", tmp_path) | seen("imagenet:train", tmp_path) == {1: tench, 2: goldfish}
    assert [each.classes for each in load("imagenet_v2:all", tmp_path)] == [(goldfish, "n01530575")] * 3
    assert seen("tiny_imagenet:train", tmp_path) | seen("tiny_imagenet:test", tmp_path) == {7: goldfish, 8: goldfish}
    assert seen("tiny_imagenet_c:snow_2", tmp_path) == {5: goldfish, 6: tench}
    assert seen("tiny_imagenet_v2:test", tmp_path) == {3: goldfish}
    assert seen("tiny_imagenet_r:test", tmp_path) == {5: goldfish}


def test_the_robust_minisets_count_classes_in_sorted_order(tmp_path):
    for folder in ("tiny-imagenet-200", "robust_minisets"):
        (tmp_path / folder).mkdir()
    (tmp_path / "tiny-imagenet-200/wnids.txt").write_text("n03\nn01\nn02\n")
    for name in ("a", "r", "v2"):
        file = tmp_path / f"robust_minisets/tiny-imagenet-{name}.npz"
        np.savez(file, test_images=flat(5, 6), test_labels=np.array([[2], [0]]))
        assert seen(f"tiny_imagenet_{name}:test", tmp_path) == {5: "n03", 6: "n01"}
        assert not load(f"tiny_imagenet_{name}:test", tmp_path)[0].declares_classes


def test_each_repeat_of_the_small_data_benchmark_has_its_own_split(tmp_path):
    (lists := tmp_path / "gem/datasets/isic2018").mkdir(parents=True)
    for split in range(3):
        for part, start in (("trainval", 20 * split), ("test", 20 * split + 10)):
            shades = {f"{shade}.jpg": shade for shade in range(start, start + 10)}
            put(tmp_path / "isic2018/ISIC2018_Task3_Training_Input", **shades)
            (lists / f"{part}{split}.txt").write_text("".join(f"{shade} {shade % 2}\n" for shade in shades.values()))
    small = [f"data.root={tmp_path}", "data.size=8", "search.samples=1", "search.variants={lenet: {model: mlp}}"]
    plan, loader = make_plan("test", compose_sweep("vp_hps2_isic2018", small))
    assert {trial.seed for trial in plan.trials} == {0, 1, 2}
    for trial in plan.trials:
        train, target = (
            loader.sets[info.fingerprint] for info in (plan.suite(trial).train, *plan.suite(trial).targets)
        )
        assert set(train.images[:].flatten().div(10, rounding_mode="floor").tolist()) == {2 * trial.seed}
        assert set(target.images[:].flatten().div(10, rounding_mode="floor").tolist()) == {2 * trial.seed + 1}


def test_wilds(tmp_path):
    centres = [(0, 0), (3, 1), (1, 0), (2, 1)]
    rows = [
        {
            "patient": "004",
            "node": 4,
            "x_coord": x,
            "y_coord": 9,
            "tumor": x % 2,
            "slide": 0,
            "center": centre,
            "split": split,
        }
        for x, (centre, split) in enumerate(centres)
    ]
    put(
        tmp_path / "camelyon17_v1.0/patches/patient_004_node_4",
        **{f"patch_patient_004_node_4_x_{x}_y_9.png": x for x in range(4)},
    )
    pd.DataFrame(rows).to_csv(tmp_path / "camelyon17_v1.0/metadata.csv")
    assert [seen(f"camelyon17:{split}", tmp_path) for split in ("train", "id_val", "val", "test")] == [
        {0: "0"},
        {1: "1"},
        {2: "0"},
        {3: "1"},
    ]

    put(tmp_path / "iwildcam_v2.0/train", **{"a.jpg": 1, "b.jpg": 2})
    pd.DataFrame({"split": ["train", "test"], "filename": ["a.jpg", "b.jpg"], "y": [10, 2]}).to_csv(
        tmp_path / "iwildcam_v2.0/metadata.csv"
    )
    assert (seen("iwildcam:test", tmp_path), load("iwildcam:train", tmp_path)[0].classes) == ({2: "2"}, ("2", "10"))

    splits, years = ["seq", "train", "train", "val", "val", "test", "test"], [2010, 2012, 2013, 2012, 2015, 2015, 2016]
    put(tmp_path / "fmow_v1.1/images", **{f"rgb_img_{row}.png": row for row in range(7)})
    times = [f"{year}-06-01T10:00:00Z" for year in years]
    pd.DataFrame({"split": splits, "category": "port", "timestamp": times}).to_csv(
        tmp_path / "fmow_v1.1/rgb_metadata.csv", index=False
    )
    assert [list(seen(f"fmow:{split}", tmp_path)) for split in ("train", "id_val", "val", "test")] == [
        [1],
        [3],
        [4],
        [6],
    ]


def test_sets_that_come_with_lists(tmp_path):
    files = {
        "mnist_m:test": ("mnist_m/mnist_m_test/00.png", {"mnist_m/mnist_m_test_labels.txt": "00.png 7"}, "7"),
        "domainnet:real": (
            "domainnet/real/axe/a.jpg",
            {"domainnet/real_train.txt": "real/axe/a.jpg 11\nreal/axe/lost.jpg 11", "domainnet/real_test.txt": ""},
            "axe",
        ),
        "pacs:photo": ("PACS/photo/dog/a.jpg", {}, "dog"),
        "eurosat:test": ("eurosat/RGB/Forest/Forest_1.jpg", {"deic/eurosat/test.txt": "Forest/Forest_1 1"}, "1"),
        "isic2018:train": (
            "isic2018/ISIC2018_Task3_Training_Input/ISIC_1.jpg",
            {"deic/isic2018/trainval.txt": "ISIC_1 4"},
            "4",
        ),
        "clamm:test": ("clamm/images/IRHT_P_1.tif", {"deic/clamm/test.txt": "IRHT_P_1 11"}, "11"),
        "cub:test": ("CUB_200_2011/images/001.Albatross/A_1.jpg", {"deic/cub/test.txt": "001.Albatross/A_1 0"}, "0"),
    }
    for reference, (image, lists, label) in files.items():
        put(tmp_path, **{image: 9})
        for name, text in lists.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        assert seen(reference, tmp_path) == {9: label}
    (bands := tmp_path / "eurosat/allBands/Forest").mkdir(parents=True)
    tifffile.imwrite(
        bands / "Forest_1.tif", np.full((64, 64, 13), 400, np.uint16), photometric="minisblack", planarconfig="contig"
    )
    assert seen("eurosat_ms:test", tmp_path, Shape(64, 13)) == {51: "1"}


@pytest.mark.parametrize(
    ("name", "suffix", "place"),
    [
        ("clamm", ".tif", "clamm/images"),
        ("cub", ".jpg", "CUB_200_2011/images"),
        ("isic2018", ".jpg", "isic2018/ISIC2018_Task3_Training_Input"),
    ],
)
def test_the_small_data_benchmarks_real_lists(data_root, tmp_path, name, suffix, place):
    shutil.copytree(data_root / "layouts" / "deic", tmp_path / "deic")
    file, label = (tmp_path / "deic" / name / "test.txt").read_text().splitlines()[-1].split()
    put(tmp_path / place, **{file + suffix: 3})
    assert seen(f"{name}:test", tmp_path) == {3: label}


def test_real_files(data_root):
    expected = {"eurosat:train": (500, 10, False), "eurosat:test": (4000, 10, True), "pacs:photo": (1670, 7, True)}
    for reference, facts in expected.items():
        (found,) = load(reference, data_root)
        assert (len(found), len(found.classes), found.partial) == facts
    train, test = (load(f"tiny_imagenet:{split}", data_root / "layouts")[0] for split in ("train", "test"))
    assert (len(train), len(test.with_classes(train.classes)), len(train.classes)) == (50, 20, 5)


def test_list_says_what_is_missing_and_where_to_get_it(tmp_path, capsys):
    put(tmp_path, **{"PACS/photo/dog/a.jpg": 0})
    assert main(["data", "list", "--root", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert [each in printed for each in ("present: photo", "oodcast data prepare mnist", "wilds.stanford.edu")] == [
        True
    ] * 3
    assert main(["data", "prepare", "imagenet", "--root", str(tmp_path)]) == 2


@pytest.mark.parametrize(
    ("sweep", "data"), [(name, None) for name in built_in()] + [("vp_case_study", name) for name in built_in("data")]
)
def test_every_sweep_and_data_file_composes_and_names_real_splits(sweep, data, tmp_path):
    own = sweep in ("folders", "checkpoints") or data == "folders"
    config = compose_sweep(sweep, [f"data={data}"] * bool(data) + ["data.source=mnist:train"] * own)
    settings = checked(config)[0]
    assert search_points(config, settings.search)
    for reference in (settings.data.source, *settings.data.targets):
        if not reference.startswith(("mnist_5k", "optical")):
            with pytest.raises(ValueError, match=r"under data\.root"):
                find(reference, tmp_path)
