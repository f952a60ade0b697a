"""A first guess at a column's type, from its values and then its header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np

from em_dagster.config.matching import ColumnType
from em_dagster.fields import lexicons
from em_dagster.fields.addresses import LETTERED_POSTCODE, STREET_WORD, UNIT
from em_dagster.fields.coordinates import POINT
from em_dagster.fields.dates import has_time, read_date
from em_dagster.fields.organisations import has_legal_form
from em_dagster.fields.people import SEXES, SUFFIXES, name_words
from em_dagster.fields.products import colours_in, sizes_in
from em_dagster.fields.profiles import MANY, MOST, SOME, Profile
from em_dagster.fields.references import PAGE_RANGE

# A guess that is no ColumnType is settled once the whole table is known: a number may be a day, a house number or
# a category.
Guess = ColumnType | Literal["counter", "code", "number", "degrees", "timestamp", "initial", "constant"]
FEW_VALUES = 30  # distinct values up to which a column of words is a category
EMAIL = r".*\S@\S+\.\w+.*"
URL = r"(https?://|www\.)\S+|[\w.-]+\.(com|org|net|edu|gov|io|[a-z]{2}|example)(/\S*)?"
DOI = r"(https?://(dx\.)?doi\.org/|doi: ?)?10\.\d{4,}/\S+"
ISBN = r"97[89]-?(\d-?){10}"
PHONE = r"\+?[\d(][\d ()/.\-]{4,}\d( ?(x|ext\.?) ?\d+)?"
WRITTEN_AS_PHONE = r"(\+|\(|0)[\d ()/.\-]{8,}|(1[-. ])?\d{3}[-. ]\d{3}[-. ]\d{4}"
TAX_NUMBER = r"[a-z]{2} ?\d[\d .-]{7,}[a-z]?\d*|\d{3}-\d\d-\d{4}|[a-z]{2}\d\d ?[a-z\d ]{11,}"
CODE = r"(?=.*\d)[a-z\d]+([-_/.:][a-z\d]+)*|[a-z]{0,3}[\d -]{6,}[a-z]?"
LIST_OF_NAMES = re.compile(r" and |;| \| |,.*,|\b[a-z]\. ?[a-z]{2,}.*,")


def guess(column: Profile) -> Guess:
    """Return the type that a column's own values and header suggest."""
    for recognise in (_by_pattern, _date, _number, _name, _by_content):
        if found := recognise(column):
            return found
    if column.share(CODE) > MOST:
        return "code"
    few = column.distinct <= FEW_VALUES and column.uniqueness < 0.5
    return "category" if few or (column.words < 1.3 and column.uniqueness < 0.2) else "text"


def _has(column: Profile, hint: str, test: str | Callable[[str], object], alone: float = MOST) -> bool:
    """Whether enough values pass the test: a share of `alone`, or a smaller one under a header with the hint."""
    return column.share(test) >= (min(SOME, alone) if hint in column.hints else alone)


def _by_pattern(column: Profile) -> Guess | None:
    hints, unique = column.hints, column.uniqueness > 0.3
    if column.share(EMAIL) > MANY:
        return "email"
    if column.share(DOI) > MANY:
        return "identifier"
    if column.share(URL) > MOST:
        return "url"
    if column.share(POINT.fullmatch) > MOST:
        return "coordinates"
    if column.share(lambda value: value.strip(".") in SEXES) > MOST and ("sex" in hints or 1 < column.distinct < 9):
        return "sex"
    if "sex" in hints and column.distinct < 9:
        return "sex"
    if _has(column, "name_suffix", lambda value: value.strip(".") in SUFFIXES):
        return "name_suffix"
    if "label" in hints and column.distinct < 2 * FEW_VALUES:
        return "category"
    if "postcode" in hints or column.share(LETTERED_POSTCODE) > MOST:
        return "postcode"
    if "phone" in hints and column.share(PHONE) > MANY:
        return "phone"
    if "identifier" in hints and unique and column.share(r"\D*(\d\D*){4,}") > MANY and not column.share(r"\d+\.\d\d?"):
        return "identifier"
    if unique and column.share(_has_check_digit) > MOST:
        return "identifier"
    if "house_number" in hints:
        return "house_number"
    if "flat" in hints or column.share(UNIT.fullmatch) > MOST:
        return "flat"
    if _has(column, "pages", PAGE_RANGE.fullmatch, MANY) and column.share(r"\d{3}-\d{4}|\d{4}-\d\d") < MANY:
        return "pages"
    return None


def _has_check_digit(value: str) -> bool:
    if not re.fullmatch(r"[a-z\d -]{10,34}", value) or sum(map(str.isdigit, value)) < 8:
        return False
    from stdnum import ean, iban, isbn

    return bool(ean.is_valid(value) or isbn.is_valid(value) or (value[0].isalpha() and iban.is_valid(value)))


def _date(column: Profile) -> Guess | None:
    named = bool(column.hints & {"date", "birth"})
    if column.share(lambda value: _plausible(read_date(value))) > (SOME if named else MANY) or is_serial(column):
        if "birth" in column.hints:
            return "birth_date"
        return "timestamp" if column.share(has_time) > MANY else "date"
    return None


def _plausible(day: str) -> bool:
    return bool(day) and "01" <= day[4:6] <= "12" and "01" <= day[6:8] <= "31"


