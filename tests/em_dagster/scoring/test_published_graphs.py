"""Aligning, deduplicating, updating and looking up graphs that have no one clean label for each entity."""

import random
from xml.etree import ElementTree

import pandas as pd
import pytest
import rdflib

from em_dagster import Linker, dedupe, match
from tests.catalogues import music_catalogues
from tests.worlds import f1, groups, pairs, people, retyped, two_graphs, word

TRIPLE = ["subject", "predicate", "object"]


def aligned(left, right, common=lambda side, n, name: []):
    """The pairs found among these triples, beside 40 entities that both sides have. An id starts with its side."""
    rng = random.Random(0)
    names = [f"{word(rng)} {word(rng)}" for _ in range(40)]
    sides = [
        pd.DataFrame(
            [
                *own,
                *(
                    row
                    for n, name in enumerate(names)
                    for row in [(f"{side}{n}", "label", name), *common(side, n, name)]
                ),
            ],
            columns=TRIPLE,
        )
        for side, own in (("l", left), ("r", right))
    ]
    found = pairs(match(*sides, encoder="none").matches)
    assert found >= {(f"l{n}", f"r{n}") for n in range(40)}
    return {pair for pair in found if pair[0][1:].isalpha()}


def test_catalogues_with_uuids_shared_titles_and_events(tmp_path):
    *files, truth = music_catalogues(tmp_path)
    assert f1(pairs(match(*files, encoder="none").matches), truth) > 0.97


def test_one_equal_name_among_several_is_enough():
    many = ["Hafenbehörde Nord", "Autoridad Portuaria", "Autorità settentrionale", "Northern Port Authority"]
    left = [("lx", "label" if at else "altLabel", name) for at, name in enumerate(many[::-1])]
    assert aligned(left, [("rx", "label", "Authority of the northern ports")]) == {("lx", "rx")}


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("type 4", "type 9", False),
        ("type II", "type III", False),
        ("group B", "group C", False),
        ("type II", "type 2", True),
    ],
)
def test_numerals_tell_names_apart(a, b, same):
    left, right = ([(key, "label", f"hereditary spastic ataxia {end}")] for key, end in (("lx", a), ("rx", b)))
    assert bool(aligned(left, right)) == same


@pytest.mark.parametrize("linked", [False, True])
def test_two_prefaces_with_no_author_in_common_are_two_things(linked):
    authors = [person["name"] for person in people(42)]

    def by(side, key, n):
        person = f"{side}{100 + n}"
        return [(key, "author", person), (person, "label", authors[n])] if linked else [(key, "author", authors[n])]

    def found(other):
        own = ([(f"{side}x", "label", "Preface"), *by(side, f"{side}x", n)] for side, n in (("l", 40), ("r", other)))
        return aligned(*own, lambda side, n, _: by(side, f"{side}{n}", n))

    assert (found(41), found(40)) == (set(), {("lx", "rx")})


def test_namesakes_of_types_that_do_not_correspond_stay_apart():
    kinds = {"l": ["Town", "Person"], "r": ["Stadt", "Mensch"]}

    def found(kind):
        left, right = (
            [(key, "label", "Florence Hilton"), (key, "type", own)] for key, own in (("lx", "Town"), ("rx", kind))
        )
        return aligned(left, right, lambda side, n, _: [(f"{side}{n}", "type", kinds[side][n % 2])])

    assert (found("Mensch"), found("Stadt")) == (set(), {("lx", "rx")})


def test_a_vocabulary_that_both_sides_use_tells_namesakes_apart():
    left, right = (
        [
            row
            for key, n in zip("xy", (1, 2), strict=True)
            for row in [(side + key, "label", "Sonata"), (side + key, "key", f"http://v.example/{n}")]
        ]
        for side in "lr"
    )
    common = lambda side, n, _: [(f"{side}{n}", "key", f"http://v.example/{n % 12}")]  # noqa: E731
    assert aligned(left, right, common) == {("lx", "rx"), ("ly", "ry")}


