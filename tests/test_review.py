"""The review app, served for real on loopback and driven in Chromium."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.browsing import faults_of, fits_a_phone
from tests.catalogues import music_catalogues
from tests.servers import BIN, free_port, serving, wait_for
from tests.worlds import EXAMPLES, SMALL_MODEL, households, look_alikes, pairs, read

pytestmark = pytest.mark.ui
ODD = " <img src=x onerror=alert(1)>"


@pytest.fixture
def reviewing(command, page, tmp_path):
    """Runs a job with these arguments, and opens its app."""

    @contextmanager
    def reviewing(*arguments):
        assert command(*arguments, "--out", "out", "--name", "job").returncode == 0
        line = [BIN / "em-dagster", "review", "job", "--no-browser", "--port", str(port := free_port())]
        with (printed := tmp_path / "printed").open("w") as file, serving(line, [port], tmp_path, stdout=file):
            wait_for(lambda: "Ctrl-C" in printed.read_text())
            faults = faults_of(page, url := re.search(r"http://127\.0\.0\.1\S+", printed.read_text())[0])
            page.goto(url)
            yield
            assert not faults

    return reviewing


def click(page, name, role="button"):
    with page.expect_navigation() as arrived:
        page.get_by_role(role, name=name).first.click()
    assert arrived.value.ok and fits_a_phone(page)


def visit(page, name):
    click(page, re.compile(f"^{name}"), "link")


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    click(page, "Search")


def asked(page):
    return tuple(page.locator(".pair th a").all_inner_texts())


def apply(page):
    visit(page, "Apply")
    click(page, "Run the job")
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"step \d+ of \d+"))
    expect(page.get_by_text("The last run had all your answers")).to_be_visible()
    expect(page.get_by_text("The run is done.")).to_be_visible()


def test_a_match_job_with_an_encoder(reviewing, page, tmp_path):
    left, right, _ = look_alikes(100)
    left.assign(id=left["id"] + '&"é', name=left["name"] + ODD).to_csv(tmp_path / "left.csv", index=False)
    right.to_csv(tmp_path / "right.csv", index=False)
    with reviewing("match", "left.csv", "right.csv", "--encoder", SMALL_MODEL, "--cardinality", "one-to-one"):
        search(page, left["street"][70])
        visit(page, "a70")
        for words in ("Matched.", "left.csv", "right.csv", "given name: the same", ODD):
            expect(page.locator("#partners .card")).to_contain_text(words)
        expect(page.locator("#rejected .card")).to_contain_text("Not matched.")
        visit(page, "Compare with any")
        search(page, "b99")
        visit(page, "Compare")
        expect(page.locator(".reason")).to_contain_text("Against: ")

        visit(page, "Questions")
        refused = asked(page)
        for key in "yyuu":
            press(page, key)
        assert asked(page) == refused
        press(page, "n")
        other = page.context.new_page()
        other.goto(page.url)
        accepted = asked(other)
        press(other, "y")
        with page.expect_navigation():  # the older tab shows that pair too
            page.get_by_role("button", name="Same").dblclick()
        visit(page, "Answers")
        expect(page.locator("#answers li")).to_have_count(2)
        apply(page)
    assert json.loads((tmp_path / "out/metrics.json").read_text())["counts"]["embedded"]
    matches = read(tmp_path / "out/matches.csv")
    assert pairs(matches.query("decided_by == 'label'")) == {accepted} and refused not in pairs(matches)


def test_a_dedupe_job(reviewing, page, tmp_path):
    households().to_csv(tmp_path / "couples.csv", index=False)
    with reviewing("dedupe", "couples.csv"):
        visit(page, "Clusters")
        visit(page, "Open its")
        parted = page.locator(".members a").all_inner_texts()
        click(page, "Take out")
        expect(page.get_by_text("Your answers part this cluster")).to_be_visible()
        visit(page, "Search")
        search(page, "100-a")
        visit(page, "100-a")
        visit(page, "Its cluster")
        click(page, "Merge")

        visit(page, "Columns")
        page.get_by_label("The role of town").select_option("noise")
        with page.expect_navigation():
            page.get_by_role("row", name="town").get_by_role("button").last.click()
        visit(page, "Threshold")
        press(page, "End")
        expect(page.locator("#lost li").first).to_be_visible()
        page.get_by_role("spinbutton").fill("0.5")
        click(page, "Save to the job")
        visit(page, "Audit")
        for key in "yyyn":
            press(page, key)
        expect(page.locator(".audit")).to_contain_text("3 of 4 pairs were right")
        apply(page)
    ids, metrics = (
        read(tmp_path / "out/clusters.csv").set_index("id"),
        json.loads((tmp_path / "out/metrics.json").read_text()),
    )
    assert ids["cluster_id"][parted].nunique() == 2 and ids["cluster_id"][["100-a", "100-b", "100-c"]].nunique() == 1
    assert (metrics["cut"], metrics["noise"]) == (0.5, ["town"]) and metrics["audit"]["right"]


def test_a_graph_that_is_deduplicated(reviewing, page, tmp_path):
    files = music_catalogues(tmp_path, 60)[:2]
    with reviewing("dedupe", *(file.name for file in files), "--encoder", "none"):
        for name in ("Columns", "Threshold", "Audit", "Questions", "Clusters", "Open its"):
            visit(page, name)
        parted = page.locator(".members a").all_inner_texts()
        click(page, "Take out")
        apply(page)
    assert read(tmp_path / "out/clusters.csv").set_index("id")["cluster_id"][parted].nunique() == 2


def test_a_graph_job_and_a_run_that_fails(reviewing, page, tmp_path):
    shutil.copytree(EXAMPLES / "places", tmp_path, dirs_exist_ok=True)
    with reviewing("match", "english.ttl", "german.ttl", "--encoder", "none"):
        search(page, "vienna")
        visit(page, "http")
        expect(page.locator("#partners .card")).to_contain_text("what they link to matches")
        expect(page.locator("#partners tr", has_text="Danube")).to_contain_text("Donau")
        for name in ("Clusters", "Columns", "Threshold", "Audit", "Questions"):
            visit(page, name)
        refused = asked(page)
        press(page, "n")

        (tmp_path / "german.ttl").rename(tmp_path / "away")
        visit(page, "Apply")
        click(page, "Run the job")
        expect(page.locator("pre")).to_contain_text("german.ttl")
        expect(page.get_by_role("button", name="Run the job")).to_be_enabled()
        (tmp_path / "away").rename(tmp_path / "german.ttl")
        apply(page)
    assert refused not in pairs(read(tmp_path / "out/matches.csv"))
