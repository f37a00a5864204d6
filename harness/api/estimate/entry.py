"""`oodcast.estimate`, which `oodcast estimate` calls too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from torch import nn
from torch.utils.data import DataLoader, Dataset

from oodcast.harness.api.estimate.answers import Judged, answers, chosen_estimators
from oodcast.harness.api.estimate.conclude import Wishes, conclude
from oodcast.harness.api.estimate.forms import check_fixed_order, read_inputs
from oodcast.harness.api.estimate.images import ImageSets
from oodcast.harness.api.estimate.inputs import option_of
from oodcast.harness.api.estimate.label_file import LabelFile
from oodcast.harness.api.estimate.labels import read_ask
from oodcast.harness.api.estimate.text import Answer
from oodcast.harness.api.notebook import references_to
from oodcast.harness.code import forget_files
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.score.methods import kept_random_state
from oodcast.harness.spec.settings import DataConfig, MetaConfig, ModelConfig, check_pixel_range, check_value
from oodcast.harness.store.user_cache import UserCache

type Place = str | PathLike[str]


def estimate(
    model: nn.Module | Place | None = None,
    source: Any = None,
    target: Any = None,
    *,
    train: Any = None,
    checkpoint: Place | Sequence[Place] | None = None,
    checkpoint_entry: str | None = None,
    model_options: Mapping[str, Any] | None = None,
    input_size: int | None = None,
    crop: float | None = None,
    interpolation: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None,
    pixel_range: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    allow_weak: bool = False,
    estimators: Any = (),
    meta_sets: int = MetaConfig.sets,
    backbone: str | Sequence[str] | None = None,
    labels: Place | None = None,
    ask: float | str | None = None,
    seed: int = 0,
    fail_below: float | None = None,
    out: Place | None = None,
) -> Answer:
    """Estimate a model's accuracy on `target`, whose labels are not read. docs/estimate.md has the details.

    The arguments are the options of `oodcast estimate`. `model` may also be a module, a set may also be a loader, a
    `Dataset` or a dictionary of arrays, and an estimator may also be a class or an instance. `mean` and `std` are
    applied to raw images, and `normalisation` is the `(mean, std)` that a loader has already applied. Several targets
    or checkpoints give an answer for each. The module and the random state are left as they were.
    """
    if source is None or target is None:
        raise BadInput("give both a source and a target")
    forget_files()
    if not isinstance(model, nn.Module | str | PathLike | None):
        raise BadInput(f"model must be a torch.nn.Module or a name, and not a {type(model).__name__}")
    prepares = any(each is not None for each in (input_size, crop, interpolation, mean, std, pixel_range))
    if normalisation is not None:
        with as_bad_input("normalisation must be (mean, std)"):
            mean, std = normalisation
    stated = _stated(
        size=input_size, crop=crop, interpolation=interpolation, mean=mean, std=std, pixel_range=pixel_range
    )
    if classes is not None:
        stated["classes"] = [str(name) for name in classes]
    check_value("--meta-sets", meta_sets, MetaConfig.__dataclass_fields__["sets"].metadata)
    asked = references_to(estimators, for_jobs=False)
    backbones = [backbone] if isinstance(backbone, str) else backbone or []
    chosen, cache = chosen_estimators(asked, backbones), UserCache()
    labels_path, folder = (None if each is None else Path(each).expanduser().absolute() for each in (labels, out))
    wanted = None if ask is None else read_ask(ask)
    wishes = Wishes(labels=labels_path, ask=wanted, seed=seed, fail_below=fail_below, out=folder)
    checkpoints = [checkpoint] if isinstance(checkpoint, str | PathLike) else list(checkpoint or [])
    files: list[str | None] = [fspath(each) for each in dict.fromkeys(checkpoints)] or [None]
    sets = ImageSets(_named("source", source), _targets(target), None if train is None else _named("train", train))
    if labels_path or folder:
        check_fixed_order(sets.targets)
    if isinstance(model, nn.Module) and checkpoints:
        raise BadInput("checkpoint: load it into the module, or give the model by its name")
    found: list[Judged] = []
    label_file = None
    with kept_random_state(), _evaluating(model):
        for file in files:
            config = ModelConfig(
                name="", checkpoint=file, checkpoint_entry=checkpoint_entry, options=dict(model_options or {})
            )
            inputs = read_inputs(model, config, sets, stated, cache, allow_weak=allow_weak, prepares=prepares)
            # The file is read before the witnesses run, so that a mistake in it shows early.
            if labels_path and not label_file:
                origins = {part.name: part.origins for part in inputs.targets if part.origins}
                label_file = LabelFile(labels_path, origins, may_be_new=bool(wanted))
            each = answers(inputs, chosen, asked, MetaConfig(sets=meta_sets), cache)
            for name, judged in zip(sets.targets, each, strict=True):
                judged.answer = {"target": name, "checkpoint": file} | judged.answer
                found.append(judged)
    answer = conclude(found, label_file, wishes)
    answer.lists_all = bool(asked)
    return answer


def _stated(**settings: Any) -> dict[str, Any]:
    stated = {name: value for name, value in settings.items() if value is not None}
    if isinstance(sides := stated.get("size"), Sequence):
        if len(set(sides)) != 1:
            raise BadInput(f"--input-size is the side of a square, and cannot be {sides}")
        stated["size"] = sides[0]
    for name in stated.keys() & {"size", "crop", "interpolation"}:
        check_value(option_of(name), stated[name], DataConfig.__dataclass_fields__[name].metadata)
    for name in stated.keys() & {"mean", "std", "pixel_range"}:
        values = [stated[name]] if isinstance(stated[name], int | float) else stated[name]
        stated[name] = [float(value) for value in values]
        for value in stated[name]:
            check_value(option_of(name), value, {})
    check_pixel_range(stated.get("pixel_range"), "--pixel-range")
    return stated | ({"crop_mode": "center"} if "crop" in stated else {})


def _named(role: str, data: Any) -> tuple[str, Any]:
    return (fspath(data), fspath(data)) if isinstance(data, str | PathLike) else (role, data)


def _targets(target: Any) -> dict[str, Any]:
    if isinstance(target, Mapping) and not target.keys() & {"logits", "probabilities", "images"}:
        return {str(name): _named("", data)[1] for name, data in target.items()}
    if (
        isinstance(target, list | tuple)
        and target
        and all(isinstance(each, str | PathLike | DataLoader | Dataset) for each in target)
    ):
        return dict(_named(f"target {place}", data) for place, data in enumerate(target, 1))
    return dict([_named("target", target)])


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Eval mode, and afterwards each module's own. An exported program refuses both calls, and has no modes."""
    modes = {module: module.training for module in model.modules()} if isinstance(model, nn.Module) else {}
    try:
        if modes:
            with suppress(NotImplementedError):
                model.eval()
        yield
    finally:
        for module, mode in modes.items():
            if module.training != mode:
                with suppress(NotImplementedError):
                    module.train(mode)
