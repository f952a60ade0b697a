"""From columns to fields: what the table is about, which columns make each field, and the role that it has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

import numpy as np

from em_dagster.config.matching import ColumnType, FieldSetting, Role
from em_dagster.core.errors import InputError
from em_dagster.fields.amounts import has_decimal_comma
from em_dagster.fields.base import Field
from em_dagster.fields.columns import (
    ADDRESS_PARTS,
    BIRTH_PARTS,
    NAME_PARTS,
    NAMES_OF_THINGS,
    Draft,
    align,
    drafted,
    naming_power,
    of_kind,
    settle,
)
from em_dagster.fields.dates import date_order, is_series
from em_dagster.fields.guessing import DOI, ISBN, is_serial
from em_dagster.fields.options import option_words
from em_dagster.fields.people import ASIDE
from em_dagster.fields.products import colours_in, models_in, pack_in, sizes_in
from em_dagster.fields.profiles import MANY, Profile
from em_dagster.fields.tables import Column
from em_dagster.fields.values import Table

Subject = Literal["people", "organisations or places", "addresses", "products", "references", "other things"]
MOST_COLUMNS = 60  # columns of a side that are considered, the most promising first
PROSE = 30  # words in a cell, past which a column describes a thing and does not name it
CONTAINED = 0.5  # a column is contained in another if that has more than this share of its words
ORGANISATION_BONUS = 1.15  # multiplies the naming power of a column of organisations
SEVERAL_CONTACTS = 0.7  # firms for each contact, below which a table is one of people
FORMAT_SAMPLE = 20_000  # distinct values from which the spelling of dates and numbers is told
STATUSES = 8  # distinct values up to which a category is too coarse to search by
# The types of column whose values the other table may keep inside a wider column.
CONTAINABLE = ("text", "category", "code", "number", "year", "organisation", "full_name")
PLAIN: dict[str, ColumnType] = {"code": "identifier", "timestamp": "date", "degrees": "amount"}
PARTS = {"address": "street", "birth_date": "value", "coordinates": "value", "name_suffix": "suffix"}


@dataclass(frozen=True)
class Schema:
    """What inference found: the table's subject, each column's type, and the fields to compare."""

    subject: Subject
    columns: list[Column]
    fields: list[Field]


def infer(tables: Sequence[Table], settings: Mapping[str, FieldSetting]) -> Schema:
    """Infer the schema of one table that is deduplicated, or of two that are matched."""
    chosen = {name.casefold(): setting for name, setting in settings.items()}
    sides = []
    for table in tables:
        profiles = [Profile(name, texts) for name, texts in table.columns.items()]
        kept = sorted(profiles, key=lambda each: (each.name.casefold() not in chosen, -_promise(each)))[:MOST_COLUMNS]
        sides.append(
            [drafted(each, chosen.get(each.name.casefold(), FieldSetting())) for each in profiles if each in kept]
        )
    if len(sides) > 1:
        align(*sides)
    for drafts in sides:
        settle(drafts)
    builder = _Builder(sides)
    subject = builder.build()
    columns = [builder.column(side, draft) for side, drafts in enumerate(sides) for draft in drafts]
    seen, reason = (
        {(each.side, each.name) for each in columns},
        f"it is not among the {MOST_COLUMNS} that are best named, filled and varied",
    )
    for side, table in enumerate(tables):
        columns += [Column(side, name, "text", reason, False) for name in table.columns if (side, name) not in seen]
    return Schema(subject, columns, builder.fields)


def _promise(column: Profile) -> float:
    """Score a column of a wide table, before its type is known."""
    return float(column.fill * column.uniqueness**0.2 * (2 if column.hints else 1))


def check_named(settings: Mapping[str, FieldSetting], columns: Sequence[str]) -> None:
    """Refuse a `fields` setting that names a column which does not exist."""
    for name in settings if columns else ():
        if name.casefold() not in map(str.casefold, columns):
            raise InputError(
                f"The setting fields names a column '{name}', but there are only {', '.join(columns[:50])}."
            )


@dataclass
class _Builder:
    """Groups the typed columns of each side into fields, and gives each field its role."""

    sides: list[list[Draft]]
    fields: list[Field] = field(default_factory=list)
    used: set[Draft] = field(default_factory=set)

    def each(self, *kinds: str) -> list[list[Draft]]:
        """Return each side's columns of these types that no field has taken."""
        return [[draft for draft in of_kind(drafts, *kinds) if draft not in self.used] for drafts in self.sides]

    def aligned(self, *kinds: str) -> list[list[Draft]]:
        """Return each unused column of these types in a list with its aligned column, or alone in a dedupe job."""
        if len(self.sides) == 1:
            return [[draft] for draft in self.each(*kinds)[0]]
        free = [draft for draft in self.each(*kinds)[0] if draft.opposite and draft.opposite not in self.used]
        return [[draft, draft.opposite] for draft in free if draft.opposite and draft.opposite.setting.role != "noise"]

    def add(
        self,
        kind: str,
        role: Role,
        columns: Sequence[Sequence[Draft]],
        name: str = "",
        assumed: bool = True,
        steered_by: Sequence[str] = (),
        **more: Sequence[Sequence[Draft]],
    ) -> None:
        """Add a field, if each side has a column for it. A role that the job sets wins over `role`.

        `columns`, and each further part in `more`, have a list of columns for each side.
        """
        if not all(any(part[side] for part in (columns, *more.values())) for side in range(len(self.sides))):
            return
        sides: list[dict[str, list[str]]] = [{} for _ in self.sides]
        for side, parts in enumerate(sides):
            for draft in columns[side]:
                parts.setdefault(_part(draft, kind), []).append(draft.name)
            parts |= {part: [draft.name for draft in given[side]] for part, given in more.items() if given[side]}
        own = [draft for drafts in columns for draft in drafts]
        roles = [each.setting.role for each in own if each.setting.role and each.guess in (steered_by or [each.guess])]
        name = name or own[0].name
        while name in {each.name for each in self.fields}:
            name = f"{name} ({kind.replace('_', ' ')})"
        role, assumed = roles[0] if roles else role, assumed or bool(roles)
        if kind in ("date", "amount") and role == "identity" and len(self.sides) == 1:
            kind = f"event_{kind}"
        self.fields.append(Field(name, kind, role, sides[0], sides[-1], assumed, bool(roles)))
        self.used.update(own)

    def build(self) -> Subject:
        """Add all the fields, and return what the table is about."""
        names = self._names()
        subject = self._subject(names)
        for draft in self.each("birth_year")[0] if subject != "people" else ():
            draft.take_for("year")
        if subject == "people":
            self._people()
            names = self._names()
        elif subject == "addresses":
            names = []
        for columns in names:
            self._name(subject, columns)
        self._location(subject)
        for kind in ("phone", "email", "url"):
            self.add(kind, "shared", self.each(kind), kind)
        for columns in self.aligned("identifier"):
            self.add("identifier", "identifier", [[draft] for draft in columns])
        self._others(subject, names)
        return subject

    def _names(self) -> list[list[Draft]]:
        """Return the columns that name the thing: the best one, and any other that names the records which lack it."""
        whole = [drafts for drafts in self.sides if of_kind(drafts, "given_name", "family_name")]
        kinds = (*NAMES_OF_THINGS, *([] if whole else ["full_name"]))
        found: list[list[Draft]] = []
        people = [draft for draft in self.used if draft in self.sides[0] and draft.guess in NAME_PARTS]
        named = np.any([draft.profile.texts.filled for draft in people], axis=0)
        for columns in sorted(self.aligned(*kinds), key=_name_score, reverse=True):
            filled = columns[0].profile.texts.filled
            first = not found and not people
            if first or ((filled & named).sum() < 0.2 * filled.sum() and columns[0].hints & {"name", "title"}):
                found.append(columns)
                named = named | filled
        return found

    def _subject(self, names: list[list[Draft]]) -> Subject:
        name = names[0] if names else []
        kinds = {draft.guess for drafts in self.sides for draft in drafts}
        hints = frozenset().union(*(draft.hints for drafts in self.sides for draft in drafts))
        people = self.each("given_name", "family_name", "full_name")
        published = any(draft.profile.share(f"{DOI}|{ISBN}") > MANY for draft in self.each("identifier")[0])
        if all(people) and not (published and name):
            own = [draft for drafts in people for draft in drafts if "someone_else" not in draft.hints]
            split = any(draft.guess != "full_name" for draft in own)
            personal = kinds & {"sex", "birth_date", "birth_day"} or "birth" in hints  # a year alone may be a film's
            power = min(max(map(naming_power, drafts)) for drafts in people)
            other_power = min(map(naming_power, name), default=0)
            covered = max(draft.profile.fill for draft in people[0]) > 0.5
            if power * 1.1 >= other_power or (
                covered and ((own and (split or personal)) or _are_contacts(people, name))
            ):
                return "people"
        power = min(map(naming_power, name), default=0)
        located = all(self.each("address"))
        if located and power < 0.4:
            return "addresses"
        if "authors" in kinds and kinds & {"year", "pages", "identifier"}:
            return "references"
        if located or kinds & {"latitude", "coordinates", "phone", "town", "postcode"}:
            return "organisations or places"
        if name and all(draft.guess == "organisation" for draft in name) and "amount" not in kinds:
            return "organisations or places"
        described = max((draft.profile.share(_describes_a_product) for draft in name), default=0)
        if "date" not in kinds and (
            kinds & {"colour", "size", "pack", "model"} or "product" in hints or described > 0.4
        ):
            return "products"
        return "other things"

    def _people(self) -> None:
        """Add the fields of a person: the parts of the name, the date of birth and the sex."""
        names = [_own_name(drafts) for drafts in self.each(*NAME_PARTS)]
        for kind in ("given_name", "family_name", "middle_name", "name_suffix"):
            role: Role = "shared" if kind == "family_name" else "identity"
            self.add(kind, role, names, kind.replace("_", " "), steered_by=[kind])
        noted = [[each for each in of_kind(own, "full_name") if each.profile.share(ASIDE.search)] for own in names]
        self.add("name_aside", "shared", [[] for _ in names], "name aside", full=noted)
        self.add("birth_date", "identity", self.each(*BIRTH_PARTS), "birth date")
        self.add("sex", "identity", [drafts[:1] for drafts in self.each("sex")], "sex")

    def _name(self, subject: Subject, aligned: list[Draft]) -> None:
        """Add the field that names the thing and, for a product, its model, size, colour, pack and brand."""
        kinds = {"products": "product", "references": "title", "other things": "text"}
        kind = kinds.get(subject, "organisation")
        columns = [[draft, *self._contained_columns(side, aligned)] for side, draft in enumerate(aligned)]
        others = [
            [each for each in drafts if each not in own and each.profile.words < PROSE and subject != "people"]
            for drafts, own in zip(
                self.each("text", "full_name", "organisation", "category", "number", "year"), columns, strict=True
            )
        ]
        self.add(kind, "identity", columns, context=[each if subject == "other things" else [] for each in others])
        if kind != "title":
            options = sorted({word for draft in aligned for word in option_words(draft.profile.texts)})
            self.fields[-1] = replace(self.fields[-1], options=options)
        if subject == "products":
            for variant in ("model", "size", "colour", "pack"):
                own = [drafts[:1] for drafts in self.each(variant)]
                self.add(variant, "identity", own, variant, title=[[draft] for draft in aligned])
            if len(self.sides) == 1:  # two shops name a maker too differently, and their candidates compete
                makers = [draft for draft in self.each("category", "text", "organisation")[0] if "brand" in draft.hints]
                self.add("brand", "identity", [makers[:1]])

    def _contained_columns(self, side: int, aligned: Sequence[Draft]) -> list[Draft]:
        """Return this side's unaligned columns whose values the other side has inside its column in `aligned`."""
        if len(aligned) == 1:
            return []
        free = [draft for draft in self.each(*CONTAINABLE)[side] if not draft.opposite]
        whole = aligned[1 - side].profile
        return [
            draft
            for draft in free
            if draft.profile.found_in(whole) > (0.1 if draft.guess == "code" else CONTAINED)
            and draft.profile.words < PROSE
        ]

    def _location(self, subject: Subject) -> None:
        """Add the address and the coordinates."""
        parts, streets = self.each(*ADDRESS_PARTS), self.each("address")
        if all(streets):
            longest = [max(drafts, key=lambda draft: draft.profile.words) for drafts in streets]
            for side, drafts in enumerate(parts):
                drafts += self._contained_columns(side, longest)
        fixed = subject in ("addresses", "organisations or places")
        if subject == "references":
            parts = [[] for _ in parts]
        kind = "premises" if subject == "organisations or places" else "address"
        self.add(kind, "identity" if fixed else "shared", parts, "address" if any(streets) or len(parts[0]) > 1 else "")
        points = self.each("latitude", "longitude", "coordinates")
        # Coordinates that very many records share are a town's, and say little of where the thing itself is.
        exact = all(draft.profile.uniqueness > 0.2 for drafts in points for draft in drafts)
        self.add("coordinates", "identity" if fixed and exact else "shared", points, "location", exact)

    def _others(self, subject: Subject, names: list[list[Draft]]) -> None:
        """Add a field for each column that is left."""
        named = any(each.role in ("identity", "identifier") for each in self.fields)
        # Rows with a date and an amount, and nothing else that is known, are payments, orders or the like.
        events = subject == "other things" and all(self.each("amount")) and all(self.each("date", "timestamp"))
        defining = {"amount", "date"} if events else set()
        if subject != "people" and any("event" in draft.hints for columns in names for draft in columns):
            defining.add("date")
        if subject == "other things" and len(self.sides) == 1 and names and self._is_series(names[0][0]):
            defining.add("date")
        if subject == "other things" and len(self.sides) == 1:  # or a remake would be its original
            defining.add("year")
        for columns in self.aligned(*(draft.guess for draft in self.sides[0] if draft.guess != "counter")):
            role: Role = "shared"
            kind, assumed = _type_of(columns[0]), not named
            if len(self.sides) == 1 and subject not in ("people", "references") and _is_edition(columns[0]):
                self.add("edition", "identity", [columns])
                continue
            if columns[0].guess == "code":
                role, assumed = "identifier", False
            elif kind in defining and all(not each.type.endswith(kind) for each in self.fields):
                role, assumed = "identity", columns[0].guess != "timestamp" or len(self.aligned("date")) == 0
            elif subject == "references" and kind in ("year", "pages", "authors"):
                role, assumed = "shared" if kind == "authors" else "identity", True
            elif subject == "references" and columns[0].guess == "number":  # a volume or an issue
                role, assumed = "identity", True
            elif subject == "people" and kind == "organisation":
                assumed = True
            compared = {"full_name": "text", "address": "text", "town": "text", "birth_date": "date"}.get(kind, kind)
            compared = compared if compared in OWN_TYPES else "category"
            self.add(compared, role, [[draft] for draft in columns], assumed=assumed or bool(columns[0].setting.type))

    def _is_series(self, name: Draft) -> bool:
        """Whether the rows of one name are the days of a series, as those of a tour or a weekly class are."""
        return any(is_series(name.profile.texts, date.profile.texts) for date in self.each("date")[0][:1])

    def _is_worded(self, side: int, draft: Draft) -> bool:
        """Whether a column's words are searched. Times, statuses and a file's own keys would only blur the search."""
        column = draft.profile
        if any(
            draft.name in names
            for each in self.fields
            if each.assumed
            for names in (each.left, each.right)[side].values()
        ):
            return True
        if draft.guess == "code" and len(self.sides) > 1:
            return any(column.found_in(other.profile) > 0.02 for other in self.sides[1 - side])
        if draft.guess == "code":
            return column.uniqueness < 0.99
        return draft.guess != "timestamp" and not (draft.guess == "category" and column.distinct <= STATUSES)

    def column(self, side: int, draft: Draft) -> Column:
        """Return the final description of a column: its type, its formats, and whether it is used."""
        values, kind = draft.profile.texts.strings[:FORMAT_SAMPLE], _type_of(draft)
        reasons = {
            "the job says so": draft.setting.role == "noise"
            or bool(draft.opposite and draft.opposite.setting.role == "noise"),
            "it counts the rows": draft.guess == "counter",
        }
        noise = next((reason for reason, holds in reasons.items() if holds), "")
        worded = not noise and self._is_worded(side, draft)
        if kind in ("date", "birth_date"):
            return Column(
                side, draft.name, kind, noise, worded, date_order(values.to_pylist()), is_serial(draft.profile)
            )
        numeric = kind in ("amount", "latitude", "longitude")
        return Column(
            side, draft.name, kind, noise, worded, decimal_comma=numeric and has_decimal_comma(values.to_pylist())
        )


