"""The `study` command, which materializes a table's assets, one run for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import dagster as dg

from em_dagster.assets.definitions import IN_PROCESS
from em_dagster.assets.studies import study_definitions
from em_dagster.assets.study_assets import asset_key
from em_dagster.cli.running import failure
from em_dagster.core.errors import InputError
from em_dagster.resources.failures import NO_CONSOLE_LOG
from em_dagster.resources.instance import close_killed_runs, job_lock, open_instance, ui_tags
from em_dagster.storage.atomic import write_atomically
from em_dagster.storage.home import Home
from em_dagster.studies.index import PAPERS, STUDIES, missing_sets, study_table, title
from em_dagster.studies.partitions import Table, with_upstream
from em_dagster.studies.plan import Plan, where_to_get
from em_dagster.studies.profile import BUILT_IN, load_profile

RANGE_TAGS = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"


def run_studies(
    names: Sequence[str], profile_name: str, seeds: int | None, only: tuple[str, ...], steps: int | None, home: Home
) -> Iterator[str]:
    """Run the named studies, and yield the text to print after each. With no names, yield the list of studies."""
    if not names:
        for paper, studies in PAPERS.items():
            yield "\n".join([f"{paper}: all of", *(f"  {s.__name__:12} {title(s.__name__)}" for s in studies)])
        return
    profile = load_profile(profile_name)
    profile = profile.but(seeds=seeds or profile.seeds)
    plan = Plan(profile.cut_short(steps) if steps else profile, home, only)
    chosen = [each for name in names for each in _studies(name.casefold())]
    for absent in dict.fromkeys(each for name in chosen for each in missing_sets(name, plan)):
        yield where_to_get(absent, home)
    tables = [table for name in chosen if (table := study_table(name, plan))]
    if not tables:
        raise InputError(f"The profile {profile.name} has no such cell on the sets that are here. Check --only.")

    with job_lock(home, plan.group), open_instance(home) as instance:
        saved = home.folder("studies") / f"{plan.profile.name}.yaml"  # for the UI, which has the built-in ones
        if plan.profile.name in BUILT_IN and plan.profile == load_profile(plan.profile.name):
            saved.unlink(missing_ok=True)
        else:
            write_atomically(saved, plan.profile.as_yaml())
        close_killed_runs(home, instance)
        for table in tables:
            _materialize(table, plan, instance)
            path = plan.folder / f"{table.asset}.md"
            yield f"{path.read_text('utf-8')}\nWrote {path}, with a .csv and a .png beside it.\n"


def _studies(name: str) -> list[str]:
    if name not in STUDIES | PAPERS:
        raise InputError(f"There is no study '{name}'. Choose from {', '.join([*STUDIES, *PAPERS])}.")
    return [cells.__name__ for cells in PAPERS[name]] if name in PAPERS else [name]


def _materialize(table: Table, plan: Plan, instance: dg.DagsterInstance) -> None:
    definitions = dg.Definitions.merge(IN_PROCESS, study_definitions(plan.home, [plan], [table.asset]))
    job = definitions.resolve_implicit_global_asset_job_def()
    for asset, partitions in with_upstream([table]).items():
        span = {} if "" in partitions else dict(zip(RANGE_TAGS, (min(partitions), max(partitions)), strict=True))
        result = job.execute_in_process(
            NO_CONSOLE_LOG,
            instance,
            raise_on_error=False,
            asset_selection=[asset_key(plan.group, asset)],
            tags=ui_tags(plan.group) | span,
        )
        if not result.success:
            raise failure(result)
