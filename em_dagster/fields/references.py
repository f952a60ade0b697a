"""Bibliographic references: their titles, authors and pages."""

from __future__ import annotations

import re

from em_dagster.fields.text import Exact, Text
from em_dagster.fields.values import Texts

PAGE_RANGE = re.compile(r"(?:(?:pp?|pages?|s)\.? ?)?\(?[a-z]?\d+ ?-+ ?[a-z]?\d+\)?[.,]*")
AUTHOR_WORD = re.compile(r"[^\W\d_]{2,}")


class Title(Text):
    """The title of a work. Two works by one team often differ in a word or two, so matches may seldom conflict."""

    max_conflict_rate = 0.03


class Authors(Text):
    """A list of authors, compared without initials, which lists write in every way."""

    def normal(self) -> Texts:
        def names(text: str) -> str:
            return " ".join(word for word in AUTHOR_WORD.findall(text) if word not in ("and", "et", "al", "others"))

        return self.cells.part().word_by_word(names)


class Pages(Exact):
    """A page range, compared by its first page."""

    changes, max_conflict_rate = 0.05, 0.1
    usual_frequency = 0.005

    def normal(self) -> Texts:
        return self.cells.part().replaced(r"^\D*0*(\d*).*", r"\1")
