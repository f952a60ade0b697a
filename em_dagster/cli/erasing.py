"""Removes some records from all that the home holds, and keeps the cluster ids of the others."""

from __future__ import annotations

import json
import re
import sqlite3
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from em_dagster.assets.registering import register_version
from em_dagster.cli.forgetting import check_no_copies, forget_runs, remove
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.core.strings import with_objects
from em_dagster.model.contents import Run
from em_dagster.model.reuse import unusable
from em_dagster.resolving.clusters import RECORD, read_ledger, renamed, write_ledger
from em_dagster.resources.code_versions import training_version
from em_dagster.resources.instance import job_lock
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.stages.answers import todays_name
from em_dagster.stages.context import Context
from em_dagster.stages.refitting import refitted, without
from em_dagster.storage import formats
from em_dagster.storage.atomic import move_into_place
from em_dagster.storage.choices import store_of
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import no_such_job, saved_jobs, undated

BARE = re.compile(r"\W*(answer\W*)?([A-U]|yes|no)?\W*", re.IGNORECASE)


def erase(name: str, ids: Sequence[str], home: Home) -> str:
    """Erase the records from the named job, and from every other that reads their file or table."""
    jobs = sorted(saved_jobs(home)[0], key=lambda job: job.name)
    if not (named := next((job for job in jobs if job.name == name), None)):
        raise no_such_job(name, home)
    with ExitStack() as locks:
        for job in jobs:
            locks.enter_context(job_lock(home, job.name))
        records = _named(_ledger(named, home), ids, name)
        holders = [(job, own) for job in jobs if len(own := _held(job, home, named, records))]
        for job, _ in holders:
            check_no_copies(Registry(home, job.tracking_uri), job.name, [job.name])
        # The named job is the last to lose its ids, so that the command can be repeated after a kill.
        lines = [_erase(job, own, home) for job, own in sorted(holders, key=lambda each: each[0] is named)]
    closing_words = "Remove them from the sources and labels too, and run each job to write its outputs without them."
    return "\n".join([*lines, closing_words])


def _ledger(job: Job, home: Home) -> pd.DataFrame:
    return with_objects(renamed(read_ledger(replace(home, job=job.name).ledger), list(job.inputs)))


def _named(ledger: pd.DataFrame, ids: Sequence[str], job: str) -> pd.DataFrame:
    """Return the source and id of each record that `ids` names."""
    known = ledger[RECORD].assign(full=ledger["source"] + ":" + ledger["id"])
    known = known[known["id"].isin(ids) | known["full"].isin(ids)]
    for key in ids:
        found = known[(known["id"] == key) | (known["full"] == key)]
        if len(found) != 1:
            remedy = f"Give one of {', '.join(found['full'])}" if len(found) else "Give it as clusters.csv had it"
            raise InputError(
                f"{job} has {len(found) or 'no'} records with the id '{key}'. {remedy}. Nothing was erased."
            )
    return known[RECORD]


def _held(job: Job, home: Home, named: Job, records: pd.DataFrame) -> pd.DataFrame:
    """Return those of the named job's records that this job knows, under its own names of their sources."""
    same = [
        (theirs, own)
        for theirs, place in named.inputs.items()
        for own, other in job.inputs.items()
        if undated(place) == undated(other) and (job is not named or place == other)
    ]
    shared = records.merge(pd.DataFrame(same, columns=["source", "own"], dtype=object))
    shared = pd.concat([shared[["own", "id"]].set_axis(RECORD, axis=1), *[records] * (job is named)])
    return shared.drop_duplicates().merge(_ledger(job, home)[RECORD])


def _erase(job: Job, records: pd.DataFrame, home: Home) -> str:
    home = replace(home, job=job.name)
    registry = Registry(home, job.tracking_uri)
    earlier = registry.owned(job.name, job.name)
    remove([home.folder("artifacts") / job.name, *home.own("checkpoints").iterdir()])
    remove(path for path in home.own("cache").iterdir() if path != home.replies)
    remove(home.folder("cache").glob("vectors.sqlite*"))  # which Python calls share
    _drop_worded_replies(home.replies)
    erased, names = set(records[RECORD].itertuples(index=False, name=None)), list(job.inputs)
    store_of(job, home).erase(lambda source, key, lone: (todays_name(source, lone, names), key) in erased)
    if fitted := not unusable(champion := registry.champion(job.name)):
        run = without(formats.load(Run, Path(champion, "run")), records)
        model = refitted(run, Context(home, registry.locate, release=training_version()))
        tracked = TrackedRun(home.folder("mlflow"), job.tracking_uri, job.name, f"erase-{uuid.uuid4()}")
        number = register_version(registry, job, tracked.id, model)
        registry.promote(job.name, number)
        tracked.end(failed=False)
        earlier = [found for found in earlier if found.version != number]
    for found in earlier:
        registry.delete(found)
    forget_runs(job.name, home)
    ledger = _ledger(job, home).merge(records.assign(erased=True), how="left")
    write_ledger(ledger[ledger.pop("erased").isna()], draft := home.ledger.with_suffix(".new"))
    move_into_place({draft: home.ledger})
    state = "Its model was fitted anew without them." if fitted else "It has no model until its next run."
    pinned = f" Take {job.model} out of the job, if that was one of its own." * bool(job.model)
    return f"Erased {len(records):,} records of {job.name}, with its earlier models and runs. {state}{pinned}"


def _drop_worded_replies(path: Path) -> None:
    """Delete a judge's replies in words, which may quote a record. Bare answers were paid for, and stay."""
    if path.exists():
        with closing(sqlite3.connect(path)) as store:
            store.create_function("worded", 1, lambda reply: not BARE.fullmatch(json.loads(reply)["text"]))
            store.executescript("DELETE FROM replies WHERE worded(reply); VACUUM;")
