import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from rank_bm25 import BM25Okapi
from scipy import sparse

from em_dagster.blocking import dense, search
from em_dagster.blocking.key_index import KeyIndex
from em_dagster.blocking.lexical import bm25_weights
from em_dagster.core.strings import arrow
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.text.tokens import token_counts


@pytest.mark.parametrize("seed", range(5))
def test_bm25_has_the_scores_of_rank_bm25(seed):
    rng = random.Random(seed)
    texts = [rng.choices("aaaaaabbbcdefghijk", k=rng.randint(1, 12)) for _ in range(40)]
    documents, queries = texts[:30], [[*text, "unseen"] for text in texts[30:]]
    counts = token_counts(arrow([*map(" ".join, documents + queries)]))[0]
    ours = (counts[30:] @ bm25_weights(counts[:30]).T).toarray()
    np.testing.assert_allclose(ours, [BM25Okapi(documents).get_scores(query) for query in queries], atol=1e-5)


def test_a_query_spends_its_budget_on_its_rarest_terms(monkeypatch):
    monkeypatch.setattr(search, "POSTINGS", 5)
    documents = sparse.csr_array(np.column_stack([np.ones(50), np.arange(50) == 42]).astype(np.float32))
    query, document = search.nearest(sparse.csr_array([[9.0, 1], [1, 0]]), documents, 3)
    assert list(document[query == 0]) == [42]
    assert len(document[query == 1]) == 3


@pytest.mark.parametrize("budget", [0, 7, 30, 10_000])
def test_top_products_are_the_largest_over_the_rarest_terms_that_fit(budget):
    rng = np.random.default_rng(0)
    a, b = (sparse.random_array(shape, density=0.2, format="csr", rng=rng) for shape in ((1200, 40), (40, 30)))
    costs, rows = np.diff(b.indptr), np.arange(1, 1200)
    order = np.argsort(costs, kind="stable")
    queries = a.toarray()[rows][:, order]
    fitting = np.cumsum((queries > 0) * costs[order], axis=1) <= budget
    products = (queries * fitting) @ b.toarray()[order]
    found = search.top_products(a, b, 4, budget, rows)
    largest = np.sort(products)[:, :-5:-1]
    np.testing.assert_allclose(found.data, largest[largest > 0], rtol=1e-5)
    np.testing.assert_allclose(found.data, products[found.tocoo().coords], rtol=1e-5)


@pytest.mark.parametrize("exact_size", [1000, 10])
def test_both_kinds_of_index_find_the_nearest_vector(monkeypatch, exact_size):
    monkeypatch.setattr("em_dagster.blocking.indexes.EXACT_SIZE", exact_size)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(200, 32)).astype(np.float32)
    noisy = vectors + rng.normal(scale=0.1, size=vectors.shape).astype(np.float32)
    embeddings = Embeddings("made up", "values", False, np.arange(200), np.arange(200) + 7, vectors, noisy)
    found = dense.search_indexes(embeddings, dense.build_indexes(embeddings)).pairs
    assert (found["right"] == found["left"] + 7).sum() == 200


def test_a_batch_of_queries_that_does_not_fit_is_halved():
    vectors = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    embeddings = Embeddings("made up", "values", False, np.arange(50), np.arange(50), vectors, vectors)
    indexes, sizes = dense.build_indexes(embeddings), []

    def cramped(room):
        def search(queries, count):
            sizes.append(len(queries))
            if len(queries) > room:
                raise RuntimeError("StandardGpuResources: alloc fail type Other dev 0 (cudaMalloc error out of memory)")
            return indexes.right.search(queries, count)

        return replace(indexes, right=SimpleNamespace(ntotal=0, search=search))

    found = dense.search_indexes(embeddings, cramped(20)).pairs
    assert sizes == [50, 25, 12, 12, 12, 12, 2]
    pd.testing.assert_frame_equal(found, dense.search_indexes(embeddings, indexes).pairs)
    with pytest.raises(RuntimeError, match="out of memory"):
        dense.search_indexes(embeddings, cramped(0))


def test_an_encoder_that_misses_the_settled_pairs_gives_no_evidence():
    vectors = np.random.default_rng(0).normal(size=(400, 32)).astype(np.float32)
    embeddings = Embeddings("made up", "values", False, np.arange(400), np.arange(400), vectors, vectors)
    neighbours = dense.search_indexes(embeddings, dense.build_indexes(embeddings))
    alike, unlike = (pd.DataFrame({"left": range(400), "right": np.roll(range(400), shift)}) for shift in (0, 1))
    assert "meaning" in neighbours.if_informative(alike).evidence(alike)
    assert "meaning" not in neighbours.if_informative(unlike).evidence(unlike)


@pytest.mark.parametrize("seed", range(3))
def test_keys_find_the_records_that_share_the_most_and_the_smallest_blocks(seed):
    blocks = np.random.default_rng(seed).integers(0, 40, (150, 3)).astype(np.uint64)
    blocks = (blocks + np.uint64(100) * np.arange(3, dtype=np.uint64)) * (blocks > 0) << np.uint64(40)
    same = (blocks[:, None] == blocks) & (blocks > 0)
    scores = (same / np.sqrt(np.maximum(same.sum(axis=1, keepdims=True), 1))).sum(axis=2) * (1 - np.eye(150))
    query, hit = KeyIndex.of(blocks).nearest(blocks, 4, own=True)
    for at, own in enumerate(scores):
        assert own[hit[query == at]] == pytest.approx(np.sort(own[own > 0])[::-1][:4])


def test_a_huge_block_still_gives_each_of_its_records_candidates():
    blocks = np.column_stack([np.ones(3000), 2 + np.arange(3000) // 2]).astype(np.uint64) << np.uint64(40)
    query, hit = KeyIndex.of(blocks).nearest(blocks, 3, own=True)
    assert (np.bincount(query) == 3).all() and (hit[::3] == np.arange(3000) ^ 1).all()
