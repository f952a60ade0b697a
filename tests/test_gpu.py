"""Every CUDA path against the CPU. It needs only the engine's dependencies."""

import faiss
import numpy as np
import pandas as pd
import pytest

from em_dagster import match
from em_dagster.blocking import dense
from em_dagster.config.encoders import FineTuning, LLM2Vec
from em_dagster.encoders import training
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import checkpoint
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.encoders.llm2vec import DecoderEncoder
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.judging.local import LocalModel
from em_dagster.judging.prompts import question
from tests.worlds import CROSS_ENCODER, DECODER, SMALL_MODEL, as_labels, code_book, pairs, two_graphs, two_tables

pytestmark = pytest.mark.gpu
LEFT, RIGHT, TRUTH = code_book(32)
PAIRS = pd.DataFrame({"a": LEFT["text"], "b": RIGHT["text"], "label": [0, 1] * 16})
TRIPLES = pd.DataFrame({"anchor": LEFT["text"], "positive": RIGHT["text"]})


@pytest.fixture(autouse=True)
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch.cuda


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """A small Llama with random weights, which is enough to compare devices."""
    import transformers

    transformers.set_seed(0)
    folder, tokenizer = tmp_path_factory.mktemp("decoder"), transformers.AutoTokenizer.from_pretrained(DECODER)
    shape = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4, "num_attention_heads": 4}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def both(monkeypatch):
    """What a function gives on the CPU in float32, and on the GPU in the given precision."""

    def both(compute, precision="float32"):
        with monkeypatch.context() as patch:
            patch.setenv("EM_DAGSTER_DEVICE", "cpu")
            patch.setenv("EM_DAGSTER_PRECISION", "float32")
            on_cpu = compute()
        monkeypatch.setenv("EM_DAGSTER_PRECISION", precision)
        return on_cpu, compute()

    return both


def opened(kind, decoder, folder=""):
    if kind == "decoder":
        return DecoderEncoder(folder or decoder, None if folder else LLM2Vec())
    return BiEncoder(folder or SMALL_MODEL) if kind == "bi" else CrossEncoder(folder or CROSS_ENCODER)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
@pytest.mark.parametrize("kind", ["bi", "cross", "decoder"])
def test_scores(both, decoder, kind, precision, tolerance):
    on_cpu, on_gpu = both(lambda: opened(kind, decoder).scores(PAIRS), precision)
    assert opened(kind, decoder).model.device.type == "cuda"
    np.testing.assert_allclose(on_gpu, on_cpu, atol=tolerance * max(np.abs(on_cpu).max(), 1))


@pytest.mark.parametrize(
    ("kind", "objective", "examples"),
    [
        ("bi", "supervised", TRIPLES),
        ("cross", "supervised", PAIRS),
        ("decoder", "supervised", TRIPLES),
        ("decoder", "mntp", LEFT[["text"]]),
        ("decoder", "simcse", LEFT[["text"]]),
    ],
)
def test_training_in_mixed_precision_learns_as_on_the_cpu(both, decoder, tmp_path_factory, kind, objective, examples):
    spec = FineTuning(epochs=10, batch_size=16, accumulation=2, learning_rate=3e-4, gradient_checkpointing=True)

    def losses():
        store = tmp_path_factory.mktemp("store")
        tuned = checkpoint(lambda at: opened(kind, decoder, at), {objective: examples}, pd.DataFrame(), "", spec, store)
        assert np.isfinite(opened(kind, decoder, tuned.folder).scores(PAIRS)).all()
        return np.array(tuned.losses[objective])

    on_cpu, on_gpu = both(losses, "bfloat16")
    assert on_gpu[-3:].mean() < on_gpu[:3].mean()
    assert abs(on_gpu.mean() - on_cpu.mean()) < 0.25 * on_cpu[0]  # dropout draws differ between devices


