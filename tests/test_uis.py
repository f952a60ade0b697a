"""Both UIs and the report, served for real on loopback and driven in Chromium."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.servers import BIN, free_port, serving, wait_for
from tests.worlds import EXAMPLES, SMALL_MODEL, deepmatcher_folder, read

pytestmark = pytest.mark.ui
MATCH = ("match", "crm.csv", "invoices.json", "--out", "out", "--name", "suppliers")
JOB = "/locations/em_dagster.definitions/jobs/suppliers"


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """The example, run twice by the command and then served: its folder, Dagster's URL, and MLflow's as printed."""
    folder, ports = tmp_path_factory.mktemp("ui"), (free_port(), free_port())
    shutil.copytree(EXAMPLES / "suppliers", folder, dirs_exist_ok=True)
    environment = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
    environment |= {"EM_DAGSTER_HOME": str(folder / "home"), "EM_DAGSTER_MLFLOW_PORT": str(ports[1])}
    for _ in range(2):
        subprocess.run([BIN / "em-dagster", *MATCH], cwd=folder, env=environment, check=True, capture_output=True)
    line, printed = [BIN / "em-dagster", "ui", "--port", str(ports[0])], folder / "printed"
    with printed.open("w") as output, serving(line, ports, folder, env=environment, stdout=output):
        wait_for(lambda: "Ctrl-C" in printed.read_text())
        yield SimpleNamespace(
            folder=folder, environment=environment, **dict(re.findall(r"(\w+) +(http\S+)", printed.read_text()))
        )


def follow(page, entry):
    """Open the link in an asset's metadata."""
    page.goto(
        page.get_by_role("row", name=re.compile(f"^{entry}"))
        .get_by_role("link", name="127.0.0.1")
        .get_attribute("href")
    )


def test_runs_from_the_command_line_are_in_the_jobs_runs_tab(ui, page):
    page.goto(f"{ui.Dagster}{JOB}")
    page.get_by_role("tab", name="Runs").click()
    expect(page.get_by_text("Success", exact=True)).to_have_count(2)


def test_lineage_leads_from_the_records_to_the_raw_file_and_its_path(ui, page):
    page.goto(f"{ui.Dagster}/assets/suppliers/left_records")
    page.get_by_role("link", name="left_raw").first.click()
    expect(page.get_by_text("External Asset")).to_be_visible()
    expect(page.get_by_text(str(ui.folder / "crm.csv"))).to_be_visible()


def test_a_preview_has_the_users_ids_and_stands_below_the_link(ui, page):
    page.goto(f"{ui.Dagster}/assets/suppliers/scored_pairs")
    link, cell = (
        page.get_by_role("link", name="127.0.0.1").first,
        page.get_by_role("cell", name="V-12", exact=True).first,
    )
    assert link.bounding_box()["y"] < cell.bounding_box()["y"]


def test_an_asset_links_to_its_mlflow_run(ui, page):
    page.goto(f"{ui.Dagster}/assets/suppliers/metric_table")
    follow(page, "mlflow")
    expect(page.get_by_text("counts.matches").first).to_be_visible()


def test_the_model_links_to_its_version_after_a_run_that_changed_nothing(ui, page):
    page.goto(f"{ui.Dagster}/assets/suppliers/model")
    follow(page, "version in MLflow")
    expect(page.get_by_role("heading", name="Version 1")).to_be_visible()
    expect(page.get_by_text("champion").first).to_be_visible()


def test_the_printed_mlflow_link_opens_on_the_jobs_runs(ui, page):
    page.goto(ui.MLflow)
    expect(page.get_by_text("2 matching runs")).to_be_visible()


def test_the_job_is_materialized_from_the_ui(ui, page):
    """It comes after the tests that count the runs."""
    with (ui.folder / "crm.csv").open("a") as file:
        file.write("013,Pennywort Stationers,11 High Street,Kendal,01632 961 708\n")
    page.goto(f"{ui.Dagster}{JOB}")
    page.get_by_role("button", name="Materialize all").click()
    wait_for(lambda: "between 13 left" in (ui.folder / "out/report.html").read_text())
    page.goto((ui.folder / "out/report.html").as_uri())
    expect(page.get_by_text("10 matches between 13 left and 11 right records")).to_be_visible()


def test_dagster_dev_loads_the_workspace(ui, page, tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(EXAMPLES.parent / name, tmp_path)
    line = [BIN / "dagster", "dev", "-w", "workspace.yaml", "--port", str(port := free_port())]
    with serving(line, [port], tmp_path, env=ui.environment):
        page.goto(f"http://127.0.0.1:{port}{JOB}")
        expect(page.get_by_text("View 15 assets")).to_be_visible()


def test_a_study_is_backfilled_from_the_ui_and_shows_its_chart(page, write, tmp_path, home, monkeypatch):
    monkeypatch.setenv("EM_DAGSTER_DATA", str(tmp_path / "data"))
    deepmatcher_folder(tmp_path / "data/deepmatcher/dirty_walmart_amazon")
    model = f"{{name: {SMALL_MODEL}, kind: bi-encoder, sets: [D4], studies: [table9], sample: {{test: 3}}}}"
    write("home/studies/tiny.yaml", f"{{name: tiny, models: {{small: {model}}}}}")
    ports = free_port(), free_port()
    dagster = f"http://127.0.0.1:{ports[0]}"
    with serving([BIN / "em-dagster", "ui", "--port", str(ports[0]), "--mlflow-port", str(ports[1])], ports, tmp_path):
        page.goto(f"{dagster}/assets/study_tiny/table9?view=lineage&lineageScope=upstream&lineageDepth=9")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        page.screenshot(path=tmp_path / "dialog.png")
        page.get_by_role("button", name=re.compile("^Launch")).click()
        wait_for((home / "studies/tiny/table9.png").exists)
        assert len(read(home / "studies/tiny/table9.csv").query("note != 'not run'")) == 5
        page.goto(f"{dagster}/assets/study_tiny/table9")
        page.get_by_role("row", name=re.compile("^chart")).get_by_text("Show Markdown").first.click()
        expect(page.get_by_role("img", name="chart", exact=True)).to_be_visible()
        page.screenshot(path=tmp_path / "study.png")