def is_serial(column: Profile) -> bool:
    """Whether a column holds a spreadsheet's day counts, as date cells do once they have lost their format."""
    named = bool(column.hints & {"date", "birth"})
    return named and column.share(r"[1-6]?\d{1,4}") > MOST and column.share(r"\d{5}") >= 0.5


def _number(column: Profile) -> Guess | None:
    hints = column.hints
    if column.share(WRITTEN_AS_PHONE) > MANY and column.share(r"0\.\d+") < SOME:
        return "phone"
    if column.share(TAX_NUMBER) > MOST:
        return "identifier"
    if column.share(r"\d{1,9}") == 1 and column.uniqueness == 1 and column.count > 2 and "amount" not in hints:
        numbers = np.asarray(column.texts.strings.cast("int64"))
        if numbers.min() <= 2 and numbers.max() - numbers.min() < 1.1 * column.count:
            return "counter"
    if "year" in hints and column.share(r"\D*(\d\d|\d{4})\D*") > MANY:
        return "birth_year" if "birth" in hints else "year"
    if column.share(r"\(?(1[6-9]|20)\d\d(\.0)?[a-z]?[).,;]*") > MANY and "amount" not in hints:
        return "birth_year" if "birth" in hints else "year"
    if len(column.numbers) < MOST * len(column.sample):
        return None
    if hints & {"latitude", "longitude"} and column.between(-180, 180) > MOST:
        return "latitude" if "latitude" in hints else "longitude"
    if "amount" in hints:
        return "amount"
    if column.share(r"-?\d{1,3}[.,]\d{4,}") > SOME and column.between(-180, 180) > MOST:
        return "degrees"
    if "pack" in hints:
        return "pack"
    if column.share(r".*[a-z].*") > MANY and column.share(sizes_in) > MANY:
        return "size"
    if column.share(r"\D{0,4}\d[\d,.' ]*[.,]\d{1,3}\D{0,4}") > SOME and column.distinct > min(100, column.count / 10):
        return "amount"
    return "number" if column.share(r"-?\d{1,5}([.,]\d+)?") > MANY else None


def _name(column: Profile) -> Guess | None:
    hints, given, family = column.hints, lexicons.given_names(), lexicons.family_names()
    if column.share(r"[^\d]*") < MOST or hints & {"town", "address", "organisation", "product", "colour"}:
        return None
    if column.share(r"[a-z]\.?") > MOST:
        return "middle_name" if "middle_name" in hints else "initial"
    names = [name_words(value)[0] or [""] for value in column.sample]
    firsts, lasts = np.mean([words[0] in given for words in names]), np.mean([words[-1] in family for words in names])
    if column.words < 1.6:
        if named := next((each for each in ("middle_name", "given_name", "family_name") if each in hints), None):
            return named
        varied = column.distinct > min(FEW_VALUES, column.count / 2)
        if varied and max(firsts, lasts) > SOME + 0.1:
            return "given_name" if firsts > lasts else "family_name"
        return None
    if hints & {"given_name", "family_name"} and column.words < 1.9 and "and" not in column.header.split():
        return "given_name" if "given_name" in hints else "family_name"
    if "authors" in hints or (
        column.words > 3 and column.share(LIST_OF_NAMES.search) > SOME and _known_name_share(names) > SOME
    ):
        return "authors"
    personal = np.mean([2 <= len(words) <= 4 and not given.isdisjoint(words) for words in names])
    needed = SOME if "full_name" in hints else 0.5 if "name" in hints else 0.6
    # In a list of firms or places that are named after people, the same few words end the names.
    endings = Counter(words[-1] for words in names if len(words) > 2 and words[-1] not in family).most_common(4)
    alike = column.share(has_legal_form) >= 0.15 or sum(count - 1 for _, count in endings) > MANY * len(names)
    if personal > needed and _known_name_share(names) > needed - 0.05 and not alike:
        return "full_name"
    return None


def _known_name_share(names: list[list[str]]) -> float:
    """Return the share of the words that are known names or initials."""
    given, family = lexicons.given_names(), lexicons.family_names()
    return float(np.mean([len(word) == 1 or word in given or word in family for words in names for word in words]))


def _by_content(column: Profile) -> Guess | None:
    hints = column.hints
    if column.share(has_legal_form) > SOME and column.words < 7 and not hints & {"address", "town"}:
        return "organisation"
    if "town" in hints and column.share(r"\D*") > MANY:
        return "town"
    in_street = column.share(STREET_WORD.search)
    numbered = column.share(r"\d+\w? .*|.* \d+\w?")
    if ("address" in hints and column.share(r".*[a-z]{3}.*") > SOME) or (
        column.words < 14 and in_street > (0.1 if numbered > 0.95 else SOME if numbered > MANY else MANY)
    ):
        return "address"
    if "colour" in hints or (column.words < 2.5 and column.share(colours_in) > MANY):
        return "colour"
    if column.words < 3 and _has(column, "size", sizes_in, MANY):
        return "size"
    if "pack" in hints:
        return "pack"
    if "model" in hints and column.words < 2.5 and column.share(r".*\d.*") > MANY:
        return "model"
    return "organisation" if "organisation" in hints and column.share(CODE) < MANY else None
