"""One tiny sweep with all that a paper's sweep adds: photos, norms, ranked targets and the published figures."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import oodcast as library
from oodcast.datasets import Shape, load
from oodcast.harness.reduce.selection import evidence
from tests.helpers import TINY, oodcast, stamps, table, write_folders
from tests.unit.test_derivatives import by_autograd

pytestmark = pytest.mark.xdist_group("paper tables")
SWEEP = f"""
defaults: [{json.dumps(TINY)}]
data: {{targets: ["mnist_5k:test", "optical_digits:test"], corruptions: []}}
model: {{options: {{width: 16}}}}
train: {{epochs: 3, norms_every: 2}}
search:
  variants:
    plain: {{model: mlp}}
    kept: {{model: vp_mlp, data.validation: 0}}
  grid:
    train: {{lr: [0.003, 0.03, 0.1, 0.3]}}
estimators: [ac, hess_grad, hess_grad_unit]
meta: {{kind: photos, sets: 6, size: 40}}
ranked: [mnist_5k]
published:
  Table 9:
    mae: {{ac: {{mnist_5k: 12.5, absent: 1}}}}
    pearson: {{kept: {{mnist_5k: 0.75}}}}
cluster: {{array_parallelism: 1}}
"""


def write_photos(folder, count):
    pixels = np.random.default_rng(0).integers(256, size=(count, 30, 40, 3), dtype=np.uint8)
    return write_folders(folder, pixels, ["any"] * count)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "sweep.yaml").write_text(SWEEP)
    oodcast("run", folder / "sweep.yaml", f"meta.photos={write_photos(folder / 'a, b', 4)}", "--out", folder / "run")
    return folder / "run"


def test_a_row_of_norms_equals_autograd_on_the_stored_net(run):
    row = table(run, "norms").query("estimator == 'hess_grad' and target == 'mnist_5k' and subset == 0").iloc[0]
    model, seen = library.load_model(run / "trials" / row["trial"]), []
    (target,) = load("mnist_5k:test", shape=Shape(8))
    head = [each for each in model.modules() if isinstance(each, torch.nn.Linear)][-1]
    head.register_forward_hook(lambda _, inputs, logits: seen.extend([inputs[0].detach(), logits.detach()]))
    model(target.images[: row["images"]])
    assert row[["gradient_norm", "hessian_norm"]].tolist() == pytest.approx(by_autograd(*seen), rel=1e-3)


def test_norms_are_recorded_during_training_and_end_at_those_of_the_trained_net(run):
    recorded, norms = table(run, "epoch_norms"), table(run, "norms").query("estimator == 'hess_grad'")
    assert set(recorded["epoch"]) == {2, 3}
    assert set(recorded["set"]) == {"training", "validation", "mnist_5k", "optical_digits"}
    assert set(norms["model"]) == {"plain", "kept"}
    both = norms.merge(recorded.query("epoch == 3").rename(columns={"set": "target"}), on=["trial", "target", "subset"])
    assert len(both) == len(norms)
    assert both["hessian_norm_x"].tolist() == pytest.approx(both["hessian_norm_y"].tolist(), rel=1e-3)


def test_trials_are_ranked_by_their_mean_norm(run):
    cells = table(run, "evaluations").query("model == 'plain' and target == 'mnist_5k'").set_index("trial")
    norms = table(run, "norms").query("estimator == 'hess_grad' and target == 'mnist_5k'")
    means = norms.groupby("trial")["hessian_norm"].mean()[cells.index]
    row = table(run, "alignment").query("model == 'plain' and target == 'mnist_5k'").iloc[0]
    assert row["spearman_hessian_norm"] == pytest.approx(stats.spearmanr(means, cells["loss"])[0])
    assert row["regret_hessian_norm"] == pytest.approx(cells["accuracy"].max() - cells["accuracy"][means.idxmin()])


def test_the_leaderboard_has_the_ranked_targets_of_the_variant_with_a_validation_set(run):
    estimates = table(run, "estimates")
    assert set(estimates["model"]) == {"plain"}
    own = estimates.query("estimator == 'ac' and target == 'mnist_5k' and eligible")
    row = table(run, "leaderboard").set_index("estimator").loc["ac"]
    assert (row["cells"], row["mae"]) == (len(own), pytest.approx((own["predicted"] - own["true"]).abs().mean()))
    assert set(table(run, "targets")["target"]) == {"mnist_5k", "optical_digits"}


def test_the_papers_figures_stand_beside_the_measured_ones(run):
    rows = table(run, "published").set_index(["name", "target"])
    error = table(run, "leaderboard").set_index("estimator").at["ac", "mae"]
    assert rows.loc["ac", "mnist_5k"][["paper", "measured"]].tolist() == pytest.approx([0.125, error])
    assert pd.isna(rows.at[("ac", "absent"), "measured"])
    assert f"{100 * error:.1f} (12.5)" in (run / "tables/published.md").read_text()
    assert "Table 9" in (run / "report.html").read_text()


def test_each_side_is_shown_with_the_accuracy_of_its_own_pick(run):
    trials = table(run, "trials").set_index("trial")
    accuracies = table(run, "evaluations").query("target == 'mnist_5k'").set_index("trial")["accuracy"]
    plain = trials.query("model == 'plain'").sort_values("validation_loss")["validation_accuracy"].idxmax()
    kept = trials.query("model == 'kept'")["train_loss"].idxmin()
    rows = table(run, "comparison").query("target == 'mnist_5k'")
    assert rows[["side", "rule", "accuracy"]].to_numpy().tolist() == [
        ["default", "validation_accuracy", accuracies[plain]],
        ["VP", "train_loss", accuracies[kept]],
    ]
    assert "For plain, 4 trials are too few to support a rule" in oodcast("pick", run, "--only", "model=plain").stdout


def test_too_few_photos_are_labelled_and_more_photos_repeat_the_scoring_alone(run, tmp_path):
    before = table(run, "leaderboard").set_index("estimator")
    assert before["reduced"].dropna().to_dict() == dict.fromkeys(
        ["hess_grad", "hess_grad_unit"], "4 background photos for 6 meta-sets"
    )
    copy = run.copy(tmp_path / "run")
    trained = stamps(copy)
    oodcast("run", run.parent / "sweep.yaml", f"meta.photos={write_photos(tmp_path / 'more', 9)}", "--out", copy)
    after = table(copy, "leaderboard").set_index("estimator")
    assert (stamps(copy), after["reduced"].isna().all()) == (trained, True)
    assert after.at["ac", "mae"] == before.at["ac", "mae"]
    assert after.at["hess_grad", "meta_error"] != before.at["hess_grad", "meta_error"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("published={T: {f1: {a: {b: 1}}}}", "published must be TABLE: MEASURE"),
        ("meta.photos=nowhere", "meta.photos"),
        ("data.split=1", "has one split"),
    ],
)
def test_a_bad_setting_is_named(run, setting, cause, tmp_path):
    assert cause in oodcast("run", run.parent / "sweep.yaml", setting, "--out", tmp_path / "run", status=2).stderr


@pytest.mark.parametrize(
    ("regrets", "verdict"),
    [
        ({"train_loss": 0.0, "validation_accuracy": 0.04}, "targets support picking by train_loss:"),
        ({"train_loss": 0.01, "validation_accuracy": 0.01}, "targets support picking by validation_accuracy:"),
        ({"train_loss": 0.3}, "do not support picking by train_loss: against the best trial, train_loss loses 30.0"),
    ],
)
def test_the_rule_that_is_named_follows_from_the_regrets(regrets, verdict):
    rows = pd.DataFrame({"rule": list(regrets), "regret": list(regrets.values())})
    assert verdict in evidence(rows.assign(model="net", trials=9, note=""), "net")


def test_a_leaderboard_without_its_ranked_targets_ranks_on_the_others(run, tmp_path):
    oodcast("reduce", run, "--target", "optical_digits", "--out", tmp_path / "one")
    errors = table(run, "targets").query("target == 'optical_digits'").set_index("estimator")["mae"]
    assert table(tmp_path / "one", "leaderboard").set_index("estimator")["mae"].to_dict() == pytest.approx(dict(errors))


def test_the_trainings_norms_do_not_pass_for_another_reading(run, tmp_path):
    copy, photos = run.copy(tmp_path / "run"), f"meta.photos={run.parent / 'a, b'}"
    oodcast("run", run.parent / "sweep.yaml", photos, "options.hess_grad.reading=diagonal", "--out", copy)
    assert set(table(copy, "norms").query("estimator == 'hess_grad'")["model"]) == {"plain"}
    assert table(copy, "evaluations").query("model == 'kept'")["hessian_norm"].isna().all()
