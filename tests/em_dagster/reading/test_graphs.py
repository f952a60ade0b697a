import gzip
import socket

import pandas as pd
import pytest
import rdflib

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.iris import local_name
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source
from tests.worlds import contents, facts

X = "http://x.example/"
TURTLE = f"""
@prefix : <{X}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
:louvre a :Museum ; rdfs:label "Louvre"@en-GB, "卢浮宫"@zh ; :opened 1793 ; owl:sameAs <http://elsewhere.example/1> ;
    :address [ :street "Rue de Rivoli" ; :city :Paris_City ] ; :wings ( "Sully" "Denon" ) .
:alone <http://schema.org/name> "Lighthouse" .
:Museum a owl:Class ; rdfs:label "museum" .
:opened rdfs:label "year of opening" .
"""
BLANK_NODES = f'@prefix : <{X}> . :a :p _:x . _:x :q _:y . _:y :q _:x ; :v "deep" . [] :name "Nobody" .'
EXPECTED = {
    X + "louvre": [
        ("address.street", "Rue de Rivoli"),
        ("name", "Louvre"),
        ("name", "卢浮宫"),
        ("opened", "1793"),
        ("sameAs", "http://elsewhere.example/1"),
        ("type", "Museum"),
        ("wings", "Denon"),
        ("wings", "Sully"),
    ],
    X + "Paris_City": [("name", "Paris City")],
    X + "alone": [("name", "Lighthouse")],
}


def read(source, side="left", **reading):
    return read_source(source, side, Reading(**reading))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("suffix", "syntax"), [("ttl", "turtle"), ("nt", "nt"), ("rdf", "xml"), ("jsonld", "json-ld")])
def test_every_syntax_gives_the_same_graph(write, suffix, syntax, packed):
    data = rdflib.Graph().parse(data=TURTLE).serialize(format=syntax, encoding="utf-8")
    graph = read(write(f"g.{suffix}.gz", gzip.compress(data)) if packed else write(f"g.{suffix}", data))
    assert contents(graph) == EXPECTED
    assert facts(graph) == {(X + "louvre", "address.city", X + "Paris_City")}
    assert sorted(graph.names) == ["Lighthouse", "Louvre", "Paris City"]


def test_blank_nodes_are_inlined_even_in_a_cycle_unless_nothing_owns_them(write):
    found = contents(read(write("g.ttl", BLANK_NODES)))
    assert sorted(found.values()) == [[("name", "Nobody")], [("name", "a"), ("p.q.v", "deep")]]


def test_a_blank_node_has_the_same_id_in_each_parse(write):
    assert contents(read(write("g.ttl", BLANK_NODES))) == contents(read(write("again.ttl", BLANK_NODES)))


def test_type_restricts_what_is_wanted(write):
    graph = read(write("g.ttl", TURTLE), type="museum")
    assert list(graph.ids[graph.wanted]) == [X + "louvre"]


def test_an_unknown_type_is_refused_with_the_types_that_there_are(write):
    with pytest.raises(InputError, match=f"no entity of type 'Opera'.*{X}Museum"):
        read(write("g.ttl", TURTLE), type="Opera")


def test_nothing_that_a_file_refers_to_is_fetched(write):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        with pytest.raises(InputError, match="put the @context in the file"):
            read(write("g.jsonld", f'{{"@context": "{url}", "@id": "{X}a", "name": "A"}}'))
        xml = rdflib.Graph().parse(data=f'<{X}a> <{X}p> "HERE" .').serialize(format="xml")
        xml = xml.replace("<rdf:RDF", f'<!DOCTYPE r [<!ENTITY e SYSTEM "{url}">]><rdf:RDF').replace("HERE", "&e;")
        with pytest.raises(InputError, match=r"g\.rdf"):
            read(write("g.rdf", xml))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_syntax_error_names_its_line(write):
    with pytest.raises(InputError, match=r"g\.nt.*line 2"):
        read(write("g.nt", f'<{X}a> <{X}p> "x" .\n<{X}a> <{X}p> .\n'))


def test_a_table_of_triples_is_a_graph():
    rows = [
        ("a", "label", "Ada"),
        ("b", "label", "Bo"),
        ("a", "knows", "b"),
        ("a", "born", "1815"),
        ("b", "in", X + "Ely"),
    ]
    graph = read(pd.DataFrame(rows, columns=["Subject", "Predicate", "Object"]))
    assert facts(graph) == {("a", "knows", "b"), ("b", "in", X + "Ely")}
    assert contents(graph)["a"] == [("born", "1815"), ("name", "Ada")]


@pytest.fixture
def numbered_sides(write, tmp_path):
    """The two graphs of a DBP15K folder. The left has no edges, and the right has times."""
    write("set/ent_ids_1", "0\tAda (poet)\n")
    write("set/ent_ids_2", f"1\t{X}resource/PL/I\n2\t{X}resource/Caf%C3%A9_Noir\n")
    write("set/rel_ids_2", f"5\t{X}property/near\n")
    write("set/time_id", "0\t~\n1\t1999-01\n")
    write("set/triples_2", "1\t5\t2\t1\t0\n")
    return read(tmp_path / "set"), read(tmp_path / "set", "right")


def test_a_numbered_layout_gives_names_times_and_edges(numbered_sides):
    left, right = numbered_sides
    assert contents(left) == {"Ada (poet)": [("name", "Ada (poet)")]}
    assert sorted(contents(right).values()) == [[("name", n), ("time", "1999-01")] for n in ("Café Noir", "PL/I")]
    assert facts(right) == {(X + "resource/PL/I", "near", X + "resource/Caf%C3%A9_Noir")}


def test_a_pair_file_names_entities_by_their_numbers(numbered_sides, write):
    left, right = numbered_sides
    assert right.ids[read_labels(write("set/ref_pairs", "0\t1\n"), left, right).pairs["right"][0]].endswith("PL/I")


def test_an_openea_folder_is_read_with_its_attributes(write, tmp_path):
    write("set/rel_triples_1", f"{X}a\t{X}knows\t{X}b\n")
    write("set/attr_triples_1", f'{X}a\t{X}title\t"Ada"@en\n{X}a\t{X}born\t1815^^<{X}year>\n')
    assert contents(read(tmp_path / "set")) == {X + "a": [("born", "1815"), ("name", "Ada")], X + "b": [("name", "b")]}


@pytest.mark.parametrize(
    ("iri", "name"),
    [(X + "a/b#c", "c"), (X + "a/b/", "b"), (X + "ada#me", "ada"), ("urn:isbn:12", "12"), ("AC/DC", "AC/DC")],
)
def test_a_local_name_is_the_readable_end_of_an_iri(iri, name):
    assert local_name(iri) == name
