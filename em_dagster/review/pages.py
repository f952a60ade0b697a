"""The app's pages. None of them changes anything."""

from __future__ import annotations

import io
from pathlib import PurePath
from typing import Any, get_args

import numpy as np
import pandas as pd
from flask import Blueprint, Response, g, render_template, request, send_file

from em_dagster.config.matching import ColumnType, Role
from em_dagster.core.errors import InputError
from em_dagster.core.spreadsheets import csv_parts
from em_dagster.evaluation.audit import USUAL_SIZE
from em_dagster.reporting.cards import values_of
from em_dagster.reporting.fields import GRAPH_ENTITIES, field_table
from em_dagster.reporting.pages import KEYS, STYLE, static
from em_dagster.reporting.review import best_probabilities
from em_dagster.reporting.workbooks import write_workbook
from em_dagster.review.clusters import likeliest_links
from em_dagster.review.last_run import LastRun
from em_dagster.review.learning import RECENT
from em_dagster.review.workspace import Snapshot
from em_dagster.scoring.pairs import labels_of
from em_dagster.storage.answers import AUDIT, QUESTION
from em_dagster.storage.choices import COLUMN, described, with_choices

blueprint = Blueprint("pages", __name__)
PAGE, REJECTED, FLIPS = 25, 5, 10  # rows of a list, and rejected candidates and flipped pairs that are shown
EXAMPLES, EXAMPLE_RECORDS = 2, 30  # values that are shown of a column, and the records that they are taken from


def opened() -> Snapshot:
    if "snapshot" not in g:
        g.snapshot = g.workspace.snapshot()
    return g.snapshot


def asked_records(name: str) -> np.ndarray:
    """Return the records that the request names."""
    return opened().run.numbers(request.values.getlist(name))


def asked_pair() -> np.ndarray:
    if len(ends := asked_records("record")) != 2:
        raise InputError("Choose two records.")
    return np.sort(ends)


def asked_cut() -> float:
    if not 0 < (cut := request.values.get("cut", np.nan, float)) < 1:
        raise InputError("A threshold is a number between 0 and 1, such as 0.6.")
    return cut


def _page(template: str, **values: Any) -> str:
    snapshot, workspace = opened(), g.workspace
    saved = snapshot.answering.store.batch(request.args.get("saved", 0, int))
    pending = {"answers": snapshot.answering.unapplied(), "settings": workspace.settings_differ(snapshot.run)}
    shared = {"name": workspace.name, "run": snapshot.run, "saved": saved.to_dict("records"), "pending": pending}
    notice, workspace.notice = workspace.notice, ""
    return render_template(f"{template}.html", notice=notice, **shared, **values)


