import pytest

from em_dagster import InputError, match
from em_dagster.config.matching import Reading
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source
from tests.worlds import contents, deepmatcher_folder, pairs


def labelled(folder, split):
    left, right = (read_source(folder, side, Reading()) for side in ("left", "right"))
    rows = read_labels(folder / split, left, right).pairs
    a, b = contents(left), contents(right)
    return sorted((a[left.ids[x]], b[right.ids[y]], label) for x, y, label, *_ in rows.itertuples(index=False))


def test_a_job_matches_the_two_tables_of_a_deepmatcher_folder(tmp_path):
    folder = tmp_path / "people"
    truth = deepmatcher_folder(folder)
    assert pairs(match(folder, folder, labels=folder / "train.csv", encoder="none").matches) == truth


@pytest.fixture
def machamp(write):
    write("m/left.txt", "first text\nsecond text\n")
    write("m/right.json", '[{"id": 7, "tags": ["a", "b"]}, {"id": 8, "tags": ["c"]}]')
    return write("m/train.csv", "1,0,1\r\n0,1,0\r\n").parent


def test_machamp_names_records_by_their_position(machamp):
    assert labelled(machamp, "train.csv") == [
        ([("text", "first text")], [("tags", "c")], 0),
        ([("text", "second text")], [("tags", "a"), ("tags", "b")], 1),
    ]


def test_a_machamp_pair_without_a_label_is_refused(machamp, write):
    write("m/test.csv", "1,0,1\n1,0\n")
    with pytest.raises(InputError, match="line 2: not two record numbers"):
        labelled(machamp, "test.csv")


def test_ditto_records_come_from_all_splits_once_each(write):
    write("d/train.txt", "COL name VAL Blue Sky COL price VAL  \tCOL name VAL blue sky COL price VAL $ 1 \t1\n")
    folder = write("d/test.txt", "COL name VAL Blue Sky COL price VAL \tCOL name VAL  COL price VAL 2\t0\n").parent
    assert len(read_source(folder, "left", Reading())) == 1
    assert labelled(folder, "train.txt") == [([("name", "Blue Sky")], [("name", "blue sky"), ("price", "$ 1")], 1)]
    assert labelled(folder, "test.txt") == [([("name", "Blue Sky")], [("price", "2")], 0)]
