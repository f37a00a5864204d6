"""The real W&B client: offline, and against a stub on loopback."""

import json
import os
import shutil

import pytest

from tests.helpers import TINY, oodcast, stamps, table
from tests.wandb_stub import Service, offline_records

pytestmark = pytest.mark.xdist_group("publish")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("publish")
    oodcast("run", TINY, "train.lr=0.02,0.1", "estimators=[ac]", "--out", out)
    return out


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def service(tmp_path):
    with Service() as stub:
        kept = {key: value for key, value in os.environ.items() if not key.startswith("WANDB_")}
        homes = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "CACHE", "DATA")}
        stub.environment = (
            kept | homes | {"WANDB_BASE_URL": stub.url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "offline"}
        )
        yield stub
        stub.shutdown()


def test_offline_runs_hold_config_curves_and_tables_and_are_never_doubled(run, service):
    assert "1 trial runs" in oodcast("publish", run, "--max-runs", 1, env=service.environment).stdout
    oodcast("score", run, "--estimator", "doc")
    assert "2 trial runs" in oodcast("publish", run, env=service.environment).stdout
    files = stamps(run, "wandb/offline-run-*/*.wandb")
    assert "0 trial runs" in oodcast("publish", run, env=service.environment).stdout
    assert (len(files), stamps(run, "wandb/offline-run-*/*.wandb"), service.calls) == (3, files, [])

    losses, groups = {}, set()
    for file in files:
        records = list(offline_records(file))
        (head,) = (record.run for record in records if record.HasField("run"))
        groups.add(head.run_group)
        if head.job_type == "sweep":
            assert "results.h5" in [entry.path for record in records for entry in record.artifact.manifest.contents]
            assert len(list(file.parent.glob("files/media/table/leaderboard*"))) == 1
            continue
        config = {item.key: json.loads(item.value_json) for item in head.config.update}
        summary = {item.key: json.loads(item.value_json) for record in records for item in record.summary.update}
        assert [record.history.step.num for record in records if record.HasField("history")] == [1, 2, 3, 4]
        assert "estimate/doc/optical_digits" in summary
        losses[config["train"]["lr"]] = summary["train_loss"]
    assert losses == pytest.approx(table(run, "trials").set_index("train.lr")["train_loss"].to_dict())
    assert len(groups) == 1


def test_publishing_again_updates_the_runs_and_the_report_through_refusals(run, service):
    to_stub, trials = service.environment | {"WANDB_MODE": "online"}, stamps(run, "trials/*/*")
    service.refusals = [401] * 100
    assert "W&B failed" in oodcast("publish", run, env=to_stub, status=1).stderr
    service.refusals = [429]
    oodcast("publish", run, env=to_stub)
    oodcast("score", run, "--estimator", "doc")
    oodcast("publish", run, env=to_stub)
    assert stamps(run, "trials/*/*").items() > trials.items()

    assert len({sent["name"] for sent in service.sent("UpsertBucket") if sent.get("name")}) == 3
    steps = sorted([json.loads(line)["_step"] for line in lines] for lines in service.history.values())
    assert steps == [[0, 1], [1, 2, 3, 4], [1, 2, 3, 4]]
    first, second = service.sent("upsertView")
    assert (first["id"], second["id"]) == (None, "report-1")
    assert ["Scatter Plot" in second["spec"], "| doc |" in first["spec"], "| doc |" in second["spec"]] == [
        True,
        False,
        True,
    ]
