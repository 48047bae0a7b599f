"""PSDs and ASDs in the text format of PyCBC, Bilby and LAL: a frequency column followed by value columns."""

import re
from pathlib import Path

import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.io.atomic import replace_atomically
from gwtk.io.tables.text import parse_headerless_rows, read_lines

_NUMBER_PATTERN = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_MAX_STRAIN_ASD = 1e-10


def read_psd_table(path: str) -> tuple[Array, Array]:
    """Return the increasing frequencies, and one row for each other column that can be a PSD or an ASD.

    Excluded bins are NaN. Files mark them with zero, infinity, NaN or text, and for calibrated strain also with 1.
    """
    rows: list[list[float]] = []
    for location, cells in parse_headerless_rows(path, read_lines(path)):
        values = [float(cell.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(cell) else np.nan for cell in cells]
        if not rows and (np.isnan(values[0]) or not any(map(_NUMBER_PATTERN.fullmatch, cells[1:] or cells))):
            continue  # a title or a header
        column_count = len(rows[0]) if rows else max(len(cells), 2)
        if len(cells) != column_count:
            raise GwtkError(f"{location} does not have {column_count} cells: the frequency in Hz, then the PSD or ASD.")
        if not values[0] > (rows[-1][0] if rows else -1):
            raise GwtkError(f"{location}: the first column must contain increasing frequencies; got {cells[0]:.30}.")
        rows.append(values)
    table = np.array(rows, ndmin=2).T
    columns = table[1:][~(table[1:] < 0).any(axis=1)]
    if len(table) > 1 and not len(columns):
        raise GwtkError(f"{path} has a negative value. A PSD or ASD must be linear, not in decibels or logarithmic.")
    columns[(columns == 0) | np.isinf(columns)] = np.nan
    columns[(columns == 1) & (columns < _MAX_STRAIN_ASD).any(axis=1, keepdims=True)] = np.nan
    if not len(columns := columns[np.isfinite(columns).sum(axis=1) > 1]):
        raise GwtkError(f"{path} contains no PSD or ASD. Each row must have a frequency in Hz and a PSD or ASD value.")
    return table[0], columns


def write_psd(path: Path, frequency_step_hz: float, psd: Array) -> None:
    """Write a one-sided PSD whose frequencies start at 0 Hz."""
    with replace_atomically(path) as temporary_path:
        np.savetxt(
            temporary_path,
            np.column_stack([frequency_step_hz * np.arange(len(psd)), psd]),
            "%.9g",
            header="Hz, one-sided PSD",
        )
