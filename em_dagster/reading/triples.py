"""Graphs that are not RDF: a table of triples, and the folder layouts of the alignment benchmarks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from em_dagster.config.settings import Side
from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text
from em_dagster.reading.cells import as_text
from em_dagster.reading.graphs import GraphBuilder
from em_dagster.reading.vocabularies import TYPES

HEADERS = [("subject", "predicate", "object"), ("head", "relation", "tail"), ("s", "p", "o")]
QUOTED = re.compile(r'"(.*)"(?:@([A-Za-z]+)[\w-]*|\^\^.*)?', re.DOTALL)
IRI = re.compile(r"<?([a-z][a-z0-9+.-]*://[^\s>]+|urn:[^\s>]+|_:\w+)>?")
PLACEHOLDER = "~"  # Simple-HHEA's unknown time
LINK_SHARE = 0.5  # a predicate links entities if at least this share of its objects are subjects too


def triple_columns(frame: pd.DataFrame) -> list[str] | None:
    """Return the subject, predicate and object columns of a table of triples, or None for a table of records."""
    spelling = {str(column).casefold(): column for column in frame.columns}
    return next(([spelling[name] for name in names] for names in HEADERS if set(names) <= set(spelling)), None)


def from_triple_table(source: str, table: pd.DataFrame) -> GraphBuilder:
    """Read a table of triples. An object is an entity if it is an IRI or its predicate mostly points at subjects."""
    if len(table.columns) > 3:
        raise InputError(f"{source} has two columns named '{table.columns[table.columns.duplicated()][0]}'. Keep one.")
    cells = table.map(as_text).set_axis(["subject", "predicate", "object"], axis=1)
    broken = cells.index[(cells["subject"] == "") | (cells["predicate"] == "")]
    if len(broken):
        raise InputError(f"{source}, row {broken[0]}: a triple needs a subject and a predicate. Fill or remove it.")
    shares = cells["object"].isin(cells["subject"]).groupby(cells["predicate"]).mean()
    linking = {*shares.index[shares >= LINK_SHARE], *TYPES}
    graph = GraphBuilder()
    for subject, predicate, value in cells.itertuples(index=False):
        if value and value != subject and (predicate in linking or IRI.fullmatch(value)):
            graph.link(_bare(subject), _bare(predicate), _bare(value))
        else:
            _add_literal(graph, _bare(subject), _bare(predicate), value)
    return graph


def _bare(term: str) -> str:
    return term[1:-1] if term.startswith("<") and term.endswith(">") else term


def _add_literal(graph: GraphBuilder, subject: str, predicate: str, value: str) -> None:
    quoted = QUOTED.fullmatch(value)
    text, language = (quoted[1], quoted[2] or "") if quoted else (value.partition("^^")[0], "")
    graph.literal(subject, predicate, text, language.lower())


def tab_rows(path: Path, width: int, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Yield the numbered lines of a headerless, tab-separated file, or none if the file is not there."""
    for line, text in enumerate(read_text(path, encoding).split("\n") if path.exists() else [], 1):
        cells = text.rstrip("\r").split("\t")
        if text.strip():
            if len(cells) < width:
                raise InputError(f"{path}, line {line}: fewer than {width} tab-separated fields. Mend or remove it.")
            yield line, cells


def numbering(path: Path, encoding: str | None) -> dict[str, str]:
    """Return the IRI of each number in a file such as ent_ids_1."""
    return {cells[0]: cells[1] for _, cells in tab_rows(path, 2, encoding)}


def read_layout(folder: Path, side: Side, encoding: str | None) -> GraphBuilder:
    """Read one side of a DBP15K, Simple-HHEA or OpenEA folder: the left is graph 1 and the right is graph 2."""
    number = 1 if side == "left" else 2
    graph = GraphBuilder()
    if (folder / f"ent_ids_{number}").exists():
        _add_numbered(graph, folder, number, encoding)
    elif (folder / f"rel_triples_{number}").exists():
        for _, (head, relation, tail, *_times) in tab_rows(folder / f"rel_triples_{number}", 3, encoding):
            graph.link(head, relation, tail)
    else:
        raise InputError(f"{folder} is a folder with no ent_ids_{number} or rel_triples_{number}. Name a file in it.")
    for _, (subject, predicate, *value) in tab_rows(folder / f"attr_triples_{number}", 2, encoding):
        _add_literal(graph, subject, predicate, " ".join(value))
    return graph


def _add_numbered(graph: GraphBuilder, folder: Path, number: int, encoding: str | None) -> None:
    entities = numbering(folder / f"ent_ids_{number}", encoding)
    relations = numbering(folder / f"rel_ids_{number}", encoding)
    times = numbering(folder / "time_id", encoding)
    for iri in entities.values():
        graph.node(iri)
    path = folder / f"triples_{number}"
    dated: set[tuple[str, str]] = set()
    for line, (head, relation, tail, *when) in tab_rows(path, 3, encoding):
        if head not in entities or tail not in entities:
            raise InputError(f"{path}, line {line}: an entity that ent_ids_{number} does not list. Add it there.")
        graph.link(entities[head], relations.get(relation, relation), entities[tail])
        dated.update((entity, time) for entity in (head, tail) for time in when)
    for entity, time in dated:
        if times.get(time, time).strip() not in ("", PLACEHOLDER):
            graph.literal(entities[entity], "time", times.get(time, time))
