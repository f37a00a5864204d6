"""A benchmark of two tiny sweeps, built and used through the command."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import oodcast as package
from oodcast.estimators import Estimator
from oodcast.harness.code import forget_files
from oodcast.harness.plan.outline import disk_needed
from oodcast.harness.reduce.bootstrap import means_over_sources
from oodcast.harness.store.labels import load_labels
from oodcast.harness.store.run import Run
from oodcast.harness.store.scores import Stored
from tests.helpers import TINY, oodcast, stamps, table

pytestmark = pytest.mark.xdist_group("bench")
MINE = """
from oodcast.estimators import Bounded, Estimator, Score, derivative_norms

class Mine(Estimator):
    name = "mine"
    citation = "@misc{mine2027, title = {Mine}}"
    def predict(self, target):
        return target.logits.double().softmax(1).amax(1).mean().item()

class Norms(Score):
    name = "norms"
    def score(self, subset):
        return derivative_norms(subset.features, subset.logits)

class Rerun(Estimator):
    name = "rerun"
    needs = ("net",)
    def fit(self, source):
        self.net = source.net
    def predict(self, target):
        return self.net.run(target.images).confidence.mean().item()

class Broken(Mine):
    name = "broken"
    def predict(self, target):
        return 1 / 0

class Choosy(Mine):
    name = "choosy"
    def predict(self, target):
        assert len(target) != 50 or target.logits[0, 0] > target.logits[0, 1], "too few"
        return 0.5

class Outside(Mine):
    name = "outside"
    def __init__(self, low=1.05):
        self.low = low
    def predict(self, target):
        return Bounded(1.1, self.low, 1.3)

class Impostor(Mine):
    name = "ac"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, sweeps = tmp_path_factory.mktemp("bench"), []
    for name, kind, source, target in [
        ("mnist", "digits", "mnist_5k:train", "optical_digits:test"),
        ("optical", "coarse", "optical_digits:test", "mnist_5k:test"),
    ]:
        sweep = yaml.safe_load(Path(TINY).read_text())
        sweep["data"] |= {"source": source, "targets": [target], "kind": kind, "per_class": 40}
        sweep["data"] |= {"scenarios": ["all"], "target_images": 300}
        nets = {f"width {width}": {"model.options.width": width} for width in (16, 32, 64)}
        unknown = {"data": {"unknown_classes": 0.2, "scenarios": []}}
        sweep |= {"estimators": ["hess_grad"], "search": {"variants": nets | {"narrow": unknown}}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(sweep))
        sweeps += ["--sweep", folder / f"{name}.yaml"]
    oodcast("bench", "--build", *sweeps, "--out", folder / "out")
    before = stamps(folder / "out", "runs/*/trials/*/*.h5")
    version = table(folder / "out", "leaderboard")["benchmark"][0]
    oodcast("bench", "--build", *sweeps, "--out", folder / "out")
    assert stamps(folder / "out", "runs/*/trials/*/*.h5") == before
    assert table(folder / "out", "leaderboard")["benchmark"][0] == version
    return folder / "out"


@pytest.fixture
def bench(built, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)

    def call(*names, options=(), out="out", archive="logits.zip", status=0):
        rows = [part for name in names for part in ("--estimator", f"{tmp_path}/mine.py:{name}")]
        return oodcast("bench", *rows, *options, "--from", built / archive, "--out", tmp_path / out, status=status)

    return call


def predictions(out):
    return table(out, "estimates").pivot(index=["trial", "target"], columns="estimator", values="predicted")


