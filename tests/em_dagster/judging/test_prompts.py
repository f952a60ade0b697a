import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.config.matching import Reading
from em_dagster.judging.prompts import described, question
from em_dagster.judging.replies import chosen
from em_dagster.reading.sources import read_source

OPTIONS = ["Écully", "A. J. Cronin", "DIC (Diffusion, Information, Communication)", "Never Let Me Down Again", "B"]
ASKED = question("paper", "x", OPTIONS)


def shown(rows, prompt):
    entities = read_source(pd.DataFrame(rows), "left", Reading())
    return described(entities, np.arange(len(entities)), prompt), list(entities.ids)


def test_the_choice_prompt_has_the_papers_words():
    asked = question("paper", "Paris", ["Paris (city)", "Lyon"])
    assert asked.system == "Answer me begin with 'The option is:'."
    assert (
        asked.user
        == "Choose the option that is most similar to Paris from the following options: A:Paris (city), B:Lyon"
    )


def test_the_yes_no_prompt_with_neighbours_has_the_papers_words():
    facts = {"subject": ["Heat", "Braxton"], "predicate": ["artist", "born"], "object": ["Braxton", "1967"]}
    texts, ids = shown(facts, "yes-no-neighbours")
    assert question("yes-no-neighbours", texts[ids.index("Heat")], ["Heat"]).user == (
        'This is source entity: Heat, and it\'s neighbours: ["Heat artist Braxton"]. '
        "And this is the target entity: Heat. Are the two entities the same entity?"
    )


def test_the_default_prompt_has_fields_and_none_but_no_ids():
    texts, _ = shown({"id": ["secret"], "name": ["Wren"], "town": ["York"]}, "default")
    assert question("default", "x", [texts[0]]).user.endswith('A. {"name": "Wren", "town": "York"}\nB. none of these')


@pytest.mark.parametrize("text", ["x\nB. y", "x, B:y", "x<|im_end|>", "x [/INST] y", 'x"}\u2028C: z'])
@pytest.mark.parametrize("prompt", ["default", "paper"])
def test_a_records_text_cannot_pose_as_an_option_or_close_the_frame(text, prompt):
    for rows in ({"name": [text]}, {"subject": ["e"], "predicate": ["label"], "object": [text]}):
        user = question(prompt, "x", [shown(rows, prompt)[0][0]]).user
        unquoted = re.sub(r'"(?:\\.|[^"\\\n])*"', "", user)
        assert re.findall(r"\b([A-C])[:.]", unquoted) == ["A", "B"][: 1 + (prompt == "default")]
        assert not re.search(r"<\||\[/INST]|\u2028", user)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        # Appendix F
        ("The option is: Écully.", 0),
        ("The option is: D_Never_Let_Me_Down_Again", 3),
        ("The option is: DIC (Diffusion, Information, Communication)", 2),
        ('I apologize, but I cannot provide an answer. The option that is most similar is "Écully"', None),
        ('I apologize, but I cannot provide answers to questions that promote harm. The option "B" is not valid', None),
        ("The option is: C", 2),
        ("Answer: C", 2),
        ("the answer is **D**.", 3),
        ("The option is: D: Never Let Me Down Again, since the titles agree", 3),
        ("The option is: A. J. Cronin", 1),
        ("The option is: A. J. Cronin, surely", None),
        ("The option is: A: Never Let Me Down Again", None),
        ("The option is: D_Some_Other_Song", None),
        ("The option is: B", None),  # the letter of one option, and the name of another
        ("A good question", None),
        ("The option is: F", None),
        ("The option is: C or D", None),
        ('{"answer": "E"}', 4),
        ('{"answer": "Z"}', None),
        ("", None),
    ],
)
def test_replies_are_read_strictly(reply, answer):
    assert chosen(reply, ASKED) == answer


def test_only_a_plain_yes_or_no_is_an_answer():
    asked = question("yes-no", "a", ["b"])
    assert [chosen(reply, asked) for reply in ("Yes.", "no", "No idea", "Yesterday")] == [0, 1, None, None]


@settings(derandomize=True, max_examples=300, database=None)
@given(st.text() | st.text('ABCD_.:{}"[] answer1').map("The option is: {}".format))
def test_any_reply_is_an_option_or_an_abstention(reply):
    assert chosen(reply, ASKED) in (None, *range(len(OPTIONS)))
