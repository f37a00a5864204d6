"""Images as people really have them give what clean ones give, or a message that names the cause."""

import os
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from oodcast.datasets import Shape, load, loading
from oodcast.datasets.arrays import from_dataset
from oodcast.datasets.stream import Stream
from oodcast.harness.cli import main
from tests.helpers import write_folders

PIXELS = np.random.default_rng(0).integers(256, size=(6, 10, 14), dtype=np.uint8)
LABELS = ["café", "café", "dog", "dog", "sea lion", "sea lion"]
SHAPE = Shape(8)


@pytest.fixture
def clean(tmp_path):
    return write_folders(tmp_path / "my photos é", PIXELS, LABELS)


def read(reference):
    (found,) = load(str(reference), shape=SHAPE)
    return found


def test_pixels_and_labels_are_those_of_pillow(clean):
    found = read(clean)
    expected = np.stack([Image.fromarray(pixels).resize((8, 8), Image.Resampling.BILINEAR) for pixels in PIXELS])
    distances = np.abs(found.images[:, 0].int().numpy()[:, None] - expected).max((2, 3))
    assert distances.min(1).max() <= 1
    assert [found.classes[label] for label in found.labels] == [LABELS[row] for row in distances.argmin(1)]
    assert (found.name, found.classes) == ("my photos é", ("café", "dog", "sea lion"))


def test_hidden_files_letter_case_and_nesting_change_nothing(clean):
    before = read(clean)
    for litter in (
        ".DS_Store",
        "Thumbs.db",
        "notes.txt",
        "dog/._2.png",
        ".ipynb_checkpoints/1.png",
        "__MACOSX/dog/2.png",
        "dog/@eaDir/2.png",
    ):
        (clean / litter).parent.mkdir(parents=True, exist_ok=True)
        (clean / litter).write_bytes(b"litter")
    (clean / "empty").mkdir()
    (clean / "dog" / "more").mkdir()
    (clean / "dog" / "2.png").rename(clean / "dog" / "more" / "ZZ.PNG")
    (clean / "café").rename(clean / unicodedata.normalize("NFD", "café "))
    assert read(f"{clean}/").fingerprint == before.fingerprint
    (clean / "dog").rename(clean / "Dog")
    assert read(clean).with_classes(before.classes).fingerprint == before.fingerprint


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return image.transpose(Image.Transpose.ROTATE_90), "png", {"exif": exif}


@pytest.mark.parametrize(
    "change",
    [
        *(
            lambda image, mode=mode: (image.convert(mode), "tif", {})
            for mode in ("RGB", "RGBA", "LA", "P", "CMYK", "I", "F")
        ),
        *(
            lambda image, kind=kind: (Image.fromarray(np.array(image).astype(np.uint16) * 257), kind, {})
            for kind in ("png", "tif", "pgm")
        ),
        lambda image: (Image.fromarray(np.array(image) / np.float32(255)), "tif", {}),
        lambda image: (image, "webp", {"lossless": True}),
        lambda image: (image, "gif", {}),
        lambda image: (image, "bmp", {}),
        turned,
    ],
)
def test_every_mode_depth_and_orientation_gives_the_same_pixels(clean, change):
    before = read(clean).fingerprint
    image, suffix, options = change(Image.fromarray(PIXELS[2]))
    (clean / "dog" / "2.png").unlink()
    image.save(clean / "dog" / f"2.{suffix}", **options)
    assert read(clean).fingerprint == before


def test_transparency_shows_white_and_sizes_may_differ(tmp_path):
    Image.new("RGBA", (3, 50), (9, 9, 9, 0)).save(tmp_path / "a.png")
    Image.new("1", (40, 7), 1).save(tmp_path / "b.png")
    found = read(tmp_path)
    assert (found.classes, found.images.shape, found.images.unique().tolist()) == ((), (2, 3, 8, 8), [255])


def test_zips_arrays_and_datasets_give_the_same_set(clean, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", clean.parent, clean.name)
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("../../escaped/x.png", b"")
    np.savez(tmp_path / "names.npz", images=PIXELS, labels=LABELS)
    np.savez(tmp_path / "floats.npz", images=PIXELS[:, None] / 255, labels=[0, 0, 1, 1, 2, 2], classes=LABELS[::2])
    found = [
        read(each) for each in (archive, f"{archive}/{clean.name}", tmp_path / "names.npz", tmp_path / "floats.npz")
    ]
    for convert in (Image.fromarray, lambda pixels: torch.tensor(pixels)[None] / 255):
        found.append(from_dataset(list(zip(map(convert, PIXELS), LABELS, strict=True)), SHAPE).shuffled())
    assert {each.fingerprint for each in found} == {read(clean).fingerprint}
    assert not list(tmp_path.parent.parent.glob("**/escaped"))


@pytest.mark.parametrize(
    ("encoding", "separator", "ending", "header"),
    [
        ("utf-8", ",", "\n", ["path", "label"]),
        ("utf-8-sig", ",", "\r\n", ["Path", " Label "]),
        ("cp1252", ";", "\r\n", ["filename", "class"]),
        ("utf-16", "\t", "\r\n", ["file", "label"]),
        ("utf-8", ",", "\r", ['"path"', '"label"', "", ""]),
    ],
)
def test_a_csv_as_spreadsheets_save_it(clean, encoding, separator, ending, header):
    rows = [[f'"{label}\\{index}.png"', label] for index, label in enumerate(LABELS)]
    lines = [separator.join(row) for row in (header, *rows[::-1], ["", ""], [])]
    (clean / "list.csv").write_bytes(ending.join(lines).encode(encoding))
    assert read(clean / "list.csv").fingerprint == read(clean).fingerprint


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("dog/2.png,dog\n", "needs a header"),
        ("path,species\ndog/2.png,dog\n", "species"),
        ("path,label,class\n", "two columns"),
        ("path,label\ndog/2.png,dog\ndog/9.png,dog\n", "line 3: .*9.png does not exist"),
        ("path,label\ndog/2.png,dog\ndog/3.png,\n", "line 3: the label is empty"),
        ("path,label\ndog/2.png,big,dog\n", "line 2: there are more cells"),
        ("", "lists no images"),
    ],
)
def test_a_bad_csv_names_its_fault(clean, text, named):
    (clean / "list.csv").write_text(text)
    with pytest.raises(ValueError, match=named):
        read(clean / "list.csv")


