import dagster as dg
import pandas as pd
import pytest
import yaml

from em_dagster import InputError
from em_dagster.cli.studies import run_studies
from em_dagster.definitions import defs
from em_dagster.resources.instance import open_instance
from em_dagster.resources.tracking import open_client
from em_dagster.storage.home import Home
from em_dagster.studies import cells
from tests.worlds import CROSS_ENCODER, DECODER, SMALL_MODEL, deepmatcher_folder, openea_folder


@pytest.fixture
def run(tmp_path, write, monkeypatch):
    monkeypatch.setenv("EM_DAGSTER_DATA", str(tmp_path / "data"))
    deepmatcher_folder(tmp_path / "data/deepmatcher/dirty_walmart_amazon")
    openea_folder(tmp_path / "data/openea/EN_FR_15K_V2")
    small = {"sample": {"train": 4, "valid": 0, "test": 5}, "max_tokens": 48, "fine_tune": {"epochs": 1}}
    models = {
        "cross": {"name": CROSS_ENCODER, "kind": "cross-encoder", "stands_for": "RoBERTa", "negatives": 1, **small},
        "bi": {"name": SMALL_MODEL, "kind": "bi-encoder", "stands_for": "Mistral-7B", **small},
    }
    profile = {"name": "tiny", "models": {key: {**model, "sets": ["D2", "D4", "D7"]} for key, model in models.items()}}
    sdea = {"text": {"epochs": 1, "pairs": 16}, "neighbours": {"epochs": 1}}
    judges = {"Llama3-8B": {"local": DECODER}}
    profile["seg_align"] = {"sets": ["D7"], "backbone": SMALL_MODEL, "sdea": sdea, "judges": judges, "cases": 2}
    path = write("tiny.yaml", yaml.safe_dump(profile))
    return lambda name, *only, seeds=None: "\n".join(run_studies([name], str(path), seeds, only, None, Home.find()))


def table(name):
    return pd.read_csv(Home.find().folder("studies") / f"tiny/{name}.csv")


def test_a_study_averages_seeds_resumes_and_keeps_its_lineage(run, monkeypatch):
    printed = run("table3", "pairwise", seeds=2)
    assert "D2 (Semi-Rel) is not here" in printed and "(.929)" in printed
    ran = table("table3").query("note != 'not run'")
    assert ran[["set", "row", "model", "n", "seeds", "paper"]].to_numpy().tolist() == [
        ["D4", "pairwise", CROSS_ENCODER, 5, 2, 0.929]
    ]
    assert len(table("table3")) == 114  # every figure of the paper's Table 3
    assert (Home.find().folder("studies") / "tiny/table3.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.setattr(cells, "tune", lambda *_: pytest.fail("trained again"))
    assert run("table3", "pairwise", seeds=2) == printed

    with open_instance(Home.find()) as instance:
        done = instance.get_materialized_partitions(dg.AssetKey(["study_tiny", "tuned_cells"]))
    assert done == {"cross.D4.pairwise.0", "cross.D4.pairwise.1"}
    assert len(open_client(Home.find().folder("mlflow")).search_registered_models()) == 2
    graph = defs().resolve_asset_graph()
    upstream = dg.AssetSelection.assets(["study_tiny", "table3"]).upstream().resolve(graph)
    assert {key.path[1] for key in upstream} >= {"tuned_cells", "checkpoint", "corpus", "D4"}


def test_graph_studies_share_their_checkpoints(run):
    run("table4")
    run("table5")
    assert set(table("table4").query("note != 'not run'")["row"]) == {"names", "walks"}
    assert table("table5").query("row == 'walks, dirty' and set == 'D7'")["ours"].between(0, 1).sum() == 3
    assert len(list(Home.find().checkpoints.glob("*/model"))) == 2


def test_seg_aligns_tables_on_sdea(run):
    for name in ("alignment", "ablation", "segmenter", "hard_simple"):
        run(name, "sdea")
        assert table(name).query("note != 'not run'")["ours"].between(0, 1).all()
    hits = table("alignment").query("set == 'D7' and metric == 'Hits@1'").set_index("row")["ours"]
    assert 0.7 < hits["whole graph"] <= hits["test targets"] <= hits["test targets, judged"]
    assert hits["test targets, judged"] <= hits["test targets, ceiling with a perfect judge"]


def test_a_wrong_name_is_refused(run):
    with pytest.raises(InputError, match="no study 'table99'"):
        run("table99")
    with pytest.raises(InputError, match="no such cell"):
        run("table3", "nothing")