def _paged(count: int) -> tuple[slice, dict[str, int]]:
    last = max((count - 1) // PAGE + 1, 1)
    page = min(max(request.args.get("page", 1, int), 1), last)
    return slice((page - 1) * PAGE, page * PAGE), {"page": page, "last": last, "count": count}


def _links(run: LastRun, rows: np.ndarray) -> list[dict[str, Any]]:
    """Return scored pairs with their two records."""
    records, probability = run.records(run.ends[rows].ravel()), run.scored["probability"].to_numpy()
    return [
        {"records": records[2 * at : 2 * at + 2], "probability": probability[row], "matched": run.matched[row]}
        for at, row in enumerate(rows)
    ]


def _ends(run: LastRun, pair: pd.DataFrame) -> np.ndarray:
    return np.array([pair["left"].iloc[0], pair["right"].iloc[0] + run.right_start])


@blueprint.get("/")
def search() -> str:
    snapshot, query = opened(), request.args.get("q", "")
    run, beside = snapshot.run, snapshot.run.records(asked_records("beside"))
    found, count, complete = snapshot.search(query, PAGE) if query else (np.zeros(0, int), 0, True)
    sizes = np.bincount(run.groups)
    found_ones = {
        "records": run.records(found),
        "sizes": sizes[run.groups[found]],
        "count": count,
        "complete": complete,
    }
    summary = {"clusters": np.count_nonzero(sizes > 1), "audit": None if query else snapshot.answering.audit()}
    return _page("search", query=query, beside=beside, **found_ones, **summary)


@blueprint.get("/record")
def record() -> str:
    run, own = opened().run, _one_record()
    rows = run.candidates_of(own)
    matched, rejected = rows[run.matched[rows]], rows[~run.matched[rows]][:REJECTED]
    cards = [(run.card(run.ends[row]), run.records(run.ends[row])) for row in (*matched[:1], *rejected[:1])]
    shown = {"partners": _links(run, matched[:PAGE]), "rejected": _links(run, rejected), "cards": cards}
    return _page("record", record=run.records(own)[0], size=len(run.cluster_of(own[0])), **shown)


def _one_record() -> np.ndarray:
    if len(own := asked_records("record")) != 1:
        raise InputError("Choose one record.")
    return own


@blueprint.get("/pair")
def pair() -> str:
    snapshot, ends = opened(), asked_pair()
    run = snapshot.run
    label = labels_of(run.as_pairs(ends), snapshot.answering.labels().pairs)[0]
    apart = run.within and run.groups[ends[0]] != run.groups[ends[1]]
    sizes = [len(run.cluster_of(end)) for end in ends] if apart else []
    return _page("pair", card=run.card(ends), records=run.records(ends), label=label, sizes=sizes)


@blueprint.get("/clusters")
def clusters() -> str:
    snapshot = opened()
    rows, paging = _paged(len(snapshot.suspects))
    shown = snapshot.suspects[rows]
    listed = zip(shown.to_dict("records"), _links(snapshot.run, shown["row"].to_numpy()), strict=True)
    return _page("clusters", clusters=list(listed), paging=paging)


@blueprint.get("/cluster")
def cluster() -> str:
    snapshot, own = opened(), _one_record()
    run = snapshot.run
    best, rejected = likeliest_links(run, members := run.cluster_of(own[0]))
    rows, paging = _paged(len(members))
    shown = best.sort_values(kind="stable").iloc[rows]
    records, labels = run.records(shown.index.to_numpy()), snapshot.answering.labels().pairs
    apart = labels.loc[labels["label"] == 0, ["left", "right"]].to_numpy() + np.array([0, run.right_start])
    return _page(
        "cluster",
        record=run.records(own)[0],
        members=list(zip(records, shown, strict=True)),
        columns=list(dict.fromkeys(name for each in records for name in each.values)),
        parted=set(apart[np.isin(apart, members).all(axis=1)].ravel()),
        rejected=_links(run, rejected[:REJECTED]),
        inside=set(members),
        paging=paging,
    )


@blueprint.get("/columns")
def columns() -> str:
    run, workspace = opened().run, g.workspace
    table = field_table(run.model.serving.fields, run.model.serving.scorer, *run.sides)
    spread = (np.arange(0, len(side), len(side) // EXAMPLE_RECORDS + 1) for side in run.sides)
    values = [*map(values_of, run.sides, spread)]
    settings = {name.casefold(): own for name, own in with_choices(workspace.job, workspace.home).fields.items()}
    rows = [
        row
        | {
            "examples": list(dict.fromkeys(own[name] for own in values[row["side"] == "right"] if name in own))[
                :EXAMPLES
            ]
        }
        | {"side": row["side"] and PurePath(run.sides[row["side"] == "right"].source).name}
        | {"setting": settings.get(name.casefold()), "key": COLUMN + name.casefold()}
        for row, name in zip(table.to_dict("records"), table["column"], strict=True)
    ]
    subject = GRAPH_ENTITIES if run.model.serving.fields.graphs else run.model.serving.fields.schema.subject
    return _page("columns", rows=rows, subject=subject, types=get_args(ColumnType), roles=get_args(Role))


@blueprint.get("/threshold")
def threshold() -> str:
    snapshot, workspace = opened(), g.workspace
    run, chosen = snapshot.run, with_choices(workspace.job, workspace.home).cut
    last, preview = (
        snapshot.previews.at(run.cut),
        snapshot.previews.at(asked_cut() if "cut" in request.args else chosen or run.cut),
    )
    flips = {"gained": _links(run, preview.gained[:FLIPS]), "lost": _links(run, preview.lost[:FLIPS])}
    histogram = best_probabilities(run.scored, run.left.wanted, run.within)
    return _page("threshold", last=last, preview=preview, chosen=chosen, histogram=histogram, **flips)


@blueprint.get("/questions")
def questions() -> str:
    snapshot = opened()
    run, progress, asked = snapshot.run, snapshot.learning.progress(snapshot.skipped[QUESTION]), {}
    if len(progress.question):
        ends = _ends(run, progress.question)
        asked = {"card": run.card(ends), "records": run.records(ends), "now": progress.question["probability"].iloc[0]}
    return _page("questions", progress=progress, recent=RECENT, **asked)


@blueprint.get("/audit")
def audit() -> str:
    snapshot = opened()
    run, answering, asked = snapshot.run, snapshot.answering, {}
    done = pd.concat([snapshot.skipped[AUDIT], answering.audited()], join="inner").drop_duplicates().assign(label=1)
    first = answering.sample.pairs[: len(done) + 1]
    if len(waiting := first[np.isnan(labels_of(first, done))]):
        asked = {"pair": run.pair(ends := _ends(run, waiting)), "records": run.records(ends)}
    return _page("audit", audit=answering.audit(), usual=USUAL_SIZE, **asked)


@blueprint.get("/audit.xlsx")
def audit_sheet() -> Response:
    write_workbook(opened().answering.audit_sheet(USUAL_SIZE), "audit", file := io.BytesIO())
    return send_file(io.BytesIO(file.getvalue()), as_attachment=True, download_name="audit.xlsx")


@blueprint.get("/answers")
def answers() -> str:
    run, audited = opened().run, "audit" in request.args
    listed = opened().answering.listed(audited)[::-1]
    rows, paging = _paged(len(listed))
    shown = listed[rows]
    known = shown[shown["left"] >= 0]
    records = run.records(np.column_stack([known["left"], known["right"] + run.right_start]).ravel())
    found = dict(zip(known.index, zip(records[::2], records[1::2], strict=True), strict=True))
    rows_shown = [row | {"records": found.get(at)} for at, row in shown.to_dict("index").items()]
    chosen = {setting: described(setting, value) for setting, value in g.workspace.choices().items()}
    return _page("answers", answers=rows_shown, audited=audited, choices=chosen, paging=paging)


@blueprint.get("/answers.csv")
def exported() -> Response:
    text = b"".join(csv_parts(opened().answering.exported()))
    return send_file(io.BytesIO(text), "text/csv", as_attachment=True, download_name="answers.csv")


@blueprint.get("/apply")
def applying() -> str:
    return _page("apply", status=g.workspace.applying and g.workspace.applying.status())


@blueprint.get("/apply/progress")
def progress() -> str:
    """The part of the page that is fetched again while the job runs. It needs no model."""
    return render_template("progress.html", status=g.workspace.applying and g.workspace.applying.status())


@blueprint.get(f"/shared/<any('{STYLE}', '{KEYS}'):name>")
def shared(name: str) -> Response:
    return Response(static(name), mimetype="text/css" if name == STYLE else "text/javascript")
