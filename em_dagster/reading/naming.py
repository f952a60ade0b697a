"""Finding the predicates that name a graph's entities, where they have no label."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.reading.entities import NAME

# By the words of a predicate: one that names, one that holds a part of a name, and one that never names.
NAMING = r"(?i)titl|titre|titel|name|label|appellation|heading"
GIVEN, FAMILY = r"(?i)(?:given|first|fore)_?name", r"(?i)(?:family|last|sur)_?name"
NEVER = (
    r"(?i)note|comment|descri|abstract|summary|defin|caption|alt_?text|mail|street|address|file|user|^type$"
    r"|(?:given|first|fore|middle|family|last|sur)_?name"
)
LONGEST = 16  # words, in the mean, of a name
WORDED = 0.8  # the share of a name's values that start with a word, and are no link
# The least share of a class that has a value, times the share of the values that are distinct. Titles repeat, so a
# predicate that calls itself one needs less.
TELLING, TELLING_IF_NAMING = 0.6, 0.1


def with_found_names(attributes: pd.DataFrame, kind: np.ndarray, by_values_alone: bool) -> pd.DataFrame:
    """Return the attributes with each class's naming columns filed under NAME.

    `kind` numbers each node's class, and is -1 where that has names already. A column must call itself a name or a
    title, unless names are found `by_values_alone`.
    """
    own = attributes[kind[attributes["entity"]] >= 0]
    if not len(own):
        return attributes
    values = own["value"].astype(object)
    worded = values.str.contains(r"[^\W\d_]{3}|[^\x00-\u024f]") & ~values.str.contains(r"://|@")
    cells = own.assign(kind=kind[own["entity"]], words=values.str.count(" ") + 1, worded=worded)
    columns = cells.groupby(["kind", "column"], as_index=False).agg(
        having=("entity", "nunique"),
        distinct=("value", "nunique"),
        count=("value", "size"),
        words=("words", "mean"),
        worded=("worded", "mean"),
    )
    columns["telling"] = (
        columns["having"] / np.bincount(kind[kind >= 0])[columns["kind"]] * columns["distinct"] / columns["count"]
    )
    columns["naming"] = columns["column"].str.split(".").str[0].str.contains(NAMING)
    possible = columns[
        (columns["words"] <= LONGEST) & (columns["worded"] >= WORDED) & ~columns["column"].str.contains(NEVER)
    ]
    enough = possible[
        possible["telling"] >= np.where(possible["naming"], TELLING_IF_NAMING, TELLING if by_values_alone else np.inf)
    ]
    best = enough.sort_values(["naming", "telling", "column"]).drop_duplicates("kind", keep="last")
    # A work's titles are often spread over several predicates: the original, the translated, the uniform.
    titles = possible[possible["column"].str.split(".").str[0].str.contains("(?i)tit[lre]")]
    titles = titles[titles["kind"].isin(titles.merge(best[["kind", "column"]])["kind"])]
    chosen = pd.MultiIndex.from_frame(pd.concat([best, titles])[["kind", "column"]])
    naming = cells.index[pd.MultiIndex.from_frame(cells[["kind", "column"]]).isin(chosen)]
    named = attributes.assign(column=attributes["column"].mask(attributes.index.isin(naming), NAME))
    full = _full_names(cells)
    replaced = (named["column"] == NAME) & named["entity"].isin(full["entity"])
    return pd.concat([named.where(~replaced, attributes), full], ignore_index=True)


def _full_names(cells: pd.DataFrame) -> pd.DataFrame:
    """Return a name for each person that has only its parts."""
    direct = cells[~cells["column"].str.contains(".", regex=False)]
    given, family = (
        direct[direct["column"].str.contains(part)].groupby("entity")["value"].min() for part in (GIVEN, FAMILY)
    )
    names = (given + " " + family).dropna()
    return pd.DataFrame(
        {"entity": names.index.astype(int), "column": NAME, "value": names.to_numpy(object), "language": ""}
    )
