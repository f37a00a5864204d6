"""A run's tables, as a notebook shows them."""

from os import PathLike

from oodcast.harness.store import results
from oodcast.harness.store.results import Results


class ShownResults(Results):
    @classmethod
    def of(cls, tables: Results) -> ShownResults:
        shown = cls(tables)
        shown.name, shown.config = tables.name, tables.config
        return shown

    def __repr__(self) -> str:
        from oodcast.harness.report.view import counts_line

        return f"<Results of {self.name}, with {counts_line(self)}. Tables: {', '.join(self)}>"

    def _repr_html_(self) -> str:
        from oodcast.harness.report.page import render_summary

        return render_summary(self)


def load_results(run: str | PathLike[str]) -> ShownResults:
    """The tables of a run folder, or of its `results.h5`. Accuracies and errors are fractions."""
    return ShownResults.of(results.load_results(run))
