"""Options: the words that a table's own titles swap for each other, as a catalogue does zinc and brass."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
import pyarrow.compute as pc

from em_dagster.core.hashing import hashes
from em_dagster.fields.products import plain_titles
from em_dagster.fields.values import Texts
from em_dagster.fields.words import MAX_WORDS

SAMPLE = 5000  # distinct titles searched for options. Titles with the same first word are sampled together
# The most words in an option, as in stainless steel, and the fewest that must stay the same around it.
LONGEST_OPTION, SHORTEST_REST = 2, 2
FEWEST_TITLES = 4  # a word swapped in fewer titles may be a typo
# The share of a word's titles in which it is swapped. Rewording leaves few titles otherwise the same, and options many.
SWAPPED = 0.3


def option_words(titles: Texts) -> set[str]:
    """Return the words that often stand in place of other common words, in titles that are otherwise the same."""
    sampled = Texts(np.arange(titles.distinct), titles.strings)
    if titles.distinct > SAMPLE:
        first_words = pc.list_element(pc.split_pattern(titles.strings, " ", max_splits=1), 0)
        sampled = Texts.of(titles.at(np.argsort(hashes(first_words), kind="stable")[:SAMPLE]))
    distinct = {tuple(title.split()[:MAX_WORDS]) for title in plain_titles(sampled).values}
    counts = Counter(word for title in distinct for word in set(title))
    common = {word for word, count in counts.items() if count >= FEWEST_TITLES and word.isalpha()}
    fillers = defaultdict(list)  # by the rest of the title
    for title in distinct:
        for length in range(1, min(LONGEST_OPTION, len(title) - SHORTEST_REST) + 1):
            for at in range(len(title) - length + 1):
                if common.issuperset(words := title[at : at + length]):
                    fillers[title[:at], title[at + length :]].append((frozenset(words), title))
    swaps = {
        (word, title)
        for alternatives in fillers.values()
        for words, title in alternatives
        if any(words.isdisjoint(other) for other, _ in alternatives)
        for word in words
    }
    swapped = Counter(word for word, _ in swaps)
    return {word for word, count in swapped.items() if count >= max(FEWEST_TITLES, SWAPPED * counts[word])}
