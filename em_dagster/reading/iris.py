"""What an IRI says by itself: its last part, its namespace, and whether it is a name or only a key."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import unquote, urljoin

import numpy as np
import pandas as pd

RELATIVE = (
    "file:///"  # what the id of a relative IRI starts with; not the file's path, or moving it would change its ids
)
BASE = f"{RELATIVE}em-dagster-relative/"  # what relative IRIs are parsed against, so that they can be told
WORD = r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])"  # letters with no digit beside them
HASH = r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-"
KEYS_SHARE = 0.8  # of a namespace's IRIs that must look like keys. Among names, 1984 and U2 are names too


def id_of(iri: str) -> str:
    """Return the id of a parsed IRI."""
    return RELATIVE + iri.removeprefix(BASE) if iri.startswith(BASE) else iri


def resolved(parsed: str, source: str) -> str:
    """Return a relative IRI as a program that loads the source's file resolves it, and an empty one for any other."""
    return urljoin(Path(source).absolute().as_uri(), parsed.removeprefix(BASE)) if parsed.startswith(BASE) else ""


def local_name(iri: str) -> str:
    """Return the readable end of an IRI. Under /resource/ and its like, a slash is part of the name, as in PL/I."""
    if not re.match(r"[A-Za-z][\w+.-]*://|urn:", iri):
        return iri
    iri = re.sub(r"#(id|this|me|it)$", "", iri)  # these only tell a thing from its web page
    known = re.match(r"https?://[^/]+/(?:resource|wiki|entity|property|ontology)/([^#]+)$", iri)
    return unquote(known[1] if known else re.split(r"[/#]" if "/" in iri else ":", iri.rstrip("/#"))[-1])


def namespaces(iris: pd.Series) -> pd.Series:
    """Return each IRI without its last part, and with a star for any other part that has a digit."""
    stems = iris.str.replace(r"[^/#:]*[/#]?$", "", regex=True)
    return stems.str.replace(r"(?<!/)/[^/#]*\d[^/#]*", "/*", regex=True)


def readable_names(iris: np.ndarray) -> np.ndarray:
    """Return the name in each IRI, or an empty one where the IRIs of its namespace are keys, such as Q42 or a UUID."""
    whole = pd.Series(iris, dtype=object)
    names = whole.map(local_name).astype(object).str.replace("_", " ")
    keys = names.str.contains(HASH) | (names.str.contains(r"\d") & (names.str.count(WORD) < 2))
    opaque = keys & (keys.groupby(namespaces(whole)).transform("mean") >= KEYS_SHARE)
    under_a_key = whole.str.contains(HASH) & (names.groupby(names).transform("size") > 1)  # as in UUID/title
    return names.mask(opaque | under_a_key, "").to_numpy()


def in_words(name: str) -> str:
    """Return a class's or a property's name as words: hasAuthor is has Author."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
