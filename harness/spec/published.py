"""The key `published`: a paper's figures, as `{TABLE: {MEASURE: {NAME: {TARGET: VALUE}}}}`."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from oodcast.harness.errors import BadInput

type Measure = Literal["accuracy", "mae", "balanced_accuracy", "pearson", "spearman", "weighted_kendall"]


def figures_in(published: dict[str, Any]) -> Iterator[tuple[str, str, str, str, float]]:
    try:
        tables = msgspec.convert(published, dict[str, dict[Measure, dict[str, dict[str, float]]]])
    except msgspec.ValidationError as error:
        raise BadInput(f"published must be TABLE: MEASURE: NAME: TARGET: VALUE ({error})") from error
    for source, measures in tables.items():
        for measure, names in measures.items():
            for name, targets in names.items():
                yield from ((source, measure, name, target, value) for target, value in targets.items())
