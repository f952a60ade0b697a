import random

import numpy as np
import pandas as pd
import pytest

from em_dagster import Linker
from em_dagster.comparing import fitted
from em_dagster.model import lookup
from tests.worlds import SMALL_MODEL, two_tables, with_duplicates, word


@pytest.mark.parametrize("kind", ["match", "dedupe", "dedupe by keys alone"])
def test_rows_get_the_same_answers_together_as_alone(kind, monkeypatch):
    monkeypatch.setattr(lookup, "BATCH", 5)
    if kind == "dedupe by keys alone":
        monkeypatch.setattr(fitted, "MANY_RECORDS", 0)
        monkeypatch.setattr(fitted, "ENOUGH_RULES", 1)
    sides = two_tables(range(100), range(10, 110))[:2] if kind == "match" else [with_duplicates()]
    linker, rows = Linker(encoder="none").fit(*sides), sides[0][10:16].to_dict("records")
    rows = [rows[0], {}, *rows]  # the two equal rows must not compete for their partner
    alone = pd.concat([linker.predict(row).assign(row=at) for at, row in enumerate(rows) if row], ignore_index=True)
    pd.testing.assert_frame_equal(linker.predict(rows), alone, atol=1e-5)
    assert alone.query("rank == 1")["match"].all()


@pytest.mark.parametrize("within", [False, True])
def test_records_read_only_for_their_keys_are_in_the_blocks_that_the_run_put_them_in(within):
    sides = [with_duplicates()] if within else two_tables(range(100), range(10, 110))[:2]
    parts = Linker(encoder="none").fit(*sides)._fitted.parts
    fields, left = parts.serving.fields, parts.sides[0]
    expected = fields.blocks(fields.comparer(*parts.sides))[: len(left)]
    assert expected.any()
    np.testing.assert_array_equal(fields.blocks_of(left), expected)


def test_a_pair_of_a_partly_embedded_job_has_one_weight_in_the_run_a_lookup_an_explanation_and_an_update(tmp_path):
    rng = random.Random(0)
    words = [word(rng) for _ in range(16)]
    titles = list(dict.fromkeys(tuple(rng.sample(words, 4)) for _ in range(300)))
    left = pd.DataFrame({"title": map(" ".join, titles)}).rename_axis("id").reset_index()
    right = left.assign(title=[" ".join([*title[:3], rng.choice(words)]) for title in titles])
    linker = Linker(encoder=SMALL_MODEL, embed_limit=300).fit(left, right)
    linker.save(tmp_path / "model")
    linear = Linker.load(tmp_path / "model")._fitted.parts.serving.scorer.base.linear

    def weighed(result):
        pairs = result.candidates.set_index(["left_id", "right_id"])
        return pairs[["meaning"]].assign(weight=linear.log_odds(pairs.iloc[:, 2:]))

    def check_lookups(rows, pairs):
        found = linker.predict(rows)
        found = found.set_index([rows["id"].to_numpy()[found["row"]], "id"]).rename_axis(pairs.index.names)
        both = pairs.join(found["weight"].rename("looked_up"), how="inner")
        assert both["meaning"].notna().any() and both["meaning"].isna().any()
        np.testing.assert_allclose(both["looked_up"], both["weight"], atol=1e-3)

    check_lookups(left, first := weighed(linker.result))
    a, b = first.dropna().index[0]
    today = left.assign(id=left["id"].replace(a, 1000))[: len(left) - 30]
    second = weighed(linker.update(today, right[right["id"].isin([b, *range(270)])]).result)
    check_lookups(today, second)
    renamed = second.loc[1000].dropna()["weight"].align(first.loc[a]["weight"], join="inner")
    assert len(renamed[0]) and np.allclose(*renamed, atol=1e-3)
    explained = linker.explain(1000, other := renamed[0].index[0]).weights.query("evidence != 'competition'")
    assert explained["weight"].sum() == pytest.approx(first.loc[(a, other), "weight"], abs=2e-3)
