import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oodcast.harness.store import hdf5, journal
from oodcast.harness.store.records import Estimate


def test_a_table_is_read_by_the_names_of_its_columns():
    columns = {"later": [1.5], "subset_size": [7], "target": ["t"], "estimator": ["é"], "fit": ["f"], "key": ["k"]}
    (row,) = hdf5.rows_of_table(
        Estimate, hdf5.table_of_columns({name: np.array(each) for name, each in columns.items()})
    )
    assert (row[:5], math.isnan(row.predicted), row.error) == (("k", "f", "é", "t", 7), True, "")


@given(st.floats(0, 1))
def test_a_journal_that_is_cut_anywhere_keeps_its_whole_entries_and_takes_more(tmp_path_factory, share):
    file, ends = tmp_path_factory.mktemp("journal") / "journal", []
    entries = [
        journal.Entry([Estimate(str(n), "", "", "", n, 0.5, 0.5, meta_error=0.1)], arrays={"a": np.arange(n * 9.0)})
        for n in range(4)
    ]
    for entry in entries[:3]:
        journal.append(file, entry)
        ends.append(file.stat().st_size)
    file.write_bytes(file.read_bytes()[: (length := int(share * ends[-1]))])
    whole = [entry for entry, end in zip(entries, ends, strict=False) if end <= length]
    assert [entry.estimates for entry in journal.recover(file)] == [entry.estimates for entry in whole]
    journal.append(file, entries[3])
    assert journal.recover(file)[len(whole)].arrays["a"].tolist() == list(range(27))
