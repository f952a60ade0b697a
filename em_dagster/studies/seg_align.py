"""The cells of Seg-Align's tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from em_dagster.config.judges import Prompt
from em_dagster.config.settings import Settings
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.studies import judge_cells as hearings
from em_dagster.studies import small_models
from em_dagster.studies.parts import Part, Plan
from em_dagster.studies.small_models import POOL, WHOLE, Rankings
from em_dagster.studies.tables import Cell

STANDS_FOR = {"matcher": "", "sdea": "SDEA", "bi_encoder": "BERT-INT", "tuned_matcher": ""}
DBP15K = ("zh_en", "ja_en", "fr_en")
SIZES = (5, 10, 20)


@dataclass(frozen=True)
class Run:
    """One small model on one set, with one judge or none."""

    plan: Plan
    small: str
    set: str
    seed: int
    judge: str = ""

    @property
    def key(self) -> list[object]:
        return [self.small, self.set, self.seed, *([re.sub(r"\W", "_", self.judge)] if self.judge else [])]

    @property
    def raw(self) -> Part:
        return self.plan.raw(self.set)

    @property
    def rankings(self) -> Part:
        home, spec = self.plan.home, self.plan.profile.seg_align
        part = partial(self.plan.part, "rankings", self.key[:3], kind=Rankings, gpu=True)
        if self.small.endswith("matcher"):
            job = Settings(fine_tune=spec.matcher_tuning if self.small == "tuned_matcher" else None)
            return part(partial(small_models.by_matcher, home, job), [self.raw], job)
        if self.small == "bi_encoder":
            return part(partial(small_models.by_bi_encoder, home, spec.bi_encoder), [self.raw], spec.bi_encoder)
        stages = {name: getattr(spec.sdea, name).but(seed=self.seed) for name in ("text", "neighbours")}
        job = Settings(encoder=spec.backbone, sdea=spec.sdea.but(**stages))
        tune = partial(small_models.tune_sdea, home, job)
        tuned = self.plan.part(
            "sdea_checkpoint",
            self.key[:3],
            tune,
            [self.raw],
            job,
            kind=Checkpoint,
            gpu=True,
            registered={"kind": "encoder"},
        )
        return part(partial(small_models.by_sdea, home, job), [self.raw, tuned], job)

    def segments(self, k: int = 10) -> Part:
        return self.plan.part(
            "segments", [*self.key[:3], k], partial(small_models.segments, k), [self.raw, self.rankings]
        )

    def answers(self, k: int = 10, prompt: Prompt = "paper") -> Part:
        spec = self.plan.profile.seg_align
        judge = spec.judges[self.judge].but(options=k, prompt=prompt)
        kinds = ["hard"] if judge.pair_by_pair else ["hard", "simple", *(["trial"] if k == 10 else [])]
        settings = judge, kinds, spec.yes_no_cases if judge.pair_by_pair else spec.cases
        ask = partial(hearings.answers, self.plan.home, *settings)
        inputs = [self.raw, self.rankings, self.segments(k)]
        return self.plan.part("answers", [*self.key, k, prompt], ask, inputs, settings, gpu=True)

    def cell(self, study: str, compute: Callable[..., object], inputs: list[Part], *variant: object) -> Cell:
        spec = self.plan.profile.seg_align
        names = {"matcher": "em-dagster's defaults", "sdea": f"SDEA on {spec.backbone}", "bi_encoder": spec.bi_encoder}
        names["tuned_matcher"] = "em-dagster with fine_tune"
        model, paper = names[self.small], STANDS_FOR[self.small]
        if self.judge:
            model, paper = f"{model}, judged by {spec.judges[self.judge].name}", paper and f"{paper} + {self.judge}"
        return Cell(self.plan.part(f"{study}_cells", [*self.key, *variant], compute, inputs), self.set, model, paper)


def _runs(plan: Plan, *small: str, judged: bool = True) -> Iterator[Run]:
    spec = plan.profile.seg_align
    for model in small:
        for judge in spec.judges if judged else [""]:
            for name in spec.sets:
                seeds = range(plan.profile.seeds if model == "sdea" else 1)
                yield from (Run(plan, model, name, seed, judge) for seed in seeds)


def alignment(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 3 and 4: Hits@1 with no judge, with one, and the ceiling."""
    for run in _runs(plan, "matcher", "sdea", judged=False):
        yield run.cell("alignment", hearings.small_model_cell, [run.raw, run.rankings, run.segments()])
    for run in _runs(plan, "matcher", "sdea"):
        compute = partial(hearings.judged_cell, WHOLE if run.small == "matcher" else POOL)
        yield run.cell("alignment", compute, [run.segments(), run.answers()])


def ablation(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Table 6: taking every verdict of the judge, on the hard cases or on all."""
    for run in _runs(plan, "matcher", "sdea"):
        yield run.cell("ablation", hearings.ablation_cell, [run.segments(), run.answers()])


def segmenter(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 9 to 11: how well the SVM separates wrong first answers from right ones."""
    for run in _runs(plan, "matcher", "sdea", judged=False):
        yield from (run.cell("segmenter", partial(hearings.segmenter_cell, k), [run.segments(k)], k) for k in SIZES)


def structure(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Table 14: yes-no questions on the hard cases, with neighbours and without."""
    prompts: dict[str, Prompt] = {"with neighbours": "yes-no-neighbours", "names alone": "yes-no"}
    for run in _runs(plan, "sdea"):
        for row, prompt in prompts.items() if run.set in DBP15K else ():
            yield run.cell("structure", partial(hearings.yes_no_cell, row), [run.answers(prompt=prompt)], prompt)


def hard_simple(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 15 to 17: the small model and the judge, on hard cases and on simple ones."""
    for run in _runs(plan, "matcher", "sdea", "bi_encoder"):
        if run.small != "bi_encoder" or run.set in DBP15K:
            yield run.cell("hard_simple", partial(hearings.accuracy_cell, ""), [run.answers()])


def options(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 18 and 19: the number of options."""
    for run in _runs(plan, "sdea"):
        for k in SIZES:
            yield run.cell("options", partial(hearings.accuracy_cell, f"{k} options, "), [run.answers(k)], k)


def cost(plan: Plan) -> Iterator[Cell]:
    """Seg-Align, Tables 7, 8 and 20: the judge's time and tokens for an entity."""
    for run in _runs(plan, "sdea"):
        yield from (run.cell("cost", partial(hearings.cost_cell, k), [run.answers(k)], k) for k in SIZES)


def anchors(plan: Plan) -> Iterator[Cell]:
    """DBP15K ZH-EN: a whole job, with its encoder as published and fine-tuned on the training anchors."""
    for run in _runs(plan, "matcher", "tuned_matcher", judged=False):
        if run.set == "zh_en":
            yield run.cell("alignment", hearings.small_model_cell, [run.raw, run.rankings, run.segments()])
