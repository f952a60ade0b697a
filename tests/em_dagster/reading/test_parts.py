"""Folders, patterns and archives as operating systems and other programs leave them."""

import shutil
from pathlib import Path

import pytest

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from tests.worlds import contents

FERN, MOSS = "id,name\n1,Fern\n", "id,name\n2,Moss\n"
CLEAN = {"1": [("name", "Fern")], "2": [("name", "Moss")]}
CLUTTER = (
    ".DS_Store __MACOSX/._a.csv Thumbs.db desktop.ini ~$a.csv a.csv~ a.csv:Zone.Identifier _SUCCESS _manifest.json "
    "_temporary/c.csv .a.csv.crc a.csv.crc a.csv.md5 SHA256SUMS README.txt LICENSE licence.txt"
)


def read(path):
    return contents(read_source(path, "left", Reading()))


def zipped(folder):
    return Path(shutil.make_archive(folder, "zip", folder))


@pytest.mark.parametrize("name", ["b.CSV", "_b.csv", "licences.csv", "licensees.csv"])
def test_clutter_is_skipped_and_every_part_is_read(write, name):
    folder = write("parts/a.csv", FERN).parent
    write(f"parts/{name}", MOSS)
    for each in CLUTTER.split():
        write(f"parts/{each}", b"\0\5junk")
    assert [read(path) for path in (folder, folder / "*", folder / "*.csv", zipped(folder))] == [CLEAN] * 4


def test_an_archives_only_partition_is_a_column(write, tmp_path):
    write("rows/year=2020/a.csv", FERN)
    assert read(zipped(tmp_path / "rows")) == {"1": [("name", "Fern"), ("year", "2020")]}


def test_partitions_are_columns_in_a_pattern_of_folders(write, tmp_path):
    write("rows/year=2020/a.csv", FERN)
    write("rows/year=1999/a.csv", MOSS)
    assert read(tmp_path / "rows/year=202*") == {"1": [("name", "Fern"), ("year", "2020")]}


def test_a_zipped_benchmark_is_found_beside_clutter(write, tmp_path):
    for name, text in {"set/tableA.csv": FERN, "set/tableB.csv": MOSS, ".DS_Store": "junk"}.items():
        write(f"packed/{name}", text)
    assert read(zipped(tmp_path / "packed")) == {"1": CLEAN["1"]}


def test_json_of_another_table_is_no_part(write):
    write("parts/a.json", '[{"name": "Fern", "town": "Hull"}]')
    with pytest.raises(InputError, match=r"b\.json has other columns than a\.json"):
        read(write("parts/b.json", '[{"sku": "x", "colour": "red"}]').parent)
