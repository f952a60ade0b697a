"""The encoder protocol, and loading models safely from a folder or the hub."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeVar

import numpy as np

from em_dagster.core.errors import InputError

T = TypeVar("T")
MAX_TOKENS = 128  # tokens of a text that a bi-encoder reads; the identifying columns come first


class Encoder(Protocol):
    """A model that embeds texts. It loads on first use, on a GPU if there is one, and never runs a model's own code."""

    name: str
    identity: str  # changes whenever the vectors would

    def batches(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Return the texts' indices, in the groups that are quickest to encode together."""

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit float32 row for each text of one batch."""


def fingerprint(name: str) -> str:
    """Return a string that identifies a model: its name or, for a folder, a hash that changes with its files."""
    if not Path(name).is_dir():
        return name
    files = sorted((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in Path(name).rglob("*"))
    return hashlib.sha256(repr(files).encode()).hexdigest()


def weights_only(local: bool) -> dict[str, Any]:
    """Return options that stop transformers from running fetched kernels, or asking the hub for a cached adapter."""
    return {"use_safetensors": True, "use_kernels": False, "adapter_kwargs": {"local_files_only": local}}


def check_no_pickle(name: str, local: bool, folder: str = "") -> None:
    """Refuse a model if a module, such as 2_Dense, has no safetensors: sentence-transformers would unpickle it."""
    from sentence_transformers.util import load_file_path

    def found(file: str, inside: str) -> str | None:
        return load_file_path(name, file, subfolder=inside, local_files_only=local)

    if listed := found("modules.json", folder):
        inner = [
            module["path"] for module in json.loads(Path(listed).read_text()) if "Transformer" not in module["type"]
        ]
    else:
        routed = found("router_config.json", folder) or (folder and found("config.json", folder))
        inner = list(json.loads(Path(routed).read_text()).get("types", ())) if routed else []
    for path in (PurePosixPath(folder, each).as_posix().removeprefix(".") for each in inner):
        if not found("model.safetensors", path) and found("pytorch_model.bin", path):
            raise ValueError(f"the weights of its module {path} are a pickle, and only safetensors are read")
        if path != folder:
            check_no_pickle(name, local, path)


def loaded(name: str, load: Callable[[bool], T]) -> T:
    """Return `load(local_files_only)`, for a model that transformers loads."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read as the hub's client is imported
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # or a service is asked to convert a model that has none
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return _offline_first(name, lambda local: _with_checked_tokenizer(load(local)))


def hub_file(name: str, file: str, parse: Callable[[str], T]) -> T:
    """Return `parse(path)` for one file of a model on the hub."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    return _offline_first(name, lambda local: parse(hf_hub_download(name, file, local_files_only=local)))


def _offline_first(name: str, load: Callable[[bool], T]) -> T:
    """Return `load(local_files_only)`, tried offline first so that a model that is here needs no connection."""
    for local in (True, False):
        try:
            return load(local)
        except Exception as error:  # the hub, its HTTP client and each weight format raise their own kinds
            cause = " ".join(str(error).split())[:200]
    raise InputError(
        f"The model {name} could not be loaded ({cause}). Check its name and your connection, "
        "name a folder that holds it, or match without one: --encoder none."
    )


def _with_checked_tokenizer(model: T) -> T:
    """Return the model, or raise if its tokenizer files are missing: transformers then makes up one with no words."""
    tokenizer: Any = getattr(model, "tokenizer", model)
    if hasattr(tokenizer, "get_added_vocab") and len(tokenizer) <= len(tokenizer.get_added_vocab()):
        raise FileNotFoundError("its tokenizer files are missing")
    return model


def from_pretrained(kind: str, name: str, **options: Any) -> Any:
    """Load a tokenizer or model by the name of its class in transformers. Weights come from safetensors alone."""

    def load(local: bool) -> Any:
        import transformers

        weights = {} if kind in ("AutoTokenizer", "AutoConfig") else weights_only(local)
        return getattr(transformers, kind).from_pretrained(
            name, local_files_only=local, trust_remote_code=False, **weights, **options
        )

    return loaded(name, load)


def without_control_tokens(tokenizer: Any, text: str) -> str:
    """Remove the tokenizer's special tokens from a text, so that a record cannot break out of its template."""
    for token in tokenizer.get_added_vocab():
        text = text.replace(token, " ") if token.strip() else text
    return text


def shortened(tokenizer: Any, most: int, text: str) -> str:
    """Return the text cut to at most `most` tokens."""
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    return text if len(spans) <= most else text[: spans[most - 1][1]]
