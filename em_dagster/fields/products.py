"""What tells a product from its variants: model number, size, colour and pack, each in its column or in the title."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from typing import ClassVar

import numpy as np
from rapidfuzz.fuzz import token_set_ratio

from em_dagster.fields.base import DIFFERENT, MISSING, Compared, FieldType, Level, first_true, once_per_distinct
from em_dagster.fields.organisations import REPLACED, Organisation
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.text import Exact, Text, plain_words
from em_dagster.fields.values import Cells, Texts
from em_dagster.fields.words import Words
from em_dagster.text.tokens import tokens

COLOURS = {
    word: names.split()[0]
    for names in (
        "black blk schwarz noir noire negro nero zwart preto",
        "white wht weiss blanc blanche blanco bianco wit branco",
        "grey gray gry grau gris grigio grijs cinza",
        "red rot rouge rojo rosso rood vermelho",
        "blue blau bleu bleue azul blu blauw",
        "green grn grun gruen vert verte verde groen",
        "yellow ylw gelb jaune amarillo giallo geel amarelo",
        "brown brn braun marron marrone bruin",
        "purple lila violet violett morado viola paars",
        "pink pnk rosa roze",
        "silver slv silber argent plata argento zilver",
        "orange naranja arancione oranje",
        *"navy beige gold teal khaki burgundy maroon olive charcoal ivory turquoise cyan magenta".split(),
    )
    for word in names.split()
}
# Each unit as a multiple of the smallest of its dimension.
UNITS = {
    word: (dimension, Decimal(factor))
    for dimension, factors in {
        "ml": {"1": "ml", "10": "cl", "1000": "l ltr litre litres liter liters"},
        "mg": {"1": "mg", "1000": "g gr gram grams", "1000000": "kg"},
        "mm": {"1": "mm", "10": "cm", "1000": "m metre metres meter meters"},
        "mb": {"1": "mb", "1000": "gb", "1000000": "tb"},
        "oz": {"1": "oz", "16": "lb lbs"},
        "in": {"1": "inch inches", "12": "ft feet"},
        "w": {"1": "w watt"},
    }.items()
    for factor, words in factors.items()
    for word in words.split()
}
GARMENTS = {"extra small": "xs", "extra large": "xl", "x-large": "xl", "small": "s", "medium": "m", "large": "l"}
GARMENTS |= {"2xl": "xxl", "3xl": "xxxl"} | {size: size for size in ("xxs", "xs", "s", "m", "l", "xl", "xxl", "xxxl")}
COLOUR = re.compile(rf"\b(?:{'|'.join(COLOURS)})\b")
COLOUR_OR_CODE = re.compile(rf"\b([a-z]+\d\w*(?:-\w+)+)|{COLOUR.pattern}")
QUANTITY = re.compile(rf"(?<![\w.])(\d+(?:[.,]\d+)?)[ -]?({'|'.join(UNITS)})\b")
GARMENT = re.compile(rf"(?<![\w'.-])(?:size )?({'|'.join(GARMENTS)})(?![\w'.-])")
SHOE = re.compile(r"\b(?:(uk|us|eu)|size|gr\.|taille) ?(\d\d?(?:\.5)?)\b")
PACK = re.compile(
    r"\b(?:(?:pack|set|box|case) of (\d+)|(\d+)(?:er)?[ -]?(?:pack|pk|pcs|pieces|count|ct)"
    r"|x ?(\d+)$|(\d+) ?x(?= ?\d+ ?[a-z]))\b"
)
MEASURE = re.compile(r"[\d.]+(x[\d.]*|mp|megapixels?|[kmg]?hz|v|mah|[pik]|fps|dpi|rpm|bit|in|st|nd|rd|th|pk)")
MODEL = re.compile(rf"(?=.*\d)(?=.*[a-z])(?!{MEASURE.pattern}$)[a-z\d]{{2,}}")


def _any_of(*patterns: re.Pattern[str]) -> str:
    """Return an RE2 pattern that finds all that these do, and little more. RE2 has no lookaround, but is far faster."""
    either = "|".join(pattern.pattern for pattern in patterns)
    return re.sub(r"\(\?=.*?\)", "", re.sub(r"\(\?<?!.*?\)", r"\\b", either))


def colours_in(text: str) -> str:
    """Return the colours that a text names, in English, sorted and joined by spaces."""
    return " ".join(sorted({COLOURS[word] for word in COLOUR.findall(text)}))


def sizes_in(text: str) -> str:
    """Return the sizes that a text names, in base units, sorted and joined by spaces."""
    sizes = set()
    for number, unit in QUANTITY.findall(text):
        dimension, factor = UNITS[unit]
        sizes.add(f"{(Decimal(number.replace(',', '.')) * factor).normalize():f}{dimension}")
    sizes |= {"".join(size) for size in SHOE.findall(text)}
    return " ".join(sorted(sizes or {GARMENTS[size] for size in GARMENT.findall(text)}))


def pack_in(text: str) -> str:
    """Return the number of items in the pack that a text names, or ""."""
    found = PACK.search(text)
    return "".join(found.groups("")) if found else ""


def without_variants(text: str) -> str:
    """Return a title without its colours, sizes and pack. A code keeps its colour, as others may be spelled any way."""
    text = COLOUR_OR_CODE.sub(r" \1", PACK.sub(" ", SHOE.sub(" ", text)))
    return (QUANTITY if QUANTITY.search(text) else GARMENT).sub(" ", text)


def models_in(text: str) -> str:
    """Return a text's model numbers, joined by spaces: its codes of letters and digits that are not measures."""
    return _models_among(_without_counts(text))


def _without_counts(text: str) -> str:
    return QUANTITY.sub(" ", PACK.sub(" ", text))


