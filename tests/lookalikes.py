"""Seeded tables that are rich in look-alikes, with realistic names. The column `thing` says what each row really is."""

import random
from datetime import date

import pandas as pd
from faker import Faker

NICKNAMES = {"William": "Bill", "Robert": "Bob", "Elizabeth": "Liz", "Michael": "Mike", "Jennifer": "Jenny"}


def _generators(seed):
    fake = Faker("en_US")
    fake.seed_instance(seed)
    return random.Random(seed), fake


def mistyped(text, rng):
    at = rng.randrange(1, len(text))
    return text[:at] + rng.choice("aeinr") + text[at + 1 :]


def _birthday(rng):
    return date(rng.randint(1940, 2005), rng.randint(1, 12), rng.randint(1, 28))


def _with_copies(things, retype, rng):
    """Each thing once and, a third of the time, once more as someone else would type it."""
    rows = []
    for number, thing in enumerate(things):
        rows.append({"thing": number, "copy": 0, **thing})
        if rng.random() < 1 / 3:
            rows.append({"thing": number, "copy": 1, **retype(dict(thing))})
    return pd.DataFrame(rows).rename_axis("id").reset_index().astype({"id": str})


def _retyped_person(person, rng):
    change = rng.choice(["first", "last", "nickname", "blank"])
    if change in ("first", "last"):
        person[change] = mistyped(person[change], rng)
    elif change == "nickname":
        person["first"] = NICKNAMES.get(person["first"], person["first"].upper())
    else:
        person[rng.choice([*person][2:])] = ""
    person["phone"] = person["phone"] and f"+1 {person['phone']}"
    return person


def households(count=250, seed=0):
    """Spouses, children and twins share a family name, an address and a phone."""
    (rng, fake), people = _generators(seed), []
    for _ in range(count):
        home = {"last": fake.last_name(), "street": fake.street_address(), "zip": fake.zipcode()}
        home["phone"], born = fake.numerify("(2##) 555-####"), _birthday(rng)
        for first in dict.fromkeys(fake.first_name() for _ in range(rng.choice([1, 2, 2, 3, 4]))):
            born = born if rng.random() < 0.05 else _birthday(rng)
            people.append({"first": first, **home, "born": born.isoformat() if rng.random() < 0.6 else ""})
    return _with_copies(people, lambda person: _retyped_person(person, rng), rng)


def colleagues(count=120, seed=0):
    """They share an employer, its address and its switchboard, and some share its mailbox."""
    (rng, fake), people = _generators(seed), []
    for _ in range(count):
        site = f"{fake.domain_word()}.example"
        firm = {"employer": fake.company(), "street": fake.street_address(), "phone": fake.numerify("(3##) 555-####")}
        for _ in range(rng.randint(1, 8)):
            first, last = fake.first_name(), fake.last_name()
            mailbox = "office" if rng.random() < 0.15 else f"{first}.{last}".lower()
            people.append({"first": first, "last": last, **firm, "email": f"{mailbox}@{site}"})
    return _with_copies(people, lambda person: _retyped_person(person, rng), rng)


def variants(count=120, seed=0):
    """One product in several colours, sizes and packs, which only its title tells."""
    (rng, fake), products = _generators(seed), []
    sizes = {"Fleece Jacket": ["S", "M", "XL"], "Steel Flask": ["500 ml", "1 l"], "Hose Pipe": ["15 m", "30 m"]}
    for _ in range(count):
        kind, brand, price = rng.choice([*sizes]), fake.last_name(), rng.randint(8, 90)
        line = f"{brand} {fake.word().title()} {kind}"
        for colour in rng.sample(["Black", "Green", "Red", "Navy"], rng.randint(1, 3)):
            for size in rng.sample(sizes[kind], rng.randint(1, 2)):
                for pack in ["", " 3 Pack"][: rng.choice([1, 1, 1, 2])]:
                    products.append({"title": f"{line} {colour} {size}{pack}", "brand": brand, "price": f"{price}.99"})

    def retype(product):
        title = product["title"].replace("1 l", "1000ml").replace(" 3 Pack", ", pack of 3")
        return product | {"title": rng.choice([title.upper(), title.replace(" ", " - ", 1)])}

    return _with_copies(products, retype, rng)


def in_two(rows, seed=0):
    """The copies against the originals, with a third of the originals gone and others on the copies' side instead."""
    rng = random.Random(seed)
    moved = rows["thing"].isin([thing for thing in rows["thing"].unique() if rng.random() < 1 / 3])
    left = rows[(rows["copy"] == 1) | moved].drop_duplicates("thing", keep="last")
    return left, rows[(rows["copy"] == 0) & ~moved]


def shown(rows):
    return rows.drop(columns=["thing", "copy"])
