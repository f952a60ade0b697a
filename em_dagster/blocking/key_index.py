"""Finding the records that share blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from em_dagster.blocking.search import Found
from em_dagster.core.compiled import in_threads, int32, lean_kernel, parts

BITS = 28  # the low bits of an entry hold a record's number, and the others its block's hash
LOW = 2**BITS - 1
POSTINGS, FEWEST_POSTINGS = 400, 40  # records that one query may visit, in the smallest blocks first
# Past this many records, chance fills the blocks. So a query visits fewer records, and one with which it shares only
# one block counts only if that block is small: no larger than this share of the visits.
FULL_BUDGET_SIZE, LONE_BLOCK = 100_000, 0.25
QUERIES = 250_000  # searched at a time. Each batch is sorted, and then walks through the index once


@dataclass(frozen=True)
class KeyIndex:
    """An inverted index of `records` records: a sorted entry for each record in each of its blocks."""

    entries: np.ndarray
    records: int

    @classmethod
    def of(cls, blocks: np.ndarray) -> KeyIndex:
        """Build the index from a record-by-rule array of block hashes."""
        return cls(_entries(blocks, np.arange(len(blocks))[:, None]), len(blocks))

    def nearest(self, blocks: np.ndarray, k: int, rows: np.ndarray | None = None, own: bool = False) -> Found:
        """Find, for these rising `rows` of `blocks`, the k records that share the most and the smallest blocks.

        If the blocks are the index's `own`, a record does not find itself.
        """
        queried = int32(np.arange(len(blocks)) if rows is None else rows)
        budget = min(max(POSTINGS * FULL_BUDGET_SIZE // max(self.records, 1), FEWEST_POSTINGS), POSTINGS)
        lone = int(LONE_BLOCK * budget) if budget < POSTINGS else self.records
        entries = np.require(self.entries, np.int64, ["C", "W"])

        def search(part: slice) -> Found:
            batch = blocks[part] if len(queried) == len(blocks) else blocks[queried[part]]
            itself = queried[part] if own else np.full(len(batch), -1, np.int32)
            spans = np.zeros((*batch.shape, 2), np.int32)
            _locate(entries, _entries(batch, np.arange(batch.size).reshape(batch.shape)), itself, spans)
            hits, best = np.full((len(batch), k + 1), -1, np.int32), np.zeros(k + 1, np.float32)
            scratch = np.zeros(self.records, np.float32), np.zeros(budget, np.int32), best
            _best_records(entries, spans, itself, lone, *scratch, hits)
            query, place = np.nonzero(hits[:, :k] >= 0)
            return queried[part][query], hits[query, place]

        query, record = map(np.concatenate, zip(*in_threads(search, parts(len(queried), QUERIES)), strict=True))
        return query, record


def _entries(blocks: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return the blocks' hashes with the numbers in their low bits, sorted, and without those of no block."""
    entries = (blocks >> np.uint64(BITS + 1)).view(np.int64)
    entries <<= BITS
    entries |= numbers
    entries = entries.ravel()
    entries.sort()
    return entries[np.searchsorted(entries, LOW + 1) :]


@lean_kernel
def _locate(entries: np.ndarray, wanted: np.ndarray, itself: np.ndarray, spans: np.ndarray) -> None:
    """Write the first entry and the size of each wanted block into `spans`, by query and rule."""
    block, start, end = -1, 0, 0
    for each in wanted:
        if each >> BITS != block:
            block = each >> BITS
            for bound in range(block, block + 2):  # a galloping search for the block's start, and then for its end
                start, step = end, 1
                while end + step <= len(entries) and entries[end + step - 1] >> BITS < bound:
                    end, step = end + step, 2 * step
                while step > 1:
                    step //= 2
                    if end + step <= len(entries) and entries[end + step - 1] >> BITS < bound:
                        end += step
        if end - start > (itself[0] >= 0):
            query = (each & LOW) // spans.shape[1]
            rule = (each & LOW) - query * spans.shape[1]
            spans[query, rule, 0], spans[query, rule, 1] = start, end - start


@lean_kernel
def _best_records(
    entries: np.ndarray,
    spans: np.ndarray,
    itself: np.ndarray,
    lone: int,
    scores: np.ndarray,
    visited: np.ndarray,
    best: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Write each query's best records into its row of `hits`. Each shared block adds 1 over the root of its size."""
    for query in range(len(spans)):
        budget, count = len(visited), 0
        while budget:
            smallest, size = -1, len(entries) + 1
            for rule in range(spans.shape[1]):
                if 0 < spans[query, rule, 1] < size:
                    smallest, size = rule, spans[query, rule, 1]
            if smallest < 0:
                break
            start, weight, spans[query, smallest, 1] = spans[query, smallest, 0], size**-0.5, 0
            for at in range(start, start + min(size, budget)):
                record = entries[at] & LOW
                if scores[record] == 0:  # the score is negative while it rests on one block that is too large
                    visited[count], scores[record] = record, weight if size <= lone else -weight
                    count += 1
                else:
                    scores[record] = abs(scores[record]) + weight
            budget -= min(size, budget)
        kept = 0
        for at in range(count):
            record, place = visited[at], kept
            score, scores[record] = scores[record], 0
            if score > 0 and record != itself[query]:
                while place and best[place - 1] < score:
                    best[place], hits[query, place] = best[place - 1], hits[query, place - 1]
                    place -= 1
                best[place], hits[query, place], kept = score, record, min(kept + 1, len(best) - 1)
