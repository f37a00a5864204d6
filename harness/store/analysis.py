"""`analysis.h5`: the tables of `oodcast analyse`."""

import pandas as pd

from oodcast.harness.store import hdf5
from oodcast.harness.store.results import read_frames, write_frames
from oodcast.harness.store.run import Run

SIGNAL = ["trial", "stage", "block", "variance", "covariance"]
SHIFT = [
    *("source", "fingerprint", "source_name", "source_images", "backbone"),
    *("diversity", "correlation", "diversity_spread", "correlation_spread"),
]


def load_analysis(run: Run) -> dict[str, pd.DataFrame]:
    if not run.analysis.exists():
        return {"signal": pd.DataFrame(columns=SIGNAL), "shift": pd.DataFrame(columns=SHIFT)}
    with hdf5.read(run.analysis) as file:
        return read_frames(file)


def save_analysis(run: Run, **tables: pd.DataFrame) -> None:
    """The tables that are not given stay."""
    kept = load_analysis(run)
    with hdf5.create(run.analysis) as file:
        write_frames(file, kept | tables)
