"""A model that was trained elsewhere: its architecture, its weights, and the input that it expects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oodcast.harness.code import is_user_code, short_name
from oodcast.harness.errors import BadInput, as_bad_input, describe
from oodcast.harness.runtime import nets
from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.settings import ModelConfig, check_normalisation
from oodcast.harness.store.run import TrialFolder
from oodcast.models import Classifier, publishers
from oodcast.models.checkpoints import Checkpoint, read_checkpoint
from oodcast.models.exported import Exported
from oodcast.models.formats import NPZ_WAY
from oodcast.models.outputs import ambiguity, run_net
from oodcast.models.weights import OtherNet, Weights, find_weights

type Spelling = Callable[[str], str]
"""From a setting's name, such as `size`, to the option or key by which the user gives it."""
GEOMETRY = ("size", "crop", "crop_mode", "interpolation")
INPUT = (*GEOMETRY, "channels", "pixel_range", "mean", "std")


@dataclass(frozen=True, kw_only=True)
class Brought:
    model: Classifier
    input: Preprocessing
    outputs: int
    """The number of classes."""
    config: ModelConfig = field(default_factory=ModelConfig)
    classes: list[str] | None = None
    """In the order of the logits, if that is certain."""
    likely_classes: list[str] | None = None
    """The names that its files give, which may be placeholders."""
    assumed: frozenset[str] = frozenset()
    """The settings that are the architecture's defaults, and need not be those of these weights."""
    weights: str = ""
    entry: str = ""
    other_entries: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    trial: TrialFolder | None = None


def bring(config: ModelConfig, stated: dict[str, Any], spell: Spelling, device: torch.device = nets.CPU) -> Brought:
    """`stated` has what the user gave of `INPUT` and `classes`. That wins over the checkpoint and the architecture."""
    base, (config, trial) = config.name, _located(config)
    if trial:
        return _trial(config, trial, stated, spell, device)
    checkpoint = None
    if config.checkpoint:
        with as_bad_input(f"{spell('checkpoint')} {config.checkpoint}"):
            checkpoint = read_checkpoint(Path(config.checkpoint))
            config = replace(config, name=config.name or _architecture_named_in(checkpoint, spell))
    with as_bad_input(f"{spell('model')} {short_name(config.name)}"):
        if not is_user_code(config.name):
            config = replace(config, name=publishers.full_name(config.name))
        if base and base != config.name and config.name.startswith(publishers.TRANSFORMERS):
            # A folder of checkpoints may lack the processor of the model from which they were trained.
            usual = publishers.published(publishers.full_name(base)) | publishers.published(config.name)
            stated = {
                key: usual[key] for key in ("mean", "std", *([] if "size" in stated else GEOMETRY)) if key in usual
            } | stated
        if checkpoint and "val_crop_size" in checkpoint.settings and ":" not in config.name:
            config = replace(config, name=_torchvisions(config.name) or config.name)
        try:
            return _from_files(config, checkpoint, stated, spell, device)
        except OtherNet:
            # timm and torchvision share many names, for nets whose parameters are named differently.
            if not (theirs := _torchvisions(config.name)):
                raise
            return _from_files(replace(config, name=theirs), checkpoint, stated, spell, device)


def bring_module(net: nn.Module, stated: dict[str, Any], spell: Spelling) -> Brought:
    """A module of the caller's own, which stays on its device."""
    usual = publishers.timm_settings(getattr(net, "pretrained_cfg", {}))
    device = next(net.parameters(), torch.empty(0)).device

    def make(channels: int) -> Brought:
        given = _preprocessing(stated, usual, channels, spell)
        model = Classifier(net, given.mean, given.std, classes=stated.get("classes", ())).to(device)
        assumed = frozenset({"size", "mean"} - stated.keys())
        return _probed(model, given, classes=stated.get("classes"), assumed=assumed)

    with as_bad_input("model"):
        return _with_any_channels(make, stated)


