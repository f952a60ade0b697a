"""Addresses, as one string or in parts. The flat and the house number tell neighbours apart."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import ClassVar

import numpy as np

from em_dagster.core.hashing import mixed
from em_dagster.fields.base import DIFFERENT, Compared, FieldType, Level, first_true
from em_dagster.fields.shapes import split_by_shape
from em_dagster.fields.text import SMALL_WORDS
from em_dagster.fields.values import Texts
from em_dagster.fields.words import Words

STREET_WORD = re.compile(
    r"\b(street|st|road|rd|avenue|ave?|lane|ln|drive|dr|close|way|court|ct|place|pl|boulevard|blvd|terrace|crescent|"
    r"circuit|square|sq|gardens|grove|highway|hwy|parkway|pkwy|box|rue|chemin|allee|impasse|quai|calle|avenida|plaza|"
    r"paseo|carrer|via|viale|piazza|corso|rua|travessa|ul|ulica|aleja)\b(?!-\d)|"
    r"(strasse|str|weg|platz|gasse|allee|straat|laan|plein|gracht|gatan|vagen|vej|gade|veien|katu|tie)\b"
)
# The British, Canadian, Dutch, Polish and Portuguese forms. Plain digits may as well be a house number.
LETTERED_POSTCODE = (
    r"[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d|\d{4} ?(?!st|nd|rd|th)[a-z]{2}|\d\d-\d{3}|\d{4}-\d{3}"
)
POSTCODE = re.compile(rf"(?<=[ ,])(?:{LETTERED_POSTCODE}|(?<!box )\d{{5,6}}(?:-\d{{4}})?)\b")
UNITS = "flat flt apartment apt appt unit suite ste room rm whg wohnung top bus piso".split()
UNIT = re.compile(rf"(?:\b(?:{'|'.join(UNITS)})\b\.? ?(?:no\.? ?)?#?|# ?)([a-z]?\d[\w-]*|[a-z]\b)")
# Before the street, 3/19 is flat 3 at number 19. After it, as in central Europe, it is the other way round.
SLASH_BEFORE, SLASH_AFTER = (
    re.compile(r"^(\d+[a-z]?) ?/ ?(\d+)"),
    re.compile(r"(?<=(?:[^\W\d]|\.) )(\d+[a-z]?) ?/ ?(\d+)\b"),
)
LETTER = re.compile(r"\b(\d+)(?:([a-z])| ([a-dfghj]))\b(?!')")  # but N, E, S and W are directions
STREET_ENDING = re.compile(r"(?<=[a-z]{3})(strasse|str|street|straat)\b")
HOUSE_NAME = r"(^| )(cottage|house|farm|lodge|barn|hall|manor|villa|bungalow|haus|hof|maison|casa) "
PIECE = re.compile(r"[^\W_]+")
SHORT_FORMS = {"street": "st", "strasse": "st", "str": "st", "saint": "st", "road": "rd", "avenue": "ave"}
SHORT_FORMS |= {
    "lane": "ln",
    "court": "ct",
    "fort": "ft",
    "mount": "mt",
    "north": "n",
    "south": "s",
    "east": "e",
    "west": "w",
}
KEYWORDS = frozenset([*UNITS, *SHORT_FORMS, *SMALL_WORDS, "box"])
SAME_STREET, LIKE_STREET = 0.8, 0.45  # the share of the shorter address's words that the other has, by idf


def _parse_address(line: str) -> tuple[str, str, str, str]:
    """Split an address into its flat, its house numbers, its postcode and its other words."""
    postcodes = POSTCODE.findall(line)
    line = line.replace(postcodes[-1], " ") if postcodes else line
    line = SLASH_AFTER.sub(r"\1 flat \2", SLASH_BEFORE.sub(r"flat \1 \2", line)) if "/" in line else line
    units = UNIT.findall(line)
    line = UNIT.sub(" ", line) if units else line
    units += [glued or spaced for _, glued, spaced in LETTER.findall(line)]
    pieces = PIECE.findall(STREET_ENDING.sub(r" \1", LETTER.sub(r"\1", line.replace("'", ""))))
    numbers = [piece.lstrip("0") for piece in pieces if piece.isdigit()]
    words = [SHORT_FORMS.get(piece, piece) for piece in pieces if not piece.isdigit() and piece not in SMALL_WORDS]
    return "".join(units[:1]), " ".join(numbers[:3]), "".join(postcodes[-1:]), " ".join(words)


def _matters(piece: str) -> bool:
    """Whether `_parse_address` looks at what this run of letters or digits is, and not just at where it stands."""
    if piece.isdigit():
        return piece[0] == "0"
    return len(piece) <= 2 or piece in KEYWORDS or piece.endswith(("str", "strasse", "street", "straat", "box"))


class Address(FieldType):
    """A postal address, compared by its flat, house number, street, town and postcode."""

    of_a_place = True
    levels: ClassVar[tuple[Level, ...]] = (
        Level("the same", "agrees", 0.74, 0.1, True, 0.995),
        Level("the same but for the postcode", "agrees", 0.03, 0.3, True, 0.8),
        Level("the same number, in a similar street", "agrees", 0.06, 1, True, 0.8),
        Level("the same building, where only one names a flat", "near", 0.03, 1, True, 0.3),
        Level("the same street, with no number to compare", "near", 0.06, 1, True, 0.15),
        Level("the same number and postcode, in another street", "near", 0.02, 1, True, 0.5),
        Level("another flat in the same building", "conflicts", 0.002, 1, True, 0.005),
        Level("another number in the same street", "conflicts", 0.008, 1, True, 0.005),
        Level("the same postcode", "near", 0.02, 1, True, 0.02),
        Level("a similar place", "near", 0.03, 1, True, 0.02),
        DIFFERENT,
    )
    lookalikes_share, usual_frequency = 0.001, 0.01

    def read(self) -> None:
        part = self.cells.part
        line = Texts.joined([part("house_number", " ").replaced(r"\.0$"), part("street", ", ")], " ")
        self._unit, self._numbers, postcode, self._streets = split_by_shape(line, _parse_address, 4, _matters)
        self._postcode = part("postcode").replaced(r" \| .*|\.0$|(-\d{4})$").or_else(postcode).replaced(r"^0+|\W")
        self._towns = split_by_shape(part("town", " "), lambda text: _parse_address(text)[3:], 1, _matters)[0]

    def prepare(self) -> None:
        numbers, streets = self._numbers, self._streets
        self._unit = self.cells.part("flat", " ").mapped(_flat).or_else(self._unit).replaced(r"^0+|\W")
        self._each_number = Texts.stacked([*numbers.split(lambda text: (*text.split(), "", "", "")[:3], 3), self._unit])
        self._has_street = streets.filled
        self._is_named = streets.has(HOUSE_NAME) & ~numbers.filled
        self._words = Words(self, [streets, self._towns], extras=[self._postcode, numbers])

    def filled(self) -> np.ndarray:
        return self._words.filled | self._postcode.filled

    def keys(self) -> list[np.ndarray]:
        house = mixed(self._numbers.key(), self._streets.replaced(" .*").key())  # 0 if both are
        return [house, self._postcode.key(), self._towns.key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        overlap, (postcode_idf, number_idf) = self._words.overlap(a, b), self._words.extra_idf
        found = overlap.found.max(axis=0)
        streets = self._has_street[a] & self._has_street[b]
        same_postcode, other_postcode = _agreement(self._postcode, a, b)
        same_unit, other_unit = _agreement(self._unit, a, b)
        x, y = (self._each_number.codes.reshape(4, -1).take(at, 1) for at in (a, b))
        equal = (x[:, None] == y[None]) & (x[:, None] >= 0)
        a_only = (~equal.any(axis=1) & (x >= 0)).any(axis=0)
        b_only = (~equal.any(axis=0) & (y >= 0)).any(axis=0)
        numbered = self._numbers.filled[a] & self._numbers.filled[b]
        house = equal[:3, :3].any(axis=(0, 1))
        # One may name a block of flats where the other gives its number in the street.
        same = (house | same_unit | ~(a_only | b_only)) & ~other_unit & ~(a_only & b_only) & equal.any(axis=(0, 1))
        same |= self._is_named[a] & self._is_named[b] & (overlap.unmatched == 0).all(axis=0) & ~(a_only | b_only)
        one_flat = same & house & (self._unit.filled[a] != self._unit.filled[b]) & (a_only | b_only)
        replaced = (overlap.unmatched_words > 0).all(axis=0) & ~same_postcode  # such as the town
        street, similar = streets & (found >= SAME_STREET) & ~replaced, found >= LIKE_STREET
        near = street | (similar & same_postcode)
        # Where neither record has more than a town or a postcode, those are the whole address.
        bare = ~(self._has_street[a] | self._has_street[b] | self._numbers.filled[a] | self._numbers.filled[b])
        same_place = bare & ~other_postcode & ~other_unit & (same_postcode | ((found >= SAME_STREET) & ~replaced))
        conditions = [
            (same & ~one_flat & street & ~other_postcode) | same_place,
            same & ~one_flat & street,
            same & ~one_flat & streets & similar & ~other_postcode,
            one_flat & near,
            near & ~numbered & ~other_unit & streets,
            same & same_postcode,
            near & (house | other_unit) & (house | ~numbered),
            near & numbered & ~house,
            same_postcode,
            similar,
        ]
        # A postcode and a street say much the same, so only the rarer counts in full.
        postcode = np.where(same_postcode, postcode_idf[self._postcode.codes[a]], 0)
        place = np.maximum(postcode, overlap.idf) + 0.2 * np.minimum(postcode, overlap.idf)
        number = np.minimum(*(number_idf[self._numbers.codes[at]] for at in (a, b)))
        return first_true(conditions), place + np.where(house, 0.7 * number, 0) + same_place * np.log(self.levels[0].u)


class Premises(Address):
    """The address of a firm or a place of business. It may have moved, or be another branch, and it has neighbours."""

    levels = tuple(replace(level, likely=0.0) for level in Address.levels)
    changes, max_conflict_rate, lookalikes_share = 0.1, 0.2, 1.0


def _flat(text: str) -> str:
    found = UNIT.search(text)
    return found[1] if found else text


def _agreement(texts: Texts, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks over the pairs: both records have the same value, and both have values that differ."""
    x, y = texts.codes[a], texts.codes[b]
    both, equal = (x >= 0) & (y >= 0), x == y
    return both & equal, both & ~equal
