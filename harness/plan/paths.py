"""Paths in settings. A plan holds them absolute, since jobs and later commands start in other folders."""

from dataclasses import replace
from pathlib import Path

from oodcast.datasets.catalog import is_named
from oodcast.datasets.loading import split_marker
from oodcast.harness.code import is_user_code
from oodcast.harness.errors import as_bad_input
from oodcast.harness.spec.settings import DataConfig, ModelConfig
from oodcast.models.publishers import WITH_WEIGHTS, full_name


def absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def absolute_code(reference: str) -> str:
    return absolute(reference) if is_user_code(reference) else reference


def absolute_model(model: ModelConfig) -> ModelConfig:
    """A model in a folder, in a file or on a hub comes with its weights."""
    model = replace(model, name=absolute_code(model.name), checkpoint=model.checkpoint and absolute(model.checkpoint))
    if is_user_code(model.name):
        return model
    with as_bad_input(f"model {model.name}"):
        name = full_name(model.name)
    return replace(model, name=name, pretrained=model.pretrained or name.startswith(WITH_WEIGHTS))


def anchored(reference: str) -> str:
    """A reference to images, with its path made absolute unless it names a published set."""
    marker, rest = split_marker(reference)
    return reference if is_named(rest) else marker + absolute(rest)


def absolute_data(data: DataConfig) -> DataConfig:
    return replace(
        data,
        root=data.root and absolute(data.root),
        source=anchored(data.source),
        targets=list(map(anchored, data.targets)),
        corrupt=data.corrupt and anchored(data.corrupt),
    )
