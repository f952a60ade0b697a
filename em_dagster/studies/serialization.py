"""The cells of Yin et al.'s tables and figures."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from em_dagster.studies import partitions as p
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.partitions import Cell
from em_dagster.studies.plan import Plan
from em_dagster.studies.profile import Model

SCHEMES = ("fixed", "random", "pairwise", "valid", "plain", "span", "json")
ZERO_SHOT = ("fixed", "random", "valid", "plain", "json")  # the paper leaves span typing to trained models
WALKS = "walks10"


@dataclass(frozen=True)
class Run:
    """One model on one set, with one seed."""

    plan: Plan
    label: str
    model: Model
    set: str
    seed: int

    @property
    def reads_pairs(self) -> bool:
        return self.model.kind == "cross-encoder"

    def corpus(self, scheme: str, dirty: bool = False, of: str = "") -> p.CorpusPartition:
        dataset, seed = p.CatalogueSet(of or self.set), self.seed if dirty or scheme.startswith("walks") else 0
        return p.CorpusPartition(dataset, p.RankedListsPartition(dataset), scheme, dirty, seed)

    def checkpoint(self, scheme: str) -> p.CheckpointPartition:
        """Return the run's checkpoint. A cross-encoder has one for each set, and any other model for each domain."""
        scope, sets = self.set, [self.set]
        if not self.reads_pairs:
            scope = CATALOGUE[self.set].domain
            sets = [name for name in self.model.sets if name in self.plan.available and CATALOGUE[name].domain == scope]
        corpora = tuple(self.corpus(scheme, of=name) for name in sets)
        return p.CheckpointPartition(self.label, self.model, scope, scheme, self.seed, corpora)

    def cell(self, partition: p.Partition, *rows: str) -> Cell:
        return Cell(partition, self.set, self.model.name, self.model.stands_for, rows)

    def zero_shot(self, scheme: str, row: str) -> Cell:
        return self.cell(p.ZeroShotCell(self.label, self.model, self.corpus(scheme), row))

    def tuned(self, scheme: str, row: str) -> Cell:
        return self.cell(p.TunedCell(self.checkpoint(scheme), self.corpus(scheme), row))

    def in_pool(self, scheme: str, row: str, dirty: bool = False) -> Cell:
        name = "names" if scheme == "names" else "walks"
        rows = {f"{name}, dirty": False} if dirty else {name: False, f"{name}, non-trivial": True}
        rows |= {} if dirty or scheme == "names" else {_walk_row(scheme): False}
        return self.cell(p.GraphCell(self.checkpoint(scheme), self.corpus(scheme, dirty), rows), row)


def _runs(plan: Plan, study: str, graphs: bool, seeded: bool = True) -> Iterator[Run]:
    seeds = range(plan.profile.seeds if seeded else 1)
    for label, model in plan.profile.models.items():
        if study in (model.studies or [study]) and (study == "table3" or model.kind != "cross-encoder"):
            for name in model.sets:
                if (CATALOGUE[name].domain != "tables") == graphs:
                    yield from (Run(plan, label, model, name, seed) for seed in seeds)


def _walk_row(scheme: str) -> str:
    return "names" if scheme == "names" else f"{scheme.removeprefix('walks')} walks"


def table3(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 3: fine-tuned models by scheme and set, as MRR among 11."""
    for run in _runs(plan, "table3", graphs=False):
        yield from (run.tuned(scheme, scheme) for scheme in SCHEMES if run.reads_pairs or scheme != "pairwise")


def table9(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 9: zero-shot models by scheme and set, as MRR among 11."""
    for run in _runs(plan, "table9", graphs=False, seeded=False):
        yield from (run.zero_shot(scheme, scheme) for scheme in ZERO_SHOT)


def figure3(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Figure 3: a record as a few of its attributes, against all of them in random order."""
    for run in _runs(plan, "figure3", graphs=False):
        yield from (run.tuned(f"walks{m}", f"{m} attributes") for m in plan.profile.attribute_counts)
        yield run.tuned("random", "random")


def walmart(plan: Plan) -> Iterator[Cell]:
    """Dirty Walmart-Amazon: zero-shot, fine-tuned and the default matcher, beside the paper's best of each kind."""
    for run in _runs(plan, "walmart", graphs=False):
        if run.set == "D4":
            yield from [run.zero_shot("values", "zero-shot")] if run.seed == 0 else []
            yield run.tuned("values", "fine-tuned")
    dataset = p.CatalogueSet("D4")
    yield Cell(p.MatcherCell(dataset, p.RankedListsPartition(dataset)), "D4", "em-dagster's defaults", "Llama3-8B")


def table4(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 4: walks against names alone, on all test entities."""
    for run in _runs(plan, "table4", graphs=True):
        yield from (run.in_pool("names", "names"), run.in_pool(WALKS, "walks"))


def table5(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 5: walks against names alone, where the names differ and where they are corrupted."""
    for run in _runs(plan, "table5", graphs=True):
        for scheme, name in (("names", "names"), (WALKS, "walks")):
            yield from (run.in_pool(scheme, f"{name}, non-trivial"), run.in_pool(scheme, f"{name}, dirty", dirty=True))


def table6(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 6: the number of walks."""
    for run in _runs(plan, "table6", graphs=True):
        yield from (run.in_pool(f"walks{m}", f"{m} walks") for m in plan.profile.walk_counts)


def figure2(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Figure 2: the time to embed an entity."""
    schemes = ["names", *(f"walks{m}" for m in plan.profile.walk_counts)]
    rows = tuple(map(_walk_row, schemes))
    for run in _runs(plan, "figure2", graphs=True, seeded=False):
        if run.set in ("fr_en", "D9", "D10"):
            yield run.cell(p.TimingCell(run.label, run.model, tuple(map(run.corpus, schemes)), rows))
