"""Every row is read as it was meant, or the message names the cause."""

import datetime
import json
import zipfile
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster import InputError, Linker, dedupe, match
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from tests.worlds import contents, two_tables

RECORDS = [{"id": "1", "name": "Fern"}, {"id": "2", "name": "Moss"}]
CLEAN = {"1": [("name", "Fern")], "2": [("name", "Moss")]}


def source(path, **reading):
    return read_source(path, "left", Reading(**reading))


def read(path, **reading):
    return contents(source(path, **reading))


def column(path, name):
    return sorted(value for cells in read(path).values() for header, value in cells if header == name)


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("region,town\nID,Nampa\nUT,Moab\n", "region", ["ID", "UT"]),
        ("region,town\nUT,Moab\nID,Nampa\nNV,Elko\n", "region", ["ID", "NV", "UT"]),
        ("region\nUT\nID\nNV\n", "region", ["ID", "NV", "UT"]),
        ("part,tool\nShaft,Axe\nHead,Pick\nSubject,Saw\n", "part", ["Head", "Shaft", "Subject"]),
        ("who,where,,,\nFern,Moab,,,\nMoss,ID,rang,busy,later\nReed,,,,\n", "who", ["Fern", "Moss", "Reed"]),
        ("who,,\nFern,rang,busy\nMoss,,\nReed,,\n", "who", ["Fern", "Moss", "Reed"]),
        ("who,where,,,\nFern,Moab,,,\nMoss,Elko,rang,busy,later\n", "who", ["Fern", "Moss"]),
        (",who\n0,Fern\n1,Moss\n", "who", ["Fern", "Moss"]),
        ("Members,,\nwho,where,born\nFern,Moab,1990\nMoss,Elko,1985\n", "who", ["Fern", "Moss"]),
        ("Members\nwho;where;born\nFern;Moab;1990\nMoss;Elko;1985\n", "who", ["Fern", "Moss"]),
        ("Club,Members,Draft\nid,who,where\n1,Fern,Moab\n2,Moss,Elko\n", "who", ["Fern", "Moss"]),
        ("who,where,note\nFern\nMoss\nReed\nSage,Elko\n", "who", ["Fern", "Moss", "Reed", "Sage"]),
    ],
)
def test_the_header_is_found(write, text, name, values):
    assert column(write("a.csv", text), name) == values


def test_the_summary_counts_the_lines_above_the_header(write):
    assert "3 lines above a header were" in repr(dedupe(write("a.csv", "Members\nDraft\n\nid,name\n1,Fern\n2,Moss\n")))
    assert "above a header" not in repr(dedupe(write("a.csv", "id,name\n1,Fern\n2,Moss\n")))


