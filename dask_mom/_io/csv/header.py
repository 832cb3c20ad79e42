"""A CSV file's header, and the mistakes that show in its first lines."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.csv.cells import CsvOptions, option
from dask_mom._io.paths.location import Location
from dask_mom._io.paths.names import endings, separator_of
from dask_mom._io.plan import refuse_repeats, refuse_width

DAMAGE = (pa.ArrowException, OSError, csv.Error)
UNNAMED = "Unnamed: "
_FIRST_READ = 2**16
_LINES = 30
_SNIFFED = 2**11  # characters; the time that sniffing takes grows with their square
_LONGEST_HEAD = 2**26
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Header:
    location: Location
    names: list[str]
    sep: str
    n_lines: int  # up to the first row of data
    has_rows: bool
    written: list[str]  # the header's cells, with their spaces and blanks
    newline: str
    bom: bool


def open_text(location: Location) -> Any:
    return pa.input_stream(location.open(), compression=endings(location.name)[1])


def wrong_encoding(location: Location, options: CsvOptions, guess: str = "cp1252") -> DataError:
    return DataError(
        f"{location.name} is not {options.encoding} text. Set its encoding, for instance "
        f"{option('encoding', guess)}."
    )


def read_header(location: Location, options: CsvOptions) -> Header:
    with location.reading(*DAMAGE):
        lines, bom = _first_lines(location, options)
    lines = lines[options.skip_rows :]
    sep = options.sep or _separator(lines, location)
    rows = _rows(lines, sep)
    if not rows:
        raise DataError(f"{location.name} is empty: it has no header.")
    _check_separator(lines, rows, sep, location)
    _check_header(rows, options, location)
    n_lines, cells = rows[0]
    names = [cell.strip() or f"{UNNAMED}{j}" for j, cell in enumerate(cells)]
    refuse_width(len(names))
    refuse_repeats(names, f"the header of {location.name}")
    newline = "\r\n" if lines[n_lines - 1].endswith("\r\n") else "\n"
    has_rows = len(lines) > n_lines
    return Header(location, names, sep, options.skip_rows + n_lines, has_rows, cells, newline, bom)


def first_cells(header: Header, options: CsvOptions) -> dict[str, pa.Array]:
    """Each column's text in the first few rows, for far fewer bytes than Arrow would read."""
    with header.location.reading(*DAMAGE):
        lines = _first_lines(header.location, options)[0][header.n_lines :]
    rows = [row for _, row in _rows(lines, header.sep) if len(row) == len(header.names)]
    return {
        name: pa.array([row[j] for row in rows], pa.string()) for j, name in enumerate(header.names)
    }


def _separator(lines: list[str], location: Location) -> str:
    """The header alone is asked, as the rows below may hold decimal commas and free text."""
    header = next((line for line in lines if line.strip()), "")
    usual = separator_of(location.name)
    if usual == "," or usual not in header:
        with contextlib.suppress(csv.Error):  # a single column has none
            return csv.Sniffer().sniff(header[:_SNIFFED], _SEPARATORS).delimiter
    return usual


def _rows(lines: list[str], sep: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, each with the number of its last line."""
    reader, rows = csv.reader(lines, delimiter=sep), []
    with contextlib.suppress(csv.Error):  # a cell too long for this parser ends the preview
        for row in islice(reader, _LINES):
            if "".join(row).strip():
                rows.append((reader.line_num, row))
    return rows


def _first_lines(location: Location, options: CsvOptions) -> tuple[list[str], bool]:
    """The lines, and whether a byte order mark stood before them."""
    decoder = codecs.getincrementaldecoder(options.encoding)()
    text, size, ended = "", _FIRST_READ, False
    with open_text(location) as stream:
        wanted = options.skip_rows + _LINES
        while not ended and max(map(text.count, "\r\n")) < wanted and size < _LONGEST_HEAD:
            data = stream.read(size)
            ended, size = not data, 2 * size
            try:
                text += decoder.decode(data)
            except UnicodeError:
                wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                raise wrong_encoding(location, options, "utf-16" if wide else "cp1252") from None
    if "\0" in text[:_FIRST_READ].partition("\n")[0]:  # further down, it may pad a cell
        raise wrong_encoding(location, options, "utf-16-le")
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
    return lines if ended else lines[:-1] or lines, text.startswith("\ufeff")


def _check_separator(
    lines: list[str], rows: list[tuple[int, list[str]]], sep: str, location: Location
) -> None:
    """Another separator is meant if it cuts the lines evenly, and this one does not."""

    def evenness(widths: list[int]) -> int:
        width, count = Counter(widths).most_common(1)[0]
        return count if width > 1 else 0

    own = evenness([len(row) for _, row in rows])
    for other in _SEPARATORS.replace(sep, ""):
        if evenness([len(row) for _, row in _rows(lines, other)] or [0]) > max(own, len(rows) / 2):
            raise DataError(
                f"{location.name} seems to separate its columns with {other!r}, not {sep!r}. "
                f"Set {option('sep', other)}."
            )


def _check_header(
    rows: list[tuple[int, list[str]]], options: CsvOptions, location: Location
) -> None:
    """A title has fewer cells than the rows below it, or, from a spreadsheet, blank ones."""
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    for i, (_, row) in enumerate(rows):
        if len(row) >= width and (2 * filled[i] > max(filled) or filled[i] + 1 == len(row) == 2):
            break
    if i > 0 and not any(_NUMBER.fullmatch(cell.strip()) for cell in row):
        skip = options.skip_rows + rows[i][0] - 1
        raise DataError(
            f"{location.name} seems to have its header on line {skip + 1}, below a title. "
            f"Set {option('skip_rows', skip)}."
        )
    header = [cell.strip() for cell in rows[0][1] if cell.strip()]
    numbered = header == [str(j) for j in range(len(header))]  # as pandas names columns
    if all(map(_NUMBER.fullmatch, header)) and not numbered:
        raise DataError(
            f"{location.name} has numbers on line {options.skip_rows + rows[0][0]}, where the "
            f"columns' names should be. Add a header, or check {option('skip_rows')}."
        )
