"""Settling each column's type from the other columns of its table, and aligning the columns of two tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from rapidfuzz import fuzz

from em_dagster.config.matching import FieldSetting
from em_dagster.fields import lexicons
from em_dagster.fields.dates import read_date
from em_dagster.fields.guessing import Guess, guess
from em_dagster.fields.profiles import MANY, MOST, Profile
from em_dagster.fields.values import Texts

NAME_PARTS = ("given_name", "middle_name", "family_name", "full_name", "name_suffix")
BIRTH_PARTS = ("birth_date", "birth_year", "birth_month", "birth_day")
ADDRESS_PARTS = ("address", "house_number", "flat", "postcode", "town")
NAMES_OF_THINGS = ("text", "organisation", "title")
VAGUE = ("text", "category", "code", "number")  # guesses that the other table's column may make more specific
NUMERIC = ("amount", "number", "year", "degrees", "latitude", "longitude", "birth_year")
DATES = ("date", "timestamp", "birth_date")
MIN_ALIGNMENT = 0.25  # the score from which two columns are taken to hold the same thing
FEW_LETTERS = 8  # a long column with fewer distinct letters holds a code, not initials
BIRTH_SPREAD = 25  # years over which a column's dates must spread to be dates of birth


@dataclass(eq=False)
class Draft:
    """A column whose type is not yet final. `opposite` is the other table's column that it is aligned with."""

    profile: Profile
    guess: Guess
    setting: FieldSetting
    opposite: Draft | None = None

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def hints(self) -> frozenset[str]:
        """The hints of its header and of the aligned column's header."""
        return self.profile.hints | (self.opposite.profile.hints - {"someone_else"} if self.opposite else frozenset())

    def take_for(self, kind: Guess) -> None:
        """Set the type of this column and of the aligned one, unless the job has set it."""
        for draft in filter(None, (self, self.opposite)):
            draft.guess = draft.setting.type or kind


def drafted(profile: Profile, setting: FieldSetting) -> Draft:
    """Return a column's draft, with the type that the job sets or else a first guess."""
    return Draft(profile, setting.type or guess(profile), setting)


def of_kind(drafts: Sequence[Draft], *kinds: str) -> list[Draft]:
    """Return the columns that have one of these types, except those that the job marks as noise."""
    return [draft for draft in drafts if draft.guess in kinds and draft.setting.role != "noise"]


def align(left: Sequence[Draft], right: Sequence[Draft]) -> None:
    """Align two tables' columns one to one, the most alike first, and give each pair one type."""
    scores = [(_alignment_score(a, b, left, right), a, b) for a, b in product(left, right)]
    for score, a, b in sorted(scores, key=lambda each: -each[0]):
        if score < MIN_ALIGNMENT or a.opposite or b.opposite:
            continue
        a.opposite, b.opposite = b, a
        if a.setting.type or b.setting.type:
            a.take_for(a.setting.type or b.setting.type or a.guess)
        elif a.guess != b.guess and not any({a.guess, b.guess} <= {*parts} for parts in (NAME_PARTS, ADDRESS_PARTS)):
            a.take_for(_common_type(a, b))


def _alignment_score(a: Draft, b: Draft, left: Sequence[Draft], right: Sequence[Draft]) -> float:
    """Score how likely two columns are to hold the same thing, from their values, headers and types."""
    x, y, kinds = a.profile, b.profile, {a.guess, b.guess}
    header = fuzz.ratio(x.header, y.header) / 100
    named = 0.3 * (header > 0.7 and len(x.header.strip("0123456789 ")) > 1) * header**2
    if kinds & {*DATES}:
        score = 0.3 + 0.3 * _same_range(_years(x), _years(y)) + 0.1 * (len(kinds) == 1) if kinds <= {*DATES} else 0
    elif kinds <= {*NUMERIC}:
        score = 0.5 * _same_range(x.numbers, y.numbers) + 0.3 * x.likeness(y) - 0.1 * (len(kinds) > 1)
    else:
        score = x.likeness(y) * (min(x.words, y.words) / max(x.words, y.words, 0.1)) ** 0.5
    alone = len(kinds) == 1 and len(of_kind(left, a.guess)) == len(of_kind(right, a.guess)) == 1
    both_names = kinds <= {*NAMES_OF_THINGS, "full_name"} and a is _likeliest_name(left) and b is _likeliest_name(right)
    return score + named + 0.25 * ((alone and a.guess not in ("category", "code", "number")) or both_names)


