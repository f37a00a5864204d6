"""From an estimate to a decision: a few labels, the cache, `--fail-below` and `--out`."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import oodcast as package
from oodcast.estimators.witness import scratch
from oodcast.harness.store.user_cache import cached_files
from tests.helpers import digit_arrays, oodcast, write_folders

pytestmark = pytest.mark.xdist_group("labels")
NET = """
from torch import nn

def net(num_classes=10):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, num_classes))
"""
HOSTILE = "=nine<b>é"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two linear nets on digits, one of which has never seen half of the classes."""
    home = tmp_path_factory.mktemp("labels")
    (home / "net.py").write_text(NET)
    for name, span, noise in (("source", (500, 700), 0), ("week1", (700, 900), 70), ("week2", (900, 1000), 0)):
        images, labels = digit_arrays(*span, noise=noise)
        write_folders(home / name, images, [HOSTILE if label == "nine" else label for label in labels])
    images, names = digit_arrays(0, 500)
    classes = sorted(path.name for path in (home / "source").iterdir())
    labels = torch.tensor([classes.index(HOSTILE if name == "nine" else name) for name in names])
    inputs = torch.from_numpy(images)[:, None].repeat(1, 3, 1, 1) / 255
    for name, rows in (("good", labels >= 0), ("poor", labels < 6)):
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 10))
        optimizer = torch.optim.Adam(net.parameters(), 0.02)
        for _ in range(100):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(inputs[rows]), labels[rows]).backward()
            optimizer.step()
        torch.save(net.state_dict(), home / f"{name}.pth")
    return home


@pytest.fixture
def estimate(home):
    def call(*options, targets=("week1",), nets=("good",), by="recentred", status=0, text=False):
        model = ["--model", f"{home}/net.py:net", "--input-size", 8, "--mean", 0, "--std", 1, "--allow-weak"]
        given = [
            "--target",
            *(home / name for name in targets),
            "--checkpoint",
            *(home / f"{name}.pth" for name in nets),
        ]
        form = [] if text else ["--json"]
        done = oodcast(
            "estimate", "--source", home / "source", *model, *given, "--estimator", by, *options, *form, status=status
        )
        if status == 2:
            return done.stderr
        return done.stdout if text else json.loads(done.stdout)

    return call


def rows_of(file):
    return list(csv.reader(file.read_text("utf-8-sig").splitlines()))


def write(file, rows, encoding="utf-8", **dialect):
    with file.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)


def fill(file):
    header, *rows = rows_of(file)
    write(file, filled := [header, *([path, Path(path).parent.name] for path, _ in rows)])
    return filled


def truth(estimate, folder, **given):
    """From the model's answers in suspects.csv, and the names of the images' folders."""
    estimate("--out", folder, **given)
    table = pd.read_csv(folder / "suspects.csv").replace({f"'{HOSTILE}": HOSTILE})
    return table.assign(right=table["predicted"] == table["path"].map(lambda path: Path(path).parent.name))


def test_labels_come_in_rounds_and_end_at_the_exact_accuracy(estimate, tmp_path):
    file, table = tmp_path / "to_label.csv", truth(estimate, tmp_path / "out")
    assert estimate("--ask", 50, "--labels", file)["to_label"]["images"] == 50
    header, *rows = rows_of(file)
    assert (header, len({path for path, _ in rows}), {label for _, label in rows}) == (["path", "label"], 50, {""})
    estimate("--ask", 50, "--labels", file)
    assert rows_of(file) == [header, *rows]
    assert "has no label yet" in estimate("--labels", file, status=2)
    first, answer = fill(file), estimate("--labels", file)
    found = answer["estimates"][answer["recommended"]]
    assert (answer["recommended"], answer["labels"]) == ("labelled", 50)
    assert found["low"] < table["right"].mean() < found["high"]
    assert estimate("--ask", "60%", "--labels", file)["to_label"]["images"] == 0
    assert 10 <= estimate("--ask", 0.1, "--labels", file)["to_label"]["images"] < 150
    estimate("--ask", 1000, "--labels", file)
    assert rows_of(file)[:51] == first
    fill(file)
    answer = estimate("--labels", file)
    assert list(answer["estimates"]["labelled"].values()) == pytest.approx([table["right"].mean()] * 3)
    precision = table.groupby("predicted")["right"].mean().to_dict()
    assert {name: each["precision"]["value"] for name, each in answer["per_class"].items()} == pytest.approx(precision)


