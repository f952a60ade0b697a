import json

import numpy as np
import pandas as pd
import pytest

from em_dagster.config.encoders import FineTuning
from em_dagster.encoders.checkpoints import checkpoint
from em_dagster.encoders.cross import CrossEncoder
from tests.worlds import CROSS_ENCODER, SMALL_MODEL

pytestmark = pytest.mark.usefixtures("float32")


def read(encoder, a, b):
    return encoder.tokenizer.decode(encoder.tokens(pd.DataFrame({"a": [a], "b": [b]}))[0]["input_ids"])


def test_truncation_keeps_both_records():
    encoder = CrossEncoder(CROSS_ENCODER, max_tokens=9)
    assert read(encoder, "red " * 500, "blue sky") == "[CLS] red red red red [SEP] blue sky [SEP]"
    assert read(encoder, "red " * 500, "blue " * 500) == "[CLS] red red red [SEP] blue blue blue [SEP]"
    assert read(encoder, "red [SEP] sky", "blue") == "[CLS] red sky [SEP] blue [SEP]"


def test_the_pairwise_scheme_cuts_long_values_before_it_loses_a_column():
    a, b = json.dumps({"about": "red " * 500, "town": "york"}), json.dumps({"about": "blue", "town": "leeds"})
    text = read(CrossEncoder(CROSS_ENCODER, pairwise=True, max_tokens=40), a, b)
    assert "red, blue" in text and "york, leeds" in text


def test_a_model_with_no_head_learns_one_and_scores_the_same_once_saved(tmp_path):
    pairs = pd.DataFrame({"a": ["red", "red", "blue", "blue"], "b": ["apple", "rope"] * 2, "label": [1, 0, 1, 0]})
    model, spec = CrossEncoder(SMALL_MODEL), FineTuning(epochs=12, learning_rate=3e-4)
    tuned = checkpoint(lambda _: model, {"supervised": pairs}, pd.DataFrame(), "labels", spec, tmp_path)
    scores = CrossEncoder(tuned.folder).scores(pairs)
    assert list(scores > 0) == [True, False, True, False]
    np.testing.assert_allclose(scores, model.scores(pairs), atol=1e-5)


@pytest.mark.parametrize(("labels", "match"), [(["LABEL_0", "LABEL_1"], 1), (["duplicate", "not_duplicate"], 0)])
def test_a_trained_head_of_two_labels_is_kept(tmp_path, labels, match):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(SMALL_MODEL, id2label=dict(enumerate(labels)))
    (tokenizer := AutoTokenizer.from_pretrained(SMALL_MODEL)).save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    logits = model.eval()(**tokenizer("red fox", "a fox", return_tensors="pt")).logits[0].detach()
    scores = CrossEncoder(str(tmp_path)).scores(pd.DataFrame({"a": ["red fox"], "b": ["a fox"]}))
    assert scores[0] == pytest.approx(float(logits[match] - logits[1 - match]), abs=1e-5)
