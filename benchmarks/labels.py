"""The figures of docs/labels.md: `python -m benchmarks.labels`, with $OODCAST_DATA set.

It needs the two peers: `pip install ppi-python` and `pip install --no-deps ssepy`.
"""

import random
from collections.abc import Iterator

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_pointestimate
from sklearn.cluster import KMeans
from ssepy import ModelPerformanceEvaluator

from benchmarks.cells import AS_GIVEN, Cell, nets
from oodcast.estimators import sampling
from oodcast.estimators.figures import Figures, Guesses
from oodcast.estimators.recentred import Recentred
from oodcast.estimators.regression import Array
from oodcast.estimators.sampling import Rows, Sample
from oodcast.estimators.witness.method import ScratchWitness, Witness

LABELS, DRAWS, FEW_DRAWS = 50, 200, 40
WIDTH = 0.12
NO_ROWS = np.arange(0)


def worth(estimates: list[float], correct: Array) -> float:
    """How many times as many random labels would have the same mean squared error."""
    error = np.mean((np.array(estimates) - correct.mean()) ** 2)
    return float(correct.var(ddof=1) / LABELS * (1 - LABELS / len(correct)) / max(error, 1e-12))


def accuracy(strata: Rows, rows: Rows, chances: Array, correct: Array) -> tuple[float, float]:
    """With half its interval. It is `Figures.accuracy` without the work for each class."""
    sample, residuals = Sample(strata, rows), (correct - chances)[rows]
    estimate = np.clip(chances.mean() + sample.weights @ residuals, 0, 1)
    return float(estimate), float(sample.half_width(residuals[:, None])[0])


def with_labels(guesses: Guesses, correct: Array) -> dict[str, float]:
    chances, uncontested = guesses.chances, np.zeros(len(correct), bool)
    strata = sampling.stratify(chances[None], uncontested, LABELS)
    draws = [sampling.draw(strata, NO_ROWS, LABELS, seed) for seed in range(DRAWS)]
    estimates, halves = np.array([accuracy(strata, rows, chances, correct) for rows in draws]).T
    errors = np.abs(estimates - correct.mean())
    strata, stopped, counts = sampling.stratify(chances[None], uncontested, sampling.FEWEST_FOR_A_WIDTH), [], []
    for seed in range(FEW_DRAWS):
        rows = NO_ROWS
        while more := sampling.more_for_width(WIDTH, strata, rows, chances, correct[rows]):
            rows = np.concatenate([rows, sampling.draw(strata, rows, more, seed)])
        estimate, half = accuracy(strata, rows, chances, correct)
        stopped.append(abs(estimate - correct.mean()) <= half + 1e-9)
        counts.append(len(rows))
    return {
        "worth": worth(estimates.tolist(), correct),
        "mae": errors.mean(),
        "coverage": np.mean(errors <= halves),
        "width": 2 * halves.mean(),
        "coverage when stopped": float(np.mean(stopped)),
        "labels when stopped": float(np.mean(counts)),
    }


def by_class(guesses: Guesses, labels: Rows) -> Iterator[tuple[str, float]]:
    """The errors without labels, and the intervals' coverage with them. Classes with no such figure are left out."""
    classes = guesses.probabilities.shape[1]
    truth = Figures(Guesses(guesses.predicted, np.eye(classes)[labels]))
    strata = sampling.stratify(guesses.chances[None], np.zeros(len(labels), bool), LABELS)
    draws = [sampling.draw(strata, NO_ROWS, LABELS, seed) for seed in range(FEW_DRAWS)]
    unlabelled, labelled = Figures(guesses), [Figures(guesses, Sample(strata, rows), labels[rows]) for rows in draws]
    for figure in (Figures.shares, Figures.recall, Figures.precision, Figures.balanced_accuracy):
        true = figure(truth).value
        yield f"error of {figure.__name__}", np.nanmean(np.abs(figure(unlabelled).value - true))
        values, halves = np.array([figure(each) for each in labelled]).swapaxes(0, 1)
        errors = np.abs(values - true)
        yield f"coverage of {figure.__name__}", np.mean((errors <= halves)[~np.isnan(errors)])


