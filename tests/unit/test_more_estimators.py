"""The estimators beyond the Hess&Grad paper's, each against a slow, literal form, and all of them at the edges."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr, logsumexp
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import calinski_harabasz_score
from sklearn.neighbors import NearestNeighbors

from oodcast.estimators import Outputs, Score, Source, SweepEstimator, create_estimator, transport
from oodcast.estimators.agreement import pairs_among
from oodcast.estimators.registry import BUILT_IN
from tests.unit.test_estimators import accuracy, draw, result, softmax


def thresholded(source, source_scores, target_scores):
    errors, ordered = round((1 - accuracy(source)) * len(source)), sorted(source_scores)
    threshold = (ordered[errors - 1] + ordered[errors]) / 2 if errors else -math.inf
    return np.array(target_scores) > threshold


def assignment_costs(source, outputs):
    cost = 1 - softmax(outputs)[:, source.labels]
    return cost[scipy.optimize.linear_sum_assignment(cost)]


def importance_weighted(source, target):
    here, there = (np.minimum(softmax(each).max(1) * 10, 9).astype(int) for each in (source, target))
    there = np.array([min(sorted(set(here)), key=lambda known: abs(known - place)) for place in there])
    return np.mean(
        [
            right * np.mean(there == place) / np.mean(here == place)
            for right, place in zip(source.correct.numpy(), here, strict=True)
        ]
    )


def mano(source, target):
    z, known = target.logits.double().numpy(), source.logits.double().numpy()
    q = softmax(target)
    if np.mean(logsumexp(known, 1) - known.mean(1)) <= 5:
        q = np.array([(row - row.min()) / (row - row.min()).sum() for row in 1 + z + z**2 / 2])
    return [np.mean(q**4) ** 0.25]


def mde(source, target):
    energy = -logsumexp(target.logits.double().numpy(), 1)
    return [-np.mean(scipy.special.log_softmax(energy)) - math.log(len(energy))]


def dispersion(source, target):
    features, guesses = target.features.double().numpy(), target.logits.argmax(1).numpy()
    within = sum(((features[guesses == k] - features[guesses == k].mean(0)) ** 2).sum() for k in set(guesses))
    return [math.log(calinski_harabasz_score(features, guesses) * within / (len(guesses) - len(set(guesses))))]


def softmax_corr(source, target):
    gram = softmax(target).T @ softmax(target) / len(target)
    return [1 - scipy.spatial.distance.cosine(gram.ravel(), np.eye(len(gram)).ravel() / len(gram))]


def entropies(outputs):
    return entr(softmax(outputs)).sum(1)


LITERAL = {
    "source_accuracy": lambda s, t: accuracy(s),
    "atc_mc": lambda s, t: thresholded(s, *(scipy.special.logit(softmax(x).max(1)) for x in (s, t))).mean(),
    "atc_ne": lambda s, t: thresholded(s, -entropies(s), -entropies(t)).mean(),
    "cott": lambda s, t: thresholded(s, -assignment_costs(s, s), -assignment_costs(s, t)).mean(),
    "doe": lambda s, t: [entropies(s).mean() - entropies(t).mean()],
    "im": importance_weighted,
    "mano": mano,
    "mde": mde,
    "dispersion": dispersion,
    "softmax_corr": softmax_corr,
    "ac+reg": lambda s, t: [softmax(t).max(1).mean()],
}


@pytest.mark.parametrize("name", LITERAL)
@given(seed=st.integers(0, 1000), classes=st.sampled_from([2, 3, 10]), scale=st.sampled_from([0.5, 4]))
def test_equals_its_formula(name, seed, classes, scale):
    source, target = draw(seed, classes, scale)
    assert result(name, source, target) == pytest.approx(LITERAL[name](source, target), rel=1e-6, abs=1e-9)


def test_gdscore_equals_autograd():
    source, target = draw(0, 3, 1, n=200)
    guesses = torch.randint(3, (200,), generator=torch.Generator().manual_seed(0))
    labels, norms = torch.where(torch.tensor(softmax(target).max(1)) >= 0.5, target.logits.argmax(1), guesses), []
    for rows in (slice(128), slice(128, None)):
        weight = torch.zeros(3, 5, requires_grad=True)
        torch.nn.functional.cross_entropy(
            target.logits[rows] + target.features[rows] @ weight.T, labels[rows]
        ).backward()
        norms.append(weight.grad.abs().pow(0.3).sum().item() ** (1 / 0.3))
    assert result("gdscore", source, target) == pytest.approx([np.mean(norms)], rel=1e-4)


def overconfident(count, seed):
    """Labels follow the softmax of the logits at a temperature of 4."""
    torch.manual_seed(seed)
    logits = 1.5 * torch.randn(count, 3)
    return Source(4 * logits, torch.multinomial(logits.softmax(1), 1)[:, 0])


def test_temperature_scaling_finds_the_temperature_and_applies_it():
    source, target = overconfident(20_000, 0), overconfident(500, 1)
    temperature = source.temperature
    assert temperature == pytest.approx(4, rel=0.03)
    cooled = [each.with_logits(each.logits / temperature) for each in (source, target)]
    for name in ("doc", "mde", "cot"):
        assert result(f"{name}+ts", source, target) == pytest.approx(result(name, *cooled))


def test_cbpe_equals_scikit_learns_isotonic_regression_unless_the_classes_are_separable():
    source, target = overconfident(3000, 0), overconfident(500, 1)
    curves = [IsotonicRegression(out_of_bounds="clip").fit(softmax(source)[:, k], source.labels == k) for k in range(3)]
    calibrated = np.stack([curve.predict(softmax(target)[:, k]) for k, curve in enumerate(curves)], 1)
    expected = (calibrated[range(500), target.logits.argmax(1)] / calibrated.sum(1)).mean()
    assert result("cbpe", source, target) == pytest.approx(expected, abs=1e-4)
    separable = Source(10 * torch.eye(3)[source.labels] + 0.1 * source.logits, source.labels)
    assert result("cbpe", separable, target) == pytest.approx(result("ac", source, target))


class FakeNet:
    """Its class is whether the image's centre is lit."""

    def __init__(self, training=None):
        self.training, self.seen = training, []

    def training_outputs(self, count):
        return self.training

    def run(self, images):
        self.seen.append(images)
        return Outputs(torch.eye(2)[(images[:, 0, 10, 10] > 0).long()])


