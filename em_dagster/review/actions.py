"""What the app's forms do. Each stores its change at once, and goes back to the page that it came from."""

from __future__ import annotations

import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pandas as pd
from flask import Blueprint, g, redirect, request, url_for
from werkzeug import Response
from werkzeug.utils import secure_filename

from em_dagster.config.matching import FieldSetting, Threshold
from em_dagster.core.errors import InputError
from em_dagster.review.clusters import merging, splitting
from em_dagster.review.pages import asked_cut, asked_pair, asked_records, opened
from em_dagster.storage.answers import AUDIT, CORRECTION, QUESTION
from em_dagster.storage.choices import COLUMN, THRESHOLD

blueprint = Blueprint("actions", __name__)


def _back(batch: int | None = None) -> Response:
    """Go to the form's page, which offers to undo the `batch`."""
    page = urlsplit(request.referrer or "")
    path = page.path if page.path.startswith(f"{request.script_root}/") else url_for("pages.search")
    query = [each for each in parse_qsl(page.query) if each[0] != "saved"] + [("saved", str(batch))] * bool(batch)
    return redirect(f"{path}?{urlencode(query)}".removesuffix("?"), 303)


@blueprint.post(f"/answer/<any({QUESTION}, {CORRECTION}, {AUDIT}):kind>")
def answer(kind: str) -> Response:
    snapshot, label = opened(), {"1": 1, "0": 0}.get(request.form.get("label", ""))
    pair = snapshot.run.as_pairs(asked_pair())
    if label is None:
        snapshot.skipped[kind] = pd.concat([snapshot.skipped[kind], pair])
        return _back(request.form.get("saved", type=int))
    return _back(snapshot.answering.give(pair, label, kind))


@blueprint.post("/withdraw")
def withdraw() -> Response:
    return _back(opened().answering.withdraw(request.form.getlist("number", int)))


@blueprint.post("/undo/<int:batch>")
def undo(batch: int) -> Response:
    return _back(opened().answering.undo(batch))


@blueprint.post("/split")
def split() -> Response:
    run, answering = opened().run, opened().answering
    leaving = asked_records("out" if "out" in request.form else "record")
    return _back(answering.give(splitting(run, leaving, answering.labels().pairs), 0, CORRECTION))


@blueprint.post("/merge")
def merge() -> Response:
    run, answering = opened().run, opened().answering
    return _back(answering.give(merging(run, asked_pair(), answering.labels().pairs), 1, CORRECTION))


@blueprint.post(f"/import/<any(answers, {AUDIT}):into>")
def take_in(into: str) -> Response:
    if not (upload := request.files.get("file")):
        raise InputError("Choose a file first.")
    with tempfile.TemporaryDirectory() as folder:
        suffixes = "".join(Path(secure_filename(f"file {upload.filename}")).suffixes[-2:])
        upload.save(path := Path(folder, f"upload{suffixes or '.csv'}"))
        try:
            batch, g.workspace.notice = opened().answering.take_in(path, audit=into == AUDIT)
            return _back(batch)
        except InputError as error:
            raise InputError(str(error).replace(str(path), upload.filename or "")) from None


@blueprint.post("/audit/end")
def end_audit() -> Response:
    opened().answering.end_audit()
    return _back()


@blueprint.post("/threshold")
def threshold() -> Response:
    g.workspace.choose(THRESHOLD, Threshold(cut=asked_cut()))
    return _back()


@blueprint.post("/column")
def column() -> Response:
    values = {name: request.form.get(name) or None for name in ("type", "role")}
    setting, columns = request.form["setting"], opened().run.model.serving.fields.schema.columns
    if setting not in {COLUMN + each.name.casefold() for each in columns}:
        raise InputError("The last run has no such column.")
    g.workspace.choose(setting, FieldSetting.checked(values, "The column"))
    return _back()


@blueprint.post("/reset")
def reset() -> Response:
    g.workspace.choose(request.form["setting"], None)
    return _back()


@blueprint.post("/apply")
def apply() -> Response:
    g.workspace.apply()
    return redirect(url_for("pages.applying"), 303)
