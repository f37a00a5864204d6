"""`oodcast list`, and the advice after a mistyped name."""

import pytest
from omegaconf import OmegaConf

from oodcast.datasets.published import CATALOG
from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.plan.compose import RunConfig, built_in
from oodcast.harness.spec.meanings import KEYS
from tests.helpers import TINY, oodcast


def listed(*arguments):
    return dict(line.split(maxsplit=1) for line in oodcast("list", *arguments).stdout.splitlines())


def dotted(tree, prefix=""):
    for name, value in tree.items():
        yield from dotted(value, f"{prefix}{name}.") if value and isinstance(value, dict) else [prefix + name]


def test_each_list_has_all_that_there_is_and_no_more():
    assert {name for name in listed("estimators") if name.islower()} == BUILT_IN.keys()
    assert listed("data").keys() == CATALOG.keys()
    assert list(listed("sweeps")) == built_in()
    assert all(len(line.split()) > 2 for line in listed("sweeps").values())
    assert listed("keys").keys() == KEYS.keys() == set(dotted(OmegaConf.to_container(OmegaConf.structured(RunConfig))))


def test_a_word_narrows_a_list():
    assert listed("keys", "train.optimizer") == {"train.optimizer": "The optimizer (sgd or adamw; default sgd)"}
    assert "published weights" in listed("models", "convnext")["convnext_atto"]
    assert "witness" in oodcast("list", "estimators", "witnes_s", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["dmeo"], "did you mean demo"),
        ([TINY, "data=cifar_10"], "did you mean cifar10"),
        ([TINY, "train.epoch=3"], "did you mean train.epochs"),
        ([TINY, "model=resnet_18"], "did you mean resnet18"),
        ([TINY, "estimators=[hessgrad]"], "try hess_grad"),
        ([TINY, "data.source=minst:train"], "try mnist"),
    ],
)
def test_a_mistyped_name_suggests_the_nearest(arguments, meant, tmp_path):
    assert meant in oodcast("run", *arguments, "--dry-run", "--out", tmp_path, status=2).stderr
