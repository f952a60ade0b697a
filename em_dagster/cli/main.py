"""Commands and flags. Everything heavy is imported inside a command, so that --help is quick."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from em_dagster.errors import InputError
from em_dagster.home import MLFLOW_PORT, MLFLOW_PORT_VARIABLE, Home

PATH = click.Path(path_type=Path)
PORT = click.IntRange(1, 65535)
CARDINALITIES = click.Choice(["auto", "one-to-one", "many-to-one", "one-to-many", "many-to-many"], case_sensitive=False)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"{error}. Check that EM_DAGSTER_HOME is a folder with room to write.") from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="em-dagster")
def main() -> None:
    """Find the records and knowledge-graph entities that are the same real thing.

    State lives under EM_DAGSTER_HOME, by default ./.em-dagster.
    """


@main.command()
@click.argument("left", type=PATH)
@click.argument("right", type=PATH)
@click.option("--out", type=PATH, required=True, help="Folder for the results.")
@click.option("--labels", type=PATH, help="Known pairs, left_id,right_id[,label]. They train and bind.")
@click.option("--truth", type=PATH, help="True pairs, only to score the result against.")
@click.option("--name", help="The job's name.  [default: made from the two paths]")
@click.option("--id", metavar="COLUMN", help="The id column.  [default: id, else a hash of the record]")
@click.option("--left-id", metavar="COLUMN", help="The id column of LEFT alone.")
@click.option("--right-id", metavar="COLUMN", help="The id column of RIGHT alone.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="A column or predicate to leave out. Repeatable.")
@click.option(
    "--cardinality", type=CARDINALITIES, help="many-to-one: several left records to one right.  [default: auto]"
)
@click.option("--encoder", metavar="auto|none|MODEL", help="A Hugging Face name or a folder.  [default: auto]")
@click.option("--embed-limit", type=int, metavar="COUNT", help="Embed at most this many entities, the most doubtful.")
@click.option(
    "--scheme",
    metavar="NAME",
    help="What is embedded: auto, values, fixed, random, valid, plain, span, json or walks.  [default: values]",
)
@click.option("--fine-tune", is_flag=True, default=None, help="Tune the encoder on labels or confident pairs.")
@click.option("--judge", type=click.Choice(["cross-encoder"]), help="Rerank the hard cases. LLMs need a job file.")
@click.option("--type", metavar="CLASS", help="Match only graph entities of this rdf:type.")
@click.option("--left-type", metavar="CLASS", help="The rdf:type for LEFT alone.")
@click.option("--right-type", metavar="CLASS", help="The rdf:type for RIGHT alone.")
@click.option("--left-sheet", metavar="NAME", help="The sheet of LEFT, if it has several.")
@click.option("--right-sheet", metavar="NAME", help="The sheet of RIGHT, if it has several.")
@click.option("--encoding", metavar="NAME", help="The encoding of text files.  [default: detected]")
def match(**flags: Any) -> None:
    """Match the records or entities of LEFT with those of RIGHT."""
    from em_dagster.job import Job

    given = {key: value for key, value in flags.items() if value is not None}
    _run(Job.checked(given, "em-dagster match").anchored(Path.cwd()))


@main.command()
@click.argument("job", type=PATH)
@click.option("--dry-run", is_flag=True, help="Print the calls and tokens that the judge would get, and send nothing.")
def run(job: Path, dry_run: bool) -> None:
    """Run the job in a YAML file."""
    from em_dagster.job import load_job

    _run(load_job(job), dry_run)


def _run(job: Any, dry: bool = False) -> None:
    from em_dagster.cli.running import dry_run, run_job

    click.echo((dry_run if dry else run_job)(job, Home.find()))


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
def ui(port: int, mlflow_port: int) -> None:
    """Show every run so far in Dagster and MLflow, on 127.0.0.1."""
    from em_dagster.cli.servers import serve

    serve(Home.find(), port, mlflow_port)
