"""A run folder of each stored format must open, whole, in every later version. Never make these archives again."""

import json
import shutil
from pathlib import Path

import pytest

from oodcast import load_results
from tests.helpers import oodcast, table


@pytest.fixture
def run(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path


def test_format_1_loads_reduces_and_takes_a_new_estimator(run):
    stored = table(run, "estimates").set_index("estimator")["predicted"].to_dict()
    assert load_results(run).estimates.set_index("estimator")["predicted"].to_dict() == pytest.approx(stored)
    (run / "results.h5").unlink()
    oodcast("score", run, "--estimator", "fid")
    found = table(run, "estimates").set_index("estimator")["predicted"]
    assert found.drop("fid").to_dict() == stored
    assert 0 <= found["fid"] <= 1


def test_a_later_format_asks_for_an_upgrade(run):
    (run / "plan.json").write_text(json.dumps({"format": 2}))
    assert "upgrade" in oodcast("status", run, status=2).stderr
