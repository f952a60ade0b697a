import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from em_dagster import InputError, dedupe, match
from em_dagster.scoring.pairs import NO_PAIRS
from tests.worlds import pairs, two_tables, with_duplicates


@pytest.fixture(scope="module")
def result():
    return dedupe(with_duplicates(400))


def test_the_interval_is_clopper_pearsons(result):
    sheet = result.audit_sample().assign(label=[1] * 90 + [0] * 10)
    audit, expected = result.audit(sheet), binomtest(90, 100).proportion_ci()
    assert (audit.precision, audit.low, audit.high) == pytest.approx((0.9, *expected))
    assert "probability" not in sheet and sheet["left"].str.contains("name: ").all()


def test_the_interval_holds_the_precision_where_errors_come_in_clusters(result):
    every = result.sampled(0).pairs
    cluster = pd.factorize(result.clusters.set_index("id")["cluster_id"][result.sampled(0).left.ids])[0]
    true = (cluster[every["left"]] % 5 > 0).mean()
    held = 0
    for seed in range(100):
        sample = result.sampled(seed)
        asked = sample.pairs[:100]
        audit = sample.measured(asked.assign(label=cluster[asked["left"]] % 5 > 0), NO_PAIRS)
        held += audit.low <= true <= audit.high
    assert held >= 90


def test_skipping_the_hard_pairs_cannot_flatter_the_interval(result):
    sheet = result.audit_sample()
    skipping = result.audit(sheet.assign(label=[None] * 10 + [1] * 90))
    honest = result.audit(sheet.assign(label=[0] * 10 + [1] * 90))
    assert (skipping.skipped, skipping.low, skipping.high) == (10, honest.low, 1)
    assert result.audit(sheet.assign(label=[1] * 30 + [None] * 70)).skipped == 0


def test_mending_an_audited_pair_does_not_flatter_the_figure():
    left, right, _ = two_tables(range(200), range(200))
    sheet = (first := match(left, right, encoder="none")).audit_sample(50).assign(label=[0] * 5 + [1] * 45)
    mended = match(left, right, encoder="none", labels=sheet[:5].assign(correction=1))
    assert not pairs(sheet[:5]) & pairs(mended.matches)
    assert mended.audit(sheet).precision == first.audit(sheet).precision == 0.9


def test_a_sample_outlasts_new_rows_and_a_whole_result_has_no_doubt():
    left, right, _ = two_tables(range(200), range(200))
    small, large = (match(rows, right, encoder="none") for rows in (left[:190], left))
    assert len(pairs(small.audit_sample(50)) & pairs(large.audit_sample(50))) > 42
    assert pairs(large.audit_sample(50)) != pairs(large.audit_sample(50, seed=1))
    sheet = large.audit_sample(1000)
    audit = large.audit(sheet.assign(label=np.arange(len(sheet)) > 0))
    assert audit.low == audit.precision == audit.high < 1


@pytest.mark.parametrize(("change", "message"), [({}, "No matched pair"), ({"label": "mark"}, "no column label")])
def test_a_sheet_with_no_answers_is_refused(result, change, message):
    with pytest.raises(InputError, match=message):
        result.audit(result.audit_sample().rename(columns=change))
