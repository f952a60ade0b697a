"""The studies' Dagster definitions: the catalogue's sets, and each profile's tables with all upstream of them."""

import base64
import warnings
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

import dagster as dg
import pandas as pd

from em_dagster.assets.previews import preview
from em_dagster.assets.stage import Metadata
from em_dagster.assets.study_assets import STORE, Context, Frames, StudyAssets
from em_dagster.assets.study_seg_align import add_rankings_and_answers, add_seg_align_cells
from em_dagster.assets.study_serialization import add_serialization
from em_dagster.assets.study_store import StudyStore, load
from em_dagster.reading.parts import source_digest
from em_dagster.resources.failures import as_failure
from em_dagster.resources.instance import JobLock
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.resources.tracking import Tracking
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE, Dataset
from em_dagster.studies.charts import chart
from em_dagster.studies.index import STUDIES, study_table, title
from em_dagster.studies.intervals import differences
from em_dagster.studies.partitions import CatalogueSet, Partition, Table, with_upstream
from em_dagster.studies.plan import Plan, set_folder
from em_dagster.studies.tables import COLUMNS, NOT_RUN, PUBLISHED, as_markdown, metric_table


def study_definitions(home: Home, plans: Iterable[Plan], names: Collection[str] = STUDIES) -> dg.Definitions:
    """Return the catalogue, and the named studies of each plan. Of two profiles with one name, the last counts."""
    groups = {plan.group: plan for plan in plans}
    catalogue = StudyAssets("catalogue", home, with_upstream(map(CatalogueSet, CATALOGUE)))
    for name in CATALOGUE:
        _add_set(catalogue, name)
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies are beta
        assets = [asset for plan in groups.values() for asset in _profile_assets(plan, names)]
    resources: dict[str, object] = {STORE: StudyStore(folder=str(home.folder("artifacts")))}
    for group in (catalogue.group, *groups):
        resources[f"{group}_tracking"] = Tracking(folder=str(home.folder("mlflow")), experiment=group)
        resources[f"{group}_guard"] = JobLock(home=str(home.root), name=group)
    return dg.Definitions([*catalogue.definitions, *assets], resources=resources)


def _profile_assets(plan: Plan, names: Collection[str]) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    tables = [table for name in names if (table := study_table(name, plan))]
    study = StudyAssets(plan.group, plan.home, with_upstream(tables))
    add_serialization(study)
    add_rankings_and_answers(study)
    add_seg_align_cells(study)
    for table in tables:
        _add_table(study, table, plan.folder)
    return study.definitions


def _add_set(catalogue: StudyAssets, name: str) -> None:
    entry = CATALOGUE[name]

    @catalogue.asset(entry.read, name, about=f"{entry.title}, from {entry.publisher}")
    def dataset(context: Context) -> Dataset:
        with as_failure():
            folder = set_folder(name, catalogue.home)
            files = source_digest(folder)
        return catalogue.value(context, CatalogueSet(name), lambda _: entry.read(folder), files=files)


def _add_table(study: StudyAssets, table: Table, folder: Path) -> None:
    @study.asset(metric_table, table.asset, reads=PUBLISHED, about=title(table.asset))
    def gathered(context: Context, **cells: Frames[Partition]) -> pd.DataFrame:
        values = (load(cells, cell.partition) for cell in table.cells)
        return study.value(context, table, lambda it: metric_table(it.asset, it.cells, values), partial(_write, folder))


def _write(folder: Path, run: TrackedRun, table: Table, rows: pd.DataFrame) -> Metadata:
    """Write the table and its chart to the folder and to MLflow, and return their previews."""
    folder.mkdir(exist_ok=True)
    image, stem = chart(title(table.asset), rows), folder / table.asset
    rows[COLUMNS].to_csv(stem.with_suffix(".csv"), index=False)
    differences(rows).to_csv(stem.with_suffix(".differences.csv"), index=False)
    stem.with_suffix(".md").write_text(f"{title(table.asset)}\n\n{as_markdown(rows)}\n", "utf-8")
    stem.with_suffix(".png").write_bytes(image)
    for suffix in (".csv", ".differences.csv", ".md", ".png"):
        run.client.log_artifact(run.id, str(stem.with_suffix(suffix)))
    return {
        "dagster/row_count": int((rows["note"] != NOT_RUN).sum()),
        "table": preview(rows[COLUMNS].round(3).fillna("")),
        "chart": dg.MetadataValue.md(f"![chart](data:image/png;base64,{base64.b64encode(image).decode()})"),
    }