def _likeliest_name(drafts: Sequence[Draft]) -> Draft:
    return max(of_kind(drafts, *NAMES_OF_THINGS, "full_name") or drafts, key=naming_power)


def naming_power(draft: Draft) -> float:
    """Score how well a column would serve as the name of the thing, from its values and its header."""
    power, hints = draft.profile.name_like, draft.hints
    power *= 2 if hints & {"title", "name", "full_name"} else 1
    power *= 0.3 if hints & {"someone_else", "remark"} else 1
    return float(power * (2 if draft.setting.role == "identity" else 0.1 if draft.setting.role else 1))


def _same_range(x: np.ndarray, y: np.ndarray) -> float:
    """Return 1 minus the Kolmogorov-Smirnov distance of two sorted samples."""
    if not len(x) or not len(y):
        return 0
    both = np.concatenate([x, y])
    return float(
        1 - np.abs(np.searchsorted(x, both, "right") / len(x) - np.searchsorted(y, both, "right") / len(y)).max()
    )


def _years(column: Profile) -> np.ndarray:
    return np.sort([int(day[:4]) for value in column.sample if (day := read_date(value))])


def _common_type(a: Draft, b: Draft) -> Guess:
    """Return one type for two aligned columns that were guessed differently."""
    kinds = {a.guess, b.guess}
    if kinds <= {*DATES}:
        return "birth_date" if "birth_date" in kinds else "date"
    for own, other in ((a, b), (b, a)):
        sharper = own.guess not in (*VAGUE, "counter", "full_name", "authors") or other.guess == "category"
        if sharper and other.guess in (*VAGUE, "degrees"):
            return own.guess
        if own.guess in NAME_PARTS and other.guess in VAGUE and _is_surely_a_name(own):
            return own.guess
    return guess(Profile(a.name, _interleaved(a.profile.texts, b.profile.texts)))


def _is_surely_a_name(draft: Draft) -> bool:
    return draft.guess != "full_name" or "full_name" in draft.hints


def _interleaved(x: Texts, y: Texts) -> Texts:
    both = Texts.stacked([x, y])
    return Texts(both.codes[np.argsort(np.r_[: len(x.codes), : len(y.codes)], kind="stable")], both.strings)


def settle(drafts: Sequence[Draft]) -> None:
    """Decide the guesses that depend on what else the table has."""
    _settle_degrees(drafts)
    _settle_name(drafts)
    if of_kind(drafts, "given_name", "family_name", "full_name"):
        _settle_birth(drafts)
    _settle_address(drafts)


def _settle_degrees(drafts: Sequence[Draft]) -> None:
    """Take columns of degrees for the latitude and longitude if those are missing, and else for amounts."""
    degrees = sorted(of_kind(drafts, "degrees"), key=lambda draft: draft.profile.between(-90, 90) < 1)
    wanting = [kind for kind in ("latitude", "longitude") if not of_kind(drafts, kind)]
    for at, draft in enumerate(degrees):
        draft.take_for(wanting[at] if at < len(wanting) <= len(degrees) else "amount")  # type: ignore[arg-type]


