"""Seeded, made-up data with a known truth, and shorthands for reading results."""

import random
from itertools import product
from pathlib import Path

import pandas as pd

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]


def word(rng, syllables=3):
    return "".join(rng.choices(SYLLABLES, k=syllables))


def people(count, seed=0):
    rng = random.Random(seed)
    given, family, towns = ([word(rng) for _ in range(size)] for size in (60, 300, 40))
    return [
        {
            "name": f"{rng.choice(given)} {rng.choice(family)}",
            "street": f"{rng.randint(1, 99)} {word(rng)} road",
            "town": rng.choice(towns),
            "born": f"{rng.randint(1940, 2005)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        }
        for _ in range(count)
    ]


def retyped(record, rng):
    """A copy with one typo and, half the time, one blank."""
    copy = dict(record)
    column = rng.choice(["name", "street", "town"])
    at = rng.randrange(len(copy[column]))
    copy[column] = copy[column][:at] + rng.choice("xyq") + copy[column][at + 1 :]
    if rng.random() < 0.5:
        copy[rng.choice(["town", "born"])] = ""
    return copy


def two_tables(left, right, seed=0):
    """Tables of the people with these numbers; a number listed twice is a duplicate. Also the true pairs."""
    left, right = list(left), list(right)
    everyone, rng = people(max(left + right) + 1, seed), random.Random(seed)
    a = pd.DataFrame({"id": f"a{at}", **retyped(everyone[n], rng)} for at, n in enumerate(left))
    b = pd.DataFrame({"id": f"b{at}", **everyone[n]} for at, n in enumerate(right))
    b.columns = ["id", "person", "address", "city", "dob"]
    return a, b, {(f"a{i}", f"b{j}") for i, x in enumerate(left) for j, y in enumerate(right) if x == y}


def two_graphs(size=300, named=0.4, missing=(), seed=0):
    """Triples of one world in two vocabularies. Only a share keep their name, and the right lacks `missing`."""
    rng = random.Random(seed)
    names = [f"{word(rng)} {word(rng)}" for _ in range(size)]
    facts = {(head, rng.randrange(4), rng.randrange(size)) for head in range(size) for _ in range(3)}
    left = [(f"l:{n}", "label", name) for n, name in enumerate(names)]
    left += [(f"l:{h}", f"verb{r}", f"l:{t}") for h, r, t in sorted(facts)]
    kept = set(range(size)) - set(missing)
    right = [(f"r:{n}", "label", names[n] if rng.random() < named else word(rng, 5)) for n in sorted(kept)]
    for h, r, t in sorted(facts):
        if {h, t} <= kept and rng.random() < 0.9:
            right.append((f"r:{t}", "inverse0", f"r:{h}") if r == 0 else (f"r:{h}", f"other{r}", f"r:{t}"))
    columns = ["subject", "predicate", "object"]
    return (
        pd.DataFrame(left, columns=columns),
        pd.DataFrame(right, columns=columns),
        {(f"l:{n}", f"r:{n}") for n in kept},
    )


def pairs(table):
    return set(zip(table["left_id"], table["right_id"], strict=True))


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def as_labels(matches, non_matches=()):
    rows = [(*pair, 1) for pair in sorted(matches)] + [(*pair, 0) for pair in sorted(non_matches)]
    return pd.DataFrame(rows, columns=["left_id", "right_id", "label"])


def contents(entities):
    """{id: sorted (column, value)} of an EntitySet."""
    found = {key: [] for key in entities.ids}
    for entity, column, value in entities.attributes[["entity", "column", "value"]].itertuples(index=False):
        found[entities.ids[entity]].append((column, value))
    return found


def facts(entities):
    return {(entities.ids[h], relation, entities.ids[t]) for h, relation, t in entities.edges.itertuples(index=False)}


def code_book(count=150, seed=0):
    """Records that agree only by a code (red is apple), which an encoder has to be taught. Also the truth."""
    colours, foods = (
        ["red", "blue", "green", "black", "white", "pink"],
        ["apple", "bread", "cheese", "rice", "soup", "honey"],
    )
    places, tools = (
        ["north", "south", "east", "west", "upper", "lower"],
        ["hammer", "saw", "drill", "spade", "ladder", "rope"],
    )
    times, beasts = (
        ["monday", "tuesday", "friday", "sunday", "april", "june"],
        ["horse", "tiger", "mouse", "eagle", "shark", "sheep"],
    )
    codes = random.Random(seed).sample(list(product(range(6), repeat=3)), count)
    left = pd.DataFrame(
        {"id": f"a{n}", "text": f"{colours[x]} {places[y]} {times[z]}"} for n, (x, y, z) in enumerate(codes)
    )
    right = pd.DataFrame(
        {"id": f"b{n}", "text": f"{foods[x]} {tools[y]} {beasts[z]}"} for n, (x, y, z) in enumerate(codes)
    )
    return left, right, {(f"a{n}", f"b{n}") for n in range(count)}


def deepmatcher_folder(folder, count=40):
    """People in the DeepMatcher layout. Gives the true pairs."""
    left, right, truth = two_tables(range(count), range(count))
    folder.mkdir(parents=True)
    left.to_csv(folder / "tableA.csv", index=False)
    right.to_csv(folder / "tableB.csv", index=False)
    labels = as_labels(truth).set_axis(["ltable_id", "rtable_id", "label"], axis=1)
    for at, split in enumerate(("train", "valid", "test")):
        labels[at::3].to_csv(folder / f"{split}.csv", index=False)
    return truth


def openea_folder(folder, size=200, named=0.8):
    """Two graphs in the OpenEA layout. Gives the true pairs."""
    *sides, truth = two_graphs(size, named)
    folder.mkdir(parents=True)
    for number, triples in enumerate(sides, 1):
        for name, rows in (("attr", triples["predicate"] == "label"), ("rel", triples["predicate"] != "label")):
            triples[rows].to_csv(folder / f"{name}_triples_{number}", sep="\t", header=False, index=False)
    (folder / "ent_links").write_text("".join(f"{a}\t{b}\n" for a, b in sorted(truth)))
    return truth


def mark_of(tag):
    return word(random.Random(tag), 5)


def look_alikes(count=300, seed=0):
    """Tables in which 60 left people have two look-alikes, of which only a code tells the true one.

    Also the true pairs. The right `mark` is `mark_of` the left `tag`.
    """
    left, right, truth = two_tables(range(count), [*range(count), *range(60)], seed)
    left["tag"] = [f"{n + 1000}" for n in range(count)]
    right["mark"] = [mark_of(f"{n + 1000}") for n in range(count + 60)]
    return left, right, {(a, b) for a, b in truth if a[1:] == b[1:]}


def with_duplicates(count=120, seed=0):
    """One table in which person n appears n % 4 + 1 times. An id is the person's number and the copy's."""
    rng = random.Random(seed)
    return pd.DataFrame(
        {"id": f"{n}-{copy}", **(retyped(person, rng) if copy else person)}
        for n, person in enumerate(people(count, seed))
        for copy in range(n % 4 + 1)
    )


def groups(clusters):
    """The clusters of more than one record, as sets of ids."""
    return {frozenset(ids) for _, ids in clusters.groupby("cluster_id")["id"] if len(ids) > 1}


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def households(count=150, seed=0):
    """One table of couples who share a surname and an address, and a few retyped rows. An id starts with the couple."""
    rng, rows = random.Random(seed), []
    for n, person in enumerate(people(count, seed)):
        family = person["name"].split()[1]
        rows += [{"id": f"{n}-a", **person}, {"id": f"{n}-b", **person, "name": f"{word(rng)} {family}", "born": ""}]
        rows += [{"id": f"{n}-c", **retyped(person, rng)}] * (n % 5 == 0)
    return pd.DataFrame(rows)
