"""The fields stage: what each column holds, and the values as tokens."""

from __future__ import annotations

from dataclasses import dataclass

from em_dagster.comparing.fitted import Fields, fit_fields
from em_dagster.config.settings import Settings
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.labels import without_corrections
from em_dagster.reading.sources import check_settings_apply
from em_dagster.scoring.rules import resolved
from em_dagster.scoring.tables import MANY_LABELS
from em_dagster.stages.records import Records
from em_dagster.text.cells import comparable
from em_dagster.text.terms import Terms, Vocabulary, terms_of, terms_within


@dataclass(frozen=True)
class Features:
    """The two ways in which records are compared: by typed fields, and by words and character n-grams."""

    fields: Fields
    terms: Terms


def fit_features(job: Settings, records: Records, previous: PreviousModel) -> Features:
    """Infer the fields and tokenize. A reused model keeps its fields and idf, so that a pair keeps its weight."""
    check_settings_apply(records.left, records.right, job)
    resolved(job.rules, records.left, records.right)  # a misspelt column is refused now, and not after the training
    if previous.folder:
        fields: Fields = previous.stored(Fields, "serving/fields")
    else:
        well_labelled = len(without_corrections(records.labels.pairs)) >= MANY_LABELS
        fields = fit_fields(job.fields, *records.sides, well_labelled=well_labelled)
    left, *right = (fields.respelled(side, at) for at, side in enumerate(records.sides))
    if not previous.folder:
        return Features(fields, terms_of(left, right[0]) if right else terms_within(left))
    known: Vocabulary = previous.stored(Vocabulary, "serving/vocabulary")
    if right:
        return Features(fields, known.terms(comparable(left, right[0]), comparable(right[0], left)))
    return Features(fields, known.terms(left, None))
