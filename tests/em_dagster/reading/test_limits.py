"""Input past a limit is refused with a message, in a process whose memory and processor time are capped."""

import gzip
import json
import resource
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from em_dagster.config.matching import Reading
from em_dagster.core.limits import MAX_CELL, MAX_COLUMNS, MAX_DEPTH
from em_dagster.reading.sources import read_source

READER = """
import sys
from pathlib import Path
from em_dagster import InputError
from em_dagster.config.job import load_job
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
for path in map(Path, sys.argv[1:]):
    try:
        load_job(path) if path.suffix == ".yaml" else read_source(path, "left", Reading())
        print("accepted", path.name, flush=True)
    except InputError as error:
        print(error, flush=True)
"""
MEGABYTE, DEEP = b"a" * 2**20, 50_000
XML = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Seq r:about="urn:a" r:value="{}"/></r:RDF>'


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (90, 90))


def packed_files(folder):
    (folder / "big.csv.gz").write_bytes(gzip.compress(MEGABYTE) * 5000)
    with zipfile.ZipFile(folder / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as book, book.open("sheet.xml", "w") as sheet:
        sheet.writelines([MEGABYTE] * 270)
    (far := openpyxl.Workbook()).active.append(["id", "name"])
    far.active["XFD1048576"] = "stray"
    far.save(folder / "far.xlsx")
    pq.write_table(pa.table(dict.fromkeys(map(str, range(201)), pa.nulls(10**6, pa.int8()))), folder / "blank.parquet")
    return {"big.csv.gz": "unpacks", "big.xlsx": "unpacks", "far.xlsx": "limit", "blank.parquet": "cells"}


def test_input_past_a_limit_is_refused(write, tmp_path):
    laughs = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))
    aliases = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    texts = {
        "cell.csv": (f"id,name\n7,{'a' * (MAX_CELL + 1)}", "the name of '7'"),
        "wide.csv": (",".join(f"c{n:x}x" for n in range(MAX_COLUMNS + 1)) + "\na", "columns"),
        "keys.json": (json.dumps([{f"k{n}": "a"} for n in range(MAX_COLUMNS + 1)]), "columns"),
        "deep.json": ("[" * DEEP + "]" * DEEP, "nested"),
        "deeper.jsonl": ('{"a":' * (MAX_DEPTH + 5) + "1" + "}" * (MAX_DEPTH + 5), "nested"),
        "deep.jsonld": ('{"@context":{"@vocab":"urn:"},"p":' + '{"p":' * DEEP + "1" + "}" * (DEEP + 1), "nested"),
        "deep.nt": ("<a:a> <a:p> " + "<<( <a:a> <a:p> " * DEEP + '"x"' + " )>>" * DEEP + " .", "nested"),
        "laughs.rdf": (f'<!DOCTYPE r [<!ENTITY a0 "ha">{laughs}]>{XML.format("")}', "unpacks"),
        "echo.rdf": (f'<!DOCTYPE r [<!ENTITY a "{"a" * 10**5}">]>{XML.format("&a;" * 10**5)}', "unpacks"),
        "deep.yaml": ("[" * DEEP, "nested"),
        "laughs.yaml": (f"k0: &a0 ha\n{aliases}fine_tune: {{objectives: *a12}}", "aliases"),
    }
    causes = packed_files(tmp_path) | {write(name, text).name: cause for name, (text, cause) in texts.items()}
    line = [sys.executable, "-c", READER, *causes]
    said = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, preexec_fn=capped).stdout.splitlines()
    for (name, cause), message in zip(causes.items(), [*said, *["it crashed"] * len(causes)], strict=False):
        assert message.startswith(name) and cause in message, (name, message)


def test_input_just_within_the_limits_is_read(write):
    nested = '{"a":' * MAX_DEPTH + '"x"' + "}" * MAX_DEPTH
    wide = [[f"c{n:x}x" for n in range(MAX_COLUMNS)], ["a"] * MAX_COLUMNS]
    entities = f'<!DOCTYPE r [<!ENTITY a "Wren"><!ENTITY b "&a; Joinery">]>{XML.format("&b;")}'
    linked = '{"@context":{"@vocab":"urn:"},"p":' + nested + "}"
    for name, content in (
        ("e.jsonld", linked),
        ("a.jsonl", f"[{nested}]"),
        ("b.csv", wide),
        ("c.rdf", entities),
        ("d.txt", "a" * MAX_CELL),
    ):
        assert len(read_source(write(name, content), "left", Reading())) == 1
