"""The other shapes in which sentence-transformers saves a model."""

import os

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, StaticEmbedding

from em_dagster import InputError, match
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.pretrained import BiEncoder
from tests.worlds import SMALL_MODEL, pairs, two_tables

pytestmark = pytest.mark.usefixtures("float32")
TEXTS = ["red fox", "a blue jay in a tree"]


def check_same_vectors(model, folder):
    model.save(str(folder), create_model_card=False)
    expected = model.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(cached_vectors(BiEncoder(str(folder)), TEXTS, None), expected, atol=1e-5)


def test_a_default_prompt_is_used(tmp_path):
    check_same_vectors(SentenceTransformer(SMALL_MODEL, prompts={"q": "query: "}, default_prompt_name="q"), tmp_path)


def test_a_model_of_static_embeddings_works_as_an_encoder(tmp_path):
    static = StaticEmbedding(SentenceTransformer(SMALL_MODEL).tokenizer, embedding_dim=32)
    check_same_vectors(SentenceTransformer(modules=[static]), tmp_path / "static")
    left, right, truth = two_tables(range(30), range(30))
    assert pairs(match(left, right, encoder=str(tmp_path / "static")).matches) == truth


def test_a_pickled_module_is_refused_and_nothing_is_sent_to_be_converted(tmp_path, monkeypatch):
    model = SentenceTransformer(SMALL_MODEL).append(Dense(384, 8))
    check_same_vectors(model, tmp_path)
    (dense := next(tmp_path.glob("*_Dense"))).joinpath("model.safetensors").unlink()
    model[-1].save(str(dense), safe_serialization=False)
    monkeypatch.setattr("torch.load", lambda *_, **__: pytest.fail("a pickle was read"))
    with pytest.raises(InputError, match="Dense are a pickle"):
        BiEncoder(str(tmp_path)).encode(TEXTS)
    assert os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "1"
