"""Where models run, and in what precision."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

DEVICE_VARIABLE, PRECISION_VARIABLE = "EM_DAGSTER_DEVICE", "EM_DAGSTER_PRECISION"


def device() -> str:
    """Return "cuda" or "cpu". PyTorch, which takes seconds to import, is asked only if there is a GPU driver."""
    if os.environ.get(DEVICE_VARIABLE) == "cpu" or not _has_gpu_driver():
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@cache
def _has_gpu_driver() -> bool:
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's, which PyTorch also calls cuda


def allows_int8() -> bool:
    """Whether the default encoders run in int8: on a CPU, unless float32 is asked for."""
    return os.environ.get(PRECISION_VARIABLE) != "float32" and device() == "cpu"


def precision() -> Any:
    """Return bfloat16 where the hardware has it, and else float32, since emulated bfloat16 is slower."""
    import torch

    if os.environ.get(PRECISION_VARIABLE) == "float32":
        return torch.float32
    if device() == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def mixed_precision() -> Any:
    """Return a context that autocasts to bfloat16, if that is the precision in use."""
    import torch

    return torch.autocast(device(), torch.bfloat16, enabled=precision() == torch.bfloat16)


def inferred(model: Any, forward: Callable[[Any], Any], batch: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Run `forward` on a batch with no gradients or dropout. The batch is halved if the GPU runs out of memory."""
    import torch

    model.eval()
    try:
        # A model in training keeps its weights in float32.
        training = any(weights.requires_grad for weights in model.parameters())
        with torch.no_grad(), mixed_precision() if training else torch.autocast(device(), enabled=False):
            return forward(batch).float().cpu().numpy()
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    half = len(batch) // 2  # outside the handler, whose traceback holds the tensors
    return np.concatenate([inferred(model, forward, part) for part in (batch[:half], batch[half:])])
