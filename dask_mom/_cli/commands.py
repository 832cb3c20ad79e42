"""The commands and their help. The work itself is in `jobs`, `gate` and `clean`."""

from __future__ import annotations

from typing import Any

import click

from dask_mom import __version__
from dask_mom._cli import options
from dask_mom._cli.outcome import Outcome
from dask_mom._cli.program import Program
from dask_mom._cli.values import Number

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_TABLE = "A path or URL that ends in .parquet, .zarr or .csv, or in / for a folder of parts."


@click.group("dask-mom", cls=Program, context_settings=_SETTINGS)
@click.version_option(__version__, prog_name="dask-mom")
def main() -> None:
    """Robust linear models and outlier screening for parquet, zarr and CSV data of any size.

    DATA is a file, a folder or a glob, local or at a URL such as s3://bucket/table, or several.

    \b
    Exit codes:
      0  success
      1  bad data or a failure
      2  wrong usage
      3  more outliers than --max-outlier-rate
      4  a failing finding, with --clean or --fail-on-findings
    """


@main.command(cls=options.Sectioned, sections=options.TO_FIT)
@options.data
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@options.output("The model file to write, as JSON.")
@click.option("--cluster", metavar="COLUMN", help="Print standard errors clustered by this column.")
def fit(**given: Any) -> Outcome:
    """Fit the model that the clean rows would give.

    \b
    dask-mom fit sales.parquet --target price -o model.json
    """
    from dask_mom._cli import jobs

    return jobs.fit(given)


@main.command(cls=options.Sectioned, sections=options.TO_APPLY)
@options.data
@click.option("--model", required=True, metavar="PATH", help="A file that fit wrote.")
@options.output(f"The predictions to write. {_TABLE}")
@options.id_column
@click.option(
    "--interval",
    type=Number(positive=True, high=1),
    metavar="LEVEL",
    help="Also write the lower and upper ends of a regression's intervals: 0.9 is 90%.",
)
@click.option(
    "--interval-of",
    type=click.Choice(["row", "mean"]),
    help="What the intervals cover: a new row's target, or its mean.  [default: row]",
)
@click.option(
    "--weights",
    metavar="COLUMN",
    help="The rows' weights, where they set an interval's width.  [default: the fit's column]",
)
def predict(**given: Any) -> Outcome:
    """Write a prediction for every row.

    \b
    dask-mom predict new.parquet --model model.json -o predictions.parquet
    """
    for name in ("interval_of", "weights"):
        if given[name] is not None and given["interval"] is None:
            raise click.UsageError(f"{options.flag(name)} needs --interval.")
    from dask_mom._cli import jobs

    return jobs.predict(given)


@main.command(cls=options.Sectioned, sections=options.TO_FIT)
@options.data
@click.option("--model", metavar="PATH", help="Judge the rows by this saved model, in one read.")
@click.option("--target", metavar="COLUMN", help="Fit a model of this column, and judge by that.")
@click.option("-o", "--output", metavar="PATH", help=f"The scores to write. {_TABLE}")
@click.option("--clean", metavar="PATH", help="Copy the rows that pass, of the files that pass.")
@click.option("--quarantine", metavar="PATH", help="Copy all other rows, with the reason for each.")
@click.option("--with-input", is_flag=True, help="Write the input's columns beside the scores.")
@options.id_column
@click.option("--report", metavar="PATH", help="Also write a self-contained HTML page.")
@click.option("--only-outliers", is_flag=True, help="Write no scores for the other rows.")
@click.option(
    "--max-outlier-rate",
    type=Number(high=1),
    metavar="R",
    help="Exit with 3 if a larger share of the rows are outliers: 0.01 is 1%.",
)
@click.option(
    "--fail-on-findings", is_flag=True, help="Exit with 4 if a file is unlike the history's files."
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="[COLUMN][:CHECK]",
    help="Findings to accept. May be repeated.",
)
@click.option(
    "--threshold",
    type=Number("auto", positive=True),
    default="auto",
    help="Rows that score higher are outliers.  [default: auto]",
)
@click.option("--save-model", metavar="PATH", help="Keep the model or detector that was fitted.")
def screen(**given: Any) -> Outcome:
    """Find the bad rows and the bad files, and say why they are bad.

    With neither --model nor --target, rows are judged by their distance from the table's bulk.

    \b
    dask-mom screen today/ --model model.json -o scores.parquet --report report.html
    dask-mom screen today/ --model model.json --clean good/ --quarantine held/
    """
    _check_judge(given)
    for name in ("only_outliers", "with_input"):
        if given[name] and given["output"] is None:
            raise click.UsageError(f"{options.flag(name)} needs --output.")
    from dask_mom._cli import gate

    return gate.screen(given)


@main.command(cls=options.Sectioned, sections=options.TO_CLEAN)
@options.data
@options.output(f"The cleaned table to write. {_TABLE}")
@click.option("--model", metavar="PATH", help="Judge the cells by this saved model, in one read.")
@click.option(
    "--repair/--no-repair",
    default=None,
    help="Put a cell right where its cause can be undone.  [default: off, or as the saved cleaner]",
)
@click.option("--changes", metavar="PATH", help="Also list each cell that changed, with its cause.")
@click.option("--save-model", metavar="PATH", help="Keep the cleaner that was fitted.")
def clean(**given: Any) -> Outcome:
    """Copy a table, with a gap in place of each wrong cell.

    \b
    dask-mom clean sales/ -o cleaned/ --repair --changes changes.csv
    """
    for name in ("save_model", *options.CLEANING.names) if given["model"] is not None else ():
        if given[name] is not None:
            flag = options.flag(name)
            raise click.UsageError(f"{flag} does not go with --model, which is fitted already.")
    from dask_mom._cli.clean import clean

    return clean(given)


def _check_judge(given: dict[str, Any]) -> None:
    """Refuse the options that would have no effect on the chosen way of screening."""
    fitting = ["target", "save_model", *options.FITTING]
    if given["model"] is not None:
        idle, why = fitting, "does not go with --model, which is fitted already"
    elif given["target"] is None:
        detecting = ("save_model", "features", "exclude", "random_state", "trust")
        idle, why = (
            [name for name in [*fitting, "offset"] if name not in detecting],
            "needs --target",
        )
    else:
        return
    for name in idle:
        if given[name] is not None:
            raise click.UsageError(f"{options.flag(name)} {why}.")
