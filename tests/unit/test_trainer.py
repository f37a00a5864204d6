import copy
import io

import pytest
import torch
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss
from torch.nn.functional import cross_entropy

from oodcast.estimators import Outputs, Source, create_estimator
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import compose_sweep
from oodcast.harness.plan.schema import TrainConfig
from oodcast.harness.score.forward import metrics
from oodcast.harness.score.subject import Subject
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.run import Run
from oodcast.harness.train.context import Context
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model
from tests.helpers import TINY
from tests.unit.test_datasets import random_set

CPU = Ranks(torch.device("cpu"))


def trainer(count=40, name="mlp", options=None, **recipe):
    torch.manual_seed(0)
    net = create_model(name, num_classes=3, input_size=8, **({"width": 16} if options is None else options))
    data = random_set(count)
    return Trainer(Classifier(net, [0.5], [0.3]), data.images, data.labels, TrainConfig(**recipe), 0, CPU)


def finish(training):
    while not training.finished:
        training.advance()
    return training.model.state_dict()


def plain_loop(model, images, labels, steps, **sgd):
    """Full batches, with torch's own optimiser and schedule."""
    optimizer, losses = torch.optim.SGD(model.parameters(), **sgd), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = cross_entropy(model.train()(images), labels)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def test_training_equals_a_plain_torch_loop():
    sgd = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}
    ours = trainer(epochs=6, batch_size=40, **sgd)
    model = copy.deepcopy(ours.model)
    losses = plain_loop(model, ours.images, ours.labels, 6, **sgd)
    torch.testing.assert_close(finish(ours), model.state_dict(), atol=1e-4, rtol=1e-3)
    assert ours.curve == pytest.approx(losses, rel=1e-4)


def test_projnorm_equals_two_plain_fine_tunings_of_the_initial_weights(tmp_path):
    plan, loader = make_plan("tiny", compose_sweep(TINY, ["data.per_class=5"]))
    save_labels(Run(tmp_path), loader.sets.values())
    context = Context(run=Run(tmp_path), plan=plan, ranks=CPU, read_images=lambda name: loader.sets[name].images)
    train = loader.sets[plan.suites[0].train.fingerprint]
    (trial,), subset, logits = plan.trials, random_set(30).images, torch.randn(30, 10)
    method = create_estimator("projnorm", steps=5, lr=0.05)
    method.fit(Source(logits, logits.argmax(1), net=Subject(context, trial, None, None)))

    ends = []
    for images, labels in ((train.images, train.labels), (subset, logits.argmax(1))):
        model = context.initial_model(trial)
        plain_loop(model, images, labels, 5, lr=0.05, momentum=0.9)
        ends.append(torch.cat([parameter.detach().flatten() for parameter in model.parameters()]))
    assert method.score(Outputs(logits, images=subset)) == pytest.approx([(ends[0] - ends[1]).norm().item()], rel=1e-4)
    assert method.reduced == "5 of 500 steps"


@pytest.mark.parametrize("recipe", [{"momentum": 0.9}, {"optimizer": "adamw"}, {"precision": "float16"}])
def test_resuming_at_every_chunk_changes_no_bit(recipe):
    settings = {"count": 70, "epochs": 2, "batch_size": 2, "shift": 2, "hflip": True, "lr": 0.003, **recipe}
    broken = trainer(**settings)
    while not broken.finished:
        broken.advance()
        torch.save(broken.state_dict(), saved := io.BytesIO())
        broken = trainer(**settings)
        broken.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert broken.step == 70
    torch.testing.assert_close(broken.model.state_dict(), finish(trainer(**settings)), atol=0, rtol=0)


@pytest.mark.parametrize(("count", "steps"), [(21, 2), (7, 1)])
def test_batch_norm_never_meets_a_last_batch_of_one(count, steps):
    training = trainer(count, epochs=1, batch_size=10)
    finish(training)
    assert (training.step, training.diverged) == (steps, False)


def test_an_epoch_shows_each_image_once():
    training, seen = trainer(70, epochs=1, batch_size=2), []
    training.model.net.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].sum((1, 2, 3)).tolist()))
    finish(training)
    assert sorted(seen) == pytest.approx(sorted(training.model.normalise(training.images).sum((1, 2, 3)).tolist()))


def test_warm_up_is_linear_and_then_cosine():
    training = trainer(epochs=4, batch_size=10, warmup_epochs=1, lr=1.0)
    assert [training.learning_rate(step) for step in (0, 1, 3, 4, 10)] == pytest.approx([0.25, 0.5, 1, 1, 0.5])


def test_a_frozen_backbone_keeps_its_weights_and_statistics():
    training = trainer(
        name="resnet10t", options={}, epochs=1, batch_size=10, freeze_backbone=True, precision="bfloat16"
    )
    before = copy.deepcopy(training.model.state_dict())
    assert [name for name, value in finish(training).items() if not value.equal(before[name])] == [
        "net.fc.weight",
        "net.fc.bias",
    ]


def test_divergence_ends_training():
    training = trainer(epochs=50, batch_size=10, lr=1e12)
    finish(training)
    assert training.diverged
    assert training.step < training.total_steps


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_metrics_equal_scikit_learns_with_a_class_absent():
    torch.manual_seed(0)
    logits, labels = torch.randn(50, 4).double(), torch.tensor([0] * 30 + [1] * 15 + [3] * 5)
    guesses = logits.argmax(1)
    loss = log_loss(labels, logits.softmax(1), labels=range(4))
    assert metrics(logits, labels) == pytest.approx(
        (loss, accuracy_score(labels, guesses), balanced_accuracy_score(labels, guesses))
    )
