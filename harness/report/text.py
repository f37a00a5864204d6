"""Tables as files. Users' names stay text in them."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from oodcast.harness.report.view import View

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "²": r"\textsuperscript{2}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
LATEX |= {"±": r"$\pm$", "†": r"\dag{}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
MOST_ROWS, MOST_COLUMNS = 30, 7
"""A larger table is set in small type, so that it fits a page."""


class Parts(NamedTuple):
    """The lines of a table's file, with one for each row, so that the page can save the rows that it shows."""

    head: list[str]
    rows: list[str]
    tail: list[str]


def _guarded(text: str) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text


def as_csv(frame: pd.DataFrame) -> bytes:
    guarded = {}
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if risky := {text: safe for text in frame[name].unique() if (safe := _guarded(str(text))) != str(text)}:
            guarded[name] = frame[name].replace(risky)
    return str(frame.assign(**guarded).to_csv(index=False, lineterminator="\n")).encode()


def csv_line(texts: Iterable[str], numbers: Iterable[str] = ()) -> str:
    csv.writer(line := io.StringIO()).writerow([*map(_guarded, texts), *numbers])
    return line.getvalue().removesuffix("\r\n")


def csv_parts(view: View) -> Parts:
    return Parts([csv_line(view.header)], [csv_line(row[: view.labels], row[view.labels :]) for row in view.rows], [])


def markdown_text(text: str) -> str:
    """An underscore inside a word means nothing in Markdown, and stays."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=\D)", r"\\\g<0>", " ".join(text.split()))


def _cells(view: View, text: Callable[[str], str], bold: str, cite: str) -> list[list[str]]:
    """The header and the rows in a markup language. `bold` and `cite` have %s for what they enclose."""
    rows = [[text(cell) for cell in row] for row in view.rows]
    for row, column in view.bold:
        rows[row][column] = bold % rows[row][column]
    for cells, key in zip(rows, view.citations, strict=False):
        if key:
            cells[0] += cite % key
    return [list(map(text, view.header)), *rows]


def as_markdown(view: View) -> str:
    rule = ["---" if index < view.labels else "--:" for index in range(len(view.header))]
    header, *rows = _cells(view, markdown_text, "**%s**", " [@%s]")
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", *map(markdown_text, view.notes), ""])


def as_latex(view: View) -> str:
    head, rows, tail = latex_parts(view)
    return "\n".join([*head, *rows, *tail, ""])


def latex_parts(view: View) -> Parts:
    """A table for the booktabs package."""

    def text(cell: str) -> str:
        return " ".join(cell.split()).translate(str.maketrans(LATEX))

    header, *rows = (" & ".join(row) + r" \\" for row in _cells(view, text, r"\textbf{%s}", r"~\cite{%s}"))
    columns = "l" * view.labels + "r" * (len(view.header) - view.labels)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{text(' '.join([view.title + '.', *view.notes]))}}}"]
    if len(rows) > MOST_ROWS or len(view.header) > MOST_COLUMNS:
        lines.append(r"\scriptsize\setlength{\tabcolsep}{3pt}")
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"]
    return Parts(lines, rows, [r"\bottomrule", r"\end{tabular}", r"\end{table}"])
