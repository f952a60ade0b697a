import json
import os
import shutil
import subprocess
import sys
import weakref

import click
import dagster as dg
import pandas as pd
import pytest
import yaml

from em_dagster import InputError
from em_dagster.assets.study_store import KEPT_VALUES, StudyIOManager
from em_dagster.cli.studies import run_studies
from em_dagster.definitions import defs
from em_dagster.resources.instance import open_instance, ui_tags
from em_dagster.resources.mlflow_client import open_client
from em_dagster.resources.store import Store
from em_dagster.storage.home import Home
from tests.worlds import CROSS_ENCODER, DECODER, EXAMPLES, SMALL_MODEL, deepmatcher_folder, openea_folder

SMALL = {
    "sets": ["D2", "D4", "D7"],
    "sample": {"train": 4, "valid": 0, "test": 5},
    "max_tokens": 48,
    "fine_tune": {"epochs": 1},
}
CROSS = {"name": CROSS_ENCODER, "kind": "cross-encoder", "stands_for": "RoBERTa", "negatives": 1, **SMALL}
BI = {"name": SMALL_MODEL, "kind": "bi-encoder", "stands_for": "Mistral-7B", **SMALL}
SDEA = {"text": {"epochs": 1, "pairs": 16}, "neighbours": {"epochs": 1}}
SEG_ALIGN = {
    "sets": ["D7"],
    "backbone": SMALL_MODEL,
    "sdea": SDEA,
    "judges": {"Llama3-8B": {"local": DECODER}},
    "cases": 2,
    "gain": {"cases": {"D7": 3}, "trials": 10, "options": 2},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A data folder with D4 and D7, and without D2."""
    folder = tmp_path_factory.mktemp("data")
    deepmatcher_folder(folder / "deepmatcher/dirty_walmart_amazon")
    openea_folder(folder / "openea/EN_FR_15K_V2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EM_DAGSTER_DATA", str(folder))
        yield


def run(name, *only, seeds=None, models=None):
    """Run a study by a tiny profile, and return what it prints."""
    profile = {"name": "tiny", "models": models or {"cross": CROSS, "bi": BI}, "seg_align": SEG_ALIGN}
    (path := Home.find().folder("cache") / "tiny.yaml").write_text(yaml.safe_dump(profile))
    return "\n".join(run_studies([name], str(path), seeds, only, None, Home.find()))


def table(name):
    return pd.read_csv(Home.find().folder("studies") / f"tiny/{name}.csv")


def key(asset):
    return dg.AssetKey(["study_tiny", asset])


def metadata(asset):
    """Return the metadata of each partition's latest materialization."""
    with open_instance(Home.find()) as instance:
        records = instance.fetch_materializations(key(asset), limit=100, ascending=True).records
    return {record.partition_key: record.asset_materialization.metadata for record in records}


def reused(asset):
    return {partition: found["reused"].value for partition, found in metadata(asset).items()}


@pytest.fixture(scope="module")
def studied(data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EM_DAGSTER_HOME", str(home := tmp_path_factory.mktemp("home")))
        return home, run("table3", "pairwise", seeds=2)


@pytest.fixture
def table3(studied, monkeypatch):
    """What one cell of Table 3 printed, with two seeds. The test goes on in that run's home."""
    monkeypatch.setenv("EM_DAGSTER_HOME", str(studied[0]))
    return studied[1]


def test_a_missing_set_is_named(table3):
    assert "D2 (Semi-Rel) is not here" in table3


def test_a_cell_is_averaged_over_seeds_and_shown_beside_the_papers_figure(table3):
    ran = table("table3").query("note != 'not run'")[["set", "row", "model", "n", "seeds", "paper"]]
    assert ran.to_numpy().tolist() == [["D4", "pairwise", CROSS_ENCODER, 5, 2, 0.929]]
    assert "(.929)" in table3


def test_the_csv_lists_every_figure_of_the_papers_table(table3):
    assert len(table("table3")) == 114


def test_a_chart_is_written(table3):
    assert (Home.find().folder("studies") / "tiny/table3.png").read_bytes().startswith(b"\x89PNG")


def test_a_second_run_prints_the_same_without_training(table3):
    assert run("table3", "pairwise", seeds=2) == table3
    assert reused("checkpoint") == {"cross.D4.pairwise.0": True, "cross.D4.pairwise.1": True}


def test_each_cell_is_a_partition(table3):
    with open_instance(Home.find()) as instance:
        assert instance.get_materialized_partitions(key("tuned_cells")) == {
            "cross.D4.pairwise.0",
            "cross.D4.pairwise.1",
        }


def test_each_checkpoint_is_registered(table3):
    names = {model.name for model in open_client(Home.find().folder("mlflow")).search_registered_models()}
    assert names == {"study_tiny_cross_D4_pairwise_0", "study_tiny_cross_D4_pairwise_1"}


def test_a_tables_lineage_reaches_the_catalogue(table3):
    upstream = dg.AssetSelection.assets(key("table3")).upstream().resolve(defs().resolve_asset_graph())
    assert {each.path[1] for each in upstream} >= {"tuned_cells", "checkpoint", "corpus", "D4"}


@pytest.mark.parametrize("asset", ["tuned_cells", "table3"])
def test_the_link_to_mlflow_comes_before_the_previews(table3, asset):
    assert {next(iter(found)) for found in metadata(asset).values()} == {"mlflow"}


def test_the_commands_runs_name_the_uis_code_location(table3):
    with open_instance(Home.find()) as instance:
        location = {".dagster/repository": ui_tags("study_tiny")[".dagster/repository"]}
        assert instance.get_runs_count(dg.RunsFilter(tags=location)) == instance.get_runs_count() > 0


def test_a_study_that_stopped_resumes_at_the_next_partition(data, tmp_path):
    (no_model := tmp_path / "empty").mkdir()
    with pytest.raises((InputError, click.ClickException)):
        run("table9", "fixed", models={"a": BI, "b": BI | {"name": str(no_model)}})
    run("table9", "fixed", models={"a": BI, "b": BI})
    assert reused("zero_shot_cells") == {"a.D4.fixed.0": True, "b.D4.fixed.0": False}


def test_graph_studies_share_their_checkpoints(data):
    run("table4")
    run("table5")
    assert set(table("table4").query("note != 'not run'")["row"]) == {"names", "walks"}
    assert table("table5").query("row == 'walks, dirty' and set == 'D7'")["ours"].between(0, 1).sum() == 3
    assert len(list(Home.find().checkpoints.glob("*/model"))) == 2


def test_seg_aligns_tables_on_sdea(data):
    for name in ("alignment", "ablation", "segmenter", "hard_simple"):
        run(name, "sdea")
        assert table(name).query("note != 'not run'")["ours"].between(0, 1).all()
    hits = table("alignment").query("set == 'D7' and metric == 'Hits@1'").set_index("row")["ours"]
    assert 0.7 < hits["whole graph"] <= hits["test targets"] <= hits["test targets, judged"]
    assert hits["test targets, judged"] <= hits["test targets, ceiling with a perfect judge"]


def test_sdeas_stages_are_compared_on_the_same_cases(data):
    assert "both stages less untrained" in run("sdea")
    hits, gaps = table("sdea").set_index("row"), table("sdea.differences").set_index(["row", "against"])
    assert (hits["low"] <= hits["ours"]).all() and (hits["ours"] <= hits["high"]).all() and len(gaps) == 6
    gained = hits["ours"]["both stages"] - hits["ours"]["untrained"]
    assert gaps["difference"]["both stages", "untrained"] == pytest.approx(gained)


def test_a_judge_that_fails_its_trial_gains_nothing(data):
    run("gain")
    assert not table("gain").query("metric == 'weight'")["ours"].any()
    assert not table("gain.differences").query("row != 'judge alone'")["difference"].any()


def test_rankings_need_no_sdea_checkpoint_if_no_cell_does(data):
    run("segmenter", "matcher", "5")
    assert set(metadata("rankings")) == {"matcher.D7.0"} and not metadata("sdea_checkpoint")


@pytest.mark.parametrize(
    ("arguments", "message"), [(["table99"], "no study 'table99'"), (["table3", "nothing"], "no such cell")]
)
def test_a_wrong_name_is_refused(data, arguments, message):
    with pytest.raises(InputError, match=message):
        run(*arguments)


def test_only_the_values_read_last_stay_in_memory(tmp_path):
    manager, held = StudyIOManager(Store(tmp_path)), []
    for partition in map(key, "abcdefgh"):
        made = manager.versioned(partition, pd.DataFrame, [], "", lambda: pd.DataFrame({"text": ["a"]}))
        manager.save(partition, made.value)
        held.append(weakref.ref(manager.load(partition, pd.DataFrame)))
    assert sum(value() is not None for value in held) == KEPT_VALUES


def code_versions(folder):
    """Return each study asset's code version in the copy of the package in the folder."""
    code = """import json, em_dagster.definitions as d
print(json.dumps({spec.key.path[1]: spec.code_version for spec in d.defs().resolve_all_asset_specs()}))"""
    # With no data folder, every asset is defined. None is materialized.
    environment = os.environ | {"EM_DAGSTER_HOME": str(folder / "home"), "EM_DAGSTER_DATA": ""}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment))


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    """A folder with a copy of the package, and its code versions."""
    copy = tmp_path_factory.mktemp("package")
    for folder, place in (("em_dagster", ""), ("assets", "assets"), ("resources", "resources")):
        shutil.copytree(EXAMPLES.parent / folder, copy / "em_dagster" / place)
    return copy, code_versions(copy)


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        ({"tuning.py": "# a remark\n", "charts.py": "MORE = 1\n"}, set()),
        ({"tables.py": "MORE = 1\n"}, {"table3"}),
        ({"published.tsv": "table3\tD1\tmore\tRoBERTa\tMRR\t1\n"}, {"table3"}),
        ({"tuning.py": "MORE = 1\n", "segments.py": "MORE = 1\n"}, {"checkpoint", "segments"}),
    ],
)
def test_an_edit_changes_only_the_code_versions_of_the_assets_that_run_it(unedited, tmp_path, edits, changed):
    copy, before = unedited
    shutil.copytree(copy / "em_dagster", tmp_path / "em_dagster")
    for file, line in edits.items():
        with (tmp_path / "em_dagster/studies" / file).open("a") as source:
            source.write(line)
    after = code_versions(tmp_path)
    watched = ["D4", "corpus", "checkpoint", "tuned_cells", "sdea_checkpoint", "rankings", "segments", "table3"]
    assert {asset for asset in watched if before[asset] != after[asset]} == changed