def test_a_spreadsheets_file_gives_the_same_and_a_mistake_names_its_line(estimate, home, tmp_path):
    estimate("--ask", 30, "--labels", file := tmp_path / "to_label.csv", "--seed", 3)
    header, *rows = fill(file)
    expected = estimate("--labels", file)["estimates"]["labelled"]
    shouted = [
        [str(Path(path).relative_to(home / "week1")).replace("/", "\\"), f" {label.upper()} ", "a note"]
        for path, label in rows
    ]
    for encoding, delimiter in (("utf-8-sig", ";"), ("utf-16", "\t"), ("cp1252", ",")):
        write(file, [["Path", "Label", "Notes"], *sorted(shouted), ["", "", ""]], encoding, delimiter=delimiter)
        assert estimate("--labels", file)["estimates"]["labelled"] == pytest.approx(expected)
    write(renamed := tmp_path / "saved as.csv", [header, *rows])
    assert estimate("--labels", renamed)["estimates"]["labelled"] == pytest.approx(expected)
    for row, message in [
        ([rows[5][0], "sevn"], "line 7: 'sevn' is not a class. Try seven"),
        ([rows[5][0] + "x", "one"], "line 7: .* is not among the images"),
        ([rows[0][0], "other"], "line 7: line 2 gives the same image"),
    ]:
        write(file, [header, *rows[:5], row])
        before = file.read_bytes()
        assert re.search(message, estimate("--ask", 5, "--labels", file, status=2))
        assert file.read_bytes() == before


def test_a_skipped_image_widens_the_interval_and_an_unfinished_file_does_not(estimate, tmp_path):
    estimate("--ask", 60, "--labels", file := tmp_path / "to_label.csv")
    header, *rows = fill(file)
    whole = estimate("--labels", file)["estimates"]["labelled"]
    write(file, [header, *rows[:40], *([path, ""] for path, _ in rows[40:])])
    answer = estimate("--labels", file)
    assert (answer["labels"], answer["warnings"]) == (40, [])
    write(file, [header, *([path, ""] for path, _ in rows[:20]), *rows[20:]])
    answer = estimate("--labels", file)
    assert "no label for 20 of the images" in answer["warnings"][0]
    assert (
        answer["estimates"]["labelled"]["low"] < whole["low"] < whole["high"] <= answer["estimates"]["labelled"]["high"]
    )


def test_one_set_of_labels_says_which_checkpoint_is_best(estimate, tmp_path):
    both, file = {"nets": ("poor", "good"), "targets": ("week1", "week2")}, tmp_path / "to_label.csv"
    assert estimate("--ask", 50, "--labels", file, **both)["to_label"]["images"] == 100
    fill(file)
    true = truth(estimate, tmp_path / "out", **both).groupby(["target", "checkpoint"])["right"].mean()
    for found in estimate("--labels", file, **both)["comparisons"]:
        (lead,) = found["leads"]
        assert (Path(found["best"]).name, found["chance"] > 0.95) == ("good.pth", True)
        gap = true[found["target"], found["best"]] - true[found["target"], lead["over"]]
        assert 0 < lead["low"] < lead["lead"] == pytest.approx(gap, abs=0.15)
    printed = estimate("--labels", file, **both, text=True).splitlines()
    assert [line.split()[2] for line in printed[:5]] == ["estimator", *["labelled"] * 4]


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=900)
    logits = 2 * np.eye(3)[labels] + rng.normal(size=(900, 3))
    source = {"logits": logits[:400], "labels": labels[:400], "classes": ["007", "8", "TRUE"]}
    return source, logits[400:], labels[400:]


