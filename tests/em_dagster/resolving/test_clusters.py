import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster import InputError
from em_dagster.resolving import clusters
from em_dagster.resolving.clusters import name_clusters, read_ledger, write_ledger


def run(layout, before=None):
    """Name the clusters in `layout`, which has a word for each cluster and a letter for each record."""
    rows = [(letter, group) for group, word in enumerate(layout.split()) for letter in word]
    records = pd.DataFrame({"source": "rows", "id": [letter for letter, _ in rows], "row": 0, "wanted": True})
    return name_clusters(
        records.astype({"id": object, "wanted": bool}).assign(
            id_order=np.argsort(np.argsort(records["id"].to_numpy()))
        ),
        np.array([group for _, group in rows], int),
        before.ledger if before else read_ledger(None),
    )


def ids(result):
    return result.table.set_index("id")["cluster_id"]


def test_ids_outlast_added_removed_and_reordered_records():
    first = run("bc d ef")
    later = run("g f dh abc", first)
    assert ids(later)[list("afh")].tolist() == ids(first)[list("bed")].tolist() and first.changes.empty
    assert later.changes.to_numpy().tolist() == [["new", ids(later)["g"], ""]]


def test_the_largest_part_keeps_the_id_through_a_merge_or_a_split():
    first = run("a bc def g")
    later = run("abc d ef", first)
    old, new = ids(first), ids(later)
    assert (new["a"], new["e"]) == (old["b"], old["d"]) and new["d"] not in set(old)
    assert later.changes.to_numpy().tolist() == [
        ["merged", old["b"], old["a"]],
        ["removed", "", old["g"]],
        ["split", new["d"], old["d"]],
    ]


def test_a_record_that_comes_back_gets_its_id_again():
    first = run("ab c")
    assert ids(run("b c", run("c", first))).tolist() == ids(first)[["b", "c"]].tolist()


LAYOUTS = st.dictionaries(st.sampled_from("abcdefgh"), st.integers(0, 4)).map(
    lambda placed: " ".join("".join(sorted(k for k in placed if placed[k] == group)) for group in range(5))
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(LAYOUTS, LAYOUTS, LAYOUTS)
def test_clusters_have_distinct_ids_and_an_untouched_one_keeps_its_own(a, b, c):
    before = run(b, run(a))
    after = run(c, before)
    assert after.table["cluster_id"].nunique() == len(c.split())
    assert all(ids(after)[word[0]] == ids(before)[word[0]] for word in set(b.split()) & set(c.split()))


def test_a_ledger_is_read_back_as_it_was_written(tmp_path):
    write_ledger(run("ab").ledger, tmp_path / "ids")
    pd.testing.assert_frame_equal(read_ledger(tmp_path / "ids"), run("ab").ledger)


def test_a_ledger_from_a_newer_release_is_refused(tmp_path, monkeypatch):
    write_ledger(run("ab").ledger, tmp_path / "ids")
    monkeypatch.setattr(clusters, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer release"):
        read_ledger(tmp_path / "ids")
