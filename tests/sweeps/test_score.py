"""Adding estimators to a finished run, and sharing its results."""

import getpass
import io
import os
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import h5py
import pytest

from oodcast import load_results
from oodcast.harness.cli import main
from tests.helpers import TINY, oodcast, stamps, table

pytestmark = pytest.mark.xdist_group("score")
SWEEP = [TINY, "data.targets=[optical_digits:test,mnist_5k:test]", "search.seeds=3", "estimators=[ac,mde,gde]"]
WALK_THROUGH = (Path(__file__).parents[2] / "docs" / "new-estimator.md").read_text()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("secret place")
    (home / "odd.py").write_text(
        "from oodcast.estimators import Estimator\n"
        "class Odd(Estimator):\n"
        "    name = '_a|b & 5%'\n"
        "    def predict(self, target):\n"
        "        assert len(target) != 1000, __file__\n"
        "        return 0.5\n"
    )
    oodcast("run", *SWEEP, "estimators=[ac,mde,gde,odd.py:Odd]", "cluster.account=grant42", "--out", "run", cwd=home)
    return home / "run"


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "runs" / "demo"))


def board(run):
    return load_results(run).leaderboard.set_index("estimator")


def test_the_walk_through_in_the_docs_needs_neither_weights_nor_images(run, tmp_path):
    (mine := tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", WALK_THROUGH, re.S)[1])
    first, second = (shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*?)```", WALK_THROUGH, re.S))
    assert main(["clean", str(run), "--weights"]) == 0
    oodcast(*first, cwd=tmp_path)
    assert board(run).loc["sharpened", "mae"] == pytest.approx(board(run).loc["ac", "mae"])
    assert board(run).loc[["margin+ts", "gde"], "cells"].tolist() == [6, 6]

    mine.write_text(mine.read_text().replace("self.power *", "0.1 * self.power *"))
    oodcast(*second, cwd=tmp_path)
    cells = load_results(run).estimates.query("estimator.str.startswith('sharpened') and target == 'optical_digits'")
    chosen = (cells["predicted"] - cells["true"]).abs().groupby(cells["estimator"]).mean().idxmin()
    assert [name for name in board(run).index if name.startswith("sharpened")] == [chosen]
    assert cells["predicted"].max() < load_results(run).estimates.query("estimator == 'ac'")["predicted"].min()
    assert board(run).loc[[chosen, "margin+ts", "ac"], "cells"].tolist() == [3, 3, 3]


def test_a_co_authors_run_is_scored_from_its_weights_and_left_untouched(run, tmp_path):
    (package := tmp_path / "site" / "plug-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[oodcast.estimators]\nplugged = plug:FeatureLength\n")
    shutil.copy(Path(__file__).parents[1] / "estimators.py", package.with_name("plug.py"))
    shutil.rmtree(run / "cache")
    before, ours = stamps(run, "**/*"), tmp_path / "ours"
    names = ["--estimator", "plugged", "--estimator", "fid", "--target", "mnist_5k", "--only", "seed=0,1"]
    oodcast("score", run, *names, "--out", ours, env=os.environ | {"PYTHONPATH": str(package.parent)})
    assert stamps(run, "**/*") == before
    assert board(ours).loc[["FeatureLength", "fid", "ac"], "cells"].tolist() == [2, 2, 6]


def test_rows_that_score_added_outlast_a_rerun(run):
    oodcast("score", run, "--estimator", "doc")
    before = stamps(run)
    oodcast("run", *SWEEP, "--out", run)
    assert (set(board(run).index), stamps(run)) == ({"ac", "mde", "gde", "doc"}, before)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--estimator", "nothing"], "unknown estimator"),
        (["--estimator", "mde+reg"], "cannot take +reg"),
        (["--estimator", "ac", "train.lr=1"], "train.lr"),
        (["--estimator", "ac", "options.ca.x=1"], "options.ca"),
        (["--estimator", "ac", "--target", "usps"], "--target usps"),
        (["--estimator", "ac", "development=[usps]"], "development"),
    ],
)
def test_bad_input_changes_nothing(run, arguments, named, capsys):
    before = stamps(run, "**/*")
    assert main(["score", str(run), *arguments]) == 2
    assert (named in capsys.readouterr().err, stamps(run, "**/*")) == (True, before)


def test_runs_merge_unless_their_meta_sets_differ(run, tmp_path, capsys):
    other, out = tmp_path / "other", tmp_path / "both"
    oodcast("run", *SWEEP, "estimators=[ac]", "search.seeds=1", "train.lr=0.05,0.1", "--out", other)
    choice = ["--target", "mnist_5k", "--estimator", "ac", "--estimator", "mde", "--rename", "ac=Average confidence"]
    assert main(["reduce", str(run), str(other), *choice, "--out", str(out)]) == 0
    assert board(out)[["cells", "gaps"]].to_dict("index") == {
        "Average confidence": {"cells": 4, "gaps": 0},
        "mde": {"cells": 3, "gaps": 1},
    }
    oodcast("run", *SWEEP, "estimators=[ac]", "search.seeds=1", "meta.seed=1", "--out", other)
    assert main(["reduce", str(run), str(other), "--out", str(out)]) == 2
    assert "differ in the meta-sets behind the target" in capsys.readouterr().err
    assert main(["reduce", str(run), "--target", "mnist_5k"]) == main(["reduce", str(run), "--out", str(other)]) == 2


def test_names_stay_text_in_markdown_and_latex(finished):
    assert r"| \_a\|b \& 5% |" in (finished / "tables" / "leaderboard.md").read_text()
    assert r"\_a\textbar{}b \& 5\% &" in (finished / "tables" / "leaderboard.tex").read_text()


def test_an_anonymous_export_names_nobody_and_rebuilds_every_table(run, finished, tmp_path):
    assert "secret place" in (run / "tables" / "estimates.csv").read_text()
    assert main(["export", str(run), "--anonymous"]) == 0
    with zipfile.ZipFile(run / "export.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with h5py.File(io.BytesIO(files["results.h5"])) as file:
        stored = repr([dict(file.attrs), *(each[()].tolist() for each in file["tables"].values())])
    text = stored + b"".join(content for name, content in files.items() if name.startswith("tables")).decode()
    assert not re.search(rf"secret|place|grant42|/tmp|pytest|(?<!\"){getpass.getuser()}", text)
    assert b"secret place" not in files["report.html"]
    assert files["figures/losses.pdf"].startswith(b"%PDF")
    assert b"/Subtype /Image" not in files["figures/losses.pdf"]

    (alone := tmp_path / "alone").mkdir()
    (alone / "results.h5").write_bytes(files["results.h5"])
    assert main(["reduce", str(alone), "--pdf"]) == 0
    assert {str(file.relative_to(alone)) for file in alone.rglob("*.*")} == files.keys() - {"README.txt"}
    assert all((alone / name).read_bytes() == content for name, content in files.items() if name.startswith("tables"))
    assert table(alone, "leaderboard")["mae"].tolist() == table(finished, "leaderboard")["mae"].tolist()
