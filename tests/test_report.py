"""report.html, opened from its file in Chromium."""

import openpyxl
import pytest
from playwright.sync_api import expect

from em_dagster import dedupe, match
from tests.browsing import faults_of, fits_a_phone, saved_by
from tests.worlds import as_labels, households, look_alikes, pairs, read

pytestmark = pytest.mark.ui
LEFT, RIGHT, _ = look_alikes()
LEFT = LEFT.assign(id='=</script>"' + LEFT["id"], name=LEFT["name"] + " <img src=x onerror=alert(1)>")
SETTINGS, TOLD = {"encoder": "none", "cardinality": "one-to-one"}, (LEFT["id"][200], "b200")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    match(LEFT, RIGHT, labels=as_labels([TOLD]), **SETTINGS).write(folder := tmp_path_factory.mktemp("out"))
    return folder


@pytest.fixture
def report(out, page):
    faults = faults_of(page, url := (out / "report.html").as_uri())
    page.goto(url)
    yield page
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_answers_by_keyboard_outlast_a_reload_and_come_back_as_labels(report, out, tmp_path):
    expect(report.locator("#review .card:visible mark").first).to_be_visible()
    press(report, "y", "n", "y", "ArrowLeft", "u")
    report.reload()
    expect(report.get_by_role("status")).to_contain_text("Pair 3 of 60, 2 answered")
    labels = saved_by(report, tmp_path / "labels.csv")

    book = openpyxl.load_workbook(out / "review.xlsx")
    yes, no = ((row[0].value, row[1].value) for row in book.active[2:3])
    assert book.active["A2"].data_type == "s" and read(labels)["left_id"].str.startswith("'=").all()
    book.active["C2"], book.active["C3"] = "yes", 0
    book.save(tmp_path / "answers.xlsx")
    for source in (labels, tmp_path / "answers.xlsx"):
        matches = match(LEFT, RIGHT, labels=source, **SETTINGS).matches
        assert pairs(matches.query("decided_by == 'label'")) == {TOLD, yes} and no not in pairs(matches)


def test_undo_takes_back_the_answers_just_given(report):
    press(report, "y", "n", "n", "u", "u")
    expect(report.get_by_role("status")).to_have_text("Pair 2 of 60, 1 answered")


def test_typing_elsewhere_and_a_second_click_answer_nothing(report):
    report.get_by_role("button", name="Same").dblclick()
    report.mouse.wheel(0, 5000)
    expect(report.locator("#review")).not_to_be_in_viewport()
    press(report, "y", "n")
    report.get_by_role("heading", name="em-dagster report").click()
    press(report, "y", "n")
    expect(report.get_by_role("status")).to_have_text("Pair 2 of 60, 1 answered")


def test_an_older_tab_saves_the_other_tabs_answers_too(report, tmp_path):
    press(report, "y")
    other = report.context.new_page()
    other.goto(report.url)
    press(other, "n", "n")
    expect(report.get_by_role("status")).to_contain_text("3 answered")
    assert list(read(saved_by(report, tmp_path / "labels.csv"))["label"]) == ["1", "1", "0", "0"]


def test_a_dedupe_report_counts_each_record_once_and_explains_its_cards(page, write, tmp_path):
    households().to_csv(table := tmp_path / "couples.csv", index=False)
    dedupe(table).write(tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.get_by_text("Each of the 330 records once")).to_be_visible()
    for words in ("couples.csv", "this job's threshold of 38%", "For: "):
        expect(page.locator("#review .card:visible")).to_contain_text(words)
    assert "log-odds" not in page.inner_text("body") and fits_a_phone(page)
