"""Turns a call into the engine into an asset that is recomputed only when its inputs, settings or code change."""

import hashlib
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

import em_dagster
from em_dagster.assets.frames import Shape
from em_dagster.errors import InputError
from em_dagster.progress import working
from em_dagster.resources.artifacts import Artifacts, Manifest
from em_dagster.resources.tracking import TrackedRun

PREVIEW_ROWS, PREVIEW_CHARACTERS = 40, 200
REMEDY = "remedy"  # metadata of a failure that is the user's to mend


@dataclass(frozen=True)
class Stage:
    """`compute` takes the values of `inputs`, in order. `settings` gives all else that the value depends on."""

    name: str
    description: str
    shape: Shape
    inputs: tuple[str, ...]
    compute: Callable[..., Any]
    settings: Callable[[], object] = lambda: None
    check: Callable[[Any], dg.AssetCheckResult] | None = None
    log: Callable[[TrackedRun, Any], None] | None = None
    gpu: bool = False
    timed: bool = False  # `compute` also takes the seconds of each stage upstream


@cache
def code_version() -> str:
    package = Path(em_dagster.__file__).parent
    files = sorted({*package.rglob("*.py"), *package.rglob("*.html"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


def as_asset(job: str, stage: Stage, shapes: dict[str, Shape]) -> dg.AssetsDefinition:
    key = dg.AssetKey([job, stage.name])
    checks = [stage.check] if stage.check else []

    @dg.asset(
        key=key,
        description=stage.description,
        ins={name: dg.AssetIn(key=[job, name], dagster_type=shapes[name].dagster_type) for name in stage.inputs},
        dagster_type=stage.shape.dagster_type,
        check_specs=[dg.AssetCheckSpec(c.__name__, asset=key, description=c.__doc__, blocking=True) for c in checks],
        group_name=job,
        code_version=code_version(),
        io_manager_key="artifacts",
        required_resource_keys={"artifacts", "tracking"},
        pool="gpu" if stage.gpu else None,
        tags={"compute": "gpu"} if stage.gpu else None,
        op_tags={"compute": "gpu"} if stage.gpu else None,
    )
    def run(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[dg.Output[Any] | dg.AssetCheckResult]:
        artifacts, tracked = context.resources.artifacts, context.resources.tracking
        try:
            with working(stage.name.replace("_", " ")):
                value, reused = _value(artifacts, key, stage, [inputs[name] for name in stage.inputs])
        except InputError as error:
            raise dg.Failure(str(error), {REMEDY: str(error)}, allow_retries=False) from None
        if stage.log:
            stage.log(tracked, value)
        manifest = artifacts.manifest(key)
        metadata = {
            "dagster/row_count": len(stage.shape.frame(value)),
            "preview": _preview(stage.shape.preview(value)),
            "mlflow": dg.MetadataValue.url(tracked.url),
            "seconds": manifest.seconds[stage.name],
            "reused": reused,
        }
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # data versions are beta
            output = dg.Output(value, data_version=dg.DataVersion(manifest.version), metadata=metadata)
        yield output
        yield from (check(value) for check in checks)

    return run


def _value(artifacts: Artifacts, key: dg.AssetKey, stage: Stage, inputs: list[Any]) -> tuple[Any, bool]:
    """The stage's value, and whether it came from the store."""
    upstream = [artifacts.manifest(dg.AssetKey([key.path[0], name])) for name in stage.inputs]
    lineage: dict[str, str] = {}
    for name, version in (item for manifest in upstream for item in manifest.lineage.items()):
        if lineage.setdefault(name, version) != version:
            raise InputError(
                f"The inputs of {stage.name} come from different versions of {name}. Materialize the whole job."
            )
    settings = stage.settings()
    recipe = code_version(), stage.name, settings, [manifest.version for manifest in upstream]
    version = hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
    if stored := artifacts.stored(key, version):
        artifacts.announce(key, stored)
        return artifacts.value(key, stage.shape.dagster_type.typing_type), True

    seconds = {name: spent for manifest in upstream for name, spent in manifest.seconds.items()}
    started = time.monotonic()
    value = stage.compute(*inputs, seconds) if stage.timed else stage.compute(*inputs)
    if not stage.inputs and stage.settings() != settings:
        raise InputError(
            f"The file behind {stage.name} changed while it was being read. Run again once it is complete."
        )
    spent = round(time.monotonic() - started, 2)
    artifacts.announce(key, Manifest(version, lineage | {stage.name: version}, seconds | {stage.name: spent}))
    return value, False


def _preview(frame: pd.DataFrame) -> dg.MetadataValue[Any]:
    """As a table and not as Markdown, so that users' text stays text."""
    rows = frame.head(PREVIEW_ROWS).astype(str).map(lambda cell: cell[:PREVIEW_CHARACTERS])
    schema = dg.TableSchema([dg.TableColumn(name) for name in frame.columns])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows.to_dict("records")], schema)
