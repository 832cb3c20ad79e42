"""The page of each kind of incident: what it says, and what a browser shows of that."""

import html
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMOutlierDetector, MOMRegressor, read_table
from dask_mom._findings.wording import distinct
from dask_mom._report.names import file_names
from dask_mom._report.page import render_page
from dask_mom._report.run import screen_table
from tests.findings.days import write_days

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
WRITTEN = {"clean": "clean/", "quarantine": "held/"}
LONG = "the_amount_that_the_customer_was_charged_at_the_end_of_the_billing_period_in_"
JOINED, HEIGHT, WEIGHT = "می\u200cخواهم", "גובה", "משקל 2"
NAMES = ["unit\u00a0price", JOINED, HEIGHT, WEIGHT, f"{LONG}euros", f"{LONG}pounds"]


def flights(number, n=120):
    """They come in the order of the day, as do the distances and the temperature."""
    rng = np.random.default_rng(number)
    distance = np.sort(rng.uniform(200, 2500, n))
    return pd.DataFrame(
        {
            "distance": distance,
            "air_time": np.rint(distance / 8 * rng.lognormal(0, 0.04, n)),
            "temp": np.sort(rng.normal(65, 4, n)),
            "delay": rng.normal(5, 8, n),
            "balance": rng.normal(900, 50, n),
            "carrier": rng.choice(["AA", "DL", "UA"], n, p=[0.2, 0.3, 0.5]),
        }
    )


