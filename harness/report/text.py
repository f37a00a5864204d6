"""Tables as files. Users' names stay text in them."""

import pandas as pd


def as_csv(frame: pd.DataFrame) -> bytes:
    """A text cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    guarded = {}
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        risky = [text for text in frame[name].unique() if str(text).startswith(tuple("=+-@\t\r"))]
        if risky:
            guarded[name] = frame[name].replace({text: f"'{text}" for text in risky})
    return str(frame.assign(**guarded).to_csv(index=False, lineterminator="\n")).encode()
