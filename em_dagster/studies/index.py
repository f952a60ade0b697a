"""The studies by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from em_dagster.studies import seg_align, serialization
from em_dagster.studies.partitions import Cell, Table
from em_dagster.studies.plan import Plan

Cells = Callable[[Plan], Iterator[Cell]]
PAPERS: dict[str, list[Cells]] = {
    "serialization": [
        serialization.table3,
        serialization.table9,
        serialization.figure3,
        serialization.walmart,
        serialization.table4,
        serialization.table5,
        serialization.table6,
        serialization.figure2,
    ],
    "seg-align": [
        seg_align.alignment,
        seg_align.sdea,
        seg_align.ablation,
        seg_align.segmenter,
        seg_align.structure,
        seg_align.hard_simple,
        seg_align.options,
        seg_align.cost,
        seg_align.gain,
        seg_align.anchors,
    ],
}
STUDIES = {cells.__name__: cells for studies in PAPERS.values() for cells in studies}


def title(name: str) -> str:
    return (STUDIES[name].__doc__ or "").strip()


def missing_sets(name: str, plan: Plan) -> list[str]:
    """Return the sets that the study's table leaves out because they cannot be had."""
    return [*dict.fromkeys(cell.set for cell in _chosen_cells(name, plan) if cell.set not in plan.available)]


def study_table(name: str, plan: Plan) -> Table | None:
    """Return the study's table over the sets that can be had, or None if that leaves no cell."""
    cells = tuple(cell for cell in _chosen_cells(name, plan) if cell.set in plan.available)
    return Table(name, cells) if cells else None


def _chosen_cells(name: str, plan: Plan) -> list[Cell]:
    pieces = {piece.casefold() for piece in plan.only}
    return [cell for cell in STUDIES[name](plan) if pieces <= set(cell.partition.key.casefold().split("."))]
