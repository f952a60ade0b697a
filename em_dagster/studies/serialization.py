"""The cells of Yin et al.'s tables and figures."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.studies import cells
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.corpora import corpus, ranked_lists
from em_dagster.studies.parts import Part, Plan
from em_dagster.studies.profile import Model
from em_dagster.studies.tables import Cell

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

    def corpus(self, text: str, dirty: bool = False, of: str = "") -> Part:
        name, seed = of or self.set, self.seed if dirty or text.startswith("walks") else 0
        raw = self.plan.raw(name)
        lists = self.plan.part("ranked_lists", [name], ranked_lists, [raw])
        key = [name, text, "dirty" if dirty else "clean", seed]
        return self.plan.part("corpus", key, partial(corpus, text, dirty, seed), [raw, lists])

    def checkpoint(self, text: str) -> Part:
        """A cross-encoder is tuned on each set, and any other model on all the sets of a domain at once."""
        domain, model = CATALOGUE[self.set].domain, self.model
        shared = [name for name in self.plan.present(model.sets) if CATALOGUE[name].domain == domain]
        opening = {"pairwise": text == "pairwise", "max_tokens": model.max_tokens}
        return self.plan.part(
            "checkpoint",
            [self.label, self.set if self.reads_pairs else domain, text, self.seed],
            partial(cells.tune, model, text, self.seed, self.plan.home.checkpoints),
            [self.corpus(text, of=name) for name in ([self.set] if self.reads_pairs else shared)],
            model,
            kind=Checkpoint,
            gpu=True,
            registered={"kind": "cross-encoder" if self.reads_pairs else "encoder", **opening},
        )

    def cell(
        self, asset: str, variant: list[str], compute: Callable[..., object], inputs: list[Part], *rows: str
    ) -> Cell:
        key = [self.label, self.set, *variant, self.seed]
        part = self.plan.part(asset, key, compute, inputs, self.model, gpu=True)
        return Cell(part, self.set, self.model.name, self.model.stands_for, rows)

    def among_eleven(self, text: str, row: str, tuned: bool = True) -> Cell:
        inputs = [self.corpus(text), *([self.checkpoint(text)] if tuned else [])]
        compute = partial(cells.among_eleven_cell, self.model, text, row)
        return self.cell("tuned_cells" if tuned else "zero_shot_cells", [text], compute, inputs, row)

    def in_pool(self, text: str, *rows: str, dirty: bool = False) -> Cell:
        name = "names" if text == "names" else "walks"
        offered = {f"{name}, dirty": False} if dirty else {name: False, f"{name}, non-trivial": True}
        offered |= {} if dirty or text == "names" else {_walk_row(text): False}
        inputs = [self.corpus(text, dirty), self.checkpoint(text)]
        compute = partial(cells.pool_cell, self.model, offered)
        return self.cell("graph_cells", [text, "dirty" if dirty else "clean"], compute, inputs, *rows)


def _runs(plan: Plan, study: str, graphs: bool, seeded: bool = True) -> Iterator[Run]:
    seeds = range(plan.profile.seeds if seeded else 1)
    for label, model in plan.profile.models.items():
        if study in (model.studies or [study]) and (study == "table3" or model.kind != "cross-encoder"):
            for name in model.sets:
                if (CATALOGUE[name].domain != "tables") == graphs:
                    yield from (Run(plan, label, model, name, seed) for seed in seeds)


def _walk_row(text: str) -> str:
    return "names" if text == "names" else f"{text.removeprefix('walks')} walks"


def table3(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 3: fine-tuned models by scheme and set, as MRR among 11."""
    for run in _runs(plan, "table3", graphs=False):
        yield from (run.among_eleven(text, text) for text in SCHEMES if run.reads_pairs or text != "pairwise")


def table9(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 9: zero-shot models by scheme and set, as MRR among 11."""
    for run in _runs(plan, "table9", graphs=False, seeded=False):
        yield from (run.among_eleven(text, text, tuned=False) for text in ZERO_SHOT)


def figure3(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Figure 3: a record as a few of its attributes, against all of them in random order."""
    for run in _runs(plan, "figure3", graphs=False):
        yield from (run.among_eleven(f"walks{m}", f"{m} attributes") for m in plan.profile.attribute_counts)
        yield run.among_eleven("random", "random")


def walmart(plan: Plan) -> Iterator[Cell]:
    """Dirty Walmart-Amazon: zero-shot, fine-tuned and the default matcher, beside the paper's best of each kind."""
    for run in _runs(plan, "walmart", graphs=False):
        if run.set == "D4":
            yield from [run.among_eleven("values", "zero-shot", tuned=False)] if run.seed == 0 else []
            yield run.among_eleven("values", "fine-tuned")
    raw = plan.raw("D4")
    inputs = [raw, plan.part("ranked_lists", ["D4"], ranked_lists, [raw])]
    part = plan.part("matcher_cells", ["D4"], partial(cells.matcher_cell, plan.home), inputs, gpu=True)
    yield Cell(part, "D4", "em-dagster's defaults", "Llama3-8B", ("default matcher",))


def table4(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 4: walks against names alone, on all test entities."""
    for run in _runs(plan, "table4", graphs=True):
        yield from (run.in_pool("names", "names"), run.in_pool(WALKS, "walks"))


def table5(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 5: walks against names alone, where the names differ and where they are corrupted."""
    for run in _runs(plan, "table5", graphs=True):
        for text, name in (("names", "names"), (WALKS, "walks")):
            yield from (run.in_pool(text, f"{name}, non-trivial"), run.in_pool(text, f"{name}, dirty", dirty=True))


def table6(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Table 6: the number of walks."""
    for run in _runs(plan, "table6", graphs=True):
        yield from (run.in_pool(f"walks{m}", f"{m} walks") for m in plan.profile.walk_counts)


def figure2(plan: Plan) -> Iterator[Cell]:
    """Yin et al., Figure 2: the time to embed an entity."""
    texts = ["names", *(f"walks{m}" for m in plan.profile.walk_counts)]
    rows = [*map(_walk_row, texts)]
    for run in _runs(plan, "figure2", graphs=True, seeded=False):
        if run.set in ("fr_en", "D9", "D10"):
            compute = partial(cells.timing_cell, run.model, rows)
            yield run.cell("timing_cells", [], compute, [*map(run.corpus, texts)], *rows)
