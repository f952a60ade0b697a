"""One spelling for each value, so that case, accents, and the format of a date or number are no evidence."""

from __future__ import annotations

import html
import re
import unicodedata
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii

from em_dagster.core.arrays import places_among_equals
from em_dagster.core.strings import (
    arrow,
    categorical,
    changed_where,
    dictionary_encoded,
    encoded,
    found_in,
    matching,
    objects,
)
from em_dagster.reading.entities import codes_and_texts

MAX_CHARACTERS = 2000  # characters of a cell that are compared; what tells records apart comes early
NULLS = {
    "",
    "-",
    "--",
    "?",
    "null",
    "nan",
    "n/a",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "\\n",
}  # not NA or None, which are also names
HAN = re.compile(r"([\u3400-\u9fff])")
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = r"(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"  # noqa: E501
MIDNIGHT = r"(?:[ t]0?0:00(?::00(?:\.0+)?)?(?:z|\+00:00)?| 12:00(?::00)? am)?"
YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){MIDNIGHT}")
YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){MIDNIGHT}")
DAY_MONTH = re.compile(rf"(\d\d?)(?:st|nd|rd|th|\.)?[- ]{MONTH},?[- ](\d{{4}}|\d\d)")
MONTH_DAY = re.compile(rf"{MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})")
PLAIN = r"^[!-#%'-~]+( [!-#%'-~]+)*$"  # singly spaced ASCII with no entity or dollar, which only needs lowering
NUMERIC = rf"^([^a-z]|[etz]|am|st|nd|rd|th|({'|'.join(MONTHS)})[a-z]*)+$"  # all that a date or number may hold
# A spreadsheet counts days from this one, and writes the count when a cell has lost its format.
DAY_ZERO, SERIAL = date(1899, 12, 30), r"^([1-6]?\d{1,4})?$"
DATE_HEADER = re.compile(r"(?i)(?<![a-z])(birth_?)?(dat(e|um)|born|dob|birthday|fecha)(?![a-z])")
BIRTH = r"birth\w*|born|dob|geb\w*|naiss\w*|nacim\w*|nascita|nascimento|urodzenia|fodelse\w*"  # in a header
YEARS_AHEAD = 15  # a two-digit year up to this far ahead is in this century, unless it is a year of birth
CURRENCY = re.compile(r"^[$€£¥] ?(?=[-\d])|(?<=\d) ?[$€£¥]$")
POINT_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d+)?")
COMMA_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?")
EXPONENT = re.compile(r"-?\d\.\d+e[+-]\d\d?")
PHONE = re.compile(r"\+?[\d(][\d ()/.\-]{5,}\d")
PHONE_DIGITS = 7  # fewer digits than this are a range or a score


def folded(text: str) -> str:
    """Return the text in lower-case ASCII. Han characters are kept, because too many of them sound alike."""
    text = html.unescape(text[:MAX_CHARACTERS])
    if not text.isascii():
        parts = HAN.split(unicodedata.normalize("NFKC", text))
        text = " ".join(part if at % 2 else anyascii(part) for at, part in enumerate(parts))
    return " ".join(text.lower().split())


def folded_strings(values: pa.Array) -> pa.Array:
    """Apply `folded` to many values, and drop currency signs. A placeholder such as n/a becomes empty."""
    odd = ~matching(values, PLAIN) | (np.asarray(pc.binary_length(values)) > MAX_CHARACTERS)
    found = changed_where(values, odd, lambda value: folded(CURRENCY.sub("", value)), pc.ascii_lower(values))
    return changed_where(found, found_in(found, list(NULLS)) >= 0, lambda _: "")


def normal_cells(attributes: pd.DataFrame) -> pd.DataFrame:
    """Return the cells in normal form: entity, column and text. An ambiguous date gives a row for each reading."""
    (column, names), (code, values) = codes_and_texts(attributes["column"]), encoded(attributes["value"])
    texts, first, second = _read(column, objects(names), code, folded_strings(values))
    merged, texts = dictionary_encoded(texts)
    twice, once = np.flatnonzero(second >= 0), np.arange(len(first))
    rows, text = np.insert(once, twice + 1, twice), merged[np.insert(first, twice + 1, second[twice])]
    entity, kept = attributes["entity"].to_numpy()[rows], (np.asarray(pc.binary_length(texts)) > 0)[text]
    if places_in_lists(entity, column[rows]).any():
        kept &= ~pd.DataFrame({"entity": entity, "column": column[rows], "text": text}).duplicated().to_numpy()
    text, used = pd.factorize(text[kept])
    cells = {"entity": entity[kept], "column": attributes["column"].array.take(rows[kept])}
    return pd.DataFrame(cells | {"text": categorical(text, texts.take(used))}, copy=False)


