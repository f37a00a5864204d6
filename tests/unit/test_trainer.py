import copy
import io

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss
from torch.nn.functional import cross_entropy

from oodcast.datasets import Shape, load
from oodcast.estimators import Outputs, Source, create_estimator
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import compose_sweep
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.forward import metrics
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.trial import trial_model
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.run import Run
from oodcast.harness.train.batches import Batches
from oodcast.harness.train.inplace import plain_linear_layers
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model
from tests.helpers import TINY, write_folders
from tests.unit.test_datasets import random_set

CPU = Ranks(torch.device("cpu"))


def trainer(count=40, name="mlp", options=None, fast_gpu=False, seed=0, **recipe):
    torch.manual_seed(seed)
    net = create_model(name, num_classes=3, input_size=8, **({"width": 16} if options is None else options))
    data = random_set(count)
    return Trainer(
        Classifier(net, [0.5], [0.3], channels_last=True),
        data.images,
        data.labels,
        TrainConfig(**recipe),
        seed,
        CPU,
        fast_gpu=fast_gpu,
    )


def finish(training):
    while not training.finished:
        training.advance()
    return training.model.state_dict()


def plain_loop(model, images, labels, steps, kind=torch.optim.SGD, **settings):
    """Full batches, with torch's own optimiser and schedule."""
    optimizer, losses = kind(model.parameters(), **settings), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = cross_entropy(model.train()(images), labels)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("name", "momentum", "in_place", "channels_last"),
    [("mlp", 0.9, 5, False), ("vp_mlp", 0, 5, False), ("wrn_10_1", 0.9, 0, True), ("vp_wrn_10_1", 0, 0, True)],
)
def test_training_equals_a_plain_torch_loop(name, momentum, in_place, channels_last):
    sgd = {"lr": 0.03, "momentum": momentum, "weight_decay": 0.01}
    ours = trainer(80, name, {"width": 64} if "mlp" in name else {}, epochs=6, batch_size=80, **sgd)
    assert (len(ours.in_place.layers), ours.model.trains_channels_last) == (in_place, channels_last)
    model = copy.deepcopy(ours.model).to(memory_format=torch.contiguous_format)
    model.trains_channels_last = False
    losses = plain_loop(model, ours.batches.images, ours.batches.labels, 6, **sgd)
    torch.testing.assert_close(finish(ours), model.state_dict(), atol=1e-4, rtol=1e-3)
    assert ours.curve == pytest.approx(losses, rel=1e-4)


def test_adamw_equals_torchs_own():
    ours = trainer(80, epochs=8, batch_size=80, optimizer="adamw", lr=0.01, weight_decay=0.3)
    model = copy.deepcopy(ours.model)
    losses = plain_loop(
        model, ours.batches.images, ours.batches.labels, 8, torch.optim.AdamW, lr=0.01, weight_decay=0.3
    )
    torch.testing.assert_close(finish(ours), model.state_dict(), atol=2e-4, rtol=1e-3)
    assert ours.curve == pytest.approx(losses, rel=1e-4)


def test_a_layer_that_runs_twice_or_is_overwritten_is_left_to_autograd():
    layer = torch.nn.Linear(4, 4)
    assert plain_linear_layers(torch.nn.Sequential(layer, torch.nn.ReLU())) == [layer]
    assert plain_linear_layers(torch.nn.Sequential(layer, layer)) == []
    assert plain_linear_layers(torch.nn.Sequential(layer, torch.nn.ReLU(inplace=True))) == []


def test_a_mixed_batch_is_trained_on_mixed_labels():
    training = trainer(epochs=1, batch_size=40, mixup=2.0)
    (batch,) = training.batches.chunk(0, training.model)
    shares = batch.kept * torch.eye(3)[batch.labels] + (1 - batch.kept) * torch.eye(3)[batch.labels.roll(1)]
    expected = cross_entropy(training.model.net.train()(batch.inputs), shares).item()
    finish(training)
    assert training.curve == pytest.approx([expected])


def test_projnorm_equals_two_plain_fine_tunings_of_the_initial_weights(tmp_path):
    plan, loader = make_plan("tiny", compose_sweep(TINY, ["data.per_class=5"]))
    save_labels(Run(tmp_path), loader.sets.values())
    context = Context(run=Run(tmp_path), plan=plan, ranks=CPU, read_images=lambda name: loader.sets[name].images)
    train = loader.sets[plan.suites[0].train.fingerprint]
    (trial,), subset, logits = plan.trials, random_set(30).images, torch.randn(30, 10)
    method = create_estimator("projnorm", steps=5, lr=0.05)
    method.fit(Source(logits, logits.argmax(1), net=trial_model(context, trial)))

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
    assert sorted(seen) == pytest.approx(
        sorted(training.model.normalise(training.batches.images).sum((1, 2, 3)).tolist())
    )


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


def test_a_rate_that_decays_each_epoch_is_that_of_torchs_step_schedule():
    training = trainer(epochs=3, batch_size=10, lr=0.1, lr_decay=0.96)
    optimizer = torch.optim.SGD(training.model.parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.96)
    for step in range(12):
        assert training.learning_rate(step) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_a_crop_of_the_original_is_not_squeezed(tmp_path):
    pixels = np.zeros((8, 40, 160), np.uint8)
    pixels[:, :, ::8] = pixels[:, :, 1::8] = pixels[:, :, 2::8] = pixels[:, :, 3::8] = 255
    (found,) = load(str(write_folders(tmp_path, pixels, [0, 1] * 4)), shape=Shape(32, 1), streamed=True)
    recipe = TrainConfig(batch_size=8, crop_area=0.2, crop_original=True)
    (batch,) = Batches(found.images, found.labels, recipe, 0, CPU).chunk(0, Classifier(torch.nn.Identity(), [0.5], [1]))
    edges = batch.inputs[:, 0, 0].sign().diff().ne(0).sum(1)
    # A crop is at most 4 / 3 as wide as the image is tall. The squeezed image would show 17 or more of its 39 edges.
    assert 7 <= edges.min() <= edges.max() <= 14


@pytest.mark.parametrize("recipe", [{"momentum": 0.9}, {"optimizer": "adamw", "mixup": 1.0, "mixup_chance": 1.0}])
def test_micro_batches_give_the_step_of_the_whole_batch_without_batch_norm(recipe):
    def trained(micro_batch):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
        sizes, data = [], random_set(40)
        net.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
        settings = TrainConfig(epochs=2, batch_size=19, micro_batch=micro_batch, **recipe)
        training = Trainer(Classifier(net, [0.5], [0.3]), data.images, data.labels, settings, 0, CPU)
        return finish(training), training.curve, set(sizes)

    (whole, curve, _), (parts, own_curve, sizes) = trained(None), trained(7)
    assert sizes == {6, 7}
    assert own_curve == pytest.approx(curve, rel=1e-5)
    torch.testing.assert_close(parts, whole, atol=1e-5, rtol=1e-4)
