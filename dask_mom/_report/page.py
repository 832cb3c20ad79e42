"""One self-contained HTML page: no script, no request, and a size that has a bound."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dask_mom import __version__
from dask_mom._findings.flags import predicate
from dask_mom._findings.inspection import ALL_FILES
from dask_mom._findings.wording import distinct, number, percent
from dask_mom._report import advice, charts, strip
from dask_mom._report.coefficients import coefficients
from dask_mom._report.names import Isolator, file_names
from dask_mom._screening.digest import Digest
from dask_mom._screening.judge import REASONS, TARGET, column_names

_NAME_LENGTH = 60
_MEANINGS = {
    "ok": "Nothing unusual.",
    "good_leverage": "Unusual features, but nothing says that they are wrong.",
    "heavy_tail": "A large residual, of a size that this data's noise produces.",
    "missing": "A value is missing, so the row was not judged.",
    "target": "The features look normal, and the target does not match them.",
    "bad_leverage": "A feature is far out, and the target does not match it.",
    "feature": "A feature's value is not believable.",
}


def render_page(
    model: Any,
    digest: Digest,
    *,
    name: str = "",
    max_outlier_rate: float | None = None,
    written: Mapping[str, str] | None = None,
) -> str:
    """The report on the table called `name`, which `model` screened into `digest`.

    `written` holds the paths of the run's other outputs, by the names of their options.
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    columns = column_names(model._schema.raw)
    short, text = distinct([*columns, *digest.total.blamed], _NAME_LENGTH), Isolator(columns)
    sources = [file.source for file in digest.files]
    sources += [finding.source for finding in (*digest.findings, *digest.accepted)]
    paths = file_names(source for source in sources if source != ALL_FILES)
    environment.filters |= {
        "percent": percent,
        "count": "{:,.15g}".format,
        "number": _number,
        "text": text,
        "predicate": predicate,
        "column": lambda name: text(short.get(name, name)),
        "file": lambda source: text(paths.get(source, source)),
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        name=name,
        version=__version__,
        digest=digest,
        total=digest.total,
        verdict=advice.verdict(digest, max_outlier_rate, written or {}),
        rate=None if max_outlier_rate is None else advice.rate_line(digest, max_outlier_rate),
        trouble=advice.trouble(digest),
        findings=advice.shown_findings(digest),
        held=set(advice.held_files(digest)),
        following=[finding for finding in digest.findings if finding.follows],
        examples=advice.example_rows(digest),
        plot=strip,
        baseline=model._baseline,
        reasons=_reasons(digest),
        colours=charts.COLOURS,
        files=digest.worst_files,
        cloud=_picture(lambda ax: charts.draw_cloud(ax, digest.cloud, digest.threshold), 3.9),
        model=_model(model),
    )


def _reasons(digest: Digest) -> list[dict[str, Any]]:
    """The reasons that occur, those of outliers first."""
    order = [*range(TARGET, len(REASONS)), *reversed(range(TARGET))]
    return [
        {"name": REASONS[i], "count": int(digest.reasons[i]), "meaning": _MEANINGS[REASONS[i]]}
        for i in order
        if digest.reasons[i]
    ]


def _model(model: Any) -> dict[str, Any]:
    facts = {"kind": type(model).__name__, "n_rows": model.n_rows_, "summary": None}
    if not hasattr(model, "summary"):
        return facts
    history = model.history_
    drawn = sum(len(steps) for steps, _ in charts.progress(history).values())
    return (
        facts
        | coefficients(model)
        | {
            "converged": model.converged_,
            "n_passes": model.n_passes_,
            "history": _picture(lambda ax: charts.draw_history(ax, history), 2.0)
            if drawn
            else None,
        }
    )


def _picture(draw: Callable[[Axes], None], height: float) -> str:
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", {"font.size": 9}]):
        figure = Figure(figsize=(9.6, height), layout="constrained")
        draw(figure.subplots())
        figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _number(value: float, digits: int = 4) -> str:
    return "–" if np.isnan(value) else number(value, digits)
