"""One spelling for each value, so that case, accents, and the format of a date or number are no evidence."""

from __future__ import annotations

import html
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
from anyascii import anyascii

MAX_CHARACTERS = 2000  # of a cell that are compared; what tells records apart comes early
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
DIGIT = re.compile(r"\d")
CENTURY_TURN = 40  # a two-digit year from here on is 19xx
CURRENCY = re.compile(r"^[$€£¥] ?(?=[-\d])|(?<=\d) ?[$€£¥]$")
POINT_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d+)?")
COMMA_NUMBER = re.compile(r"-?(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?")
EXPONENT = re.compile(r"-?\d\.\d+e[+-]\d\d?")
PHONE = re.compile(r"\+?[\d(][\d ()/.\-]{5,}\d")
PHONE_DIGITS = 7  # fewer digits than this are a range or a score


def folded(text: str) -> str:
    """Lower-case ASCII. Han characters stay as they are, because too many of them sound alike."""
    text = html.unescape(text[:MAX_CHARACTERS])
    if not text.isascii():
        parts = HAN.split(unicodedata.normalize("NFKC", text))
        text = " ".join(part if at % 2 else anyascii(part) for at, part in enumerate(parts))
    return " ".join(text.lower().split())


def normal_cells(attributes: pd.DataFrame) -> pd.DataFrame:
    """entity, column, value and text. A date that its column leaves ambiguous gives a row for each reading."""
    rows, texts = [np.zeros(0, int)], [np.zeros(0, object)]
    for at in attributes.groupby("column").indices.values():
        code, values = pd.factorize(attributes["value"].to_numpy()[at])
        found = list(readings(list(values)).values())
        for turn in (0, 1):
            text = np.array([each[turn] if len(each) > turn else None for each in found], object)[code]
            rows.append(at[pd.notna(text)])
            texts.append(text[pd.notna(text)])
    order = np.argsort(row := np.concatenate(rows), kind="stable")
    cells = attributes.iloc[row[order]].assign(text=np.concatenate(texts)[order])
    return cells.drop_duplicates(["entity", "column", "text"], ignore_index=True)


def readings(values: list[str]) -> dict[str, list[str]]:
    """The values of one column are read together: 13/02/2001 tells what 01/02/2001 means, and 2,50 what 1.234 does."""
    texts = [folded(CURRENCY.sub("", value)) for value in values]
    numeric = [text for text in texts if DIGIT.search(text)]
    dates = [found for text in numeric if (found := YEAR_LAST.fullmatch(text))]
    day_first = not any(int(found[2]) > 12 for found in dates)
    month_first = not any(int(found[1]) > 12 for found in dates)
    commas = sum(bool(COMMA_NUMBER.fullmatch(text)) - bool(POINT_NUMBER.fullmatch(text)) for text in numeric) > 0
    read = {text: _dates(text, day_first, month_first) or [_number(text, commas)] for text in numeric}
    return {value: [] if text in NULLS else read.get(text) or [text] for value, text in zip(values, texts, strict=True)}


def _dates(text: str, day_first: bool, month_first: bool) -> list[str]:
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
    return sorted({f"{_full_year(year)}{month:02}{day:02}" for year, month, day in days if month <= 12 and day <= 31})


def _full_year(year: str) -> str:
    return year if len(year) == 4 else f"{19 if int(year) >= CENTURY_TURN else 20}{year}"


def _number(text: str, commas: bool) -> str:
    if EXPONENT.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    if (COMMA_NUMBER if commas else POINT_NUMBER).fullmatch(text):
        whole, _, fraction = text.partition("," if commas else ".")
        return f"{re.sub(r'[^-0-9]', '', whole)}.{fraction.rstrip('0')}".rstrip(".")
    if PHONE.fullmatch(text) and len(digits := re.sub(r"\D", "", text)) >= PHONE_DIGITS:
        return digits
    return text
