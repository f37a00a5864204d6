import gzip
import shutil

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from oodcast.datasets import ImageSet, catalog, load
from oodcast.datasets.augment import augment, resized_crop
from oodcast.datasets.corruptions import corrupt
from oodcast.datasets.meta import MetaSets
from oodcast.datasets.published import COMMON_CORRUPTIONS


def random_set(count=60, classes=3, seed=0, side=8):
    images = torch.randint(
        256, (count, 3, side, side), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed)
    )
    return ImageSet(
        name="random",
        images=images,
        labels=(torch.arange(count) % classes).sort().values,
        classes=tuple("abcde"[:classes]),
    )


@given(shift=st.integers(0, 7), hflip=st.booleans(), vflip=st.booleans(), seed=st.integers(0, 100))
def test_augmentation_is_a_reflected_crop_and_flips(shift, hflip, vflip, seed):
    images, draws = random_set(5, seed=seed).images, torch.rand(5, 4, generator=torch.Generator().manual_seed(seed))
    for image, draw, found in zip(
        images, draws, augment(images, draws, shift=shift, hflip=hflip, vflip=vflip), strict=True
    ):
        top, left = (draw[:2] * (2 * shift + 1)).long()
        expected = np.pad(image.numpy(), [(0, 0), (shift, shift), (shift, shift)], "reflect")[
            :, top : top + 8, left : left + 8
        ]
        flips = [axis for axis, on in ((1, vflip and draw[2] < 0.5), (2, hflip and draw[3] < 0.5)) if on]
        assert np.array_equal(found, np.flip(expected, flips))


@given(seed=st.integers(0, 1000))
def test_row_order_follows_from_the_pixels_alone(seed):
    original, rng = random_set(), np.random.default_rng(seed)
    moved = original.take(rng.permutation(60))
    relabelled = ImageSet(
        name="", images=moved.images, labels=torch.from_numpy(rng.integers(3, size=60)), classes=original.classes
    )
    assert moved.shuffled().fingerprint == original.shuffled().fingerprint != relabelled.shuffled().fingerprint
    assert torch.equal(relabelled.shuffled().images, original.shuffled().images)
    assert set(original.shuffled().labels[:20].tolist()) == {0, 1, 2}


@given(count=st.integers(3, 90), share=st.floats(0, 0.99), seed=st.integers(0, 100))
def test_a_split_is_stratified_and_disjoint(count, share, seed):
    whole = random_set(count)
    rest, held = whole.split(share, seed)
    assert sorted([*rest.digests, *held.digests]) == sorted(whole.digests)
    assert rest.labels.bincount(minlength=3).min() >= 1
    assert (held.labels.bincount(minlength=3) - share * whole.labels.bincount()).abs().max() <= 1


def test_classes_are_matched_by_name():
    assert random_set(3).with_classes(["c", "x", "a", "b"]).labels.tolist() == [2, 3, 0]
    with pytest.raises(ValueError, match="'b'"):
        random_set().with_classes(["a", "c"])


def test_channel_statistics():
    images = random_set().images
    std, mean = torch.std_mean(images.double() / 255, (0, 2, 3), correction=0)
    assert np.allclose(random_set().channel_statistics(), [mean, std])


def test_a_resized_crop_equals_torchvisions():
    images = random_set(2, side=32).images
    found = resized_crop(images, torch.tensor([[0.0, 0.5, 0.0, 1.0], [1.0, 0.5, 0.3, 0.9]]), least_area=0.25)
    expected = torchvision.transforms.functional.resized_crop(images[0].float(), 16, 0, 16, 16, [32, 32])
    assert torch.allclose(found[0, :, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=0.01)
    assert torch.allclose(found[1], images[1].float(), atol=0.01)


@pytest.mark.parametrize(("kind", "channels"), [("pool", 3), ("pool", 13), ("photos", 3), ("photos", 1)])
def test_meta_sets_are_seeded_and_differ(kind, channels):
    sets, base = MetaSets(kind=kind, count=60, size=20, seed=0), torch.randint(256, (60, channels, 32, 32)).byte()
    made = [sets.images(index, base) for index in range(30)]
    assert {(images.shape, images.dtype) for images in made} == {((20, channels, 32, 32), torch.uint8)}
    assert len({images.numpy().tobytes() for images in made}) == 30
    assert torch.equal(sets.images(7, base), made[7])


def test_a_photo_is_inverted_under_the_strokes_and_rows_follow_their_images():
    sets, lit = MetaSets(kind="photos", count=40, size=30, seed=1), (torch.arange(40) % 2).view(-1, 1, 1, 1)
    blank = torch.zeros(40, 3, 8, 8, dtype=torch.uint8)
    background = sets.images(0, blank)
    expected = torch.where(lit[sets.rows(0)].bool(), 255 - background, background)
    assert torch.equal(sets.images(0, blank + 200 * lit.byte()), expected)


@pytest.mark.parametrize("kind", ["noise", "blur", "rotation", *COMMON_CORRUPTIONS])
def test_corruptions_are_seeded_labelled_as_generated_and_grow_with_severity(kind):
    (digits,) = load("optical_digits:test")
    clean = digits.take(np.arange(6))
    mild, again, strong = (corrupt(clean, kind, severity) for severity in (1, 1, 5))
    assert (mild.name, mild.synthetic, mild.fingerprint) == (f"generated_{kind}_1", True, again.fingerprint)
    assert 0 < (mild.images - clean.images.float()).abs().mean() < (strong.images - clean.images.float()).abs().mean()


def test_digit_readers_agree_with_torchvision(data_root, tmp_path):
    (raw := tmp_path / "MNIST" / "raw").mkdir(parents=True)
    for file in (data_root / "MNIST" / "raw").glob("*.gz"):
        (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    shutil.copy(data_root / "usps" / "usps.t.bz2", tmp_path)
    mnist, usps = torchvision.datasets.MNIST(tmp_path, train=False), torchvision.datasets.USPS(tmp_path, train=False)
    semeion = torchvision.datasets.SEMEION(data_root / "semeion", download=False)
    for name, images, labels in [
        ("mnist", mnist.data, mnist.targets),
        ("usps", usps.data, usps.targets),
        ("semeion", semeion.data, semeion.labels),
    ]:
        (found,) = (part.describe(part.read()) for part in catalog.find(f"{name}:test", data_root))
        assert np.abs(found.images[:, 0].int().numpy() - np.asarray(images)).max() <= 1  # torchvision truncates
        assert np.array_equal(found.labels, labels)
        assert not found.partial