def test_a_sweep_draws_its_scenarios_from_the_targets_own_outputs(built):
    run = Run(built / "runs/mnist")
    plan, estimates = run.plan(), table(run.path, "estimates")
    for trial in plan.trials:
        net, suite = package.load_model(run.trial(trial).path), plan.suite(trial)
        for info in suite.targets:
            images = torch.load(run.path / "cache" / f"set-{info.fingerprint}.pt")
            labels = np.array(load_labels(run, info.fingerprint))
            (true,) = estimates.query("trial == @trial.id and target == @info.name")["true"]
            assert true == pytest.approx(np.mean(net(images).argmax(1).numpy() == labels))
            assert labels.max() >= len(suite.classes) or info.scenario != "unknown classes"
            assert info.overlap == 0
    assert set(estimates.loc[estimates["ranked"], "target"]) == {"optical_digits"}
    assert set(table(run.path, "alignment")["target"]) == {"optical_digits"}
    assert set(table(run.path, "breakdown").query("by == 'scenario'")["group"]) == {
        *("as given", "no shift", "skewed labels", "missing classes", "50 images", "200 images", "unknown classes")
    }


def test_a_copy_of_a_built_in_estimator_gets_its_row(bench, tmp_path):
    shown = bench("Mine").stdout
    out = tmp_path / "out"
    found, board = predictions(out), table(out, "leaderboard").set_index("estimator")
    assert found["mine"].to_numpy() == pytest.approx(found["ac"].to_numpy(), abs=1e-8)
    assert set(board["cells"]) == {6}
    assert f"mine: rank {board['rank']['mine']:.0f} of" in shown
    assert table(out, "differences").set_index("other").loc["ac", ["low", "high"]].tolist() == pytest.approx([0, 0])
    assert r"mine~\cite{mine2027}" in (out / "tables/summary.tex").read_text()
    assert "@misc{mine2027" in (out / "tables/references.bib").read_text()
    for file in out.glob("tables/*"):
        has_rows = file.suffix != ".bib" and len(file.read_text().splitlines()) > 1
        assert not has_rows or board["benchmark"].iloc[0] in file.read_text(), file


def test_the_archive_serves_features_and_nets_and_the_logits_alone_say_how_to_build_it(bench, built, tmp_path):
    for name in ("Norms", "Rerun"):
        assert "oodcast bench --build" in bench(name, status=2).stderr
    assert not (tmp_path / "out").exists()
    bench("Norms", "Rerun", archive="benchmark.zip")
    found = predictions(tmp_path / "out")
    assert found["rerun"].to_numpy() == pytest.approx(found["ac"].to_numpy(), abs=0.003)
    assert (found["norms"] - found["hess_grad"]).abs().median() < 0.01
    subprocess.run(["sha256sum", "-c", "benchmark.zip.sha256"], cwd=built, check=True)
    assert str(built.parent).encode() not in zipfile.ZipFile(built / "logits.zip").read("index.json")


def test_a_changed_archive_is_refused(bench, built, tmp_path):
    content = bytearray((built / "benchmark.zip").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "benchmark.zip").write_bytes(content)
    shutil.copy(built / "benchmark.zip.sha256", tmp_path)
    assert "checksum" in bench(archive=tmp_path / "benchmark.zip", status=2).stderr


def test_a_result_file_merges_into_another_leaderboard(bench, tmp_path):
    bench("Mine")
    file = tmp_path / "out/rows/mine.json"
    assert str(tmp_path) not in file.read_text()
    bench(options=["--merge", file], out="theirs")
    assert table(tmp_path / "theirs", "leaderboard").equals(table(tmp_path / "out", "leaderboard"))
    bench("Mine", options=["--part", "development"], out="less")
    bench(options=["--merge", tmp_path / "less/rows/mine.json"], out="theirs")
    assert table(tmp_path / "theirs", "leaderboard").equals(table(tmp_path / "out", "leaderboard"))
    (tmp_path / "mine.py").write_text(MINE.replace("amax", "amin"))
    forget_files()
    assert "from someone else" in bench("Mine", out="theirs", status=2).stderr
    row = json.loads(file.read_text())
    for change, message in [({"benchmark": "1 (0)"}, "Their nets differ"), ({"cells": [["a", "b", 85]]}, "<= 1")]:
        (tmp_path / "odd.json").write_text(json.dumps(row | change))
        assert message in bench(options=["--merge", tmp_path / "odd.json"], out="odd", status=2).stderr


