import pandas as pd

from em_dagster.config.encoders import Walks
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from em_dagster.serialization.corpus import serialize
from tests.worlds import two_graphs

COLUMNS = ["subject", "predicate", "object"]
LOUVRE = pd.DataFrame(
    [("Louvre", "locatedIn", "Paris"), ("Paris", "is_a", "Place"), ("Place", "name", "Place"), ("Moon", "size", "big")],
    columns=COLUMNS,
)


def texts(frame, scheme="walks", **walks):
    corpus = serialize(read_source(frame, "left", Reading()), scheme, Walks(**walks))
    return dict(zip(corpus["id"], corpus["text"], strict=True))


def test_the_default_is_the_values_alone_with_the_most_informative_column_first():
    table = pd.DataFrame({"id": ["1", "2"], "colour": ["red", None], "title": ["Varnell kettle", "Ostra fan"]})
    assert texts(table, "values") == {"1": "Varnell kettle red", "2": "Ostra fan"}


def test_walks_give_the_papers_example():
    assert texts(LOUVRE)["Louvre"] == "Louvre located in Paris."
    assert texts(LOUVRE, length=2)["Louvre"] == "Louvre located in Paris, Paris is a Place."


def test_a_walk_stops_at_a_dead_end():
    assert texts(LOUVRE, length=5)["Louvre"] == "Louvre located in Paris, Paris is a Place."


def test_an_isolated_entity_is_its_description():
    assert texts(LOUVRE)["Moon"] == "Moon big"


def test_an_entitys_attributes_come_before_its_walks():
    graph = pd.concat([LOUVRE, pd.DataFrame([("Louvre", "opened", "1793")], columns=COLUMNS)])
    assert texts(graph)["Louvre"] == "Louvre 1793. Louvre located in Paris."


def test_count_caps_the_walks_and_all_takes_the_neighbourhood():
    star = pd.DataFrame([("hub", "has", f"urn:x:some_spoke_{n}") for n in range(40)], columns=COLUMNS)
    assert [len(set(texts(star, count=count)["hub"].split(". "))) for count in (10, 3, "all")] == [10, 3, 40]


def test_walks_depend_on_the_seed_and_not_on_file_order():
    graph = two_graphs(60)[0]
    walks = texts(graph, count=2, length=3)
    assert texts(graph.sample(frac=1, random_state=1), count=2, length=3) == walks
    assert texts(graph, count=2, length=3, seed=1) != walks


def test_on_a_table_walks_sample_attributes():
    table = pd.DataFrame([{"id": "1", **{column: column.upper() for column in "abcdef"}}])
    parts = texts(table, count=3)["1"].split("[COL] ")[1:]
    assert len({part.strip() for part in parts} & {f"{c} [VAL] {c.upper()}" for c in "abcdef"}) == len(parts) == 3