def _located(config: ModelConfig) -> tuple[ModelConfig, TrialFolder | None]:
    """The trial that the model or its checkpoint belongs to. A folder that is given as the checkpoint is the model."""
    checkpoint = Path(config.checkpoint).expanduser().absolute() if config.checkpoint else None
    if checkpoint and checkpoint.is_dir():
        config, checkpoint = replace(config, name=str(checkpoint), checkpoint=None), None
    if config.name and (trial := TrialFolder(Path(config.name).expanduser())).training.exists():
        return replace(config, name=""), trial
    if checkpoint and checkpoint.name == "weights.pt" and (trial := TrialFolder(checkpoint.parent)).training.exists():
        return config, trial
    return config, None


def _trial(
    config: ModelConfig, trial: TrialFolder, stated: dict[str, Any], spell: Spelling, device: torch.device
) -> Brought:
    with as_bad_input(str(trial.path)):
        spec = nets.trained_spec(trial)
        if config.name and short_name(config.name) != short_name(spec.model.name):
            raise ValueError(f"this trial's model is {short_name(spec.model.name)}, and not {short_name(config.name)}")
        check_as_trained(stated, spec.input, spec.classes, spell)
        given = replace(spec.input, pixel_range=stated.get("pixel_range", spec.input.pixel_range))
        weights = config.checkpoint or str(trial.weights)
        # The user's name for a model file is kept, since the trial's copy of it may go with its run.
        model = replace(spec.model, name=config.name or spec.model.name, checkpoint=weights)
        loaded = nets.load(replace(spec, model=replace(spec.model, checkpoint=weights), weights=""), device)
    facts: dict[str, Any] = {"classes": spec.classes, "outputs": len(spec.classes), "weights": weights}
    return Brought(model=loaded, input=given, config=model, trial=trial, **facts)


def check_as_trained(stated: dict[str, Any], given: Preprocessing, classes: list[str], spell: Spelling) -> None:
    for name, value in stated.items():
        own = classes if name == "classes" else getattr(given, name)
        if value != own and name != "pixel_range":
            raise BadInput(f"the trial's own {name} is {own}: leave out {spell(name)}")


def _stored_options(name: str, checkpoint: Checkpoint) -> dict[str, Any]:
    """The arguments with which the training script built the net."""
    if is_user_code(name):
        accepted = nets.parameters_of(name)
        return {key: value for key, value in checkpoint.hyper_parameters.items() if key in accepted}
    return publishers.timm_options(checkpoint.settings) if ":" not in name else {}


def _architecture_named_in(checkpoint: Checkpoint, spell: Spelling) -> str:
    """Only a plain name is taken, so that a checkpoint cannot point to a file of code."""
    for name in (checkpoint.settings.get(key) for key in ("arch", "model")):
        if isinstance(name, str) and name.replace(".", "_").isidentifier():
            return name
    raise ValueError(f"it does not name its architecture: give {spell('model')}")


def _torchvisions(name: str) -> str | None:
    from torchvision.models import list_models

    return publishers.TORCHVISION + name if name in list_models() else None


