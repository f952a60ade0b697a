import datetime
import gzip
import json

import openpyxl
import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from tests.worlds import contents

ROWS = [["id", "name", "town"], ["007", "Peña, Sons", "Köln"], ["NA", "Åre Bakery", "São Paulo"], ["7", "Noël", ""]]
NESTED = '[{"id": 9007199254740993, "a": {"b": [{"c": 1.10}, {"c": null}, {"c": true}]}, "tags": ["x", ["y"]]}]'
CLEAN = {
    "007": [("name", "Peña, Sons"), ("town", "Köln")],
    "NA": [("name", "Åre Bakery"), ("town", "São Paulo")],
    "7": [("name", "Noël")],
}


def read(source, **reading):
    return contents(read_source(source, "left", Reading(**reading)))


def delimited(rows, separator=",", end="\n"):
    return "".join(separator.join(f'"{c}"' if separator in c else c for c in row) + end for row in rows)


@pytest.mark.parametrize("separator", ",;\t|#%")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_separator_and_the_encoding_are_detected(write, separator, encoding):
    assert read(write("a.csv", delimited(ROWS, separator, "\r\n").encode(encoding))) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "Suppliers\n\n" + delimited(ROWS),
        "Suppliers,,\n,,\n" + delimited(ROWS) + ",,\n\n",
        "Exported,2024-01-05,all regions\n" + delimited(ROWS),
        f"```csv\n{delimited(ROWS)}```\n",
        "sep=;\n" + delimited(ROWS, ";"),
        delimited(ROWS, end="\r"),
        delimited(ROWS, ", "),
        delimited(ROWS, end=",,\n"),
        delimited([*ROWS[:2], ROWS[0], *ROWS[2:]]),
        delimited([[str(at - 1) if at else "", *row] for at, row in enumerate(ROWS)]),
        delimited(ROWS).replace("id,", "ID,").rstrip(",\n"),
    ],
)
def test_untidy_csv_gives_the_same_records(write, text):
    assert read(write("a.CSV", text)) == CLEAN


def test_every_format_gives_the_same_records(write, tmp_path):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    records = frame.to_dict("records")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    sources = [
        frame,
        frame.set_index("id"),
        tmp_path / "a.parquet",
        tmp_path / "a.xlsx",
        write("a.csv.gz", gzip.compress(delimited(ROWS).encode())),
        write("a.txt", delimited(ROWS, "\t")),
        write("a.json", json.dumps(records)),
        write("b.json", json.dumps({"count": 3, "items": records}, indent=2)),
        write("a.jsonl", "\n\n".join(map(json.dumps, records))),
        write("d.json", frame.to_json()),
        write("e.json", json.dumps(frame.to_dict("list"))),
        write("c.json", frame.set_index("id").to_json(orient="index")),
    ]
    assert [read(source) for source in sources] == [CLEAN] * len(sources)


def test_nesting_gives_dotted_columns_and_lists_several_values(write):
    expected = [("a.b.c", "1.10"), ("a.b.c", "true"), ("tags", "x"), ("tags", "y")]
    assert read(write("a.json", NESTED)) == {"9007199254740993": expected}


def test_ignoring_a_column_ignores_those_nested_in_it(write):
    assert read(write("a.json", NESTED), ignore=("A",)) == {"9007199254740993": [("tags", "x"), ("tags", "y")]}


def test_typed_cells_become_text():
    frame = pd.DataFrame({"id": [1.0, 2.0], "when": [datetime.datetime(2020, 3, 4), pd.NaT], "n": [None, 2.5]})
    assert read(frame) == {"1": [("when", "2020-03-04")], "2": [("n", "2.5")]}


def test_without_an_id_column_ids_are_hashes_that_survive_a_sort(write):
    first = read_source(write("a.txt", "red fox, den\n\nblue jay\nblue jay\n"), "left", Reading())
    again = read_source(write("b.txt", "blue jay\nblue jay\nred fox, den\n"), "left", Reading())
    assert contents(first) == contents(again)
    assert contents(first)[first.ids[first.records["row"] == 1][0]] == [("text", "red fox, den")]
    assert sorted(first.records["row"]) == [1, 3, 4]


def test_the_hash_recipe_is_fixed_because_labels_refer_to_it():
    assert list(read(pd.DataFrame({"Name": ["Fern"], "town": ["Ely"]}))) == ["h6fe0bab37213a9c8"]


def test_several_sheets_need_a_choice(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("Firms")
    for row in ROWS:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"Sheet, Firms.*--left-sheet"):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet="Firms") == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,name\nX,a\nY,b\nX,c\n", "rows 2 and 4.*'X'"),
        ("a.csv", "id,name\n1,a\n,b\n", "row 3: the id is empty"),
        ("a.csv", "id,name\n1,a\n2,b,c\n3,d\n", "line 3: 3 cells"),
        ("a.csv", 'id,name\n1,"a\n2,b\n', "line 2: a quote is never closed"),
        ("a.csv", "id,ID\n1,2\n", "two columns"),
        ("a.csv", "\n", "empty"),
        ("a.json", "", "empty"),
        ("a.csv", "1,Fern\n2,Moss\n", "line 1: '1' looks like a value"),
        ("a.tsv", "http://x.example/a\tknows\thttp://x.example/b\n", "subject,predicate,object"),
        ("a.csv.gz", "id\n", "gzip"),
        ("a.json", '[{"id": 1},\n{"id": }]', "line 2, column 8"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.json", '[{"id": "1", "name": "\\ud800"}]', "row 1"),
        ("a.json", '{"a": [{"x": 1}], "b": [{"x": 2}]}', "several lists"),
        ("a.xlsx", "not a workbook", "spreadsheet"),
        ("a.parquet", "not parquet", "Parquet"),
        ("a.pdf", "x", "extension"),
    ],
)
def test_bad_files_are_named_with_the_place(write, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(write(name, content))


def test_an_id_column_that_is_not_there_lists_those_that_are(write):
    with pytest.raises(InputError, match=r"'sku'.*id, name, town"):
        read(write("a.csv", ROWS), id="sku")
