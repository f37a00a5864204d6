"""What went wrong, as the JSON has it: the figures of each class, the confusions and the suspect images."""

import math
from typing import Any

import numpy as np

from oodcast.estimators.figures import Figure
from oodcast.harness.api.estimate.answers import Judged

CONFUSIONS = 10
TYPICAL_ERRORS = {
    "witness": {"recall": 0.056, "precision": 0.098, "share": 0.035, "balanced_accuracy": 0.028},
    "witness_scratch": {"recall": 0.09, "precision": 0.153, "share": 0.056, "balanced_accuracy": 0.06},
    "recentred": {"recall": 0.091, "precision": 0.177, "share": 0.056, "balanced_accuracy": 0.061},
}
"""Mean absolute errors without labels on the benchmark's natural shifts, from `python -m benchmarks.labels`."""


def _records(figure: Figure) -> list[dict[str, float] | None]:
    records: list[dict[str, float] | None] = []
    for value, half in zip(figure.value.tolist(), figure.half_width.tolist(), strict=True):
        if math.isnan(value):
            records.append(None)
        elif math.isnan(half):
            records.append({"value": value})
        else:
            records.append({"value": value, "low": max(0, value - half), "high": min(1, value + half)})
    return records


def class_figures(judged: Judged) -> dict[str, Any]:
    figures, classes = judged.figures, judged.classes
    columns = zip(*map(_records, (figures.shares(), figures.recall(), figures.precision())), strict=True)
    true, predicted, shares = figures.confusions(CONFUSIONS)
    found = {
        "balanced_accuracy": _records(figures.balanced_accuracy())[0],
        "per_class": {
            name: {"share": share, "recall": recall, "precision": precision}
            for name, (share, recall, precision) in zip(classes, columns, strict=True)
        },
        "confusions": [
            {"true": classes[real], "predicted": classes[said], "share": share}
            for real, said, share in zip(true, predicted, _records(shares), strict=True)
        ],
    }
    if figures.sample is None:
        found["typical_errors"] = TYPICAL_ERRORS[judged.answer["recommended"]]
    return found


def suspects(judged: Judged) -> list[dict[str, Any]]:
    """All the images, from the one on which the model is most likely wrong."""
    guesses, others = judged.guesses, judged.guesses.probabilities.copy()
    others[np.arange(len(others)), guesses.predicted] = -1
    likely = others.argmax(1)
    return [
        {
            "image": image,
            "path": judged.origins.paths[image],
            "predicted": judged.classes[guesses.predicted[image]],
            "chance_wrong": float(1 - guesses.chances[image]),
            "likely": judged.classes[likely[image]],
        }
        for image in np.argsort(guesses.chances, kind="stable").tolist()
    ]
