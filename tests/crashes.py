"""Runs the command in a process of its own that dies, or runs out of disk, at a chosen point."""

import multiprocessing
import os
import resource
import signal
from itertools import count
from pathlib import Path

import click
from sqlalchemy import Engine, event

from em_dagster.cli.main import main
from em_dagster.reporting import result
from em_dagster.resources.registry import Registry
from em_dagster.storage import formats

MESSAGE = 7  # the exit code of a command that ended in a message, and not in a traceback
FORKS = multiprocessing.get_context("forkserver")  # which imports only once
FORKS.set_forkserver_preload(["em_dagster.cli.running", "mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store"])


def started(folder, *arguments, fault=None):
    process = FORKS.Process(target=_command, args=(folder, arguments, fault))
    process.start()
    return process


def exit_code(process):
    process.join(180)
    return process.exitcode


def _command(folder, arguments, fault):
    os.chdir(folder)
    os.environ["EM_DAGSTER_HOME"] = "home"
    if fault:
        fault[0](*fault[1:])
    try:
        main(arguments, standalone_mode=False)
    except click.ClickException:
        raise SystemExit(MESSAGE) from None


def _die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_while_storing(step):
    save = formats.save

    def saving(value, stem, stored=None):
        save(value, stem, stored)
        if stem.is_relative_to(os.path.realpath(f"home/artifacts/people/{step}")):
            _die()

    formats.save = saving


def kill_at(point):
    owner, name = {
        "writing": (result, "write_workbook"),
        "promoting": (Registry, "promote"),
    }[point]
    setattr(owner, name, _die)


def kill_before_replacing(name):
    """Among the renames that put a run's outputs and cluster ids in place."""
    replace = Path.replace
    Path.replace = lambda draft, target: _die() if Path(target).name == name else replace(draft, target)


def kill_at_table(number):
    """While Dagster or MLflow makes its databases."""
    made, os.environ["XDG_CACHE_HOME"] = count(1), os.path.realpath("cache")  # which has no template yet

    @event.listens_for(Engine, "after_cursor_execute")
    def executed(_connection, _cursor, statement, *_):
        if "CREATE TABLE" in statement and next(made) == number:
            _die()


def no_file_over(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
