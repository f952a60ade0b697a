"""Whether a match job can gain from an encoder, and which entities it embeds. No model is loaded to decide."""

from __future__ import annotations

import numpy as np
import pandas as pd

# On a CPU, embedding costs ten times all the rest. These counts bound it, whatever the job's size.
NAME_LIMIT, RECORD_LIMIT = 20_000, 5_000
NAME_CHARACTERS = 32  # texts that average no more than this count as names
SAMPLE = 2000  # texts that are enough to characterise a side
WORD = r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])"  # letters with no digit beside them
WORDED_SHARE = 0.1  # with a word in fewer of its texts, a side has only codes such as Q42, which mean nothing
# Tables are embedded from this many expected errors, in all and for each match. With fewer, F1 barely moves.
FEWEST_ERRORS, ERRORS_PER_MATCH = 10, 0.1
# The probability from which a pair is beyond doubt. In graphs, the later rounds settle the likely pairs unaided.
SURE_IN_TABLES, SURE_IN_GRAPHS = 0.99, 0.75
# Sure pairs are embedded too, to teach the scorer what a cosine is worth: this share of the doubtful entities, or
# this many if that is more, but never more than this share of the limit.
EXAMPLE_SHARE, FEWEST_EXAMPLES = 0.1, 1000


def sampled(texts: pd.Series) -> pd.Series:
    """Return the beginnings of an even sample of the texts."""
    return texts.iloc[:: len(texts) // SAMPLE + 1].str[:200]


def default_limit(texts: pd.Series) -> int:
    """Return the most entities to embed."""
    return NAME_LIMIT if texts.str.len().mean() <= NAME_CHARACTERS else RECORD_LIMIT


def can_gain(left: pd.Series, right: pd.Series, ranked: pd.DataFrame, graphs: bool) -> bool:
    """Whether both sides' texts have words, and the first pass leaves enough doubt for an encoder to lessen it."""
    if not all(sampled(texts[texts != ""]).str.contains(WORD).mean() >= WORDED_SHARE for texts in (left, right)):
        return False
    if graphs:
        return bool(len(_unmatched(*_entities(ranked, len(left)), len(left) + len(right), SURE_IN_GRAPHS)))
    unlabelled, labelled = ranked["unlabelled"], ranked["probability"]
    # A match that only its label reveals is an error too, however sure the first pass was.
    errors = np.maximum(np.minimum(unlabelled, 1 - unlabelled), labelled - unlabelled).sum()
    return bool(errors >= max(FEWEST_ERRORS, ERRORS_PER_MATCH * unlabelled.sum()))


def entities_to_embed(
    ranked: pd.DataFrame, sizes: tuple[int, int], graphs: bool, limit: int, seeded: bool = False
) -> np.ndarray:
    """Return all entities if `limit` allows it, and else those most in doubt with a sample of the sure pairs.

    They are sorted indices into the left entities followed by the right ones. A `seeded` first pass started from
    the encoder's guesses, so its likely pairs are in doubt too.
    """
    if sum(sizes) <= limit:
        return np.arange(sum(sizes))
    pairs, probability = _entities(ranked, sizes[0])
    least = SURE_IN_GRAPHS if graphs and not seeded else SURE_IN_TABLES
    doubtful = _unmatched(pairs, probability, sum(sizes), least) if graphs else _contested(pairs, probability)
    sure = pairs[probability >= least]
    wanted = min(max(EXAMPLE_SHARE * len(doubtful), FEWEST_EXAMPLES), EXAMPLE_SHARE * limit)
    examples = sure[:: int(sure.size / max(wanted, 1)) + 1].ravel()
    return np.sort(pd.unique(np.concatenate([examples, doubtful]))[:limit])


def _entities(ranked: pd.DataFrame, left_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's two entities, numbered across both sides, and its probability with the labels ignored."""
    return np.column_stack([ranked["left"], ranked["right"] + left_size]), ranked["unlabelled"].to_numpy()


def _unmatched(pairs: np.ndarray, probability: np.ndarray, size: int, sure: float) -> np.ndarray:
    """Return the entities with no sure pair, those nearest even odds first. The encoder may find their partners."""
    best = np.zeros(size)
    np.maximum.at(best, pairs, probability[:, None])
    order = np.argsort(-best * (1 - best), kind="stable")
    return order[best[order] < sure]


def _contested(pairs: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return both records of each pair in doubt, those nearest even odds first.

    Records with no likely partner are left out. The scorer would learn that a vector marks them, and pair them off.
    """
    certainty = np.maximum(probability, 1 - probability)
    doubtful = np.flatnonzero(certainty < SURE_IN_TABLES)
    return pd.unique(pairs[doubtful[np.argsort(certainty[doubtful], kind="stable")]].ravel())
