"""From each model's label-free answers to the whole answer: labels, decisions and files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oodcast.harness.api.estimate.answers import Judged
from oodcast.harness.api.estimate.classes import class_figures
from oodcast.harness.api.estimate.decision import decision
from oodcast.harness.api.estimate.label_file import LabelFile
from oodcast.harness.api.estimate.labels import TargetLabels
from oodcast.harness.api.estimate.pages import check_out, write_label_page, write_out
from oodcast.harness.api.estimate.text import Answer
from oodcast.harness.errors import BadInput


@dataclass(frozen=True, kw_only=True)
class Wishes:
    labels: Path | None
    ask: int | float | None
    seed: int
    fail_below: float | None
    out: Path | None

    def __post_init__(self) -> None:
        if self.ask and not self.labels:
            raise BadInput("--ask needs --labels FILE.csv, to which it writes the images that it chooses")
        if self.seed < 0:
            raise BadInput(f"--seed cannot be below 0, as {self.seed} is")
        if self.fail_below is not None and not 0 <= self.fail_below <= 1:
            raise BadInput(f"--fail-below is a fraction from 0 to 1, such as 0.8, and not {self.fail_below}")
        if self.out:
            check_out(self.out, self.labels)


def conclude(everything: list[Judged], file: LabelFile | None, wishes: Wishes) -> Answer:
    more = _use_labels(everything, file, wishes) if file else {}
    for judged in everything:
        judged.answer |= class_figures(judged)
        if wishes.fail_below is not None:
            best = judged.answer["estimates"][judged.answer["recommended"]]
            judged.answer |= {"fail_below": wishes.fail_below, "decision": decision(best, wishes.fail_below)}
    found = [judged.answer for judged in everything]
    answer = Answer((found[0] if len(found) == 1 else {"answers": found}) | more)
    if wishes.out:
        answer["report"] = str(wishes.out / "report.html")
        write_out(wishes.out, dict(answer), everything, wishes.fail_below)
    return answer


def _use_labels(everything: list[Judged], file: LabelFile, wishes: Wishes) -> dict[str, Any]:
    more: dict[str, Any] = {}
    targets = [
        TargetLabels(file, name, [judged for judged in everything if judged.answer["target"] == name])
        for name in file.targets
    ]
    for target in targets:
        target.check()
    if not wishes.ask and not any(len(target.rows) for target in targets):
        raise BadInput(f"--labels: {file.path} has no label yet. Fill in its column named label")
    if comparisons := [found for target in targets if (found := target.correct())]:
        more["comparisons"] = comparisons
    if wishes.ask:
        more["to_label"] = {
            "file": str(file.path),
            "images": sum(each.ask(wishes.ask, wishes.seed) for each in targets),
        }
        file.save()
        if write_label_page(file, everything[0].classes):
            more["to_label"]["page"] = str(file.page_path)
    return more
