"""What the commands write, print and exit with."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMClassifier, MOMRegressor, load, read_table
from dask_mom._cli.options import SETTINGS
from tests.cli.tables import sales

FIT = "fit sales --target price --exclude order_id -o model.json"


def test_fit_then_predict(run):
    facts = run(f"{FIT} --json").facts
    assert facts["coef"] == pytest.approx([3, 2], abs=0.1)
    assert (facts["n_rows"], facts["n_dropped"]) == (3999, 1)
    run("predict sales --model model.json --id order_id -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found.order_id.tolist() == sales().order_id.tolist()
    np.testing.assert_allclose(found.prediction, load("model.json").predict(sales()))


def test_a_classifier_writes_labels_and_probabilities(run):
    line = "fit sales --target region --features size,price -o model.json"
    assert "--task classification" in run(line, code=1).stderr
    run(f"{line} --task classification --class-weight south=2")
    run("predict sales --model model.json -o out.csv")
    found = pd.read_csv("out.csv")
    assert found.prediction.isna().tolist() == sales().price.isna().tolist()
    np.testing.assert_allclose(
        found.drop(7)[["probability_north", "probability_south"]].sum(axis=1), 1
    )


def test_fit_reaches_every_setting(run):
    assert {*SETTINGS, "missing"} == {*MOMRegressor().get_params(), *MOMClassifier().get_params()}
    run(f"{FIT} --solver admm --alpha 0.01 --n-blocks 400 --no-refine --max-iter 3 --seed 4")
    wanted = {"solver": "admm", "alpha": 0.01, "n_blocks": 400, "refine": False, "random_state": 4}
    assert wanted.items() <= load("model.json").get_params().items()


@pytest.mark.parametrize("output", ["scores.parquet", "scores.zarr", "scores.csv"])
@pytest.mark.parametrize("judge", ["--model model.json", "--target price", "--exclude price"])
def test_screen_writes_a_score_for_every_row(run, judge, output):
    run(FIT)
    result = run(f"screen sales {judge} --id order_id -o {output}")
    found = read_table(output).to_dask().compute()
    assert found.order_id.tolist() == sales().order_id.tolist()
    assert found.is_outlier[::50].all()
    assert found.is_outlier.sum() <= 82
    assert set(found.column[::50]) == {"size"}
    assert found.source.iloc[-1].endswith("3.parquet")
    assert "-9999 repeats in size (80 rows)" in result.stdout


def test_too_many_outliers_have_their_own_exit_code(run):
    line = "screen sales --target price --id order_id --only-outliers -o bad.parquet --json"
    facts = run(f"{line} --report page.html --max-outlier-rate 0.01", code=3).facts
    assert facts["status"] == "too_many_outliers"
    assert facts["n_outliers"] == len(pd.read_parquet("bad.parquet")) == 80
    assert "A50" in Path("page.html").read_text() or "A0" in Path("page.html").read_text()
    run(f"{line} --max-outlier-rate 0.03")


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("fit nowhere.parquet --target price", 1, "nowhere.parquet"),
        ("fit sales --target prize", 1, "Did you mean 'price'"),
        ("fit sales --target price", 1, "'order_id' looks like an ID"),
        ("fit sales --target price --features size --missing raise", 1, "1 in the target"),
        ("fit cut.parquet --target price", 1, "cut.parquet"),
        ("fit sales --target price --solver gd --alpha 1", 2, "--solver gd cannot"),
        ("fit sales --target price --alpha -1", 2, "--alpha"),
        ("predict sales --model cut.json", 1, "cut.json is damaged"),
        ("screen sales --model cut.json --target price", 2, "--target"),
    ],
)
def test_bad_input_gets_one_line_and_keeps_the_output(run, line, code, cause):
    Path("cut.parquet").write_bytes(Path("sales/0.parquet").read_bytes()[:-9])
    Path("cut.json").write_text('{"format": "dask_mom model", "ver')
    output = Path("model.json" if line.startswith("fit") else "out.csv")
    output.write_text("earlier")
    result = run(f"{line} -o {output}", code=code)
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout
    assert output.read_text() == "earlier"


def test_names_in_the_data_do_not_steer_the_terminal(run):
    sales().rename(columns={"size": "\x1b[2Jsize"}).to_parquet("odd.parquet")
    result = run("screen odd.parquet --target price --id order_id -o out.csv")
    assert "\\x1b[2Jsize" in result.stdout
    assert "\x1b" not in result.output


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda n: n.name)
def test_a_command_that_is_stopped_leaves_the_earlier_output(run, number):
    line = "screen sales --target price --id order_id -o out.parquet"
    run(f"{line} --only-outliers")
    earlier, files = Path("out.parquet").read_bytes(), set(os.listdir())
    script = f"""
import os, time, pyarrow.parquet as pq
from dask_mom._cli import main
write = pq.ParquetWriter.write_table
def write_and_stop(*arguments):
    write(*arguments), os.kill(os.getpid(), {number:d}), time.sleep(60)
pq.ParquetWriter.write_table = write_and_stop
main({line.split()})
"""
    stopped = subprocess.run([sys.executable, "-c", script], timeout=120)
    assert stopped.returncode == (-9 if number == signal.SIGKILL else 130)
    assert Path("out.parquet").read_bytes() == earlier
    assert (set(os.listdir()) == files) == (number == signal.SIGINT)
    run(line)
    assert len(pd.read_parquet("out.parquet")) == 4000
    assert set(os.listdir()) == files


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "dask_mom", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--target" in result.stdout
    assert "click" in imported
    assert not imported & {"numpy", "dask", "pandas", "pyarrow", "numba", "sklearn"}


def test_a_terminal_shows_progress(folder):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "dask_mom", *FIT.split()]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment
    ) as job:
        os.close(theirs)
        shown = b""
        try:
            while data := os.read(ours, 4096):
                shown += data
        except OSError:  # how Linux ends a terminal
            pass
        os.close(ours)
    assert job.returncode == 0
    assert b"\x1b[" in shown


def test_object_storage_keeps_its_credentials(run, s3, monkeypatch):
    s3.fs.put("sales", f"{s3.url}/sales", recursive=True)
    secret = s3.options["secret"]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "unused")
    options = f"--storage-options secret={secret} --storage-options key={s3.options['key']} --debug"
    outputs = f"-o {s3.url}/s.zarr --report {s3.url}/r.html --save-model {s3.url}/m.json"
    done = run(f"screen {s3.url}/sales --target price --id order_id {outputs} {options}")
    again = run(f"fit {s3.url}/s.zarr --target score --features leverage -o m.json {options}")
    failed = run(f"fit {s3.url}/none.parquet --target price -o m.json {options}", code=1)
    assert load(f"{s3.url}/m.json").coef_ == pytest.approx([3, 2], abs=0.1)
    assert secret not in done.output + again.output + failed.output
    assert not any(
        secret.encode() in data
        for data in s3.fs.cat(s3.url, recursive=True, on_error="omit").values()
    )