def _settle_name(drafts: Sequence[Draft]) -> None:
    """Settle the columns of a person's name. Given and family names come together, so one vouches for the other."""
    for known, wanted, lexicon in (
        ("given_name", "family_name", lexicons.family_names),
        ("family_name", "given_name", lexicons.given_names),
    ):
        found = of_kind(drafts, known)
        if not found or of_kind(drafts, wanted):
            continue
        spare = [*of_kind(drafts, "text", "category"), *(found if len(found) > 1 else ())]
        words = [each for each in spare if each.profile.words < 2 and each.profile.share(r"\D+") > MOST]

        def merit(draft: Draft, names: frozenset[str] = lexicon()) -> float:
            named = 0.3 * ("name" in draft.hints)
            return (
                (draft.profile.share(names.__contains__) + named) * draft.profile.uniqueness**0.5 * draft.profile.fill
            )

        best = max(words, key=merit, default=None)
        if best and merit(best) > 0.02:
            best.take_for(wanted)  # type: ignore[arg-type]
        elif not found[0].hints & {known, "name"}:  # alone, a column of such words may as well name towns or brands
            found[0].take_for("text")
    if of_kind(drafts, "birth_date", "birth_year", "sex") and not of_kind(drafts, *NAME_PARTS):  # names not in lexicons
        short = [each for each in of_kind(drafts, "text") if 1.5 < each.profile.words < 4.5]
        for draft in sorted(short, key=naming_power, reverse=True)[:1]:
            draft.take_for("full_name")
    named = of_kind(drafts, *NAME_PARTS, *NAMES_OF_THINGS)
    if named and all("someone_else" in each.hints for each in named):  # as for pets: their names repeat, owners' do not
        for draft in [each for each in of_kind(drafts, "category") if "name" in each.hints][:1]:
            draft.take_for("text")
    for kind in ("given_name", "family_name"):
        for draft in sorted(of_kind(drafts, kind), key=lambda each: -_name_part_score(each))[1:]:
            second = kind == "given_name" and not of_kind(drafts, "middle_name") and "someone_else" not in draft.hints
            draft.take_for("middle_name" if second else "category")
    initials = [
        draft
        for draft in of_kind(drafts, "initial")
        if draft.profile.distinct >= min(FEW_LETTERS, draft.profile.count / 10)
    ]
    for draft in initials[:1] if of_kind(drafts, "given_name", "family_name") else ():
        draft.take_for("middle_name" if of_kind(drafts, "given_name") else "given_name")


def _name_part_score(draft: Draft) -> float:
    """Score a column against others that were guessed to be the same part of the name."""
    named = draft.guess in draft.hints and "someone_else" not in draft.hints
    return 4 * bool(draft.setting.type) + 2 * named + draft.profile.fill * (1 + draft.profile.uniqueness) / 2


def _settle_birth(drafts: Sequence[Draft]) -> None:
    """Find the date of birth in a table of people: dates or years that span decades, with any month and day."""
    named = np.any([draft.profile.texts.filled for draft in of_kind(drafts, *NAME_PARTS)], axis=0)
    drafts = [draft for draft in drafts if named[draft.profile.texts.filled].mean() > MANY]
    for draft in of_kind(drafts, "date") if not of_kind(drafts, *BIRTH_PARTS) else ():
        years = _years(draft.profile)
        if len(years) and np.ptp(np.quantile(years, [0.05, 0.95])) >= BIRTH_SPREAD:
            draft.take_for("birth_date")
            return
    if of_kind(drafts, "birth_date"):
        return
    for draft in of_kind(drafts, "year") if not of_kind(drafts, "birth_year") else ():
        if len(years := draft.profile.numbers) and np.ptp(np.quantile(years, [0.05, 0.95])) >= BIRTH_SPREAD:
            draft.take_for("birth_year")
            break
    numbers = of_kind(drafts, "number", "category") if of_kind(drafts, "birth_year") else []
    months = [each for each in numbers if _holds_months(each.profile)]
    days = [each for each in numbers if each not in months and each.profile.between(1, 31) > 0.95]
    if months and days:
        months[0].take_for("birth_month")
        days[0].take_for("birth_day")


def _holds_months(column: Profile) -> bool:
    return column.between(1, 12) > 0.95 or column.share(lambda value: value.strip(".") in lexicons.months()) > MOST


def _settle_address(drafts: Sequence[Draft]) -> None:
    """Find the postcode and house number beside a street. If it has no numbers, a column of small ones holds them."""
    streets = of_kind(drafts, "address")
    if not streets:
        return
    numbers = of_kind(drafts, "number", "code", "category")
    if not of_kind(drafts, "postcode"):
        for draft in [each for each in numbers if each.profile.share(r"\d{4,6}(-\d{4}|\.0)?") > MOST][:1]:
            draft.take_for("postcode")
    if not of_kind(drafts, "house_number") and max(each.profile.share(r".*\d.*") for each in streets) < MANY:
        small = [each for each in of_kind(numbers, "number", "code") if each.profile.share(r"\d{1,4} ?[a-z]?") > MANY]
        for draft in sorted(small, key=lambda each: -each.profile.fill * each.profile.distinct)[:1]:
            draft.take_for("house_number")