def dated(folder, days):
    for date, rows in zip(pd.date_range("2024-03-01", periods=len(days)), days, strict=True):
        place = folder / "warehouse/operations/flights_by_scheduled_departure" / f"dt={date:%F}"
        (place := place / "source=reservation_system_export").mkdir(parents=True)
        rows.to_parquet(place / "part-00000-6f1c2a9e-55d0-4b1e-9c7a-c000.snappy.parquet")
    return read_table(folder)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The report on an incident, by its name."""
    folder = tmp_path_factory.mktemp
    gate = MOMOutlierDetector(missing="keep").fit(write_days(folder("h"), map(flights, range(14))))
    today, dead = flights(20), {"delay": np.nan}

    def coded(rows, column, every):
        return rows.assign(**{column: rows[column].mask(rows.index % every == 1, -9999)})

    def among(n, spoiled):
        days = [flights(100 + i) for i in range(n)]
        return dated(folder("new"), [spoiled.get(i, lambda d: d)(d) for i, d in enumerate(days)])

    def kill(rows):
        return rows.assign(**dead)

    def named():
        rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 6)), columns=NAMES)
        model = MOMOutlierDetector().fit(rows)
        for j, n_rows in enumerate([3, 20, 40, 30, 3, 3]):
            rows.iloc[100 * j : 100 * j + n_rows, j] = -9999
        return model, rows

    def regression():
        rows = flights(0, 600).rename(columns={"balance": f"{LONG}euros"})
        return MOMRegressor().fit(rows.assign(delay=rows["delay"] * 1e-7), "air_time"), rows[:50]

    def learnt():
        rows = flights(0, 3000).sample(frac=1, random_state=0, ignore_index=True)
        rows.loc[0::20, "balance"] /= 100
        rows.loc[1::20, "temp"] = -99
        rows.loc[2::40, "distance"] *= -1
        return MOMOutlierDetector().fit(rows), rows

    cases = {
        "learnt": learnt,
        "celsius": lambda: (gate, today.eval("temp = (temp - 32) / 1.8")),
        "three": lambda: (
            gate,
            coded(today.eval("air_time = air_time * 60"), "balance", 24).assign(**dead),
        ),
        "dates": lambda: (gate, among(40, dict.fromkeys([2, 17, 30], kill))),
        "mixed": lambda: (
            gate,
            among(8, {1: kill, 5: kill} | dict.fromkeys([2, 6], lambda d: coded(d, "balance", 8))),
        ),
        "fifteen": lambda: (gate, among(17, dict.fromkeys(range(15), kill))),
        "quarter": lambda: (gate, today[:30]),
        "names": named,
        "negative": lambda: (
            gate,
            today.assign(balance=today["balance"] - today["balance"].median() - 13_864),
        ),
        "accepted": lambda: (gate, kill(today)),
        "coefficients": regression,
    }

    @cache
    def of(name):
        model, rows = cases[name]()
        digest = screen_table(model, rows, ignore=["delay:nulls"] * (name == "accepted"))
        return render_page(model, digest, name="today", written=WRITTEN)

    return of


def text(markup, tag="main"):
    inner = re.search(f"<{tag}.*</{tag}>", markup, re.DOTALL)[0]
    return re.sub("[ \n]+", " ", html.unescape(re.sub("<.*?>", "", inner)))


def marked(markup, mark):
    """The days of March whose files bear this mark at the top of the page."""
    parts = re.split(r"\b(hold|look)\b", text(markup, "header"))
    own = (part for word, part in zip(parts[1::2], parts[2::2], strict=True) if word == mark)
    return [int(day) for day in re.findall(r"dt=2024-03-(\d\d)", "".join(own))]


def test_a_day_in_celsius_is_held_and_nothing_is_to_be_loaded(page):
    top = text(page("celsius"), "header")
    assert "Hold this delivery" in top
    assert "temp has a median of" in top
    assert "Review the 120 rows in held/" in top
    assert not re.search("Load|usual size|repeats|swapped", top)


def test_three_faults_of_one_day_are_named_and_no_other(page):
    problems = re.findall("<li>(.*?)</li>", page("three").split("What to do")[0])
    assert problems == [
        "delay is null in every row; usually in 0%.",
        "air_time is 60 × its usual size.",
        "-9999 repeats in balance (5 rows).",
    ]
    assert "swapped" not in page("three")


def test_the_page_gives_the_judge_s_causes_and_no_other(page):
    top, causes = text(page("learnt"), "header"), text(page("learnt")).split("Causes")[1]
    assert "balance is 1/100 × its usual size in 150 rows" in top
    assert "-99 repeats in temp (150 rows)" in top
    assert "distance has the wrong sign in 75 rows" in top
    assert len(re.findall("<li>", page("learnt").split("What to do")[0])) == 3
    assert "code temp holds a code for a missing value in 150 rows." in causes
    assert "temp is -99, which is a code" in causes


def test_long_paths_keep_their_dates(page):
    assert "Hold 3 of 40 files" in page("dates")
    assert marked(page("dates"), "hold") == [3, 18, 31]


def test_held_files_are_marked_and_all_are_named(page):
    assert marked(page("mixed"), "hold") == [2, 6]
    assert sorted(marked(page("mixed"), "look")) == [3, 7]
    assert marked(page("fifteen"), "hold") == list(range(1, 16))
    assert re.search(r"Load clean/, which has the 2[34]\d rows that passed", page("fifteen"))


def test_a_short_file_is_said_to_be_so_with_no_hint_of_units(page):
    assert re.search("<li>(.*?)</li>", page("quarter"))[1].startswith("The file has 30 rows")
    assert "units" not in text(page("quarter"))
    assert "may only follow from the rows that are missing" in page("quarter")


def test_names_are_readable_and_distinct(page):
    said = text(page("names"))
    assert "\\" not in said
    assert all(name in said for name in NAMES)
    assert f"<bdi>{WEIGHT}</bdi>" in page("names")


@pytest.mark.parametrize(
    "texts",
    [
        [f"{LONG}{middle}_{LONG}" for middle in "ab"],
        ["New York", "New\u00a0York", "New Yo\u200drk", "New York "],
        ["x" * 200 + middle + "x" * 200 for middle in "ab"],
    ],
)
def test_texts_that_differ_never_look_alike(texts):
    looks = {" ".join(each.replace("\u200d", "").split()) for each in distinct(texts, 40).values()}
    assert len(looks) == len(texts)


def test_paths_with_the_same_parts_in_another_order_stay_distinct():
    assert len({*file_names(["in/1/2/a.csv", "in/2/1/a.csv"]).values()}) == 2


def test_an_accepted_finding_has_its_line(page):
    assert "accepted with --ignore delay is null in every row" in text(page("accepted"), "header")
    assert "No file is unlike" not in page("accepted")


def test_coefficients_name_the_target_and_the_reference_levels(page):
    said = text(page("coefficients"))
    assert "The model predicts air_time. Levels are compared with 'UA' in carrier." in said


#: The selected elements that are hidden, or lie outside the box of the window or of their plot.
OUTSIDE = """(elements, firstScreen) => elements.filter(element => {
    const own = element.getBoundingClientRect(), plot = element.closest("svg");
    const box = plot ? plot.getBoundingClientRect() : {left: 0, right: innerWidth};
    return !element.checkVisibility() || own.left < box.left || own.right > box.right
        || (!plot && element.scrollWidth > element.clientWidth + 1)
        || (firstScreen && own.bottom > innerHeight);
}).map(element => element.textContent)"""


def outside(tab, selector, first_screen=False):
    assert tab.locator(selector).count()
    return tab.locator(selector).evaluate_all(OUTSIDE, first_screen)


@pytest.mark.parametrize("name", ["celsius", "three", "dates", "mixed", "quarter", "accepted"])
def test_the_first_screen_shows_what_is_wrong(page, tab, name):
    tab.set_content(page(name))
    assert not outside(tab, "h1, header .lines li", first_screen=True)
    assert not outside(tab, "html, main > section")


def test_every_held_file_is_in_view(page, tab):
    tab.set_content(page("fifteen"))
    assert tab.locator("header .bad b").count() == 15
    assert not outside(tab, "html, header b")


def test_counts_follow_their_right_to_left_names(page, tab):
    tab.set_content(page("names"))
    line = tab.locator("p", has_text="Most often to blame")
    line.evaluate("line => line.style.cssText = 'white-space: nowrap; width: 2000px'")
    places = line.evaluate("""line => [...line.childNodes]
    .filter(node => node.textContent.trim()).map(node => {
        const range = document.createRange();
        range.selectNode(node);
        return range.getBoundingClientRect().left;
    })""")
    assert len(places) == 7
    assert places == sorted(places)


def test_a_plot_keeps_the_sign(page, tab):
    tab.set_content(page("negative"))
    assert re.fullmatch(r"−13,86\d", tab.locator("svg text.now").first.text_content())
    assert not outside(tab, "svg text")


@pytest.mark.parametrize("media", ["screen", "print"])
def test_every_coefficient_is_in_view(page, tab, media):
    tab.set_content(page("coefficients"))
    tab.emulate_media(media=media)
    try:
        assert tab.locator(".terms td").count() == 7 * 5
        assert not outside(tab, "html, .terms th, .terms td")
        assert tab.locator("details img").first.is_visible() == (media == "print")
    finally:
        tab.emulate_media(media="screen")
