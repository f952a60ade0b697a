"""Asset checks. Each takes the value of its asset."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path

import dagster as dg

from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.clusters import read_ledger, renamed
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.competition import limits
from em_dagster.stages.scored_pairs import ScoredPairs

GOOD_RECALL = 0.95  # below this, search rather than scoring is what limits the result


def unique_ids(entities: EntitySet) -> dg.AssetCheckResult:
    """No two records have the same id."""
    repeated = int(entities.records["id"].duplicated().sum())
    return dg.AssetCheckResult(check_name="unique_ids", passed=not repeated, metadata={"repeated ids": repeated})


def enough_rows(ledger: Path, source: str, sources: Collection[str]) -> Callable[[EntitySet], dg.AssetCheckResult]:
    def enough_rows(entities: EntitySet) -> dg.AssetCheckResult:
        """The source has not lost most of the records that it had in the last good run."""
        known = renamed(read_ledger(ledger, ["source", "present"]), sources)
        before, now = int(((known["source"] == source) & known["present"]).sum()), int(entities.wanted.sum())
        lost = (
            f"{entities.source} has {now:,} records, and had {before:,} in the last run, so the last results stay. "
            "If that is right, run the job once with --allow-shrinking."
        )
        passed = 2 * now >= before
        return dg.AssetCheckResult(
            check_name="enough_rows",
            passed=passed,
            description=None if passed else lost,
            metadata={"records": now, "before": before},
        )

    return enough_rows


def cardinality(resolution: Resolution) -> dg.AssetCheckResult:
    """No record has more partners than the job's cardinality allows."""
    sides = zip(("left_id", "right_id"), limits(resolution.cardinality), strict=True)
    extra = sum(int(resolution.matches[side].duplicated().sum()) for side, has_one in sides if has_one)
    return dg.AssetCheckResult(
        passed=not extra, metadata={"cardinality": resolution.cardinality, "extra partners": extra}
    )


def candidate_recall(scored: ScoredPairs) -> dg.AssetCheckResult:
    """Search finds the held-out labelled matches without being told of them."""
    held_out = scored.training.validation
    found = held_out["probability"][held_out["label"] == 1].notna()
    if not len(found):
        return dg.AssetCheckResult(passed=True, description="Too few labelled matches to hold any out.")
    recall = float(found.mean())
    metadata = {"recall": recall, "held-out matches": len(found)}
    return dg.AssetCheckResult(passed=recall >= GOOD_RECALL, severity=dg.AssetCheckSeverity.WARN, metadata=metadata)
