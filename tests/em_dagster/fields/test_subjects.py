"""What a table is taken to be about, and so which of its rows are look-alikes."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from faker import Faker

from em_dagster import dedupe


def contacts(fake, rng):
    for _ in range(60):
        account = {"Account Name": fake.company(), "Phone": fake.phone_number(), "City": fake.city()}
        yield from ({"Contact Name": fake.name(), **account, "Log": fake.text(120)} for _ in range(3))


def hotels(fake, rng):
    facilities = "wifi pool parking spa gym bar restaurant terrace pets lift".split()
    for _ in range(8):
        town, north, east = fake.city(), rng.uniform(50, 55), rng.uniform(-3, 0)
        for _ in range(40):
            yield {
                "lodging": f"{fake.unique.last_name()} {rng.choice(['Hotel', 'Inn', 'Lodge'])} {town}",
                "offers": ", ".join(rng.choice(facilities, 4, replace=False)),
                "street": fake.street_address(),
                "town": town,
                "lat": round(rng.normal(north, 0.02), 5),
                "lon": round(rng.normal(east, 0.02), 5),
            }


def medicines(fake, rng):
    for name in "amoxicillin atorvastatin metformin lisinopril omeprazole sertraline naproxen warfarin".split():
        for dose in (5, 20, 100):
            for form in ("tablets", "oral solution"):
                for maker in rng.choice(["Alder", "Birchwood", "Cedar Labs", "Damson"], 2, replace=False):
                    yield {"item": f"{name} {dose} mg {form}", "maker": maker}


def remakes(fake, rng):
    for _ in range(150):
        title, year = " ".join(fake.words(3)), rng.integers(1950, 1990)
        for later in (0, rng.integers(5, 30))[: rng.choice([1, 1, 2])]:
            yield {"film": title, "director": fake.name(), "released": year + later}


def residencies(fake, rng):
    for _ in range(60):
        act, first = (
            {"event": f"{fake.unique.last_name()} Quartet", "town": fake.city()},
            date(2025, 1, 1) + timedelta(fake.pyint(0, 300)),
        )
        yield from (act | {"date": first + timedelta(weeks=week)} for week in range(3))


def books(fake, rng):
    for _ in range(70):
        writer = fake.name()
        for _ in range(rng.choice([1, 2])):
            yield {"x": fake.catch_phrase(), "y": writer, "z": fake.unique.isbn13()}


@pytest.mark.parametrize(
    ("table", "subject"),
    [
        (contacts, "people"),
        (hotels, "organisations or places"),
        (medicines, "products"),
        (remakes, "other things"),
        (residencies, "organisations or places"),
        (books, "other things"),
    ],
)
def test_only_the_retyped_rows_are_duplicates(table, subject):
    fake = Faker("en_GB")
    fake.seed_instance(0)
    rows = pd.DataFrame(table(fake, np.random.default_rng(0))).astype(str)
    again = rows[::10].map(str.upper).assign(**{name: fake.text(120) for name in rows if name == "Log"})
    result = dedupe(pd.concat([rows, again]).assign(id=range(len(rows) + len(again))))
    assert result.metrics["subject"] == subject
    found = np.sort(result.matches[["left_id", "right_id"]], axis=1)
    assert sorted(map(tuple, found)) == [(row, len(rows) + at) for at, row in enumerate(again.index)]
