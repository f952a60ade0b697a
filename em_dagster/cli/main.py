"""Commands and flags. Everything heavy is imported inside a command, so that --help is quick."""

from __future__ import annotations

import atexit
import gc
import re
import sqlite3
from functools import reduce
from pathlib import Path
from typing import Any

import click

from em_dagster.core.errors import InputError
from em_dagster.storage.home import MLFLOW_PORT, MLFLOW_PORT_VARIABLE, Home

PATH = click.Path(path_type=Path)
PORT = click.IntRange(1, 65535)
SCHEMES = "auto, values, fixed, random, valid, plain, span, json or walks"
CARDINALITIES = click.Choice(["auto", "one-to-one", "many-to-one", "one-to-many", "many-to-many"], case_sensitive=False)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except Exception as error:
            cause: Any = error
            while cause and not isinstance(cause, OSError | sqlite3.DatabaseError):
                cause = cause.__cause__
            if not cause or isinstance(cause, BrokenPipeError):  # which click ends quietly
                raise
            raise click.ClickException(f"{cause}. Check that EM_DAGSTER_HOME is a folder with room to write.") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="em-dagster")
def main() -> None:
    """Find the records and knowledge-graph entities that are the same real thing.

    State lives under EM_DAGSTER_HOME, by default ./.em-dagster.
    """


def _options(*options: Any) -> Any:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


def _flag(name: str, text: str) -> Any:
    return click.option(name, is_flag=True, default=None, help=text)


