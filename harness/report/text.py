"""Tables as files. Users' names stay text in them."""

import re

import pandas as pd

from oodcast.harness.report.view import View

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "²": r"\textsuperscript{2}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def as_csv(frame: pd.DataFrame) -> bytes:
    """A text cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    guarded = {}
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        risky = [text for text in frame[name].unique() if str(text).startswith(tuple("=+-@\t\r"))]
        if risky:
            guarded[name] = frame[name].replace({text: f"'{text}" for text in risky})
    return str(frame.assign(**guarded).to_csv(index=False, lineterminator="\n")).encode()


def markdown_text(text: str) -> str:
    """An underscore inside a word means nothing in Markdown, and stays."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=\D)", r"\\\g<0>", " ".join(text.split()))


def as_markdown(view: View) -> str:
    rule = ["---" if index < view.labels else "--:" for index in range(len(view.header))]
    header, *rows = ([markdown_text(cell) for cell in row] for row in (view.header, *view.rows))
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", *map(markdown_text, view.notes), ""])


def as_latex(view: View) -> str:
    """A table for the booktabs package."""

    def text(cell: str) -> str:
        return " ".join(cell.split()).translate(str.maketrans(LATEX))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (view.header, *view.rows))
    columns = "l" * view.labels + "r" * (len(view.header) - view.labels)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{text(' '.join([view.title + '.', *view.notes]))}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])
