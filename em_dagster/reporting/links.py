"""Graph matches in the formats that other tools load: owl:sameAs, SSSOM and OAEI Alignment."""

from __future__ import annotations

import csv
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import pandas as pd
import yaml

from em_dagster.reading.entities import EntitySet

SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"
ALIGNMENT = "http://knowledgeweb.semanticweb.org/heterogeneity/alignment#"
ABSOLUTE = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|(?i:urn|mailto|tag|doi|did|ark|info|hdl|geo|tel|ni|ipfs):")
ANY_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+$")  # an IRI in a graph. In a table, sku:12 is none
FORBIDDEN = re.compile(r'[\x00-\x20\x7f<>"{}|^`\\]|%(?![0-9A-Fa-f]{2})')
# The first sign is ? if a left entity has at most one partner, as in the Alignment API and AgreementMakerLight.
ARITY = {"one-to-one": "??", "many-to-one": "?*", "one-to-many": "*?", "many-to-many": "**"}
JUSTIFICATION = {
    "label": "semapv:UnspecifiedMatching",
    "rule": "semapv:UnspecifiedMatching",
    "model": "semapv:CompositeMatching",
    "judge": "semapv:CompositeMatching",
}


def with_iris(matches: pd.DataFrame, left: EntitySet, right: EntitySet) -> pd.DataFrame:
    """Return the matches with IRIs for ids. An id that is none, such as a table's, becomes urn:em-dagster:SIDE:ID."""

    def iris(side: str, records: EntitySet) -> list[str]:
        resolved, of_graph = records.full_iris, records.from_graph
        return [
            FORBIDDEN.sub(lambda found: quote(found[0], safe=""), resolved.get(key, key))
            if ABSOLUTE.match(key) or (of_graph and ANY_SCHEME.match(key))
            else f"urn:em-dagster:{quote(source, safe='')}:{quote(key, safe='')}"
            for key, source in zip(matches[f"{side}_id"], sources(side), strict=True)
        ]

    def sources(side: str) -> Iterable[str]:
        return matches.get(f"{side}_source", ["left" if left is right else side] * len(matches))

    return matches.assign(left_id=iris("left", left), right_id=iris("right", right))


def _iris(matches: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(matches["left_id"], matches["right_id"], strict=True))


def write_same_as(matches: pd.DataFrame, path: Path) -> None:
    """Write the matches as owl:sameAs links in N-Triples."""
    path.write_text("".join(f"<{a}> <{SAME_AS}> <{b}> .\n" for a, b in _iris(matches)), "utf-8")


def write_alignment(matches: pd.DataFrame, cardinality: str, path: Path) -> None:
    """Write the matches in the OAEI Alignment format."""
    cells = "".join(
        f"<map><Cell><entity1 rdf:resource={quoteattr(a)}/><entity2 rdf:resource={quoteattr(b)}/><relation>=</relation>"
        f'<measure rdf:datatype="http://www.w3.org/2001/XMLSchema#float">{probability:.6f}</measure></Cell></map>\n'
        for (a, b), probability in zip(_iris(matches), matches["probability"], strict=True)
    )
    path.write_text(
        f'<?xml version="1.0" encoding="utf-8"?>\n'
        f'<rdf:RDF xmlns="{ALIGNMENT}" xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">\n'
        f"<Alignment><xml>yes</xml><level>0</level><type>{ARITY[cardinality]}</type>\n{cells}</Alignment>\n</rdf:RDF>\n",
        "utf-8",
    )


def write_sssom(matches: pd.DataFrame, path: Path) -> None:
    """Write the matches as an SSSOM table. It wants CURIEs, so each host (or scheme, for a URN) gets a prefix."""
    prefixes: dict[str, str] = {}

    def curie(iri: str) -> str:
        iri = quote(iri, safe="%/:?#@!$&'()*+,;=")  # SSSOM takes URIs, which are ASCII
        space = re.match(r"[^/]*//[^/#]*[/#]|[^:]*:", iri)
        assert space, "with_iris gives absolute IRIs"
        return f"{prefixes.setdefault(space[0], f'ns{len(prefixes) + 1}')}:{iri[space.end() :]}"

    rows = [
        (curie(a), "owl:sameAs", curie(b), JUSTIFICATION[how], f"{probability:.6f}", reason)
        for (a, b), how, probability, reason in zip(
            _iris(matches), matches["decided_by"], matches["probability"], matches["reason"], strict=True
        )
    ]
    header = {
        "curie_map": {prefix: space for space, prefix in prefixes.items()},
        "mapping_set_id": f"urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, repr(_iris(matches)))}",
        "license": "https://w3id.org/sssom/license/unspecified",
        "mapping_tool": "em-dagster",
    }
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"# {line}\n" for line in yaml.safe_dump(header, sort_keys=False, width=10_000).splitlines())
        columns = ["subject_id", "predicate_id", "object_id", "mapping_justification", "confidence", "comment"]
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([columns, *rows])
