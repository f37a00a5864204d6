"""Each way to train and score on a GPU, against the same sweep on the CPU."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from oodcast.harness.api.check.findings import Finding, finished, judged, started
from oodcast.harness.api.results import load_results
from oodcast.harness.store.records import read_summary
from oodcast.harness.store.run import Run

ESTIMATORS = "estimators=[ac,hess_grad_unit,fid,projnorm]"
CASES = {
    "MLPs": ("{model: mlp}", "stacked"),
    "VP MLPs": ("{model: vp_mlp}", "stacked"),
    "convolutions": ("{model: wrn_10_1}", "graph"),
    "AdamW and micro-batches": ("{model: lenet, train: {optimizer: adamw, micro_batch: 16}}", "graph"),
    "bfloat16": ("{model: lenet, train: {precision: bfloat16}}", "graph"),
    "float16": ("{model: lenet, train: {precision: float16}}", "tf32"),
}
"""Each has its settings, and the fast path that it should take."""
LOSS_TOLERANCE, ESTIMATE_TOLERANCE = 0.05, 0.03
"""The first is relative, and the second in accuracy. Rounding grows in training, and a wrong path is far outside."""


def against_the_cpu(home: Path, cases: list[str]) -> Iterator[Finding]:
    variants = ", ".join(f"'{name}': {CASES[name][0]}" for name in cases)
    sweep = [f"search.variants={{{variants}}}", "search.seeds=2", ESTIMATORS]
    reference = finished(started(home / "cpu", [*sweep, "cluster.gpus_per_node=0"]))
    for path, fast in (("plain", False), ("fast", True)):
        run = finished(started(home / path, [*sweep, f"cluster.fast_gpu={fast}", "cluster.array_parallelism=1"]))
        yield from compared(run, reference, path)


def compared(run: Run, reference: Run, path: str) -> Iterator[Finding]:
    ours, theirs = (load_results(each.path) for each in (run, reference))
    trials = ours.trials.merge(theirs.trials[["trial", "train_loss"]], on="trial", suffixes=("", "_cpu"))
    for name, own in trials.groupby("model", sort=False):
        gap = (own["train_loss"] / own["train_loss_cpu"] - 1).abs().max(skipna=False)
        summaries = [read_summary(run.trial(trial).training) for trial in own["trial"]]
        modes = summaries[0].numerics or "float32"
        # A fast path that has fallen back gives right results, but it is not the path that was to be checked.
        wanted = CASES[name][1] if path == "fast" and summaries[0].device != "cpu" else ""
        taken = all(wanted in each.numerics for each in summaries)
        detail = f"{modes}; the training loss is within {gap:.2%} of the CPU's"
        yield judged(f"{name}, {path}", gap <= LOSS_TOLERANCE and taken, detail + ("" if taken else f"; not {wanted}"))
    both = pd.merge(ours.estimates, theirs.estimates, on=["trial", "target", "estimator"])
    gaps = (both["predicted_x"] - both["predicted_y"]).abs().fillna(1).groupby(both["estimator"]).median()
    detail = f"median gaps to the CPU's are up to {100 * gaps.max():.2f} points, for {gaps.idxmax()}"
    yield judged(f"estimates, {path}", gaps.max() <= ESTIMATE_TOLERANCE, detail)
