import json

import pytest
from click.testing import CliRunner

from dask_mom._cli import main
from tests.cli.tables import sales
from tests.s3 import s3, s3_server  # noqa: F401


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the table `sales` in four files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sales").mkdir()
    for i in range(4):
        sales()[1000 * i : 1000 * (i + 1)].to_parquet(f"sales/{i}.parquet", index=False)
    return tmp_path


@pytest.fixture
def run(folder):
    """Runs a command line in this process. With --json, `.facts` is what it printed."""

    def run(line, *more, code=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == code, result.output
        result.facts = json.loads(result.stdout) if "--json" in line else None
        return result

    return run
