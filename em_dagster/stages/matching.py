"""The steps of a match job, from its sources to its result."""

from __future__ import annotations

from em_dagster.blocking.search import stacked
from em_dagster.config.settings import Settings
from em_dagster.evaluation.metrics import measure
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import Source
from em_dagster.reporting.exports import joined_matches
from em_dagster.stages.blocking import blocking_steps, dense_steps
from em_dagster.stages.closing import closing_steps, earlier_step
from em_dagster.stages.encoding import Encoding
from em_dagster.stages.judging import Hearing, segmenting_steps
from em_dagster.stages.scoring import SIDES_READ, Scoring, on_sides
from em_dagster.stages.shards import merged_from_shards
from em_dagster.stages.sources import label_steps, record_steps
from em_dagster.stages.steps import RECORDS, Context, Step


def match_steps(
    job: Settings, context: Context, left: Source, right: Source, labels: Source | None, truth: Source | None
) -> list[Step]:
    reading = record_steps(job, {"left": left, "right": right}) + label_steps(job, labels, truth, read_labels, RECORDS)
    return reading + matching_steps(job, context)


def matching_steps(job: Settings, context: Context) -> list[Step]:
    """They follow the steps left_records, right_records, labels and truth, and end in `result`."""
    reported = {"encoder_checkpoint": "fine_tune"} if job.fine_tune or job.sdea else {}
    reported |= {"earlier_model": "model", "segmenter": "segmenter"} | ({"verdicts": "judge"} if job.judge else {})
    final = ("judged_scorer", "judged_pairs") if job.judge else ("scorer", "scored_pairs")
    joined = Step(
        "joined",
        "The matches with all the columns of both records.",
        "table",
        ("matches", "left_originals", "right_originals"),
        lambda resolution, left, right: joined_matches(resolution.matches, left, right),
    )
    return [
        earlier_step(job, context, RECORDS),
        *Encoding(job, context).steps(),
        *blocking_steps(job, context, RECORDS),
        *merged_from_shards(
            Step(
                "evidence",
                "Each candidate's level of agreement in each field or, for graphs, how alike the two entities are.",
                "pairs",
                (*SIDES_READ, "lexical_candidates"),
                on_sides(job, Scoring.evidence),
            ),
            stacked,
            context.shards,
        ),
        Step(
            "first_pass",
            "The fields' match weights, and the probabilities that they give. They settle the cardinality.",
            "first_pass",
            (*SIDES_READ, "evidence", "seeds", "earlier_model"),
            on_sides(job, Scoring.first_pass),
            settings=lambda: (job.cardinality, job.rules.must_match and job.rules),
        ),
        *dense_steps(),
        Step(
            "scorer",
            "The model learned from all the evidence; on graphs, over collective rounds.",
            "scorer",
            (*SIDES_READ, "first_pass", "dense_candidates", "earlier_model"),
            on_sides(job, Scoring.scorer),
        ),
        Step(
            "scored_pairs",
            "The probability of each candidate.",
            "scored",
            (*SIDES_READ, "scorer"),
            on_sides(job, Scoring.scored),
            settings=lambda: (job.rules, job.cardinality),
        ),
        *segmenting_steps(job, "left_records"),
        *(Hearing(job, job.judge, context).steps() if job.judge else []),
        Step(
            "matches",
            "The best set of pairs above the cut, each with its reason.",
            "matches",
            (*SIDES_READ, "earlier_model", *final),
            on_sides(job, Scoring.matches),
            settings=lambda: job.threshold,
        ),
        *closing_steps(job, context, RECORDS, final, measure, reported, [joined] if job.joined else []),
    ]
