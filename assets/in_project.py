"""A job in a Dagster project of the user's own.

That project's executor usually starts a process for each step, whose imports cost more than most stages do. So the
job's assets are one multi-asset there, which runs the stages in its own process and reports each of them.
"""

from collections.abc import Iterator, Mapping

import dagster as dg

from em_dagster.assets.definitions import job_assets
from em_dagster.assets.launching import launch
from em_dagster.assets.stage import gpu_options, resource_key
from em_dagster.assets.triggers import schedules, sensors
from em_dagster.config.job import Job
from em_dagster.resources.artifacts import Artifacts
from em_dagster.resources.failures import RunResult, cause_of, remedy_of
from em_dagster.resources.instance import open_instance
from em_dagster.storage.home import Home

DATA_VERSION = "dagster/data_version"  # the tag of a materialization that holds it


def project_definitions(job: Job, home: Home, upstream: Mapping[str, dg.AssetKey]) -> dg.Definitions:
    defined = job_assets(job, home, upstream).definitions
    raw = [each for each in defined if isinstance(each, dg.AssetSpec)]
    stages = [each for each in defined if isinstance(each, dg.AssetsDefinition)]
    gpu, io_manager = gpu_options(any(stage.op.pool for stage in stages)), resource_key(job.name, "artifacts")

    @dg.multi_asset(
        name=f"{job.name}_stages",
        specs=[
            spec.replace_attributes(skippable=True).with_io_manager_key(io_manager)
            for stage in stages
            for spec in stage.specs
        ],
        check_specs=[spec for stage in stages for spec in stage.check_specs],
        can_subset=True,
        op_tags=gpu["op_tags"],
        pool=gpu["pool"],
    )
    def all_stages(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        selection = {*context.selected_asset_keys, *(check.asset_key for check in context.selected_asset_check_keys)}
        with open_instance(home, job.cluster) if job.cluster else dg.DagsterInstance.ephemeral() as instance:
            result = launch(job, home, instance, list(selection), {})
        yield from _reports(result, context)
        if not result.success:
            raise dg.Failure(remedy_of(result) or cause_of(result), allow_retries=not remedy_of(result))

    named = dg.define_asset_job(job.name, [all_stages], executor_def=dg.in_process_executor)
    resources = {io_manager: Artifacts.of(home, job.cluster)}
    return dg.Definitions([*raw, all_stages], schedules(job, named), sensors(job, named), [named], resources)


def _reports(
    result: RunResult, context: dg.AssetExecutionContext
) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    """The inner run's materializations and checks, as those of the step."""
    for event in result.get_asset_materialization_events():
        made = event.materialization
        version = dg.DataVersion((made.tags or {})[DATA_VERSION])
        if made.asset_key in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=made.asset_key, metadata=made.metadata, data_version=version)
    for check in result.get_asset_check_evaluations():
        if check.asset_check_key in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(
                asset_key=check.asset_key,
                check_name=check.check_name,
                passed=check.passed,
                severity=check.severity,
                description=check.description,
                metadata=check.metadata,
            )
