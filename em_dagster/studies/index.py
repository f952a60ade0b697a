"""The studies by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from em_dagster.studies import seg_align, serialization
from em_dagster.studies.parts import Part, Plan
from em_dagster.studies.tables import Cell, metric_table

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
        seg_align.ablation,
        seg_align.segmenter,
        seg_align.structure,
        seg_align.hard_simple,
        seg_align.options,
        seg_align.cost,
        seg_align.anchors,
    ],
}
STUDIES = {cells.__name__: cells for studies in PAPERS.values() for cells in studies}


def title(name: str) -> str:
    return (STUDIES[name].__doc__ or "").strip()


def missing_sets(name: str, plan: Plan) -> list[str]:
    sets = list(dict.fromkeys(cell.set for cell in _asked(name, plan)))
    return [each for each in sets if not plan.present([each])]


def study(name: str, plan: Plan) -> Part | None:
    """The study's table, over the sets that can be had. None if that leaves no cell."""
    absent = missing_sets(name, plan)
    cells = [cell for cell in _asked(name, plan) if cell.set not in absent]
    shown = [(cell.model, cell.paper_model, cell.rows) for cell in cells]
    table = plan.part(name, [], partial(metric_table, name, cells), [cell.part for cell in cells], shown)
    return table if cells else None


def _asked(name: str, plan: Plan) -> list[Cell]:
    pieces = {piece.casefold() for piece in plan.only}
    return [cell for cell in STUDIES[name](plan) if pieces <= set(cell.part.key.casefold().split("."))]
