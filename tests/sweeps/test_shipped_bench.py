"""The benchmark that comes with the package is what its page says, and is from today's sweeps and estimators."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import oodcast
from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.api.bench.build import SWEEPS
from oodcast.harness.api.bench.entry import SHIPPED
from oodcast.harness.api.bench.scoring import target_label
from oodcast.harness.plan.compose import checked, compose_sweep
from oodcast.harness.plan.estimators import describe
from oodcast.harness.reduce.citations import PAPERS
from oodcast.harness.store.benchmark import Benchmark

pytestmark = pytest.mark.xdist_group("shipped")
PAGE = Path(__file__).parents[2] / "docs/bench.md"


@pytest.fixture(scope="module")
def shipped():
    return Benchmark(SHIPPED)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    (folder / "mine.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    return oodcast.bench(f"{folder}/mine.py:Mine", out=folder / "out")


def test_it_is_large_and_varied_enough(shipped, tables):
    cells = tables.estimates.query("ranked and estimator == 'mine'")
    targets = cells.groupby("kind")["target"].nunique()
    assert (len(targets) >= 7, targets.sum() >= 25, 3 * targets.max() <= targets.sum()) == (True, True, True)
    assert len(cells) >= 150
    assert not cells["synthetic"].any()
    assert len(tables.leaderboard) >= 25
    assert set(tables.leaderboard["cells"]) == {len(cells)}
    assert tables.breakdown["rank"].notna().all()
    assert tables.estimates["scenario"].nunique() == 7
    assert SHIPPED.stat().st_size <= 15e6
    assert not shipped.is_whole


def test_the_stored_accuracies_and_confidences_follow_from_the_logits(shipped, tables):
    stored = tables.estimates.query("estimator == 'ac' and eligible").set_index(["trial", "target"])
    found = {}
    for source, plan in shipped.index.plans.items():
        for trial in plan.trials:
            for target in plan.suite(trial).targets:
                logits = shipped.array(f"trials/{trial.id}/logits/{target.drawn_from or target.fingerprint}")
                logits = logits[list(target.rows)] if target.drawn_from else logits
                right = logits.argmax(1) == shipped.array(f"labels/{target.fingerprint}")
                found[trial.id, target_label(source, target)] = right.mean(), softmax(logits, 1).max(1).mean()
    expected = np.array([found[cell] for cell in stored.index])
    assert stored[["true", "predicted"]].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_it_was_built_from_todays_sweeps_and_estimators(shipped):
    for sweep, plan in zip(SWEEPS, shipped.index.plans.values(), strict=True):
        today = checked(compose_sweep(sweep, []))[0]
        assert replace(today.data, root=None) == plan.config.data
        assert (today.model, today.train, today.search, today.meta) == (
            *(plan.config.model, plan.config.train, plan.config.search, plan.config.meta),
        )
    rows = {row.estimator.name: row.estimator for row in shipped.rows}
    assert set(BUILT_IN) <= set(rows)
    for info in rows.values():
        assert describe(info.reference, info.options).version == info.version, f"{info.name} needs a rebuild"


def test_every_built_in_estimator_has_a_citation(tables):
    assert sorted(name for names in PAPERS.values() for name in names) == sorted(BUILT_IN)
    assert set(tables.leaderboard.query("estimator != 'mine'")["citation"]) <= set(PAPERS)


def test_its_page_has_its_figures(tables):
    rows = re.findall(r"^\| `([^`]+)`[^|]*\| \**([\d.]+)", PAGE.read_text(), re.MULTILINE)
    errors = tables.leaderboard.set_index("estimator")["mae"]
    assert len(rows) >= 10
    assert rows == [(name, f"{100 * errors[name]:.1f}") for name, _ in rows]
