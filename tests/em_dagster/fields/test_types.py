"""How two values of each type compare, and what columns are taken for."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster import dedupe, match
from em_dagster.comparing.fitted import fit_fields
from em_dagster.comparing.levels import level_of
from em_dagster.config.matching import ColumnType, FieldSetting, Reading
from em_dagster.fields.catalogue import TYPES
from em_dagster.fields.dates import read_date
from em_dagster.reading.sources import read_source
from tests.worlds import pairs, two_graphs


def records(**columns):
    return read_source(pd.DataFrame(columns), "left", Reading())


def findings(kind, a, b):
    """Return the level at which a and b agree, in each field that a column of this type makes."""
    sides = records(x=[a]), records(x=[b])
    comparer = fit_fields({"x": FieldSetting(type=kind)}, *sides).comparer(*sides)
    levels = level_of(comparer(pd.DataFrame({"left": [0], "right": [0]}))[0])
    return {
        field.type: TYPES[field.type].levels[at].words
        for field, at in zip(comparer.fields, levels, strict=True)
        if at >= 0
    }


@pytest.mark.parametrize(
    ("kind", "a", "b", "field", "words"),
    [
        ("full_name", "Alexy I of Moscow", "Alexy II of Moscow", "name_suffix", "different"),
        ("full_name", "Patriarch Paisius of Constantinople", "Paisius of Constantinople", "given_name", "the same"),
        ("full_name", "Prince Adeyemi", "Adeyemi, Prince", "given_name", "the same"),
        ("full_name", "Bill Hartley", "HARTLEY, William", "given_name", "a nickname"),
        ("full_name", "Dr. Ann van Dijk", "A. van Dijk", "given_name", "the same initial"),
        ("full_name", "Knight Graham", "Graham Knight", "family_name", "the same"),
        ("full_name", "Owen Lewis", "Lewis Brook", "family_name", "different"),
        ("full_name", "Daniel Roth", "Daniela Roth", "given_name", "similar, but two known names"),
        ("full_name", "Carl Ellis Jr.", "Carl Ellis, Sr", "name_suffix", "different"),
        ("full_name", "Eva Ruiz Soto", "Ruiz Soto, Eva", "given_name", "the same"),
        ("full_name", "Eva Ruiz (Sales)", "Eva Ruiz", "family_name", "the same"),
        ("full_name", "Eva Ruiz (Sales)", "Ruiz, Eva (Finance)", "name_aside", "different"),
        ("full_name", "John Gardner Murray", "John Gregory Murray", "middle_name", "different"),
        ("full_name", "John G. Murray", "John Gregory Murray", "middle_name", "the same"),
        ("text", "Tuning a database, part I", "Tuning a database, part II", "text", "a number or an option replaced"),
        ("address", "Rose Cottage, Church Ln", "Rose Cottage, Church Lane", "address", "the same"),
        ("address", "Church Ln", "Church Lane", "address", "the same street, with no number to compare"),
        ("organisation", "Waketon Medical P.L.C.", "WAKETON MEDICAL", "organisation", "the same words"),
        (
            "organisation",
            "Winworth Eng",
            "Winworth Engineering Ltd",
            "organisation",
            "the same words, spelled differently",
        ),
        (
            "organisation",
            "NPD Tolvik",
            "National Petroleum Development Tolvik",
            "organisation",
            "the same words, spelled differently",
        ),
        ("organisation", "Varga Holdings Ltd", "Varga Ltd", "organisation", "one word replaced"),
        ("address", "Flat A, 40 Mill Rd, N1 4NG", "40a MILL ROAD N14NG", "address", "the same"),
        ("address", "3/19 Oak Ln", "Apt 3, 19 Oak Lane", "address", "the same"),
        ("address", "Lindenstr. 6", "Lindenstraße 6", "address", "the same"),
        ("address", "Flat 3, 13 Oak Lane", "Flat 13, 3 Oak Lane", "address", "another number in the same street"),
        ("address", "Flat 3, 13 Oak Lane", "13 Oak Lane #4", "address", "another flat in the same building"),
        ("address", "13 Oak Lane", "15 Oak Lane", "address", "another number in the same street"),
        ("coordinates", "51.5147, -0.0451", "POINT (-0.0449 51.5148)", "coordinates", "within 25 m"),
        ("phone", "+44 (0)113 496 0101", "0113 4960101", "phone", "the same"),
        ("phone", "001 212 555 0188; 212 555 0100", "(212) 555-0100 x12", "phone", "the same"),
        ("email", "Ann <Ann+shop@mail.example>", "ann@mail.example", "email", "the same"),
        ("url", "https://www.kiln.example/", "kiln.example", "url", "the same"),
        ("identifier", "GB 207 1305 42", "207130542", "identifier", "the same but for a prefix"),
        ("date", "3. März 2024", "5 de marzo de 2024", "date", "up to 3 days later"),
        ("amount", "1.250,00 €", "-1,250.00", "amount", "the same"),
        ("pages", "pp. 322-331", "322--31", "pages", "the same"),
        ("text", "Rocky II", "Rocky 2", "text", "the same words"),
        ("text", "Annual report part 1", "Annual report part 2", "text", "a number or an option replaced"),
        ("text", "Harbour Lane Bakery", "Harbour Lane Dental", "text", "one word replaced"),
        ("size", "1 l", "1000ml", "size", "the same"),
        ("colour", "Schwarz", "black", "colour", "the same"),
        ("model", "KX-200", "KX300", "model", "different"),
    ],
)
def test_two_values_agree_at_the_expected_level(kind, a, b, field, words):
    assert findings(kind, a, b)[field] == words


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(ColumnType.__args__), *[st.text("ab1 09-/,.@|+é青", max_size=14)] * 2)
def test_any_text_compares_as_any_type_and_has_no_conflict_with_itself(kind, a, b):
    findings(kind, f"{a}0", f"{b}1")
    assert "different" not in findings(kind, f"{a}1", f"{a}1").values()


def test_an_address_may_be_all_zeros():
    assert dedupe(pd.DataFrame({"address": ["0 0 Mill Lane", "7 Tan Yard"]})).matches.empty


def test_a_two_digit_year_of_birth_is_not_in_the_future():
    year = date.today().year + 1
    assert read_date(f"14-mar-{year % 100:02}", birth=True) == f"{year - 100}0314"
    assert read_date(f"14 mars {year % 100:02}") == f"{year}0314"


@pytest.mark.parametrize("headers", [["Vorname", "Nachname", "Geburtsjahr", "Monat", "Tag", "Telefon"], list("uvwxyz")])
def test_types_are_inferred_in_other_languages_and_from_values_alone(headers):
    columns = [
        ["Uwe", "Sabine", "Jürgen", "Petra"],
        ["Schmidt", "Müller", "Becker", "Hoffmann"],
        [1937, 1956, 1988, 2001],
        [11, 2, 7, 12],
        [28, 3, 17, 30],
        ["030 23125 001", "+49 30 23125002", "030/23125003", "030 23125 004"],
    ]
    types = dedupe(pd.DataFrame(dict(zip(headers, columns, strict=True)))).fields["type"]
    assert list(types) == ["given_name", "family_name", "birth_year", "birth_month", "birth_day", "phone"]


def test_a_guardians_name_is_not_the_persons():
    pupils = ["Ana Ruiz", "Pablo Ruiz", "Marta Soler", "Hugo Soler", "Irene Vidal"]
    rows = pd.DataFrame({"a": ["Carmen Ortega"] * 2 + ["Jorge Pastor"] * 2 + ["Elena Cano"], "b": pupils})
    assert dedupe(rows).fields.query("field == 'given name'")["column"].tolist() == ["b"]


def test_an_offset_between_the_sides_is_learned():
    rng = np.random.default_rng(0)
    firm, net = [f"Firm {word}" for word in two_graphs(60)[0]["object"][:60]], rng.uniform(50, 900, 90).round(2)
    day = np.datetime64("2025-01-01") + rng.integers(300, size=90)
    left = pd.DataFrame({"id": range(90), "payee": firm[:30] + firm[30:] * 2, "day": day.astype(str), "sum": net})
    right = left.assign(day=(day + 45).astype(str), sum=(net * 1.2).round(2))
    result = match(left, right, encoder="none")
    assert pairs(result.matches) == {(n, n) for n in range(90)}
    assert result.matches["reason"][0] == "same payee, day, sum"


def test_graphs_compare_their_literals_by_type():
    def graph(side, day):
        facts = [(f"{side}:{n}", "label", f"Thing {n}") for n in range(3)]
        facts += [(f"{side}:{n}", "born", day.format(20 + n)) for n in range(3)]
        return pd.DataFrame(facts, columns=["subject", "predicate", "object"])

    result = match(graph("l", "1950-10-{}"), graph("r", "{} Oktober 1950"), encoder="none")
    (row,) = result.explain("l:1", "r:1").weights.query("evidence == 'born'").itertuples()
    assert row.finding == "the same day" and row.weight > 0
