import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from transformers import BertConfig, BertModel

from em_dagster import InputError
from em_dagster.config.encoders import Embedding, LLM2Vec
from em_dagster.config.settings import Settings
from em_dagster.encoders import choice
from em_dagster.encoders.bert_graph import INPUT, bert_graph
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.llm2vec import DecoderEncoder
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.quantised import QuantisedEncoder, _session
from tests.test_layers import imported_after
from tests.worlds import SMALL_MODEL

TEXTS = ["car", "Sony KDL-40 40in LCD TV, $599", " Straße\tnach  Köln ", "中国银行", "soup", "a long text " * 90]


@pytest.fixture(autouse=True)
def on_a_cpu(monkeypatch):
    monkeypatch.setenv("EM_DAGSTER_DEVICE", "cpu")
    monkeypatch.delenv("EM_DAGSTER_PRECISION", raising=False)


@pytest.fixture(scope="module")
def encoder():
    return QuantisedEncoder(SMALL_MODEL)


@pytest.mark.parametrize(
    "name", [choice.ENGLISH, choice.MULTILINGUAL, pytest.param(choice.CROSS_SCRIPT, marks=pytest.mark.data)]
)
def test_vectors_are_close_to_pytorchs(name):
    ours, theirs = (cached_vectors(kind(name), TEXTS, None) for kind in (QuantisedEncoder, BiEncoder))
    assert np.einsum("ij,ij->i", ours, theirs).min() > 0.98


@pytest.mark.parametrize("first_token", [False, True])
def test_the_graph_computes_what_transformers_does(first_token, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    bert = BertModel(BertConfig(vocab_size=50, **sizes)).eval().requires_grad_(False)
    for weights in bert.parameters():
        weights.add_(torch.randn_like(weights) / 8)
    bert.save_pretrained(tmp_path)
    tokens, tables = torch.randint(50, (3, 7)), bert.embeddings
    summed = (
        tables.word_embeddings(tokens) + tables.position_embeddings.weight[:7] + tables.token_type_embeddings.weight[0]
    )
    config = json.loads((tmp_path / "config.json").read_text())
    graph = bert_graph(load_file(tmp_path / "model.safetensors").get, config, first_token)
    states = bert(tokens).last_hidden_state
    expected = states[:, 0] if first_token else states.mean(dim=1)
    np.testing.assert_allclose(_session(graph).run(None, {INPUT: summed.numpy()})[0], expected, atol=0.08)


def test_a_vector_is_the_same_alone_and_in_any_batch(encoder):
    texts = [*TEXTS, *(f"thing {n}" for n in range(300))]
    alone = np.concatenate([encoder.encode([text]) for text in texts[:12]])
    np.testing.assert_allclose(cached_vectors(encoder, texts, None)[:12], alone, atol=1e-6)


def test_the_cache_keeps_the_precisions_apart(encoder):
    assert encoder.identity != BiEncoder(SMALL_MODEL).identity


def test_only_the_default_models_run_in_int8_and_float32_turns_it_off(monkeypatch):
    def kind(**spec):
        return type(choice.open_encoder(Embedding(**spec)))

    assert kind(encoder=SMALL_MODEL) is QuantisedEncoder
    assert kind(encoder="intfloat/e5-small-v2") is BiEncoder
    assert kind(encoder=SMALL_MODEL, llm2vec=LLM2Vec()) is DecoderEncoder
    monkeypatch.setenv("EM_DAGSTER_PRECISION", "float32")
    assert kind(encoder=SMALL_MODEL) is BiEncoder


def test_only_auto_with_the_default_scheme_reads_fewer_tokens():
    jobs = Settings(), Settings(encoder=SMALL_MODEL), Settings(scheme="walks")
    assert [job.embedding.max_tokens for job in jobs] == [48, None, None]


def test_a_job_embeds_without_pytorch_and_turns_telemetry_off_before_the_runtime_is_imported():
    code = f"""
import os, em_dagster
from tests.worlds import two_tables

def watch(event, given):
    if event == "import" and given[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        raise RuntimeError("telemetry is on")

os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(watch)
em_dagster.match(*two_tables(range(9), range(9))[:2], encoder={SMALL_MODEL!r})
"""
    libraries = {"onnxruntime", "torch", "transformers", "sentence_transformers"}
    assert imported_after(code) & libraries == {"onnxruntime"}


def test_a_model_that_is_neither_here_nor_reachable_is_an_input_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="--encoder none"):
        QuantisedEncoder(SMALL_MODEL).encode(["car"])
