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


def unnamed_residencies(fake, rng):
    return ({"x": row["event"], "y": row["date"]} for row in residencies(fake, rng))


def parts(fake, rng):
    for part in ("hex bolt", "wood screw", "flat washer", "wing nut", "hose clamp", "door hinge"):
        for size in ("M4 x 10mm", "M6 x 10mm", "M6 x 25mm", "M8 x 40mm"):
            for material in rng.choice(["zinc", "brass", "stainless steel", "nylon"], 3, replace=False):
                yield {"description": f"{part} {size} {material}", "unit price": f"{rng.uniform(1, 9):.2f}"}


def stops(fake, rng):
    for _ in range(50):
        street, north, east = f"{fake.first_name()} {fake.last_name()}", rng.uniform(51, 52), rng.uniform(-1, 0)
        for side in rng.choice(["Northbound", "Southbound", "Stop A", "Stop B"], 2, replace=False):
            yield {"stop name": f"{street} {side}", "lat": f"{rng.normal(north, 0.0004):.5f}", "lon": f"{east:.5f}"}


def episodes(fake, rng):
    for series in [fake.unique.catch_phrase() for _ in range(6)]:
        for season, episode in np.ndindex(3, 8):
            title = fake.unique.bs() if rng.random() < 0.7 else f"Episode {episode + 1}"
            yield {"series": series, "season": season + 1, "episode": episode + 1, "title": title}


def pets(fake, rng):
    for _ in range(60):
        owner = {"owner": fake.name(), "phone": fake.phone_number(), "postcode": fake.postcode()}
        names = rng.choice("Bella Max Luna Charlie Milo Daisy Poppy Teddy".split(), 2, replace=False)
        yield from ({"pet name": name, **owner} for name in names)


@pytest.mark.parametrize(
    ("table", "subject"),
    [
        (contacts, "people"),
        (hotels, "organisations or places"),
        (medicines, "products"),
        (remakes, "other things"),
        (residencies, "organisations or places"),
        (books, "other things"),
        (unnamed_residencies, "other things"),
        (parts, "products"),
        (stops, "organisations or places"),
        (episodes, "other things"),
        (pets, "organisations or places"),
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
