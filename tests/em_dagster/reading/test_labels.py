import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source

LEFT = read_source(pd.DataFrame({"id": ["007", "7", "=1+1", "urn:l"], "name": list("abcd")}), "left", Reading())
RIGHT = read_source(pd.DataFrame({"id": ["x", "y", "urn:r"], "name": list("abc")}), "right", Reading())


def labels_in(path):
    pairs = read_labels(path, LEFT, RIGHT).pairs
    return set(zip(LEFT.ids[pairs["left"]], RIGHT.ids[pairs["right"]], pairs["label"], strict=True))


def test_labels_are_read_as_a_spreadsheet_saves_them(write):
    text = "Review\nRight ID;Left_Id;Label\nx;007;Yes\ny;7;0\ny;'=1+1;TRUE\nx;7;\n"
    assert labels_in(write("l.csv", text)) == {("007", "x", 1), ("7", "y", 0), ("=1+1", "y", 1)}


def test_without_a_label_column_every_row_is_a_match(write):
    assert labels_in(write("l.csv", "left_id,right_id\n7,x\n")) == {("7", "x", 1)}


def test_labels_are_read_from_json(write):
    assert labels_in(write("l.json", '[{"left_id": 7, "right_id": "x", "label": false}]')) == {("7", "x", 0)}


def test_same_as_may_name_the_right_entity_first(write):
    assert labels_in(write("l.nt", "<urn:r> <http://www.w3.org/2002/07/owl#sameAs> <urn:l> .\n")) == {
        ("urn:l", "urn:r", 1)
    }


def test_an_oaei_alignment_keeps_only_equivalences(write):
    cell = '<map><Cell><entity1 rdf:resource="urn:l"/><entity2 rdf:resource="{}"/><relation>{}</relation></Cell></map>'
    text = (
        '<rdf:RDF xmlns="http://knowledgeweb.semanticweb.org/heterogeneity/alignment" '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<Alignment>{cell.format('urn:r', '=')}{cell.format('urn:other', '&lt;')}</Alignment></rdf:RDF>"
    )
    labels = read_labels(write("l.rdf", text), LEFT, RIGHT)
    assert (len(labels.pairs), len(labels.unknown)) == (1, 0)


def test_unknown_ids_are_reported(write):
    labels = read_labels(write("l.csv", "left_id,right_id\n7,x\n8,y\n"), LEFT, RIGHT)
    assert labels.unknown[["left_id", "right_id", "label"]].to_numpy().tolist() == [["8", "y", 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left_id,right_id,label\n7,x,1\n7,x,0\n", "7, x is labelled both"),
        ("left_id,right_id,label\n7,x,maybe\n", "row 2: the label is 'maybe'"),
        ("left_id,right_id,is_match\n7,x,0\n", "'is_match' looks like labels"),
        ("left_id,right_id\nx,7\n", "order of the two columns"),
        ("7,x\n007,y\n", "Add a header row"),
        ("a,b\n007,y\n", "needs left_id,right_id"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(write, text, message):
    with pytest.raises(InputError, match=f"l.csv.*{message}"):
        labels_in(write("l.csv", text))
