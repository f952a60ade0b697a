import numpy as np
import pandas as pd
import pytest

from em_dagster import InputError, match
from em_dagster.config.encoders import FineTuning
from em_dagster.encoders import training
from em_dagster.encoders.pretrained import BiEncoder
from tests.worlds import SMALL_MODEL, code_book, two_tables

pytestmark = pytest.mark.usefixtures("float32")
LEFT, RIGHT, _ = code_book(8)
EXAMPLES = pd.DataFrame({"anchor": LEFT["text"], "positive": RIGHT["text"], "negative": list(RIGHT["text"][::-1])})


def trained(folder, scores, **settings):
    """Train, and return the history and one vector. Validation takes `scores` in turn; running out acts as a kill."""
    folder.mkdir(exist_ok=True)
    encoder, spec = BiEncoder(SMALL_MODEL), FineTuning(**{"batch_size": 2, "accumulation": 2, **settings})
    module, loss = encoder.for_training("supervised", spec)
    history = training.train(module, EXAMPLES, loss, iter(scores).__next__, spec, folder)
    return history, encoder.encode(["red north"])


def test_a_killed_run_resumes_to_the_same_model_with_or_without_gradient_checkpointing(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)
    whole, vector = trained(tmp_path / "whole", [0.1, 0.2, 0.3], epochs=2)
    with pytest.raises(StopIteration):
        trained(tmp_path / "killed", [0.1, 0.2], epochs=2)
    resumed, again = trained(tmp_path / "killed", [0.3], epochs=2, gradient_checkpointing=True)
    assert resumed.scores == whole.scores
    np.testing.assert_allclose(resumed.losses, whole.losses, atol=1e-4)
    np.testing.assert_allclose(again, vector, atol=1e-5)


def test_training_stops_early_and_returns_to_its_best_epoch(tmp_path):
    history, vector = trained(tmp_path / "a", [0.1, 0.5, 0.4, 0.3], epochs=9, patience=2)
    assert (len(history.losses), history.best_epoch) == (6, 1)
    np.testing.assert_allclose(trained(tmp_path / "b", [0.1, 0.5, 0.4], epochs=9, patience=1)[1], vector, atol=1e-6)


def test_a_batch_that_does_not_fit_is_halved(tmp_path):
    import torch

    layer, sizes = torch.nn.Linear(1, 1), []

    def loss(batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return layer(torch.ones(len(batch), 1)).float().sum()

    history = training.train(layer, EXAMPLES, loss, None, FineTuning(epochs=1, batch_size=8), tmp_path)
    assert (sizes, len(history.losses)) == ([8, 4, 2, 2, 2, 2], 1)


def test_an_encoder_that_does_not_win_is_not_used():
    table = two_tables(range(80), range(80))[1]
    metrics = match(table, table, encoder=SMALL_MODEL, fine_tune={"epochs": 1, "pairs": 10}).metrics
    assert metrics["encoder"] == SMALL_MODEL
    assert [metrics["fine_tune"][key] for key in ("trained_on", "used", "pretrained_mrr")] == [
        "confident pairs",
        False,
        1,
    ]


def test_too_few_matches_are_refused():
    with pytest.raises(InputError, match="needs about 50 matches"):
        match(LEFT, RIGHT, fine_tune=True)
