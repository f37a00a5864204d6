"""A run's tables from a benchmark and its rows."""

from dataclasses import replace

import pandas as pd

from oodcast.harness.reduce import points
from oodcast.harness.reduce.leaderboard import AT_CHANCE, NOT_COMPUTED
from oodcast.harness.reduce.run import with_statistics
from oodcast.harness.reduce.tables import ESTIMATES, estimator_table
from oodcast.harness.spec.settings import MetaConfig
from oodcast.harness.store.benchmark import Benchmark
from oodcast.harness.store.results import OPTIONAL_TABLES, Results, with_optional_columns
from oodcast.harness.store.rows import Cell, Row

NUMBERS = ["predicted", "low", "high", "r2", "meta_error", "seconds"]


def cells_in(benchmark: Benchmark, part: str) -> pd.DataFrame:
    cells = benchmark.tables["cells"]
    return cells if part == "all" else cells[cells["part"] == part]


def benchmark_tables(benchmark: Benchmark, rows: list[Row], part: str) -> Results:
    cells, stored = cells_in(benchmark, part), benchmark.tables
    given = pd.DataFrame(
        [(row.estimator.name, *cell) for row in rows for cell in row.cells], columns=["estimator", *Cell._fields]
    )
    estimators = estimator_table([replace(row.estimator, reduced=_reduced(benchmark, row)) for row in rows])
    estimates = cells.merge(estimators[["estimator"]], how="cross")
    estimates = estimates.merge(given.astype(dict.fromkeys(NUMBERS, float)), "left", ["trial", "target", "estimator"])
    estimates = estimates.fillna({"doubt": "", "note": NOT_COMPUTED})
    estimates["note"] = estimates["note"].where(estimates["eligible"], AT_CHANCE)
    tables = Results({name: pd.DataFrame(columns=columns) for name, columns in OPTIONAL_TABLES.items()}).replaced(
        trials=with_optional_columns("trials", stored["trials"][stored["trials"]["trial"].isin(cells["trial"])]),
        evaluations=stored["evaluations"][stored["evaluations"]["trial"].isin(cells["trial"])],
        sets=stored["sets"][stored["sets"]["source"].isin(cells["source"])],
        estimates=estimates[ESTIMATES],
        estimators=estimators,
        score_points=pd.DataFrame(columns=points.COLUMNS),
    )
    tables.name = f"oodcast bench {benchmark.index.version}" + ("" if part == "all" else f", {part} part")
    tables.config = {"benchmark": tables.name}
    tables = with_statistics(tables)
    # Each net has one recipe, so there is nothing to say about picking by training loss.
    return tables.replaced(**{name: tables[name][:0] for name in ("alignment", "selection")})


def _reduced(benchmark: Benchmark, row: Row) -> str:
    """All scores share the benchmark's meta-sets, which are fewer and smaller than a sweep's by default."""
    meta = next(iter(benchmark.index.plans.values())).config.meta
    if not row.estimator.regressed or meta.sets >= MetaConfig.sets:
        return row.estimator.reduced
    shortfall = f"at most {meta.sets} meta-sets of up to {meta.size} images"
    return ", ".join(filter(None, [row.estimator.reduced, shortfall]))
