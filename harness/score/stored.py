"""What earlier score files of a trial already hold."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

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
                rows = [Estimate(*row) for row in hdf5.rows_of_table(file["estimates"][()])]
                stored.estimates |= {row.key: row for row in rows}
                file.visit(lambda name, path=path: stored.places.update({name: path}))
        return stored

    def array(self, name: str) -> NDArray[Any] | None:
        return self.require(name) if name in self.places else None

    def require(self, name: str) -> NDArray[Any]:
        with hdf5.read(self.places[name]) as file:
            found: NDArray[Any] = file[name][()]
        return found
