import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from torch.nn.functional import one_hot

from oodcast.estimators import Outputs, Source, create_estimator


def logits_for(labels, classes, margin=3.0):
    return margin * one_hot(labels, classes) + torch.randn(len(labels), classes)


def fitted(classes, count=2000):
    labels, method = torch.arange(count) % classes, create_estimator("recentred")
    logits = logits_for(labels, classes)
    method.fit(Source(logits, labels))
    return method, logits, labels


def accuracy(logits, labels):
    return (logits.argmax(1) == labels).double().mean().item()


def test_its_readings_are_the_literal_formulas():
    torch.manual_seed(0)
    method, source, labels = fitted(4, 200)
    target = logits_for(labels[:90], 4, 2.0) + torch.tensor([1.0, 0, 0, -1])
    errors = int((source.argmax(1) != labels).sum())
    before, after = (
        (each - each.mean(1, keepdim=True)).double().numpy() / method.temperature for each in (source, target)
    )
    predicted, known = after.argmax(1), before.argmax(1)
    ordered = np.sort(softmax(before, 1).max(1))

    def level(logits):
        chances = softmax(logits, 1)[np.arange(90), predicted]
        return (chances.mean() + (chances > ordered[errors - 1 : errors + 1].mean()).mean()) / 2

    within = sum(((before[known == k] - before[known == k].mean(0)) ** 2).sum() for k in range(4)) / (200 - 4)
    excess = 0
    for k in range(4):
        theirs, ours = before[known == k], after[predicted == k]
        gap = ((ours.mean(0) - theirs.mean(0)) ** 2).sum()
        excess += len(ours) / 90 * (gap - 1.5 * (within / len(ours) + within / len(theirs)))
    transport = create_estimator("cot+ts")
    transport.fit(Source(source, labels))
    balanced = (level(after - after.mean(0) + before.mean(0)) + transport.predict(Outputs(target))) / 2
    found = method.read(Outputs(target))
    assert (found.plain, found.balanced, found.misfit.whole) == pytest.approx(
        (level(after), balanced, np.sqrt(excess / before.var(0).sum())), abs=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classes", [2, 10, 100])
def test_a_new_class_balance_misleads_it_far_less_than_transport(classes, seed):
    torch.manual_seed(seed)
    method, *source = fitted(classes)
    transport = create_estimator("cot+ts")
    transport.fit(Source(*source))
    labels = torch.logspace(0, -1, classes).multinomial(2000, replacement=True)
    logits = logits_for(labels, classes)
    found = method.predict(Outputs(logits))
    true = accuracy(logits, labels)
    assert abs(found - true) < max(0.05, abs(transport.predict(Outputs(logits)) - true) / 2)
    assert found.low <= true <= found.high


@pytest.mark.parametrize("classes", [2, 10])
def test_a_model_that_is_sure_of_one_class_for_everything_is_found_out(classes):
    torch.manual_seed(0)
    method, _, labels = fitted(classes)
    logits = logits_for(labels, classes) + 12 * one_hot(torch.tensor(0), classes)
    found = method.predict(Outputs(logits))
    assert Outputs(logits).confidence.mean() > 0.99
    assert found.low < 1 / classes < found.high
    assert found < 1 / classes + 0.1
    assert "class balance" in found.doubt


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(2, 30), st.integers(1, 60), st.integers(1, 60), st.sampled_from([0, 1e-3, 1, 1e4]), st.integers(0, 99)
)
def test_any_logits_get_an_interval_that_ignores_their_order_and_normalisation(classes, known, count, scale, seed):
    torch.manual_seed(seed)
    labels = torch.randint(classes, (known,))
    source, target = scale * logits_for(labels, classes).double(), scale * torch.randn(count, classes).double()
    answers = []
    for before, after in [(source, target), (source.log_softmax(1), target.log_softmax(1).flip(0))]:
        method = create_estimator("recentred")
        method.fit(Source(before, labels))
        answers.append(method.predict(Outputs(after)))
    first, second = ((each.low, each, each.high) for each in answers)
    assert 0 <= first[0] < first[2] <= 1
    assert first == pytest.approx(second, abs=1e-3)
