import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from oodcast.estimators import sampling
from oodcast.estimators.figures import Figures, Guesses
from oodcast.estimators.sampling import Sample

NONE = np.arange(0)


def world(seed, count=600, classes=4, accuracy=0.7, guide="good"):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    predicted = np.where(np.arange(count) < accuracy * count, labels, (labels + 1) % classes)
    believed = {
        "good": labels,
        "flattering": predicted,
        "perverse": np.where(predicted == labels, (labels + 1) % classes, predicted),
    }
    logits = 4 * np.eye(classes)[believed[guide]] + rng.normal(size=(count, classes))
    return Guesses(predicted, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)), labels


def strata_of(guesses, count=50):
    return sampling.stratify(guesses.chances[None], np.zeros(len(guesses.predicted), bool), count)


def test_over_every_possible_sample_the_estimate_and_its_variance_are_unbiased():
    guesses, labels = world(0, count=9, guide="perverse")
    strata = np.array([0] * 4 + [1] * 5)
    estimates, variances = [], []
    for first, second in itertools.product(itertools.combinations(range(4), 2), itertools.combinations(range(4, 9), 3)):
        sample = Sample(strata, np.array(first + second))
        figures = Figures(guesses, sample, labels[sample.rows])
        estimates.append(figures.confusion)
        variances.append(sample.variance(figures.hit_residuals.sum(1, keepdims=True), 0))
    true = metrics.confusion_matrix(guesses.predicted, labels, labels=range(4), normalize="all")
    assert np.mean(estimates, 0) == pytest.approx(true)
    assert np.mean(variances) == pytest.approx(np.var([each.trace() for each in estimates]))


def test_with_every_label_the_figures_are_scikit_learns():
    guesses, labels = world(1)
    figures = Figures(guesses, Sample(strata_of(guesses), np.arange(600)), labels)
    assert np.array(figures.accuracy()).ravel() == pytest.approx([0.7, 0])
    assert figures.recall().value == pytest.approx(metrics.recall_score(labels, guesses.predicted, average=None))
    assert figures.precision().value == pytest.approx(metrics.precision_score(labels, guesses.predicted, average=None))
    assert figures.balanced_accuracy().value == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses.predicted)
    )
    true, predicted, shares = figures.confusions(10)
    assert shares.value == pytest.approx(metrics.confusion_matrix(labels, guesses.predicted)[true, predicted] / 600)
    assert len(true) == 4


@pytest.mark.parametrize("guide", ["good", "flattering", "perverse"])
@pytest.mark.parametrize("accuracy", [0.3, 0.93, 0.99])
@pytest.mark.parametrize("chosen_by", ["count", "width", "luck"])
def test_the_interval_covers_however_wrong_the_guesses_are(guide, accuracy, chosen_by):
    guesses, labels = world(2, accuracy=accuracy, guide=guide)
    strata, correct, covered = strata_of(guesses), guesses.predicted == labels, []
    for seed in range(300):
        rows = NONE
        if chosen_by == "count":
            rows = sampling.draw(strata, NONE, 50, seed)
        elif chosen_by == "luck":
            rows = np.random.default_rng(seed).permutation(600)[:50]
        while chosen_by == "width" and (
            more := sampling.more_for_width(0.2, strata, rows, guesses.chances, correct[rows])
        ):
            rows = np.concatenate([rows, sampling.draw(strata, rows, more, seed)])
        value, half = Figures(guesses, Sample(strata, rows), labels[rows]).accuracy()
        covered.append(abs(value - accuracy) <= half)
        assert chosen_by != "width" or 2 * half <= 0.2
    assert np.mean(covered) >= 0.87


def test_good_guesses_make_the_labels_worth_several_times_as_many():
    guesses, labels = world(3)
    strata = strata_of(guesses)
    draws = [sampling.draw(strata, NONE, 50, seed) for seed in range(100)]
    errors = [Figures(guesses, Sample(strata, rows), labels[rows]).accuracy().value - 0.7 for rows in draws]
    assert np.square(errors).mean() < 0.7 * 0.3 / 50 / 5


@given(st.integers(1, 80), st.integers(1, 100), st.integers(0, 100), st.integers(0, 9), st.floats(0, 1))
def test_rounds_never_repeat_an_image_and_any_sample_has_weights_that_sum_to_one(count, first, second, seed, accuracy):
    guesses = world(seed, count=count)[0].with_accuracy(accuracy)
    assert guesses.chances.mean() == pytest.approx(accuracy, abs=1e-5)
    assert guesses.probabilities.sum(1) == pytest.approx(1)
    strata = strata_of(guesses, first)
    rows = sampling.draw(strata, NONE, first, seed)
    rows = np.concatenate([rows, sampling.draw(strata, rows, second, seed)])
    assert len(set(rows)) == len(rows) == min(count, first + second)
    assert Sample(strata, rows[: 1 + seed]).weights.sum() == pytest.approx(1)


def test_labels_go_where_models_differ():
    contested = np.arange(1000) < 100
    rows = sampling.draw(sampling.stratify(np.full((2, 1000), 0.99), contested, 50), NONE, 50, 0)
    assert contested[rows].mean() >= 0.25


def test_balanced_accuracy_is_withheld_with_too_few_labels_for_the_classes():
    guesses, labels = world(4, count=2000, classes=80, guide="flattering")
    strata = strata_of(guesses)
    few, many = (Sample(strata, sampling.draw(strata, NONE, count, 0)) for count in (50, 400))
    assert np.isnan(Figures(guesses, few, labels[few.rows]).balanced_accuracy().value)
    value, half = Figures(guesses, many, labels[many.rows]).balanced_accuracy()
    assert abs(value - metrics.balanced_accuracy_score(labels, guesses.predicted)) <= half