def test_the_distance_check_equals_scikit_learns_neighbours():
    (source, target), (training, _) = draw(0, 3, 1, n=70), draw(1, 3, 1, n=100)
    source = Source(source.logits, source.labels, source.features, net=FakeNet(training))
    search = NearestNeighbors(n_neighbors=25).fit(training.features)
    here, there = (search.kneighbors(each.features)[0].mean(1) for each in (source, target))
    own = [here[source.labels == label] for label in range(3)]
    assert {len(each) >= 20 for each in own} == {True, False}
    limits = np.array([np.percentile(each if len(each) >= 20 else here, 99) for each in own])
    confident = thresholded(source, softmax(source).max(1), softmax(target).max(1))
    expected = np.mean(confident & (there <= limits[target.logits.argmax(1)]))
    assert 0 < result("atc_dist", source, target) == pytest.approx(expected)


def test_invariance_is_the_share_of_the_commonest_vote_over_small_shifts():
    images, net = torch.zeros(30, 1, 20, 20, dtype=torch.uint8), FakeNet()
    images[:, :, :, 10:] = 255
    found = result(
        "invariance", Source(torch.eye(2), torch.arange(2), net=net), Outputs(torch.zeros(30, 2), images=images)
    )
    lit = np.mean([view[:, 0, 10, 10] > 0 for view in net.seen], 0)
    assert 0.5 < found == pytest.approx(np.maximum(lit, 1 - lit).mean())
    assert {int((row > 0).sum()) for view in net.seen for row in view[:, 0, 0]} == {8, 9, 10, 11, 12}


@settings(max_examples=10)
@given(models=st.integers(3, 9), seed=st.integers(0, 100))
def test_agreement_estimators_equal_their_formulas(models, seed):
    rng = np.random.default_rng(seed)
    labels, skill = rng.integers(5, size=400), rng.uniform(0.5, 0.9, (models, 1))
    source, target = (
        np.where(rng.random((models, 400)) < each, labels, rng.integers(5, size=(models, 400)))
        for each in (skill, skill - 0.3)
    )
    pairs = list(itertools.combinations(range(models), 2))
    inside, outside = (norm.ppf([np.mean(each[i] == each[j]) for i, j in pairs]) for each in (source, target))
    line, known = scipy.stats.linregress(inside, outside), norm.ppf((source == labels).mean(1))
    means = np.array([[0.5 * (model in pair) for model in range(models)] for pair in pairs])
    expected = {
        "aline_s": norm.cdf(line.slope * known + line.intercept),
        "aline_d": norm.cdf(np.linalg.lstsq(means, outside + line.slope * (means @ known - inside))[0]),
        "gde": [np.nan]
        + [np.mean([target[i] == target[j] for j in range(1, models) if j != i]) for i in range(1, models)],
    }
    for name, values in expected.items():
        found = create_estimator(name).predict_all(
            *map(torch.tensor, (source, labels, target)), [0] + [1] * (models - 1)
        )
        assert found.tolist() == pytest.approx(list(values), abs=1e-6, nan_ok=True)


