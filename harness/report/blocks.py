"""Large tables inside the page. Each is packed by columns, and the browser unpacks it only when it is needed."""

import base64
import gzip
from typing import Any

import numpy as np
import pandas as pd

from oodcast.harness.report.text import csv_line

MOST_ROWS = 500_000
LARGEST = np.finfo(np.float32).max


def packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 1, mtime=0)).decode()


def block(frame: pd.DataFrame) -> dict[str, Any]:
    """Every value is a float32. A text is a position in its column's `levels`, and NaN stands for no value.

    `escaped` has the form in a CSV file of each text that cannot stand there as it is.
    """
    whole, frame = len(frame), frame[:MOST_ROWS]
    columns, values, escaped = [], np.empty((frame.shape[1], len(frame)), "<f4"), dict[str, str]()
    for place, (name, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column):
            values[place] = column.to_numpy(float).clip(-LARGEST, LARGEST)
            columns.append({"name": name})
        else:
            codes, found = pd.factorize(column)
            values[place], levels = np.where(codes < 0, np.nan, codes), list(map(str, found))
            escaped |= {text: form for text in levels if text and (form := csv_line([text])) != text}
            columns.append({"name": name, "levels": levels})
    return {
        "count": len(frame),
        "whole": whole,
        "columns": columns,
        "escaped": escaped,
        "values": packed(values.tobytes()),
    }
