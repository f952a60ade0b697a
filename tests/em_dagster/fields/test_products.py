"""Reading only the titles that a pattern picks gives what reading each title does."""

from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.fields import products
from em_dagster.fields.base import Field
from em_dagster.fields.text import plain_words
from em_dagster.fields.values import Cells, Table, Texts

WORDS = "drill red noir kx200 kx 200 2 1.5 x of pack pk size uk l xl large kg 500ml 12mp 2x 王".split()
PIECES = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", " ", " ", "-", ", ", "/"])), min_size=1)


def cells(texts):
    return texts.at(texts.codes).to_pylist()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(PIECES.map(lambda pieces: "".join(map("".join, pieces)).strip()), min_size=1, max_size=10))
def test_a_column_of_titles_is_read_as_each_title_is(titles):
    column = Texts.of(titles)
    own = Cells([(Table(len(titles), {"name": column}), {"title": ["name"]})])
    for kind, find in (
        (products.Colour, products.colours_in),
        (products.Size, products.sizes_in),
        (products.Pack, products.pack_in),
        (products.Model, products.models_in),
    ):
        assert cells(kind(Field("", "", "identity", {}, {}), own, None).texts) == [*map(find, titles)]
    assert cells(products.plain_titles(column)) == cells(plain_words(column.mapped(products.without_variants)))
