"""Simulated tables on disk, and the plain reads that are their floors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from benchmarks import problems

CHUNK_VALUES = 2_000_000  # 16 MB a chunk


@dataclass(frozen=True)
class Stored:
    """A table with the columns x0, x1, ... and y, under the format's default compression."""

    path: Path
    n_chunks: int
    chunk_rows: int
    make: Callable[..., problems.Case]  # gives a chunk from its number, as `part`

    @property
    def n_rows(self) -> int:
        return self.n_chunks * self.chunk_rows

    def read_once(self) -> None:
        """Decode every chunk and drop it, on Dask's current scheduler."""
        read = _read_zarr if self.path.suffix == ".zarr" else _read_parquet
        runs = np.array_split(np.arange(self.n_chunks), min(self.n_chunks, 32))
        dask.compute([dask.delayed(read, pure=False)(self.path, run.tolist()) for run in runs])

    def oracle_error(self) -> float:
        """The error of least squares on the clean rows."""

        def gram(part: int) -> np.ndarray:
            case = self.make(part=part)
            clean = np.column_stack([case.X, np.ones(len(case.y)), case.y])[~case.bad]
            return clean.T @ clean

        with ThreadPoolExecutor(2) as pool:
            total = sum(pool.map(gram, range(self.n_chunks)))
        return float(np.linalg.norm(np.linalg.solve(total[:-1, :-1], total[:-1, -1]) - self.truth))

    @property
    def truth(self) -> np.ndarray:
        return self.make(part=0).truth


def store(
    path: Path, n: int, d: int, task: str = "regression", chunk_rows: int = 0, bad: float = 0.05
) -> Stored:
    """About `n` rows, a share of them `bad`: `leverage` rows for a regression, else `corner`."""
    rows = chunk_rows or min(n // 2, CHUNK_VALUES // d)
    kind = "leverage" if task == "regression" else "corner"
    make = partial(getattr(problems, task), kind, bad, n=rows, d=d)
    table = Stored(path, round(n / rows), rows, make)
    if path.suffix == ".zarr":
        group = zarr.open_group(path, mode="w")
        group.create_array("X", shape=(table.n_rows, d), chunks=(rows, d), dtype="f8")
        group.create_array("y", shape=(table.n_rows,), chunks=(rows,), dtype=make(n=2).y.dtype)
    else:
        path.mkdir(exist_ok=True)
    write = _write_zarr if path.suffix == ".zarr" else _write_parquet
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda part: write(path, part, make(part=part)), range(table.n_chunks)))
    return table


def _write_zarr(path: Path, part: int, case: problems.Case) -> None:
    group = zarr.open_group(path)
    group["X"].blocks[part], group["y"].blocks[part] = case.X, case.y


def _write_parquet(path: Path, part: int, case: problems.Case) -> None:
    columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(case.X.T))}
    pq.write_table(pa.table({**columns, "y": case.y}), path / f"{part:05}.parquet")


def _read_zarr(path: Path, parts: list[int]) -> None:
    group = zarr.open_group(path, mode="r")
    arrays = group["X"], group["y"]
    for part in parts:
        for array in arrays:
            array.blocks[part]


def _read_parquet(path: Path, parts: list[int]) -> None:
    """A column at a time, which is quicker than a whole file."""
    for part in parts:
        file = pq.ParquetFile(path / f"{part:05}.parquet", pre_buffer=False)
        for name in file.schema_arrow.names:
            file.read([name], use_threads=False)
