"""Pooling several sources into one set of records, with corresponding columns under one name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.blocking.lexical import lexical_candidates
from em_dagster.comparing.columns import align_columns
from em_dagster.comparing.tokens import record_evidence
from em_dagster.core.strings import categorical
from em_dagster.reading.entities import TEXTS, EntitySet, in_canonical_order
from em_dagster.reading.iris import local_name
from em_dagster.scoring.linear import TEXT_START, Linear
from em_dagster.scoring.pairs import confident
from em_dagster.text.terms import terms_of

PROBES = 2000  # records of a source that are matched with the earlier ones, to see which columns correspond


def pooled(names: Sequence[str], *sources: EntitySet) -> EntitySet:
    """Return the sources as one set, whose records have a `source`. Each column keeps its first source's name.

    It is a graph if they all are, and have edges. Otherwise it is a table.
    """
    as_graph = all(source.is_graph for source in sources) and any(len(source.edges) for source in sources)
    sources = tuple(_as_table(source) if source.is_graph and not as_graph else source for source in sources)
    parts = [
        source.records.assign(source=categorical(np.full(len(source), at), np.array(names, object)))
        for at, source in enumerate(sources)
    ]
    first = sources[0]
    aliases: dict[str, str] = {}
    whole = EntitySet(first.source, as_graph, parts[0], first.attributes, first.edges, first.columns)
    for records, source in zip(parts[1:], sources[1:], strict=True):
        cells, renamed = source.attributes, _renames(source, whole)
        cells = cells.assign(entity=cells["entity"] + len(whole), column=cells["column"].map(renamed))
        edges = source.edges.assign(**{end: source.edges[end] + len(whole) for end in ("head", "tail")})
        whole = in_canonical_order(
            f"{whole.source}, {source.source}",
            list(dict.fromkeys([*whole.columns, *source.columns])),
            pd.concat([whole.records, records]),
            pd.concat([whole.attributes, cells]),
            pd.concat([each.astype({"relation": object}) for each in (whole.edges, edges)]) if as_graph else None,
        )
        aliases |= renamed
    return replace(whole, aliases=aliases, skipped_lines=sum(source.skipped_lines for source in sources))


def _as_table(graph: EntitySet) -> EntitySet:
    """Return a graph's entities of the job's type as records, with a column for each relation that they start."""
    edges, names = graph.edges, graph.names
    names[names == ""] = [*map(local_name, graph.ids[names == ""])]
    linked = {"entity": edges["head"], "column": edges["relation"].astype(object), "value": names[edges["tail"]]}
    cells = pd.concat([graph.attributes.astype(dict.fromkeys(TEXTS, object)), pd.DataFrame(linked).assign(language="")])
    cells = cells[graph.wanted[cells["entity"]]].assign(entity=lambda own: (np.cumsum(graph.wanted) - 1)[own["entity"]])
    shape = json.dumps(sorted(cells["column"].unique()))
    records = graph.records[graph.wanted].assign(
        document=pd.Categorical([shape]).take(np.zeros(graph.wanted.sum(), int))
    )
    return in_canonical_order(graph.source, graph.columns, records, cells)


def _renames(source: EntitySet, pool: EntitySet) -> dict[str, str]:
    """Map the source's columns to the pool's: by header in any letter case, and for the rest by their values."""
    known = {name.casefold(): name for name in pool.attributes["column"].unique()}
    names = {name: known.get(name.casefold(), name) for name in source.attributes["column"].unique()}
    free = set(known.values()) - set(names.values())
    if free and any(name.casefold() not in known for name in names):
        terms = terms_of(source, pool)
        pairs = lexical_candidates(terms, np.arange(min(len(source), PROBES)), np.arange(0))
        likely = pairs.assign(probability=expit(Linear(TEXT_START).log_odds(record_evidence(terms, pairs))))
        aligned = align_columns(terms, confident(likely))
        aligned = aligned[~aligned["left"].str.casefold().isin(known) & aligned["right"].isin(free)]
        aligned = aligned.drop_duplicates("left").drop_duplicates("right")
        names |= dict(zip(aligned["left"], aligned["right"], strict=True))
    return names
