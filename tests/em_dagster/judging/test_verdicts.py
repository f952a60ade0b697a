import random
import re

import numpy as np
import pandas as pd
import pytest
import yaml

from em_dagster import match
from em_dagster.cli.running import dry_run, run_job
from em_dagster.config.job import load_job
from em_dagster.judging.verdicts import weigh
from em_dagster.storage.home import Home
from tests.chat_server import completion, letters_of, oracle, serving, with_logprobs
from tests.worlds import DECODER, as_labels, look_alikes, pairs, two_graphs

LEFT, RIGHT, TRUTH = look_alikes()
DOUBTFUL = {(a, b) for a, b in TRUTH if int(a[1:]) < 60}
MOSTLY_LABELLED = as_labels(sorted(TRUTH)[20:])
KEY = "sk-made-up-0123"


def judged(script, labels=None, **judge):
    with serving(script) as server:
        judge = {"endpoint": server.url, "model": "scripted", **judge}
        return match(LEFT, RIGHT, labels=labels, encoder="none", cardinality="one-to-one", judge=judge), server.seen


def guesser(body):
    return completion(random.Random(str(body)).choice(letters_of(body)))


@pytest.fixture(scope="module")
def unjudged():
    return pairs(match(LEFT, RIGHT, encoder="none", cardinality="one-to-one").matches)


def test_a_good_judge_passes_the_floor_and_settles_the_hard_cases(unjudged):
    result, seen = judged(oracle)
    assert len(pairs(result.matches) & DOUBTFUL) >= 57 > len(unjudged & DOUBTFUL) + 10
    decided = result.matches[result.matches["decided_by"] == "judge"]
    assert 57 <= len(decided) <= 80 and decided["reason"].str.endswith("chosen by the judge").all()
    assert pairs(result.candidates.query("rank == 1")) >= pairs(decided)
    assert result.metrics["judge"]["usage"]["calls"] == len(seen) < 120


@pytest.mark.parametrize("script", [guesser, lambda _: completion("A"), lambda _: completion("I cannot say.")])
def test_a_judge_that_guesses_or_abstains_changes_nothing_and_is_not_asked_the_hard_cases(script, unjudged):
    result, seen = judged(script)
    assert pairs(result.matches) == unjudged and len(seen) <= 30
    assert "The judge was not applied" in repr(result)


def test_a_judge_that_knows_easy_cases_and_misleads_on_held_out_hard_ones_is_not_applied():
    def contrary(body):
        tag = int(re.search(r'"tag": "(\d+)"', body["messages"][-1]["content"])[1])
        if tag < 1060:
            body["messages"][-1]["content"] = body["messages"][-1]["content"].replace(f'"{tag}"', f'"{tag + 300}"')
        return oracle(body)

    trial = judged(contrary, MOSTLY_LABELLED)[0].metrics["judge"]
    assert not trial["applied"] and trial["trial"]["cases"] >= 10 and "floor" not in trial


def test_a_judge_that_is_right_on_held_out_hard_cases_is_applied():
    assert judged(oracle, MOSTLY_LABELLED)[0].metrics["judge"]["applied"]


def test_log_probabilities_count_though_the_first_choice_is_always_the_same_letter():
    def fond_of_a(body):
        known = oracle(body)[1]["choices"][0]["message"]["content"][-1]
        return with_logprobs({letter: 20 ** (letter == "A") * 9 ** (letter == known) for letter in letters_of(body)})

    result, _ = judged(fond_of_a, MOSTLY_LABELLED)
    assert result.metrics["judge"]["applied"] and pairs(result.matches) == TRUTH
    assert not judged(lambda _: completion("A"), MOSTLY_LABELLED, model="other")[0].metrics["judge"]["applied"]


def test_verdicts_respect_labels_and_cardinality():
    result, _ = judged(oracle, as_labels([("a1", "b301"), ("a3", "b4")], [("a2", "b2")]).assign(reviewed=1))
    found = pairs(result.matches)
    assert result.metrics["judge"]["applied"] and {("a1", "b301"), ("a3", "b4")} <= found and ("a2", "b2") not in found
    assert result.matches["left_id"].is_unique and result.matches["right_id"].is_unique


