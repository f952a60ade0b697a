"""Made-up tables and graphs with a known truth. Values follow Zipf's law, and copies have typos and gaps.

Every id is a letter, the number of the real thing and, for a copy, a dash and its own number.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.fields.lexicons import given_names

SYLLABLES = np.array([c + v + end for c in "bdfghklmnprstvw" for v in "aeiou" for end in ("", "n", "r", "l")], object)
TYPO, BLANK = 0.15, 0.1  # for each cell of a copy
COPIED = 0.3  # of the records of a table with duplicates
DEGREE = 5  # facts for each entity of a graph
BASE = "http://graph.example/"


def skewed(kinds: int, count: int, rng: np.random.Generator) -> np.ndarray:
    share = 1 / (np.arange(kinds) + 10)
    return rng.choice(kinds, count, p=share / share.sum())


def words(kinds: int, syllables: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(SYLLABLES, (kinds, syllables)).sum(axis=1)[skewed(kinds, count, rng)]


def numbers(low: int, high: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(low, high, count).astype(str).astype(object)


def people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    born = np.datetime64("1935-01-01") + rng.integers(70 * 365, size=count)
    return pd.DataFrame(
        {
            "given": words(3000, 2, count, rng),
            "family": words(30_000, 3, count, rng),
            "born": born.astype(str),
            "street": numbers(1, 200, count, rng) + " " + words(20_000, 2, count, rng) + " road",
            "town": words(2000, 3, count, rng),
            "postcode": numbers(10_000, 100_000, count, rng),
        }
    )


def contacts(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """People as a CRM has them: one column for the name, and an e-mail and a phone of their own."""
    known = rng.permutation(np.array(sorted(filter(str.isalpha, given_names())), object))
    given, family = known[skewed(3000, count, rng)], words(30_000, 3, count, rng)
    return pd.DataFrame(
        {
            "name": pd.Series(given + " " + family).str.title(),
            "email": given + "." + family + numbers(1, 100, count, rng) + "@" + words(500, 2, count, rng) + ".example",
            "phone": "+44 7" + numbers(100, 1000, count, rng) + " " + numbers(100_000, 1_000_000, count, rng),
            "city": words(2000, 3, count, rng),
            "company": words(50_000, 3, count, rng) + " Ltd",
        }
    )


def addresses(count: int, rng: np.random.Generator) -> pd.DataFrame:
    flat = np.where(rng.random(count) < 0.2, "Flat " + numbers(1, 30, count, rng) + ", ", "")
    kind = rng.choice(np.array([" Road, ", " Street, ", " Lane, "], object), count)
    street = numbers(1, 200, count, rng) + " " + words(20_000, 2, count, rng) + kind
    return pd.DataFrame(
        {"address": flat + street + words(2000, 3, count, rng) + " " + numbers(10_000, 100_000, count, rng)}
    )


def companies(count: int, rng: np.random.Generator) -> pd.DataFrame:
    own, form = words(200_000, 3, count, rng), rng.choice(np.array([" Ltd", " GmbH", " Inc.", ""], object), count)
    name, phone = own + " " + words(3000, 2, count, rng) + form, "0" + numbers(10**9, 10**10, count, rng)
    return addresses(count, rng).assign(company=name, phone=phone, website="www." + own + ".example")


def phrases(length: int, count: int, rng: np.random.Generator) -> list[str]:
    return [*map(" ".join, words(50_000, 3, length * count, rng).reshape(count, length))]


def references(count: int, rng: np.random.Generator) -> pd.DataFrame:
    authors = (words(30_000, 3, count, rng) + " " + words(300, 1, count, rng) for _ in range(3))
    page = rng.integers(1, 900, count)
    return pd.DataFrame(
        {
            "title": phrases(8, count, rng),
            "authors": [*map("; ".join, zip(*authors, strict=True))],
            "journal": "journal of " + words(2000, 3, count, rng),
            "year": numbers(1960, 2026, count, rng),
            "pages": [f"{first}-{first + 9}" for first in page],
        }
    )


def wide_people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """People with 200 columns, of which most say little."""
    extra = {f"answer {at}": words(5 + 10 * at, 2, count, rng) for at in range(194)}
    return pd.concat([people(count, rng), pd.DataFrame(extra)], axis=1)


def noted_people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """People with a note of about 800 characters."""
    return people(count, rng).assign(notes=phrases(100, count, rng))


TABLES = {
    "people": people,
    "contacts": contacts,
    "companies": companies,
    "addresses": addresses,
    "references": references,
    "wide": wide_people,
    "long-cells": noted_people,
}


def products(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """In lines of about four models, which differ only in a number, a colour and the price."""
    lines = count // 4
    line, brand = rng.integers(lines, size=count), words(2000, 2, lines, rng)
    name = brand + " " + words(30_000, 3, lines, rng) + " " + words(500, 2, lines, rng)
    model = rng.choice(SYLLABLES, lines)[line] + "-" + numbers(100, 10_000, count, rng)
    price = rng.lognormal(4, 1, lines)[line] * rng.uniform(0.8, 1.2, count)
    title = name[line] + " " + model + " " + words(12, 2, count, rng)
    return pd.DataFrame({"title": title, "brand": brand[line], "price": price.round(2).astype(str)})


def retyped(rows: pd.DataFrame, rng: np.random.Generator, required: tuple[str, ...] = ()) -> pd.DataFrame:
    def mistyped(text: str) -> str:
        at = rng.integers(len(text))
        return text[:at] + ("0123456789" if text[at].isdigit() else "aeinrstlou")[rng.integers(10)] + text[at + 1 :]

    copy = rows.copy()
    for name in rows:
        draw = rng.random(len(rows))
        copy.loc[draw < TYPO, name] = rows[name][draw < TYPO].map(mistyped)
        copy.loc[(draw > 1 - BLANK) & (name not in required), name] = ""
    return copy


def with_duplicates(kind: str, count: int, rng: np.random.Generator, largest: float = 0) -> pd.DataFrame:
    """Some things have one copy, and a few have ten. One has the share `largest` of all the rows."""
    originals = TABLES[kind](count - int(COPIED * count), rng)
    copied = (len(originals) * rng.random(count - len(originals)) ** 1.2).astype(int)
    copied[: int(largest * count)] = 0
    copies = retyped(originals.iloc[copied], rng, tuple(originals) if len(originals.columns) == 1 else ())
    copies.index = [f"p{person}-{at}" for at, person in enumerate(copies.index)]
    return pd.concat([originals.rename(index="p{}".format), copies]).sample(frac=1, random_state=0)


def two_shops(count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Half of each shop's products are in the other, under other headers and at other prices."""
    everything = products(3 * count // 4, rng)
    left, right = everything[: count // 2], everything[count // 4 :]
    price = (right["price"].astype(float) * rng.uniform(0.9, 1.1, len(right))).round(2).astype(str)
    right = retyped(right.assign(price=price), rng, ("title",)).set_axis(["name", "maker", "cost"], axis=1)
    return left.rename(index="l{}".format), right.rename(index="r{}".format).sample(frac=1, random_state=0)


def write_graphs(facts: int, paths: list[Path], rng: np.random.Generator, hub: float = 0) -> int:
    """Each graph has four in five of one world's facts, and a fifth of the right's names are unrelated.

    `hub` is the share of the facts that point at one entity. Gives the number of entities on each side.
    """
    count = int(facts / 2 / 0.8)
    size = count // DEGREE
    heads, relations, tails = rng.integers(size, size=count), skewed(100, count, rng), skewed(size, count, rng)
    tails[: int(hub * count)] = 0
    names = pd.DataFrame({"name": words(3000, 2, size, rng) + " " + words(30_000, 3, size, rng)})
    others = np.where(rng.random(size) < 0.2, words(size, 4, size, rng), retyped(names, rng, ("name",))["name"])
    for side, own, path in zip("lr", (names["name"], others), paths, strict=True):
        kept = rng.random(count) < 0.8
        with path.open("w") as file:
            for entity, name in enumerate(own):
                file.write(f'<{BASE}{side}{entity}> <http://www.w3.org/2000/01/rdf-schema#label> "{name}" .\n')
            for head, relation, tail in zip(heads[kept], relations[kept], tails[kept], strict=True):
                file.write(f"<{BASE}{side}{head}> <{BASE}{side}/relation{relation}> <{BASE}{side}{tail}> .\n")
    return size
