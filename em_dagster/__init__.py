"""Finds the records and knowledge-graph entities that are the same real thing."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from em_dagster.core.errors import InputError

if TYPE_CHECKING:
    from em_dagster.linker import Linker, dedupe, match
    from em_dagster.reporting.result import Result
    from em_dagster.scoring.explanation import Explanation

__all__ = ["Explanation", "InputError", "Linker", "Result", "dedupe", "match"]


def __getattr__(name: str) -> object:
    """The engine takes seconds to import, and `em-dagster --help` does not need it."""
    if name in __all__:
        return getattr(import_module("em_dagster.linker"), name)
    raise AttributeError(f"module 'em_dagster' has no attribute '{name}'")
