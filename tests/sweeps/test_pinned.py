"""Results under their ids. Stored runs reuse whatever has the same id, so a result may change only with its id.

If a value differs, raise the version in `oodcast.harness.spec.ids` or `oodcast.estimators.registry`. Then
`python -m tests.sweeps.test_pinned` records the values of the new ids. It never changes that of a known one.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from oodcast.datasets.meta import MetaSets
from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.code import user_version
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import compose_sweep
from oodcast.harness.plan.estimators import describe
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.scoring import ScoreRequest, score_model
from oodcast.harness.score.trial import trial_model
from oodcast.harness.spec.ids import META_VERSION, TRAINING_VERSION
from oodcast.harness.spec.settings import MetaConfig, ModelConfig, TrainConfig
from oodcast.harness.store.cache import Cache
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.run import Run
from oodcast.harness.train.trial import Training
from tests.helpers import TINY

PINS = Path(__file__).with_name("pinned.json")
CPU = Ranks(nets.CPU)
RECIPES = [
    ["model=mlp", "train.hflip=true", "train.warmup_epochs=1"],
    ["model=mlp", "train.optimizer=adamw", "train.lr=0.001", "train.crop_area=0.5"],
    ["model=mlp", "train.mixup=1", "train.cutmix=1", "train.randaugment_ops=1"],
    ["model=mlp", "data.channels=3", "train.colour_jitter=0.3", "train.grey_chance=0.1", "train.lr_decay=0.5"],
    *([f"model={name}"] for name in ("vp_mlp", "lenet", "wrn_10_1", "vp_wrn_10_1", "vp_resnet10t")),
]
OPTIONS = {"projnorm": {"steps": 2}, "witness_scratch": {"steps": 3}, "witness": {"backbone": None, "steps": 3}}


def context_of(folder, sweep, *overrides):
    plan, loader = make_plan("pinned", compose_sweep(sweep, overrides))
    save_labels(Run(folder), loader.sets.values())
    return Context(run=Run(folder), plan=plan, ranks=CPU, read_images=lambda name: loader.sets[name].images)


def trainings(folder):
    """Short and at a low rate, so that another processor's rounding stays small."""
    brief = ["data.source=mnist_5k:test", "data.per_class=4", "data.size=16", "train.batch_size=15", "train.epochs=3"]
    for overrides in RECIPES:
        context = context_of(
            folder, "folders", *brief, "data.targets=[]", "search.seeds=1", "train.lr=0.003", *overrides
        )
        (trial,) = context.plan.trials
        training = Training(context, trial)
        training.run()
        yield f"{overrides[0]} {trial.id}", training.trainer.curve


def meta_sets(_):
    images = torch.from_numpy(np.random.default_rng(0).integers(256, size=(20, 3, 16, 16), dtype=np.uint8))
    for kind in ("pool", "photos"):
        sets = MetaSets(kind=kind, count=20, size=10, seed=0)
        yield f"{kind} {META_VERSION}", [sets.images(index, images).double().mean().item() for index in range(12)]
    laid = [sets.images(index, images[:, :, :8, :8], images) for index in range(12)]
    yield f"given photos {META_VERSION}", [each.double().mean().item() for each in laid]


def estimates(folder):
    context = context_of(folder, TINY, "data.targets=[mnist_5k:test]")
    (trial,), (suite,) = context.plan.trials, context.plan.suites
    trained = Training(context, trial).run()
    infos = [describe(name, OPTIONS.get(name, {})) for name in (*BUILT_IN, "cot+ts", "ac+reg")]
    request = ScoreRequest(
        source=suite.class_subsets[0], targets=suite.targets, estimators=infos, meta=context.plan.config.meta
    )
    for row in score_model(trial_model(context, trial, trained), request, Cache()).estimates.values():
        yield f"{row.estimator} {trial.id} {row.key}", [row.predicted]
    rng = np.random.default_rng(0)
    guesses = torch.from_numpy(rng.random((2, 5, 200)) < rng.uniform(0.5, 0.9, (2, 5, 1))).long()
    for info in (info for info in infos if info.kind == "sweep"):
        found = build_method(info.reference, {}).predict_all(guesses[0], torch.ones(200), guesses[1], [0] * 5)
        yield f"{info.name} {info.version}", found.tolist()


def defaults(_):
    """A setting at its default is left out of every id, so each default counts as a result."""
    for kind, version in ((ModelConfig, TRAINING_VERSION), (TrainConfig, TRAINING_VERSION), (MetaConfig, META_VERSION)):
        for name, value in vars(kind()).items():
            yield f"{kind.__name__}.{name} {version}", repr(value)


def users_code(folder):
    (file := folder / "own.py").write_text(
        "import math\n\ndef make(size, *, k=2):\n    return [math.pi * x for x in f'{size:{k}}']\n"
    )
    yield "the hash of a user's file", user_version(f"{file}:make")


KINDS = [trainings, meta_sets, estimates, defaults, users_code]


@pytest.mark.parametrize("kind", KINDS)
def test_an_id_has_the_result_that_it_always_had(kind, tmp_path):
    pinned, found = json.loads(PINS.read_text())[kind.__name__], dict(kind(tmp_path))
    assert found.keys() == pinned.keys()
    for key, value in found.items():
        if isinstance(value, str):
            assert value == pinned[key], key
        else:
            assert value == pytest.approx(pinned[key], rel=1e-3, abs=3e-3 if kind is estimates else 0), key


if __name__ == "__main__":
    torch.set_num_threads(1)
    pins = json.loads(PINS.read_text())
    for each in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            known = pins.get(each.__name__, {})
            pins[each.__name__] = {key: known.get(key, value) for key, value in each(Path(scratch))}
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