def test_every_damaged_image_is_named(clean):
    Image.fromarray(np.tile(PIXELS[0], (20, 20))).save(cut := clean / "dog" / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:2000])
    (clean / "dog" / "empty.png").touch()
    (clean / "dog" / "gone.png").symlink_to("nowhere")
    with pytest.raises((ValueError, OSError), match=r"gone\.png"):
        read(clean)
    (clean / "dog" / "gone.png").unlink()
    with pytest.raises(ValueError, match=r"cut\.jpg: image file is truncated.*\n.*empty\.png: it is not an image"):
        read(clean)


def test_ambiguous_trees_are_refused(clean):
    shutil.copy(clean / "dog" / "2.png", clean / "stray.png")
    with pytest.raises(ValueError, match=r"stray\.png is in no class folder"):
        read(clean)
    assert (len(read(f"unlabelled:{clean}")), read(f"unlabelled:{clean}").classes) == (7, ())
    (clean / "dog" / "loop").symlink_to(clean)
    with pytest.raises(ValueError, match="link to a folder above"):
        read(clean)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_arrays_are_never_unpickled_and_normalised_ones_are_refused(tmp_path):
    np.savez(tmp_path / "trap.npz", images=np.array([Trap(tmp_path / "sprung")]))
    np.savez(tmp_path / "normalised.npz", images=PIXELS / 128 - 1)
    for name, cause in (("trap", "pickle"), ("normalised", "not normalised")):
        with pytest.raises(ValueError, match=f"{name}.npz.*{cause}"):
            read(tmp_path / f"{name}.npz")
    assert not (tmp_path / "sprung").exists()


def test_domains_are_told_from_classes_with_a_folder_of_images(tmp_path):
    for domain in ("day", "night"):
        write_folders(tmp_path / "domains" / domain, PIXELS, LABELS)
    write_folders(tmp_path / "classes", PIXELS, [f"{label}/images" for label in LABELS])
    assert [each.name for each in load(str(tmp_path / "domains"))] == ["day", "night"]
    assert read(tmp_path / "classes").fingerprint == read(tmp_path / "domains" / "day").fingerprint


def test_a_stream_gives_the_same_images_and_notices_a_changed_file(clean, monkeypatch):
    held, rows = read(clean), torch.tensor([4, 0, 0])
    monkeypatch.setattr(loading, "MEMORY_BYTES", 0)
    streamed = read(clean)
    assert (type(streamed.images), streamed.fingerprint) == (Stream, held.fingerprint)
    streamed.images.prefetch(rows)
    assert torch.equal(Stream.from_dict(streamed.images.to_dict())[1:3], held.images[1:3])
    assert torch.equal(streamed.images[rows], held.images[rows])
    shutil.copy(clean / "dog" / "2.png", clean / "dog" / "3.png")
    with pytest.raises(ValueError, match=r"3\.png: it has changed"):
        streamed.images[:]


def test_files_are_decoded_again_only_when_one_changes(clean):
    kept = {}

    def memo(key, make):
        return kept[key] if key in kept else kept.setdefault(key, make())

    first, second = (load(str(clean), memo=memo)[0].fingerprint for _ in range(2))
    assert (first, len(kept)) == (second, 1)
    Image.fromarray(PIXELS[0]).save(clean / "dog" / "2.png")
    assert load(str(clean), memo=memo)[0].fingerprint != first


def test_check_prints_classes_counts_and_problems(clean, capsys):
    shutil.copy(clean / "dog" / "2.png", clean / "café" / "copy.png")
    assert main(["data", "check", str(clean)]) == 0
    printed = capsys.readouterr().out
    assert [each in printed for each in ("7 images, 3 classes", "3  café", "1 of them stand in two classes")] == [
        True
    ] * 3
    assert main(["data", "check", str(Path(clean) / "nothing")]) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_that_does_not_flag_its_encoding_keeps_its_names(clean, tmp_path, encoding):
    """macOS writes the first kind, and Windows the second."""
    stored = "café".encode(encoding)
    with zipfile.ZipFile(archive := tmp_path / "packed.zip", "w") as packed:
        for file in clean.glob("*/*"):
            packed.write(file, str(file.relative_to(clean)).replace("café", "#" * len(stored)))
    archive.write_bytes(archive.read_bytes().replace(b"#" * len(stored) + b"/", stored + b"/"))
    assert read(archive).fingerprint == read(clean).fingerprint
