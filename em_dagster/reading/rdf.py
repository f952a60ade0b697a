"""RDF files, through pyoxigraph. It has no loader here, so it never fetches what a file refers to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from pyoxigraph import BlankNode, Literal, NamedNode, Quad, RdfFormat, parse

from em_dagster.core.errors import InputError
from em_dagster.core.files import BLOCK, kind, opened
from em_dagster.core.limits import MAX_DEPTH, check_unpacked
from em_dagster.reading.graphs import GraphBuilder
from em_dagster.reading.iris import BASE

FORMATS = {
    ".nt": RdfFormat.N_TRIPLES,
    ".nq": RdfFormat.N_QUADS,
    ".ttl": RdfFormat.TURTLE,
    ".trig": RdfFormat.TRIG,
    ".rdf": RdfFormat.RDF_XML,
    ".owl": RdfFormat.RDF_XML,
    ".owx": RdfFormat.RDF_XML,
    ".xml": RdfFormat.RDF_XML,
    ".jsonld": RdfFormat.JSON_LD,
    ".json": RdfFormat.JSON_LD,
}
XML = re.compile(rb"\s*<(\?xml|!|[\w:.-]+\s)")  # Turtle may start with < too, but an IRI has no space
OTHER_SYNTAXES = {
    "OWL/XML": re.compile(
        rb"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\])?\s*>)*+<(?:\w+:)?Ontology\s", re.DOTALL
    ),
    "OWL's functional syntax": re.compile(rb"(?:\s|#[^\n]*+)*+(?:Prefix|Ontology)\s*\("),
    "OWL's Manchester syntax": re.compile(rb"(?:\s|#[^\n]*+)*+(?:Prefix|Ontology): "),
}
OPENING = 2**16  # bytes of a file that tell its syntax
BOM = b"\xef\xbb\xbf"
ENTITY = re.compile(rb"""<!ENTITY[\s%]*+([^\s<]++)\s*+(["'])([^<]*?)\2""")
REFERENCE = re.compile(rb"&([^\s&;]++);")
STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
NESTED = re.compile(rb'(?:<<(?:[^<>"]|<[^<>]*+>)*+){%d}<<' % MAX_DEPTH)


def quads(path: Path, one_of_many: bool = False) -> Iterator[Quad]:
    """Yield an RDF file's quads. If it is `one_of_many`, its blank nodes are renamed so that files cannot clash."""
    with opened(path) as stream:
        syntax = _syntax(path, stream.read(OPENING).removeprefix(BOM))
        stream.seek(0)
        {RdfFormat.RDF_XML: _check_entities, RdfFormat.JSON_LD: _check_depth}.get(syntax, _check_nesting)(path, stream)
        stream.seek(0)
        if stream.read(len(BOM)) != BOM:
            stream.seek(0)
        try:
            # Lenient, because published dumps are full of IRIs with spaces and stray percent signs.
            yield from parse(stream, syntax, base_iri=BASE, lenient=True, rename_blank_nodes=one_of_many)
        except SyntaxError as error:
            remedy = "Mend it there, and save it as UTF-8."
            if "context" in error.msg.lower():
                remedy = "Nothing is fetched from the network, so put the @context in the file itself."
            raise InputError(f"{path} is not valid {syntax.name}: {error.msg.rstrip('.')}. {remedy}") from None


def _syntax(path: Path, opening: bytes) -> RdfFormat:
    """Return the syntax of the file's extension. Ontologies are published as .owl in any."""
    if FORMATS[kind(path)] != RdfFormat.RDF_XML:
        return FORMATS[kind(path)]
    for name in (name for name, sign in OTHER_SYNTAXES.items() if sign.match(opening)):
        raise InputError(
            f"{path} is in {name}, which is not read. Save it as RDF/XML or Turtle, with Protégé or ROBOT."
        )
    return RdfFormat.TURTLE if kind(path) == ".owl" and not XML.match(opening) else RdfFormat.RDF_XML


def _check_entities(path: Path, stream: IO[bytes]) -> None:
    """Refuse XML entities that expand too far, since the parser has no limit."""
    data, sizes = stream.read(), Counter[bytes]()
    for name, _, value in ENTITY.findall(data):
        sizes[name] = max(sizes[name], len(value) + sum(sizes[used] for used in REFERENCE.findall(value)))
        check_unpacked(path, len(data), sizes[name])
    check_unpacked(path, len(data), sum(sizes[used[1]] for used in REFERENCE.finditer(data)) if sizes else 0)


def _check_depth(path: Path, stream: IO[bytes]) -> None:
    """Refuse JSON-LD nested too deep for the parser's stack. A level is an object, and often a list round it."""
    marks = np.frombuffer(STRING.sub(b"", stream.read()), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    if np.cumsum(steps[steps != 0]).max(initial=0) > 2 * MAX_DEPTH + 2:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _check_nesting(path: Path, stream: IO[bytes]) -> None:
    """Refuse triples nested too deep within triples, which the parser recurses into with no limit."""
    while block := stream.read(BLOCK):
        if block.count(b"<<") > MAX_DEPTH and NESTED.search(block):
            raise InputError(f"{path}: triples are nested more than {MAX_DEPTH} levels deep. Flatten them.")


def read_rdf(*paths: Path) -> GraphBuilder:
    graph = GraphBuilder()
    for quad in (quad for path in paths for quad in quads(path, len(paths) > 1)):
        subject, value = quad.subject, quad.object
        key = subject.value if isinstance(subject, NamedNode) else str(subject)
        if isinstance(value, NamedNode):
            graph.link(key, quad.predicate.value, value.value)
        elif isinstance(value, Literal):
            graph.literal(key, quad.predicate.value, value.value, (value.language or "").split("-")[0].lower())
        elif isinstance(value, BlankNode):
            graph.link(key, quad.predicate.value, str(value))
    return graph
