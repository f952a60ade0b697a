"""Quality on public data, read in its publishers' own layouts. EM_DAGSTER_DATA names the folder."""

import os
from pathlib import Path

import pandas as pd
import pytest

from em_dagster import dedupe, match
from em_dagster.core.files import content_digest
from em_dagster.evaluation.clusters import cluster_quality
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.files import pinned

DATA = Path(os.environ.get("EM_DAGSTER_DATA", "no such folder"))
pytestmark = [pytest.mark.data, pytest.mark.skipif(not DATA.is_dir(), reason="EM_DAGSTER_DATA names no folder")]


def measured(left, right, **settings):
    return match(left, right, encoder="none", **settings).metrics["measured"]


@pytest.mark.parametrize(
    ("folder", "left", "right", "separator", "floor"),
    [("D2", "abt", "buy", "|", 0.97), ("D3", "amazon", "gp", "#", 0.68), ("D10", "imdb", "dbpedia", "|", 0.65)],
)
def test_tables_with_no_labels(folder, left, right, separator, floor):
    a, b, truth = (DATA / "jedai" / folder / f"{name}clean.csv" for name in (left, right, "gt"))
    truth = pd.read_csv(truth, sep=separator, dtype=str).set_axis(["left_id", "right_id"], axis=1)
    assert measured(a, b, truth=truth)["f1"] > floor


def test_labels_of_both_kinds_bring_in_the_trees():
    folder = DATA / "deepmatcher/amazon_google"
    tables = folder / "tableA.csv", folder / "tableB.csv"
    result = match(*tables, labels=folder / "train.csv", truth=folder / "test.csv", encoder="none")
    assert result.metrics["scorer"] == "boosted trees"
    assert result.metrics["measured"]["f1"] > 0.75


def test_the_dbp15k_layout():
    folder = DATA / "srprs/en_de_15k_V1"
    figures = measured(folder, folder, labels=folder / "sup_ent_ids", truth=folder / "ref_ent_ids")
    assert figures["pairs"] == 10_500
    assert figures["against_test_targets"]["hits_at_1"] >= figures["against_whole_source"]["hits_at_1"] > 0.99


def test_the_openea_layout():
    folder = DATA / "moviegraph/tmdb-tvdb"
    assert measured(folder, folder, truth=folder / "ent_links")["f1"] > 0.98


def test_rdf_against_an_oaei_reference():
    folder = DATA / "rdf/spimbench_small"
    figures = measured(folder / "Abox1.nt", folder / "Abox2.nt", truth=folder / "refalign.rdf")
    assert figures["on_truth_entities"]["f1"] > 0.98


@pytest.mark.parametrize(
    ("name", "sizes", "matches"),
    [("D1", (533, 331), 110), ("D3", (441, 483), 132), ("D5", (5118, 7810), 1072), ("en_de", (15_000, 15_000), 15_000)],
)
def test_the_catalogue_reads_each_layout_without_its_leaks(name, sizes, matches):
    data = CATALOGUE[name].read(DATA / CATALOGUE[name].folder)
    assert (len(data.left), len(data.right), len(data.matches("train", "valid", "test"))) == (*sizes, matches)
    assert "class" not in data.right.columns
    assert not data.left.attributes.query("column == 'category'")["value"].str.contains(r"\d$").any()
    assert abs(data.matches("test")[["left", "right"]].corr().to_numpy()[0, 1]) < 0.5 or data.left.is_graph


def test_the_pinned_checksums_are_those_of_the_files():
    rows = [row for entry in CATALOGUE.values() for row in pinned(entry.folder)]
    assert len(rows) > 60
    assert all(content_digest(DATA / row["file"]) == row["sha256"] for row in rows)


def test_deduplicating_people():
    rows = pd.read_csv(DATA / "splink/febrl/dataset3.csv", dtype=str, skipinitialspace=True)
    clusters = dedupe(rows, id="rec_id").clusters
    assert cluster_quality(clusters["cluster_id"], clusters["id"].str.split("-").str[1])["f1"] > 0.995
