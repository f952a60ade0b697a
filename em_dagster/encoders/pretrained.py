"""A pretrained transformer as a bi-encoder."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from em_dagster.errors import InputError
from em_dagster.progress import progress

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

MAX_TOKENS = 128  # of a text that the model reads; the identifying columns come first
BATCH = 64  # texts of like length; larger batches are no faster on a CPU


def fingerprint(name: str) -> str:
    """Tells one model from another. A folder's changes with its files."""
    if not Path(name).is_dir():
        return name
    files = sorted((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in Path(name).rglob("*"))
    return hashlib.sha256(repr(files).encode()).hexdigest()


class Encoder:
    """A Hugging Face name or a local folder. It loads on first use, on a GPU if there is one."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def model(self) -> SentenceTransformer:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import transformers
        from sentence_transformers import SentenceTransformer

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        for cached in (True, False):  # a model that is already here needs no connection
            try:
                model = SentenceTransformer(
                    self.name, local_files_only=cached, trust_remote_code=False, model_kwargs={"use_safetensors": True}
                )
            except Exception as error:  # the hub, its HTTP client and each weight format raise their own kinds
                cause = " ".join(str(error).split())[:200]
            else:
                model.max_seq_length = min(MAX_TOKENS, model.max_seq_length or MAX_TOKENS)
                return model
        raise InputError(
            f"The encoder {self.name} could not be loaded ({cause}). Check its name and your connection, "
            "give --encoder a folder that holds it, or match without one: --encoder none."
        )

    def batches(self, texts: Sequence[str]) -> Iterator[tuple[list[str], np.ndarray]]:
        """Each batch of texts with its unit vectors, the longest texts first."""
        if not texts:
            return
        lengths = [len(ids) for ids in self.model.tokenizer(list(texts), truncation=True)["input_ids"]]
        ordered = [text for _, text in sorted(zip(lengths, texts, strict=True), reverse=True)]
        for start in progress(range(0, len(ordered), BATCH), "  texts"):
            batch = ordered[start : start + BATCH]
            vectors = self.model.encode(batch, batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False)
            yield batch, np.asarray(vectors, np.float32)
