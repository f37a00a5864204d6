"""The constants of `witness` and `recentred`, and the tables of docs/witness.md.

`python -m benchmarks.left_out DIR`, with $OODCAST_DATA set. It prints the constants that fit all of the benchmark,
and then how each kind of data fares under the constants that fit the other kinds.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import oodcast
from benchmarks.cells import AS_GIVEN, nets
from oodcast.estimators import Bounded, recentred
from oodcast.estimators.witness.evidence import Constants, Evidence
from oodcast.estimators.witness.method import ScratchWitness, Witness

OURS = ["witness", "witness_scratch", "recentred"]
LEVEL = 0.9
LOGIT_GRID = list(itertools.product([0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3], [0, 0.05, 0.1, 0.15, 0.2, 0.3]))
WITNESS_GRID = list(itertools.product([0, 0.25, 0.5, 0.75, 1], [0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1]))


def measured_cells() -> pd.DataFrame:
    """In a fit, the targets as given weigh as much as the six scenarios together, and all kinds weigh the same."""
    rows = []
    for source, own in nets():
        for method in (Witness(), ScratchWitness()):
            method.fit(source)
            for cell in own:
                found = {"true": cell.correct.double().mean().item(), "evidence": method.evidence(cell.target)}
                rows.append(cell.facts | found | {"estimator": method.name})
    cells = pd.DataFrame(rows)
    sizes = cells.groupby(["estimator", "scenario", "kind"])["true"].transform("size")
    return cells.assign(weight=np.where(cells["scenario"] == AS_GIVEN, 6, 1) / sizes)


def least_error[Fitted](
    cells: pd.DataFrame, candidates: Sequence[Fitted], accuracy: Callable[[Evidence, Fitted], float]
) -> Fitted:
    def error(candidate: Fitted) -> float:
        found = np.array([accuracy(evidence, candidate) for evidence in cells["evidence"]])
        return float(cells["weight"] @ (cells["true"] - found).abs())

    return min(candidates, key=error)


def fitted_widths(cells: pd.DataFrame, rows: list[tuple[float, float, list[float]]]) -> tuple[float, ...]:
    """A quantile regression of the errors on the risks, with no weight below 0.

    Each row has an estimate, the part of half its interval that is not fitted, and its risks.
    """
    estimates, fixed, risks = (np.array(column) for column in zip(*rows, strict=True))
    weights, left = cells["weight"].to_numpy(), np.abs(estimates - cells["true"].to_numpy()) - fixed
    costs = np.concatenate([(1 - LEVEL) * weights @ risks, weights])
    solved = linprog(costs, A_ub=sparse.hstack([-risks, -sparse.eye(len(cells))]), b_ub=-left)
    return tuple(solved.x[: risks.shape[1]].round(2).tolist())


def fit(cells: pd.DataFrame) -> dict[str, Constants]:
    """By estimator. The two witnesses differ only in the widths."""
    panels = {name: cells[cells["estimator"] == name] for name in OURS[:2]}
    grid = [recentred.Constants(misfit_scale=scale, discount=discount) for scale, discount in LOGIT_GRID]
    light = least_error(panels["witness"], grid, lambda evidence, each: evidence.logits.accuracy(each))
    readings = [evidence.logits for evidence in panels["witness"]["evidence"]]
    rows = [(each.accuracy(light), each.noise(light), [*each.risks(light).values()]) for each in readings]
    light = replace(light, widths=fitted_widths(panels["witness"], rows))

    shared = least_error(
        cells,
        [Constants(refined_weight=weight, weakness_scale=scale, of_logits=light) for weight, scale in WITNESS_GRID],
        Evidence.accuracy,
    )
    fitted = {}
    for name, own in panels.items():
        rows = [
            (each.accuracy(shared), each.noise(shared) + each.from_logits(shared), [*each.risks(shared).values()])
            for each in own["evidence"]
        ]
        fitted[name] = replace(shared, widths=fitted_widths(own, rows))
    return fitted


def left_out(cells: pd.DataFrame) -> pd.DataFrame:
    """Each cell's answers under the constants that fit the other kinds of data."""
    fitted = {kind: fit(cells[cells["kind"] != kind]) for kind in cells["kind"].unique()}
    cells = pd.concat([cells, cells[cells["estimator"] == "witness"].assign(estimator="recentred")], ignore_index=True)
    answers: list[Bounded] = []
    for name, kind, evidence in zip(cells["estimator"], cells["kind"], cells["evidence"], strict=True):
        if name == "recentred":
            answers.append(evidence.logits.answer(fitted[kind]["witness"].of_logits))
        else:
            answers.append(evidence.answer(fitted[kind][name]))
    return cells.assign(
        predicted=[float(each) for each in answers],
        **{field: [getattr(each, field) for each in answers] for field in ("low", "high", "doubt")},
    )


def summary(cells: pd.DataFrame, by: str | pd.Series) -> pd.DataFrame:
    """In percent. Kinds of data weigh the same in the means."""
    error, doubted = (cells["predicted"] - cells["true"]).abs(), cells["doubt"] != ""
    figures = pd.DataFrame(
        {
            "mae": error,
            "coverage": cells["true"].between(cells["low"], cells["high"]).where(cells["low"].notna()).astype(float),
            "width": cells["high"] - cells["low"],
            "doubted": doubted,
        }
    )
    groups = [cells["estimator"], (cells[by] if isinstance(by, str) else by).rename("group")]
    means = 100 * figures.groupby([*groups, cells["kind"]]).mean().groupby(level=[0, 1]).mean()
    return means.assign(
        worst=100 * error.groupby(groups).max(),
        cells=error.groupby(groups).size(),
        with_doubt=doubted.groupby(groups).sum(),
        confidently_wrong=((error > 0.2) & ~doubted).groupby(groups).sum(),
    )


def main(out: Path) -> None:
    cells = measured_cells()
    print(*(f"{name}: {constants}" for name, constants in fit(cells).items()), sep="\n")
    ours, bench = left_out(cells), oodcast.bench(out=out)
    rival = next(name for name in bench.leaderboard["estimator"] if name not in OURS)
    theirs = bench.estimates[(bench.estimates["estimator"] == rival) & bench.estimates["eligible"]]
    cells = pd.concat([ours, theirs.assign(scenario=theirs["scenario"].replace("", AS_GIVEN))], ignore_index=True)
    natural = cells[cells["scenario"] == AS_GIVEN]
    shortfalls = {row.trial: row.evidence.shortfall for row in ours[ours["estimator"] == "witness"].itertuples()}
    stronger = (natural["trial"].map(shortfalls) > 0.05).map({True: "model stronger", False: "other"})
    for table in (summary(cells, "scenario"), *(summary(natural, by) for by in ("kind", "model", stronger))):
        print(table.round(1).to_string(), end="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