def test_one_graph_is_deduplicated_and_its_links_are_written(write, tmp_path):
    rng, lines = random.Random(0), ["@prefix : <http://x.example/> ."]
    for n, person in enumerate(everyone := people(100)):
        for copy, own in enumerate([person, retyped(person, rng)][: 1 + (n < 30)]):
            lines.append(
                f':p{n}-{copy} a :Person ; :name "{own["name"]}" ; :born "{own["born"]}" ; :lives :{person["town"]} .'
            )
    lines += [f':{town} a :Town ; :name "{town}" .' for town in {person["town"] for person in everyone}]
    lines.append(f':firm a :Firm ; :name "{everyone[50]["name"]}" ; :born "{everyone[50]["born"]}" .')
    graph = write("g.ttl", "\n".join(lines))
    truth = {frozenset(f"http://x.example/p{n}-{copy}" for copy in (0, 1)) for n in range(30)}
    for result in (dedupe(graph), dedupe(graph, type="Person")):
        assert len(groups(result.clusters) ^ truth) <= 2 and not result.matches["left_id"].str.contains("firm").any()
    result.write(tmp_path / "out")
    assert len(result.clusters) == 130 and len(rdflib.Graph().parse(tmp_path / "out/matches.nt")) == len(result.matches)


def test_catalogues_are_deduplicated_together_and_one_alone_has_no_duplicates(tmp_path):
    *files, truth = music_catalogues(tmp_path)
    assert f1(groups(dedupe(files, encoder="none").clusters), set(map(frozenset, truth))) > 0.9
    assert dedupe(files[0], encoder="none").matches.empty


def test_terms_that_are_spelled_alike_are_no_duplicates(write):
    rng = random.Random(0)
    names = [
        "afferent arteriole",
        "efferent arteriole",
        "renal pelvis",
        "Renal Pelvis",
        *(word(rng) for _ in range(40)),
    ]
    terms = (f"[Term]\nid: X:{at}\nname: {name}\nis_a: X:{4 + at // 4}\n" for at, name in enumerate(names[:-1]))
    found = dedupe(write("terms.obo", "format-version: 1.2\n\n" + "\n".join(terms)), encoder="none").clusters
    assert groups(found) == {frozenset(f"http://purl.obolibrary.org/obo/X_{at}" for at in (2, 3))}


def test_links_keep_their_iris_and_come_back_as_labels(write, tmp_path):
    names = ["Wren Joinery", "Tamar Taxis", "Otter Pottery", "Saffron Opticians"]
    iris = ["doi:10.1/a", "did:web:x", "ark:/1/b", "info:pmid/1"]
    left = write("l.ttl", "".join(f'<{iri}> <urn:name> "{name}" .' for iri, name in zip(iris, names, strict=True)))
    right = write("r.ttl", "".join(f'<#e{at}> <urn:name> "{name}" .' for at, name in enumerate(names)))
    match(left, right, encoder="none", cardinality="many-to-one").write(out := tmp_path / "out")
    links = rdflib.Graph().parse(out / "matches.nt")
    assert {str(iri) for iri in links.subjects()} == set(iris)
    assert set(links.objects()) == set(rdflib.Graph().parse(right).subjects())
    assert ElementTree.parse(out / "alignment.rdf").find(".//{*}type").text == "?*"
    assert set(match(left, right, labels=out / "matches.nt", encoder="none").matches["decided_by"]) == {"label"}


@pytest.fixture(scope="module")
def half_named():
    left, right, truth = two_graphs(400, 0.5)
    late = [f"l:{n}" for n in range(12)]
    early = left[~left["subject"].isin(late) & ~left["object"].isin(late)]
    return Linker(encoder="none").fit(early, right), left, right, truth, late


def test_a_lookup_uses_the_neighbours_that_it_is_given(half_named):
    linker, left, _, _, late = half_named
    names = left[left["predicate"] == "label"].set_index("subject")["object"]
    rows = [left[left["subject"] == key].groupby("predicate")["object"].agg(list).to_dict() for key in late]
    rows = [{"name": row.pop("label"), **row} for row in rows]

    def right_ones(rows):
        best = linker.predict(rows, top=1)
        return sum(key == f"r:{at}" for at, key in zip(best["row"], best["id"], strict=True))

    by_name = [{name: own if name == "name" else list(names[own]) for name, own in row.items()} for row in rows]
    assert right_ones([{"name": row["name"]} for row in rows]) <= 8 < 11 <= right_ones(rows) == right_ones(by_name)


def test_a_graph_model_is_reused_and_finds_new_entities_by_their_neighbours(half_named):
    linker, left, right, truth, late = half_named
    before, weights = linker.result.clusters, linker._fitted.parts.serving.scorer.base.linear
    result = linker.update(left, right).result
    assert result.metrics["model"]["reused"] and linker._fitted.parts.serving.scorer.base.linear == weights
    assert (
        f1(pairs(result.matches), truth) > 0.98
        and len(pairs(result.matches[result.matches["left_id"].isin(late)]) & truth) >= 11
    )
    kept = before.merge(result.clusters, on=["source", "id"]).query("source == 'left'")
    assert (kept["cluster_id_x"] == kept["cluster_id_y"]).mean() > 0.98