def test_logits_take_labels_by_row_and_last_weeks_labels_are_refused(arrays, tmp_path):
    (source, logits, labels), file = arrays, tmp_path / "to_label.csv"
    assert "page" not in package.estimate(None, source, {"logits": logits}, ask=500, labels=file)["to_label"]
    header, *rows = rows_of(file)
    write(file, [header, *([row, ["7", "8.0", "true"][labels[int(row)]]] for row, _ in rows)])
    answer = package.estimate(None, source, {"logits": logits}, labels=file)
    assert answer["estimates"]["labelled"]["accuracy"] == pytest.approx(np.mean(logits.argmax(1) == labels))
    with pytest.raises(package.BadInput, match="was drawn from other images"):
        package.estimate(None, source, {"logits": logits[::-1]}, labels=file)


def test_images_that_were_replaced_under_their_names_are_noticed(estimate, home, tmp_path):
    target = shutil.copytree(home / "week2", tmp_path / "latest")
    estimate("--ask", 10, "--labels", file := tmp_path / "to_label.csv", targets=[target])
    shutil.copy(next(home.glob("week1/one/*")), fill(file)[1][0])
    assert "was drawn from other images" in estimate("--labels", file, targets=[target], status=2)


def test_the_exit_status_tells_too_low_from_cannot_judge(estimate, home, tmp_path):
    found = estimate(targets=["source"])["estimates"]["recentred"]
    assert estimate("--fail-below", found["low"] - 0.001, targets=["source"])["decision"] == "passed"
    assert estimate("--fail-below", found["low"] + 0.001, targets=["source"], status=3)["decision"] == "too low"
    assert estimate("--fail-below", 0.1, targets=["week2/one"], status=4)["decision"] == "cannot judge"
    assert "is a fraction" in estimate("--fail-below", 80, status=2)
    assert "--ask needs --labels" in estimate("--ask", 5, status=2)
    (tmp_path / "report.html").write_text("mine")
    assert "choose another folder" in estimate("--out", tmp_path, status=2)


def test_nothing_is_computed_twice_and_nothing_stale_is_reused(estimate, home, monkeypatch, tmp_path):
    first = estimate(by="witness_scratch")
    monkeypatch.setattr(scratch, "train", None)
    before = {file: file.stat().st_ino for file in cached_files()}
    assert estimate(by="witness_scratch") == first
    assert {file: file.stat().st_ino for file in cached_files()} == before
    shutil.copy(home / "good.pth", tmp_path / "net.pth")
    assert estimate(by="witness_scratch", nets=[tmp_path / "net"])["estimates"] == first["estimates"]
    shutil.copy(home / "poor.pth", tmp_path / "net.pth")
    other = estimate(by="witness_scratch", nets=[tmp_path / "net"])
    assert (other["recommended"], other["source"]["accuracy"] < 0.7 < first["source"]["accuracy"]) == (
        "witness_scratch",
        True,
    )
    assert len(cached_files()) == len(before) + 2  # These are the new net's outputs on the source and the target.
    monkeypatch.setenv("OODCAST_CACHE_GB", "0.0005")
    estimate(targets=["week2"])
    assert 0 < sum(cached_files().values()) <= 500_000
    assert "in 0 files" in oodcast("cache", "--clear").stdout


def test_the_labelling_page_takes_keys_and_clicks_and_saves_the_file(estimate, page, tmp_path):
    file = tmp_path / "to_label.csv"
    estimate("--ask", 2, "--labels", file)
    fill(file)
    page.goto(Path(estimate("--ask", 12, "--labels", file)["to_label"]["page"]).as_uri())
    expected = [[path, Path(path).parent.name] for path, _ in rows_of(file)[1:]]
    assert page.evaluate("document.getElementById('picture').naturalWidth") == 8
    assert "week1" not in page.inner_text("body")
    page.keyboard.press("1")
    page.keyboard.press("ArrowLeft")
    for place, (_, label) in enumerate(expected[2:]):
        button = page.locator("#classes button", has_text=label)
        if place % 2:
            button.click()
        else:
            page.keyboard.press(button.get_attribute("data-key"))
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(file)
    assert rows_of(file)[1:] == expected
    assert estimate("--labels", file)["labels"] == 14


