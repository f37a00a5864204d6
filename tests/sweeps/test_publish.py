"""The real W&B client: offline, and against a stub on loopback."""

import json
import os
import re
import shutil

import pytest

from oodcast import load_results, pick
from oodcast.harness.report.anonymous import anonymised
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.launches import claim, launches
from oodcast.harness.store.run import Run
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


def test_a_search_with_variants_is_published_while_it_runs_and_opens_with_the_pages_answers(service, tmp_path):
    """It has what the papers' sweeps have: variants, a random search, pruning, final nets and a paper's figures."""
    out, to_stub = tmp_path / "run", service.environment | {"WANDB_MODE": "online"}
    variants = "{default: {model: mlp}, vp: {model: vp_mlp, data.validation: 0}}"
    search = [f"search.variants={variants}", "search.random.train.lr={low: 0.001, high: 0.2, log: true}"]
    search += ["search.samples=3", "search.asha.metric=validation_accuracy", "search.final=true"]
    sweep = ["run", TINY, *search, "published={Table 1: {pearson: {vp: {optical_digits: 0.9}}}}", "--out", out]
    oodcast(*sweep, "--only", "model=default")
    run = Run(out)
    waiting = [trial for trial in run.plan().trials if not run.is_done(run.plan(), trial)]
    launch = claim(run, run.plan(), ClusterConfig(), waiting, launches(run), "run")  # This process holds it.
    launch.save_packs({"job": waiting})
    oodcast("publish", out, env=to_stub)
    assert "running" in set(table(out, "trials")["status"])
    launch.mark("closed")
    oodcast(*sweep)
    oodcast("publish", out, env=to_stub)

    assert len({sent["name"] for sent in service.sent("UpsertBucket") if sent.get("name")}) == 6 + 2 + 1
    for lines in service.history.values():
        steps = [json.loads(line)["_step"] for line in lines]
        assert steps == sorted(set(steps))
    first, second = service.sent("upsertView")
    assert (first["id"], second["id"]) == (None, "report-1")
    page = (out / "report.html").read_text()
    asked = re.findall("<h2>(.*?)</h2>", page[page.index('id="answers"') : page.index('<section id="nets"')])
    blocks = [block for block in json.loads(second["spec"])["blocks"] if block["type"] == "heading"]
    assert [block["children"][0]["text"] for block in blocks[: len(asked)]] == asked
    assert pick(out, only=["model=default"]).name in second["spec"]


def test_checkpoints_go_by_their_files_in_pick_the_tables_and_wandb(finished, service, tmp_path):
    for name, weights in zip(("early", "late"), finished.glob("trials/*/weights.pt"), strict=True):
        (tmp_path / name).mkdir()
        shutil.copy(weights, tmp_path / name / "best.pth")
    files = f"search.grid.model.checkpoint=[{tmp_path}/early/best.pth,{tmp_path}/late/best.pth]"
    data = ["data.mean=[0.13]", "data.std=[0.25]", "data.targets=[optical_digits:test,unlabelled:mnist_5k:test]"]
    out = tmp_path / "run"
    oodcast("run", TINY, files, *data, "train.epochs=0", "allow_weak=true", "estimators=[ac]", "--out", out)
    assert re.search(r"It is mlp with (early|late)/best.pth\.", oodcast("pick", out).stdout)
    assert set(table(out, "estimates")["checkpoint"]) == {"early/best.pth", "late/best.pth"}
    assert anonymised(load_results(out)).trials["model.checkpoint"].tolist() == ["1-best.pth", "2-best.pth"]
    assert "Can training loss pick" not in (out / "report.html").read_text()
    oodcast("publish", out, env=service.environment | {"WANDB_MODE": "online"})
    assert "/best.pth" in service.sent("upsertView")[0]["spec"]
