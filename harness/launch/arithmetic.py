"""What a sweep would take on an A100, from its nets' operations and activations. A pilot measures it instead.

A pass costs its operations at the card's rate, plus the time to move its activations several times. The constants
give ResNet-50 at 224 pixels about 900 images a second in training and 1,300 in evaluation.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from rich.filesize import decimal

from oodcast.estimators.projnorm import ProjNorm
from oodcast.estimators.registry import split_variants
from oodcast.harness.launch.costs import FILL, scoring_seconds
from oodcast.harness.launch.packs import wave_share
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.context import DEVICE_BYTES, initial_spec
from oodcast.harness.spec.plan import META_BYTES, EstimatorInfo, Plan, Suite, Trial
from oodcast.harness.spec.settings import ClusterConfig, TrainConfig
from oodcast.harness.store.run import Run
from oodcast.models.footprint import Footprint, footprint

CARD_BYTES = 40 * 10**9
FLOPS = {"float32": 15e12, "tf32": 60e12, "mixed": 140e12}
"""A second."""
BYTES_A_SECOND = 1.3e12
EVALUATION_MOVES, TRAINING_MOVES, WEIGHT_MOVES = 3, 10, 6
MIXED_SHARE = 0.6
"""Of the activations' bytes, in half precision."""
SLACK = 1.2
"""For the allocator's gaps and the kernels' workspace."""
STANDING_BYTES = 10**9 + DEVICE_BYTES + META_BYTES
"""CUDA's own memory, and the images that stay on the device."""


class Need(NamedTuple):
    """Of one trial, on one GPU."""

    seconds: float
    costly_seconds: float
    """The part of that which several jobs can share."""
    longest_seconds: float
    """The most work that a job must do from its start before it can save anything."""
    peak_bytes: float


