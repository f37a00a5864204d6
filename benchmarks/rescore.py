"""Replace rows of the packaged benchmark after their estimators have changed: `python -m benchmarks.rescore NAME ...`.

It serves estimators that read logits or images. The nets stay, and so does the benchmark's version.
"""

import os
import sys

from oodcast.harness.api.bench.entry import SHIPPED
from oodcast.harness.api.bench.scoring import score_benchmark
from oodcast.harness.plan.estimators import describe
from oodcast.harness.store.benchmark import Benchmark, copy_with_rows
from oodcast.harness.store.rows import Row


def main(names: list[str]) -> None:
    benchmark = Benchmark(SHIPPED)
    rows = {row.estimator.name: row for row in benchmark.rows}
    wanted = [describe(name, rows[name].estimator.options if name in rows else {}) for name in names]
    cells = score_benchmark(benchmark, wanted, list(benchmark.index.plans), os.environ.get("OODCAST_DATA"))
    for info in wanted:
        rows[info.name] = Row(benchmark=benchmark.index.version, estimator=info, cells=cells[info.name])
    copy_with_rows(benchmark, list(rows.values()), SHIPPED, whole=False)


if __name__ == "__main__":
    main(sys.argv[1:])
