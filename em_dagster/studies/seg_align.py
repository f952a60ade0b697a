"""The cells of Seg-Align's tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from em_dagster.config.encoders import FineTuning
from em_dagster.config.judges import Prompt
from em_dagster.config.settings import Settings
from em_dagster.studies import partitions as p
from em_dagster.studies.partitions import Cell
from em_dagster.studies.plan import Plan
from em_dagster.studies.profile import SegAlign
from em_dagster.studies.rankings import POOL, WHOLE, Untrained

STANDS_FOR = {"matcher": "", "sdea": "SDEA", "bi_encoder": "BERT-INT", "tuned_matcher": ""}
DBP15K = ("zh_en", "ja_en", "fr_en")
SIZES = (5, 10, 20)
STAGES = {"backbone": "untrained", "names": "untrained, names alone", "text_stage": "text stage", "sdea": "both stages"}


@dataclass(frozen=True)
class Run:
    """One small model on one set, with one judge or none."""

    spec: SegAlign
    small: str
    set: str
    seed: int
    judge: str = ""

    @cached_property
    def rankings(self) -> p.RankingsPartition:
        spec, dataset = self.spec, p.CatalogueSet(self.set)
        if self.small in ("sdea", "text_stage"):
            seeded = {name: own.but(seed=self.seed) for name, own in spec.sdea if isinstance(own, FineTuning)}
            job = Settings(encoder=spec.backbone, sdea=spec.sdea.but(**seeded))
            text_only = job.but(sdea=spec.sdea.but(**seeded | {"neighbours": None}))
            tuned = p.SdeaPartition(dataset, text_only, self.seed)
            return p.RankingsPartition(
                self.small, dataset, self.seed, job if self.small == "sdea" else text_only, tuned
            )
        models: dict[str, Settings | Untrained] = {
            "matcher": Settings(),
            "tuned_matcher": Settings(fine_tune=spec.matcher_tuning),
            "bi_encoder": Untrained(spec.bi_encoder, values=False),
            "backbone": Untrained(spec.backbone, values=True),
            "names": Untrained(spec.backbone, values=False),
        }
        return p.RankingsPartition(self.small, dataset, self.seed, models[self.small])

    def segments(self, k: int = 10) -> p.SegmentsPartition:
        return p.SegmentsPartition(self.rankings.dataset, self.rankings, k)

    def answers(self, k: int = 10, prompt: Prompt = "paper") -> p.AnswersPartition:
        label, judge = re.sub(r"\W", "_", self.judge), self.spec.judges[self.judge].but(options=k, prompt=prompt)
        kinds = ("hard",) if judge.pair_by_pair else ("hard", "simple", *(["trial"] if k == 10 else []))
        cases = self.spec.yes_no_cases if judge.pair_by_pair else self.spec.cases
        return p.AnswersPartition(
            self.rankings.dataset, self.rankings, self.segments(k), label, judge, kinds, cases, cases
        )

    def cell(self, partition: p.Partition) -> Cell:
        spec = self.spec
        sdea = "SDEA" if spec.backbone == "auto" else f"SDEA on {spec.backbone}"
        names = {"matcher": "em-dagster's defaults", "tuned_matcher": "em-dagster with fine_tune", "sdea": sdea}
        names["bi_encoder"] = "The untrained encoder" if spec.bi_encoder == "auto" else spec.bi_encoder
        model, paper = names[self.small], STANDS_FOR[self.small]
        if self.judge:
            model, paper = f"{model}, judged by {spec.judges[self.judge].name}", paper and f"{paper} + {self.judge}"
        return Cell(partition, self.set, model, paper)


def _runs(plan: Plan, *small: str, judged: bool = True) -> Iterator[Run]:
    spec = plan.profile.seg_align
    for model in small:
        for judge in spec.judges if judged else [""]:
            for name in (spec.judged_sets if judged else ()) or spec.sets:
                seeds = range(plan.profile.seeds if model == "sdea" else 1)
                yield from (Run(spec, model, name, seed, judge) for seed in seeds)


def alignment(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 3 and 4: Hits@1 with no judge, with one, and the ceiling."""
    for run in _runs(plan, "matcher", "sdea", judged=False):
        yield run.cell(p.AlignmentCell(run.rankings.dataset, run.rankings, run.segments()))
    for run in _runs(plan, "matcher", "sdea"):
        pool = WHOLE if run.small == "matcher" else POOL
        yield run.cell(p.JudgedCell("judged_cells", run.answers(), row=pool, segments=run.segments()))


def sdea(plan: Plan) -> Iterator[Cell]:
    """SDEA stage by stage, from its untrained backbone on: Hits@1 against the test targets."""
    for run in _runs(plan, "sdea", judged=False):
        for small, row in STAGES.items():
            own = replace(run, small=small, seed=run.seed if "stage" in row else 0)
            if own.seed == run.seed:
                yield run.cell(p.StageCell(own.rankings.dataset, own.rankings, row))


def ablation(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Table 6: taking every verdict of the judge, on the hard cases or on all."""
    for run in _runs(plan, "matcher", "sdea"):
        yield run.cell(p.JudgedCell("ablation_cells", run.answers(), segments=run.segments()))


def segmenter(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 9 to 11: how well the SVM separates wrong first answers from right ones."""
    for run in _runs(plan, "matcher", "sdea", judged=False):
        yield from (run.cell(p.SegmenterCell(run.segments(k))) for k in SIZES)


def structure(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Table 14: yes-no questions on the hard cases, with neighbours and without."""
    prompts: dict[str, Prompt] = {"with neighbours": "yes-no-neighbours", "names alone": "yes-no"}
    for run in _runs(plan, "sdea"):
        for row, prompt in prompts.items() if run.set in DBP15K else ():
            yield run.cell(p.AnswersCell("structure_cells", run.answers(prompt=prompt), prompt, row))


def hard_simple(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 15 to 17: the small model and the judge, on hard cases and on simple ones."""
    for run in _runs(plan, "matcher", "sdea", "bi_encoder"):
        if run.small != "bi_encoder" or run.set in DBP15K:
            yield run.cell(p.AnswersCell("hard_simple_cells", run.answers()))


def options(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 18 and 19: the number of options."""
    for run in _runs(plan, "sdea"):
        for k in SIZES:
            yield run.cell(p.AnswersCell("options_cells", run.answers(k), str(k), f"{k} options, "))


def cost(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 7, 8 and 20: the judge's time and tokens for an entity."""
    for run in _runs(plan, "sdea"):
        yield from (run.cell(p.AnswersCell("cost_cells", run.answers(k), str(k))) for k in SIZES)


def gain(plan: Plan) -> Iterator[Cell]:
    """What a judge adds to a whole job, on its most doubtful test cases."""
    spec = plan.profile.seg_align
    for judge, (name, cases) in product(spec.judges, spec.gain.cases.items()):
        run, asked = (
            Run(spec, "matcher", name, 0, judge),
            spec.judges[judge].but(prompt="default", options=spec.gain.options),
        )
        answers = replace(run.answers(), judge=asked, kinds=("trial", "hard"), cases=cases, trials=spec.gain.trials)
        yield run.cell(p.AnswersCell("gain_cells", answers))


def anchors(plan: Plan) -> Iterator[Cell]:
    """DBP15K ZH-EN: a whole job, with its encoder as published and fine-tuned on the training anchors."""
    for run in _runs(plan, "matcher", "tuned_matcher", judged=False):
        if run.set == "zh_en":
            yield run.cell(p.AlignmentCell(run.rankings.dataset, run.rankings, run.segments()))
