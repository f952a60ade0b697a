"""Turns a step into an asset that is recomputed only when its inputs, settings or code change."""

import errno
import gc
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets.frames import SHAPES
from em_dagster.core.errors import InputError
from em_dagster.core.progress import working
from em_dagster.resources.artifacts import code_version
from em_dagster.resources.stores import Manifest
from em_dagster.resources.tracking import TrackedRun
from em_dagster.stages.steps import SECONDS, Step

PREVIEW_ROWS, PREVIEW_CHARACTERS = 40, 200
LARGE_ROWS = 100_000  # after a value this long, a garbage collection costs less than the frames it may free
REMEDY = "remedy"  # metadata of a failure that is the user's to mend
Check = Callable[[Any], dg.AssetCheckResult]
Log = Callable[[TrackedRun, Any, Path], dict[str, Any] | None]  # takes a value and where it is stored; gives metadata


def as_asset(
    job: str,
    step: Step,
    shapes: Mapping[str, str],
    readers: Mapping[dg.AssetKey, list[dg.AssetKey]],
    checks: list[Check],
    log: Log | None,
    lent: list[str],
    deps: list[dg.AssetKey],
    queue: str | None,
) -> dg.AssetsDefinition:
    """The step takes the resources in `lent` after its inputs."""
    key, shape = dg.AssetKey([job, step.name]), SHAPES[step.shape]
    upstream = {name: dg.AssetKey([job, name]) for name in step.inputs if name != SECONDS}

    @dg.asset(
        key=key,
        description=step.description,
        # Not `ins`, which Dagster would load and check even for a step whose own value is stored.
        deps=deps,
        dagster_type=shape.dagster_type,
        check_specs=[dg.AssetCheckSpec(c.__name__, asset=key, description=c.__doc__, blocking=True) for c in checks],
        io_manager_key=f"{job}_artifacts",
        **common_options(job, step.gpu, *lent, queue=queue),
    )
    def run(context: dg.AssetExecutionContext) -> Iterator[dg.Output[Manifest] | dg.AssetCheckResult]:
        artifacts, tracked, *others = resources(context, job, "artifacts", "tracking", *lent)

        def value(name: str = step.name) -> Any:
            return artifacts.value(dg.AssetKey([job, name]), SHAPES[shapes[name]].dagster_type.typing_type)

        def compute(seconds: dict[str, float]) -> Any:
            return step.compute(*(seconds if name == SECONDS else value(name) for name in step.inputs), *others)

        with as_failure(), working(step.name.replace("_", " ")):
            reused = artifacts.resolve(key, list(upstream.values()), step.settings, compute, step.digest)
            if not reused:
                artifacts.describe(key, shape.checked_rows(value()), _as_text(shape.preview(value())[:PREVIEW_ROWS]))
            artifacts.keep(key)
            logged = log(tracked, value(), artifacts.stem(key)) if log else None
            results = [check(value()) for check in checks]
        manifest = artifacts.manifest(key)
        artifacts.release(key, readers)
        if manifest.rows > LARGE_ROWS:
            gc.collect()
        metadata = {
            "dagster/row_count": manifest.rows,
            "preview": preview(pd.DataFrame(manifest.preview)),
            "mlflow": dg.MetadataValue.url(tracked.url),
            "seconds": manifest.seconds[step.name],
            "reused": reused,
            **(logged or {}),
        }
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # data versions are beta
            output = dg.Output(manifest, data_version=dg.DataVersion(manifest.version), metadata=metadata)
        yield output
        yield from results

    return run


def resources(context: dg.AssetExecutionContext, group: str, *kinds: str) -> list[Any]:
    return [context.resources.original_resource_dict[f"{group}_{kind}"] for kind in kinds]


def common_options(group: str, gpu: bool, *lent: str, queue: str | None = None) -> dict[str, Any]:
    """On a cluster, a step has a `queue`, and its workers take the place of the pool."""
    needed = {f"{group}_{kind}" for kind in ("artifacts", "tracking", "lock", *lent)}
    options = {"group_name": group, "code_version": code_version(), "required_resource_keys": needed}
    tags = {"compute": "gpu"} if gpu else {}
    placed = {"op_tags": tags | {"dagster-celery/queue": queue}} if queue else {"pool": "gpu" if gpu else None}
    return options | {"tags": tags, "op_tags": tags} | placed


@contextmanager
def as_failure() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise dg.Failure(str(error), {REMEDY: str(error)}, allow_retries=False) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remedy = f"The disk is full ({error}). Make room, as with em-dagster prune, and run again."
        raise dg.Failure(remedy, {REMEDY: remedy}) from None


def _as_text(frame: pd.DataFrame) -> dict[str, list[str]]:
    return {name: [cell[:PREVIEW_CHARACTERS] for cell in cells.astype(str)] for name, cells in frame.items()}


def preview(frame: pd.DataFrame) -> dg.MetadataValue[Any]:
    """As a table and not as Markdown, so that users' text stays text."""
    rows = pd.DataFrame(_as_text(frame)).to_dict("records")
    schema = dg.TableSchema([dg.TableColumn(name) for name in frame.columns])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)
