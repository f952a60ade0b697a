"""The assets behind Seg-Align's tables, from rankings to cells."""

from functools import partial

import pandas as pd

from em_dagster.assets.study_assets import Context, Frames, Sets, StudyAssets
from em_dagster.assets.study_store import Stored, load
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.studies import judge_cells as cells
from em_dagster.studies import partitions as p
from em_dagster.studies.answers import ask_judge
from em_dagster.studies.rankings import Rankings, rank_entities, tune_sdea
from em_dagster.studies.segments import find_hard_cases

Checkpoints = Stored[p.SdeaPartition, Checkpoint]
Ranked = Stored[p.RankingsPartition, Rankings]
Segments = Frames[p.SegmentsPartition]
Answers = Frames[p.AnswersPartition]


def add_rankings_and_answers(study: StudyAssets) -> None:
    @study.asset(tune_sdea, gpu=True)
    def sdea_checkpoint(context: Context, **sets: Sets) -> Checkpoints:
        """SDEA, trained on a set's training pairs."""
        register = partial(study.register, kind="encoder")
        return study.each(context, lambda it: tune_sdea(study.home, it.job, load(sets, it.dataset)), register)

    @study.asset(rank_entities, gpu=True)
    def rankings(context: Context, sdea_checkpoint: Checkpoints, **sets: Sets) -> Ranked:
        """A small model's best candidates for each validation and test entity."""

        def rank(it: p.RankingsPartition) -> Rankings:
            tuned = sdea_checkpoint[it.checkpoint] if it.checkpoint else None
            return rank_entities(study.home, it.model, load(sets, it.dataset), tuned)

        return study.each(context, rank)

    @study.asset(find_hard_cases)
    def segments(context: Context, rankings: Ranked, **sets: Sets) -> Segments:
        """Which entities the segmenter takes for hard cases, by their first k candidates."""
        return study.each(context, lambda it: find_hard_cases(load(sets, it.dataset), rankings[it.rankings], it.k))

    @study.asset(ask_judge, gpu=True)
    def answers(context: Context, rankings: Ranked, segments: Segments, **sets: Sets) -> Answers:
        """A judge's scores for the options of sampled cases."""

        def ask(it: p.AnswersPartition) -> pd.DataFrame:
            data, ranked = load(sets, it.dataset), rankings[it.rankings]
            return ask_judge(study.home, it.judge, it.kinds, it.cases, it.trials, data, ranked, segments[it.segments])

        return study.each(context, ask)


def add_seg_align_cells(study: StudyAssets) -> None:
    @study.asset(cells.small_model_cell)
    def alignment_cells(
        context: Context, rankings: Ranked, segments: Segments, **sets: Sets
    ) -> Frames[p.AlignmentCell]:
        """Hits@1 of a small model alone, and its ceiling with a perfect judge."""
        return study.each_cell(
            context,
            lambda it: cells.small_model_cell(load(sets, it.dataset), rankings[it.rankings], segments[it.segments]),
        )

    @study.asset(cells.stage_cell)
    def stage_cells(context: Context, rankings: Ranked, **sets: Sets) -> Frames[p.StageCell]:
        """Hits@1 of SDEA's backbone, or of SDEA up to a stage."""
        return study.each_cell(
            context, lambda it: cells.stage_cell(it.row, load(sets, it.dataset), rankings[it.rankings])
        )

    @study.asset(cells.judged_cell)
    def judged_cells(context: Context, segments: Segments, answers: Answers) -> Frames[p.JudgedCell]:
        """Hits@1 with a judge whose verdicts are weighted as in a job."""
        return study.each_cell(
            context, lambda it: cells.judged_cell(it.row, segments[it.segments], answers[it.answers])
        )

    @study.asset(cells.gain_cell)
    def gain_cells(context: Context, answers: Answers) -> Frames[p.AnswersCell]:
        """The engine's accuracy on hard cases, without the judge and with it."""
        return study.each_cell(context, lambda it: cells.gain_cell(answers[it.answers]))

    @study.asset(cells.ablation_cell)
    def ablation_cells(context: Context, segments: Segments, answers: Answers) -> Frames[p.JudgedCell]:
        """Hits@1 with every verdict taken, on the hard cases or on all."""
        return study.each_cell(context, lambda it: cells.ablation_cell(segments[it.segments], answers[it.answers]))

    @study.asset(cells.segmenter_cell)
    def segmenter_cells(context: Context, segments: Segments) -> Frames[p.SegmenterCell]:
        """How well the segmenter finds the wrong first answers."""
        return study.each_cell(context, lambda it: cells.segmenter_cell(it.segments.k, segments[it.segments]))

    @study.asset(cells.yes_no_cell)
    def structure_cells(context: Context, answers: Answers) -> Frames[p.AnswersCell]:
        """The precision, recall and time of yes-no questions."""
        return study.each_cell(context, lambda it: cells.yes_no_cell(it.row, answers[it.answers]))

    for name in ("hard_simple_cells", "options_cells"):

        @study.asset(cells.accuracy_cell, name)
        def accuracy_cells(context: Context, answers: Answers) -> Frames[p.AnswersCell]:
            """The accuracy of the small model and of the judge, on hard cases and on simple ones."""
            return study.each_cell(context, lambda it: cells.accuracy_cell(it.row, answers[it.answers]))

    @study.asset(cells.cost_cell)
    def cost_cells(context: Context, answers: Answers) -> Frames[p.AnswersCell]:
        """The judge's seconds and tokens for a case."""
        return study.each_cell(context, lambda it: cells.cost_cell(it.answers.segments.k, answers[it.answers]))
