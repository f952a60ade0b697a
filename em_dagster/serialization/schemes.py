"""The seven schemes of Yin et al. (section 2.3 and Table 1), each from a record to its text."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from typing import TypeAlias

Value: TypeAlias = "str | dict[str, Value] | list[Value] | None"
Record: TypeAlias = dict[str, Value]

NULL = "NULL"
PHONE = r"(?<![\w.+-])(?P<area>\(\d{3}\) ?|\d{3}[-./ ] ?)(?P<exchange>\d{3})[-. ](?P<last>\d{4})(?![\w-])"
IDENTIFIER = r"(?<![\w-])(?=[\w-]{0,40}\d)[\w-]{7,}"  # as in the authors' code: seven characters or more, with a digit
SPANS = re.compile(f"{PHONE}|{IDENTIFIER}")


def fixed(record: Record) -> str:
    """Write scheme S1: [COL] name [VAL] value for each column in the source's order, with NULL for a missing value."""
    return _written(record, "[COL] {} [VAL] {}")


def shuffled(record: Record, seed: int) -> str:
    """Write scheme S2: S1 with the columns shuffled once for each record, so that a pair's records differ in order."""
    draw = random.Random(json.dumps([seed, record], sort_keys=True))
    return fixed(dict(draw.sample(sorted(record.items()), len(record))))


def pairwise(left: Record, right: Record, cut: Callable[[str], str] = str) -> str:
    """Write scheme S3: each column once, with both records' values. It needs a model that reads a pair as one text."""
    form = "[COL] {} [VAL] {}"
    both = {name: [cut(_written(side.get(name), form)) for side in (left, right)] for name in left | right}
    return " ".join(f"[COL] {name} [VAL] {a}, {b}" for name, (a, b) in both.items())


def valid(record: Record) -> str:
    """Write scheme S4: S1 without the missing values."""
    return _written(_without_missing(record) or {}, "[COL] {} [VAL] {}")


def plain(record: Record) -> str:
    """Write scheme S5: S4 without the [COL] and [VAL] markers."""
    return _written(_without_missing(record) or {}, "{} {}")


def span_typed(record: Record) -> str:
    """Write scheme S6: S1 with each identifier, and the last four digits of each phone number, marked."""
    return _written(record, "[COL] {} [VAL] {}", lambda text: SPANS.sub(_marked, text))


def as_json(record: Record) -> str:
    """Write scheme S7: JSON without the missing values."""
    present = _without_missing(record)
    return json.dumps(present, ensure_ascii=False) if present else ""


def _written(value: Value, form: str, leaf: Callable[[str], str] = str) -> str:
    """Write each name and value in `form`, at every level of nesting. A list's items are joined by commas."""
    if isinstance(value, dict):
        return " ".join(form.format(name, _written(inner, form, leaf) or NULL) for name, inner in value.items())
    if isinstance(value, list):
        return ", ".join(_written(inner, form, leaf) for inner in value)
    return leaf(value) if value else NULL


def _without_missing(value: Value) -> Value:
    if isinstance(value, dict):
        return {name: kept for name, inner in value.items() if (kept := _without_missing(inner))}
    if isinstance(value, list):
        return [kept for inner in value if (kept := _without_missing(inner))]
    return value


def _marked(span: re.Match[str]) -> str:
    if span["last"]:
        return f"{span['area'].rstrip('-./ ')} {span['exchange']} - [LAST] {span['last']} [/LAST]"
    return f"[ID] {span[0]} [/ID]"
