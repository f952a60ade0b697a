import numpy as np
import pandas as pd
import pytest

from em_dagster.encoders import choice
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.embeddings import embed
from em_dagster.encoders.pretrained import Encoder
from tests.worlds import SMALL_MODEL

ENGLISH = ["House of Lords", "Bank of the West", "José Martí", "Red Cross", "Oxford", "Leeds", "The Times"]


@pytest.fixture(scope="module")
def encoder():
    return Encoder(SMALL_MODEL)


@pytest.mark.parametrize(
    ("other", "model"),
    [
        (ENGLISH, choice.ENGLISH),
        (["Banque de France", "Tour de France", "Lyon"], choice.MULTILINGUAL),
        (["Müller", "Köln", "Berlin"], choice.MULTILINGUAL),
        (["中国银行", "iPhone 手机", "Oxford"], choice.CROSS_SCRIPT),
    ],
)
def test_auto_picks_by_script_and_language(other, model):
    assert choice.choose_encoder(pd.Series(ENGLISH), pd.Series(other)) == model


def test_vectors_carry_meaning_and_do_not_depend_on_their_batch(encoder):
    car, automobile, soup, _ = cached_vectors(encoder, ["car", "automobile", "soup", "a long text " * 40], None)
    assert car @ automobile > car @ soup + 0.3
    np.testing.assert_allclose(cached_vectors(encoder, ["car"], None)[0], car, atol=1e-5)


def test_cached_texts_need_no_model(encoder, tmp_path):
    first = cached_vectors(encoder, ["car", "soup", "car"], tmp_path / "cache")
    unloaded = Encoder(SMALL_MODEL)
    np.testing.assert_array_equal(cached_vectors(unloaded, ["soup", "car"], tmp_path / "cache"), first[1:])
    assert "model" not in vars(unloaded)


def test_past_the_limit_only_the_doubtful_are_embedded():
    corpus = pd.DataFrame({"text": [f"thing {n}" for n in range(100)]})
    ranked = pd.DataFrame({"left": range(100), "right": range(100), "unlabelled": [1.0] * 95 + [0.5] * 5})
    embeddings = embed(corpus, corpus, ranked, SMALL_MODEL, 20, None)
    assert set(range(95, 100)) < set(embeddings.left) == set(embeddings.right)
    assert len(embeddings) <= 14
