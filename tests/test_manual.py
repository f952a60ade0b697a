"""The manual's worked examples give the matches that their pages show, and its links lead somewhere."""

import csv
import re
from pathlib import Path

import pytest

import em_dagster

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE_PAGES = ROOT / "docs/examples"
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def run_first_command(page, **settings):
    """The page's first match or dedupe command as a Python call, on the sources that it names."""
    verb, sources = re.search(r"^em-dagster (match|dedupe) (.*?) --", page.read_text("utf-8"), re.MULTILINE).groups()
    paths = [ROOT / source for source in sources.split()]
    if verb == "match":
        return em_dagster.match(*paths, encoder="none", **settings)
    return em_dagster.dedupe(paths, **settings)


def shown_pairs(page):
    block = re.search(r"```csv\n(left_id,right_id,probability.*?)```", page.read_text("utf-8"), re.DOTALL)[1]
    return {frozenset([row["left_id"], row["right_id"]]) for row in csv.DictReader(block.splitlines())}


def found_pairs(result):
    return set(map(frozenset, result.matches[["left_id", "right_id"]].to_numpy()))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    """Each link as it is written, with the file and the anchor that it names."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("name", ["customers", "suppliers", "addresses", "products", "references"])
def test_an_example_gives_exactly_the_matches_on_its_page(name):
    page = EXAMPLE_PAGES / f"{name}.md"
    assert found_pairs(run_first_command(page)) == shown_pairs(page)


def test_the_graph_example_gives_the_rows_and_the_figures_on_its_page():
    page = EXAMPLE_PAGES / "graphs.md"
    result = run_first_command(page, truth=ROOT / "examples/places/truth.ttl")
    measured, text = result.metrics["measured"], page.read_text("utf-8")
    assert shown_pairs(page) <= found_pairs(result)
    assert f"\n{len(result.matches)} matches between" in text
    assert f"precision {measured['precision']:.3f}, recall {measured['recall']:.3f}" in text


def test_the_label_in_the_customers_example_parts_one_pair_and_no_other():
    page = EXAMPLE_PAGES / "customers.md"
    result = run_first_command(page, labels=ROOT / "examples/customers/labels.csv")
    assert found_pairs(result) == shown_pairs(page) - {frozenset(["C10", "C17"])}


def test_the_readme_shows_matches_of_its_own_command():
    readme = ROOT / "README.md"
    assert shown_pairs(readme) <= found_pairs(run_first_command(readme))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in relative_links(ROOT / "README.md")}
    assert not {page.resolve() for page in PAGES[1:]} - linked