def suspects_precision(scores: Array, correct: Array) -> float:
    """The share of errors among the tenth of the images with the lowest scores."""
    return float(1 - correct[np.argsort(scores, kind="stable")[: len(scores) // 10]].mean())


def peers(confidence: Array, correct: Array) -> Iterator[tuple[str, float]]:
    """What each makes of the model's own confidence, after temperature scaling."""
    random.seed(0)
    np.random.seed(0)
    draws = [np.random.permutation(len(correct)) for _ in range(DRAWS)]
    splits = [(correct[rows[:LABELS]], confidence[rows[:LABELS]], confidence[rows[LABELS:]]) for rows in draws]
    yield "ppi-python", worth([ppi_mean_pointestimate(*split).item() for split in splits], correct)
    for allocation in ("proportional", "neyman"):
        peer = ModelPerformanceEvaluator(confidence, LABELS)
        peer.stratify_data(KMeans(5, n_init=1, random_state=0), confidence)
        peer.allocate_budget(allocation_type=allocation)
        estimates: dict[str, list[float]] = {"ht": [], "df": []}
        for _ in range(DRAWS):
            rows = peer.sample(sampling_method="ssrs")
            for name, found in estimates.items():
                found.append(peer.compute_estimate(correct[rows], estimator=name)[0].item())
        yield from ((f"ssepy {allocation} {name}", worth(found, correct)) for name, found in estimates.items())


def measured(cell: Cell, methods: list[Witness | Recentred], temperature: float) -> Iterator[dict[str, object]]:
    correct, predicted = cell.correct.double().numpy(), cell.target.logits.argmax(1).numpy()
    facts: dict[str, object] = {**cell.facts, "true": correct.mean()}
    for method in methods:
        guesses = Guesses(predicted, method.probabilities(cell.target).numpy()).with_accuracy(
            method.predict(cell.target)
        )
        found = with_labels(guesses, correct) | dict(by_class(guesses, cell.labels.numpy()))
        yield facts | found | {"by": method.name, "suspects": suspects_precision(guesses.chances, correct)}
    if cell.facts["scenario"] == AS_GIVEN:
        confidence = (cell.target.logits.double() / temperature).softmax(1).amax(1).numpy()
        yield facts | {"by": "low confidence", "suspects": suspects_precision(cell.target.log_odds.numpy(), correct)}
        yield from (facts | {"by": name, "worth": value} for name, value in peers(confidence, correct))


def main() -> None:
    rows = []
    for source, cells in nets():
        if wanted := [cell for cell in cells if cell.facts["scenario"] in (AS_GIVEN, "no shift")]:
            methods: list[Witness | Recentred] = [Witness(), ScratchWitness(), light := Recentred()]
            for method in methods:
                method.fit(source)
            rows += [row for cell in wanted for row in measured(cell, methods, light.temperature)]
    table = pd.DataFrame(rows)
    natural, figures = table[table["scenario"] == AS_GIVEN], table.select_dtypes("number").columns.drop("worth")
    by_kind = natural.groupby(["by", "kind"])[figures].mean()
    accurate = table[(table["true"] >= 0.97) & (table["by"] == "witness")]
    for title, shown in {
        "Worth, over the cells": natural.groupby("by")["worth"].agg(["median", "min", "size"]),
        "Means, with equal weight for each kind of data": by_kind.groupby(level="by").mean().T,
        "Coverage by kind of data": by_kind["coverage"].unstack(),
        "Coverage in the worst cell": table.groupby("by")["coverage"].min(),
        "At 97% accuracy or more, with and without a shift": accurate[["true", "coverage"]].describe(),
    }.items():
        print(title, shown.dropna(how="all").round(3).to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
