"""The docs as a reader meets them: the tutorials, and every link. The one for Slurm is with the cluster's tests."""

import re

import pytest

from tests.tutorials import DOCS, follow


def test_the_tutorial_on_ranking_an_estimator(tmp_path):
    follow("rank-an-estimator", tmp_path)
    for name in ("paper/tables/summary.tex", "paper/tables/references.bib", "paper/figures/errors.pdf"):
        assert (tmp_path / "runs" / name).stat().st_size
    assert (tmp_path / "runs/board/rows/mine.json").exists()


def test_the_tutorial_on_estimating_a_folder(tmp_path):
    follow("estimate-a-folder", tmp_path)
    assert (tmp_path / "example/report/report.html").stat().st_size


@pytest.mark.parametrize("page", [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")], ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                file,
                anchor,
            )