def test_on_a_graph_verdicts_anchor_one_more_round():
    left, right, truth = two_graphs(named=0.12)
    names = [dict(side.query("predicate == 'label'")[["subject", "object"]].to_numpy()) for side in (left, right)]
    partner = {names[0][a]: names[1][b] for a, b in truth}

    def knowing(body):
        prompt = body["messages"][-1]["content"]
        name = partner[re.search(r'"(\w+ \w+)"', prompt)[1]]
        return completion((re.search(rf'(?m)^(\w)\. .*"{name}"', prompt) or re.search(r"(?m)^(\w)\. none", prompt))[1])

    left, right = (side[(side["predicate"] == "label") | (side.index % 2 == 0)] for side in (left, right))
    plain = match(left, right, encoder="none")
    with serving(knowing) as server:
        result = match(left, right, encoder="none", judge={"endpoint": server.url, "model": "scripted"})
    assert len(pairs(result.matches) & truth) > len(pairs(plain.matches) & truth) + 20
    shared = [each.candidates.query("neighbours > 0").pipe(pairs) & truth for each in (plain, result)]
    assert len(shared[1]) > len(shared[0]) + 10, "the judged pairs count as their neighbours' anchors"


def test_a_dry_run_sends_nothing_the_caps_hold_and_the_key_is_stored_nowhere(write, tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    LEFT.to_csv(tmp_path / "a.csv", index=False)
    RIGHT.to_csv(tmp_path / "b.csv", index=False)
    with serving(oracle) as server:
        judge = {"endpoint": server.url, "model": "scripted", "key_variable": "JUDGE_KEY", "max_calls": 50}
        spec = {"left": "a.csv", "right": "b.csv", "out": "out", "encoder": "none", "cardinality": "one-to-one"}
        job = load_job(write("job.yaml", yaml.safe_dump(spec | {"judge": judge})))
        assert "at most 50 calls" in dry_run(job, Home.find()) and not server.seen and not job.out.exists()
        assert "decided 30 of" in run_job(job, Home.find()) and len(server.seen) == 50
        assert "0 calls, 0 tokens, 50 cached" in run_job(job, Home.find())
    assert server.seen[0]["headers"]["authorization"] == f"Bearer {KEY}"
    assert pairs(pd.read_csv(job.out / "matches.csv").query("decided_by == 'judge'")) <= DOUBTFUL
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_the_judge_stays_within_max_tokens():
    result, seen = judged(oracle, max_tokens=3000)
    assert 0 < len(seen) < 10 and result.metrics["judge"]["usage"]["tokens"] <= 3000


def test_a_small_local_model_does_no_harm(unjudged):
    judge = {"local": DECODER, "options": 2, "max_calls": 30}
    result = match(LEFT, RIGHT, encoder="none", cardinality="one-to-one", judge=judge)
    assert result.metrics["judge"]["floor"]["cases"] == 12 and pairs(result.matches) == unjudged


def test_a_cross_encoder_can_judge_and_loses_no_easy_match(unjudged):
    judge = {"cross_encoder": {"scheme": "pairwise", "fine_tune": {"epochs": 1, "pairs": 10}}, "options": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("em_dagster.stages.tuning.MOST_VALIDATED", 10)
        result = match(LEFT, RIGHT, encoder="none", cardinality="one-to-one", judge=judge)
    lookalikes = {(a, f"b{int(b[1:]) + 300}") for a, b in DOUBTFUL}
    assert result.metrics["judge"]["usage"]["calls"] >= 50
    assert pairs(result.matches) >= unjudged - DOUBTFUL - lookalikes


def test_a_judge_that_always_picks_the_second_option_fails_though_the_scorer_is_usually_wrong():
    rows = pd.DataFrame({"case": np.repeat(range(40), 2), "purpose": "trial", "probability": [0.8, 0.1] * 40})
    rows["label"] = [0, 1] * 30 + [1, 0] * 10
    assert weigh(rows.assign(score=[0, 1] * 40), exclusive=True)[0] == 0
    assert weigh(rows.assign(score=rows["label"]), exclusive=True)[0] > 3


def test_replies_that_end_at_the_token_limit_are_reported():
    assert "Replies ended at reply_tokens" in repr(judged(lambda _: completion("", finish="length"))[0])