@pytest.mark.parametrize("header", ["name", "Store #"])
@pytest.mark.parametrize("mark", [" #", "% ", "; ", ", ", " | "])
def test_one_column_keeps_its_punctuation(write, header, mark):
    values = [f"Elm{mark}7", f"Oak{mark}East", f"Yew{mark}9"]
    assert column(write("a.csv", "\n".join([header, *values])), header) == values


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["ID", "Head", "", "7", "a, b", "x #1", '5"']), min_size=3, max_size=3)))
def test_no_row_of_a_well_formed_table_is_lost(tmp_path_factory, rows):
    rows = [[first.strip('75"#1'), *others] for first, *others in rows]  # under "ID", numbers would make it the header
    pd.DataFrame(rows, columns=["one", "two", "three"]).to_csv(
        path := tmp_path_factory.mktemp("t") / "a.csv", index=False
    )
    assert len(source(path)) == sum(map(any, rows))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name\nFern,Ada\nMoss,Bo\n", "the header may be 'name'"),
        ("a.tsv", 'id\tsong\n1\t"Low tide\n2\tHigh noon\n3\tSingle 7"\n4\tEnd\n', "lines 2 to 4: two quotes"),
        ("a.csv", 'id,song,year\n1,"Low tide,1990\n2,Single 7",1991\n', "lines 2 to 3: two quotes"),
        ("a.csv", 'song\n"Low tide\nHigh noon\nSingle 7"\nEnd\n', "two quotes"),
        ("a.json", '{"1": {"name": "Fern"}, "2": {"name": "Moss"}, "1": {"name": "Reed"}}', "key '1' twice"),
        ("a.xml", "<rows><row>", "as XML"),
        ("a.xml", '<!DOCTYPE r [<!ENTITY a "x">]><r><n>&a;</n></r>', "entities"),
        ("a.xml", "<a>" * 5000 + "</a>" * 5000, "nested"),
        ("a.zip", "no archive", "zip"),
        ("a.jsonld", '{"http://x.example/p": ' * 300 + "1" + "}" * 300, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_cause(write, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(write(name, text))


def test_a_cell_of_several_lines_is_one_value(write):
    assert column(write("a.csv", 'id,at\n1,"4 Elm Road\nMoab, UT"\n2,Elko\n'), "at") == ["4 Elm Road\nMoab, UT", "Elko"]


@pytest.mark.parametrize(
    "document",
    [
        {"ok": True, "data": {"total": 2, "items": RECORDS}},
        {"id": "page-1", "people": RECORDS},
        {"meta": {"page": 1}, "links": [{"rel": "next"}], "people": RECORDS},
        {"reply": {"status": 200, "body": {"people": RECORDS}}, "took": 3},
        {"ok": True, "result": {"1": {"name": "Fern"}, "2": {"name": "Moss"}}},
        *(json.loads(pd.DataFrame(RECORDS).to_json(orient=orient, index=False)) for orient in ("split", "table")),
    ],
)
def test_json_records_are_found_inside_an_envelope(write, document):
    assert read(write("a.json", json.dumps(document))) == CLEAN


def test_a_single_record_with_a_list_is_no_envelope(write):
    record = {"id": "1", "phones": [{"n": "5"}, {"n": "6"}]}
    assert read(write("a.json", json.dumps(record))) == {"1": [("phones.n", "5"), ("phones.n", "6")]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p id="1"><name>Fern</name></p><p id="2" name="Moss"/>', CLEAN),
        ('<made>today</made><all><p id="1" name="Fern"/><p id="2" name="Moss"/></all>', CLEAN),
        ('<p id="1" name="Fern"/>', {"1": CLEAN["1"]}),
        ("", {}),
    ],
)
def test_xml_records_are_found_under_the_root(write, body, expected):
    assert read(write("a.xml", f'<?xml version="1.0"?><export xmlns="urn:x">{body}</export>')) == expected


@pytest.fixture
def typed_table():
    first = pa.array([datetime.datetime(1, 1, 2, 12)], pa.timestamp("us"))
    return pa.table(
        {
            "id": pa.array([Decimal(100)], pa.decimal128(38, 10)),
            "price": pa.array([19.99], pa.float32()),
            "fee": pa.array([Decimal(0)], pa.decimal128(38, 10)),
            "name": pa.array(["Peña".encode()]),
            "key": pa.array([b"\x00\xff"]),
            "tags": pa.array([[("colour", 0.1)]], pa.map_(pa.string(), pa.float32())),
            "since": first.cast(pa.timestamp("us", "Asia/Tokyo")),
            "seen": pa.array([datetime.datetime(2020, 5, 6, 7, 8)], pa.timestamp("ms", "UTC")),
            "until": pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us")),
        }
    )


def test_typed_values_are_read_as_a_person_would_type_them(typed_table, tmp_path):
    pq.write_table(typed_table, tmp_path / "a.parquet")
    cells = dict(read(tmp_path / "a.parquet")["100"])
    assert cells == dict(read(typed_table.to_pandas(types_mapper=pd.ArrowDtype))["100"])
    assert cells.pop("since").startswith("0001-01-02 21:")
    texts = {"price": "19.99", "fee": "0", "name": "Peña", "key": "00ff", "tags.colour": "0.1", "until": "9999-12-31"}
    assert cells == texts | {"seen": "2020-05-06 07:08:00+00:00"}


def test_an_int96_timestamp_far_in_the_future_does_not_wrap_round(typed_table, tmp_path):
    pq.write_table(
        typed_table.select(["id", "until"]), tmp_path / "int96.parquet", use_deprecated_int96_timestamps=True
    )
    assert read(tmp_path / "int96.parquet") == {"100": [("until", "9999-12-31")]}


def test_a_float32_in_a_dataframe_keeps_its_short_spelling(typed_table):
    assert column(typed_table.select(["price", "since"]).to_pandas(), "price") == ["19.99"]


def test_a_workbooks_only_visible_sheet_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "count"], [7, 7]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    (lists := book.create_sheet("Lists")).append(["choices"])
    lists.sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == {"00007": [("count", "7")]}


@pytest.fixture
def folders(write):
    """Writes RECORDS as a folder of CSV parts, days, and as one of JSON Lines parts, lines."""
    for record, header in zip(RECORDS, ("name", "Name"), strict=True):
        write(f"days/{record['id']}.csv", [["id", header], record.values()])
        write(f"lines/{record['id']}.jsonl", json.dumps(record))
    write("days/README.txt", "Two files.")


def test_a_folder_a_pattern_and_an_archive_are_each_one_table(folders, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        for path in (tmp_path / "days").iterdir():
            packed.write(path, f"days/{path.name}")
    assert [read(tmp_path / name) for name in ("days", "days/*.csv", "lines", "a.zip")] == [CLEAN] * 4


def test_a_part_with_other_columns_is_refused(folders, write, tmp_path):
    write("days/3.csv", "sku,colour\n3,red")
    with pytest.raises(InputError, match=r"3\.csv has other columns"):
        read(tmp_path / "days")


def test_a_pattern_that_matches_no_file_is_refused(folders, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read(tmp_path / "days/*.tsv")


def test_the_folders_of_partitions_are_columns(tmp_path):
    pd.DataFrame({"id": ["1", "2"], "zip": ["01234", "a/b"]}).to_parquet(tmp_path / "rows", partition_cols=["zip"])
    (tmp_path / "rows/_SUCCESS").touch()
    assert read(tmp_path / "rows") == {"1": [("zip", "01234")], "2": [("zip", "a/b")]}


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table, pl.from_pandas, duckdb.from_df])
def test_a_tables_ids_come_back_in_their_own_type(kind):
    left, right, truth = two_tables(range(30), range(30))
    left = left.assign(id=left["id"].str[1:].astype(int))
    linker = Linker(encoder="none").fit(kind(left), kind(right))
    merged = linker.result.matches.merge(left, left_on="left_id", right_on="id")
    assert {(f"a{a}", b) for a, b in zip(merged["id"], merged["right_id"], strict=True)} == truth
    assert set(linker.result.clusters["id"]) == {*left["id"], *right["id"]} and linker.explain(3, "b3").matched
    assert linker.predict(kind(left[3:4]))["id"][0] == "b3"
    assert len(dedupe(kind(left)).clusters.merge(left)) == 30


@pytest.mark.parametrize("bad", [None, 7, b"a.csv", "", "a\0.csv", pd.Series([1]), pa.chunked_array([[1]]), np.ones(3)])
def test_what_is_no_source_is_an_input_error(bad):
    for call in (lambda: dedupe(bad), lambda: match(pd.DataFrame(RECORDS), bad)):
        with pytest.raises(InputError):
            call()
