"""RDF as people publish it: ontologies, opaque IRIs, and descriptions that lie a node or two away."""

import pytest

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from tests.catalogues import music_catalogues
from tests.worlds import contents, facts

X, OBO = "http://x.example/", "http://purl.obolibrary.org/obo/"
HEAD = f"""@prefix : <{X}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix obo: <http://www.geneontology.org/formats/oboInOwl#> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> ."""
ONTOLOGY = f"""{HEAD}
<{X}> a owl:Ontology ; rdfs:label "bones" . :partOf a owl:ObjectProperty .
obo:hasRelatedSynonym a owl:AnnotationProperty .
:C_1 a owl:Class ; rdfs:label "Upper_Arm" ; rdfs:subClassOf owl:Thing ; obo:hasRelatedSynonym :genid1 ;
    obo:hasBroadSynonym "limb" .
:genid1 rdfs:label "brachium" .
:C_2 a owl:Class ; rdfs:label "humerus" ;
    rdfs:subClassOf :LongBone, [ a owl:Restriction ; owl:onProperty :partOf ; owl:someValuesFrom :C_1 ] .
:LongBone a owl:Class . :C_3 a owl:Class ; rdfs:label "old" ; owl:deprecated true .
[] a owl:Axiom ; owl:annotatedSource :C_2 ; rdfs:comment "checked" ."""
OBO_FILE = """format-version: 1.2
[Term]
id: B:1
name: upper arm ! a remark
synonym: "brachium" EXACT [X:1]
synonym: "limb" BROAD []
def: "The \\"arm\\" proper." []
[Term]
id: B:2
name: humerus
is_a: B:1 ! upper arm
relationship: part_of B:1

[Term]
id: B:3
name: old
is_obsolete: true
"""


def read(path, **reading):
    return read_source(path, "left", Reading(**reading))


@pytest.mark.parametrize("name", ["o.ttl", "o.owl"])
def test_an_ontologys_classes_and_properties_are_its_entities(write, name):
    graph = read(write(name, ONTOLOGY))
    assert contents(graph) == {
        X + "C_1": [("hasBroadSynonym", "limb"), ("name", "Upper Arm"), ("synonym", "brachium"), ("type", "Class")],
        X + "C_2": [("name", "humerus"), ("type", "Class")],
        X + "LongBone": [("name", "Long Bone"), ("type", "Class")],
        X + "partOf": [("name", "part Of"), ("type", "ObjectProperty")],
    }
    assert facts(graph) == {(X + "C_2", "partOf", X + "C_1"), (X + "C_2", "subClassOf", X + "LongBone")}


def test_obo_is_read_as_its_owl_edition(write):
    graph = read(write("o.obo", OBO_FILE))
    assert set(contents(graph)[OBO + "B_1"]) == {
        *(("name", "upper arm"), ("synonym", "brachium"), ("hasBroadSynonym", "limb"), ("type", "Class")),
        ("hasDefinition", 'The "arm" proper.'),
    }
    assert facts(graph) == {(OBO + "B_2", relation, OBO + "B_1") for relation in ("subClassOf", "part_of")}
    assert len(graph) == 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("o.owl", '<?xml version="1.0"?>\n<!-- a -->\n<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "OWL/XML"),
        ("o.owl", "# made by hand\nPrefix(:=<http://x.example/>)\nOntology()", "functional syntax"),
        ("o.obo", "[Term]\nid: A:1\nno colon here", "not valid OBO"),
        ("o.obo", "id: A:1", r"no \[Term\]"),
    ],
)
def test_what_is_not_read_is_named(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read(write(name, text))


def test_type_follows_subclasses_and_picks_a_branch_of_an_ontology(write):
    people = ":ada a :Poet . :bo a :Person . :ely a :Town ."
    people += ":Poet rdfs:subClassOf :Writer . :Writer rdfs:subClassOf :Person ."
    for text, kind, wanted in ((HEAD + people, "person", {"ada", "bo"}), (ONTOLOGY, "LongBone", {"LongBone", "C_2"})):
        graph = read(write("g.ttl", text), type=kind)
        assert set(graph.ids[graph.wanted]) == {X + key for key in wanted}


def test_a_work_is_described_by_the_nodes_that_it_owns_in_either_direction(tmp_path):
    path, _, truth = music_catalogues(tmp_path, 40, overlap=1)
    graph = read(path)
    found, works = contents(graph), {a for a, _ in truth}
    assert {key for key, own in found.items() if any(column == "name" for column, _ in own)} == works
    assert {column for key in works for column, _ in found[key]} >= {
        "U13_has_casting.P3_has_note",
        "R17_created of.P4_has_time-span.P82_within",
        "R9_is_realised_in of.U5_had_premiere.P3_has_note",
    }
    assert "R17_created of.P9_consists_of.P14_carried_out_by" in {relation for _, relation, _ in facts(graph)}
    assert not any(part in key for key in found for part in ("/event/", "/casting/", "/work/"))
    assert read(path, type="F28_Creation").wanted.sum() == 40


def test_names_are_found_by_their_values_and_a_key_is_none(write):
    rows = [
        f':Q{n} a :K1 ; :P1 "Song of {word}" ; :P2 "in print" ; :P3 "19{n}" ; :P4 :Q9{n} . :Q9{n} a :K2 ; '
        f':givenName "Ann" ; :familyName "{word}" . '
        f':Q8{n} a :K3 ; xl:prefLabel :Q7{n} . :Q7{n} xl:literalForm "{word}" .'
        for n, word in enumerate(["Ely", "Rye", "Looe", "Bude"], 10)
    ]
    graph = read(write("g.ttl", HEAD + "".join(rows) + ":Q10 :P5 :Q5 ."))
    names = dict(zip(graph.ids, graph.names, strict=True))
    assert [names[X + key] for key in ("Q10", "Q910", "Q810", "Q5")] == ["Song of Ely", "Ann Ely", "Ely", ""]
    assert len(graph) == 13


def test_named_things_and_numerous_ones_are_never_folded(write):
    albums = "".join(f':a{n} a :Album ; :name "Album {n}" ; :by :band .' for n in range(3))
    sales = "".join(f":s{n} a :Sale ; :price {n} ; :of :a{n % 3} ." for n in range(30))
    assert len(read(write("g.ttl", f'{HEAD} :band :name "Wren" . {albums} {sales}'))) == 34
