"""A job among the assets of a user's own Dagster project."""

import dagster as dg
import pandas as pd
import pytest

from em_dagster.definitions import job_definitions
from em_dagster.resolving.clusters import Clusters
from tests.worlds import with_duplicates


@pytest.fixture
def project(write, tmp_path):
    """Materializes the selection, in a project with two jobs between two assets of its own."""

    @dg.asset
    def customers():
        with_duplicates(20).to_csv(tmp_path / "customers.csv", index=False)

    @dg.asset(ins={"clusters": dg.AssetIn(["people", "clusters"])}, io_manager_key="memory")
    def count(clusters: Clusters):
        return clusters.table["cluster_id"].nunique()

    files = [
        write(f"{name}.yaml", f"name: {name}\nsources: customers.csv\nout: {name}") for name in ("people", "again")
    ]
    ours = [job_definitions(file, {"customers": customers}) for file in files]

    def project(selection):
        own = dg.Definitions(
            [customers, count], jobs=[dg.define_asset_job("own", selection)], resources={"memory": dg.mem_io_manager}
        )
        return dg.Definitions.merge(own, *ours).resolve_job_def("own").execute_in_process(raise_on_error=False)

    return project


def test_it_runs_as_one_step_between_the_users_assets_and_reports_each_stage(project, tmp_path):
    result = project(dg.AssetSelection.groups("default", "people"))
    assert [event.step_key for event in result.get_step_success_events()] == ["customers", "people_stages", "count"]
    assert (
        result.output_for_node("count") == pd.read_csv(tmp_path / "people/clusters.csv")["cluster_id"].nunique() == 20
    )
    made = {event.asset_key.path[-1]: event.materialization for event in result.get_asset_materialization_events()}
    assert (
        made["matches"].metadata["preview"].records and made["model"].metadata["registered"].value == "models:/people/1"
    )
    assert {each.check_name for each in result.get_asset_check_evaluations() if each.passed} == {
        "unique_ids",
        "enough_rows",
        "cardinality",
    }


def test_a_part_of_its_assets_can_be_materialized(project, tmp_path):
    result = project(dg.AssetSelection.assets(["people", "fields"]).upstream())
    assert result.get_asset_materialization_events()[-1].asset_key.path == ["people", "fields"]
    assert result.success and not (tmp_path / "people").exists()


def test_a_check_can_be_run_alone(project, tmp_path):
    with_duplicates(20).to_csv(tmp_path / "customers.csv", index=False)
    result = project(
        dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey(["people", "source_1_records"]), "unique_ids"))
    )
    assert [each.passed for each in result.get_asset_check_evaluations()] == [True]
    assert result.success and not result.get_asset_materialization_events()


def test_bad_input_fails_the_step_with_its_own_message(project):
    failure = project(dg.AssetSelection.groups("people")).get_step_failure_events()[0].step_failure_data
    assert "customers.csv" in failure.user_failure_data.description
