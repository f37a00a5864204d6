"""`oodcast estimate`, and the function of the same name."""

import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

import oodcast as package
from oodcast.harness.cli import main
from tests.data.test_own_files import Trap
from tests.helpers import TINY, digit_arrays, oodcast, table, write_folders

pytestmark = pytest.mark.xdist_group("estimate")


@pytest.fixture
def estimate(capsys):
    def call(*arguments, status=0):
        assert main(["estimate", *map(str, arguments), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return call


def accuracies(answer):
    return {name: each["accuracy"] for name, each in answer["estimates"].items()}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A timm net, briefly trained in plain torch on ImageFolder's order of classes, where "Zero" comes first."""
    home = tmp_path_factory.mktemp("estimate")
    for name, span, noise in (("train", (0, 400), 0), ("source", (400, 520), 0), ("target", (520, 600), 60)):
        images, labels = digit_arrays(*span, noise=noise)
        write_folders(home / name, images.repeat(2, 1).repeat(2, 2), np.char.replace(labels, "zero", "Zero"))
    torch.manual_seed(0)
    net = timm.create_model("test_resnet", num_classes=10)
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(8):
        for images, labels in loader(home / "train", shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(images), labels).backward()
            optimizer.step()
    torch.save(net.state_dict(), home / "net.pth")
    save_file(net.state_dict(), home / "net.safetensors")
    return home


NORMALISATION = [timm.get_pretrained_cfg("test_resnet").mean, timm.get_pretrained_cfg("test_resnet").std]


def loader(folder, transform=None, **options):
    transform = transform or transforms.Compose([transforms.ToTensor(), transforms.Normalize(*NORMALISATION)])
    return DataLoader(ImageFolder(folder, transform), 50, **options)


def trained(home):
    return timm.create_model("test_resnet", num_classes=10, checkpoint_path=home / "net.pth")


def outputs(net, batches):
    with torch.no_grad():
        images, labels = map(torch.cat, zip(*batches, strict=True))
        features = net.eval().forward_head(net.forward_features(images), pre_logits=True)
        return {"logits": net(images).numpy(), "features": features.numpy(), "labels": labels.numpy()}


def test_folders_arrays_and_loaders_give_one_answer(home, estimate, tmp_path):
    names = ["source", "target", "train"]
    for name in names:
        np.savez(tmp_path / name, **(known := outputs(trained(home), loader(home / name))))
        if name == "source":
            accuracy = np.mean(known["logits"].argmax(1) == known["labels"])
    folders = [each for name in names for each in (f"--{name}", home / name)]
    model = ["--model", "test_resnet", "--checkpoint", home / "net.safetensors", "--input-size", 16]
    by_folder = estimate(*folders, *model, "--estimator", "all", "--meta-sets", 6)
    by_array = estimate(
        *(each for name in names for each in (f"--{name}", tmp_path / f"{name}.npz")), "--estimator", "all"
    )
    net, state = trained(home), torch.get_rng_state()
    source, target, train = (loader(home / name) for name in names)
    by_loader = package.estimate(
        net, source, target, train=train, estimators=["all"], normalisation=NORMALISATION, meta_sets=6
    )

    assert 0.5 < accuracies(by_folder)["source_accuracy"] == accuracy
    assert {"ac", "cot+ts", "atc_dist", by_array["recommended"]} <= by_array["estimates"].keys()
    for other in (by_folder, by_loader):
        assert {name: accuracies(other)[name] for name in accuracies(by_array)} == pytest.approx(
            accuracies(by_array), abs=1e-4
        )
        assert set(other["skipped"]) == {"projnorm", "projnorm+ts", "gde", "aline_s", "aline_d", "witness"}
        assert other["recommended"] == "witness_scratch"
    assert by_array["skipped"]["hess_grad"] == "it needs the model and images"
    assert (net.training, torch.equal(torch.get_rng_state(), state)) == (True, True)


def test_a_timm_model_gets_its_own_preprocessing(home, estimate, tmp_path):
    for index, pixels in enumerate(digit_arrays(0, 12)[0]):
        (tmp_path / "wide").mkdir(exist_ok=True)
        Image.fromarray(pixels).resize((300, 200), Image.Resampling.BICUBIC).save(tmp_path / "wide" / f"{index}.png")
    net = trained(home)
    theirs = outputs(net, loader(tmp_path, timm.data.create_transform(**timm.data.resolve_model_data_config(net))))
    model = ["--model", "test_resnet", "--checkpoint", home / "net.pth", "--estimator", "ac", "--allow-weak"]
    ours = estimate("--source", home / "source", "--target", tmp_path / "wide", *model)
    assert accuracies(ours)["ac"] == pytest.approx(
        torch.tensor(theirs["logits"]).softmax(1).amax(1).mean().item(), abs=1e-5
    )


def test_a_trial_gives_what_its_sweep_gave(estimate, tmp_path):
    oodcast("run", TINY, "estimators=[ac]", "--out", tmp_path)
    found = estimate(
        "--source", "mnist_5k:test", "--target", "optical_digits:test", "--model", *tmp_path.glob("trials/*")
    )
    assert accuracies(found)["ac"] == pytest.approx(table(tmp_path, "estimates")["predicted"][0])
    assert "only when asked for" in found["skipped"]["hess_grad"]


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("target", {"logits": np.ones((5, 4))}, "target.npz has 4 classes, but the source has 3"),
        ("target", {"logits": np.array([[1, 2, 3], [1, np.nan, 3]])}, "target.npz: row 1 of the logits has NaN"),
        ("target", {"logits": np.ones(3)}, "target.npz: logits must be samples x classes"),
        ("target", {"logits": np.full((5, 3), 1 / 3)}, "target.npz: these are probabilities"),
        ("target", {"features": np.ones((4, 2))}, "target.npz: features must have a row for each"),
        ("target", {"features": np.ones((5, 7))}, "target.npz has 7 features"),
        ("source", {"labels": np.arange(5)}, "source.npz: labels must be whole, from 0 to 2"),
        ("source", {"labels": np.arange(2)}, "source.npz: labels must be 5 numbers"),
        ("source", {"labels": None}, "source.npz: it has no array named labels"),
    ],
)
def test_bad_outputs_name_their_file_and_cause(estimate, tmp_path, file, change, named):
    sound = {"logits": np.random.default_rng(0).normal(size=(5, 3)), "features": np.ones((5, 2)), "labels": np.zeros(5)}
    for name in ("source", "target"):
        arrays = sound | ({"features": None} if "logits" in change else {}) | (change if name == file else {})
        np.savez(tmp_path / name, **{key: value for key, value in arrays.items() if value is not None})
    assert named in estimate("--source", tmp_path / "source.npz", "--target", tmp_path / "target.npz", status=2)


