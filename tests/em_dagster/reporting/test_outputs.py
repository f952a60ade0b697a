import json
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
import rdflib

from em_dagster import InputError, match
from em_dagster.reporting.folder import staged
from tests.worlds import EXAMPLES, pairs

NAMES = ["<script>alert(1)</script> Otterburn Pottery", "Saffron Walk Opticians", "Wren Joinery"]
LEFT = pd.DataFrame({"id": ["=cmd()", "-5", "007"], "name": NAMES})
RIGHT = pd.DataFrame({"name": NAMES[:2]})
LINKS = {  # the matches that the fixture `linked` writes
    ("http://x.example/a?b=1&c=é", "urn:em-dagster:right:no%201"),
    ("http://x.example/d#e", "urn:em-dagster:right:%222%22"),
}


@pytest.fixture(scope="module")
def result():
    return match(LEFT, RIGHT, encoder="none")


@pytest.fixture(scope="module")
def out(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    result.write(folder)
    return folder


def test_matches_csv_has_its_columns_the_row_numbers_and_no_formula(out):
    matches = pd.read_csv(out / "matches.csv", dtype=str)
    assert list(matches) == ["left_id", "right_id", "probability", "decided_by", "reason", "right_row"]
    assert dict(zip(matches["left_id"], matches["right_row"], strict=True)) == {"'=cmd()": "1", "-5": "2"}


def test_clusters_csv_has_every_record_once(out):
    clusters = pd.read_csv(out / "clusters.csv", dtype=str)
    assert (len(clusters), clusters["cluster_id"].nunique()) == (5, 3)


def test_candidates_parquet_ranks_the_matches_first(result, out):
    candidates = pd.read_parquet(out / "candidates.parquet")
    assert list(candidates)[:4] == ["left_id", "right_id", "rank", "probability"]
    assert pairs(result.matches) <= pairs(candidates[candidates["rank"] == 1])


def test_metrics_json_counts_the_matches(out):
    assert json.loads((out / "metrics.json").read_text())["counts"]["matches"] == 2


def test_the_report_escapes_a_records_html(out):
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page


def test_matches_come_back_as_labels(result, tmp_path):
    result.write(tmp_path)
    again = match(LEFT, RIGHT, encoder="none", labels=tmp_path / "matches.csv").matches
    assert pairs(again[again["decided_by"] == "label"]) == pairs(result.matches)


def test_a_file_that_the_product_did_not_write_is_never_replaced(result, tmp_path):
    result.write(tmp_path)
    result.write(tmp_path)
    (tmp_path / "matches.csv").write_text("my corrections")
    with pytest.raises(InputError, match=r"matches\.csv.*edited"):
        result.write(tmp_path)
    assert (tmp_path / "matches.csv").read_text() == "my corrections"


def test_a_failure_while_writing_leaves_the_last_outputs_whole(result, tmp_path):
    before = {path: path.read_bytes() for path in result.write(tmp_path)}
    with pytest.raises(InputError, match="No space"), staged(tmp_path, {}) as stage:
        (stage / "matches.csv").write_text("half")
        raise OSError(28, "No space left on device")
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


@pytest.fixture
def linked(write, tmp_path):
    graph = '<http://x.example/a?b=1&c=é> <urn:name> "Wren Joinery" . <http://x.example/d#e> <urn:name> "Tamar Taxis" .'
    table = pd.DataFrame({"id": ["no 1", '"2"'], "name": ["Wren Joinery", "Tamar Taxis"]})
    match(write("g.ttl", graph), table, encoder="none").write(tmp_path)


def test_the_same_as_links_open_in_an_independent_parser(linked, tmp_path):
    links = rdflib.Graph().parse(tmp_path / "matches.nt").subject_objects(rdflib.OWL.sameAs)
    assert {(str(a), str(b)) for a, b in links} == LINKS


def test_the_alignment_opens_in_independent_parsers(linked, tmp_path):
    align = rdflib.Namespace("http://knowledgeweb.semanticweb.org/heterogeneity/alignment#")
    cells = rdflib.Graph().parse(tmp_path / "alignment.rdf")
    assert {
        (str(a), str(cells.value(cell, align.entity2))) for cell, a in cells.subject_objects(align.entity1)
    } == LINKS
    assert ElementTree.parse(tmp_path / "alignment.rdf").find(".//{*}type").text == "??"


@pytest.mark.sssom
def test_sssom_opens_in_the_reference_parser(linked, tmp_path):
    script = (
        "import sys, sssom.parsers, sssom.validators\n"
        "found = sssom.parsers.parse_sssom_table(sys.argv[1])\n"
        "sssom.validators.validate(found)\n"
        "print(*map(found.converter.expand, [*found.df.subject_id, *found.df.object_id]))"
    )
    line = [EXAMPLES.parent / "build/sssom/bin/python", "-c", script, tmp_path / "matches.sssom.tsv"]
    assert subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout.split() == [
        "http://x.example/a?b=1&c=%C3%A9",
        "http://x.example/d#e",
        "urn:em-dagster:right:no%201",
        "urn:em-dagster:right:%222%22",
    ]


def test_labels_that_would_not_fit_in_a_sheet_are_left_out_of_it_with_a_warning(tmp_path, monkeypatch):
    for module in ("workbooks", "fields"):
        monkeypatch.setattr(f"em_dagster.reporting.{module}.SHEET_LABELS", 1)
    labels = pd.DataFrame({"left_id": ["=cmd()", "-5"], "right_id": ["a", "b"]})
    result = match(LEFT, RIGHT.assign(id=["a", "b"]), labels=labels, encoder="none")
    result.write(tmp_path)
    assert pd.read_excel(tmp_path / "review.xlsx")["label"].isna().all()
    assert any("review.xlsx" in warning for warning in result.metrics["warnings"])
    assert pairs(labels) <= pairs(result.matches)
