"""`@dagster.asset` with what all of a job's assets share: keys, resources, versions, metadata and placement."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

import dagster as dg

from em_dagster.assets.job_run import JobRun
from em_dagster.assets.previews import ROWS, preview, with_ids
from em_dagster.assets.value_types import ValueType
from em_dagster.config.cluster import CPU, GPU, coordinator_queue
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.core.progress import note_step, working
from em_dagster.resources.artifacts import ArtifactIOManager
from em_dagster.resources.code_versions import code_version
from em_dagster.resources.failures import as_failure
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.stages.context import Context

T = TypeVar("T")
Metadata = Mapping[str, Any]
# A step runs at home if it needs the user's files, databases or keys, or the home's cluster ids.
Placement = Literal["cpu", "gpu", "home"]


@dataclass
class JobAssets:
    """Collects one job's assets, upstream first."""

    job: Job
    context: Context
    registry: Registry
    definitions: list[dg.AssetsDefinition | dg.AssetSpec] = field(default_factory=list)
    names: set[str] = field(default_factory=set)

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.job.name, name])

    @cached_property
    def resource_keys(self) -> set[str]:
        judge = ["judge"] if self.job.judge and self.job.judge.endpoint else []
        return {resource_key(self.job.name, kind) for kind in ("artifacts", "tracking", "guard", *judge)}

    def asset(
        self,
        output: ValueType[T],
        code: Callable[..., object],
        *,
        name: str = "",
        settings: Callable[[], object] = tuple,
        fingerprint: Callable[[T], object] | None = None,
        gathers: Mapping[str, Sequence[str]] | None = None,
        deps: Sequence[dg.AssetKey] = (),
        checks: Sequence[Callable[[T], dg.AssetCheckResult]] = (),
        log: Callable[[TrackedRun, T], Metadata | None] | None = None,
        on: Placement = "cpu",
    ) -> Callable[[Callable[..., T]], None]:
        """Make a function an asset. Each parameter takes the job's asset of that name, or its default if there is none.

        The function is skipped if its inputs, its `settings` and the module of `code` are as they were for a stored
        value. With a `fingerprint` it always runs, and that digest of its value tells whether it changed. A parameter
        in `gathers` takes a list of the named assets. `log` runs in either case, and may return links.
        """

        def define(function: Callable[..., T]) -> None:
            own, parameters, lists = name or function.__name__, inspect.signature(function).parameters, gathers or {}
            single = [each for each in parameters if each in self.names and each not in lists]
            inputs = {each: parameters[each] for each in single}
            inputs |= {each: parameters[parameter] for parameter, listed in lists.items() for each in listed}
            key, keys, version = self.key(own), [*map(self.key, inputs)], code_version(code.__module__)

            @dg.asset(
                key=key,
                description=inspect.getdoc(function),
                ins={each: dg.AssetIn(self.key(each), dagster_type=_class_of(inputs[each])) for each in inputs},
                deps=deps,
                dagster_type=output.dagster_type,
                code_version=version,
                check_specs=[
                    dg.AssetCheckSpec(c.__name__, asset=key, description=c.__doc__, blocking=True) for c in checks
                ],
                group_name=self.job.name,
                io_manager_key=resource_key(self.job.name, "artifacts"),
                required_resource_keys=self.resource_keys,
                **self._placed(on),
            )
            def stage(context: dg.AssetExecutionContext, **values: Any) -> Iterator[dg.Output[T] | dg.AssetCheckResult]:
                artifacts: ArtifactIOManager = resource(context, self.job.name, "artifacts")
                tracked: TrackedRun = resource(context, self.job.name, "tracking")
                arguments = {each: values[each] for each in single}
                arguments |= {parameter: [values[each] for each in listed] for parameter, listed in lists.items()}
                if "run" in parameters:
                    arguments["run"] = JobRun(
                        tracked, resource(context, self.job.name, "judge"), artifacts.seconds(keys), artifacts.parts
                    )
                note_step(title := own.replace("_", " "), len(self.names))
                with as_failure(), working(title):
                    recipe = version, settings()
                    made = artifacts.versioned(
                        key, output.python_type, keys, recipe, lambda: function(**arguments), fingerprint
                    )
                    if not inputs and not made.reused and settings() != recipe[1]:
                        raise InputError(
                            f"The file behind {own} changed while it was being read. Run again once it is complete."
                        )
                    links = log(tracked, made.value) if log else None
                    results = [check(made.value) for check in checks]
                shown = output.preview(made.value)[:ROWS]
                metadata = {
                    **(links or {}),
                    "mlflow": dg.MetadataValue.url(tracked.url),
                    "dagster/row_count": len(output.frame(made.value)),
                    "seconds": made.seconds,
                    "reused": made.reused,
                    "preview": preview(with_ids(shown, values["records"]) if "records" in values else shown),
                }
                with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # data versions are beta
                    result = dg.Output(made.value, data_version=dg.DataVersion(made.version), metadata=metadata)
                yield result
                yield from results

            self.definitions.append(stage)
            self.names.add(own)

        return define

    def _placed(self, on: Placement) -> dict[str, Any]:
        """On one machine the GPU is a pool of one slot. On a cluster, the workers of each queue take its place."""
        if not self.job.cluster:
            return gpu_options(on == "gpu")
        queue = {"cpu": CPU, "gpu": GPU, "home": coordinator_queue(self.job.name)}[on]
        tags = gpu_options(on == "gpu")["tags"]
        return {"tags": tags, "op_tags": tags | {"dagster-celery/queue": queue}}


def _class_of(parameter: inspect.Parameter) -> Any:
    """Return the class that Dagster loads and checks an input as: X for a parameter of X, X | None or list[X]."""
    annotation = parameter.annotation
    return dict if get_origin(annotation) is dict else next(iter(get_args(annotation)), annotation)


def gpu_options(gpu: bool) -> dict[str, Any]:
    """The tags and the pool of an asset that runs a neural model, or of one that does not."""
    tags = {"compute": "gpu"} if gpu else {}
    return {"tags": tags, "op_tags": tags, "pool": "gpu" if gpu else None}


def resource_key(group: str, kind: str) -> str:
    """Return a key with the job's name, so that several jobs fit in one project. It must start with a letter."""
    return f"{group}_{kind}" if group[0].isalpha() else f"job_{group}_{kind}"


def resource(context: dg.AssetExecutionContext, group: str, kind: str) -> Any:
    return getattr(context.resources, resource_key(group, kind), None)
