"""Nets and checkpoints that were made elsewhere give what plain torch gives, or a refusal with the cause."""

import argparse
import collections
import copy
import json
import runpy
import subprocess
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import timm.utils
import torch
import torchvision
from PIL import Image
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

import oodcast as package
from oodcast import BadInput
from oodcast.estimators import Estimator
from oodcast.models.outputs import run_net
from tests.helpers import digit_arrays, oodcast, table, write_folders

pytestmark = pytest.mark.xdist_group("own models")
NETS = """
from torch import nn

def net(num_classes=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, num_classes))

def grey(num_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, num_classes))

def squashed(num_classes):
    return net(num_classes).append(nn.Softmax(1))
"""
PLAIN = {"input_size": 8, "mean": 0, "std": 1}


def fitted(net, inputs, labels, steps=80, lr=0.01):
    adam = torch.optim.Adam(net.parameters(), lr)
    for _ in range(steps):
        adam.zero_grad()
        logits = net(inputs)
        logits = getattr(logits, "logits", logits)
        nn.functional.cross_entropy(
            logits if logits.shape[1] > 1 else nn.functional.pad(logits, (1, 0)), labels
        ).backward()
        adam.step()
    return net.eval()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Digits in folders and as `ImageFolder` gives them, and a net that plain torch trained on those."""
    home, parts = tmp_path_factory.mktemp("own models"), {}
    for name, span in {"train": (0, 500), "source": (1000, 1300), "target": (1400, 1700)}.items():
        folder = write_folders(home / name, *digit_arrays(*span))
        inputs, labels = next(iter(DataLoader(ImageFolder(folder, transforms.ToTensor()), 999)))
        parts[name] = SimpleNamespace(folder=folder, inputs=inputs, labels=labels)
    (home / "nets.py").write_text(NETS)
    torch.manual_seed(0)
    made = runpy.run_path(str(home / "nets.py"))
    net = fitted(made["net"](), parts["train"].inputs, parts["train"].labels)
    torch.save(net.state_dict(), home / "net.pth")
    return SimpleNamespace(
        home=home, net=net, made=made, model=f"{home}/nets.py:net", checkpoint=home / "net.pth", **parts
    )


def figures(answer):
    return answer["source"]["accuracy"], answer["estimates"]["ac"]["accuracy"]


@torch.no_grad()
def by_hand(own, net):
    right = net(own.source.inputs).argmax(1) == own.source.labels
    return pytest.approx(
        (right.double().mean().item(), net(own.target.inputs).softmax(1).amax(1).mean().item()), abs=1e-4
    )


def on_folders(own, model, **options):
    return package.estimate(model, own.source.folder, own.target.folder, **{"estimators": "ac", **options})


def on_batches(own, net, **options):
    return package.estimate(
        net, (own.source.inputs, own.source.labels), own.target.inputs, **{"estimators": "ac", **options}
    )


class Ending(nn.Module):
    def __init__(self, net, end):
        super().__init__()
        self.net, self.end = net, end

    def forward(self, x):
        features = self.net[:-1](x)
        return self.end(self.net[-1](features), features)


ENDINGS = {
    "logits first": lambda logits, features: (logits, features),
    "features first": lambda logits, features: [features, logits],
    "dict": lambda logits, features: {"embedding": features, "out": logits},
    "auxiliary head": lambda logits, _: {"aux": -logits, "scores": logits},
    "object": lambda logits, _: SimpleNamespace(logits=logits),
    "softmax": lambda logits, _: logits.softmax(-1),
    "written-out softmax": lambda logits, _: logits.exp() / logits.exp().sum(1, keepdim=True),
    "log-softmax": lambda logits, _: logits.log_softmax(1),
    "sigmoids": lambda logits, _: torch.sigmoid(logits),
    "a map of one pixel": lambda logits, _: logits[:, :, None, None],
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_however_a_net_ends_its_logits_and_features_are_found(own, ending):
    net = Ending(own.net, ENDINGS[ending])
    assert figures(on_batches(own, net)) == by_hand(own, own.net)
    assert figures(on_folders(own, net, **PLAIN)) == by_hand(own, own.net)
    assert run_net(net, own.target.inputs).features.equal(own.net[:-1](own.target.inputs))


@pytest.mark.parametrize(
    "end",
    [
        lambda z, _: z,
        lambda z, _: z.squeeze(),
        lambda z, _: z.sigmoid(),
        lambda z, _: z.sigmoid().clamp(1e-5, 1 - 1e-5),
    ],
)
def test_one_output_stands_for_two_classes(own, tmp_path, end):
    torch.manual_seed(0)
    net = fitted(own.made["net"](1), own.train.inputs, own.train.labels % 2)
    labels, chance = own.source.labels % 2, net(own.target.inputs).sigmoid().detach()
    accuracy = ((net(own.source.inputs)[:, 0] > 0) == labels).double().mean().item()
    expected = pytest.approx((accuracy, chance.maximum(1 - chance).mean().item()), abs=1e-4)
    source = DataLoader(TensorDataset(own.source.inputs, labels.float()[:, None]), 299)
    assert figures(package.estimate(Ending(net, end), source, own.target.inputs, estimators="ac")) == expected
    torch.save(net.state_dict(), tmp_path / "one.pth")
    source = {"images": own.source.inputs, "labels": labels}
    found = package.estimate(
        own.model, source, own.target.folder, checkpoint=tmp_path / "one.pth", estimators="ac", **PLAIN
    )
    assert figures(found) == expected


def test_a_subclass_of_timms_runs_its_own_forward(own):
    class Net(timm.models.ResNet):
        def forward(self, x):
            return super().forward((x - 0.45) / 0.225)

    torch.manual_seed(0)
    net = Net(timm.models.resnet.BasicBlock, (1, 1, 1, 1), num_classes=10, channels=(16,) * 4)
    net = fitted(net, own.train.inputs, own.train.labels, 30).train()
    answer = on_batches(own, net)
    assert (net.training, figures(answer)) == (True, by_hand(own, net.eval()))


@pytest.mark.parametrize(
    "change", [lambda layer: prune.l1_unstructured(layer, "weight", 0.3), parametrizations.weight_norm]
)
def test_pruned_and_weight_normed_nets_run_as_modules_and_load_as_plain_ones(own, tmp_path, change):
    class Copier(Estimator):
        name, needs = "copier", ("net",)

        def fit(self, source):
            self.net = source.net.copy()

        def predict(self, target):
            return self.net(target.images).softmax(1).amax(1).mean().item()

    change((net := copy.deepcopy(own.net))[1])
    answer = on_batches(own, net, normalisation=([0], [1]), estimators=["ac", Copier])
    assert figures(answer) == by_hand(own, net)
    assert answer["estimates"]["copier"]["accuracy"] == pytest.approx(figures(answer)[1], abs=1e-4)
    torch.save(net.state_dict(), tmp_path / "net.pth")
    assert figures(on_folders(own, own.model, checkpoint=tmp_path / "net.pth", **PLAIN)) == by_hand(own, net)


def prefixed(prefix, net):
    return {prefix + name: value for name, value in net.state_dict().items()}


SAVED = {
    "ddp and compile": lambda net: prefixed("module._orig_mod.", net),
    "numpy beside it": lambda net: {
        "net": net.state_dict(),
        "best": np.float64(0.9),
        "curve": np.arange(3),
        "dir": Path(),
    },
    "a log in a defaultdict": lambda net: {
        "weights": net.state_dict(),
        "log": collections.defaultdict(list, loss=[1.0]),
    },
    "tensors beside it": lambda net: {
        "best": torch.tensor(0.9),
        "model": net.state_dict(),
        "rng": torch.get_rng_state(),
    },
    "a tuple with a deque": lambda net: (net.state_dict(), {"losses": collections.deque([1.0, 2.0])}, 3),
    "the whole module": lambda net: net,
    "a module in a dictionary": lambda net: {"model": nn.DataParallel(net), "epoch": 3},
    "doubles": lambda net: copy.deepcopy(net).double().state_dict(),
}


@pytest.mark.parametrize("form", SAVED)
def test_checkpoints_as_people_save_them(own, tmp_path, form):
    torch.save(SAVED[form](own.net), tmp_path / "saved")
    assert figures(on_folders(own, own.model, checkpoint=tmp_path / "saved", **PLAIN)) == by_hand(own, own.net)


def test_no_object_in_a_checkpoint_is_rebuilt(own, tmp_path):
    class Trap:
        def __reduce__(self):
            return subprocess.call, (["touch", str(tmp_path / "sprung")],)

    torch.save({"model": own.net.state_dict(), "trap": Trap()}, tmp_path / "trap.pth")
    assert figures(on_folders(own, own.model, checkpoint=tmp_path / "trap.pth", **PLAIN)) == by_hand(own, own.net)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_of_lightning_loads(own, tmp_path):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self, img_size=8, mean=(0.0,), std=(1.0,)):
            super().__init__()
            self.save_hyperparameters()
            self.backbone, self.loss = copy.deepcopy(own.net).train(), nn.CrossEntropyLoss(torch.ones(10))

        def training_step(self, batch):
            return self.loss(self.backbone(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer = lightning.Trainer(
        max_steps=3, accelerator="cpu", logger=False, default_root_dir=tmp_path, enable_progress_bar=False
    )
    trainer.fit(module := Module(), DataLoader(TensorDataset(own.train.inputs, own.train.labels), 500))
    answer = on_folders(own, own.model, checkpoint=next(tmp_path.rglob("*.ckpt")))
    assert (figures(answer), answer["model"]["entry"]) == (by_hand(own, module.backbone), "state_dict.backbone")


@pytest.fixture(scope="module")
def small(own):
    """One of timm's nets, trained at 32 pixels with timm's transform where its default is 160."""
    torch.manual_seed(0)
    net = timm.create_model("test_resnet", num_classes=10)
    transform = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": 32}, model=net))
    train, source = (
        next(iter(DataLoader(ImageFolder(each.folder, transform), 999))) for each in (own.train, own.source)
    )
    fitted(net, *train, steps=30)
    torch.save(net.state_dict(), own.home / "small.pth")
    return net, (net(source[0]).argmax(1) == source[1]).double().mean().item()


def test_timms_checkpoint_gives_its_architecture_size_and_averaged_weights(own, small, tmp_path):
    net, accuracy = small
    average = timm.utils.ModelEmaV3(timm.create_model("test_resnet", num_classes=10))
    arguments = argparse.Namespace(
        model="test_resnet", img_size=32, input_size=None, crop_pct=None, mean=None, interpolation=""
    )
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    timm.utils.CheckpointSaver(net, optimizer, arguments, average, checkpoint_dir=str(tmp_path)).save_checkpoint(0, 1.0)
    answer = on_folders(own, None, checkpoint=tmp_path / "model_best.pth.tar")
    assert answer["source"]["accuracy"] == pytest.approx(accuracy)
    assert answer["model"].items() >= {"size": 32, "entry": "state_dict", "other_entries": ["state_dict_ema"]}.items()
    with pytest.raises(BadInput, match="where chance gives"):
        on_folders(own, None, checkpoint=tmp_path / "model_best.pth.tar", checkpoint_entry="state_dict_ema")


def test_a_net_at_the_wrong_size_is_refused_with_the_size_that_fits(own, small):
    with pytest.raises(BadInput, match=r"(?s)(is called|usual 160).*at 32 x 32 pixels.*--input-size"):
        on_folders(own, "test_resnet", checkpoint=own.home / "small.pth")


def test_a_net_that_is_merely_worse_at_the_usual_normalisation_is_refused(own, tmp_path):
    net = copy.deepcopy(own.net)
    net.pretrained_cfg = {
        "input_size": (3, 8, 8),
        "crop_pct": 1,
        "interpolation": "bilinear",
        "mean": [0.6],
        "std": [1],
    }
    assert 0.3 < on_folders(own, net, allow_weak=True)["source"]["accuracy"] < 0.8
    with pytest.raises(BadInput, match=r"probably not trained with .* the mean \[0.0\] and the std \[1.0\]"):
        on_folders(own, net)


def test_a_checkpoint_of_torchvisions_script_gives_its_architecture_and_crop(own, tmp_path):
    torch.manual_seed(0)
    net = torchvision.models.squeezenet1_1(num_classes=10).eval()
    net.classifier[1].weight.data *= 20
    arguments = argparse.Namespace(
        model="squeezenet1_1", val_resize_size=37, val_crop_size=32, interpolation="bilinear"
    )
    average = torch.optim.swa_utils.AveragedModel(net).state_dict()
    torch.save({"model_ema": average, "model": net.state_dict(), "args": arguments}, tmp_path / "model_9.pth")
    steps = torchvision.transforms._presets.ImageClassification(crop_size=32, resize_size=37)
    inputs, _ = next(iter(DataLoader(ImageFolder(own.target.folder, steps), 999)))
    answer = on_folders(own, None, checkpoint=tmp_path / "model_9.pth", allow_weak=True)
    assert figures(answer)[1] == pytest.approx(net(inputs).softmax(1).amax(1).mean().item(), abs=1e-6)
    assert (answer["model"]["entry"], "where chance gives" in answer["estimates"]["recentred"]["doubt"]) == (
        "model",
        True,
    )


def test_a_net_for_grey_images_gets_one_channel(own, tmp_path):
    net = fitted(own.made["grey"](10), own.train.inputs[:, :1], own.train.labels)
    torch.save(net.state_dict(), tmp_path / "grey.pth")
    answer = on_folders(own, own.model.replace(":net", ":grey"), checkpoint=tmp_path / "grey.pth", **PLAIN)
    assert figures(answer) == by_hand(own, lambda inputs: net(inputs[:, :1]))


@pytest.mark.parametrize("batch", [None, {0: torch.export.Dim.AUTO}])
def test_an_exported_program_runs_whatever_its_batch_size(own, tmp_path, batch):
    net = nn.Sequential(*own.net, nn.Dropout(), nn.Softmax(1))
    for mode in ("train", "eval"):
        program = torch.export.export(net.train(mode == "train"), (own.source.inputs[:7],), dynamic_shapes=[batch])
        torch.export.save(program, tmp_path / f"{mode}.pt2")
    answer = on_folders(own, tmp_path / "eval.pt2", mean=0, std=1, estimators=["ac", "hess_grad"], meta_sets=4)
    assert figures(answer) == by_hand(own, own.net)
    plain = on_folders(own, own.net, estimators="hess_grad", meta_sets=4, **PLAIN)
    assert answer["estimates"]["hess_grad"] == pytest.approx(plain["estimates"]["hess_grad"], abs=1e-3)
    with pytest.raises(BadInput, match="exported in training mode"):
        on_folders(own, tmp_path / "train.pt2", mean=0, std=1)


@pytest.mark.parametrize("option", ["model", "checkpoint"])
@pytest.mark.parametrize("kind", ["ONNX", "Keras", "TorchScript"])
def test_another_format_is_named(own, tmp_path, kind, option):
    file = tmp_path / {"ONNX": "net.onnx", "Keras": "net.h5", "TorchScript": "net.pt"}[kind]
    file.write_bytes(b"\x89HDF\r\n" if kind == "Keras" else b"\x08\x08")
    if kind == "TorchScript":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("net/constants.pkl", "")
    with pytest.raises(BadInput, match=rf"in the {kind}.* format.*\.npz"):
        on_folders(own, **{"model": own.model, option: file}, **PLAIN)


PROCESSORS = {
    "ViTImageProcessor": {"size": {"height": 32, "width": 32}},
    "ConvNextImageProcessor": {"size": {"shortest_edge": 32}, "crop_pct": 0.875},
    "DeiTImageProcessor": {"size": {"height": 40, "width": 40}, "crop_size": {"height": 32, "width": 32}},
    "MobileViTImageProcessor": {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}},
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_folder_of_transformers_gives_what_its_own_processor_gives(own, tmp_path, name):
    import transformers

    torch.manual_seed(0)
    classes = sorted(ImageFolder(own.train.folder).classes, reverse=True)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16], depths=[1], id2label=dict(enumerate(classes))
    )
    net, processor = transformers.ResNetForImageClassification(config), getattr(transformers, name)(**PROCESSORS[name])
    batches = {}
    for part, span in {"train": (0, 200), "source": (1000, 1100)}.items():
        images, labels = digit_arrays(*span)
        wide = np.stack(
            [np.asarray(Image.fromarray(each).resize((60, 45), Image.Resampling.BICUBIC)) for each in images]
        )
        coloured = np.stack([wide, wide // 2, 255 - wide], 3)
        write_folders(tmp_path / part, coloured, labels)
        inputs = processor([Image.fromarray(each) for each in coloured], return_tensors="pt")["pixel_values"]
        batches[part] = inputs, torch.tensor([classes.index(label) for label in labels])
    fitted(net, *batches["train"], steps=40, lr=0.03).save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    answer = package.estimate(
        tmp_path / "model", tmp_path / "source", tmp_path / "source", estimators="ac", allow_weak=True
    )
    logits, labels = net(batches["source"][0]).logits, batches["source"][1]
    expected = (logits.argmax(1) == labels).double().mean().item(), logits.softmax(1).amax(1).mean().item()
    assert (figures(answer), answer["model"]["classes"]) == (pytest.approx(expected, abs=0.011), classes)


def with_order(own, tmp_path, order):
    state = own.net.state_dict()
    torch.save(state | {key: state[key][order] for key in ("3.weight", "3.bias")}, tmp_path / "other.pth")
    return {"checkpoint": tmp_path / "other.pth", **PLAIN}


def test_two_swapped_classes_are_refused_with_the_order_that_the_labels_suggest(own, tmp_path):
    options, names = with_order(own, tmp_path, [1, 0, *range(2, 10)]), ImageFolder(own.source.folder).classes
    names[:2] = names[1::-1]
    with pytest.raises(BadInput, match=rf"(?s)eight .* is called: five.*--classes.*suggest: {' '.join(names)}"):
        on_folders(own, own.model, **options)
    assert figures(on_folders(own, own.model, classes=names, **options)) == by_hand(own, own.net)


@pytest.mark.parametrize(
    "order", [["B", "a10", "a2"], ["a10", "a2", "B"], ["a2", "a10", "B"]], ids=["ImageFolder", "no case", "timm"]
)
def test_the_order_of_a_usual_tool_is_taken(order):
    labels = np.arange(90) % 3
    logits = 4 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(90, 3))
    answer = package.estimate(
        None, {"logits": logits, "labels": np.array(order)[labels]}, {"logits": logits}, estimators="ac"
    )
    assert (answer["model"]["classes"], answer["source"]["accuracy"]) == (order, np.mean(logits.argmax(1) == labels))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("classes", "count"), [(2, 40), (10, 100), (200, 200), (200, 600)])
def test_a_mediocre_model_in_the_right_order_is_never_refused(seed, classes, count):
    rng, labels = np.random.default_rng(seed), np.arange(count) % classes
    logits = 2.2 * np.eye(classes)[labels] + rng.normal(size=(count, classes)) + rng.normal(size=classes) / 2
    answer = package.estimate(None, {"logits": logits, "labels": labels}, {"logits": logits[::-1] * 2}, estimators="ac")
    assert "order" not in answer["estimates"]["recentred"].get("doubt", "")


def test_a_loader_whose_folder_lacks_a_class_is_refused_until_the_classes_are_given(own):
    source = ImageFolder(own.source.folder, transforms.ToTensor())
    names, source.classes = source.classes, source.classes[1:]
    source.samples = [(file, label - 1) for file, label in source.samples if label]
    with pytest.raises(BadInput, match="is called"):
        package.estimate(own.net, source, own.target.inputs)
    right = (own.net(own.source.inputs).argmax(1) == own.source.labels)[own.source.labels > 0]
    assert (
        package.estimate(own.net, source, own.target.inputs, classes=names)["source"]["accuracy"]
        == right.double().mean()
    )


def test_batches_may_be_dictionaries(own):
    items = [{"pixel_values": x, "labels": y} for x, y in zip(own.source.inputs, own.source.labels, strict=True)]
    target = DataLoader([{"image": x, "id": "a"} for x in own.target.inputs], 50)
    assert figures(package.estimate(own.net, DataLoader(items, 50), target, estimators="ac")) == by_hand(own, own.net)


def test_a_sweep_of_checkpoints_guesses_nothing_and_finds_the_order(own, tmp_path):
    sweep = ["run", "checkpoints", f"model={own.model}", f"data.source={own.source.folder}", "estimators=[ac]"]
    sweep += [f"data.targets=[{own.target.folder}]", "--out", tmp_path / "run"]
    assert "needs trained weights" in oodcast(*sweep, status=2).stderr
    sweep.append(f"model.checkpoint={own.checkpoint}")
    assert "give data.size, data.mean, data.std" in oodcast(*sweep, status=2).stderr
    sweep += ["data.size=8", "data.std=[1]"]
    assert "allow_weak=true" in oodcast(*sweep, "data.mean=[5]", status=2).stderr
    assert "3 x 8 x 8, no crop" in oodcast(*sweep, "data.mean=[0]").stdout
    right = own.net(own.target.inputs).argmax(1) == own.target.labels
    assert table(tmp_path / "run", "evaluations")["accuracy"].item() == pytest.approx(right.double().mean().item())
    oodcast("clean", tmp_path / "run")
    oodcast("score", tmp_path / "run", "--estimator", "fid", "--dry-run")


@pytest.fixture(scope="module")
def trained(own):
    """A sweep from Python, of a net with and without a softmax, whose target has some of the training images."""

    class Half(Estimator):
        name = "half"

        def predict(self, target):
            return target.confidence.mean().item() / 2

    settings = {"data.source": own.train.folder, "data.targets": [own.target.folder, own.train.folder], "data.size": 8}
    settings |= {"search.grid.model": [own.model, own.model.replace(":net", ":squashed")], "search.seeds": 1}
    return package.run(
        "folders", settings, "train.shift=0", "train.lr=0.05", estimators=["ac", Half], out=own.home / "run"
    )


def test_a_softmax_at_the_end_changes_no_result_of_a_sweep(trained):
    plain, squashed = (each["predicted"].tolist() for _, each in trained.estimates.groupby("model"))
    assert squashed == pytest.approx(plain, abs=1e-3)
    assert plain[1] == pytest.approx(plain[0] / 2)


def test_overlap_reaches_the_tables_the_report_and_a_notebook(own, trained):
    shares = trained.evaluations.groupby("target")["overlap"].max().to_dict()
    assert shares == {"target": 0, "train": pytest.approx(0.8, abs=0.01)}
    warning = f"{round(500 * shares['train'])} of the 500 images of train are also trained on"
    assert warning in (own.home / "run" / "report.html").read_text()
    assert warning in trained._repr_html_()
    assert "also in the source" in (own.home / "run" / "tables" / "leaderboard.md").read_text()


def test_an_instance_can_be_scored_from_python(own, trained, tmp_path):
    class Constant(Estimator):
        def __init__(self, value):
            self.name, self.value = f"always {value}", value

        def predict(self, target):
            return self.value

    tables = package.score(own.home / "run", estimators=[Constant(0.25), Constant(85.0)], out=tmp_path)
    assert set(tables.estimates.query("estimator == 'always 0.25'")["predicted"]) == {0.25}
    assert all("it gave 85.0" in note for note in tables.estimates.query("estimator == 'always 85.0'")["note"])


def test_a_trial_keeps_its_own_preprocessing_however_it_is_given(own, trained):
    trial = package.pick(own.home / "run", only=["model=nets.py:net"])
    expected = figures(on_folders(own, trial))
    assert figures(on_folders(own, own.model, checkpoint=trial / "weights.pt")) == expected
    model = package.load_model(trial)
    assert figures(on_folders(own, model)) == pytest.approx(expected)
    with pytest.raises(BadInput, match="leave out --input-size"):
        on_folders(own, trial, input_size=16)
    assert model.classes == ImageFolder(own.train.folder).classes
    assert model(255 * own.target.inputs).softmax(1).amax(1).mean().item() == pytest.approx(expected[1], abs=1e-4)
    for wrong in (own.target.inputs, (own.target.inputs - 0.5) / 0.2):
        with pytest.raises(ValueError, match="from 0 to 255"):
            model(wrong)
    with pytest.raises(ValueError, match="n x 3 x 8 x 8"):
        model(torch.zeros(1, 8, 8, 3, dtype=torch.uint8))


def test_each_target_and_checkpoint_gets_an_answer(own, tmp_path):
    other = fitted(copy.deepcopy(own.net), own.train.inputs, own.train.labels, 5)
    torch.save(other.state_dict(), tmp_path / "later.pth")
    arguments = ["estimate", "--model", own.model, "--input-size", 8, "--mean", 0, "--std", 1, "--estimator", "ac"]
    arguments += ["--source", own.source.folder, "--target", own.target.folder, "--target", own.source.folder]
    arguments += ["--checkpoint", own.checkpoint, "--checkpoint", tmp_path / "later.pth", "--train", own.source.folder]
    found = json.loads(oodcast(*arguments, "--json").stdout)["answers"]
    assert [(Path(each["checkpoint"]).name, Path(each["target"]).name) for each in found] == [
        (checkpoint, target) for checkpoint in ("net.pth", "later.pth") for target in ("target", "source")
    ]
    assert (figures(found[0]), figures(found[2])) == (by_hand(own, own.net), by_hand(own, other))
    assert "also trained on" in found[0]["estimates"]["recentred"]["doubt"]
    assert found[1]["warnings"][-1].endswith("source are also in the source")
    assert oodcast(*arguments).stdout.count("Source:   accuracy") == 2


def saved(own, convert, key="logits", rows=slice(None), estimators="ac"):
    source = {key: convert(own.net(own.source.inputs)), "labels": own.source.labels}
    return package.estimate(None, source, {key: convert(own.net(own.target.inputs[rows]))}, estimators=estimators)


@pytest.mark.parametrize(
    "convert",
    [
        lambda logits: logits.softmax(1),
        lambda logits: logits.softmax(1).bfloat16(),
        lambda logits: logits.softmax(1).round(decimals=2),
        lambda logits: (100 * logits.softmax(1)).round(),
    ],
)
def test_probabilities_are_read_only_under_their_own_name(own, convert):
    with pytest.raises(BadInput, match="these are probabilities"):
        saved(own, convert)
    assert figures(saved(own, convert, "probabilities")) == pytest.approx(figures(saved(own, lambda x: x)), abs=0.01)


@pytest.mark.parametrize("key", ["logits", "probabilities"])
@pytest.mark.parametrize("scale", [1, 100, 255])
def test_sigmoid_scores_are_refused(own, key, scale):
    with pytest.raises(BadInput, match="sigmoid scores"):
        saved(own, lambda logits: scale * logits.sigmoid(), key)


def test_a_target_of_two_classes_or_a_few_images_is_doubted_and_a_whole_one_is_not(own):
    def doubt(rows):
        return saved(own, lambda logits: logits, rows=rows, estimators="cot+ts")["estimates"]["cot+ts"].get("doubt", "")

    assert doubt(slice(None)) == ""
    assert "too few images (10)" in doubt(slice(None, None, 30))
    assert "shares of the predicted classes have moved" in doubt(own.target.labels < 2)
    assert "assumes the source's class balance" in doubt(own.target.labels < 8)
    answer = saved(own, lambda logits: logits, rows=own.target.labels == 0)
    shares = own.net(own.target.inputs[own.target.labels == 0]).argmax(1).bincount(minlength=10).double()
    assert list(answer["predicted_shares"]["target"].values()) == pytest.approx((shares / shares.sum()).tolist())
    assert str(answer).splitlines()[1].startswith("Do not rely on it")


def test_mean_and_std_are_applied_to_tensors_and_refused_for_batches(own):
    net, options = nn.Sequential(transforms.Normalize([-1], [2]), own.net), {"input_size": 8, "mean": 0.5, "std": 0.5}
    source = TensorDataset(own.source.inputs, own.source.labels)
    assert figures(package.estimate(net, source, own.target.inputs, estimators="ac", **options)) == by_hand(
        own, own.net
    )
    with pytest.raises(BadInput, match="normalisation="):
        package.estimate(net, DataLoader(source, 50), own.target.inputs, **options)


@pytest.mark.parametrize("change", [lambda x: 255 * x, lambda x: 2 * x - 1])
def test_a_target_with_another_transform_is_refused(own, change):
    with pytest.raises(BadInput, match="differ in scale"):
        package.estimate(own.net, (own.source.inputs, own.source.labels.tolist()), change(own.target.inputs))


def test_stored_arguments_build_the_net_and_unused_tensors_are_doubted(own, tmp_path):
    (tmp_path / "cooled.py").write_text(
        NETS + "def cooled(heat=1.0):\n    made = net()\n"
        "    made.register_forward_hook(lambda _, __, z: z / heat)\n    return made"
    )
    stored = {
        "hyper_parameters": {"heat": 3.0, "lr": 0.1},
        "mean": np.zeros(3),
        "std": torch.ones(3),
        "img_size": (8, 8),
    }
    torch.save({"state_dict": own.net.state_dict(), **stored}, tmp_path / "lit.ckpt")
    options = {"model": f"{tmp_path}/cooled.py:cooled", "checkpoint": tmp_path / "lit.ckpt"}
    assert figures(on_folders(own, **options)) == by_hand(own, lambda x: own.net(x) / 3)
    assert figures(on_folders(own, model_options={"heat": 2}, **options)) == by_hand(own, lambda x: own.net(x) / 2)

    torch.save({"temperature": torch.ones(1), **prefixed("model.", own.net)}, tmp_path / "wrapped.pth")
    answer = on_folders(own, own.model, checkpoint=tmp_path / "wrapped.pth", **PLAIN)
    assert "does not use (temperature)" in answer["estimates"]["recentred"]["doubt"]


def test_a_whole_module_with_other_layers_or_an_oblong_input_is_refused(own, tmp_path):
    torch.save(nn.Sequential(*own.net[:2], nn.Tanh(), own.net[3]), tmp_path / "whole.pth")
    with pytest.raises(BadInput, match="layer 2 is Tanh"):
        on_folders(own, own.model, checkpoint=tmp_path / "whole.pth", **PLAIN)
    torch.save({"model": own.net.state_dict(), "input_size": [3, 16, 8]}, tmp_path / "oblong.pth")
    with pytest.raises(BadInput, match="images of 16 x 8"):
        on_folders(own, own.model, checkpoint=tmp_path / "oblong.pth", mean=0, std=1)


def test_of_two_outputs_that_could_be_the_logits_the_one_taken_is_named(own):
    assert "the first is taken" in on_batches(own, Ending(own.net, lambda z, _: (z, -z)))["warnings"][0]


def test_the_source_shows_that_small_probabilities_are_percentages():
    source = {"probabilities": np.tile([1.0, 99.0], 50), "labels": np.tile([-1, 1], 50)}
    answer = package.estimate(None, source, {"probabilities": np.full(60, 0.8)}, estimators="ac")
    assert figures(answer) == pytest.approx((1, 0.992))


def test_a_trial_knows_the_images_that_it_was_trained_on(own, trained):
    trial = package.pick(own.home / "run", only=["model=nets.py:net"])
    answer = package.estimate(trial, own.train.folder, own.target.folder, estimators="ac")
    assert "also trained on" in answer["estimates"]["recentred"]["doubt"]
