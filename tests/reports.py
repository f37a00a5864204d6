"""A finished run's tables, made larger or given awkward names, and a helper for its page."""

import numpy as np
import pandas as pd

from oodcast.harness.reduce.merge import renamed
from oodcast.harness.reduce.run import with_statistics

LONG = " with a name that goes on and on, as names do in a real laboratory"


def with_long_names(tables):
    frames = {"model": tables.trials, "target": tables.sets, "estimator": tables.estimators}
    pairs = [f"{name}={name}{LONG}" for column, frame in frames.items() for name in frame[column].unique()]
    return with_statistics(renamed(tables, pairs))


def repeated(tables, column, count):
    """Each trial, target or estimator `count` times over, with some noise on its figures."""
    rng, frames = np.random.default_rng(0), {}
    for name, frame in tables.items():
        if column in frame and name != "score_points" and len(frame):
            own = frame[column].astype(str)
            copies = [own.str[:12] + f"{copy:04x}" if column == "trial" else f"{copy} " + own for copy in range(count)]
            frame = pd.concat([frame] * count, ignore_index=True).assign(**{column: np.concatenate(copies)})
            noisy = frame.columns.intersection(["loss", "predicted", "true"])
            frames[name] = frame.assign(**{each: frame[each] * rng.uniform(0.9, 1, len(frame)) for each in noisy})
    return with_statistics(tables.replaced(**frames))


def saved(page, part, button):
    """The file that one of a part's buttons saves."""
    with page.expect_download() as download:
        page.click(f"{part} button:text-is('{button}')")
    return download.value.path()
