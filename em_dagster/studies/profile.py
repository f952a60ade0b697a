"""A study profile: which models run on which sets, and on how large a sample."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from em_dagster.config.encoders import Embedding, FineTuning, LLM2Vec, Sdea
from em_dagster.config.judges import Judging
from em_dagster.config.spec import Spec
from em_dagster.encoders.choice import open_trainable
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.llm2vec import DecoderEncoder
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.studies.catalogue import CATALOGUE

BUILT_IN = ("laptop", "paper")
Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]{1,40}$")]


def _in_catalogue(name: str) -> str:
    if name not in CATALOGUE:
        raise ValueError(f"'{name}' is not one of {', '.join(CATALOGUE)}")
    return name


SetName = Annotated[str, AfterValidator(_in_catalogue)]
Sets = tuple[SetName, ...]


class Sample(Spec):
    """The most matches taken from each split of a set; all of them if left out. No validation keeps the last epoch."""

    train: int | None = Field(default=None, ge=1)
    valid: int | None = Field(default=None, ge=0)
    test: int | None = Field(default=None, ge=1)


class Model(Spec):
    """A model to study, shown beside the paper's model that it `stands_for`. With no `studies` it is in all."""

    name: str
    kind: Literal["cross-encoder", "bi-encoder", "llm2vec"]
    stands_for: str = ""
    adapters: tuple[str, ...] = ()
    max_tokens: int | None = Field(default=None, ge=8)
    negatives: int = Field(default=10, ge=1, le=10)
    sets: Sets
    studies: tuple[str, ...] = ()
    sample: Sample = Sample()
    fine_tune: FineTuning = FineTuning()

    def opened(self, folder: str = "", scheme: str = "") -> BiEncoder | DecoderEncoder | CrossEncoder:
        """Load the model as published, or its checkpoint in a folder."""
        if self.kind == "cross-encoder":
            return CrossEncoder(folder or self.name, scheme == "pairwise", self.max_tokens)
        recipe = LLM2Vec(adapters=self.adapters) if self.kind == "llm2vec" else None
        return open_trainable(Embedding(encoder=folder or self.name, llm2vec=recipe, max_tokens=self.max_tokens))


class Gain(Spec):
    """The hard `cases` of each set that a judge answers, after `trials` of the validation split."""

    cases: dict[SetName, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    trials: int = Field(default=60, ge=10)
    options: int = Field(default=5, ge=2, le=20)


class SegAlign(Spec):
    """The models of the Seg-Align studies.

    `judges` are keyed by the paper's model whose figures go beside theirs. Each answers `cases` cases of each kind,
    on the `judged_sets` or else on all.
    """

    sets: Sets = ()
    backbone: str = "auto"
    sdea: Sdea = Sdea()
    bi_encoder: str = "auto"
    matcher_tuning: FineTuning = FineTuning()
    judges: dict[str, Judging] = Field(default_factory=dict)
    cases: int | None = Field(default=None, ge=1)
    yes_no_cases: int | None = Field(default=None, ge=1)
    judged_sets: Sets = ()
    gain: Gain = Gain()


class Profile(Spec):
    version: Literal[1] = 1
    name: Label
    seeds: int = Field(default=1, ge=1)
    walk_counts: tuple[int | Literal["all"], ...] = (5, 10, "all")
    attribute_counts: tuple[int, ...] = (3, 5)
    models: dict[Label, Model] = Field(default_factory=dict)
    seg_align: SegAlign = SegAlign()

    def cut_short(self, steps: int) -> Profile:
        """Return the profile with each training cut to these steps, renamed so that its cells are stored apart."""
        models = {key: model.but(fine_tune=model.fine_tune.but(steps=steps)) for key, model in self.models.items()}
        return self.but(name=f"{self.name}_{steps}_steps", models=models)


def load_profile(name: str) -> Profile:
    return Profile.from_yaml(Path(__file__).with_name("profiles") / f"{name}.yaml" if name in BUILT_IN else Path(name))
