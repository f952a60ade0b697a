"""Both UIs and the report, served for real on loopback and driven in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.servers import BIN, free_port, serving, wait_for
from tests.worlds import EXAMPLES, SMALL_MODEL, deepmatcher_folder, read

pytestmark = pytest.mark.ui


@pytest.fixture
def ports(command, tmp_path, monkeypatch):
    """Runs the example once, and gives the ports for Dagster and MLflow."""
    ports = free_port(), free_port()
    monkeypatch.setenv("EM_DAGSTER_MLFLOW_PORT", str(ports[1]))
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    shutil.copytree(EXAMPLES / "suppliers", tmp_path, dirs_exist_ok=True)
    assert command("match", "crm.csv", "invoices.json", "--out", "out", "--name", "suppliers").returncode == 0
    return ports


def see_lineage(page, url):
    """Dagster draws only the assets in view, and its first view varies. So the edges come from the page's own API."""
    page.goto(url)
    expect(page.get_by_text(re.compile(r"View \d\d assets"))).to_be_visible()
    node = 'assetNodeOrError(assetKey: {path: ["suppliers", "scored_pairs"]})'
    query = "{" + node + "{... on AssetNode {dependencyKeys {path}}}}"
    found = page.request.post(url.split("/locations")[0] + "/graphql", data={"query": query}).json()
    assert found["data"]["assetNodeOrError"]["dependencyKeys"] == [{"path": ["suppliers", "scorer"]}]


def test_ui_shows_lineage_materializes_the_job_and_links_to_mlflow(ports, page, tmp_path):
    dagster = f"http://127.0.0.1:{ports[0]}"
    with serving([BIN / "em-dagster", "ui", "--port", str(ports[0])], ports, tmp_path):
        see_lineage(page, f"{dagster}/locations/em_dagster.definitions/jobs/suppliers")
        page.screenshot(path=tmp_path / "lineage.png")

        with (tmp_path / "crm.csv").open("a") as file:
            file.write("013,Pennywort Stationers,11 High Street,Kendal,01632 961 708\n")
        page.get_by_role("button", name="Materialize all").click()
        wait_for(lambda: "013,V-82" in (tmp_path / "out/matches.csv").read_text())

        page.goto(f"{dagster}/assets/suppliers/metric_table")
        link = page.get_by_role("link", name=re.compile(f"127.0.0.1:{ports[1]}")).first.get_attribute("href")
        page.screenshot(path=tmp_path / "asset.png")
        page.goto(link)
        expect(page.get_by_text("counts.matches").first).to_be_visible()
        page.screenshot(path=tmp_path / "mlflow.png")

    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.get_by_text("10 matches between 13 left and 11 right records")).to_be_visible()
    page.screenshot(path=tmp_path / "report.png")


def test_dagster_dev_loads_the_workspace(ports, page, tmp_path):
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(EXAMPLES.parent / name, tmp_path)
    with serving([BIN / "dagster", "dev", "-w", "workspace.yaml", "--port", str(ports[0])], ports[:1], tmp_path):
        see_lineage(page, f"http://127.0.0.1:{ports[0]}/locations/em_dagster/jobs/suppliers")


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
