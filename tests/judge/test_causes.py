"""Each cause finds its cells, names itself, and leaves alone what only looks like it."""

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMOutlierDetector, MOMRegressor
from dask_mom._engine.scanned import scanned
from dask_mom._io.open import open_source
from dask_mom._judge import causes
from dask_mom._judge.cells import Cells
from dask_mom._judge.evidence import Evidence
from dask_mom._judge.learn import cell_schema
from dask_mom._judge.tails import ALPHA

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
N = 3000
HIT = np.arange(N) % 20 == 0


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    height = rng.normal(170, 8, N)
    low = rng.normal(80, 8, N)
    table = pd.DataFrame({"height": height, "low": low, "high": low + rng.normal(45, 7, N)})
    table["weight"] = height**2 / 400 * rng.lognormal(0, 0.1, N)
    table["wage"] = np.exp(height / 50 + rng.normal(0, 0.4, N))
    table["city"] = rng.choice(["lisbon", "madrid", "warsaw"], N)
    return table.assign(country=table.city.map({"lisbon": "PT", "madrid": "ES", "warsaw": "PL"}))


def verdicts(table):
    model = MOMOutlierDetector().fit(table)
    return model.causes_, model.screen(table)


@pytest.mark.parametrize(
    ("column", "spoil", "cause", "value"),
    [
        ("weight", lambda v: 0 * v - 9999, "code", -9999),
        ("height", lambda v: 0 * v + 999, "code", 999),
        ("height", lambda v: 0 * v, "code", 0),
        ("height", lambda v: v / 100, "factor", 0.01),
        ("weight", lambda v: v * 2.205, "factor", 2.205),
        ("wage", lambda v: v * 100, "factor", 100),
        ("wage", lambda v: -v, "sign", -1),
    ],
)
def test_a_fault_is_named_with_its_value(people, column, spoil, cause, value):
    true = people[column].copy()
    people.loc[HIT, column] = spoil(true)
    found, rows = verdicts(people)
    first = found.iloc[0]
    assert (first.column, first.cause, first.value) == (column, cause, pytest.approx(value))
    assert first.n_rows == pytest.approx(HIT.sum(), abs=3)
    assert (rows.cause[HIT] == cause).mean() > 0.97
    assert rows.cause[~HIT].isna().mean() > 0.998
    if cause != "code":
        assert (rows.expected / true)[HIT].median() == pytest.approx(1)


def test_a_family_of_codes_is_found_together(people):
    people["age"] = np.random.default_rng(1).integers(18, 70, N).astype(float)
    people.loc[HIT, "age"] = np.resize([99, 99, 99, 98, 97], HIT.sum())
    assert set(verdicts(people)[0].query("cause == 'code'").value) == {97, 98, 99}


def test_swapped_cells_are_named_with_each_other(people):
    people.loc[HIT, ["low", "high"]] = people.loc[HIT, ["high", "low"]].to_numpy()
    found, rows = verdicts(people)
    assert found.message[0] == "In 150 rows, 'high' and 'low' have changed places."
    assert (rows.cause == "swap").tolist() == HIT.tolist()


def test_a_mistyped_label_and_an_impossible_pair(people):
    people.loc[0, "city"] = "lisbno"
    people.loc[1, ["city", "country"]] = "madrid", "PL"
    rows = verdicts(people)[1]
    assert np.flatnonzero(rows.cause == "label").tolist() == [0, 1]
    assert rows.column[0] == "city"


def test_a_factor_that_is_not_round_is_only_far(people):
    people.loc[HIT, "height"] *= 5.7
    found, rows = verdicts(people)
    assert set(found.cause) == {"far"}
    assert rows.is_outlier[HIT].all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.pareto(1.2, N),
        lambda rng: np.where(HIT, 25.0, rng.lognormal(4, 1, N)),
        lambda rng: rng.choice([0.0, 80.0, 100.0], N, p=[0.04, 0.06, 0.9]),
        lambda rng: np.maximum(rng.normal(1, 1, N), 0),
        lambda rng: np.minimum(rng.normal(90, 6, N).round(), 99),
    ],
    ids=["long tail", "flat fee", "status", "true zero", "cap"],
)
def test_what_is_odd_but_right_has_no_cause(people, draw):
    rows = verdicts(people.assign(odd=draw(np.random.default_rng(2))))[1]
    assert not (rows.column == "odd").any()


