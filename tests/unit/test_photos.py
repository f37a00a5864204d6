"""Digits on photos, against a literal form of AutoEval's recipe."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import InterpolationMode, v2

from oodcast.datasets import Shape, load_sample
from oodcast.datasets.meta import MetaSets, on_photo
from oodcast.estimators.regression import Regression
from tests.helpers import digit_arrays, write_folders


def digits(count):
    pixels = torch.from_numpy(digit_arrays(0, count)[0])[:, None]
    return v2.functional.resize(pixels, [24, 24]).expand(-1, 3, -1, -1)


def test_a_digit_is_turned_twice_and_laid_on_a_patch_at_full_brightness():
    photo = torch.from_numpy(np.random.default_rng(0).integers(200, size=(3, 60, 60), dtype=np.uint8))
    ours, rng = on_photo(digits(20), photo, np.random.default_rng(1)), np.random.default_rng(1)
    turns, (tops, lefts) = rng.uniform(-15, 15, (2, 20)), rng.integers(60 - 24 + 1, size=(2, 20))
    for row, digit in enumerate(digits(20).float()):
        for degrees in turns[:, row]:
            digit = v2.functional.rotate(digit, degrees, InterpolationMode.BILINEAR)
            digit = digit / digit.max()
        patch = photo[:, tops[row] :, lefts[row] :][:, :24, :24].float()
        laid = (patch - 255 * (digit > 0.5)).abs()
        assert ((ours[row] - 255 * laid / laid.max()).abs() > 0.51).float().mean() < 0.005


def test_each_set_has_a_photo_of_its_own():
    photos = torch.zeros(3, 3, 48, 48, dtype=torch.uint8)
    for channel in range(3):
        photos[channel, channel] = 90
    sets = MetaSets(kind="photos", count=30, size=10, seed=0)
    backgrounds = [sets.images(index, digits(30), photos)[:, :, 0, 0].float().mean(0) for index in range(4)]
    assert [each.argmax().item() for each in backgrounds] == [0, 1, 2, 0]


@pytest.mark.parametrize(("asked", "given_back"), [(4, 4), (50, 6)])
def test_copies_of_a_photo_count_once(asked, given_back, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(6, 9, 12), dtype=np.uint8)
    write_folders(tmp_path, np.concatenate([pixels, pixels]), ["a"] * 6 + ["b"] * 6)
    assert len(load_sample(str(tmp_path), asked, None, Shape(16, crop=1.0))) == given_back


@given(seed=st.integers(0, 1000), columns=st.integers(1, 3))
def test_the_error_on_held_out_meta_sets_is_that_of_fitting_without_each(seed, columns):
    rng = np.random.default_rng(seed)
    scores, accuracies = rng.normal(size=(15, columns)), rng.uniform(0.4, 0.6, 15)
    inputs, errors = np.c_[np.ones(15), scores], []
    for left in range(15):
        line = np.linalg.lstsq(np.delete(inputs, left, 0), np.delete(accuracies, left))[0]
        errors.append(abs(inputs[left] @ line - accuracies[left]))
    assert Regression.fit(scores, accuracies).held_out_error == pytest.approx(np.mean(errors))
