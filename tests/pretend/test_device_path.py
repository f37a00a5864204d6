"""The code for a GPU, on a pretend device that refuses mixed tensors and counts the host's reads."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
import torch

from oodcast.estimators.registry import BUILT_IN
from tests.helpers import call_in, digit_arrays, write_folders

pytestmark = pytest.mark.xdist_group("pretend")
RUNS_THE_NET = """

class Copied(Estimator):
    needs = ("net",)

    def fit(self, source):
        self.net = source.net

    def predict(self, target):
        agrees = self.net.copy()(target.images).argmax(1) == self.net.run(target.images).logits.argmax(1)
        return agrees.double().mean().item()
"""


@pytest.fixture(scope="module")
def call():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda *arguments: pool.submit(call_in, "tests.pretend.work", *arguments).result()


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("digits"), *digit_arrays(0, 60))


def test_the_device_refuses_mistakes_and_counts_reads(call):
    assert call("refuses_mistakes") == (2, 1)


def test_every_estimator_and_the_documented_ones_give_what_the_cpu_gives(call, backbone, tmp_path):
    page = (Path(__file__).parents[2] / "docs/new-estimator.md").read_text()
    (mine := tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1] + RUNS_THE_NET)
    settings = [
        f"estimators=[all,{mine}:Sharpened,{mine}:Margin,{mine}:Copied]",
        f"options.witness.backbone={backbone}",
        *("search.seeds=3", "train.epochs=1", "meta.kind=pool", "data.target_images=100"),
    ]
    (trials, ours), (expected, theirs) = (call("sweep", tmp_path / each, settings, each) for each in ("pretend", "cpu"))
    assert trials["device"].tolist() == ["pretend"] * 3
    assert trials["train_loss"].tolist() == pytest.approx(expected["train_loss"].tolist(), rel=1e-4)
    assert set(ours.dropna(subset="predicted")["estimator"]) >= {*BUILT_IN, "sharpened", "margin", "Copied"}
    assert ours["predicted"].tolist() == pytest.approx(theirs["predicted"].tolist(), abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        ["model=vp_mlp", "train.mixup=1", "train.cutmix=1", "train.crop_area=0.5", "train.randaugment_ops=1"],
        ["train.optimizer=adamw", "train.micro_batch=5", "train.colour_jitter=0.2", "train.norms_every=1"],
        ["train.freeze_backbone=true", "train.shift=0"],
    ],
)
def test_a_training_that_is_stopped_and_resumed_has_the_loss_of_the_cpu(call, settings, tmp_path):
    resumed, _ = call("sweep", tmp_path / "device", [*settings, "train.lr=0.003"], "pretend", True)
    whole, _ = call("sweep", tmp_path / "cpu", [*settings, "train.lr=0.003"], "cpu")
    assert resumed["train_loss"][0] == pytest.approx(whole["train_loss"][0], rel=1e-3)


@pytest.mark.parametrize("size", [16, 224])
@pytest.mark.parametrize("recipe", [{"shift": 2, "hflip": True}, {"optimizer": "adamw", "crop_area": 0.5, "cutmix": 1}])
def test_the_host_reads_at_most_once_in_20_steps(call, digits, size, recipe):
    assert 1 <= call("host_reads", size, digits, recipe) <= 80 / 20


def test_meta_sets_are_made_on_the_device_as_on_the_cpu(call):
    images = torch.randint(256, (5, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    (ours, devices), (theirs, _) = (call("pooled", images, device) for device in ("pretend", "cpu"))
    assert devices == {"pretend"}
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def test_estimate_takes_a_module_that_is_on_the_device(call, backbone, digits, tmp_path):
    target = write_folders(tmp_path, *digit_arrays(100, 160, noise=20))
    ours, theirs = (call("estimated", digits, target, backbone, device) for device in ("pretend", "cpu"))
    for name in ("witness", "hess_grad"):
        assert ours[name]["accuracy"] == pytest.approx(theirs[name]["accuracy"], abs=0.02)
