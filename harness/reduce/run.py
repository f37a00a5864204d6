"""The reducer: `results.h5`, the tables and the report, from whatever is done."""

import json
from dataclasses import dataclass

from oodcast.harness.launch.status import Status, read_status
from oodcast.harness.plan.model import Plan
from oodcast.harness.reduce.collect import collect
from oodcast.harness.reduce.points import score_points
from oodcast.harness.reduce.tables import make_tables
from oodcast.harness.report.page import render_page
from oodcast.harness.report.text import as_csv
from oodcast.harness.store import hdf5
from oodcast.harness.store.files import Damaged, write_bytes
from oodcast.harness.store.results import Results, write_frames
from oodcast.harness.store.run import Run


@dataclass(frozen=True)
class Reduced:
    plan: Plan
    tables: Results
    status: Status
    damaged: list[Damaged]


def reduce_run(run: Run) -> Reduced:
    plan = run.plan()
    status = read_status(run, plan)
    collected = collect(run, plan)
    tables = make_tables(plan, collected, status)
    for damage in collected.damaged.values():
        damage.set_aside()
    for name, frame in tables.items():
        write_bytes(run.path / "tables" / f"{name}.csv", as_csv(frame))
    tables["score_points"] = score_points(run, plan, tables)
    with hdf5.create(run.results) as file:
        file.attrs.update(name=plan.name, config=json.dumps(plan.config))
        write_frames(file.create_group("tables"), tables)
        write_frames(file.create_group("read"), collected.frames)
    write_bytes(run.report, render_page(plan.name, tables).encode())
    return Reduced(plan, tables, status, list(collected.damaged.values()))
