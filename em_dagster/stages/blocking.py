"""The steps from records to candidates, which match and dedupe jobs share."""

from __future__ import annotations

import pandas as pd

from em_dagster.blocking.candidates import find_candidates
from em_dagster.blocking.dense import build_indexes, search_indexes
from em_dagster.blocking.search import pair_indices, union
from em_dagster.comparing.fitted import Fields, fit_fields
from em_dagster.config.settings import Settings
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reading.sources import check_settings_apply
from em_dagster.scoring.rules import resolved
from em_dagster.scoring.tables import MANY_LABELS
from em_dagster.stages.shards import merged_from_shards
from em_dagster.stages.steps import Context, Step
from em_dagster.text.cells import comparable
from em_dagster.text.terms import Terms, Vocabulary, terms_of, terms_within


def blocking_steps(job: Settings, context: Context, sides: tuple[str, ...]) -> list[Step]:
    """`sides` names the records: one set for a dedupe job, and two for a match job."""

    def fields_of(previous: PreviousModel, labels: Labels, *records: EntitySet) -> Fields:
        check_settings_apply(records[0], records[-1], job)
        resolved(job.rules, records[0], records[-1])  # a misspelt column is refused now, and not after the training
        if previous.folder:
            return previous.stored(Fields, "serving/fields")
        return fit_fields(job.fields, *records, well_labelled=len(labels.pairs) >= MANY_LABELS)

    def candidates(
        terms: Terms, fields: Fields, previous: PreviousModel, *records: EntitySet, shard: slice
    ) -> pd.DataFrame:
        return find_candidates(
            terms, fields.blocks(fields.comparer(*records)), *(fresh[shard] for fresh in previous.fresh)
        )

    search = "Pairs found by blocking keys, BM25 and n-grams. With a reused model, only those of the new records."
    return [
        Step(
            "fields",
            "What each column holds, the fields that the columns make, and how frequent their values are.",
            "fields",
            ("earlier_model", "labels", *sides),
            fields_of,
            settings=lambda: (job.reading("left"), job.reading("right"), job.fields, job.rules),
        ),
        Step(
            "terms", "The values as words and character n-grams.", "terms", ("fields", "earlier_model", *sides), _terms
        ),
        *merged_from_shards(
            Step("lexical_candidates", search, "pairs", ("terms", "fields", "earlier_model", *sides), candidates),
            lambda shards: union(*map(pair_indices, shards)),
            context.shards,
        ),
    ]


def _terms(fields: Fields, previous: PreviousModel, *records: EntitySet) -> Terms:
    """A reused model weighs tokens as it did, so that a pair has one weight whenever it is scored."""
    left, *right = (fields.respelled(side, at) for at, side in enumerate(records))
    if not previous.folder:
        return terms_of(left, right[0]) if right else terms_within(left)
    known: Vocabulary = previous.stored(Vocabulary, "serving/vocabulary")
    return known.terms(comparable(left, right[0]), comparable(right[0], left)) if right else known.terms(left, None)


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