def test_pairs_grow_with_the_models_and_not_their_square():
    assert len(pairs_among(range(5000))) == 50_000


def edge_cases():
    torch.manual_seed(0)
    spread, labels = torch.randn(40, 3), torch.arange(40) % 3
    return {
        "a perfect source": (spread, spread.argmax(1), spread.flip(1)),
        "a source with nothing right": (spread, spread.argmin(1), spread),
        "one predicted class": (spread, labels, spread + torch.tensor([99.0, 0, 0])),
        "two classes": (spread[:, :2], labels % 2, spread[:, 1:]),
        "saturated logits": (1e4 * spread, labels, 1e4 * spread.flip(0)),
        "equal logits": (0 * spread, labels, 0 * spread),
        "two samples": (spread[:2], labels[:2], spread[2:4]),
    }


ON_OUTPUTS = [name for name, make in BUILT_IN.items() if set(make().needs) <= {"logits", "features"}]


@pytest.mark.parametrize("case", edge_cases())
def test_edge_cases_give_sound_answers(case):
    logits, labels, shifted = edge_cases()[case]
    for name in [*ON_OUTPUTS, *(f"{name}+ts" for name in ON_OUTPUTS)]:
        found = result(name, Source(logits, labels, logits.relu()), Outputs(shifted, shifted.relu()))
        assert np.isfinite(found).all(), name
        # These two subtract the source's overconfidence, which can be more than the target's confidence.
        if name.removesuffix("+ts") in ("doc", "cot_gap"):
            plain, source = {"doc": "ac", "cot_gap": "cot"}[name.removesuffix("+ts")], Source(logits, labels)
            scale = source.temperature if name.endswith("+ts") else 1
            gap = (logits / scale).double().softmax(1).amax(1).mean().item() - source.accuracy
            assert found == pytest.approx(result(plain, Source(logits / scale, labels), Outputs(shifted / scale)) - gap)
        elif not isinstance(create_estimator(name), Score):
            assert -1e-9 <= found <= 1 + 1e-9, name


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("a perfect source", {"source_accuracy": 1, "atc_mc": 1, "atc_ne": 1, "cott": 1, "im": 1}),
        ("a source with nothing right", {"source_accuracy": 0, "atc_mc": 0, "atc_ne": 0, "cott": 0, "im": 0}),
        ("one predicted class", {"ac": 1, "entropy_0.1": 1, "cot": 14 / 40, "nuclear": 3**-0.5}),
        ("saturated logits", {"ac": 1, "entropy_0.1": 1}),
        ("equal logits", {"ac": 1 / 3, "cot": 1 / 3, "entropy_0.3": 0, "nuclear": 1 / 3, "doc": 14 / 40}),
    ],
)
def test_edge_cases_give_the_values_that_follow_by_hand(case, expected):
    logits, labels, shifted = edge_cases()[case]
    found = {name: result(name, Source(logits, labels), Outputs(shifted)) for name in expected}
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", edge_cases())
@pytest.mark.parametrize("name", ["atc_mc", "atc_ne", "cott", "im", "doc"])
def test_on_the_source_itself_the_answer_is_its_accuracy(name, case):
    logits, labels, _ = edge_cases()[case]
    assert result(name, Source(logits, labels), Outputs(logits)) == pytest.approx(Source(logits, labels).accuracy)


@pytest.mark.parametrize(("name", "reason"), [("gde", "search.seeds"), ("aline_s", "agree equally")])
def test_models_that_cannot_be_compared_give_the_reason(name, reason):
    method, same = create_estimator(name), torch.zeros(3, 5)
    assert isinstance(method, SweepEstimator)
    with pytest.raises(ValueError, match=reason):
        method.predict_all(same, same[0], same, [0, 1, 2])


@pytest.mark.parametrize("limit", ["DENSE_PAIRS", "TALL_SAMPLES"])
@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(2, 40), st.sampled_from([0, 4, 400]))
def test_each_shortcut_of_transport_has_the_cost_of_the_whole_problem(limit, seed, count, classes, scale):
    torch.manual_seed(seed)
    probabilities = (scale * torch.randn(count, classes) + 3 * torch.randn(classes)).double().softmax(1)
    shares = torch.randint(classes, (60,)).bincount(minlength=classes).double() / 60
    whole = transport.transport_cost(probabilities, shares), transport.sample_costs(probabilities, shares).mean().item()
    with mock.patch.object(transport, limit, 0):
        few = (
            transport.transport_cost(probabilities, shares),
            transport.sample_costs(probabilities, shares).mean().item(),
        )
    assert few == pytest.approx(whole, abs=1e-8)
