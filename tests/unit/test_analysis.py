import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oodcast.datasets.shift import shifts
from oodcast.harness.reduce.alignment import align
from oodcast.harness.reduce.correlations import resampled
from oodcast.harness.reduce.selection import TRAINING_LOSS, doubt
from oodcast.models import create_model
from oodcast.models.signal import propagation


@given(st.integers(0, 10**6), st.integers(12, 40))
def test_statistics_from_counts_are_scipys_on_the_literal_resample(seed, size):
    rng = np.random.default_rng(seed)
    train = rng.random(size).round(1)
    test = (train + rng.random(size)).round(1)
    train[0] = test[0] = np.nan
    rows = rng.integers(size, size=size)
    found = resampled(train, test, np.bincount(rows, minlength=size)[None].astype(float))
    sound, (x, y) = rows[rows > 0], (np.nan_to_num(each[rows], nan=9) for each in (train, test))
    assert found["pearson"] == pytest.approx([stats.pearsonr(train[sound], test[sound])[0]])
    assert found["spearman"] == pytest.approx([stats.spearmanr(x, y)[0]])
    assert found["weighted_kendall"] == pytest.approx([stats.weightedtau(-x, -y)[0]])


def test_pearsons_interval_is_near_fishers():
    train, noise = np.random.default_rng(0).normal(size=(2, 200))
    row = align(train, train + noise, noise)
    expected = stats.pearsonr(train, train + noise).confidence_interval()
    assert (row["pearson_low"], row["pearson_high"]) == pytest.approx(tuple(expected), abs=0.03)
    better = train <= np.median(train)
    assert row["spearman_better_half"] == pytest.approx(stats.spearmanr(train[better], (train + noise)[better])[0])


def test_variance_grows_with_depth_unless_the_residuals_are_scaled():
    torch.manual_seed(0)
    noise = torch.randn(400, 3, 4, 4)
    plain, scaled = (create_model("vp_mlp", num_classes=2, input_size=4, depth=16, scaled=on) for on in (False, True))
    grown, kept = propagation(plain, noise), propagation(scaled, noise)
    assert len(grown) == 17
    assert grown[-1][0] > 5 * grown[0][0]
    assert kept[-1][0] == pytest.approx(kept[0][0], rel=0.1)
    covariance = np.cov(plain[:2](noise).detach().numpy().T)
    assert grown[0] == pytest.approx((covariance.diagonal().mean(), np.abs(covariance[np.triu_indices(256, 1)]).mean()))


def test_signal_is_read_after_each_block_of_a_timm_resnet():
    assert len(propagation(create_model("resnet18", num_classes=2), torch.randn(4, 3, 32, 32))) == 8


@pytest.mark.parametrize(
    ("kind", "expected"), [("none", (0, 0)), ("balance", (0, 0)), ("apart", (1, 0)), ("flipped", (0, 0.8))]
)
def test_shifts_of_sets_whose_shift_is_known(kind, expected):
    """Flipped is coloured MNIST in small: a colour that goes with the label 90% and then 10% of the time.

    Each colour is as common in both sets, and the posteriors differ by 0.8, so the integral is 0.8.
    """
    torch.manual_seed(0)
    labels = [(torch.rand(1200) < share).long() for share in (0.5, 0.8 if kind == "balance" else 0.5)]
    features = [torch.randn(1200, 16) for _ in labels]
    for own, label, chance in zip(features, labels, (0.9, 0.1 if kind == "flipped" else 0.9), strict=True):
        own[:, 0] += 8 * torch.where(torch.rand(1200) < chance, label, 1 - label)
    features[1][:, 1] += 12 * (kind == "apart")
    assert shifts(tuple(features), tuple(labels)) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("trials", "slope", "vetoed"), [(9, 1, False), (9, -1, True), (4, -1, False)])
def test_a_labelled_target_that_contradicts_training_loss_vetoes_its_pick(trials, slope, vetoed):
    losses = np.arange(trials)
    facts = {"model": "vp", "target": "far", "preserving": True, "augmented": True}
    cells = pd.DataFrame({"train_loss": losses, "loss": slope * losses, **facts})
    assert ("higher loss on far" in doubt(TRAINING_LOSS, cells.iloc[0], cells)) == vetoed
