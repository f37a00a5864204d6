"""`oodcast publish`."""

import os
import re
import uuid
from argparse import Namespace
from importlib.util import find_spec
from typing import Any

from filelock import FileLock

from oodcast.harness.code import digest
from oodcast.harness.errors import BadInput, WorkFailed, describe
from oodcast.harness.report.files import reduce_run
from oodcast.harness.store.files import read_json, write_json
from oodcast.harness.store.results import Results
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    run.plan()
    if not (find_spec("wandb") and find_spec("wandb_workspaces")):
        raise BadInput("publishing needs the wandb extra: pip install '.[wandb]' in oodcast's checkout")
    if arguments.max_runs < 0:
        raise BadInput(f"--max-runs must be at least 0, not {arguments.max_runs}")
    if os.environ.get("WANDB_MODE") == "disabled":
        raise BadInput("WANDB_MODE is disabled, so nothing can be published")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    tables = reduce_run(run)[0].tables
    (run.path / "wandb").mkdir(exist_ok=True)
    with FileLock(run.path / "wandb" / "publish.lock"):
        try:
            _publish(run, tables, arguments)
        except Exception as error:  # The client raises many kinds, and none of them touches the results.
            raise WorkFailed(f"W&B failed ({describe(error)}). Publish again to send the rest.") from error
    return 0


def _publish(run: Run, tables: Results, arguments: Namespace) -> None:
    from oodcast.harness.report.wandb_runs import Publisher, trial_records

    # What has been sent to each place, so that a later command sends only what changed.
    ledger_file = run.path / "wandb" / "published.json"
    group = f"{re.sub(r'[^A-Za-z0-9_-]', '_', tables.name)[:40]}-{uuid.uuid4().hex[:8]}"
    ledger: dict[str, Any] = read_json(ledger_file, dict[str, Any]) if ledger_file.exists() else {"group": group}
    write_json(ledger_file, ledger)
    offline = arguments.offline or os.environ.get("WANDB_MODE") in ("offline", "dryrun")
    project = arguments.project or os.environ.get("WANDB_PROJECT", "oodcast")
    publisher = Publisher(run, project, arguments.entity or os.environ.get("WANDB_ENTITY"), offline, ledger["group"])
    sent = ledger.setdefault(
        "offline" if offline else digest(project, publisher.entity, os.environ.get("WANDB_BASE_URL")), {}
    )

    def is_new(key: str, *content: Any) -> str:
        state = digest(project, publisher.entity, *content)
        return "" if sent.get(key) == state else state

    def note(key: str, state: str) -> None:
        sent[key] = state
        write_json(ledger_file, ledger)

    count = 0
    for trial, config, summary in trial_records(run, tables, arguments.max_runs):
        if state := is_new(trial, config, summary):
            publisher.send_trial(trial, config, summary)
            note(trial, state)
            count += 1
    # Timings are left out: those of the estimators that run in the reducer differ every time.
    if state := is_new("sweep", [frame.drop(columns="seconds", errors="ignore").to_csv() for frame in tables.values()]):
        publisher.send_sweep(tables)
        note("sweep", state)
    print(f"{count:,} trial runs are new or changed, in the group {publisher.group}.")
    if len(tables.trials) > arguments.max_runs:
        print(f"A sample of {arguments.max_runs:,} trials gets runs; results.h5 has all. See --max-runs.")
    if offline:
        print(f"Nothing was sent. To send it: wandb sync {run.path}/wandb/offline-run-*")
        print("The Report needs the service: publish without --offline for that.")
        return
    from oodcast.harness.report.wandb_report import save_report

    identity, address = save_report(publisher, tables, sent.get("report", ""))
    note("report", identity)
    print(f"Report: {address}")