def _from_files(
    config: ModelConfig, checkpoint: Checkpoint | None, stated: dict[str, Any], spell: Spelling, device: torch.device
) -> Brought:
    stored = _stored_options(config.name, checkpoint) if checkpoint else {}
    config = replace(config, pretrained=not checkpoint, options=stored | config.options)
    usual = {} if is_user_code(config.name) else publishers.published(config.name)
    noted = publishers.recorded(checkpoint.settings) if checkpoint else {}
    if config.name.startswith(publishers.EXPORTED):
        _, channels, height, width = Exported(publishers.local_files(config.name)[0]).shape
        stated = stated | ({"channels": channels} if channels else {})
        usual = {"size": (height, width) if height and width else None}
    elif not (checkpoint or usual or is_user_code(config.name)):
        nets.architecture(config, 2, Preprocessing(size=32, mean=[0], std=[1]))  # Its error says what is wrong.

    def make(channels: int) -> Brought:
        given, own, count = _preprocessing(stated, usual | noted, channels, spell), config, usual.get("outputs")
        weights = Weights("", {}, [], [])
        if checkpoint:
            count, weights = _class_count(config, given, checkpoint)
        if count == 1 and not config.name.startswith(publishers.TRANSFORMERS):
            own = replace(config, options=config.options | {"num_classes": 1})
        numbers = [str(number) for number in range(max(2, count) if count else len(stated.get("classes", ())))]
        model = nets.load(ModelSpec(model=own, input=given, classes=numbers), device)
        unused = ", ".join(weights.unused[:6])
        doubt = f"the checkpoint has tensors that this net does not use ({unused}), so the saved model may differ"
        return _probed(
            model,
            given,
            doubts=[doubt] if unused and not config.checkpoint_entry else [],
            config=own,
            classes=stated.get("classes"),
            likely_classes=noted.get("classes") if checkpoint else usual.get("classes"),
            assumed=frozenset({"size", "mean"} - stated.keys() - noted.keys() if checkpoint else ()),
            weights=config.checkpoint or ("those that its code loads" if is_user_code(config.name) else "pretrained"),
            entry=weights.entry,
            other_entries=weights.others,
        )

    return _with_any_channels(make, stated)


def _with_any_channels(make: Callable[[int], Brought], stated: dict[str, Any]) -> Brought:
    """A net that cannot take colour images is tried on grey ones."""
    try:
        return make(stated.get("channels", 3))
    except (RuntimeError, ValueError) as error:
        if "channels" in stated or isinstance(error, OtherNet):
            raise
        try:
            return make(1)
        except RuntimeError, ValueError, BadInput:
            raise error from None


def _preprocessing(stated: dict[str, Any], known: dict[str, Any], channels: int, spell: Spelling) -> Preprocessing:
    if "size" in stated:  # The whole image is then resized, unless a crop is stated too.
        known = {key: value for key, value in known.items() if key not in ("crop", "crop_mode")}
    found = {key: value for key, value in (known | stated).items() if key in INPUT and value is not None}
    if channels == 1:
        found = {
            key: value for key, value in found.items() if key in stated or key not in ("mean", "std") or len(value) == 1
        }
    if absent := [spell(key) for key in ("size", "mean", "std") if key not in found]:
        raise BadInput(
            f"the size and normalisation that this model was trained with are not known: give {', '.join(absent)}. "
            "For ToTensor() alone, the mean is 0 and the std is 1"
        )
    if isinstance(sides := found["size"], list | tuple):
        if len(set(sides)) > 1:
            raise ValueError(f"it takes images of {sides[0]} x {sides[1]}, and oodcast makes square ones. {NPZ_WAY}")
        found["size"] = sides[0]
    check_normalisation(found["mean"], found["std"], channels, f"{spell('mean')} and {spell('std')}")
    found.update(channels=channels, mean=list(found["mean"]), std=list(found["std"]))
    return Preprocessing(**found)


def _class_count(config: ModelConfig, given: Preprocessing, checkpoint: Checkpoint) -> tuple[int | None, Weights]:
    """It is the length of whatever changes with it. None if the net takes no such number."""
    two, three = (nets.architecture(config, count, given) for count in (2, 3))
    weights, other = find_weights(two, checkpoint, config.checkpoint_entry), three.state_dict()
    for name, value in reversed(two.state_dict().items()):
        if not nn.parameter.is_lazy(value) and (value.shape[:1], other[name].shape[:1]) == ((2,), (3,)):
            return len(weights.state[name]), weights
    return None, weights


@torch.no_grad()
def _probed(model: Classifier, given: Preprocessing, **facts: Any) -> Brought:
    blank = torch.zeros(2, given.channels, given.size, given.size, dtype=torch.uint8, device=model.gain.device)
    try:
        found = run_net(model.net, model.normalise(blank), len(model.classes))
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"it cannot take images of {given.size} x {given.size} ({describe(error)})") from error
    return Brought(model=model, input=given, outputs=found.logits.shape[1], warnings=ambiguity(found.choices), **facts)
