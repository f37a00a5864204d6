"""Sweeps with nothing to put in some of their tables."""

import pytest

from oodcast import load_results
from oodcast.harness.cli import main
from tests.helpers import NETS, TINY


@pytest.mark.parametrize(
    ("settings", "status", "statuses"),
    [
        (["train.lr=1e12", "search.seeds=3"], 0, {"diverged"}),
        (["data.targets=[]"], 0, {"done"}),
        (["data.validation=0", "estimators=[]"], 0, {"done"}),
        (["data.targets=[unlabelled:optical_digits:test]"], 0, {"done"}),
        ([f"model={NETS}:Net", "model.options.fault=raise"], 1, {"failed"}),
    ],
)
def test_every_table_is_still_made(tmp_path, settings, status, statuses):
    run, copy = str(tmp_path / "run"), str(tmp_path / "copy")
    assert main(["run", TINY, "estimators=[ac,mde,gde]", *settings, "--out", run]) == status
    assert main(["reduce", run, "--out", copy]) == main(["reduce", copy]) == 0
    results = load_results(copy)
    assert (set(results.trials["status"]), results.leaderboard["mae"].count()) == (statuses, 0)
    assert {"mae", "cells"} < set(results.leaderboard)