OWN_TYPES = {"organisation", "identifier", "date", "year", "amount", "model", "size", "colour", "pack", "title"}
OWN_TYPES |= {"authors", "pages", "text", "sex"}


def _name_score(aligned: Sequence[Draft]) -> float:
    """Score aligned columns as the thing's name. Among about equal columns, organisations win over other text."""
    return min(naming_power(draft) * (ORGANISATION_BONUS if draft.guess == "organisation" else 1) for draft in aligned)


def _are_contacts(people: Sequence[Sequence[Draft]], name: Sequence[Draft]) -> bool:
    """Whether the rows are a firm's several contacts, and not firms that have one each."""
    return any(
        "contact" in draft.hints and firm.profile.distinct < SEVERAL_CONTACTS * draft.profile.distinct
        for drafts, firm in zip(people, name, strict=False)
        for draft in drafts
    )


def _is_edition(draft: Draft) -> bool:
    """Whether the column tells things of one name apart: a course's terms, or a firm's job titles."""
    hints = draft.hints
    return draft.guess in ("category", "number") and "someone_else" not in hints and bool(hints & {"edition", "title"})


def _own_name(drafts: list[Draft]) -> list[Draft]:
    """Return the columns of the person's own name, the fullest first, without a guardian's or an account manager's."""
    drafts = [draft for draft in drafts if "someone_else" not in draft.hints or draft.setting.type] or drafts
    main = max(
        of_kind(drafts, "given_name", "family_name", "full_name"),
        key=lambda draft: (draft.guess != "full_name", bool(draft.setting.type), round(naming_power(draft), 1)),
    )
    own = [draft for draft in drafts if draft.guess != "full_name" or not draft.profile.contradicts(main.profile)]
    return sorted(own, key=lambda draft: -draft.profile.words * draft.profile.fill)


def _type_of(draft: Draft) -> ColumnType:
    return cast(ColumnType, draft.guess) if draft.guess in get_args(ColumnType) else PLAIN.get(draft.guess, "category")


def _part(draft: Draft, kind: str) -> str:
    """Return which part of a field of this type the column is, such as the street of an address."""
    if kind in ("address", "premises") and draft.guess not in ADDRESS_PARTS:
        return "house_number" if draft.guess in ("number", "code") else "town"
    if (draft.guess in NAME_PARTS and kind in NAME_PARTS) or (draft.guess in BIRTH_PARTS and kind == "birth_date"):
        return PARTS.get(draft.guess, draft.guess.removesuffix("_name").removeprefix("birth_"))
    return PARTS.get(draft.guess, draft.guess) if kind in ("address", "premises", "coordinates") else "value"


def _describes_a_product(title: str) -> bool:
    return bool(
        models_in(title) or pack_in(title) or (sizes_in(title) and colours_in(title)) or sizes_in(title)[:1].isdigit()
    )
