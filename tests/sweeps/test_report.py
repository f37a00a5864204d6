"""The report as a reviewer uses it, in a real browser, and its figures as a paper takes them."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from oodcast import load_results, pick
from oodcast.harness.reduce.alignment import alignment_table
from oodcast.harness.reduce.left_out import left_out_table
from oodcast.harness.reduce.run import with_statistics
from oodcast.harness.report.answers import answers
from oodcast.harness.report.files import report_files
from oodcast.harness.report.page import render_page
from tests.helpers import TINY, oodcast, table
from tests.reports import repeated, saved, with_long_names

pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "a run é"
    grid = ["model=mlp,vp_mlp", "train.lr=1e-9,0.01,0.05,0.2,1e12", "train.weight_decay=0.0001,0.01"]
    data = ["data.corrupt=mnist_5k:test", "data.corruptions=[noise]", "data.severities=[1,3]", "data.target_images=200"]
    oodcast("run", TINY, *grid, *data, "model.options.width=64", "estimators=[ac,cot,hess_grad]", "--out", out)
    return out


@pytest.fixture
def report(run, page):
    page.goto((run / "report.html").as_uri())
    return page


def shown(page, part):
    page.locator(part).scroll_into_view_if_needed()
    page.locator(part).locator("svg, .dt-container").first.wait_for()
    return page.locator(part)


def points(part):
    return part.locator(".mark-symbol.role-mark path:not([stroke='#c00'])")


def column(part, place):
    return part.locator(f"tbody td:nth-child({place})")


def open_tables(page, tables, folder):
    (folder / "report.html").write_text(render_page(tables, in_run=False))
    page.goto((folder / "report.html").as_uri())


def test_it_opens_with_the_answers_that_the_commands_and_tables_give(run, report):
    text, best = report.inner_text("#answers"), table(run, "leaderboard").iloc[0]
    assert "20 trials: 16 done, 4 diverged" in text
    assert f"Use trial {pick(run).name}" in text
    assert f"{best.estimator} estimates accuracy best: it is off by {100 * best.mae:.1f} points" in text
    for link in report.locator("nav a, #answers section > a").all():
        assert report.locator(link.get_attribute("href")).count() == 1


def test_the_answer_on_training_loss_is_not_flattered_by_diverged_trials(run):
    tables = load_results(run)
    cells = tables.evaluations.query("model == 'mlp'").dropna(subset="loss").groupby("target")
    spearman = cells.apply(lambda own: own["train_loss"].corr(own["loss"], "spearman"))
    assert spearman.min() < tables.alignment.query("model == 'mlp'")["spearman"].min()
    assert f"is {spearman.min():.2f} to {spearman.max():.2f}" in answers(tables)[2].paragraphs[0]
    assert answers(repeated(tables, "trial", 2))[2].paragraphs[0].startswith("For mlp: no.")


def test_every_trial_is_in_the_leaderboard_or_has_a_reason(run):
    tables = load_results(run)
    plain = tables.trials["model"] == "mlp"
    tables = tables.replaced(
        trials=tables.trials.assign(validation_accuracy=tables.trials["validation_accuracy"].where(plain)),
        estimates=tables.estimates.query("model == 'mlp'"),
    )
    left_out = left_out_table(tables)
    assert set(left_out["trial"]) == set(tables.trials["trial"]) - set(tables.estimates.query("ranked")["trial"])
    assert left_out["reason"].str.contains("no validation set").sum() == 8


def test_a_point_leads_to_its_trial(run, report):
    dots = points(shown(report, "#losses"))
    assert dots.count() == 16 * 3
    dots.nth(3).hover(force=True)
    trial = re.search("[0-9a-f]{16}", report.inner_text("#vg-tooltip-element"))[0]
    dots.nth(3).click(force=True)
    dialog, results = report.locator("dialog"), load_results(run)
    expect(dialog).to_contain_text(f"Trial {trial}")
    expect(dialog).to_contain_text(str(run / "trials" / trial / "weights.pt"))
    expect(points(dialog)).to_have_count(4)
    norms = results.norms.query("trial == @trial")["hessian_norm"]
    expect(column(dialog.locator("[data-of-trial=norms]"), 6)).to_have_count(len(norms))
    found = column(dialog.locator("[data-of-trial=norms]"), 6).all_inner_texts()
    assert list(map(float, found)) == pytest.approx(norms.tolist(), rel=1e-3)
    facts = dict(zip(*(dialog.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert float(facts["train.lr"]) == results.trials.set_index("trial")["train.lr"][trial]
    assert "train.epochs=4" in facts["fixed settings"]
    report.keyboard.press("Escape")
    expect(dialog).to_be_hidden()


def test_tables_and_figures_follow_the_filters_together(run, report):
    report.select_option("select[name=model]", "vp_mlp")
    report.select_option("select[name=target]", "optical_digits")
    expect(points(shown(report, "#losses"))).to_have_count(8)
    expect(column(shown(report, "#table-alignment"), 1)).to_have_text(["vp_mlp"])
    cells = table(run, "estimates").query("ranked and model == 'vp_mlp' and target == 'optical_digits'")
    expect(points(shown(report, "#estimates"))).to_have_count(len(cells))
    expect(shown(report, "#table-leaderboard")).to_contain_text("covers every model and target")
    errors = (100 * (cells["predicted"] - cells["true"])).groupby(cells["estimator"])
    chosen = pd.read_csv(saved(report, "#list-chosen", "CSV"), index_col="estimator")
    assert chosen["bias"].to_dict() == pytest.approx(errors.mean().to_dict(), abs=1e-4)
    assert chosen["MAE"].to_dict() == pytest.approx(errors.agg(lambda each: each.abs().mean()).to_dict(), abs=1e-4)
    report.select_option("select[name=estimator]", "cot")
    expect(column(shown(report, "#table-leaderboard"), 1)).to_have_text(["cot"])
    expect(points(shown(report, "#errors"))).to_have_count(1)


def test_a_table_sorts_by_its_numbers_and_is_saved_as_it_is_shown(run, report):
    part = shown(report, "#table-leaderboard")
    part.locator("th", has_text="bias").click()
    names = table(run, "leaderboard").sort_values("bias")["estimator"].tolist()
    expect(column(part, 1)).to_contain_text(names)
    assert [name.split()[0] for name in pd.read_csv(saved(report, "#table-leaderboard", "CSV"))["estimator"]] == names
    lines = saved(report, "#table-leaderboard", "LaTeX").read_text().splitlines()
    assert sorted(lines) == sorted((run / "tables/leaderboard.tex").read_text().splitlines())
    ours, theirs = pd.read_csv(saved(report, "#list-trials", "CSV"), dtype={"trial": str}), table(run, "trials")
    columns = ["trial", "status", "train.lr", "train_loss"]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns], check_dtype=False)


def test_a_figure_is_saved_as_svg_and_png(report):
    assert "hess_grad" in "".join(ET.parse(saved(report, "#estimates", "SVG")).getroot().itertext())
    with Image.open(saved(report, "#estimates", "PNG")) as picture:
        assert picture.width > 1500


def test_trials_that_are_left_out_or_decide_a_correlation_are_named(run, report):
    trials, listed = table(run, "trials").set_index("trial"), shown(report, "#list-left_out")
    for lr, reason in ((1e12, "diverged"), (1e-9, "chance level")):
        for trial in trials.index[trials["train.lr"] == lr]:
            expect(listed.locator("tr", has_text=trial)).to_contain_text(reason)
    decided, figure = table(run, "alignment")["decided_by"].dropna().str.split().explode(), shown(report, "#losses")
    assert figure.locator("path[stroke='#c00']").count() == len(decided) > 0
    figure.get_by_label("without the marked").check()
    expect(points(figure)).to_have_count(16 * 3 - len(decided))


@pytest.mark.parametrize(("at_chance", "outliers"), [(False, 1), (True, 2), (False, 0)])
def test_the_pearson_without_the_deciding_trials_is_numpys(at_chance, outliers):
    train, test = np.random.default_rng(0).uniform(0.1, 0.2, (2, 40))
    train[:outliers] = test[:outliers] = 2.3
    cells = pd.DataFrame({"trial": map(str, range(40)), "train_loss": train, "loss": test, "accuracy": 0.5})
    cells = cells.assign(model="m", target="t", outcome="done", labelled=True, partial=False)
    cells = cells.assign(gradient_norm=np.nan, hessian_norm=np.nan)
    row = alignment_table(cells, {"0", "1"} if at_chance else ()).iloc[0]
    assert row["decided_by"].split() == list(map(str, range(outliers)))
    if outliers:
        assert row["pearson_without"] == pytest.approx(np.corrcoef(train[outliers:], test[outliers:])[0, 1])


def test_heat_maps_share_one_scale(report):
    assert shown(report, "#grid-accuracy").locator(".role-legend-gradient").count() == 1


def test_long_names_fit_a_window_of_420_pixels(run, page, tmp_path):
    page.set_viewport_size({"width": 420, "height": 800})
    open_tables(page, with_long_names(load_results(run)), tmp_path)
    for name in ("losses", "leaderboard", "errors", "estimates", "grid-loss"):
        drawn = shown(page, f"#{name}").locator("svg")
        assert drawn.bounding_box()["width"] > 0.9 * float(drawn.get_attribute("width"))
    shown(page, "#list-trials")
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.parametrize("count", [1, 5000])
def test_one_trial_and_5000_are_both_drawn(run, page, tmp_path, count):
    tables = load_results(run)
    if count == 1:
        only = {name: frame[frame["trial"] == pick(run).name] for name, frame in tables.items() if "trial" in frame}
        tables = with_statistics(tables.replaced(**only))
    else:
        tables = repeated(tables, "trial", 250)
    open_tables(page, tables, tmp_path)
    assert points(shown(page, "#estimates")).count() == min(4000, tables.estimates["ranked"].sum())
    shown(page, "#list-trials").get_by_role("searchbox").fill(last := tables.trials["trial"].iloc[-1])
    page.click(f"#list-trials a:text-is('{last}')")
    expect(page.locator("dialog h2")).to_have_text(f"Trial {last}")


def test_every_pdf_fits_a_page_and_the_main_ones_a_column(run):
    tables = with_long_names(repeated(repeated(load_results(run), "estimator", 17), "target", 3))
    files = {name: content for name, content in report_files(tables, pdf=True) if name.endswith(".pdf")}
    assert {"figures/leaderboard-page2.pdf", "figures/losses-page3.pdf", "figures/grid-loss.pdf"} <= files.keys()
    for name, content in files.items():
        width, height = (float(side) / 72 for side in re.search(rb"/MediaBox \[0 0 (\S+) (\S+)\]", content).groups())
        most = 3.4 if re.match(r"figures/(leaderboard|losses|estimates|errors)", name) else 7.2
        assert (width <= most, height <= 9.5) == (True, True), (name, width, height)
