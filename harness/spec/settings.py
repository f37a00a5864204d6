"""Every key that a sweep can set, with its default and its bounds. docs/sweeps.md explains them."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import msgspec

from oodcast.harness.errors import BadInput

BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
CROP_MODES = ("center", "squash", "border")
MOST_NORMALISATION = 10
INTERPOLATIONS = ("bilinear", "bicubic")
NO_SHIFT, UNKNOWN_CLASSES = "no_shift", "unknown_classes"
SCENARIOS = (NO_SHIFT, "skewed_labels", "missing_classes", "50_images", "200_images")
"""Those that need no other training."""


def setting(default: Any, **limits: Any) -> Any:
    """A field with any of the `BOUNDS`, or with `choices`."""
    return field(default=default, metadata=limits)


def check_value(key: str, value: Any, limits: Mapping[str, Any]) -> None:
    if value is None:
        return
    if isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"{key} must be a finite number, not {value}")
    if "choices" in limits and value not in limits["choices"]:
        raise BadInput(f"{key} must be one of {', '.join(limits['choices'])}, not {value!r}")
    for bound, holds in BOUNDS.items():
        if bound in limits and not holds(value, limits[bound]):
            raise BadInput(f"{key} must be {bound.replace('_', ' ')} {limits[bound]}, not {value}")


def check_normalisation(mean: Sequence[float], std: Sequence[float], channels: int, keys: str) -> None:
    if {len(mean), len(std)} - {1, channels} or min(std) <= 0:
        raise BadInput(f"{keys} take 1 or {channels} values, and the second's must be above 0")
    if max(*mean, *std) > MOST_NORMALISATION:
        raise BadInput(f"{keys} are on a scale of 0 to 1: divide them by 255")


def check_pixel_range(span: Sequence[float] | None, key: str) -> None:
    if span is not None and not (len(span) == 2 and -math.inf < span[0] < span[1] < math.inf):
        raise BadInput(f"{key} takes two numbers, the value of black and the higher one of white")


def check_bounds(config: Any, prefix: str = "") -> None:
    for each in fields(config):
        value = getattr(config, each.name)
        if is_dataclass(value):
            check_bounds(value, f"{prefix}{each.name}.")
        else:
            check_value(prefix + each.name, value, each.metadata)


@dataclass(kw_only=True)
class DataConfig:
    root: str | None = "${oc.env:OODCAST_DATA,null}"
    source: str = "???"
    targets: list[str] = field(default_factory=list)
    holdout: str | None = None
    split: int = setting(0, at_least=0)
    classes: list[str] | None = None
    corrupt: str | None = None
    corruptions: list[str] = field(default_factory=list)
    severities: list[int] = field(default_factory=lambda: [3])
    validation: float = setting(0.2, at_least=0, below=1)
    per_class: int | None = setting(None, at_least=1)
    target_images: int | None = setting(None, at_least=1)
    scenarios: list[str] = field(default_factory=list)
    unknown_classes: float = setting(0.0, at_least=0, below=1)
    kind: str = ""
    size: int | None = setting(32, at_least=1, at_most=2048)
    crop: float | None = setting(None, above=0, at_most=1)
    crop_mode: str | None = setting(None, choices=CROP_MODES)
    interpolation: str = setting("bilinear", choices=INTERPOLATIONS)
    pixel_range: list[float] | None = None
    channels: int = setting(3, at_least=1, at_most=64)
    mean: list[float] | None = None
    std: list[float] | None = None
    seed: int = setting(0, at_least=0)


@dataclass(kw_only=True)
class ModelConfig:
    name: str = "lenet"
    pretrained: bool = False
    checkpoint: str | None = None
    checkpoint_entry: str | None = None
    zero_head: bool = False
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class TrainConfig:
    epochs: int = setting(10, at_least=0, at_most=1_000_000)
    steps: int | None = setting(None, at_least=0)
    batch_size: int = setting(128, at_least=1)
    micro_batch: int | None = setting(None, at_least=4)
    optimizer: str = setting("sgd", choices=("sgd", "adamw"))
    lr: float = setting(0.01, above=0)
    weight_decay: float = setting(5e-4, at_least=0)
    momentum: float | None = setting(None, at_least=0, below=1)
    lr_decay: float | None = setting(None, above=0, at_most=1)
    warmup_epochs: float = setting(0.0, at_least=0)
    precision: str = setting("float32", choices=("float32", "bfloat16", "float16"))
    freeze_backbone: bool = False
    shift: int = setting(0, at_least=0)
    crop_area: float | None = setting(None, above=0, at_most=1)
    crop_original: bool = False
    hflip: bool = False
    vflip: bool = False
    colour_jitter: float = setting(0.0, at_least=0, at_most=0.5)
    grey_chance: float = setting(0.0, at_least=0, at_most=1)
    randaugment_ops: int = setting(0, at_least=0, at_most=100)
    randaugment_magnitude: float = setting(9.0, at_least=0, at_most=30)
    mixup: float = setting(0.0, at_least=0)
    cutmix: float = setting(0.0, at_least=0)
    mixup_chance: float = setting(0.5, at_least=0, at_most=1)
    cycles: int = setting(1, at_least=1, at_most=1000)
    norms_every: int = setting(0, at_least=0)

    @property
    def augments(self) -> bool:
        """Whether an epoch shows new images. Flips alone give at most four forms of each, which a net can memorise."""
        return any((self.shift, self.crop_area, self.colour_jitter, self.randaugment_ops, self.mixup, self.cutmix))

    @property
    def varies_images(self) -> bool:
        return bool(self.augments or self.hflip or self.vflip or self.grey_chance)

    @property
    def is_plain_sgd(self) -> bool:
        return self.optimizer == "sgd" and self.precision == "float32" and not self.micro_batch

    def passes(self, batch: int) -> int:
        """In how many parts a batch of this size goes through the net."""
        return math.ceil(batch / (self.micro_batch or batch))

    def cycle_steps(self, images: int) -> int:
        """An epoch leaves out the images that do not fill a batch."""
        return self.epochs * max(1, images // self.batch_size) if self.steps is None else self.steps

    def steps_on(self, images: int) -> int:
        return self.cycles * self.cycle_steps(images)


@dataclass(kw_only=True)
class AshaConfig:
    metric: str | None = setting(None, choices=("train_loss", "validation_accuracy"))
    grace_epochs: int = setting(1, at_least=1)
    reduction: int = setting(2, at_least=2)


@dataclass(kw_only=True)
class SearchConfig:
    seeds: int = setting(1, at_least=1)
    grid: dict[str, Any] = field(default_factory=dict)
    random: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, Any] = field(default_factory=dict)
    samples: int = setting(20, at_least=1)
    sample_seed: int = setting(0, at_least=0)
    resample: bool = False
    splits: int = setting(1, at_least=1)
    final: bool = False
    asha: AshaConfig = field(default_factory=AshaConfig)

    @property
    def axes(self) -> list[str]:
        """The dotted keys that the grid and the random search vary."""
        return [axis_key(key) for space in (self.grid, self.random) for key in flatten(space)]


@dataclass(kw_only=True)
class MetaConfig:
    kind: str = setting("pool", choices=("pool", "photos"))
    photos: str | None = None
    sets: int = setting(200, at_least=4, at_most=100_000)
    size: int = setting(1000, at_least=2, at_most=100_000)
    seed: int = setting(0, at_least=0)


@dataclass(kw_only=True)
class ProjNormConfig:
    steps: int = setting(500, at_least=1)
    meta_sets: int | None = setting(None, at_least=3)


@dataclass(kw_only=True)
class StoreConfig:
    weights: bool = True
    features: bool = False
    meta_logits_mb: float = setting(16.0, at_least=0)
    meta_images_gb: float = setting(32.0, at_least=0)
    checkpoint_seconds: float = setting(300.0, at_least=0)
    cache: str | None = None


@dataclass(kw_only=True)
class SweepConfig:
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    estimators: list[str] = field(
        default_factory=lambda: [
            *("hess_grad", "hess_grad_unit", "ac", "doc", "entropy_0.1", "entropy_0.3"),
            *("nuclear", "cot", "cot_gap", "fid"),
        ]
    )
    options: dict[str, Any] = field(default_factory=dict)
    require_weights: bool = False
    allow_weak: bool = False
    development: list[str] = field(default_factory=list)
    ranked: list[str] = field(default_factory=list)
    published: dict[str, Any] = field(default_factory=dict)
    meta: MetaConfig = field(default_factory=MetaConfig)
    projnorm: ProjNormConfig = field(default_factory=ProjNormConfig)
    store: StoreConfig = field(default_factory=StoreConfig)


@dataclass(kw_only=True)
class ClusterConfig:
    """Where a launch runs. The names are hydra-submitit-launcher's, with a few of our own at the end."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    comment: str | None = None
    constraint: str | None = None
    exclude: str | None = None
    nodes: int = setting(1, at_least=1)
    tasks_per_node: int | None = setting(None, at_least=1)
    gpus_per_node: int | None = setting(None, at_least=0)
    gpus_per_task: int | None = None
    gres: str | None = None
    cpus_per_task: int | None = setting(None, at_least=1)
    cpus_per_gpu: int | None = None
    mem_gb: int | None = None
    mem_per_cpu: str | None = None
    mem_per_gpu: str | None = None
    timeout_min: int = setting(60, at_least=1)
    signal_delay_s: int = 120
    array_parallelism: int = setting(256, at_least=1)
    name: str = "oodcast"
    python: str | None = None
    setup: list[str] | None = None
    srun_args: list[str] | None = None
    additional_parameters: dict[str, Any] = field(default_factory=dict)
    use_srun: bool = True
    max_num_timeout: int = 0
    submitit_folder: str = ""
    stderr_to_stdout: bool = False
    kind: str = setting("local", choices=("local", "slurm"))
    pack_size: int | None = setting(None, at_least=1)
    scoring_jobs: int | None = setting(None, at_least=1)
    hang_s: int = setting(300, at_least=5)
    fast_gpu: bool = True
    max_failures: int = setting(10, at_least=1)

    @property
    def ranks_per_node(self) -> int:
        """There is a rank for each GPU, unless `tasks_per_node` is set."""
        return self.tasks_per_node or (1 if self.gpus_per_task else self.gpus) or 1

    @property
    def gpus(self) -> int:
        """On each node, as far as the settings name a number."""
        counts = re.findall(r"(?:^|,)(?:gres[/:])?gpu(?::[^:,]*[^\d:,][^:,]*)?(?::(\d+))?(?=,|$)", self.gres or "")
        by_task = (self.gpus_per_task or 0) * (self.tasks_per_node or 1)
        return self.gpus_per_node or sum(int(count or 1) for count in counts) or by_task

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def signal_delay(self) -> int:
        """Seconds of warning before the time limit. Slurm's signal can be a minute early, so leave time to work."""
        return min(self.signal_delay_s, self.timeout_min * 60 // 4)


def with_settings[Section](section: Section, name: str, settings: dict[str, Any]) -> Section:
    """A copy of the section called `name`, with those of the dotted `settings` that belong to it."""
    result = msgspec.to_builtins(section)
    for key, value in settings.items():
        first, *path, last = key.split(".")
        if first == name:
            branch = result
            for part in path:
                branch = branch.setdefault(part, {})
            branch[last] = value
    return msgspec.convert(result, type(section))


def flatten(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings as dotted keys. A range, `{low: ..., high: ...}`, is a value."""
    if not isinstance(tree, dict) or "low" in tree or "high" in tree:
        return {prefix.removesuffix("."): tree}
    return {key: value for name, branch in tree.items() for key, value in flatten(branch, f"{prefix}{name}.").items()}


def axis_key(key: str) -> str:
    return "model.name" if key == "model" else key
