import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from em_dagster import Linker, dedupe, match
from em_dagster.scoring.learner import Learner, most_likely_change, teaching
from em_dagster.scoring.linear import Linear
from tests.worlds import as_labels, groups, households, look_alikes, pairs


@pytest.mark.parametrize("seed", range(5))
def test_the_change_is_the_posteriors_mode_even_against_a_sure_prior(seed):
    rng = np.random.default_rng(seed)
    features, before, answers = 5 * rng.normal(size=(30, 4)), rng.uniform(-10, 10, 30), rng.integers(2, size=30)

    def loss(change):
        return -np.log(expit((2 * answers - 1) * (before + features @ change))).sum() + change @ change / 2

    assert most_likely_change(features, before, answers) == pytest.approx(minimize(loss, np.zeros(4)).x, abs=1e-3)


def test_a_change_moves_the_linear_model_as_the_features_say():
    evidence = pd.DataFrame({"name: weight": [3.0, -1.0], "characters": [0.9, np.nan], "words": [0.2, 0.4]})
    prior = Linear({"bias": -2.0, "name: weight": 1.0, "characters * words": 2.0, "characters is missing": 1.0})
    learner, change = Learner(prior, evidence.columns), np.array([1.0, -2.0, 0.5, 1.5, -1.0])
    moved = learner.model(change).log_odds(evidence) - prior.log_odds(evidence)
    assert moved == pytest.approx(learner.features(evidence) @ change, abs=1e-5)


def test_labels_that_were_chosen_for_their_answer_do_not_teach():
    labels = pd.DataFrame(
        [(1, True, False), (1, False, False), (0, False, True)], columns=["label", "reviewed", "correction"]
    )
    assert list(teaching(labels).index) == [0]
    assert list(teaching(labels.assign(correction=False)).index) == [0, 1, 2]


def answered(table, same, rounds):
    """The Linker after rounds of five answers to its first questions."""
    linker, answers = Linker().fit(table), []
    for _ in range(rounds):
        asked = [tuple(card.pair.ids.values()) for card in linker.result.review.questions[:5]]
        answers += [(a, b, int(same(a, b)), 1) for a, b in asked]
        linker.fit(table, labels=pd.DataFrame(answers, columns=["left_id", "right_id", "label", "reviewed"]))
    return linker, answers


def test_a_few_answers_change_what_counts_as_the_same_for_pairs_that_were_not_asked():
    table = households()
    before = len(groups(dedupe(table).clusters))
    linker, answers = answered(table, lambda a, b: a.split("-")[0] == b.split("-")[0], 4)
    found = groups(linker.result.clusters)
    assert len(found) > before + 2 * len(answers)
    assert all(len({key.split("-")[0] for key in cluster}) == 1 for cluster in found)
    a, b = next(pair for pair in sorted(pairs(linker.result.matches.query("decided_by == 'model'"))))
    explained = linker.explain(a, b)
    assert expit(explained.weights["weight"].sum()) == pytest.approx(explained.probability, abs=1e-4)


def test_questions_name_no_record_twice_and_none_that_labels_settle():
    left, right, _ = look_alikes()
    labels = as_labels([("a1", "b1")], [("a2", "b2")])
    asked = match(left, right, labels=labels, encoder="none", cardinality="one-to-one").review.questions
    ids = [key for card in asked for key in card.pair.ids.values()]
    assert len(ids) == len(set(ids)) > 50 and not {"a1", "b1"} & set(ids)
    ids = [key for card in dedupe(households()).review.questions for key in card.pair.ids.values()]
    assert len(ids) == len(set(ids)) > 20
