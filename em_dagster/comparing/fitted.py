"""A job's fitted fields: the schema and the statistics needed to compare any later record in the same way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from em_dagster.blocking.keys import MOST_RULES, Rule, block_keys, blocking_rules
from em_dagster.comparing.levels import Comparer, read_fields
from em_dagster.config.matching import FieldSetting
from em_dagster.core.strings import arrow, categorical, coded, column_of, found_in, objects
from em_dagster.fields.base import Field, Frequencies
from em_dagster.fields.catalogue import TYPES
from em_dagster.fields.identifiers import Identifier
from em_dagster.fields.inference import Schema, check_named, infer
from em_dagster.fields.tables import folded_table, normal_table
from em_dagster.fields.text import Text
from em_dagster.fields.values import ITEMS, Table, Texts
from em_dagster.reading.entities import NAME, SYNONYM, EntitySet, codes_and_texts
from em_dagster.text.normal_forms import folded_strings

# The types that a graph's literals are compared as. Its names and texts are left to the token evidence.
GRAPH_TYPES = ("birth_date", "date", "year", "amount", "coordinates", "phone", "email", "url", "identifier")
MANY_RECORDS, ENOUGH_RULES = 60_000, 4
WELL_FILLED = 0.7  # the share of the records that must have an identifier for blocking to rely on it
MOST_UNSURE = 6  # fields that may be noise, whose keys are tried in place of the words
TOTAL = ""  # the value under which a field's number of records is stored


@dataclass(frozen=True)
class Fields:
    """A job's inferred schema, with its value frequencies and blocking rules.

    `counts` has the field, value and count of each frequent value.
    """

    schema: Schema
    counts: pd.DataFrame
    rules: list[Rule]
    graphs: bool
    uses_words: bool  # whether records are searched for by their words too
    weighs_wording: bool  # whether a match job adds token evidence to the fields' weights

    @cached_property
    def _frequencies(self) -> list[Frequencies]:
        groups = (self.counts[self.counts["field"] == at] for at in range(len(self.schema.fields)))
        return [Frequencies(int(own["count"].iloc[0]), own[1:]) for own in groups]

    @cached_property
    def _last(self) -> dict[str, tuple[Sequence[EntitySet], Comparer]]:
        return {}

    def comparer(self, *sides: EntitySet) -> Comparer:
        """Return a comparer for one side or two. Parsing is slow and several stages need it, so the last is cached."""
        sides = sides[:1] if sides[0] is sides[-1] else sides
        cached_sides, comparer = self._last.get("", ((), None))
        if comparer is None or [*map(id, cached_sides)] != [*map(id, sides)]:
            comparer = Comparer(
                self.schema.fields, _normal(self.schema, [*map(folded_table, sides)]), self._frequencies
            )
            self._last[""] = sides, comparer
        return comparer

    def blocks(self, comparer: Comparer) -> np.ndarray:
        """Return a record-by-rule array of block hashes, with 0 where a record is in no block."""
        return block_keys(comparer.keys(self._keyed), self.rules, sum(comparer.sizes))

    def blocks_of(self, records: EntitySet) -> np.ndarray:
        """Return the `blocks` of left records that have no comparer. Only the fields that the rules use are read."""
        values = read_fields(
            [self.schema.fields[at] for at in self._keyed], _normal(self.schema, [folded_table(records)])
        )
        return block_keys(
            {at: own.keys() for at, own in zip(self._keyed, values, strict=True)}, self.rules, len(records)
        )

    @cached_property
    def _keyed(self) -> list[int]:
        return sorted({field for rule in self.rules for field, _ in rule})

    def worded(self, entities: EntitySet, side: int = 0) -> EntitySet:
        """Return the entities with only the columns whose words count as evidence."""
        own = [column for column in self.schema.columns if column.side == side]
        dropped = [each.name for each in own if each.noise or not (each.worded or self.graphs)]
        cells = entities.attributes
        return (
            replace(entities, attributes=cells[~cells["column"].isin(dropped)].reset_index(drop=True))
            if dropped
            else entities
        )

    def respelled(self, entities: EntitySet, side: int = 0) -> EntitySet:
        """Return `worded` entities with a table's dates and amounts in normal form, whichever other records are there.

        A job that does not use words gets no cells.
        """
        if not self.uses_words:
            return replace(entities, attributes=entities.attributes[:0].copy())
        entities = self.worded(entities, side)
        cells, typed = entities.attributes, ("date", "birth_date", "amount")
        columns = [each for each in self.schema.columns if each.side == side and each.type in typed and not self.graphs]
        if not columns:
            return entities
        (code, values), (of_cell, names) = coded(cells["value"]), codes_and_texts(cells["column"])
        parts = [values]
        for column, place in zip(columns, found_in([each.name for each in columns], names), strict=True):
            rows = np.flatnonzero(of_cell == place)
            at, used = pd.factorize(code[rows])
            normal = column.normal(Texts.of(folded_strings(arrow(values[used])))).mapped(
                lambda text: text.partition(ITEMS)[0]
            )
            code[rows] = sum(map(len, parts)) + at
            parts.append(np.where(normal.filled, objects(normal.at(normal.codes)), values[used]))
        merged, cells = Texts.of(np.concatenate(parts), code), cells.copy(deep=False)
        cells["value"] = categorical(merged.codes, merged.strings)
        return replace(entities, attributes=cells)


def fit_fields(settings: Mapping[str, FieldSetting], *sides: EntitySet, well_labelled: bool = False) -> Fields:
    """Infer the fields of one side to deduplicate, or of two to match, and choose the blocking rules.

    A `well_labelled` match job also gets token evidence, since many labels can learn from more of it.
    """
    check_named(settings, [column for side in sides for column in side.columns])
    graphs, tables = any(side.is_graph for side in sides), [*map(folded_table, sides)]
    if graphs:
        tables = [
            Table(table.size, {k: v for k, v in table.columns.items() if k not in (NAME, SYNONYM)}) for table in tables
        ]
    aliases = {header.casefold(): column for header, column in sides[0].aliases.items()}
    schema = infer(tables, {aliases.get(name.casefold(), name): setting for name, setting in settings.items()})
    if graphs:
        literals = [replace(each, role="shared", assumed=True) for each in schema.fields if each.type in GRAPH_TYPES]
        schema = replace(schema, fields=literals)
    tables = _normal(schema, tables)
    comparer = Comparer(schema.fields, tables)
    if len(sides) > 1 and (shifted := _with_offsets(comparer)) != schema.fields:
        schema = replace(schema, fields=shifted)
        comparer = Comparer(shifted, tables)
    counts = [
        pd.concat([pd.DataFrame({"value": column_of([TOTAL]), "count": [own.records]}), own.counts]).assign(field=at)
        for at, own in enumerate(comparer.frequencies)
    ]
    table = pd.concat(counts, ignore_index=True) if counts else pd.DataFrame(columns=["value", "count", "field"])
    # A field that may be noise has no keys, unless it is a code that seldom collides.
    sure = [at for at, each in enumerate(schema.fields) if each.assumed or each.role == "identifier"]
    rules = blocking_rules(comparer.keys(sure))
    # Among very many records, searching their words would take most of the time. It adds little if keys are good.
    keyed = len(rules) >= ENOUGH_RULES and sum(comparer.sizes) > MANY_RECORDS and _has_good_keys(schema, comparer)
    if keyed:  # the other fields stand in for the words, to find the records that have little more than a name
        others = [at for at in range(len(schema.fields)) if at not in sure][:MOST_UNSURE]
        paired = [rule for rule in blocking_rules(comparer.keys(sure + others), others) if rule not in rules]
        rules = [*rules, *paired][:MOST_RULES]
    wording = len(sides) > 1 and not keyed and (well_labelled or _named_by_text(schema))
    fields = Fields(schema, table, rules, graphs, graphs or not keyed, graphs or wording)
    fields._last[""] = sides, comparer
    return fields


def _has_good_keys(schema: Schema, comparer: Comparer) -> bool:
    """Return whether the records are people, or mostly have two such fields as a phone, an e-mail or an identifier."""
    identifiers = [own for own in comparer.values if isinstance(own, Identifier) and own.field.assumed]
    return schema.subject == "people" or sum(own.filled().mean() > WELL_FILLED for own in identifiers) >= 2


def _named_by_text(schema: Schema) -> bool:
    """Return whether free text names the things, and little else is known of them."""
    assumed = [field for field in schema.fields if field.assumed]
    texts = [field for field in assumed if field.role == "identity" and issubclass(TYPES[field.type], Text)]
    return len(texts) == len(assumed) or schema.subject == "products" or (schema.subject == "people" and bool(texts))


def _normal(schema: Schema, tables: Sequence[Table]) -> list[Table]:
    return [
        normal_table(table, [each for each in schema.columns if each.side == side]) for side, table in enumerate(tables)
    ]


def _with_offsets(comparer: Comparer) -> list[Field]:
    """Return the fields with their offsets, learned from pairs that share a name or identifier unique on each side."""
    found = [np.zeros((2, 0), np.int64)]
    for at, own in enumerate(comparer.values):
        if own.field.role == "identifier" or (own.field.role == "identity" and own.levels[0].likely):
            key = pd.Series(comparer.keys([at])[at][0])
            left, right = (
                part[part != 0].drop_duplicates(keep=False)
                for part in (key[: comparer.right_start], key[comparer.right_start :])
            )
            place = pd.Index(right).get_indexer(left)
            found.append(np.array([left.index[place >= 0], right.index[place[place >= 0]]]))
    a, b = np.concatenate(found, axis=1)
    return [replace(own.field, offset=own.offset(a, b)) for own in comparer.values]
