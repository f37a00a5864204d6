"""One finished sweep: its files, its tables and its report."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression

from oodcast import load_results
from oodcast.models import create_model
from tests.helpers import TINY, counts, oodcast, table
from tests.reports import saved

pytestmark = pytest.mark.xdist_group("results")
OWN = Path(__file__).parents[1] / "estimators.py"
ESTIMATORS = f"estimators=[{OWN}:Vandal,ac,{OWN}:MeanConfidence,{OWN}:FeatureLength,cot,hess_grad,projnorm]"
VANDAL = "=vandal</script><b>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    made = tmp_path_factory.mktemp("results") / "made"
    sweep = ["train.lr=1e-9,0.02,0.05,0.2,1e12", "data.targets=[optical_digits:test,mnist_5k:test]", ESTIMATORS]
    printed = oodcast("run", TINY, *sweep, "--out", made).stdout
    assert "projnorm (reduced)" in printed
    assert "cannot count to 1000" in printed
    assert str(made / "report.html") in printed
    moved = made.rename(made.with_name("moved"))
    oodcast("reduce", moved)
    return moved


def trial_of(run, lr):
    return table(run, "trials").set_index("train.lr")["trial"][lr]


def test_a_diverged_trial_is_counted_everywhere_and_ranked_nowhere(run):
    assert table(run, "trials")["status"].tolist() == ["done"] * 4 + ["diverged"]
    assert table(run, "alignment")[["trials", "diverged"]].to_numpy().tolist() == [[5, 1]] * 2
    assert set(table(run, "leaderboard")["diverged"]) == {1}
    cells = table(run, "estimates").set_index("trial")
    assert set(cells.loc[trial_of(run, 1e12), "note"]) == {"diverged"}
    assert not cells.loc[[trial_of(run, 1e12), trial_of(run, 1e-9)], "ranked"].any()
    assert counts(run).items() >= {"total": 5, "done": 5, "failed": 0, "running": 0, "pending": 0}.items()


def test_the_leaderboard_follows_from_the_ranked_cells(run):
    results = load_results(run)
    cells = results.estimates.query("ranked")
    errors = (cells["predicted"] - cells["true"]).abs().groupby(cells["estimator"]).mean()
    board = results["leaderboard"].set_index("estimator")
    assert board["mae"].to_dict() == pytest.approx(errors.to_dict())
    assert (board["mae_low"] <= board["mae"]).all()
    assert (board["mae"] <= board["mae_high"]).all()
    pd.testing.assert_frame_equal(
        results.alignment.drop(columns=["note", "decided_by"]),
        table(run, "alignment").drop(columns=["note", "decided_by"]),
        check_dtype=False,
    )


def test_a_failing_estimator_leaves_a_marked_gap_and_harms_no_other(run):
    results = load_results(run)
    board = results.leaderboard.set_index("estimator")
    assert board.loc[VANDAL, ["cells", "gaps"]].tolist() == [3, 3]
    assert board.index[-1] == VANDAL
    assert set(board.drop(VANDAL)["cells"]) == {6}
    assert board.loc["ac", "mae"] == pytest.approx(board.loc["mean_confidence", "mae"], abs=1e-6)
    assert results.estimates["predicted"].max() == 1
    assert f"'{VANDAL}" in table(run, "leaderboard")["estimator"].tolist()


def test_the_stored_weights_give_the_reported_accuracy_in_plain_torch(run):
    trial = trial_of(run, 0.05)
    with h5py.File(run / "trials" / trial / "train.h5") as file:
        config = json.loads(file.attrs["config"])
        assert file["loss_curve"][-1] == file["summary"]["running_loss"][0] < file["loss_curve"][0]
        assert json.loads(file.attrs["versions"])["torch"] == torch.__version__.partition("+")[0]
    net = create_model("mlp", num_classes=10, input_size=8, **config["model"]["options"]).eval()
    net.load_state_dict(torch.load(run / "trials" / trial / "weights.pt"))
    digits = load_digits()
    pixels = torch.tensor(digits.images * 255 / 16).round().float()[:, None].expand(-1, 3, -1, -1) / 255
    logits = net((pixels - config["input"]["mean"][0]) / config["input"]["std"][0])
    cell = table(run, "estimates").set_index(["trial", "target", "estimator"]).loc[trial, "optical_digits", "ac"]
    assert cell["true"] == pytest.approx((logits.argmax(1).numpy() == digits.target).mean())
    assert cell["predicted"] == pytest.approx(logits.softmax(1).amax(1).mean().item(), abs=1e-5)


def test_plain_h5py_reads_the_norms_behind_an_estimate(run):
    (path,) = (run / "trials" / trial_of(run, 0.05)).glob("scores-*.h5")
    with h5py.File(path) as file:
        row = next(row for row in file["estimates"] if (row["estimator"], row["target"]) == (b"hess_grad", b"mnist_5k"))
        group = file[f"scores/hess_grad/mnist_5k-{row['key'].decode()}"]
        assert (group["meta"].shape, group["target"].shape) == ((6, 2), (17, 2))
        line = LinearRegression().fit(group["meta"][()], group["meta_accuracy"][()])
        assert row["predicted"] == pytest.approx(np.clip(line.predict(group["target"][()]).mean(), 0, 1))
        assert row["r2"] == pytest.approx(line.score(group["meta"][()], group["meta_accuracy"][()]))


def test_the_report_keeps_names_as_text_in_the_page_and_in_what_it_saves(run, page):
    page.goto((run / "report.html").as_uri())
    page.select_option("select[name=estimator]", VANDAL)
    page.click("text=Every estimate, with its signed error")
    for part in ("#errors", "#estimates", "#list-cells", "#list-left_out"):
        page.locator(part).scroll_into_view_if_needed()
        page.locator(part).get_by_text(VANDAL).first.wait_for()
    assert "cannot count to 1000" in page.inner_text("#list-left_out")
    for part in ("#list-cells", "#table-leaderboard"):
        assert set(pd.read_csv(saved(page, part, "CSV"))["estimator"]) == {f"'{VANDAL}"}


def test_a_second_reduce_opens_no_trial_file_that_it_has_read(run, tmp_path):
    copy = Path(shutil.copytree(run, tmp_path / "copy"))
    for file in copy.glob("trials/*/train.h5"):
        before = file.stat()
        file.write_bytes(bytes(before.st_size))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    oodcast("reduce", copy)
    assert (copy / "tables" / "trials.csv").read_bytes() == (run / "tables" / "trials.csv").read_bytes()
