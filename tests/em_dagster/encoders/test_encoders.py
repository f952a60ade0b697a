import numpy as np
import pandas as pd
import pytest

from em_dagster import InputError, match
from em_dagster.config.encoders import Walks
from em_dagster.config.matching import Reading
from em_dagster.encoders import choice, selection
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.reading.sources import read_source
from em_dagster.serialization.corpus import serialize
from tests.worlds import EXAMPLES, SMALL_MODEL, pairs

ENGLISH = ["House of Lords", "Bank of the West", "José Martí", "Red Cross", "Oxford", "Leeds", "The Times"]


def corpus(source):
    return serialize(read_source(source, "left", Reading()), "values", Walks())


@pytest.fixture(scope="module")
def encoder():
    return BiEncoder(SMALL_MODEL)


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
    assert (
        choice.choose_encoder(corpus(pd.DataFrame({"name": ENGLISH})), corpus(pd.DataFrame({"name": other}))) == model
    )


def test_auto_believes_language_tags():
    english, german = (corpus(EXAMPLES / "places" / name) for name in ("english.ttl", "german.ttl"))
    assert [choice.choose_encoder(english, other) for other in (english, german)] == [
        choice.ENGLISH,
        choice.MULTILINGUAL,
    ]


@pytest.fixture(scope="module")
def batch(encoder):
    return cached_vectors(encoder, ["car", "automobile", "soup", "a long text " * 40], None)


def test_vectors_carry_meaning(batch):
    car, automobile, soup, _ = batch
    assert car @ automobile > car @ soup + 0.3


def test_a_vector_does_not_depend_on_its_batch(encoder, batch):
    np.testing.assert_allclose(cached_vectors(encoder, ["car"], None)[0], batch[0], atol=0.005)  # in bfloat16


def test_cached_texts_need_no_model(encoder, tmp_path):
    first = cached_vectors(encoder, ["car", "soup", "car"], tmp_path / "cache")
    unloaded = BiEncoder(SMALL_MODEL)
    np.testing.assert_array_equal(cached_vectors(unloaded, ["soup", "car"], tmp_path / "cache"), first[1:])
    assert "model" not in vars(unloaded)


COUNTRIES = {"Germany": "德国", "France": "法国", "Japan": "日本", "Egypt": "埃及", "Brazil": "巴西", "India": "印度"}


def test_tables_in_different_scripts_are_embedded_whole_and_match_by_meaning(monkeypatch):
    monkeypatch.setattr(selection, "NAME_LIMIT", 4)
    left, right = (pd.DataFrame({"id": names, "name": names}) for names in (list(COUNTRIES), list(COUNTRIES.values())))
    assert pairs(match(left, right, encoder=choice.MULTILINGUAL).matches) == set(COUNTRIES.items())


def test_the_encoder_starts_off_graphs_in_different_scripts():
    def ring(names):
        return pd.DataFrame({"s": names, "p": "next", "o": names[1:] + names[:1]})

    left, right = ring(list(COUNTRIES)), ring(list(COUNTRIES.values()))
    assert match(left, right, encoder="none").matches.empty
    assert pairs(match(left, right, encoder=choice.MULTILINGUAL).matches) == set(COUNTRIES.items())


def test_weights_without_their_tokenizer_are_refused(tmp_path):
    BiEncoder(SMALL_MODEL).model[0].auto_model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer files are missing"):
        BiEncoder(str(tmp_path)).encode(["car"])
