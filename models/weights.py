"""Finding a net's weights in a checkpoint, under whatever names its wrappers gave them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from torch import nn

from oodcast.models.checkpoints import Checkpoint, State

WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
"""DDP and `torch.compile` add these, at any depth."""
HARMLESS = re.compile(
    r"num_batches_tracked$|\d\.groups$|^n_averaged$|total_(ops|params)$"
    r"|^\w*(loss|criterion|metric|acc)\w*\.|^\w*(class|pos)_weights?$"
)
AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg|averag|teacher)")


class OtherNet(ValueError):
    """The checkpoint does not have the net's names."""


@dataclass(frozen=True)
class Weights:
    entry: str
    """Their place in the file, which is empty if they are all that it holds."""
    state: State
    """Under the net's own names."""
    others: list[str]
    """The other entries that would fit the net."""
    unused: list[str]
    """Tensors that stand beside the net's, and may be part of the model that was saved."""


def _plain(name: str) -> str:
    """Weight norm has had two sets of names."""
    name = re.sub(r"parametrizations\.(\w+)\.original([01])$", lambda m: f"{m[1]}_{'gv'[int(m[2])]}", name)
    return WRAPPERS.sub("", name)


def _folded(state: State) -> State:
    """With the plain weights that pruning and weight norm stand for."""
    state = dict(state)
    for name in [name.rpartition("_")[0] for name in state if name.endswith(("_mask", "_g"))]:
        if state.keys() >= {f"{name}_orig", f"{name}_mask"}:
            state[name] = state.pop(f"{name}_orig") * state.pop(f"{name}_mask")
        elif state.keys() >= {f"{name}_g", f"{name}_v"}:
            length, direction = state.pop(f"{name}_g"), state.pop(f"{name}_v")
            state[name] = direction * length / direction.square().sum_to_size(length.shape).sqrt()
    return state


def _candidates(checkpoint: Checkpoint, own: list[str]) -> Iterator[tuple[str, State]]:
    """Each entry, as it is and folded: whole, below each of its prefixes, and with each of the net's put in front."""
    for place, stored in checkpoint.entries.items():
        plain = {_plain(name): value for name, value in stored.items()}
        for state in (plain, _folded(plain)):
            yield place, state
            for prefix in sorted({name.removesuffix(own[0]) for name in state if name.endswith(f".{own[0]}")}):
                below = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
                yield f"{place}.{prefix}".strip("."), below
            for prefix in {own[0].removesuffix(name) for name in state if own[0].endswith(f".{name}")}:
                yield place, {prefix + name: value for name, value in state.items()}


def find_weights(net: nn.Module, checkpoint: Checkpoint, entry: str | None = None) -> Weights:
    """Unless an `entry` is named, the trained weights come before an average of them. Shapes are not compared."""
    own = {_plain(name): name for name in net.state_dict()}
    optional = {_plain(name) for name, _ in net.named_buffers()} - own.keys()
    fitting: dict[str, State] = {}
    differences = []
    for place, state in _candidates(checkpoint, list(own)):
        odd = sorted(name for name in own.keys() ^ state.keys() if name not in optional and not HARMLESS.search(name))
        differences.append(odd)
        if not odd:
            fitting.setdefault(place, {own[name]: value for name, value in state.items() if name in own})
    if not fitting:
        odd = min(differences, key=len)
        raise OtherNet(f"the checkpoint is of another net: {len(odd)} of the names differ, such as {odd[0]}")
    if entry is None:
        entry = min(fitting, key=lambda place: bool(AVERAGED.search(place.lower())))
    if entry not in fitting:
        raise ValueError(f"it has no weights under {entry}, only under {', '.join(map(repr, fitting))}")
    _check_layers(net, checkpoint)
    unused = []
    for place, state in checkpoint.entries.items():
        # Weights that are an entry of their own have nothing beside them. Those below a prefix may have.
        names = {f"{place}.{_plain(name)}".strip("."): name for name in state}
        if entry not in checkpoint.entries and any(name.startswith(f"{entry}.") for name in names):
            unused += [names[name] for name in names if not name.startswith(tuple(f"{each}." for each in fitting))]
    others = [place for place in fitting if place != entry]
    return Weights(entry, fitting[entry], others, [name for name in unused if not HARMLESS.search(name)])


def _check_layers(net: nn.Module, checkpoint: Checkpoint) -> None:
    """A whole module also shows its layers without weights, such as a pooling that was taken out."""
    own = {_plain(name): layer for name, layer in net.named_modules(remove_duplicate=False)}
    for name, (kind, settings) in checkpoint.layers.items():
        if (layer := own.get(_plain(name))) is None:
            continue
        kinds = [each.__name__ for each in type(layer).__mro__]
        if kind not in kinds or any(getattr(layer, key, value) != value for key, value in settings.items()):
            raise ValueError(f"the saved module's layer {name} is {kind} {settings or ''}, and this net's is {layer}")


def load_weights(net: nn.Module, state: State) -> None:
    for name, value in net.state_dict().items():
        if not nn.parameter.is_lazy(value) and state.get(name, value).shape != value.shape:
            raise ValueError(
                f"{name} is {tuple(state[name].shape)} in the checkpoint, and {tuple(value.shape)} in the net. "
                "The net's options or its input size may differ"
            )
    net.load_state_dict(state, strict=False)