class Arithmetic:
    def __init__(self, run: Run, plan: Plan, cluster: ClusterConfig) -> None:
        self.run, self.plan, self.cluster = run, plan, cluster
        self._footprints: dict[str, Footprint] = {}
        self._needs: dict[tuple[Any, ...], Need] = {}

    def of(self, trial: Trial) -> Need:
        recipe = self.plan.recipe(trial)
        steps = recipe.steps_on(self.plan.suite(trial).train.images)
        key: tuple[Any, ...] = (trial.setup, recipe.batch_size, recipe.micro_batch, recipe.precision, recipe.optimizer)
        key += (steps, recipe.freeze_backbone, recipe.varies_images)
        if key not in self._needs:
            self._needs[key] = self._need(trial, recipe, steps)
        return self._needs[key]

    def scoring_jobs(self, trials: list[Trial], packs: int) -> int:
        """For each pack: as many as let a share fit in the time limit, if that many can run at once."""
        if not any(info.costly and info.runnable for info in self.plan.estimators):
            return 1
        if self.cluster.scoring_jobs:
            return self.cluster.scoring_jobs
        seconds = scoring_seconds(self.run, self.plan, self.cluster, trials)
        seconds = seconds or sum(self.of(trial).costly_seconds for trial in trials) / self.cluster.ranks
        wanted = math.ceil(seconds / max(1, packs) / (FILL * 60 * self.cluster.timeout_min))
        return max(1, min(wanted, self.cluster.array_parallelism // max(1, packs)))

    def lines(self, trials: list[Trial]) -> list[str]:
        if not (needs := list(map(self.of, trials))):
            return []
        hours, peak = sum(need.seconds for need in needs) / 3600, max(need.peak_bytes for need in needs)
        lines = [
            f"On an A100, by arithmetic: {hours:,.2f} GPU-hours if no trial is pruned, "
            f"and {decimal(int(peak))} of memory a rank. --pilot measures both"
        ]
        if peak > CARD_BYTES:
            lines.append("A 40 GB card needs train.micro_batch or options.projnorm.micro_batch, or more ranks")
        longest = max(need.longest_seconds for need in needs)
        if self.cluster.kind == "slurm" and longest > FILL * 60 * self.cluster.timeout_min:
            lines.append(f"A job needs {longest / 60:,.0f} minutes before it can save: raise cluster.timeout_min")
        return lines

    def _need(self, trial: Trial, recipe: TrainConfig, steps: int) -> Need:
        suite, weights = self.plan.suite(trial), 4 * self.plan.setups[trial.setup].parameters
        tunings = {info.name: found for info in self.plan.estimators if (found := _fine_tuning(info, recipe))}
        net = self._footprint(trial, gradients=bool(steps or tunings))
        image = net.flops / FLOPS["float32"] + EVALUATION_MOVES * net.activation_bytes / BYTES_A_SECOND
        step, peak = self._step(net, weights, recipe, suite.train.images, self.cluster.ranks)
        if not steps:
            peak = weights
        elif self.cluster.fast_gpu and self.cluster.ranks == 1:
            peak *= max(1, min(int(1 / wave_share(self.plan, trial)), len(self.plan.trials)))
        sets = [info.images for info in (suite.train, *suite.evaluated) if not info.drawn_from]
        scores = [info for info in self.plan.estimators if info.regressed]
        meta = sum(self.plan.config.meta.sets * each.meta_size(self.plan.config.meta) for each in suite.class_subsets)
        seconds, costly, longest = steps * step + image * (sum(sets) + meta * bool(scores)), 0.0, 0.0
        for info in (info for info in scores if info.name in tunings):
            step, bytes_held = self._step(net, weights, tunings[info.name], suite.train.images, 1)
            tuning = step * tunings[info.name].steps_on(suite.train.images)
            costly += tuning * self._subsets(info, suite)
            # A job that resumes first fine-tunes the reference again.
            longest, peak = max(longest, 2 * tuning), max(peak, bytes_held + 3 * weights)
        return Need(seconds + costly, costly, longest + image * sum(sets), STANDING_BYTES + SLACK * peak)

    def _subsets(self, info: EstimatorInfo, suite: Suite) -> int:
        """The meta-sets count once for each size of subset."""
        meta, targets = self.plan.config.meta, [each for each in suite.targets if info.covers(each)]
        sizes = [(each.class_subset, suite.class_subsets[each.class_subset].meta_size(meta, each)) for each in targets]
        own = sum(math.ceil(each.images / size) for each, (_, size) in zip(targets, sizes, strict=True))
        return own + len(set(sizes)) * min(meta.sets, info.options.get("meta_sets") or meta.sets)

    def _footprint(self, trial: Trial, *, gradients: bool) -> Footprint:
        spec = initial_spec(self.run, self.plan, trial)
        spec = replace(spec, model=replace(spec.model, pretrained=False, checkpoint=None), checkpoint_digest="")
        shape = (2, spec.input.channels, spec.input.size, spec.input.size)
        if (key := repr((spec.model, shape, len(spec.classes), gradients))) not in self._footprints:
            self._footprints[key] = footprint(nets.load(spec).net, torch.zeros(shape), gradients=gradients)
        return self._footprints[key]

    def _step(self, net: Footprint, weights: int, recipe: TrainConfig, images: int, ranks: int) -> tuple[float, float]:
        """The GPU-seconds of one step, and the bytes that a rank holds in it."""
        batch, whole = min(recipe.batch_size, images), recipe.precision == "float32"
        activations = net.activation_bytes * (1 if whole else MIXED_SHARE)
        rate = FLOPS["mixed" if not whole else "tf32" if self.cluster.fast_gpu else "float32"]
        if recipe.freeze_backbone:
            passes = batch if recipe.varies_images else min(batch, images / max(1, recipe.steps_on(images)))
            seconds = passes * (net.flops / rate + EVALUATION_MOVES * activations / BYTES_A_SECOND)
            return seconds, weights + batch * activations / TRAINING_MOVES / ranks
        moved = TRAINING_MOVES * batch * activations + WEIGHT_MOVES * weights * ranks
        held: float = weights * (4 if recipe.optimizer == "adamw" else 3)
        held += activations * math.ceil(batch / recipe.passes(batch) / ranks)
        return 3 * batch * net.flops / rate + moved / BYTES_A_SECOND, held


def _fine_tuning(info: EstimatorInfo, recipe: TrainConfig) -> TrainConfig | None:
    if split_variants(info.reference)[0] != "projnorm":
        return None
    return TrainConfig(**ProjNorm(**info.options).recipe, freeze_backbone=recipe.freeze_backbone)
