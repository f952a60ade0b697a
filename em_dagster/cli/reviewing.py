"""The commands review, answers and audit."""

from __future__ import annotations

import logging
import os
import socket
import tempfile
import webbrowser
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import click
import pandas as pd

from em_dagster.config.job import Job, load_job
from em_dagster.core.errors import InputError
from em_dagster.core.spreadsheets import write_csv
from em_dagster.model.explaining import position_of
from em_dagster.reporting.workbooks import write_workbook
from em_dagster.resources.registry import Registry
from em_dagster.resources.store import Store
from em_dagster.review.workspace import Workspace
from em_dagster.storage import formats
from em_dagster.storage.answers import CORRECTION
from em_dagster.storage.choices import described
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import no_such_job, undated, under_earlier_name


def open_workspace(given: str, home: Home) -> Workspace:
    """`given` is a job's name or its file."""
    path = Path(given).resolve() if given.endswith((".yaml", ".yml")) else home.root / "jobs" / f"{given}.yaml"
    if not path.is_file() and path.name == f"{given}.yaml":
        raise no_such_job(given, home)
    job = under_earlier_name(load_job(path), home)
    return Workspace(job.name, path, home, _last_model(job, Home(home.root, job.name)))


def _last_model(job: Job, home: Home) -> Callable[[], Path]:
    """Return a function that finds the model of the job's last run, or its champion if that run's steps are gone."""
    registry, steps, asset = Registry(home, job.tracking_uri), Store(home.folder("artifacts")), f"{job.name}/model"

    @lru_cache(1)
    def located(version: str | None) -> Path:
        if version and steps.manifest(asset, version):
            return Path(registry.locate(formats.load(str, steps.stem(asset, version) / "uri")))
        if not (champion := registry.champion(job.name)):
            raise InputError(f"The job {job.name} has no result yet. Run it first.")
        return Path(champion)

    return lambda: located(steps.latest(asset))


def serve(workspace: Workspace, port: int, browser: bool) -> None:
    from werkzeug.serving import make_server

    from em_dagster.review.app import HOST, create_app

    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Leave --port out.") from None
    workspace.snapshot().answering.labels()  # a fault in the model or the labels is told now
    app, path = create_app(workspace)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it would print the secret, and what is searched for
    server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
    url = f"http://{HOST}:{listener.getsockname()[1]}{path}/"
    click.echo(f"Review {workspace.name} at {url}\nThe address is its key, so keep it to yourself. Ctrl-C stops it.")
    with tempfile.TemporaryDirectory() as private:
        if browser:  # through a file, since other users can read a command's arguments
            (page := Path(private, "open.html")).write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
            webbrowser.open(page.as_uri())
        server.serve_forever()


def answers(
    workspace: Workspace,
    imported: Path | None,
    changes: tuple[tuple[str, str, str], ...],
    reset: bool,
    exported: Path | None,
) -> str:
    """Make the changes, export, and return what was done or, if nothing was asked for, the list."""
    lines = []
    for setting in workspace.choices() if reset else ():
        workspace.choose(setting, None)
    snapshot = workspace.snapshot()
    run, answering = snapshot.run, snapshot.answering
    if imported:
        lines.append(answering.take_in(imported)[1])
    for left, right, verdict in changes:
        if verdict == "none":
            answering.withdraw(_numbers(answering.listed(), left, right, run.within))
        else:
            pair = run.as_pairs([position_of(run.left, left), position_of(run.right, right) + run.right_start])
            answering.give(pair, int(verdict == "same"), CORRECTION)
    table = answering.exported()
    if exported:
        write_csv(table, _new(exported, ".csv"))
        lines.append(f"Wrote {exported}.")
    if len(table) and not (imported or changes or reset or exported):
        lines.append(table.map(lambda cell: repr(cell)[1:-1] if isinstance(cell, str) else cell).to_string(index=False))
    lines += [f"Chosen in review, {described(*choice)}." for choice in workspace.choices().items()]
    waiting = answering.unapplied() or workspace.settings_differ(run)
    return "\n".join(
        [*lines, f"{workspace.name} has {len(table):,} answers." + " Run it to apply the changes." * bool(waiting)]
    )


def _numbers(listed: pd.DataFrame, left: str, right: str, within: bool) -> list[int]:
    """Return the numbers of the answers on these two ids, each of which may be written SOURCE:ID."""

    def names(side: str, key: str) -> pd.Series:
        sources = (listed[f"{side}_source"] + ":" + listed[f"{side}_id"]).map(undated)
        return (listed[f"{side}_id"] == key) | (sources == undated(key))

    found = (names("left", left) & names("right", right)) | (within & names("left", right) & names("right", left))
    if found.sum() != 1:
        remedy = "Write each as SOURCE:ID" if found.any() else "List them with no option"
        raise InputError(f"The job has {found.sum() or 'no'} answers on '{left}' and '{right}'. {remedy}.")
    return list(listed["number"][found])


def audit(workspace: Workspace, sheet: Path | None, size: int, answered: Path | None, end: bool) -> str:
    answering, lines = workspace.snapshot().answering, []
    if answered:
        lines.append(answering.take_in(answered, audit=True)[1])
    if found := answering.audit():
        lines.append(
            str(found) + " The job's next run puts this in its report and in MLflow." * bool(answered and not end)
        )
    if end:
        answering.end_audit()
        lines.append("The audit has ended, and its answers are now the job's. Run it to apply them.")
    if sheet:
        write_workbook(table := answering.audit_sheet(size), "audit", _new(sheet, ".xlsx"))
        lines.append(
            f"Wrote {len(table):,} random matches to {sheet}. From the top, fill its column label with 1 for the same "
            f"and 0 for different. Then run: em-dagster audit {workspace.name} --answers {sheet}"
        )
    return "\n".join(lines or [f"No match has been audited. Run: em-dagster audit {workspace.name} --sheet audit.xlsx"])


def _new(path: Path, suffix: str) -> Path:
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} would be a {suffix} file. Give a name that ends so.")
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path} {'exists already' if path.exists() else 'is in no folder'}. Give another name.")
    return path
