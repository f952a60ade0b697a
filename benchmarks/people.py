"""Made-up people with a known truth. Names and towns follow Zipf's law, and copies have typos and gaps."""

import numpy as np
import pandas as pd

SYLLABLES = np.array([c + v + end for c in "bdfghklmnprstvw" for v in "aeiou" for end in ("", "n", "r", "l")], object)
TYPO, BLANK = 0.15, 0.1  # for each cell of a copy


def people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    def words(kinds: int, syllables: int) -> np.ndarray:
        share = 1 / (np.arange(kinds) + 10)
        return rng.choice(rng.choice(SYLLABLES, (kinds, syllables)).sum(axis=1), count, p=share / share.sum())

    def numbers(low: int, high: int) -> np.ndarray:
        return rng.integers(low, high, count).astype(str).astype(object)

    born = np.datetime64("1935-01-01") + rng.integers(70 * 365, size=count)
    return pd.DataFrame(
        {
            "given": words(3000, 2),
            "family": words(30_000, 3),
            "born": born.astype(str),
            "street": numbers(1, 200) + " " + words(20_000, 2) + " road",
            "town": words(2000, 3),
            "postcode": numbers(10_000, 100_000),
        }
    )


def retyped(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    def cell(text: str) -> str:
        draw, at = rng.random(), rng.integers(len(text))
        if draw < TYPO:
            return text[:at] + str(rng.choice(list("0123456789" if text[at].isdigit() else "aeinrst"))) + text[at + 1 :]
        return "" if draw < TYPO + BLANK else text

    return rows.map(cell)
