"""The one-read run, its digest, the page and the plots."""

import json
import shlex
from html.parser import HTMLParser

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from dask_mom import MOMClassifier, MOMOutlierDetector, MOMRegressor, plot
from dask_mom._report.page import render_page
from dask_mom._report.run import screen_table
from tests.findings.days import day, write_days
from tests.helpers import CountingArray, linear_data

MARKUP = "<script>alert(1)</script>$\\x{$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def spoiled():
    X, y, _ = linear_data(3000, d=2)
    frame = pd.DataFrame({MARKUP: X[:, 0], "b": X[:, 1], "y": y, "key": MARKUP})
    frame.loc[1000:1099, MARKUP] = -9999.0
    return frame, MOMRegressor().fit(frame, "y", features=[MARKUP, "b"])


def test_one_read_gives_the_scores_and_the_digest(tmp_path):
    X, y, _ = linear_data(bad=0.05)
    model, counted = MOMRegressor().fit(X, y), CountingArray(X, 400)
    output = tmp_path / "scores.parquet"
    digest = screen_table(model, counted.array, y, output=output, only_outliers=True)
    assert counted.passes == 1
    written, expected = pd.read_parquet(output), model.screen(X, y).query("is_outlier")
    np.testing.assert_allclose(written["score"], expected["score"])
    facts = json.loads(json.dumps(digest.as_dict(), allow_nan=False))
    assert (facts["n_rows"], facts["n_outliers"], facts["n_files"]) == (2000, len(expected), 5)
    assert facts["worst_rows"][0]["score"] == pytest.approx(expected["score"].max())
    assert digest.cloud.counts.sum() == 2000
    assert [digest.exceeds(rate) for rate in (0.01, 0.1, None)] == [True, False, False]


@pytest.mark.timeout(120)
def test_a_cluster_gives_the_same_digest(spoiled, request, tmp_path):
    frame, model = spoiled
    lazy = dd.from_pandas(frame, npartitions=6)
    expected = screen_table(model, lazy).as_dict()
    request.getfixturevalue("client")
    assert screen_table(model, lazy, output=tmp_path / "scores.parquet").as_dict() == expected


def test_the_page_leads_with_the_verdict_and_keeps_text_as_text(spoiled):
    frame, model = spoiled
    digest = screen_table(model, dd.from_pandas(frame, npartitions=6), id_column="key")
    page = Page(render_page(model, digest, name=MARKUP, max_outlier_rate=0.01))
    parts = ["Hold this delivery", "100 of 3,000 rows", "Failed", f"-9999 repeats in {MARKUP}"]
    parts += ["What to do", "Findings", "Example rows", f"{MARKUP} is -9999", "Flags by file"]
    parts += ["Coefficients", "Residual against leverage", "Convergence"]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert "script" not in page.tags
    assert page.links
    assert all(link.startswith("data:image/png") for link in page.links)


def test_each_finding_has_a_plot_and_a_command_that_is_safe_to_paste(tmp_path):
    name = f"{MARKUP}'; rm x"
    history = write_days(tmp_path, [day(n).rename(columns={"km": name}) for n in range(12)])
    detector = MOMOutlierDetector().fit(history, features=[name, "minutes"])
    today = day(12).assign(minutes=7.0).rename(columns={"km": name})
    today[name] *= 1000
    html = render_page(detector, digest := screen_table(detector, today))
    page = Page(html)
    assert html.count("<svg") == len(digest.findings) - 1 == 3
    assert all(finding.message in page.text for finding in digest.findings)
    assert shlex.quote(f"--ignore={name}:centre") in page.text
    assert "script" not in page.tags
    assert "Nothing looks wrong" in render_page(
        detector, screen_table(detector, day(13).rename(columns={"km": name}))
    )


def test_the_page_does_not_grow_with_rows_or_files():
    X, y, _ = linear_data(200_000, bad=0.02)
    y[123_000:124_000] += 50
    model = MOMRegressor().fit(X[:5000], y[:5000])
    small = screen_table(model, da.from_array(X[:12_000], (1000, -1)), y[:12_000])
    large = screen_table(model, da.from_array(X, (1000, -1)), y)
    assert (large.n_files, len(large.worst_files)) == (200, len(small.worst_files))
    assert large.worst_files[0].share == 1
    assert len(render_page(model, large)) < 1.3 * len(render_page(model, small))


def test_pages_of_a_classifier_and_a_detector(spoiled):
    frame = spoiled[0].drop(columns="key")
    labelled = frame.assign(y=frame["y"] + np.random.default_rng(0).logistic(size=3000) > 5)
    models = {
        "Coefficients": MOMClassifier().fit(labelled, "y"),
        "": MOMOutlierDetector().fit(frame),
    }
    for section, model in models.items():
        text = Page(render_page(model, screen_table(model, labelled if section else frame))).text
        assert "-9999 repeats" in text
        assert ("Coefficients" in text) == bool(section)


def test_plots_draw_on_the_axes_that_they_are_given(spoiled):
    frame, model = spoiled
    lazy = dd.from_pandas(frame, npartitions=3)
    figure = Figure(dpi=30)
    axes = figure.subplots(5)
    drawn = [
        plot.flags_by_file(model.screen_summary(lazy), axes[0]),
        plot.residual_leverage(model.screen(lazy), axes[1], threshold=4.5),
        plot.worst_rows(model.screen(lazy), axes[2], limit=3),
        plot.coefficients(model.summary(frame), axes[3]),
        plot.convergence(MOMRegressor(solver="gd", n_blocks=3).fit(frame[["b"]], frame.y), axes[4]),
    ]
    figure.draw_without_rendering()  # raises if a name is taken for mathematics
    assert drawn == list(axes)
    assert [bar.get_width() for bar in axes[0].patches] == [10, 0, 0]
    assert "bad_leverage (100)" in [text.get_text() for text in axes[1].get_legend().texts]
    assert len(axes[2].patches) == 3
    assert axes[3].get_yticklabels()[0].get_text() == MARKUP
    assert len(axes[4].lines[0].get_xdata()) > 1