def places_in_lists(entity: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return each cell's index among its entity's cells in the same column."""
    return places_among_equals(entity.astype(np.int64) << 32 | column)


def _read(
    column: np.ndarray, names: np.ndarray, code: np.ndarray, texts: pa.Array
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the texts followed by their dates and numbers in normal form, and each cell's one or two codes in them."""
    numeric = matching(texts, r"\d\D|\D\d") & matching(texts, NUMERIC)
    dated = np.array([bool(DATE_HEADER.search(name)) for name in names], bool)
    rows, codes = np.flatnonzero(numeric[code] | dated[column]), np.full((2, len(code)), -1, np.int32)
    rows, found, codes[0] = rows[np.argsort(column[rows], kind="stable")], [texts], code
    for own in np.split(rows, np.flatnonzero(np.diff(column[rows])) + 1) if len(rows) else ():
        (at, used), name = pd.factorize(code[own]), names[column[own[0]]]
        read = np.full((2, len(used)), "", object)
        read[0] = objects(texts.take(used))
        read[:, numeric[used]] = _readings(name, read[0, numeric[used]].tolist())
        if dated[column[own[0]]]:
            read[0] = _with_days_counted(read[0])
        before, ambiguous = sum(map(len, found)), read[1] != ""
        codes[:, own] = before + at, np.where(ambiguous[at], before + len(used) + at, -1)
        found.append(arrow(read.ravel()))
    return pa.concat_arrays(found), codes[0], codes[1]


def _readings(column: str, values: list[str]) -> np.ndarray:
    """Return two rows: each date's or number's normal form and, for an ambiguous date, its other reading.

    The values of one column are read together: 13/02/2001 tells what 01/02/2001 means, and 2,50 what 1.234 does.
    """
    dates = [day for text in values if (day := YEAR_LAST.fullmatch(text))]
    day_first = not any(int(day[2]) > 12 for day in dates)
    month_first = not any(int(day[1]) > 12 for day in dates)
    birth = bool(re.search(BIRTH, column, re.IGNORECASE))
    decimal_comma = sum(bool(COMMA_NUMBER.fullmatch(text)) - bool(POINT_NUMBER.fullmatch(text)) for text in values) > 0
    found = [_dates(text, day_first, month_first, birth) or [plain_number(text, decimal_comma)] for text in values]
    return np.array([[each[0] for each in found], [each[1] if len(each) > 1 else "" for each in found]], object)


def _with_days_counted(values: np.ndarray) -> np.ndarray:
    """Return a column of dates as YYYYMMDD if it holds a spreadsheet's counts of days, and else as it is."""
    lengths = np.asarray(pc.binary_length(texts := arrow(values)))
    # Most must have five digits, or one mistyped year would make all years dates.
    if 2 * (lengths == 5).sum() < (lengths > 0).sum() or not matching(texts, SERIAL).all():
        return values
    return np.array([day and f"{DAY_ZERO + timedelta(int(day)):%Y%m%d}" for day in values], object)


def _dates(text: str, day_first: bool, month_first: bool, birth: bool) -> list[str]:
    """Return each way to read the text as a date, as YYYYMMDD."""
    days: list[tuple[str, int, int]] = []
    if found := YEAR_FIRST.fullmatch(text):
        days = [(found[1], int(found[2]), int(found[3]))]
    elif found := YEAR_LAST.fullmatch(text):
        days += [(found[3], int(found[2]), int(found[1]))] if day_first or not month_first else []
        days += [(found[3], int(found[1]), int(found[2]))] if month_first or not day_first else []
    elif found := DAY_MONTH.fullmatch(text):
        days = [(found[3], MONTHS.index(found[2][:3]) + 1, int(found[1]))]
    elif found := MONTH_DAY.fullmatch(text):
        days = [(found[3], MONTHS.index(found[1][:3]) + 1, int(found[2]))]
    return sorted(
        {f"{full_year(year, birth)}{month:02}{day:02}" for year, month, day in days if month <= 12 and day <= 31}
    )


def full_year(year: str, birth: bool) -> str:
    """Expand a two-digit year to four digits. A year of `birth` is never in the future."""
    if len(year) != 2:
        return year
    latest = date.today().year + (0 if birth else YEARS_AHEAD)
    return str(latest - (latest - int(year)) % 100)


def plain_number(text: str, commas: bool) -> str:
    """Return a number or phone number without its formatting, and other text as it is. `commas` are decimal commas."""
    if EXPONENT.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    if (COMMA_NUMBER if commas else POINT_NUMBER).fullmatch(text):
        whole, _, fraction = text.partition("," if commas else ".")
        return f"{re.sub(r'[^-0-9]', '', whole)}.{fraction.rstrip('0')}".rstrip(".")
    if PHONE.fullmatch(text) and len(digits := re.sub(r"\D", "", text)) >= PHONE_DIGITS:
        return digits
    return text
