"""The previous_model stage: which registered model a run can reuse, if any."""

from __future__ import annotations

from em_dagster.config.settings import Settings
from em_dagster.model.contents import Origin, digest
from em_dagster.model.reuse import PreviousModel, load_previous_model
from em_dagster.stages.context import Context
from em_dagster.stages.records import Records

AFTER_SCORING = {"joined", "merged", "judge", "segmenter"}  # settings that leave the scorer alone
DECISIONS = {"cut", "precision", "rules", "one_per_source"}  # settings that move the matches, but not the scorer


def find_previous_model(job: Settings, context: Context, records: Records) -> PreviousModel:
    left, right = records.left, records.right
    settings = job.model_dump(mode="json", include=set(Settings.model_fields) - AFTER_SCORING - DECISIONS)
    columns = [sorted(side.attributes["column"].unique()) for side in (left, right)]
    decisions = DECISIONS | ({"judge"} if records.within and job.judge else set())  # verdicts move clusters
    origin = Origin(
        settings=digest(settings, len(records.sides), columns),
        decisions=digest(job.model_dump(mode="json", include=decisions)),
        release=context.release,
        labels=records.labels.digest,
        basis="",
        trained=[len(left), len(right)],
        changed=[0, 0],
        left=left.fingerprints,
        right=right.fingerprints,
    )
    obstacle = "it was asked to" if context.retrain else ""
    if job.needs_all_records:
        obstacle = "sdea, vectors from files and scheme auto work on the whole"
    if records.within and left.is_graph:
        obstacle = "a graph is deduplicated as a whole"
    return load_previous_model(context.model(), context.pinned, obstacle, origin, left, right)
