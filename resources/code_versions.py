"""Dagster code versions: a hash of the code that a stage can run, without its comments and docstrings."""

import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Parsing the whole engine with `ast` would add most of a second to every command. A test holds the two to one result.
TOKEN = re.compile(
    r'(?P<docstring>(?:\A|(?<=:\n))[ ]*""".*?""")|(?P<comment>[ ]*#[^\n]*)'
    r'''|""".*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\'''',
    re.DOTALL,
)
IMPORT = re.compile(r"^ *from (em_dagster[\w.]*) import (?:\(([^)]*)\)|(.*))", re.MULTILINE)


def without_remarks(source: str) -> str:
    """Python source without its comments, its docstrings and its empty lines."""
    code = TOKEN.sub(lambda found: "" if found.lastgroup else found[0], source)
    return "\n".join(line for line in code.splitlines() if line.strip())


@cache
def code_version(module: str) -> str:
    """Return a hash of the module's code, and of each module of em-dagster that it imports, however indirectly."""
    seen, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen[name] = _code(name)
            waiting += _imported(name)
    return hashlib.sha256(repr(sorted(seen.items())).encode()).hexdigest()[:16]


def training_version() -> str:
    """Return the code version of all that goes into a registered model. Metrics and reports are no part of it."""
    return code_version("em_dagster.stages.model")


def release() -> str:
    """Return the code version of a job's whole definition, on which a cluster's machines must agree."""
    return code_version("em_dagster.assets.definitions")


def _path(module: str) -> Path:
    spec = find_spec(module)
    assert spec and spec.origin, f"{module} has a source file"
    return Path(spec.origin)


@cache
def _code(module: str) -> str:
    return hashlib.sha256(without_remarks(_path(module).read_text("utf-8")).encode()).hexdigest()


@cache
def _imported(module: str) -> list[str]:
    found: list[str] = []
    for parent, listed, plain in IMPORT.findall(_path(module).read_text("utf-8")):
        names = [f"{parent}.{name.split()[0]}" for name in (listed or plain).split(",") if name.strip()]
        found += filter(find_spec, names) if _path(parent).stem == "__init__" else [parent]
    return found
