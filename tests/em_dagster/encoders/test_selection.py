import random

import pandas as pd
import pytest

from em_dagster import match
from em_dagster.encoders import selection
from em_dagster.encoders.selection import can_gain, entities_to_embed
from tests.test_layers import imported_after
from tests.worlds import EXAMPLES, SMALL_MODEL, two_tables, word

NAMES = pd.Series([f"thing {n}" for n in range(100)])


def diagonal(unlabelled, probability=None):
    """Left entity n has one candidate, right entity n."""
    own = range(len(unlabelled))
    return pd.DataFrame({"left": own, "right": own, "unlabelled": unlabelled, "probability": probability or unlabelled})


def embedded(*sides, **settings):
    return match(*sides, **settings).metrics["counts"]["embedded"]


@pytest.mark.parametrize(
    ("ranked", "gains"),
    [
        (diagonal([1.0] * 60 + [0.5] * 40), True),
        (diagonal([1.0] * 900 + [0.5] * 40), False),
        (diagonal([0.5] * 10), False),
        (diagonal([0.0] * 100, [1.0] * 30 + [0.0] * 70), True),
    ],
    ids=["much doubt", "little doubt for its size", "too few to learn from", "labels show misses"],
)
def test_tables_gain_if_many_errors_are_expected(ranked, gains):
    assert can_gain(NAMES, NAMES, ranked, graphs=False) == gains


def test_graphs_gain_unless_every_entity_has_a_likely_partner():
    assert [can_gain(NAMES, NAMES, diagonal([0.9] * count), graphs=True) for count in (99, 100)] == [True, False]


@pytest.mark.parametrize("texts", [[f"Q{n}" for n in range(100)], [""] * 100], ids=["codes", "blank"])
def test_a_side_with_no_words_gains_nothing(texts):
    assert not can_gain(NAMES, pd.Series(texts), diagonal([0.5] * 100), graphs=True)


@pytest.mark.parametrize(("graphs", "doubtful"), [(False, range(90, 95)), (True, range(90, 100))])
def test_past_the_limit_the_doubtful_are_embedded_with_a_few_sure_pairs(graphs, doubtful):
    ranked = diagonal([1.0] * 90 + [0.5] * 5 + [0.0] * 5)
    chosen = entities_to_embed(ranked, (100, 100), graphs, 100)
    left = chosen[chosen < 100]
    assert list(left[left >= 90]) == list(doubtful) and 0 < (left < 90).sum() <= 5
    assert list(chosen[chosen >= 100] - 100) == list(left)


def test_the_limit_keeps_the_most_doubtful():
    assert list(entities_to_embed(diagonal([0.9, 0.5, 0.2]), (3, 3), False, 2)) == [1, 4]


def test_a_job_with_no_doubt_imports_no_encoder_and_no_index():
    files = [str(EXAMPLES / "suppliers" / name) for name in ("crm.csv", "invoices.json")]
    imported = imported_after(f"import em_dagster\nassert len(em_dagster.match(*{files}).matches)")
    assert not imported & {"onnxruntime", "torch", "huggingface_hub", "faiss"}


@pytest.mark.parametrize(
    "settings",
    [{"encoder": SMALL_MODEL}, {"scheme": "plain"}, {"segmenter": {"over": "embeddings"}}, {"embed_limit": 40}],
)
def test_a_job_that_asks_for_vectors_gets_them_with_no_doubt(settings):
    assert embedded(*two_tables(range(20), range(20))[:2], **settings) == 40


def test_doubtful_tables_keep_the_encoder_past_the_limit(monkeypatch):
    rng = random.Random(0)
    words = [word(rng) for _ in range(16)]
    titles = [rng.sample(words, 4) for _ in range(300)]
    left = pd.DataFrame({"title": map(" ".join, titles)})
    right = pd.DataFrame({"title": [" ".join([*title[:3], rng.choice(words)]) for title in titles]})
    assert embedded(left, right) == 600
    monkeypatch.setattr(selection, "NAME_LIMIT", 200)
    monkeypatch.setattr(selection, "RECORD_LIMIT", 200)
    assert 100 < embedded(left, right) <= 200
    assert embedded(left, right, encoder=SMALL_MODEL) == 600
