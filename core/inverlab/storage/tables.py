"""Tables of numbers in text, as loggers and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inverlab.arrays import Floats, Ints
from inverlab.errors import InputError
from inverlab.storage.files import read_text

MAX_BYTES = 2**28
MAX_HEADER_LINES = 1000

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# A comma comes last: beside any other separator it is the decimal mark.
_SEPARATORS = (";", "\t", "|", " ", ",")


@dataclass(frozen=True)
class Table:
    values: Floats
    lines: Ints
    """The line of the file that each row came from, counted from 1."""


def read_table(path: Path, columns: int) -> Table:
    """The rows of a file, from the first line that holds `columns` numbers.

    Blank rows and `#` comments are passed over. Any other later line must be a full row.
    """
    text = read_text(path, MAX_BYTES)
    separator, rows, lines, cells = None, [], [], [""]
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip(' \t,;|"\x1a') or line.lstrip(' "').startswith("#"):
            continue
        if separator is None:
            if number > MAX_HEADER_LINES:
                break
            separator = next((s for s in _SEPARATORS if _is_row(_split(line, s), columns)), None)
            if separator is None:
                continue
        before, cells = cells, _split(line, separator)
        if not _is_row(cells, columns):
            raise InputError(f"{path}, line {number}: {_fault(cells, columns)}")
        rows.append([float(cell.replace(",", ".")) for cell in cells])
        lines.append(number)
    if not rows:
        raise InputError(f"{path} has no row of {columns} numbers. It must be UTF-8 or ASCII text.")
    if not text[-1].isspace() and _cut_short(cells[-1], before[-1], text):
        raise InputError(f"{path}, line {lines[-1]}: the file is truncated within {cells[-1]!r}.")
    values = np.array(rows)
    if (overflown := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
        raise InputError(f"{path}, line {lines[overflown[0]]}: a number is too large.")
    return Table(values, np.array(lines))


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.replace('"', "").split()
    cells = line.split(separator)
    if '"' in line and len(line) <= csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    # Spreadsheets pad every row to the widest one.
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_row(cells: list[str], columns: int) -> bool:
    return len(cells) == columns and all(map(_NUMBER.fullmatch, cells))


def _fault(cells: list[str], columns: int) -> str:
    if len(cells) < columns:
        return f"{len(cells)} values where {columns} belong. The row or the file is truncated."
    if len(cells) > columns:
        return f"{len(cells)} values where {columns} belong."
    column = next(i for i, cell in enumerate(cells) if not _NUMBER.fullmatch(cell))
    found = repr(cells[column][:40]) if cells[column] else "empty"
    return f"column {column + 1} is {found}, not a number. It is mistyped or truncated."


def _cut_short(last: str, above: str, text: str) -> bool:
    """Whether the final number lacks digits that a file of fixed format would have given it."""
    width = len(above.lstrip("+-"))
    endings = re.findall(r"([\d.][\d.eE+-]*)\s*\n", text[-20_000:])
    fixed = len(endings) >= 20 and all(len(ending) == width for ending in endings[1:])
    return fixed and len(last.lstrip("+-")) < width