def test_a_zero_that_may_be_true_costs_no_row_and_is_fitted_either_way():
    rng = np.random.default_rng(0)
    size = rng.gamma(2, 1, N)
    table = pd.DataFrame({"size": size, "other": size + rng.normal(size=N)})
    table["y"] = 3 * size + rng.normal(size=N)
    table.loc[::3, "size"] = 0.0
    model = MOMRegressor().fit(table, "y", features=["size"])
    assert "may be true" in model.causes_.message[0]
    assert model.coef_[0] == pytest.approx(3, abs=0.05)
    assert model.n_set_aside_ <= 5


def clean_table(seed, n=400):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=n)
    numbers = [
        shared + rng.normal(size=n),
        50 + 5 * shared + rng.normal(size=n),
        np.exp(shared + rng.normal(size=n)),
        rng.pareto(1.5, n),
        rng.standard_t(3, n),
        rng.poisson(np.exp(1 + shared / 2)),
        rng.gamma(0.7, 1, n) * (rng.random(n) < 0.3),
        rng.uniform(10, 20, n).round(1),
    ]
    table = pd.DataFrame(np.transpose(numbers)).add_prefix("x")
    words = ["north", "south", "east", "west", "centre", "abroad"]
    return table.assign(**{name: rng.choice(words, n, p=0.5 ** np.r_[1:6, 5]) for name in "ab"})


@pytest.fixture(scope="module")
def clean_samples():
    samples = []
    for seed in range(60):
        with scanned(open_source(clean_table(seed)), keep=False) as table:
            schema = cell_schema(table.schema)
            samples.append(Cells.of(table.sample.rows, schema, table.sample.raw.coded))
    return samples


@pytest.mark.parametrize("kind", causes.CAUSES[:-1], ids=lambda kind: kind.__name__)
def test_false_alarms_on_clean_columns_keep_to_the_stated_rate(kind, clean_samples):
    """Of 480 columns, the rate allows half of one; three or more have a chance of 1%."""
    columns, alarms = range(10, 12) if kind.coded else range(8), 0
    for cells in clean_samples:
        evidence = Evidence(cells, np.arange(8), len(cells), novelty={10: 0.01, 11: 0.01})
        with np.errstate(all="ignore"):
            for column in columns:
                proposals = kind.propose(evidence, column)
                alarms += any(own.rows.any() and evidence.passes(own) for own in proposals)
    assert alarms <= 4 * ALPHA * 480 + 0.1


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(50, 5, N), "b": rng.normal(10, 2, N)})
    return table.assign(y=2 * table.a - table.b + rng.normal(size=N))


@pytest.mark.parametrize(
    "codes",
    [[-9999, -999], [-9999, -1], [999, 9999], [-9, -8, -7], [5123.4, *[999] * 149]],
    ids=len,
)
def test_no_code_hides_behind_another_value(line, codes):
    line.loc[HIT, "a"] = np.resize(codes, HIT.sum())
    predicted = MOMRegressor().fit(line, "y").predict(line[1:])
    assert predicted.between(30, 150).all()


def test_a_code_in_the_offset_reaches_no_prediction(line):
    line["base"] = line.pop("b").mul(-1).mask(HIT, -9999)
    assert MOMRegressor().fit(line, "y", offset="base").predict(line).between(30, 150).all()


@pytest.mark.parametrize(
    "states", [[9, 19, 29, 99], [12, 24, 36, 360], [10001, 10003, 10012, 94110]]
)
def test_one_of_a_few_states_is_no_code_if_its_rows_bear_it_out(line, states):
    line["state"] = np.random.default_rng(1).choice(states, N, p=[0.3, 0.3, 0.3, 0.1])
    line["y"] += line.state / np.ptp(states) * 5
    assert MOMRegressor().fit(line, "y").n_set_aside_ <= 2


def test_a_price_that_its_plan_decides_is_no_code(line):
    line["plan"] = np.random.default_rng(1).choice([*"abcd"], N)
    line["y"] = line.plan.map({"a": 9, "b": 19, "c": 29, "d": 99})
    assert MOMRegressor().fit(line, "y").n_set_aside_ == 0


def test_a_gross_target_among_six_rows_is_set_aside(line):
    line.loc[0, "y"] = 1e6
    assert MOMRegressor().fit(line[:6], "y").n_set_aside_ == 1


def test_two_far_values_that_cancel_do_not_bear_each_other_out(line):
    model = MOMRegressor().fit(line, "y")
    assert model.screen(line[:1].eval("a = a + 100").eval("b = b + 200")).is_outlier.all()
