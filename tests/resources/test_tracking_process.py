import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from em_dagster.resources.mlflow_client import open_client
from tests.jobs import LEFT, RIGHT
from tests.servers import wait_for

OPENING = """
import sys
from em_dagster import InputError
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking_process import tracking_process
from em_dagster.storage.home import Home
registry = Registry(Home.find())
"""


def python(code):
    line = [sys.executable, "-c", OPENING + code]
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_command_registers_its_model_and_gets_errors_without_importing_mlflow(job_on, tmp_path):
    (path := tmp_path / "job.yaml").write_text(job_on(left=LEFT, right=RIGHT).as_yaml())
    code = f"""
from em_dagster.cli.main import main
main(["run", {str(path)!r}], standalone_mode=False)
with tracking_process():
    print([found.version for found in registry.versions("people")])
    try:
        registry.locate("models:/people/2")
    except InputError as error:
        print(error)
print("mlflow" in sys.modules)
"""
    *_, versions, error, imported = python(code).communicate()[0].splitlines()
    assert (versions, imported) == ("['1']", "False") and "not in the registry" in error


@pytest.mark.parametrize("killed", ["command", "tracking"])
def test_neither_process_waits_for_the_other_once_that_is_killed(killed):
    code = """
with tracking_process():
    print(registry.versions("people"), flush=True)
    input()
    try:
        registry.versions("people")
    except InputError as error:
        print(error)
"""
    with python(code) as command:
        assert command.stdout.readline() == "[]\n"
        (tracking,) = psutil.Process(command.pid).children()
        (command if killed == "command" else tracking).kill()
        wait_for(lambda: not tracking.is_running() or tracking.status() == psutil.STATUS_ZOMBIE)
        assert ("was killed" in command.communicate("\n")[0]) == (killed == "tracking")


def test_a_database_from_the_template_is_as_mlflow_makes_it_and_a_damaged_template_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path / "cache"))

    def made(name):
        (tmp_path / name).mkdir()
        assert [each.name for each in open_client(tmp_path / name).search_experiments()] == ["Default"]
        with closing(sqlite3.connect(tmp_path / name / "mlflow.db")) as database:
            return sorted(database.execute("SELECT type, name FROM sqlite_master"))

    assert made("first") == made("second")
    (template,) = (tmp_path / "cache/em-dagster").iterdir()
    template.write_bytes(b"\xff" * 5000)
    assert made("third") and template.read_bytes().startswith(b"SQLite")
