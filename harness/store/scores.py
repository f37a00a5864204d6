"""What earlier score files of a trial already hold."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oodcast.harness.errors import PASSING_ERROR
from oodcast.harness.store import hdf5
from oodcast.harness.store.records import Estimate
from oodcast.harness.store.run import TrialFolder


@dataclass
class Stored:
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """By key."""
    places: dict[str, Path] = field(default_factory=dict)
    """The file that has each array, by the array's path."""

    @classmethod
    def read(cls, folder: TrialFolder) -> Stored:
        stored = cls()
        for path in folder.all_scores():
            with hdf5.read(path) as file:
                rows = hdf5.rows_of_table(Estimate, file["estimates"][()])
                # Format 1 stored errors of the machine too. They are no results.
                stored.estimates |= {row.key: row for row in rows if not PASSING_ERROR.search(row.error)}
                file.visit(lambda name, path=path: stored.places.update({name: path}))
        return stored

    def array(self, name: str) -> NDArray[Any]:
        with hdf5.read(self.places[name]) as file:
            found: NDArray[Any] = file[name][()]
        return found
