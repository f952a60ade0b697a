"""The partitions of the studies' assets: the key of each, and all that its value depends on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

import pandas as pd

from em_dagster.config.judges import Judging
from em_dagster.config.settings import Settings
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.profile import Model
from em_dagster.studies.rankings import Rankings, Untrained


class Partition:
    """One partition of an asset, as a frozen dataclass. A change to any of its fields has it computed again."""

    asset: str
    value_type: type = pd.DataFrame

    @property
    def key(self) -> str:
        """The partition key. It is empty for an asset that has a single value."""
        return ""

    @property
    def upstream(self) -> list[Partition]:
        """The partitions that this one reads, which are those among its fields."""
        fields = (value if isinstance(value, tuple) else [value] for value in vars(self).values())
        return [each for values in fields for each in values if isinstance(each, Partition)]


def with_upstream(partitions: Iterable[Partition]) -> dict[str, dict[str, Partition]]:
    """Return these partitions and all that they need, by asset and then by key. Upstream assets come first."""
    found: dict[str, dict[str, Partition]] = {}
    needs: dict[str, list[str]] = {}
    waiting = list(partitions)
    while waiting:
        if (partition := waiting.pop()).key not in (own := found.setdefault(partition.asset, {})):
            own[partition.key], upstream = partition, partition.upstream
            needs.setdefault(partition.asset, []).extend(each.asset for each in upstream)
            waiting += upstream
    return {asset: dict(sorted(found[asset].items())) for asset in TopologicalSorter(needs).static_order()}


@dataclass(frozen=True)
class CatalogueSet(Partition):
    """A set of the catalogue, which is an asset of that name."""

    value_type = Dataset
    asset: str


@dataclass(frozen=True)
class RankedListsPartition(Partition):
    asset = "ranked_lists"
    dataset: CatalogueSet

    @property
    def key(self) -> str:
        return self.dataset.asset


@dataclass(frozen=True)
class CorpusPartition(Partition):
    asset = "corpus"
    dataset: CatalogueSet
    ranked_lists: RankedListsPartition
    scheme: str
    dirty: bool
    seed: int

    @property
    def variant(self) -> str:
        return f"{self.scheme}.{'dirty' if self.dirty else 'clean'}"

    @property
    def key(self) -> str:
        return f"{self.dataset.asset}.{self.variant}.{self.seed}"


@dataclass(frozen=True)
class CheckpointPartition(Partition):
    """A model tuned on some corpora. `scope` is their one set, or their domain."""

    asset, value_type = "checkpoint", Checkpoint
    label: str
    model: Model
    scope: str
    scheme: str
    seed: int
    corpora: tuple[CorpusPartition, ...]

    @property
    def key(self) -> str:
        return f"{self.label}.{self.scope}.{self.scheme}.{self.seed}"


@dataclass(frozen=True)
class ZeroShotCell(Partition):
    asset = "zero_shot_cells"
    label: str
    model: Model
    corpus: CorpusPartition
    row: str

    @property
    def key(self) -> str:
        return f"{self.label}.{self.corpus.dataset.asset}.{self.corpus.scheme}.0"


@dataclass(frozen=True)
class TunedCell(Partition):
    asset = "tuned_cells"
    checkpoint: CheckpointPartition
    corpus: CorpusPartition
    row: str

    @property
    def key(self) -> str:
        return f"{self.checkpoint.label}.{self.corpus.dataset.asset}.{self.corpus.scheme}.{self.checkpoint.seed}"


@dataclass(frozen=True)
class GraphCell(Partition):
    """A checkpoint's ranks on a graph. `rows` says of each row whether it counts only the pairs whose names differ."""

    asset = "graph_cells"
    checkpoint: CheckpointPartition
    corpus: CorpusPartition
    rows: dict[str, bool]

    @property
    def key(self) -> str:
        return f"{self.checkpoint.label}.{self.corpus.dataset.asset}.{self.corpus.variant}.{self.checkpoint.seed}"


@dataclass(frozen=True)
class TimingCell(Partition):
    asset = "timing_cells"
    label: str
    model: Model
    corpora: tuple[CorpusPartition, ...]
    rows: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"{self.label}.{self.corpora[0].dataset.asset}.0"


@dataclass(frozen=True)
class MatcherCell(Partition):
    asset = "matcher_cells"
    dataset: CatalogueSet
    ranked_lists: RankedListsPartition

    @property
    def key(self) -> str:
        return self.dataset.asset


@dataclass(frozen=True)
class SdeaPartition(Partition):
    asset, value_type = "sdea_checkpoint", Checkpoint
    dataset: CatalogueSet
    job: Settings
    seed: int

    @property
    def key(self) -> str:
        return f"sdea.{self.dataset.asset}.{self.seed}"


@dataclass(frozen=True)
class RankingsPartition(Partition):
    """A small model's rankings. `model` is a job's settings, or an encoder."""

    asset, value_type = "rankings", Rankings
    label: str
    dataset: CatalogueSet
    seed: int
    model: Settings | Untrained
    checkpoint: SdeaPartition | None = None

    @property
    def key(self) -> str:
        return f"{self.label}.{self.dataset.asset}.{self.seed}"


@dataclass(frozen=True)
class SegmentsPartition(Partition):
    asset = "segments"
    dataset: CatalogueSet
    rankings: RankingsPartition
    k: int

    @property
    def key(self) -> str:
        return f"{self.rankings.key}.{self.k}"


@dataclass(frozen=True)
class AnswersPartition(Partition):
    """A judge's answers on at most `cases` cases of each of the `kinds`, and `trials` of those that test it."""

    asset = "answers"
    dataset: CatalogueSet
    rankings: RankingsPartition
    segments: SegmentsPartition
    label: str
    judge: Judging
    kinds: tuple[str, ...]
    cases: int | None
    trials: int | None

    @property
    def key(self) -> str:
        return f"{self.rankings.key}.{self.label}.{self.segments.k}.{self.judge.prompt}"


@dataclass(frozen=True)
class AlignmentCell(Partition):
    asset = "alignment_cells"
    dataset: CatalogueSet
    rankings: RankingsPartition
    segments: SegmentsPartition

    @property
    def key(self) -> str:
        return self.rankings.key


@dataclass(frozen=True)
class StageCell(Partition):
    asset = "stage_cells"
    dataset: CatalogueSet
    rankings: RankingsPartition
    row: str

    @property
    def key(self) -> str:
        return self.rankings.key


@dataclass(frozen=True)
class SegmenterCell(Partition):
    asset = "segmenter_cells"
    segments: SegmentsPartition

    @property
    def key(self) -> str:
        return self.segments.key


@dataclass(frozen=True)
class AnswersCell(Partition):
    """Figures on the cases that a judge answered. `variant` ends the key, and `row` starts the rows' names."""

    asset: str
    answers: AnswersPartition
    variant: str = ""
    row: str = ""

    @property
    def key(self) -> str:
        return f"{self.answers.rankings.key}.{self.answers.label}.{self.variant}".removesuffix(".")


@dataclass(frozen=True, kw_only=True)
class JudgedCell(AnswersCell):
    """Figures on all the test entities, from their segments and the judge's answers on a sample of them."""

    segments: SegmentsPartition


@dataclass(frozen=True)
class Cell:
    """A partition's place in a table. `rows` are those of its rows that the table shows; all, if it is empty."""

    partition: Partition
    set: str
    model: str
    paper_model: str
    rows: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table(Partition):
    """A study's table, which is an asset of the study's name."""

    asset: str
    cells: tuple[Cell, ...]

    @property
    def upstream(self) -> list[Partition]:
        return [cell.partition for cell in self.cells]
