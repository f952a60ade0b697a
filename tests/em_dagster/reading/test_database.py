import pandas as pd
import pytest
import sqlalchemy as sa
import yaml

from em_dagster import InputError
from em_dagster.cli.running import run_job
from em_dagster.config.databases import Destination, Table
from em_dagster.config.job import load_job
from em_dagster.config.matching import Reading
from em_dagster.reading.database import read_table
from em_dagster.reading.sources import read_source
from em_dagster.reporting.database import write_tables
from em_dagster.storage.home import Home
from tests.servers import postgres_server
from tests.worlds import contents, pairs, two_tables

PASSWORD = "made-up p@ss/word"
TEXT = "x'); DROP TABLE people; -- 100% :name"


@pytest.fixture(scope="module")
def postgres():
    """The URL of a real server, without its password."""
    with postgres_server(PASSWORD) as port:
        yield f"postgresql+psycopg://me@127.0.0.1:{port}/postgres"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, tmp_path, monkeypatch):
    """The keys that name it in a job, and an engine of the test's own."""
    if request.param == "sqlite":
        where = {"url": f"sqlite:///{tmp_path}/shop.db"}
        return where, sa.create_engine(where["url"])
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    where = {"url": request.getfixturevalue("postgres"), "password_variable": "SHOP_PASSWORD"}
    engine = sa.create_engine(sa.make_url(where["url"]).set(password=PASSWORD), poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return where, engine


def test_a_job_reads_a_table_and_a_query_and_writes_its_results(database, write, tmp_path):
    (where, engine), (left, right, truth) = database, two_tables(range(30), range(30))
    left.to_sql("Our People", engine, index=False)
    right[:25].to_sql("theirs", engine, index=False)
    spec = {
        "name": "people",
        "out": "out",
        "encoder": "none",
        "write_to": where,
        "left": where | {"table": "Our People"},
    }
    job = load_job(
        write(
            "job.yaml", yaml.safe_dump(spec | {"right": where | {"query": "SELECT * FROM theirs WHERE id LIKE 'b%'"}})
        )
    )
    run_job(job, Home.find())
    assert "nothing was recomputed" in run_job(job, Home.find())
    right[25:].to_sql("theirs", engine, index=False, if_exists="append")
    assert "for 5 new or changed records" in run_job(job, Home.find())
    assert pairs(pd.read_sql_table("people_matches", engine)) == truth
    assert len(pd.read_sql_table("people_clusters", engine)) == 60
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"made-up p" in path.read_bytes()]


def test_results_are_written_whole_and_never_over_another_table(database):
    where, engine = database
    to, rows = Destination(**where), pd.DataFrame({"id": [TEXT, "007"], "row": pd.array([1, None], "Int64")})
    write_tables({"matches": rows}, to, "job")
    pd.DataFrame({"mine": [1]}).to_sql("job_clusters", engine, index=False)
    with pytest.raises(InputError, match="job_clusters that the job job did not create"):
        write_tables({"changes": rows, "matches": rows[["id"]][:1], "clusters": rows}, to, "job")
    with pytest.raises(InputError, match="did not create"):
        write_tables({"matches": rows}, to.but(prefix="job"), "other")
    assert sorted(sa.inspect(engine).get_table_names()) == ["job_clusters", "job_matches"]
    assert read_table(Table(**where, table="job_matches")).to_numpy().tolist() == [[TEXT, 1], ["007", None]]


def test_a_query_changes_nothing(database):
    where, engine = database
    pd.DataFrame({"id": [1]}).to_sql("people", engine, index=False)
    read_table(Table(**where, query="DELETE FROM people RETURNING id"))
    assert len(read_table(Table(**where, table="people"))) == 1


def test_a_missing_table_is_an_input_error(database):
    where, engine = database
    pd.DataFrame({"id": [1]}).to_sql("people", engine, index=False)
    with pytest.raises(InputError, match="Could not read the table nobody"):
        read_table(Table(**where, table="nobody"))


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@127.0.0.1/db", "postgresql://127.0.0.1/db?password=hunter2"])
def test_a_password_in_a_url_is_refused(url):
    with pytest.raises(InputError, match="may hold no password") as raised:
        Table.checked({"url": url, "table": "people"}, "job")
    assert "hunter2" not in str(raised.value)


def test_awkward_names_and_values_are_rewritten_under_a_view(database):
    (where, engine), long = database, "ü" * 40
    rows = pd.DataFrame([["a", "b\0", "c", "d"]], columns=["source", "Source", f"{long} 1", f"{long} 2"])
    write_tables({"joined": rows}, Destination(**where), "job")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE VIEW mine AS SELECT * FROM job_joined")
    write_tables({"joined": rows}, Destination(**where), "job")
    written = read_table(Table(**where, table="mine"))
    assert list(written)[:2] == ["source", "Source_2"] and [cell[0] for cell in written.iloc[0]] == list("abcd")


@pytest.mark.postgres
def test_psycopg2s_bytes_and_decimals_are_read_as_text(postgres, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    url, query = postgres.replace("psycopg", "psycopg2"), "SELECT 1.000 AS id, 'Fern'::bytea AS name"
    source = Table(url=url, password_variable="SHOP_PASSWORD", query=query)
    assert contents(read_source(source, "left", Reading())) == {"1": [("name", "Fern")]}