def _by_column(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    for each in given:
        if "=" not in each:
            raise click.BadParameter(f"'{each}' is not COLUMN=TYPE, COLUMN=ROLE or COLUMN=TYPE:ROLE.")
    return dict(each.rpartition("=")[::2] for each in given) or None


ONCE = _options(
    _flag("--retrain", "Train anew, though the registered model could be reused."),
    _flag("--allow-shrinking", "Accept a source that has lost most of its records since the last run."),
)
COMMON = _options(
    click.option("--out", type=PATH, required=True, help="Folder for the results."),
    click.option("--labels", type=PATH, help="Known pairs, left_id,right_id[,label]. They train and bind."),
    _flag("--no-labels", "Drop the labels of the job's last run, which it otherwise keeps."),
    click.option("--truth", type=PATH, help="True pairs, only to score the result against."),
    click.option("--name", help="The job's name.  [default: made from the paths]"),
    click.option("--id", metavar="COLUMN", help="The id column.  [default: id, else a hash of the record]"),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="A column or predicate to leave out. Repeatable."),
    click.option(
        "--field",
        "fields",
        metavar="COLUMN=TYPE[:ROLE]",
        multiple=True,
        callback=_by_column,
        help="What a column holds, its role, or both, such as ref=identifier or owner=noise. Repeatable.",
    ),
    click.option("--encoder", metavar="auto|none|MODEL", help="A Hugging Face name or a folder.  [default: auto]"),
    click.option("--scheme", metavar="NAME", help=f"What is embedded: {SCHEMES}.  [default: values]"),
    click.option("--cut", type=float, metavar="PROBABILITY", help="Match above this.  [default: the best for F1]"),
    click.option("--precision", type=float, metavar="SHARE", help="Raise the cut to this estimated precision."),
    _flag("--joined", "Also write joined.csv, with the sources' own columns."),
    click.option("--judge", type=click.Choice(["cross-encoder"]), help="Rerank the hard cases. LLMs need a job file."),
    click.option("--type", metavar="CLASS", help="Take only graph entities of this rdf:type, or of its subclasses."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
    click.option("--encoding", metavar="NAME", help="The encoding of text files.  [default: detected]"),
    ONCE,
)
TRACKING = click.option("--tracking-uri", metavar="URL", help="An MLflow server.  [default: the home's own store]")


@main.command()
@click.argument("left", type=PATH)
@click.argument("right", type=PATH)
@COMMON
@click.option("--left-id", metavar="COLUMN", help="The id column of LEFT alone.")
@click.option("--right-id", metavar="COLUMN", help="The id column of RIGHT alone.")
@click.option(
    "--cardinality", type=CARDINALITIES, help="many-to-one: several left records to one right.  [default: auto]"
)
@click.option("--embed-limit", type=int, metavar="COUNT", help="Embed at most this many entities, the most doubtful.")
@_flag("--fine-tune", "Tune the encoder on labels or confident pairs.")
@click.option("--left-type", metavar="CLASS", help="The rdf:type for LEFT alone.")
@click.option("--right-type", metavar="CLASS", help="The rdf:type for RIGHT alone.")
@click.option("--left-sheet", metavar="NAME", help="The sheet of LEFT alone.")
@click.option("--right-sheet", metavar="NAME", help="The sheet of RIGHT alone.")
def match(**flags: Any) -> None:
    """Match the records or entities of LEFT with those of RIGHT."""
    _run("em-dagster match", **flags)


@main.command()
@click.argument("sources", metavar="FILE...", type=PATH, nargs=-1, required=True)
@COMMON
@_flag("--merged", "Also write merged.csv, with one record for each cluster.")
@_flag("--one-per-source", "No file has duplicates of its own.")
def dedupe(**flags: Any) -> None:
    """Group the records of one or more files that are the same thing."""
    _run("em-dagster dedupe", **flags)


@main.command()
@click.argument("job", type=PATH)
@_flag("--dry-run", "Print the calls and tokens that the judge would get, and send nothing.")
@ONCE
def run(job: Path, **flags: Any) -> None:
    """Run the job in a YAML file."""
    _run(job, **flags)


def _run(origin: str | Path, dry_run: bool | None = None, no_labels: bool | None = None, **flags: Any) -> None:
    """`origin` is a job file, or the command whose flags make the job."""
    _with_tracking_process()
    from em_dagster.config.job import Job, load_job

    given = {key: value for key, value in flags.items() if value is not None}
    once = {key: given.pop(key) for key in ("retrain", "allow_shrinking") if key in given}
    job = load_job(origin) if isinstance(origin, Path) else Job.checked(given, origin).anchored(Path.cwd())
    from em_dagster.storage.saved_jobs import under_earlier_name

    if no_labels and job.labels:
        raise InputError("Give either --labels or --no-labels.")
    job = under_earlier_name(job, home := Home.find())
    _registry(job.name, job.tracking_uri)
    from em_dagster.cli import running

    job = job if no_labels or isinstance(origin, Path) else running.with_earlier_labels(job, home)
    gc.freeze()  # so that no collection walks the modules
    click.echo((running.dry_run if dry_run else running.run_job)(job, home, **once))


@main.command()
@click.argument("model", metavar="MODEL_URI")
@click.argument("fields", metavar="COLUMN=VALUE...", nargs=-1, required=True)
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many records to show.")
@TRACKING
def lookup(model: str, fields: tuple[str, ...], top: int, tracking_uri: str | None) -> None:
    """Print, as JSON, the records of a job's model that one record is likeliest to be."""
    _with_tracking_process()
    registry = _registry(model.removeprefix("models:/"), tracking_uri)
    from em_dagster.cli.models import look_up

    click.echo(look_up(registry, model, fields, top))


@main.command()
@click.argument("job")
@click.argument("left_id", metavar="ID")
@click.argument("right_id", metavar="ID")
@TRACKING
def explain(job: str, left_id: str, right_id: str, tracking_uri: str | None) -> None:
    """Say why two records of a job do or do not match. JOB is its name, its file or one of its models."""
    _with_tracking_process()
    from em_dagster.cli.models import explain_pair
    from em_dagster.config.job import load_job
    from em_dagster.storage.saved_jobs import under_earlier_name

    if job.endswith((".yaml", ".yml")):
        read = under_earlier_name(load_job(Path(job)), Home.find())
        job, tracking_uri = read.name, tracking_uri or read.tracking_uri
    click.echo(explain_pair(_registry(job.removeprefix("models:/"), tracking_uri), job, left_id, right_id))


@main.command()
@click.argument("job")
@click.option("--port", type=PORT, help="The port on 127.0.0.1.  [default: a free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def review(job: str, port: int | None, no_browser: bool) -> None:
    """Open a job's result in the browser, to search, correct, teach and audit it. JOB is its name or its file."""
    from em_dagster.cli import reviewing

    reviewing.serve(reviewing.open_workspace(job, Home.find()), port or 0, not no_browser)


@main.command()
@click.argument("job")
@click.option("--import", "imported", type=PATH, metavar="FILE", help="Add the pairs of a label file.")
@click.option(
    "--set",
    "changes",
    type=(str, str, click.Choice(["same", "different", "none"], case_sensitive=False)),
    multiple=True,
    metavar="ID ID same|different|none",
    help="Give, change or withdraw one pair's answer. Repeatable.",
)
@click.option("--reset", is_flag=True, help="Drop the threshold and the column types that were chosen in review.")
@click.option("--export", "exported", type=PATH, metavar="FILE", help="Write the answers to a new CSV file.")
def answers(job: str, **asked: Any) -> None:
    """List or change the answers that every run of a job uses."""
    from em_dagster.cli import reviewing

    click.echo(reviewing.answers(reviewing.open_workspace(job, Home.find()), **asked))


@main.command()
@click.argument("job")
@click.option("--sheet", type=PATH, metavar="FILE.xlsx", help="Write a random sample of the matches, to answer.")
@click.option("--size", type=click.IntRange(1, 100_000), default=100, show_default=True, help="The pairs in the sheet.")
@click.option("--answers", "answered", type=PATH, metavar="FILE", help="Take in the answered sheet.")
@click.option("--end", is_flag=True, help="End the audit, and let the job use its answers.")
def audit(job: str, **asked: Any) -> None:
    """Measure the precision of a job's result, with a confidence interval."""
    from em_dagster.cli import reviewing

    click.echo(reviewing.audit(reviewing.open_workspace(job, Home.find()), **asked))


@main.command()
@click.argument("job")
@click.option("--champion", type=click.IntRange(1), metavar="VERSION", help="Make this version the champion.")
@TRACKING
def models(job: str, champion: int | None, tracking_uri: str | None) -> None:
    """List a job's registered models, or roll back to one."""
    from em_dagster.cli.models import list_versions

    click.echo(list_versions(_registry(job, tracking_uri), job, champion))


def _registry(name: str, uri: str | None) -> Any:
    """Return the registry of a job or a model. The tracking process opens it while this one imports."""
    from em_dagster.resources.registry import Registry
    from em_dagster.resources.tracking_process import in_advance

    registry = Registry(Home(Home.find().root, re.split(r"\W", name)[0]), uri)
    if not uri:  # a server that is down would be waited for twice
        in_advance(Registry.open, registry)
    return registry


def _with_tracking_process() -> None:
    """Start MLflow in a second process, for as long as the command runs. Call it before importing anything heavy."""
    from em_dagster.resources.tracking_process import COLLECT_AFTER, tracking_process

    gc.set_threshold(COLLECT_AFTER)
    atexit.register(gc.freeze)  # or the interpreter walks every module's objects again as it ends
    click.get_current_context().with_resource(tracking_process())


@main.command()
@click.argument("job")
@click.confirmation_option(prompt="This deletes the job's cluster ids, models and runs for good. Go on?")
def forget(job: str) -> None:
    """Remove all that the home holds of a job."""
    from em_dagster.cli import forgetting

    click.echo(forgetting.forget(job, Home.find()))


@main.command()
@click.argument("job")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.confirmation_option(prompt="This deletes the records, and the job's earlier models and runs, for good. Go on?")
def erase(job: str, ids: tuple[str, ...]) -> None:
    """Remove some of a job's records from the whole home. Where several sources have an id, write SOURCE:ID."""
    from em_dagster.cli import erasing

    click.echo(erasing.erase(job, ids, Home.find()))


@main.command()
@click.option("--days", type=click.FloatRange(0), default=30, show_default=True, help="Keep what was used since.")
def prune(days: float) -> None:
    """Free the disk space of old stored steps. Models and cluster ids stay."""
    from em_dagster.cli import pruning

    click.echo(pruning.prune(Home.find(), days))


@main.command()
@click.argument("names", metavar="NAME...", nargs=-1)
@click.option("--profile", default="laptop", show_default=True, metavar="laptop|paper|FILE", help="Models and samples.")
@click.option("--seeds", type=click.IntRange(1, 100), help="Repeat each trained cell, and average.")
@click.option("--only", metavar="PART", multiple=True, help="Run only the cells with this set, scheme or model.")
@click.option("--steps", type=click.IntRange(1), help="Stop each training after this many steps, as a trial.")
def study(names: tuple[str, ...], profile: str, seeds: int | None, only: tuple[str, ...], steps: int | None) -> None:
    """Make the papers' tables. With no NAME, list them."""
    from em_dagster.cli.studies import run_studies

    for text in run_studies(names, profile, seeds, only, steps, Home.find()):
        click.echo(text)


@main.command()
@click.option("--port", type=PORT, default=3000, show_default=True, help="Dagster's port.")
@click.option("--mlflow-port", type=PORT, default=MLFLOW_PORT, envvar=MLFLOW_PORT_VARIABLE, show_default=True)
@click.option("--cluster", "job", type=PATH, metavar="JOB", help="Show the cluster that this job file names.")
def ui(port: int, mlflow_port: int, job: Path | None) -> None:
    """Show every run so far in Dagster and MLflow, on 127.0.0.1."""
    from em_dagster.cli.servers import serve
    from em_dagster.config.job import load_job

    cluster = load_job(job).cluster if job else None
    if job and not cluster:
        raise InputError(f"{job} names no cluster. Leave --cluster out.")
    serve(Home.find(), port, mlflow_port, cluster)


@main.command()
@click.argument("url", metavar="BROKER_URL")
@click.option("--password-variable", metavar="NAME", help="The variable that holds the broker's password.")
@click.option("--queue", "queues", type=click.Choice(["cpu", "gpu"]), multiple=True, help="Repeatable.  [default: cpu]")
@click.option("--processes", type=click.IntRange(1), default=1, show_default=True, help="Steps to run at once.")
def worker(queues: tuple[str, ...], processes: int, **broker: str | None) -> None:
    """Run the steps of a cluster's jobs, until Ctrl-C."""
    from em_dagster.config.cluster import CPU, Broker
    from em_dagster.resources.worker import work

    work(Broker.checked(broker, "em-dagster worker"), queues or [CPU], processes, Home.find())


@main.command()
def doctor() -> None:
    """Report the devices, the precision and the FAISS build. Fails if they clash."""
    from em_dagster.cli.doctor import examine

    machine = examine()
    click.echo(machine.report())
    if clash := machine.clash():
        raise click.ClickException(clash)
