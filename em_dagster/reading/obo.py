"""Ontologies in the OBO flat format, as the triples that their OWL edition has."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text
from em_dagster.reading.graphs import GraphBuilder
from em_dagster.reading.vocabularies import OBSOLETE, OWL, RDF, RDFS

PURL = "http://purl.obolibrary.org/obo/"
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"\s*(EXACT|RELATED|BROAD|NARROW)?')
PLAIN_TAGS = {"name": "label", "comment": "comment", "xref": "hasDbXref", "alt_id": "hasAlternativeId"}
QUOTED_TAGS = ("def", "synonym", "exact_synonym", "related_synonym")


def read_obo(path: Path, encoding: str | None) -> GraphBuilder:
    from obonet.read import get_sections

    # The parser knows a stanza only by the empty line before it, which the format does not ask for.
    lines = [line.strip() for line in read_text(path, encoding).splitlines()]
    text = "".join(f"{chr(10) * line.startswith('[')}{line}\n" for line in lines if line)
    try:
        relations, terms, _, _ = get_sections(io.StringIO(f"format-version: 1.4\n{text}"))
    except ValueError as error:
        raise InputError(f"{path} is not valid OBO: {' '.join(str(error).split())[:200]}. Mend that line.") from None
    if not terms or not all("id" in stanza for stanza in (*terms, *relations)):
        raise InputError(f"{path} has no [Term], or one with no id. Check that it is an OBO file.")
    graph = GraphBuilder()
    for kind, above, stanzas in (("Class", "subClassOf", terms), ("ObjectProperty", "subPropertyOf", relations)):
        for stanza in stanzas:
            graph.link(node := _iri(stanza["id"]), f"{RDF}type", f"{OWL}{kind}")
            links = [(f"{RDFS}{above}", parent) for parent in _values(stanza, "is_a")]
            links += [(_iri(both[0]), both[1]) for both in map(str.split, _values(stanza, "relationship")) if both[1:]]
            for predicate, other in links:
                graph.link(node, predicate, _iri(other))
            _add_texts(graph, node, stanza)
    return graph


def _add_texts(graph: GraphBuilder, node: str, stanza: dict[str, Any]) -> None:
    for tag, predicate in (PLAIN_TAGS | {"is_obsolete": OBSOLETE}).items():
        for value in _values(stanza, tag):
            graph.literal(node, predicate, re.sub(r"\\(.)", r"\1", value))
    for tag in QUOTED_TAGS:
        for found in filter(None, map(QUOTED.match, _values(stanza, tag))):
            predicate = "hasDefinition" if tag == "def" else f"has{(found[2] or 'related').title()}Synonym"
            graph.literal(node, predicate, re.sub(r"\\(.)", r"\1", found[1]))


def _values(stanza: dict[str, Any], tag: str) -> list[str]:
    return [value] if isinstance(value := stanza.get(tag, []), str) else value


def _iri(key: str) -> str:
    return key if "://" in key else PURL + key.replace(":", "_", 1)
