"""What the report and the review app share: template parts, styles, keys, and how numbers are written."""

from __future__ import annotations

import re
from importlib.resources import files

from markupsafe import Markup

PACKAGE = "em_dagster.reporting"  # whose folder templates has parts.html
STYLE, KEYS = "style.css", "keys.js"


def static(name: str) -> str:
    return (files(PACKAGE) / "static" / name).read_text("utf-8")


def percent(share: float | None, decimals: int = 0) -> str:
    """Write a share as a percentage. One that is only nearly 0 or 1 is not rounded to it."""
    if share is None:
        return "unknown"
    least = 10.0 ** -(2 + decimals)
    if 0 < share < least or 1 - least < share < 1:
        return f"<{least:.{decimals}%}" if share < least else f">{1 - least:.{decimals}%}"
    return f"{share:.{decimals}%}"


def breakable(text: str) -> Markup:
    """Let a line break between the parts of an address, so that it need not break inside a word."""
    return Markup("<wbr>").join(re.split(r"(?<=\w)(?=[@/_#]|\.[^\W\d])", text))


FILTERS = {"breakable": breakable, "percent": percent, "grouped": "{:,}".format}
