"""Asking for a few labels, and what they say of each model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import norm

from oodcast.estimators import sampling
from oodcast.estimators.figures import Figures, Guesses
from oodcast.estimators.intervals import NORMAL_QUANTILE
from oodcast.estimators.sampling import Rows, Sample
from oodcast.harness.api.estimate.answers import Judged
from oodcast.harness.api.estimate.label_file import LabelFile
from oodcast.harness.errors import BadInput

LABELLED = "labelled"
"""The name of the estimate that the labels correct."""
MOST_ASKED = 10_000


def read_ask(ask: float | str) -> int | float:
    """A count of images, or as a fraction the width that is wanted."""
    text = str(ask).strip()
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = 0
    if 0 < value < 1:
        return value
    if value.is_integer() and 1 <= value <= MOST_ASKED and not text.endswith("%"):
        return int(value)
    raise BadInput(f"--ask takes a count up to {MOST_ASKED:,}, or the width of the interval, such as 10%, not {ask!r}")


@dataclass(frozen=True)
class TargetLabels:
    """One target's part of the file, with all the models that were run on that target."""

    file: LabelFile
    target: str
    judged: list[Judged]

    @cached_property
    def labelled(self) -> dict[int, int]:
        """The line of each image that has a label."""
        return {image: entry.line for image, entry in self.file.entries[self.target].items() if entry.label}

    @cached_property
    def rows(self) -> Rows:
        """The labelled images that were drawn. Any other was picked for a reason, and would bias the estimate."""
        return np.array([image for image in self.file.asked(self.target) if image in self.labelled], np.intp)

    def check(self) -> None:
        draw, path = self.file.draw(self.target), self.file.path
        if draw and self.labelled and not len(self.rows):
            raise BadInput(
                f"--labels: no image with a label in {path} was drawn for {self.target}. If they are a random sample "
                f"of your own, delete {self.file.record_path.name}"
            )
        if not draw and self.labelled:
            chances = np.mean([each.guesses.chances for each in self.judged], 0)
            if not sampling.could_be_random(chances, self.strata(len(self.file.asked(self.target))), self.rows):
                raise BadInput(
                    f"--labels: the images in {path} are not a random sample of {self.target}, since they are much "
                    "harder or easier than the rest. Use --ask with a new file"
                )

    def labels_for(self, judged: Judged) -> Rows:
        entries = [self.file.entries[self.target][row] for row in self.rows]
        return np.array(self.file.classes_of(entries, judged.classes), np.intp)

    def strata(self, count: int) -> Rows:
        """Those of the draw, so that other checkpoints can use its labels. Without a draw, any strata are right."""
        if draw := self.file.draw(self.target):
            return np.array(draw.strata)
        answers = np.array([each.predicted_names for each in self.judged])
        chances = np.array([each.guesses.chances for each in self.judged])
        return sampling.stratify(chances, (answers != answers[0]).any(0), count)

    def ask(self, wanted: int | float, seed: int) -> int:
        """Add rows until as many are open as are wanted, and give the number that are open."""
        rows, asked = self.rows, np.array(self.file.asked(self.target), np.intp)
        is_width = isinstance(wanted, float)
        strata = self.strata(len(rows) + (sampling.FEWEST_FOR_A_WIDTH if is_width else int(wanted)))
        if is_width:
            wanted = max(
                sampling.more_for_width(
                    wanted, strata, rows, each.guesses.chances, each.guesses.predicted[rows] == self.labels_for(each)
                )
                for each in self.judged
            )
        count = min(int(wanted), MOST_ASKED) - (len(asked) - len(rows))
        self.file.add(self.target, sampling.draw(strata, asked, max(0, count), seed).tolist(), strata.tolist())
        return len(set(self.file.asked(self.target)) - self.labelled.keys())

    def skipped(self) -> list[int]:
        """The images without a label that were drawn before one that has a label. They may be the hard ones."""
        asked, labelled = self.file.asked(self.target), set(self.rows.tolist())
        last = max((place for place, image in enumerate(asked) if image in labelled), default=0)
        return [image for image in asked[:last] if image not in labelled]

    def correct(self) -> dict[str, Any] | None:
        """Give each answer its labelled estimate. With several models, say which is best."""
        rows, skipped = self.rows, self.skipped()
        if not len(rows):
            return None
        sample = Sample(self.strata(len(self.file.entries[self.target])), rows)
        for judged in self.judged:
            labels = self.labels_for(judged)
            judged.figures = Figures(judged.guesses, sample, labels)
            (accuracy,), (half,) = judged.figures.accuracy()
            low, high = accuracy - half, accuracy + half
            if skipped:
                worst, best = _if_skipped(judged.guesses, sample, labels, np.array(skipped))
                low, high = min(low, worst), max(high, best)
            estimate = {"accuracy": float(accuracy), "low": float(max(0, low)), "high": float(min(1, high))}
            judged.answer["estimates"][LABELLED], judged.answer["recommended"] = estimate, LABELLED
            judged.answer["labels"] = len(rows)
            judged.answer["warnings"] += self._warnings(skipped)
        return self._comparison(sample, skipped) if len(self.judged) > 1 else None

    def _warnings(self, skipped: list[int]) -> Iterator[str]:
        if skipped:
            entry = self.file.entries[self.target].get(skipped[0])
            first = f"line {entry.line}" if entry else self.file.written_path(self.target, skipped[0])
            yield (
                f"{self.file.path} has no label for {len(skipped):,} of the images that were drawn before its last "
                f"label, such as {first}. The accuracy's interval allows for the model being right or wrong on all of "
                "them, and those of the classes do not"
            )
        if unused := self.labelled.keys() - set(self.rows.tolist()):
            yield (
                f"{len(unused):,} labels of {self.file.path} are not used, such as line "
                f"{min(self.labelled[image] for image in unused)}, since their images were not drawn for this target"
            )

    def _comparison(self, sample: Sample, skipped: list[int]) -> dict[str, Any]:
        unknown = Sample(sample.strata, np.array([*skipped, *sample.rows])).weights[: len(skipped)]
        ranked = sorted(self.judged, key=lambda each: -each.figures.confusion.trace())
        first, leads = ranked[0], []
        for other in ranked[1:]:
            residuals = (first.figures.hit_residuals.sum(1) - other.figures.hit_residuals.sum(1))[:, None]
            # Two models can differ in accuracy only on the images on which they differ.
            differ = first.predicted_names != other.predicted_names
            contested = differ.mean()
            lead = first.figures.confusion.trace() - other.figures.confusion.trace()
            half = sample.half_width(residuals)[0] + unknown @ differ[skipped]
            ahead = norm.cdf(NORMAL_QUANTILE * lead / half) if half else 0.5 + np.sign(lead) / 2
            low, lead, high = np.clip([lead - half, lead, lead + half], -contested, contested).tolist()
            leads.append(
                {"over": other.answer["checkpoint"], "lead": lead, "low": low, "high": high}
                | {"chance": float(ahead) if contested else 0.5}
            )
        return {
            "target": self.target,
            "best": first.answer["checkpoint"],
            "chance": float(np.prod([each["chance"] for each in leads])),
            "leads": leads,
        }


def _if_skipped(guesses: Guesses, sample: Sample, labels: Rows, skipped: Rows) -> tuple[float, float]:
    """The interval's lower end if the model is wrong on every skipped image, and its upper end if it is right."""
    whole = Sample(sample.strata, np.concatenate([sample.rows, skipped]))
    ends = []
    for sign, supposed in ((-1, np.full(len(skipped), -1)), (1, guesses.predicted[skipped])):
        (accuracy,), (half,) = Figures(guesses, whole, np.concatenate([labels, supposed])).accuracy()
        ends.append(accuracy + sign * half)
    return ends[0], ends[1]
