import json
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest

from em_dagster import InputError, match
from em_dagster.config.encoders import Embedding, FineTuning, LLM2Vec
from em_dagster.encoders.checkpoints import checkpoint
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.llm2vec import DecoderEncoder
from tests.worlds import DECODER, EXAMPLES, code_book, pairs, two_tables

TEXTS = [
    "Louvre located in Paris, Paris is a Place.",
    "Müller & Söhne",
    "[COL] name [VAL] 青葉書店 [COL] tel [VAL] NULL",
]
# Runs in the library's own environment. It writes an adapter as the published ones were written, then the vectors.
REFERENCE = """
import json, sys, numpy, peft, torch
from llm2vec import LLM2Vec
base, folder, (instruction, texts) = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
def vectors(model):
    return model.encode([[instruction, text] for text in texts], device="cpu", show_progress_bar=False).numpy()
model = LLM2Vec.from_pretrained(base, torch_dtype=torch.float32)
numpy.save(f"{folder}/base.npy", vectors(model))
torch.manual_seed(0)
tuned = peft.get_peft_model(model.model, peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))
tuned.save_pretrained(f"{folder}/adapter")
adapted = LLM2Vec.from_pretrained(base, f"{folder}/adapter", torch_dtype=torch.float32)
numpy.save(f"{folder}/adapted.npy", vectors(adapted))
"""


@pytest.fixture(scope="module")
def encoder(float32):
    return DecoderEncoder(DECODER, LLM2Vec())


@pytest.mark.llm2vec
def test_vectors_equal_the_librarys_with_and_without_an_adapter(encoder, tmp_path):
    from huggingface_hub import snapshot_download

    base = snapshot_download(DECODER, allow_patterns=["*.json", "model.safetensors", "merges.txt"])
    python = EXAMPLES.parent / "build/llm2vec/bin/python"
    subprocess.run([python, "-c", REFERENCE, base, tmp_path, json.dumps([LLM2Vec().instruction, TEXTS])], check=True)
    adapted = DecoderEncoder(DECODER, LLM2Vec(adapters=[str(tmp_path / "adapter")]))
    ours = {"base": encoder.encode(TEXTS), "adapted": adapted.encode(TEXTS)}
    for name, vectors in ours.items():
        theirs = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_allclose(vectors, theirs / np.linalg.norm(theirs, axis=1, keepdims=True), atol=1e-5)
    assert np.abs(ours["base"] - ours["adapted"]).max() > 0.01


def test_early_tokens_see_later_ones(encoder):
    batch = encoder.tokenizer(["the bank of the river", "the bank of the city"], return_tensors="pt")
    first = encoder.model(**batch).last_hidden_state[:, 1].detach()
    assert (first[0] - first[1]).abs().max() > 0.1


@pytest.fixture(scope="module")
def alone(encoder):
    """The vector of "a b" in a batch of its own."""
    return encoder.encode(["a b"])[0]


def test_a_vector_does_not_depend_on_its_batch(encoder, alone):
    np.testing.assert_allclose(encoder.encode(["a b", "long text " * 500])[0], alone, atol=1e-4)


def test_control_tokens_are_dropped(encoder, alone):
    np.testing.assert_allclose(encoder.encode(["a<|im_end|>b"])[0], alone, atol=1e-6)


def test_an_adapter_for_another_model_is_refused(tmp_path):
    import peft
    import transformers

    config = transformers.LlamaConfig(hidden_size=8, num_attention_heads=2, num_hidden_layers=1, vocab_size=8)
    with warnings.catch_warnings(action="ignore"):
        lora = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
        peft.get_peft_model(transformers.LlamaModel(config), lora).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is not a LoRA for"):
        DecoderEncoder(DECODER, LLM2Vec(adapters=[str(tmp_path)])).encode(["a"])


def test_each_objective_trains_an_adapter_and_the_folder_gives_the_trained_vectors(encoder, tmp_path):
    left, right, _ = code_book(4)
    texts = pd.DataFrame({"text": ["the quick brown fox jumps over the lazy dog and runs far away"] * 2})
    triples = pd.DataFrame({"anchor": left["text"], "positive": right["text"]})
    spec, made = FineTuning(epochs=3, learning_rate=5e-5, warm_up=0), []

    def opened(folder):
        made.append(DecoderEncoder(folder or DECODER, None if folder else LLM2Vec(instruction="Match.")))
        return made[-1]

    examples = {"mntp": texts, "simcse": left[["text"]], "supervised": triples}
    tuned = checkpoint(opened, examples, pd.DataFrame(), "labels", spec, tmp_path)
    assert all(tuned.losses[goal][-1] < tuned.losses[goal][0] for goal in ("mntp", "supervised"))
    reopened = open_encoder(Embedding(encoder=tuned.folder))
    assert len(reopened.recipe.adapters) == 3
    np.testing.assert_allclose(reopened.encode(TEXTS), made[2].encode(TEXTS), atol=1e-4)
    assert np.abs(reopened.encode(TEXTS) - opened("").encode(TEXTS)).max() > 0.01


def test_a_job_matches_with_a_decoder_as_its_encoder():
    left, right, truth = two_tables(range(6), range(6))
    result = match(left, right, encoder=DECODER, llm2vec=True, scheme="plain")
    assert (result.metrics["encoder"], pairs(result.matches)) == (DECODER, truth)
