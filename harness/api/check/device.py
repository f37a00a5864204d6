"""Each way to train and score on a GPU, against the same sweep on the CPU."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from oodcast.harness.api.check.findings import Finding, finished, judged, started
from oodcast.harness.api.results import load_results
from oodcast.harness.runtime import nets
from oodcast.harness.spec.plan import Trial
from oodcast.harness.store.records import read_summary
from oodcast.harness.store.run import Run
from oodcast.models import Classifier

ESTIMATORS = "estimators=[ac,hess_grad_unit,fid,projnorm]"
CASES = {
    "MLPs": ("{model: mlp}", "stacked"),
    "VP MLPs": ("{model: vp_mlp}", "stacked"),
    "convolutions": ("{model: wrn_10_1}", "graph"),
    "AdamW and micro-batches": ("{model: lenet, train: {optimizer: adamw, lr: 0.0001, micro_batch: 16}}", "graph"),
    "bfloat16": ("{model: lenet, train: {precision: bfloat16}}", "graph"),
    "float16": ("{model: lenet, train: {precision: float16}}", "tf32"),
}
"""Each has its settings, and the fast path that it should take."""
WEIGHT_TOLERANCE = 0.3
"""Of the distance that the weights have moved on the CPU. No learning is 1 away, and half the rate about 0.5."""
ESTIMATE_TOLERANCE = 0.03


def against_the_cpu(home: Path, cases: list[str]) -> Iterator[Finding]:
    variants = ", ".join(f"'{name}': {CASES[name][0]}" for name in cases)
    sweep = [f"search.variants={{{variants}}}", "search.seeds=2", ESTIMATORS]
    reference = finished(started(home / "cpu", [*sweep, "cluster.gpus_per_node=0"]))
    for path, fast in (("plain", False), ("fast", True)):
        run = finished(started(home / path, [*sweep, f"cluster.fast_gpu={fast}", "cluster.array_parallelism=1"]))
        yield from compared(run, reference, path)


def _parameters(model: Classifier) -> Tensor:
    return parameters_to_vector(each.detach().contiguous() for each in model.parameters())


def _gap(run: Run, reference: Run, trial: Trial) -> float:
    """The distance between a trial's two trainings, as a share of the way that the reference has gone."""
    if not all(each.trial(trial).weights.exists() for each in (run, reference)):
        return math.inf  # It diverged.
    start = _parameters(nets.load(run.plan().initial_model(trial), seed=trial.seed))
    ours, theirs = (_parameters(nets.load(nets.trained_spec(each.trial(trial)))) for each in (run, reference))
    return float((ours - theirs).norm() / (theirs - start).norm())


def compared(run: Run, reference: Run, path: str) -> Iterator[Finding]:
    plan = run.plan()
    for index, setup in enumerate(plan.setups):
        trials = [trial for trial in plan.trials if trial.setup == index]
        gap = max(_gap(run, reference, trial) for trial in trials)
        summaries = [read_summary(run.trial(trial).training) for trial in trials]
        # A fast path that has fallen back gives right results, but it is not the path that was to be checked.
        wanted = CASES[setup.label][1] if path == "fast" and summaries[0].device != "cpu" else ""
        taken = all(wanted in each.numerics for each in summaries)
        how = f"{summaries[0].numerics or 'plain steps'} on {summaries[0].device}" + (
            "" if taken else f", not {wanted}"
        )
        detail = f"{how}; the weights' change is {gap:.1%} off the CPU's"
        yield judged(f"{setup.label}, {path}", gap <= WEIGHT_TOLERANCE and taken, detail)
    ours, theirs = (load_results(each.path) for each in (run, reference))
    both = pd.merge(ours.estimates, theirs.estimates, on=["trial", "target", "estimator"])
    gaps = (both["predicted_x"] - both["predicted_y"]).abs().fillna(1).groupby(both["estimator"]).median()
    detail = f"median gaps to the CPU's are up to {100 * gaps.max():.2f} points, for {gaps.idxmax()}"
    yield judged(f"estimates, {path}", gaps.max() <= ESTIMATE_TOLERANCE, detail)
