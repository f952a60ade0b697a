"""The steps of a match job, from its sources to its result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from em_dagster.candidates.dense import Meanings, build_indexes, search_indexes
from em_dagster.candidates.lexical import lexical_candidates
from em_dagster.candidates.search import ends, stacked, union
from em_dagster.entities import EntitySet
from em_dagster.evaluation.metrics import measure
from em_dagster.job import Settings
from em_dagster.model.reuse import Earlier
from em_dagster.pipeline.closing import closing_steps, earlier_step
from em_dagster.pipeline.encoding import Encoding
from em_dagster.pipeline.judging import Hearing, segmenting_steps
from em_dagster.pipeline.shards import merged_from_shards
from em_dagster.pipeline.sources import label_steps, record_steps
from em_dagster.pipeline.steps import RECORDS, Context, Step
from em_dagster.reading.labels import Labels, read_labels
from em_dagster.reading.sources import Source, check_settings_apply
from em_dagster.reporting.exports import joined_matches
from em_dagster.resolution.matches import resolve
from em_dagster.scoring.cardinality import found_in_labels
from em_dagster.scoring.rivals import looser
from em_dagster.scoring.rounds import of_one_kind, text_evidence
from em_dagster.scoring.rules import resolved
from em_dagster.scoring.scorer import FirstPass, Scorer, Training, first_evidence, first_pass, score, train
from em_dagster.text.terms import Terms, terms_of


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
        Step(
            "terms",
            "Both sides' values in normal form, as words and character n-grams.",
            "terms",
            RECORDS,
            partial(_terms, job),
            settings=lambda: (job.reading("left"), job.reading("right")),
        ),
        *lexical_steps(context),
        *merged_from_shards(
            Step(
                "evidence",
                "How alike the two whole records of each candidate are.",
                "pairs",
                (*RECORDS, "terms", "lexical_candidates", "labels"),
                first_evidence,
            ),
            stacked,
            context.shards,
        ),
        Step(
            "first_pass",
            "Probabilities from cheap evidence. They give the cardinality, and say what is still in doubt.",
            "first_pass",
            (*RECORDS, "terms", "evidence", "seeds", "labels", "earlier_model"),
            partial(_first_pass, job),
            settings=lambda: job.cardinality,
        ),
        *dense_steps(),
        Step(
            "scorer",
            "The model learned from all the evidence; on graphs, over collective rounds.",
            "scorer",
            (*RECORDS, "terms", "first_pass", "dense_candidates", "labels", "earlier_model"),
            _scorer,
        ),
        Step(
            "scored_pairs",
            "The probability of each candidate.",
            "scored",
            ("scorer", "labels", "terms"),
            partial(score, rules=job.rules),
            settings=lambda: job.rules,
        ),
        *segmenting_steps(job, "left_records"),
        *(Hearing(job, job.judge, context).steps() if job.judge else []),
        Step(
            "matches",
            "The best set of pairs above the cut, each with its reason.",
            "matches",
            ("earlier_model", *RECORDS, "terms", *final),
            lambda earlier, *inputs: resolve(earlier.cut(), job.cutting, *inputs),
            settings=lambda: job.cutting,
        ),
        *closing_steps(job, context, RECORDS, final, measure, reported, [joined] if job.joined else []),
    ]


def lexical_steps(context: Context) -> list[Step]:
    def found(terms: Terms, earlier: Earlier, shard: slice) -> pd.DataFrame:
        return lexical_candidates(terms, *(fresh[shard] for fresh in earlier.fresh))

    description = "Pairs found by BM25 and by n-grams. With a reused model, only the new records are searched for."
    step = Step("lexical_candidates", description, "pairs", ("terms", "earlier_model"), found)
    return merged_from_shards(step, lambda shards: union(*map(ends, shards)), context.shards)


def dense_steps() -> list[Step]:
    return [
        Step("candidate_index", "A FAISS index of each side's vectors.", "indexes", ("embeddings",), build_indexes),
        Step(
            "dense_candidates",
            "Pairs found by embedding.",
            "meanings",
            ("embeddings", "candidate_index"),
            search_indexes,
        ),
    ]


def _terms(job: Settings, left: EntitySet, right: EntitySet) -> Terms:
    check_settings_apply(left, right, job)
    terms = terms_of(left, right)
    resolved(job.rules, terms)  # a misspelt column is refused now, and not after the training
    return terms


def _first_pass(
    job: Settings,
    left: EntitySet,
    right: EntitySet,
    terms: Terms,
    found: pd.DataFrame,
    seeds: pd.DataFrame,
    labels: Labels,
    earlier: Earlier,
) -> FirstPass:
    if not earlier.folder:
        return first_pass(left, right, terms, found, seeds, labels, job.cardinality)
    scorer: Scorer = earlier.stored(Scorer, "training/scorer")
    pairs, base = found[["left", "right"]], scorer.base
    log_odds = base.linear.log_odds(text_evidence(terms, pairs, earlier.stored(pd.DataFrame, "training/columns")))
    probability = base.probability(pairs, log_odds, np.full(len(pairs), np.nan), base.shape)
    cardinality = looser(scorer.cardinality, found_in_labels(labels.matches))
    return FirstPass(
        pairs.assign(probability=probability, unlabelled=probability),
        base.shape,
        cardinality if job.cardinality == "auto" else job.cardinality,
        False,
    )


def _scorer(
    left: EntitySet,
    right: EntitySet,
    terms: Terms,
    first: FirstPass,
    meanings: Meanings,
    labels: Labels,
    earlier: Earlier,
) -> Training:
    if not earlier.folder:
        return train(left, right, terms, first, meanings, labels)
    found = pd.concat(
        [first.ranked, of_one_kind(earlier.touching_fresh(meanings.pairs), left, right), labels.pairs], join="inner"
    )
    training = earlier.extended(found, lambda pairs, columns: text_evidence(terms, pairs, columns, meanings))
    return replace(training, scorer=replace(training.scorer, cardinality=first.cardinality))
