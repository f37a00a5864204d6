import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torchvision.transforms import InterpolationMode, RandomResizedCrop, v2

from oodcast.datasets.augment import BOX_DRAWS, random_box
from oodcast.datasets.colour import recoloured
from oodcast.datasets.mixing import mix
from oodcast.datasets.pool import POOL
from oodcast.datasets.randaugment import OPERATIONS, rand_augment
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.batches import Batches
from oodcast.models import Classifier
from tests.unit.test_datasets import random_set


@pytest.mark.parametrize("magnitude", [5, 15])
def test_each_randaugment_operation_is_torchvisions(magnitude):
    torch.manual_seed(0)
    images, theirs = torch.randint(20, 230, (28, 3, 32, 32), dtype=torch.uint8), v2.RandAugment()
    ours = rand_augment(images, (torch.arange(28)[:, None] + 0.5) / 28, magnitude)
    assert list(OPERATIONS) == list(theirs._AUGMENTATION_SPACE)
    for row, image in enumerate(images):
        name = list(OPERATIONS)[row // 2]
        scale, signed = theirs._AUGMENTATION_SPACE[name]
        levels = scale(31, 32, 32)
        size = 0.0 if levels is None else float(levels[magnitude]) * (-1 if signed and row % 2 else 1)
        expected = theirs._apply_image_or_video_transform(image, name, size, InterpolationMode.NEAREST, theirs._fill)
        assert (ours[row].int() - expected.int()).abs().max() <= 1, name


def test_randaugment_treats_each_of_13_bands_as_a_grey_image():
    torch.manual_seed(0)
    images, draws = torch.randint(256, (40, 13, 8, 8), dtype=torch.uint8), torch.rand(40, 2)
    assert rand_augment(images, draws, 9)[:, 4:5].equal(rand_augment(images[:, 4:5], draws, 9))


@given(st.integers(0, 10**6), st.sampled_from([(1.0, 0.0), (0.0, 1.0), (0.2, 1.5)]))
def test_a_mixed_image_holds_the_stated_share_of_itself_and_the_rest_of_its_partner(seed, betas):
    batch = torch.eye(5)[:, :, None, None].repeat(1, 1, 9, 7)
    mixed, kept = mix(batch, np.random.default_rng(seed), mixup=betas[0], cutmix=betas[1], mixup_chance=0.5)
    expected = kept * torch.eye(5) + (1 - kept) * torch.eye(5).roll(1, 0)
    torch.testing.assert_close(mixed.mean((2, 3)), expected)


def test_mixup_is_chosen_as_often_as_asked():
    rng, batch = np.random.default_rng(0), torch.eye(2)[:, :, None, None].repeat(1, 1, 8, 8)
    made = [mix(batch, rng, mixup=5, cutmix=1, mixup_chance=0.3)[0] for _ in range(500)]
    assert np.mean([0 < each[0, 0, 0, 0] < 1 for each in made]) == pytest.approx(0.3, abs=0.06)


def test_three_ranks_meet_the_mixed_batches_of_one():
    data, model, cpu = random_set(40), Classifier(torch.nn.Identity(), [0.5], [0.3]), torch.device("cpu")
    recipe = TrainConfig(batch_size=10, shift=2, crop_area=0.5, randaugment_ops=2, mixup=1, cutmix=1)
    whole = Batches(data.images, data.labels, recipe, 3, Ranks(cpu)).chunk(4, model)
    for rank in range(3):
        share = Batches(data.images, data.labels, recipe, 3, Ranks(cpu, rank, 3)).chunk(4, model)
        for ours, everyones in zip(share, whole, strict=True):
            assert ours.kept == everyones.kept
            torch.testing.assert_close(list(ours[:3]), [part[rank::3] for part in everyones[:3]])


@given(st.floats(0, 1), st.sampled_from([2, 9, 64]))
def test_the_pools_own_operations_are_torchvisions(strength, side):
    torch.manual_seed(0)
    images, rng = torch.randint(256, (30, 3, side, side), dtype=torch.uint8), np.random.default_rng(0)
    sharp = v2.functional.adjust_sharpness(images, 0.1 + 1.8 * strength)
    assert (POOL["sharpness"](images, strength, rng).int() - sharp).abs().max() <= 1
    assert POOL["solarize"](images, strength, rng).equal(v2.functional.solarize(images, 255 - int(255 * strength)))


@given(seed=st.integers(0, 1000), jitter=st.sampled_from([0.0, 0.1, 0.5]))
def test_colour_jitter_and_random_grey_are_torchvisions(seed, jitter):
    torch.manual_seed(seed)
    images, draws = torch.rand(6, 3, 5, 5), torch.rand(6, 5)
    ours = recoloured(255 * images, draws, jitter=jitter, grey_chance=0.4) / 255
    for image, found, (*changes, chance) in zip(images, ours, draws.tolist(), strict=True):
        brightness, contrast, saturation, hue = (jitter * (2 * each - 1) for each in changes)
        image = v2.functional.adjust_contrast(v2.functional.adjust_brightness(image, 1 + brightness), 1 + contrast)
        image = v2.functional.adjust_hue(v2.functional.adjust_saturation(image, 1 + saturation), hue)
        expected = v2.functional.rgb_to_grayscale(image, 3) if chance < 0.4 else image
        assert torch.allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("height", "width", "area"), [(375, 500, 0.08), (600, 200, 0.4), (50, 900, 0.7)])
def test_a_crop_of_the_original_is_distributed_as_torchvisions(height, width, area):
    torch.manual_seed(0)
    image = torch.empty(1, height, width)
    theirs = np.array([RandomResizedCrop.get_params(image, [area, 1], [3 / 4, 4 / 3]) for _ in range(1000)])
    boxes = [random_box(height, width, draws, area) for draws in np.random.default_rng(0).random((1000, BOX_DRAWS))]
    ours = np.array([(rows.start, cut.start, rows.stop - rows.start, cut.stop - cut.start) for rows, cut in boxes])
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 0.001