def test_bad_checkpoints_are_named_and_run_no_code(home, estimate, tmp_path):
    torch.save({"model": Trap(tmp_path / "sprung")}, tmp_path / "trap.pth")
    torch.save(timm.create_model("test_resnet", num_classes=4).state_dict(), tmp_path / "four.pth")
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    causes = {"trap": "could run code", "four": "it has 10 classes, but the model has 4", "other": "of another net"}
    for name, cause in causes.items():
        model = ["--model", "test_resnet", "--checkpoint", tmp_path / f"{name}.pth", "--input-size", 16]
        assert cause in estimate("--source", home / "source", "--target", home / "target", *model, status=2)
    assert not (tmp_path / "sprung").exists()


def test_on_many_logits_the_slow_estimators_run_only_when_asked_for(monkeypatch):
    logits = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
    sets = {
        "source": {"logits": logits, "labels": (logits + logits.roll(1, 0)).argmax(1)},
        "target": {"logits": -logits},
    }
    whole = package.estimate(**sets)["estimates"]
    monkeypatch.setattr("oodcast.harness.api.estimate.answers.MOST_LOGITS", 200)
    answer = package.estimate(**sets)
    assert "so many logits" in answer["skipped"]["cot+ts"]
    assert {"recentred", "atc_mc+ts"} < answer["estimates"].keys()
    assert answer["estimates"] == {name: whole[name] for name in answer["estimates"]}
    assert package.estimate(**sets, estimators="all")["estimates"] == whole
