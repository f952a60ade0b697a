"""The assets behind Yin et al.'s tables, from ranked lists to cells."""

from em_dagster.assets.study_assets import Context, Frames, Sets, StudyAssets
from em_dagster.assets.study_store import Stored, load
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.studies import partitions as p
from em_dagster.studies.cells import among_eleven_cell, pool_cell, timing_cell
from em_dagster.studies.corpora import rank_by_bm25, write_corpus
from em_dagster.studies.matcher import matcher_cell
from em_dagster.studies.tuning import tune_model

RankedLists = Frames[p.RankedListsPartition]
Corpora = Frames[p.CorpusPartition]
Checkpoints = Stored[p.CheckpointPartition, Checkpoint]


def add_serialization(study: StudyAssets) -> None:
    @study.asset(rank_by_bm25)
    def ranked_lists(context: Context, **sets: Sets) -> RankedLists:
        """Each match of a set among its ten best non-matches by BM25."""
        return study.each(context, lambda it: rank_by_bm25(load(sets, it.dataset)))

    @study.asset(write_corpus)
    def corpus(context: Context, ranked_lists: RankedLists, **sets: Sets) -> Corpora:
        """The ranked lists with their entities as text, by one scheme."""
        return study.each(
            context,
            lambda it: write_corpus(
                load(sets, it.dataset), ranked_lists[it.ranked_lists], it.scheme, it.dirty, it.seed
            ),
        )

    @study.asset(tune_model, gpu=True)
    def checkpoint(context: Context, corpus: Corpora) -> Checkpoints:
        """A model, fine-tuned on one scheme's corpora."""

        def tune(it: p.CheckpointPartition) -> Checkpoint:
            return tune_model(it.model, it.scheme, it.seed, [corpus[c] for c in it.corpora], study.home.checkpoints)

        def register(run: TrackedRun, it: p.CheckpointPartition, tuned: Checkpoint) -> None:
            kind = "cross-encoder" if it.model.kind == "cross-encoder" else "encoder"
            study.register(run, it, tuned, kind=kind, pairwise=it.scheme == "pairwise", max_tokens=it.model.max_tokens)

        return study.each(context, tune, register)

    @study.asset(among_eleven_cell, gpu=True)
    def zero_shot_cells(context: Context, corpus: Corpora) -> Frames[p.ZeroShotCell]:
        """The MRR among 11 of a model as published."""
        return study.each_cell(
            context, lambda it: among_eleven_cell(it.model, it.corpus.scheme, it.row, corpus[it.corpus])
        )

    @study.asset(among_eleven_cell, gpu=True)
    def tuned_cells(context: Context, corpus: Corpora, checkpoint: Checkpoints) -> Frames[p.TunedCell]:
        """The MRR among 11 of a fine-tuned model."""
        return study.each_cell(
            context,
            lambda it: among_eleven_cell(
                it.checkpoint.model, it.corpus.scheme, it.row, corpus[it.corpus], checkpoint[it.checkpoint]
            ),
        )

    @study.asset(pool_cell, gpu=True)
    def graph_cells(context: Context, corpus: Corpora, checkpoint: Checkpoints) -> Frames[p.GraphCell]:
        """Hits@k and MRR of a fine-tuned model, against a graph's test targets."""
        return study.each_cell(
            context, lambda it: pool_cell(it.checkpoint.model, it.rows, corpus[it.corpus], checkpoint[it.checkpoint])
        )

    @study.asset(timing_cell, gpu=True)
    def timing_cells(context: Context, corpus: Corpora) -> Frames[p.TimingCell]:
        """The time that a model takes to embed an entity, by the number of walks."""
        return study.each_cell(context, lambda it: timing_cell(it.model, it.rows, (corpus[c] for c in it.corpora)))

    @study.asset(matcher_cell, gpu=True)
    def matcher_cells(context: Context, ranked_lists: RankedLists, **sets: Sets) -> Frames[p.MatcherCell]:
        """The MRR among 11 of a whole job with the default settings."""
        return study.each_cell(
            context, lambda it: matcher_cell(study.home, load(sets, it.dataset), ranked_lists[it.ranked_lists])
        )