def test_the_development_part_hides_the_test_sources_and_a_later_change_is_marked(bench, tmp_path):
    def marked_after_edit(part, edit):
        (tmp_path / "mine.py").write_text(MINE.replace("logits.double()", f"logits.double().mul({edit})"))
        forget_files()
        bench("Mine", options=["--part", part])
        return table(tmp_path / "out", "leaderboard").set_index("estimator")["developed_on_test"]["mine"]

    assert not marked_after_edit("development", 1)
    assert set(table(tmp_path / "out", "estimates")["kind"]) == {"digits"}
    assert "optical to" not in (tmp_path / "out/rows/mine.json").read_text()
    assert [marked_after_edit("all", edit) for edit in (2, "1 + 1", 3, 3)] == [False, False, True, True]
    bench("Outside", options=["options.Outside.low=[0,1]"])
    for name in ("summary", "differences"):
        text = (tmp_path / f"out/tables/{name}.md").read_text()
        assert ("mine †" in text, "outside(low=0) †" in text) == (True, True)


def test_failures_name_their_cause(bench, tmp_path):
    assert "cells: ZeroDivisionError" in bench("Broken", "Outside", status=1).stderr
    assert table(tmp_path / "out", "leaderboard").set_index("estimator")["width"]["outside"] == 0
    assert "its own row 'ac'" in bench("Impostor", status=2).stderr
    assert "too few" in bench("Choosy", status=1).stderr
    ranks = table(tmp_path / "out", "breakdown").query("estimator == 'choosy'").set_index("group")["rank"]
    assert np.isnan(ranks["50 images"])
    assert ranks["200 images"] > 0
    assert "(gaps)" in (tmp_path / "out/tables/by_scenario.tex").read_text()


def test_a_class_from_a_notebook_is_ranked(built, tmp_path):
    class Half(Estimator):
        name = "half"

        def predict(self, target):
            return 0.5

    tables = package.bench(Half, out=tmp_path, archive=built)
    cells = tables.estimates.query("ranked and estimator == 'half'")
    expected = (cells["true"] - 0.5).abs().groupby(cells["kind"]).mean().mean()
    assert tables.leaderboard.set_index("estimator")["mae"]["half"] == pytest.approx(expected)


def test_the_disk_estimate_counts_the_features_that_are_kept(built):
    run = Run(built / "runs/mnist")
    plan = run.plan()
    without = replace(plan, config=replace(plan.config, store=replace(plan.config.store, features=False)))
    stored = [Stored.read(run.trial(trial)) for trial in plan.trials]
    written = sum(each.array(name).nbytes for each in stored for name in each.places if "features/" in name)
    assert disk_needed(plan, plan.trials)[0] - disk_needed(without, plan.trials)[0] == written > 0


def test_a_sweep_that_cannot_be_packed_is_refused_before_it_trains(tmp_path):
    refused = oodcast("bench", "--build", "--sweep", TINY, "estimators=[ac]", "--out", tmp_path / "out", status=2)
    assert "give its sweeps a score" in refused.stderr
    assert not list(tmp_path.glob("out/runs/*/trials"))


def test_a_row_on_one_source_has_no_interval():
    errors = pd.DataFrame({"both": [0.1, 0.2, 0.3, 0.4], "one": [0.1, 0.2, np.nan, np.nan]})
    sources = pd.Series(["a", "a", "b", "b"])
    both, one = means_over_sources(errors, sources, sources.rename("kind")).T
    assert set(both.round(6)) == {0.15, 0.25, 0.35}
    assert np.isnan(one).all()


def test_an_estimator_of_images_needs_the_data_and_no_weights(bench, tmp_path):
    options = ["--estimator", "witness_scratch", "options.witness_scratch.steps=[20]", f"data.root={tmp_path}"]
    bench(options=options, out="light")
    bench(options=options, out="whole", archive="benchmark.zip")
    light, whole = (predictions(tmp_path / name)["witness_scratch(steps=20)"] for name in ("light", "whole"))
    assert light.notna().all()
    assert light.tolist() == whole.tolist()
    assert "oodcast bench --build" in bench("Rerun", options=[f"data.root={tmp_path}"], status=2).stderr
