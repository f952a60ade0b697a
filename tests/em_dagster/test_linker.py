"""One model: fitting, steering, explaining, looking up, updating and saving."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from em_dagster import InputError, Linker, dedupe, match
from tests.lookalikes import households, in_two, shown, variants
from tests.worlds import as_labels, groups, pairs, two_graphs

ROWS = households(80)
NICKNAMED = pd.DataFrame({"id": ["a", "b"], "name": ["Peggy Nowak", "Margaret\x1b Nowak"], "tel": "0117 496 0555"})
FIRMS = pd.DataFrame(
    [
        ("1", "Otterburn Pottery", "AB 120-33", "north"),
        ("2", "Kiln & Clay", "ab12033", "south"),
        ("3", "Saffron Walk Opticians", "CD 771-02", "north"),
        ("4", "Saffron Walk Opticians Ltd", "", "south"),
        ("5", "Tamar Taxis", "0000", "north"),
        ("6", "Wren Joinery", "0000", "north"),
    ],
    columns=["id", "name", "ref", "desk"],
)


def sides(kind):
    if kind == "graphs":
        return two_graphs(60)[:2]
    if kind == "dedupe":
        return (shown(ROWS),)
    return tuple(map(shown, in_two(ROWS if kind == "people" else variants(40))))


@pytest.fixture(scope="module", params=["dedupe", "people", "products"])
def fitted(request):
    given = sides(request.param)
    return Linker(encoder="none").fit(*given), given


def evidence_sum(explanation):
    return explanation.weights.query("evidence != 'competition'")["weight"].sum()


def test_weights_add_up_to_the_probability_of_the_batch(fitted):
    result = fitted[0].result
    for a, b, probability in result.candidates[["left_id", "right_id", "probability"]].to_numpy()[::97]:
        explanation = result.explain(a, b)
        assert explanation.probability == probability
        assert expit(explanation.weights["weight"].sum()) == pytest.approx(probability, abs=1e-3)
        assert explanation.matched == ((a, b) in pairs(result.matches))


@pytest.mark.parametrize("kind", ["dedupe", "people", "graphs"])
def test_a_pair_that_search_never_found_is_explained(kind):
    result = Linker(encoder="none").fit(*sides(kind)).result
    found, ids = pairs(result.candidates), result.candidates
    a, b = next((a, b) for a in ids["left_id"] for b in ids["right_id"] if a != b and not {(a, b), (b, a)} & found)
    explanation = result.explain(a, b)
    assert not explanation.matched and explanation.probability < 0.01
    assert expit(explanation.weights["weight"].sum()) == pytest.approx(explanation.probability, rel=0.01)


def test_an_explanation_is_in_plain_words():
    text = repr(dedupe(NICKNAMED).explain("a", "b"))
    assert text.startswith("a and b: a match") and "a nickname" in text and "\x1b" not in text


def test_explaining_an_unknown_id_is_refused():
    with pytest.raises(InputError, match="no record with the id 'c'"):
        dedupe(NICKNAMED).explain("a", "c")


def test_a_lookup_and_a_saved_model_give_a_pair_the_weight_of_the_batch(fitted, tmp_path):
    linker, (left, *_) = fitted
    linker.save(tmp_path / "model")
    loaded, asked = Linker.load(tmp_path / "model"), left[::23]
    found = loaded.predict(asked, top=3)
    pd.testing.assert_frame_equal(found, linker.predict(asked, top=3))
    found["left_id"] = asked["id"].to_numpy()[found["row"]]
    for a, b, weight in found.query("left_id != id")[["left_id", "id", "weight"]].to_numpy():
        assert evidence_sum(loaded.explain(a, b)) == pytest.approx(weight, abs=1e-3)


def test_an_update_keeps_weights_and_cluster_ids(fitted, tmp_path):
    _, (left, *right) = fitted
    Linker(encoder="none").fit(left[:-10], *right).save(tmp_path / "model")
    before, linker = Linker.load(tmp_path / "model"), Linker.load(tmp_path / "model")
    result = linker.update(left, *right).result
    assert result.metrics["model"] == {"reused": True, "fresh_left": 10, "fresh_right": 10 * (not right)}
    new = result.candidates[result.candidates["left_id"].isin(left["id"][-10:]) & (result.candidates["rank"] == 1)]
    new = new.drop_duplicates("left_id")
    looked_up = before.predict(left.set_index("id").loc[new["left_id"]], top=50)
    weights = looked_up.set_index([new["left_id"].to_numpy()[looked_up["row"]], "id"])["weight"].sort_index()
    known = pairs(new) & set(weights.index)
    assert known and all(
        evidence_sum(linker.explain(*pair)) == pytest.approx(weights[pair], abs=1e-3) for pair in known
    )
    assert set(result.tables["changes"]["change"]) <= {"new", "merged"}


def test_an_unfitted_linker_cannot_predict():
    with pytest.raises(InputError, match="no model yet"):
        Linker().predict({"name": "x"})


def test_a_model_of_one_side_refuses_an_update_with_two():
    linker = Linker().fit(FIRMS)
    with pytest.raises(InputError, match="fitted on one side"):
        linker.update(FIRMS, FIRMS)


def test_saving_overwrites_only_a_model(tmp_path, write):
    linker, notes = Linker().fit(FIRMS), write("mine/notes.txt", "keep")
    with pytest.raises(InputError, match="holds other files"):
        linker.save(notes.parent)
    for _ in range(2):
        linker.save(tmp_path / "model")
    assert notes.read_text() == "keep" and Linker.load(tmp_path / "model").explain(3, 4).matched


def test_the_result_says_what_each_column_was_taken_for(tmp_path):
    result = dedupe(shown(ROWS).assign(line=np.arange(1, len(ROWS) + 1)))
    result.write(tmp_path)
    table = pd.read_csv(tmp_path / "fields.csv").set_index("column")
    assert table["type"].to_dict() == {
        "first": "given_name",
        "last": "family_name",
        "street": "address",
        "zip": "postcode",
        "phone": "phone",
        "born": "birth_date",
        "line": "category",
    }
    assert table["weight_if_same"]["born"] > 5 and table["weight_if_different"]["first"] < -3
    assert "given name (identity): first" in repr(result) and "as noise: line." in repr(result)
    assert "it counts the rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [{"3", "4"}]),
        ({"DESK": "identity"}, []),
        ({"name": "noise", "ref": {"type": "identifier"}}, [{"1", "2"}]),
    ],
)
def test_a_job_sets_a_type_or_a_role(fields, expected):
    assert groups(dedupe(FIRMS, fields=fields).clusters) == set(map(frozenset, expected))


@pytest.mark.parametrize(("fields", "words"), [({"nmae": "text"}, "column 'nmae'"), ({"name": "txt"}, "'text'")])
def test_a_wrong_field_setting_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        dedupe(FIRMS, fields=fields)


def test_must_match_joins_equal_identifiers_but_no_placeholders():
    result = dedupe(FIRMS, rules={"must_match": "ref"})
    assert groups(result.clusters) == {frozenset("12"), frozenset("34")}
    assert list(result.matches["decided_by"]) == ["rule", "model"]
    assert "joins them" in repr(result.explain("1", "2"))


def test_must_match_yields_to_a_label():
    result = dedupe(FIRMS, rules={"must_match": "ref"}, labels=as_labels([], [("1", "2")]))
    assert frozenset("12") not in groups(result.clusters)


def test_must_match_yields_to_another_rule():
    assert not groups(dedupe(FIRMS, rules={"must_match": "ref", "must_agree": "desk"}).clusters)


def test_must_match_joins_two_tables_on_columns_with_different_names():
    right = FIRMS[1::2].rename(columns={"ref": "code"})
    found = match(FIRMS[::2], right, rules={"must_match": [["ref", "code"]]}, encoder="none").matches
    assert found[["left_id", "right_id", "decided_by"]].to_numpy().tolist() == [["1", "2", "rule"], ["3", "4", "model"]]


def test_a_truth_with_non_matches_judges_only_its_own_pairs():
    same = ROWS.groupby("thing")["id"].agg(tuple).loc[lambda ids: ids.map(len) == 2][:5]
    measured = dedupe(shown(ROWS), truth=as_labels(set(same), {(same.iloc[0][0], same.iloc[4][0])})).metrics["measured"]
    assert measured == {"pairs": 5, "precision": 1.0, "recall": 1.0, "f1": 1.0}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (FIRMS[4:], "No match was found"),
        (pd.DataFrame({"name": ["No Name Given"] * 60 + ["Wren Joinery"]}), "One cluster has 60 of the 61"),
        (FIRMS[["id", "name"]], "poorly determined"),
    ],
)
def test_a_doubtful_result_says_so(rows, words):
    assert words in repr(dedupe(rows))


def test_the_command_sets_fields_and_explains(command, tmp_path):
    FIRMS.to_csv(tmp_path / "firms.csv", index=False)
    ran = command("dedupe", "firms.csv", "--out", "out", "--name", "firms", "--field", "ref=identifier:shared")
    assert "identifier (shared): ref" in ran.stdout and (tmp_path / "out/fields.csv").exists()
    assert "3 and 4: a match" in command("explain", "firms", "3", "4").stdout


def test_the_command_refuses_a_field_without_a_setting(command, tmp_path):
    FIRMS.to_csv(tmp_path / "firms.csv", index=False)
    assert "COLUMN=TYPE" in command("dedupe", "firms.csv", "--out", "out", "--field", "ref").stderr