def test_a_killed_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)

    def trained(name, scores):
        (tmp_path / name).mkdir(exist_ok=True)
        module, loss = BiEncoder(SMALL_MODEL).for_training("supervised", FineTuning())
        return training.train(module, TRIPLES, loss, iter(scores).__next__, FineTuning(), tmp_path / name).losses

    with pytest.raises(StopIteration):
        trained("killed", [0.1, 0.2])
    np.testing.assert_allclose(trained("killed", [0.3, 0.4]), trained("whole", [0.1, 0.2, 0.3, 0.4]), atol=0.02)


def test_batches_shrink_when_memory_runs_out(cuda, tmp_path):
    texts = [f"{n} " + "word " * 120 for n in range(256)]
    encoder, spec = BiEncoder(SMALL_MODEL), FineTuning(epochs=1, batch_size=256)
    whole, before = cached_vectors(encoder, texts, None), cuda.memory_stats()["num_ooms"]

    def leave(megabytes):
        cuda.empty_cache()
        cuda.set_per_process_memory_fraction((cuda.memory_reserved() + megabytes * 2**20) / cuda.mem_get_info()[1])

    try:
        leave(100)
        np.testing.assert_allclose(cached_vectors(encoder, texts, None), whole, atol=0.005)
        assert (after := cuda.memory_stats()["num_ooms"]) > before
        leave(1500)
        module, loss = encoder.for_training("supervised", spec)
        examples = pd.DataFrame({"anchor": texts, "positive": texts})
        assert len(training.train(module, examples, loss, None, spec, tmp_path).losses) == 1
        assert cuda.memory_stats()["num_ooms"] > after
    finally:
        cuda.set_per_process_memory_fraction(1.0)


def test_a_local_judge(both, decoder):
    asked = [question("default", text, list(RIGHT["text"][:5])) for text in LEFT["text"][:8]]
    on_cpu, on_gpu = both(lambda: [reply.text for reply in map(LocalModel(decoder).ask, asked)])
    assert on_gpu == on_cpu


def test_jobs(both, monkeypatch, tmp_path_factory):
    left, right, truth = two_graphs()

    def found():
        monkeypatch.setenv("EM_DAGSTER_HOME", str(tmp_path_factory.mktemp("home")))
        graphs = match(left, right, labels=as_labels(sorted(truth)[::3]), encoder=SMALL_MODEL, sdea=True)
        return pairs(match(*two_tables(range(300), range(100, 400))[:2], encoder=SMALL_MODEL).matches), pairs(
            graphs.matches
        )

    on_cpu, on_gpu = both(found, "bfloat16")
    assert on_gpu[0] == on_cpu[0] and len(on_gpu[1] ^ on_cpu[1]) <= 3


@pytest.mark.skipif(not faiss.get_num_gpus(), reason="needs faiss-gpu and a GPU")
@pytest.mark.parametrize("exact_size", [1000, 10])
def test_search_on_the_gpu_is_exact_and_leaves_the_stored_index_on_the_cpu(monkeypatch, exact_size):
    left, right = np.random.default_rng(0).normal(size=(2, 500, 32)).astype(np.float32)
    embeddings = Embeddings("made up", "values", False, np.arange(500), np.arange(500), left, right)
    monkeypatch.setenv("EM_DAGSTER_DEVICE", "cpu")
    exact = dense.search_indexes(embeddings, dense.build_indexes(embeddings))
    monkeypatch.delenv("EM_DAGSTER_DEVICE")
    monkeypatch.setattr("em_dagster.blocking.indexes.EXACT_SIZE", exact_size)
    indexes = dense.build_indexes(embeddings)
    assert isinstance(dense.placed(indexes.left), faiss.GpuIndex)
    found = dense.search_indexes(embeddings, indexes)
    assert len(found.pairs.merge(exact.pairs)) > 0.999 * len(exact.pairs)
    np.testing.assert_allclose(found.left_hubness, exact.left_hubness, atol=1e-4)
    assert faiss.deserialize_index(faiss.serialize_index(indexes.left)).ntotal == 500
