import pytest
import torch
from sklearn.linear_model import Ridge as Reference
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from torch.nn.functional import one_hot

from oodcast.datasets import Shape, load
from oodcast.estimators import Bounded, Outputs, Source, create_estimator
from oodcast.estimators.witness import labelling
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.model import ModelUnderTest


def test_leave_one_out_predictions_are_scikit_learns():
    torch.manual_seed(0)
    inputs, targets = torch.randn(20, 6), torch.randn(20, 3)
    expected = cross_val_predict(Reference(1, fit_intercept=False), inputs.numpy(), targets.numpy(), cv=LeaveOneOut())
    assert labelling.Ridge(inputs).fit(targets)[1].numpy() == pytest.approx(expected, abs=1e-4)


def test_self_training_mends_noisy_labels_and_an_unsure_witness_is_outvoted():
    torch.manual_seed(0)
    labels = torch.arange(400) % 4
    noisy = torch.where(torch.rand(400) < 0.6, labels, torch.randint(4, (400,)))
    first, _ = labelling.pooled([2.0 * one_hot(noisy), 0.5 * torch.randn(400, 4)])
    mended = labelling.self_trained(first, labelling.centred(5 * one_hot(labels, 8) + torch.randn(400, 8)), 1)
    assert (first.argmax(1) == noisy).float().mean() > 0.98
    assert (mended.argmax(1) == labels).float().mean() > (noisy == labels).float().mean() + 0.1


def clusters(labels):
    return 4 * one_hot(labels, 32) + torch.randn(len(labels), 32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("classes", [2, 5])
def test_an_offset_is_removed_and_a_new_class_balance_is_not(seed, classes):
    torch.manual_seed(seed)
    labels = torch.arange(600) % classes
    witness = labelling.probe(clusters(labels), labels, classes)

    def judged(truth, offset):
        found = labelling.opinions([witness], [clusters(truth) + offset], 1.0, 1)
        return found["shift"], *((found[name].argmax(1) == truth).float().mean() for name in ("raw", "centred"))

    # The offset draws every image towards one class, as poly cells look defective to a net that knows mono ones.
    shift, raw, centred = judged(labels, 12 * one_hot(torch.tensor(0), 32) + torch.randn(32))
    assert (shift > 0.99, raw < 1 / classes + 0.05, centred > 0.97) == (True, True, True)
    shift, raw, centred = judged(torch.zeros_like(labels), 0)
    assert (shift < 0.05, raw > 0.97, centred > 0.97) == (True, True, True)


def guesses(labels, accuracy):
    """Sure logits with a known share right, which mislead every estimator that trusts confidence."""
    return 20.0 * one_hot(torch.where(torch.rand(len(labels)) < accuracy, labels, (labels + 1) % 10), 10) - 1


@pytest.fixture(scope="module")
def fitted():
    torch.manual_seed(0)
    (digits,) = load("mnist_5k:train", shape=Shape(32, 1))
    images, labels = digits.images[:2500], digits.labels[:2500]
    known = Outputs(guesses(labels, 0.98), images=images)
    model = ModelUnderTest(sets=None, ranks=Ranks(torch.device("cpu")), supplies=frozenset())
    method = create_estimator("witness_scratch", steps=200)
    method.fit(Source(known.logits, labels, images=images, net=model))
    return method, *load("mnist_5k:test", shape=Shape(32, 1))


@pytest.mark.xdist_group("witness")
@pytest.mark.parametrize("accuracy", [0.3, 0.6, 0.98])
@pytest.mark.parametrize("classes", [10, 2])
def test_a_confidently_wrong_model_is_found_out_whatever_the_class_balance(fitted, accuracy, classes):
    torch.manual_seed(1)
    (method, digits), rows = fitted, fitted[1].labels < classes
    logits = guesses(digits.labels[rows], accuracy)
    found, true = method.predict(Outputs(logits, images=digits.images[rows])), logits.argmax(1) == digits.labels[rows]
    assert found.low <= true.double().mean() <= found.high
    assert (found.doubt, found.high - found.low < 0.3) == ("", True)


def test_a_model_far_stronger_than_the_witnesses_is_not_marked_down_for_it():
    torch.manual_seed(0)
    images, labels = torch.randint(256, (900, 1, 8, 8), dtype=torch.uint8), torch.arange(900) % 10
    logits = 4.0 * one_hot(labels) + torch.randn(900, 10)
    model = ModelUnderTest(sets=None, ranks=Ranks(torch.device("cpu")), supplies=frozenset())
    method = create_estimator("witness_scratch")
    method.fit(Source(logits[:500], labels[:500], images=images[:500], net=model))
    found = method.predict(Outputs(logits[500:], images=images[500:]))
    assert found == pytest.approx((logits.argmax(1) == labels)[500:].double().mean().item(), abs=0.04)


@pytest.mark.xdist_group("witness")
@pytest.mark.parametrize("kind", ["noise", "blank", "one image"])
def test_what_cannot_be_judged_gets_a_wide_interval_and_a_reason(fitted, kind):
    torch.manual_seed(0)
    method, digits = fitted
    noise = torch.randint(256, (200, 1, 32, 32), dtype=torch.uint8)
    images = {"noise": noise, "blank": 0 * noise, "one image": digits.images[:1]}[kind]
    found = method.predict(Outputs(guesses(digits.labels[: len(images)], 1), images=images))
    assert found.high - found.low >= 0.3
    assert found.doubt


def test_an_interval_must_hold_its_estimate():
    with pytest.raises(ValueError, match="does not hold"):
        Bounded(0.5, 0.6, 0.7)


def test_only_the_rows_that_are_asked_for_are_read():
    class Lazy:
        def __getitem__(self, rows):
            asked.append(rows.tolist())
            return rows

    asked = []
    assert Outputs(torch.zeros(1000, 2), images=Lazy).rows(slice(100, None)).rows(slice(2)).images.tolist() == [
        100,
        101,
    ]
    assert asked == [[100, 101]]
