import numpy as np
import pytest

from em_dagster.judging.local import LocalModel
from em_dagster.judging.prompts import question
from tests.worlds import DECODER


def test_an_answer_does_not_depend_on_the_questions_before_it(monkeypatch):
    monkeypatch.setenv("EM_DAGSTER_PRECISION", "float32")
    model, asked = LocalModel(DECODER), question("default", '"Paris"', ['"Lyon"', '"Paris, France"'])
    first = model.ask(asked).log_probabilities
    assert len(first) == 3 and np.exp(first).sum() == pytest.approx(1, abs=1e-4)
    for other in (asked, question("default", '"Rome"', ['"Roma"']), question("yes-no", "a", ["b"])):
        model.ask(other)
        assert model.ask(asked).log_probabilities == pytest.approx(first, abs=1e-3)
