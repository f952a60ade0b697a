"""What the common vocabularies mean: RDF, OWL, SKOS, OBO and schema.org."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import breadth_first_order

from em_dagster.core.errors import InputError
from em_dagster.core.matrices import incidence
from em_dagster.reading.entities import NAME, SYNONYM
from em_dagster.reading.iris import local_name

RDF, OWL = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/2002/07/owl#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
BUILT_IN = (RDF, OWL, RDFS, "http://www.w3.org/2001/XMLSchema#")
TYPES = {f"{RDF}type", "rdf:type", "type", "a"}
LIST_LINKS = {f"{RDF}first", f"{RDF}rest"}
# These three are by local name, so any vocabulary's will do. A broad or a narrow synonym names something else.
NAMES = {"label", "preflabel", "name", "title"}
SYNONYMS = re.compile(r"(alt|hidden)label|(has)?(exact|related)?synonym|alternat(e|ive)(name|title)?|alias|iao_0000118")
POINTERS = {"sameas", "exactmatch", "seealso"}  # their objects are other people's ids, not entities of this graph
CLASSES = {f"{OWL}Class", f"{RDFS}Class"}
PROPERTIES = {f"{RDF}Property", f"{OWL}ObjectProperty", f"{OWL}DatatypeProperty"}
SCHEMA = re.compile(
    rf"({'|'.join(map(re.escape, BUILT_IN))})(\w*Property|Class|Ontology|Restriction|Datatype|Axiom|All\w+)"
)
FILLERS = {f"{OWL}{name}" for name in ("someValuesFrom", "allValuesFrom", "hasValue", "onClass")}
OBSOLETE = "deprecated"


def column_of_predicate(predicate: str) -> str:
    """Return the column under which a predicate's values are filed."""
    if predicate in LIST_LINKS:
        return ""
    name = local_name(predicate)
    own = name.rpartition(":")[2].casefold()
    return NAME if own in NAMES else SYNONYM if SYNONYMS.fullmatch(own) else name


def with_restrictions_as_links(links: pd.DataFrame, ids: np.ndarray) -> pd.DataFrame:
    """Return the links with "a subclass of what is part of some X" as the plain link "part of X".

    They have head, predicate and tail, and `ids` has the nodes' IRIs.
    """
    if not (on_property := links["predicate"] == f"{OWL}onProperty").any():
        return links
    properties = links[on_property].drop_duplicates("head").set_index("head")["tail"]
    fillers = links[links["predicate"].isin(FILLERS)].drop_duplicates("head").set_index("head")["tail"]
    stated = links[links["tail"].isin(properties.index) & links["tail"].isin(fillers.index)]
    plain = stated.assign(predicate=ids[properties[stated["tail"]]], tail=fillers[stated["tail"]].to_numpy())
    rest = links[~links["head"].isin(properties.index) & ~links["tail"].isin(properties.index)]
    return pd.concat([rest.astype({"predicate": object}), plain], ignore_index=True).astype({"predicate": "category"})


def of_type(source: str, name: str, ids: np.ndarray, types: pd.DataFrame, links: pd.DataFrame) -> np.ndarray:
    """Return a mask of the instances of the class `name` and its subclasses or, with none, of those classes."""
    below = links[links["predicate"].isin([f"{RDFS}subClassOf", "rdfs:subClassOf", "subClassOf"])]
    classes = np.union1d(types["tail"], below[["head", "tail"]].to_numpy().ravel())
    chosen = [kind for kind in classes if ids[kind] == name or local_name(ids[kind]).casefold() == name.casefold()]
    if not chosen:
        present = ", ".join(sorted(ids[types["tail"].unique()])[:20]) or "none"
        raise InputError(f"{source} has no entity of type '{name}'. Give --type one of its types: {present}.")
    tree = incidence(below["tail"].to_numpy(), below["head"].to_numpy(), (len(ids), len(ids)))
    family = np.concatenate([breadth_first_order(tree, kind, return_predecessors=False) for kind in chosen])
    instances = types["head"][types["tail"].isin(family)]
    return np.isin(np.arange(len(ids)), instances if len(instances) else family)
