"""RDF files, through pyoxigraph. It has no loader here, so it never fetches what a file refers to."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pyoxigraph import BlankNode, Literal, NamedNode, Quad, RdfFormat, parse

from em_dagster.errors import InputError
from em_dagster.reading.files import kind, opened
from em_dagster.reading.graphs import GraphBuilder

FORMATS = {
    ".nt": RdfFormat.N_TRIPLES,
    ".nq": RdfFormat.N_QUADS,
    ".ttl": RdfFormat.TURTLE,
    ".trig": RdfFormat.TRIG,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".xml": RdfFormat.RDF_XML,
    ".jsonld": RdfFormat.JSON_LD,
    ".json": RdfFormat.JSON_LD,
}
BASE = "file:///"  # for relative IRIs; not the file's path, or moving the file would change its ids
BOM = b"\xef\xbb\xbf"


def quads(path: Path) -> Iterator[Quad]:
    syntax = FORMATS[kind(path)]
    with opened(path) as stream:
        if stream.read(len(BOM)) != BOM:
            stream.seek(0)
        try:
            # Lenient, because published dumps are full of IRIs with spaces and stray percent signs.
            yield from parse(stream, syntax, base_iri=BASE, lenient=True)
        except SyntaxError as error:
            remedy = "Mend it there, and save it as UTF-8."
            if "context" in error.msg.lower():
                remedy = "Nothing is fetched from the network, so put the @context in the file itself."
            raise InputError(f"{path} is not valid {syntax.name}: {error.msg.rstrip('.')}. {remedy}") from None


def read_rdf(path: Path) -> GraphBuilder:
    graph = GraphBuilder()
    for quad in quads(path):
        subject, value = quad.subject, quad.object
        key = subject.value if isinstance(subject, NamedNode) else str(subject)
        if isinstance(value, NamedNode):
            graph.link(key, quad.predicate.value, value.value)
        elif isinstance(value, Literal):
            graph.literal(key, quad.predicate.value, value.value, (value.language or "").split("-")[0].lower())
        elif isinstance(value, BlankNode):
            graph.link(key, quad.predicate.value, str(value))
    return graph
