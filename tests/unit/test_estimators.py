"""Each estimator against a slow, literal form of its formula."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from oodcast.estimators import Outputs, Source, create_estimator
from oodcast.estimators.regression import Regression, subset_slices
from tests.unit.test_derivatives import by_autograd


def draw(seed, classes, scale, n=24, d=5):
    generator = torch.Generator().manual_seed(seed)
    logits, target_logits = scale * torch.randn(2, n, classes, generator=generator)
    features, target_features = torch.randn(2, n, d, generator=generator)
    labels = torch.where(torch.rand(n, generator=generator) < 0.7, logits.argmax(1), 0)
    return Source(logits, labels, features), Outputs(target_logits, 2 * target_features + 1)


def softmax(outputs):
    return scipy.special.softmax(outputs.logits.double().numpy(), axis=1)


def confidence(outputs):
    return np.mean([max(p) for p in softmax(outputs)])


def accuracy(source):
    return np.mean([np.argmax(p) == label for p, label in zip(softmax(source), source.labels.tolist(), strict=True)])


def low_entropy(target, threshold):
    return np.mean([sum(map(scipy.special.entr, p)) / math.log(len(p)) < threshold for p in softmax(target)])


def cot(source, target):
    """The n x n problem, as an assignment of predictions to the source's one-hot labels."""
    one_hot = np.eye(target.logits.shape[1])[source.labels]
    cost = np.array([[np.abs(p - label).sum() / 2 for label in one_hot] for p in softmax(target)])
    return 1 - cost[scipy.optimize.linear_sum_assignment(cost)].mean()


def frechet(source, target):
    a, b = source.features.double().numpy(), target.features.double().numpy()
    root = scipy.linalg.sqrtm(np.cov(a.T) @ np.cov(b.T)).real
    return [np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(np.cov(a.T) + np.cov(b.T) - 2 * root)]


LITERAL = {
    "ac": lambda s, t: confidence(t),
    "doc": lambda s, t: accuracy(s) + confidence(t) - confidence(s),
    "entropy_0.1": lambda s, t: low_entropy(t, 0.1),
    "entropy_0.3": lambda s, t: low_entropy(t, 0.3),
    "nuclear": lambda s, t: np.linalg.norm(softmax(t), "nuc") / math.sqrt(len(t) * min(t.logits.shape)),
    "cot": cot,
    "cot_gap": lambda s, t: cot(s, t) - (confidence(s) - accuracy(s)),
    "fid": frechet,
    "hess_grad": lambda s, t: by_autograd(t.features, t.logits),
    "hess_grad_unit": lambda s, t: by_autograd(torch.stack([f / f.norm() for f in t.features]), t.logits),
}


def result(name, source, target):
    method = create_estimator(name)
    method.fit(source)
    return method.score(target) if hasattr(method, "score") else method.predict(target)


@pytest.mark.parametrize("name", LITERAL)
@given(seed=st.integers(0, 1000), classes=st.sampled_from([2, 3, 10, 30]), scale=st.sampled_from([0.5, 4, 200]))
def test_equals_its_formula(name, seed, classes, scale):
    source, target = draw(seed, classes, scale)
    assert result(name, source, target) == pytest.approx(LITERAL[name](source, target), rel=1e-5, abs=1e-7)


def test_frechet_distance_of_singular_covariances():
    source, _ = draw(0, 3, 1, n=6, d=40)
    moved = Outputs(source.logits, source.features + 2)
    assert result("fid", source, moved) == pytest.approx([4 * 40], rel=1e-6)


def test_outputs_have_no_labels():
    source, _ = draw(0, 3, 1)
    assert not hasattr(source.rows(slice(None)), "labels")


@given(count=st.integers(1, 5000), size=st.integers(1, 1000))
def test_subsets_have_one_size_and_cover_every_image(count, size):
    size = min(size, count)
    subsets = [range(count)[rows] for rows in subset_slices(count, size)]
    assert {len(subset) for subset in subsets} == {size}
    assert set().union(*subsets) == set(range(count))
    assert len(subsets) == math.ceil(count / size)


@given(seed=st.integers(0, 1000), scale=st.sampled_from([1e-15, 1, 1e15]))
def test_regression_is_least_squares_at_any_scale_of_score(seed, scale):
    rng = np.random.default_rng(seed)
    scores, target = rng.normal(size=(20, 2)), rng.normal(size=(3, 2))
    accuracies = 0.5 + scores @ [0.3, -0.1] + rng.normal(0, 0.05, 20)
    expected, line = LinearRegression().fit(scores, accuracies), Regression.fit(scores * [scale, 1], accuracies)
    assert line.r2 == pytest.approx(expected.score(scores, accuracies))
    assert line.predict(target * [scale, 1]) == pytest.approx(np.clip(expected.predict(target).mean(), 0, 1))


def test_a_constant_score_predicts_the_mean_accuracy():
    line = Regression.fit(np.full((4, 1), 0.1), np.array([0.2, 0.4, 0.6, 0.8]))
    assert (line.predict(np.array([[7.0]])), line.r2) == pytest.approx((0.5, 0))