def test_the_report_shows_each_answer_with_its_classes_and_suspects(estimate, page, tmp_path):
    options = ["--out", tmp_path, "--fail-below", 0.999]
    answer = estimate(*options, nets=("good", "poor"), targets=("week1", "week2"), status=3)
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("#course .role-mark path")
    assert page.locator("#course .mark-symbol.role-mark path").count() == 4
    assert page.locator(".suspects img").count() == 4 * 24
    text = page.inner_text("body")
    assert all(f"{each['estimates']['recentred']['accuracy']:.1%}" in text for each in answer["answers"])
    assert HOSTILE in text
    assert f"'{HOSTILE}" in set(pd.read_csv(tmp_path / "classes.csv")["class"])
    table = truth(estimate, tmp_path)
    assert table["right"][:20].mean() < table["right"].mean() - 0.1


def test_labels_that_were_picked_by_hand_never_pass_for_a_random_sample(estimate, tmp_path):
    table, file = truth(estimate, tmp_path / "out"), tmp_path / "to_label.csv"
    rows = [[path, Path(path).parent.name] for path in table["path"]]
    write(file, [["path", "label"], *rows[:40]])
    assert "not a random sample" in estimate("--labels", file, status=2)
    write(file, [["path", "label"], *rows[::5]])
    assert estimate("--labels", file)["labels"] == 40
    file.unlink()
    estimate("--ask", 40, "--labels", file)
    drawn, expected = fill(file), estimate("--labels", file)["estimates"]["labelled"]
    write(file, drawn + [row for row in rows[:40] if row not in drawn])
    answer = estimate("--labels", file)
    assert (answer["estimates"]["labelled"], "are not used, such as line 42" in answer["warnings"][0]) == (
        expected,
        True,
    )
    write(file, [drawn[0], *drawn[6:]])
    assert estimate("--ask", "90%", "--labels", file)["to_label"]["images"] == 5


def test_a_target_inside_another_keeps_its_own_sample(estimate, tmp_path):
    file, nested = tmp_path / "to_label.csv", {"targets": ["week1", "week1/one"]}
    estimate("--ask", 15, "--labels", file, **nested)
    fill(file)
    assert [each["labels"] for each in estimate("--labels", file, **nested)["answers"]] == [15, 15]


def test_labels_stay_with_their_images_when_folders_are_rotated(estimate, home, tmp_path):
    new = shutil.copytree(home / "week2", tmp_path / "new")
    estimate("--ask", 10, "--labels", file := tmp_path / "to_label.csv", targets=[new])
    old = shutil.copytree(new, tmp_path / "old")
    shutil.copy(next(home.glob("week1/one/*")), fill(file)[1][0])
    assert "was drawn from other images" in estimate("--labels", file, targets=[old, new], status=2)


def test_out_replaces_only_its_own_untouched_files(estimate, tmp_path):
    estimate("--out", tmp_path)
    estimate("--out", tmp_path)
    (tmp_path / "suspects.csv").write_text("path,label")
    assert "suspects.csv is not as" in estimate("--out", tmp_path, status=2)
    assert (tmp_path / "suspects.csv").read_text() == "path,label"


def test_rows_and_classes_keep_the_users_numbers(arrays, tmp_path):
    (source, logits, labels), file = arrays, tmp_path / "to_label.csv"
    write(file, [["path", "label"], *enumerate(labels + 1)])
    answer = package.estimate(
        None, {"logits": source["logits"], "labels": source["labels"] + 1}, {"logits": logits}, labels=file
    )
    assert answer["estimates"]["labelled"]["accuracy"] == pytest.approx(np.mean(logits.argmax(1) == labels))
    data = torch.utils.data.TensorDataset(torch.from_numpy(logits), torch.from_numpy(labels))
    with pytest.raises(package.BadInput, match="must not shuffle"):
        package.estimate(torch.nn.Identity(), data, torch.utils.data.DataLoader(data, 50, shuffle=True), labels=file)