def _models_among(text: str) -> str:
    return " ".join(dict.fromkeys([word for word in tokens(text) if MODEL.fullmatch(word)]))


def plain_titles(titles: Texts) -> Texts:
    """Return the titles' plain words, without their colours, sizes and packs."""
    rest = titles.mapped(without_variants, _any_of(COLOUR, QUANTITY, GARMENT, SHOE, PACK))
    return plain_words(rest.replaced("-", " "))  # nearly every code is distinct, and its pieces are not


def _stated(cells: Cells, find: Callable[[str], str], where: str) -> Texts:
    """Return what `find` extracts from the field's own column, or else from a title that holds a match of `where`.

    An unparsed cell is kept.
    """
    own, titles = cells.part().mapped(lambda text: find(text) or "".join(tokens(text))), cells.part("title")
    return own.or_else(titles.only(titles.has(where)).mapped(find))


class Product(Text):
    """A product's title without its colour, size and pack, which are fields of their own."""

    terse = True

    def normal(self) -> Texts:
        titles = self.cells.part()
        rest = plain_titles(titles)
        return rest.or_else(plain_words(titles.only(~rest.filled)))


class _Variant(Exact):
    """Base class of colour, size and pack. A title may name several, and to name only some of them is no conflict."""

    levels: ClassVar[tuple[Level, ...]] = (
        Level("the same", "agrees", 0.93, 1, True),
        Level("one names more", "near", 0.07, 0.05),
        DIFFERENT,
    )
    changes, max_conflict_rate = 0.004, 0.01
    find: ClassVar[staticmethod[[str], str]]
    where: ClassVar[str]  # an RE2 pattern that a title must hold for `find` to find anything in it

    def normal(self) -> Texts:
        return _stated(self.cells, self.find, self.where)

    def keys(self) -> list[np.ndarray]:
        return []

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        return once_per_distinct(self.texts.codes[a], self.texts.codes[b], self._compared)

    def _compared(self, x: np.ndarray, y: np.ndarray) -> Compared:
        level = first_true([x == y, Spellings(self.texts, x, y).score(token_set_ratio) == 100])
        return level, self._idf[x]


class Colour(_Variant):
    find, where = staticmethod(colours_in), _any_of(COLOUR)


class Size(_Variant):
    find, where = staticmethod(sizes_in), _any_of(QUANTITY, GARMENT, SHOE)

    def _compared(self, x: np.ndarray, y: np.ndarray) -> Compared:
        """Compare sizes. Those of different dimensions, such as a length and a weight, count as missing."""
        level, idf = super()._compared(x, y)
        units = Texts.of(self.texts.values).replaced(r"\b[\d.]+(ml|mg|mm|mb|oz|in|w)\b|\S+", r"\1").mapped(str.strip)
        measured = units.filled[x] & units.filled[y]
        unrelated = measured.copy()
        unrelated[measured] = (
            Spellings(units, units.codes[x[measured]], units.codes[y[measured]]).score(token_set_ratio) < 100
        )
        return np.where(unrelated & (level > 1), MISSING, level), idf


class Pack(_Variant):
    """The number of items in a pack."""

    find, where = staticmethod(pack_in), _any_of(PACK)
    levels = (
        Level("the same", "agrees", 0.99, 1, True),
        Level("only one is a pack", "conflicts", 0.01, 0.3),
        DIFFERENT,
    )
    max_conflict_rate, usual_frequency, unseen = 0.02, 0.5, 5

    def filled(self) -> np.ndarray:
        return np.ones(len(self.texts.codes), bool)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        """Compare pack sizes. A title that names no pack is usually of a single item."""
        x, y = self.texts.codes[a], self.texts.codes[b]
        single = np.append(self.texts.values == "1", False)[np.maximum(x, y)]
        level = np.where((x < 0) | (y < 0), np.where(single | (x == y), MISSING, 1), 2 * (x != y))
        return level, np.append(self._idf, 0)[x]


class Brand(Organisation):
    """A product's maker. Products of two makers are different, whatever they are called."""

    levels = (Level("the same", "agrees", 0.9, 1, True), Level("similar", "near", 0.1, 0.01), DIFFERENT)
    changes, max_conflict_rate, lookalikes_share, usual_frequency = 0.02, 0.05, 1.0, 0.1

    def keys(self) -> list[np.ndarray]:
        return []

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        level, idf = super().compare(a, b)
        return first_true([level <= 1, level < REPLACED]), idf


class Model(FieldType):
    """A product's model numbers, from their own column and from the title."""

    levels = (
        Level("the same", "agrees", 0.7, 1, True),
        Level("the same but for an ending", "near", 0.1, 1, True),
        Level("one names more", "near", 0.15, 1, True),
        Level("some the same and some not", "conflicts", 0.05, 1, True),
        DIFFERENT,
    )
    changes, max_conflict_rate, lookalikes_share, decisive = 0.02, 0.1, 0.02, True
    usual_frequency = 0.002

    def read(self) -> None:
        own = self.cells.part().mapped(lambda text: "".join(tokens(text)))
        titles = self.cells.part("title").mapped(_without_counts, _any_of(QUANTITY, PACK))
        self.texts = Texts.joined([own, titles.word_by_word(_models_among).mapped(_models_among, " ")], " ")

    def prepare(self) -> None:
        self.words = Words(self, [self.texts])

    def filled(self) -> np.ndarray:
        return self.texts.filled

    def keys(self) -> list[np.ndarray]:
        return [self.texts.replaced(" .*").key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        overlap = self.words.overlap(a, b)
        whole, shared = overlap.unmatched == 0, overlap.idf > 0
        conditions = [whole.all(axis=0) & ~overlap.respelled, whole.all(axis=0), whole.any(axis=0), shared]
        return first_true(conditions), overlap.idf
