"""Settings for serializing entities as text, embedding them and fine-tuning the encoder."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, field_validator

from em_dagster.config.spec import Spec

Objective = Literal["mntp", "simcse", "supervised"]
# The tokens that `encoder: auto` reads of the scheme `values`, which puts the identifying columns first.
AUTO_TOKENS = 48


class Walks(Spec):
    """Settings of walk serialization: Yin et al.'s M walks of L steps. `count: all` takes the whole neighbourhood."""

    count: int | Literal["all"] = 10
    length: int = Field(default=1, ge=1, le=10)
    seed: int = Field(default=0, ge=0)

    @field_validator("count")
    @classmethod
    def _in_range(cls, count: int | str) -> int | str:
        if isinstance(count, int) and not 1 <= count <= 1000:
            raise ValueError("give a number from 1 to 1000, or all")
        return count


class LLM2Vec(Spec):
    """Settings for using a decoder as the encoder, by the LLM2Vec recipe. LoRA adapters are merged in their order."""

    adapters: tuple[str, ...] = ()
    instruction: str = (  # from Yin et al., appendix B.2
        "Given a description of a real-world entity, "
        "retrieve the most relevant entities that match or align with the given entity."
    )


class FineTuning(Spec):
    """Training hyperparameters. The defaults are sentence-transformers' usual ones."""

    objectives: tuple[Objective, ...] = Field(default=("supervised",), min_length=1)
    epochs: int = Field(default=3, ge=1)
    steps: int | None = Field(default=None, ge=1)
    patience: int = Field(default=2, ge=1)
    pairs: int = Field(default=2000, ge=10)
    batch_size: int = Field(default=16, ge=1)
    accumulation: int = Field(default=1, ge=1)
    learning_rate: float = Field(default=5e-5, gt=0, lt=1)
    warm_up: float = Field(default=0.1, ge=0)  # a share of the steps or, from 1 up, their number
    scale: float = Field(default=20.0, gt=0)  # multiplies the cosines in the cross-entropy loss
    word_embeddings: bool = False  # train them too? They are most of a multilingual model, and pairs use few
    gradient_checkpointing: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)


class Sdea(Spec):
    """Settings for training SDEA's two stages. `first_token` pools as SDEA does, which takes far more training."""

    first_token: bool = False
    text: FineTuning = FineTuning(batch_size=64)
    neighbours: FineTuning | None = FineTuning(epochs=4, batch_size=256, learning_rate=3e-3, pairs=10_000)

    @field_validator("neighbours", mode="before")
    @classmethod
    def _off(cls, spec: Any) -> Any:
        return None if spec is False else spec


class Embedding(Spec):
    """Settings for embedding: which encoder, the most entities to embed, and the most tokens of each.

    With `required`, the job embeds even if its first pass leaves no doubt.
    """

    encoder: str = "auto"
    limit: int | None = None
    llm2vec: LLM2Vec | None = None
    max_tokens: int | None = None
    required: bool = False
