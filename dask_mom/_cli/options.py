"""The options that commands share, in the sections that help shows them in.

An option that is not given is None, and leaves the library's default in force.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click
from click import Choice, Option

from dask_mom._cli.values import ClassWeights, Names, Number, StorageOption

Decorator = Callable[[Any], Any]
LOSSES = {
    "regression": (
        "squared",
        "huber",
        "absolute",
        "quantile",
        "poisson",
        "gamma",
        "tweedie",
        "binomial",
    ),
    "classification": ("logistic", "hinge", "perceptron"),
}


class Section(NamedTuple):
    title: str
    options: tuple[Option, ...]

    @property
    def names(self) -> list[str]:
        return [str(option.name) for option in self.options]


def _option(flags: str, kind: Any, text: str, usual: object = None, **more: Any) -> Option:
    text += "" if usual is None else f"  [default: {usual}]"
    return Option(flags.split(), type=kind, default=None, help=text, **more)


def _switch(name: str, text: str) -> Option:
    return _option(f"--{name}/--no-{name}", None, text, "on")


def _section(title: str, *options: Option) -> Section:
    return Section(title, options)


def _among(title: str, options: Sequence[Option], names: Sequence[str]) -> Section:
    return Section(title, tuple(option for option in options if option.name in names))


COLUMNS = _section(
    "Columns",
    _option(
        "--task", Choice(list(LOSSES)), "What the target holds: numbers or labels.", "regression"
    ),
    _option("--features", Names(), "The columns to use.", "all others"),
    _option("--exclude", Names(), "Columns to leave out, such as an ID or free text."),
    _option("--weights --sample-weight", str, "The column of row weights.", metavar="COLUMN"),
)
MODEL = _section(
    "Model",
    _option(
        "--loss",
        Choice([loss for losses in LOSSES.values() for loss in losses]),
        "The loss on the rows that are kept.",
        "squared, or logistic",
    ),
    _option("--power", Number(high=2), "Of the variance, for --loss tweedie: from 1 to 2.", 1.5),
    _option("--quantile", Number(high=1), "The one to fit, for --loss quantile.", 0.5),
    _option("--formula", str, 'The terms: "log(area) + bs(age, df=5) + region:size + C(zip)".'),
    _option("--alpha", Number("auto"), "The penalty's strength; auto cross-validates it.", 0),
    _option("--l1-ratio", Number(high=1), "The L1 share of the penalty.", 1),
    _option(
        "--class-weight",
        ClassWeights(),
        "Scales the loss of each class.",
        metavar="[balanced|LABEL=X,...]",
    ),
    _option(
        "--estimand",
        Choice(["auto", "bulk", "mean"]),
        "Fit the typical row, or the mean without the gross rows.",
        "auto",
    ),
    _option(
        "--trust", Names(), "Columns whose cells are never wrong, or all.", metavar="COLUMN,...|all"
    ),
    _switch("fit-intercept", "Fit an intercept."),
    _switch("standardize", "Penalise the robustly scaled coefficients."),
    _option("--random-state --seed", Number(whole=True), "Seeds the sample and the blocks.", 0),
)
ROUNDS = _section(
    "Solver",
    _option(
        "--solver",
        Choice(["auto", "gd", "subgradient", "proximal", "admm"]),
        "A named solver runs MOM rounds over all the data.",
        "auto",
    ),
    _option("--objective", Choice(["minmax", "min"]), "How blocks are ranked.", "minmax"),
    _option(
        "--n-blocks",
        Number("auto", "lepski", "chunks", whole=True, positive=True),
        "The number of blocks.",
        "auto",
    ),
    _option("--shuffle", Choice(["within", "none", "global"]), "How blocks are drawn.", "within"),
    _option("--band", Number(high=1), "The share of the blocks that takes part in a step.", 0),
    _switch("subsample", "Let rounds on a large table rank a random subset of the blocks."),
    _switch("refine", "End with the classical fit to the rows that are not wrong."),
    _option("--max-iter", Number("auto", whole=True, positive=True), "The most steps.", "auto"),
    _option("--tol", Number("auto"), "The stopping tolerance.", "auto"),
)
INPUT = _section(
    "Input",
    _option("--format", Choice(["parquet", "zarr", "csv", "delta"]), "Where DATA does not tell."),
    _option(
        "--offset",
        str,
        "The column that is added to the linear prediction.",
        "that of the fit",
        metavar="COLUMN",
    ),
    _option(
        "--absent-chunks",
        Choice(["auto", "warn", "raise", "fill"]),
        "Whether a zarr chunk that is not stored is refused, or read as the fill value.",
        "auto",
    ),
    Option(
        ["--missing"],
        type=Choice(["drop", "raise", "keep"]),
        default="drop",
        help="What a row with NaN or null does; keep uses the cells that it has.  "
        "[default: keep to screen rows, and for a model that was fitted so; else drop]",
    ),
    Option(
        ["--storage-options", "--storage-option"],
        type=StorageOption(),
        multiple=True,
        help="For fsspec: endpoint_url=URL, say, or a JSON object. May be repeated.",
    ),
)
CSV = _section(
    "CSV",
    _option("--sep", str, r"The separator; \t is a tab.", "the header's", metavar="C"),
    _option("--decimal", str, "The decimal mark.", "a point", metavar="C"),
    _option("--thousands", str, "The mark between thousands.", metavar="C"),
    _option("--encoding", str, "For instance cp1252 or utf-16.", "utf-8", metavar="NAME"),
    _option("--skip-rows", Number(whole=True), "The lines above the header.", 0),
    _option(
        "--na-values",
        Names(may_be_empty=True),
        "The cells that count as missing, besides blank ones; '' for none.",
    ),
    _option("--text-columns", Names(), "Columns whose numbers are labels."),
    _option("--date-format", str, "For instance %d/%m/%Y.", "ISO 8601", metavar="FORMAT"),
)
RUNNING = _section(
    "Running",
    _option(
        "--scheduler",
        str,
        "A Dask scheduler, tcp://HOST:PORT or tls://HOST:PORT.",
        "DASK_SCHEDULER_ADDRESS, or else threads in this process",
        metavar="ADDRESS",
    ),
    _option(
        "--wait-for-workers",
        Number(whole=True),
        "Begin once the scheduler has this many.",
        0,
    ),
    _option("--workers", Number(whole=True, positive=True), "Start this many local workers."),
    _option("--memory-limit", str, "For each of --workers: 2GB, say.", metavar="SIZE"),
    # The program reads these two itself, since they also apply to a mistake in usage.
    Option(["--json"], is_flag=True, help="Print one JSON object, and nothing else."),
    Option(["--debug"], is_flag=True, help="Show Dask's log, and an error's traceback."),
)
TO_APPLY = (INPUT, CSV, RUNNING)
TO_FIT = (COLUMNS, MODEL, ROUNDS, *TO_APPLY)
CLEANING = _among(
    "Fitting", (*COLUMNS.options, *MODEL.options), ("features", "exclude", "trust", "random_state")
)
_READING = [name for name in INPUT.names if name not in ("offset", "missing")]
TO_CLEAN = (CLEANING, _among(INPUT.title, INPUT.options, _READING), CSV, RUNNING)
#: The estimators' parameters, `missing` aside.
SETTINGS = [*MODEL.names, *ROUNDS.names]
FITTING = [*COLUMNS.names, *SETTINGS]

data = click.argument("data", nargs=-1, required=True)
id_column = click.option("--id", metavar="COLUMN", help="A column to copy into the output.")


def output(text: str) -> Decorator:
    return click.option("-o", "--output", required=True, metavar="PATH", help=text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Sectioned(click.Command):
    """A command whose help lists its own options first, and then each section under its title."""

    def __init__(self, *arguments: Any, sections: Sequence[Section], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.titles = {option: title for title, options in sections for option in options}
        self.params += self.titles

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = defaultdict(list)
        for param in self.get_params(ctx):
            if isinstance(param, Option) and (row := param.get_help_record(ctx)):
                rows[self.titles.get(param, "Options")].append(row)
        for title, section in rows.items():
            with formatter.section(title):
                formatter.write_dl(section)
