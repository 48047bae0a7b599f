"""Trigger tables in any of their formats, and the clustering of triggers."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gwtk.core import Array, Box, GwtkError
from gwtk.core.errors import format_error
from gwtk.io.directories import walk_directory
from gwtk.io.strain.detectors import parse_file_detector
from gwtk.io.tables import omicron
from gwtk.io.tables.text import (
    check_table_size,
    normalize_column_name,
    parse_headerless_rows,
    parse_rows_with_header,
    parse_time,
    read_lines,
)

log = logging.getLogger("gwtk")

TIME_COLUMNS = ("gps", "event_time", "gpstime", "gps_time", "peak_time", "time")
_OMICRON_READERS: dict[tuple[str, ...], Callable[[str], omicron.TileTable]] = {
    (".h5", ".hdf5", ".hdf"): omicron.read_hdf5,
    (".root",): omicron.read_root,
}
_LIGO_LW_SUFFIXES = (".xml", ".xml.gz")
_TEXT_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".txt", ".txt.gz")


@dataclass(frozen=True)
class Trigger:
    gps: float
    detector: str | None = None
    """None applies the trigger to every channel."""
    box: Box | None = None
    """Time-frequency region to subtract, with times in seconds from `gps`."""


TableContent = tuple[list[Trigger], Mapping[str | None, omicron.TileTable]]
"""Either a table's triggers, or its Omicron tiles by detector."""


def is_text_table(path: str) -> bool:
    return not Path(path).is_dir() and not any(map(path.lower().endswith, [*_OMICRON_READERS, _LIGO_LW_SUFFIXES]))


def find_table_files(paths: Iterable[str]) -> list[str]:
    """Return `paths` without duplicates, with each directory replaced by the tables in it.

    Text files in a directory may be documentation, so they are used only if it has no table in another format.
    """
    files = []
    for path in paths:
        if not Path(path).is_dir():
            files.append(path)
            continue
        directory_files = [
            str(entry)
            for entry in walk_directory(Path(path), lambda file: not is_text_table(str(file)))
            if entry.is_file()
        ]
        directory_files = directory_files or [
            str(entry)
            for entry in walk_directory(Path(path), lambda file: file.name.lower().endswith(_TEXT_SUFFIXES))
            if entry.is_file()
        ]
        if not directory_files:
            raise GwtkError(f"The directory {path} contains no trigger tables.")
        files += omicron.select_strain_tables(directory_files)
    return list({Path(file).resolve(): file for file in files}.values())


def read_triggers(paths: Iterable[str], min_snr: float = 0, table: Any = None) -> list[Trigger]:
    """Return the triggers of the files, and of a DataFrame or an astropy `table`.

    Omicron's tiles are clustered over all of a detector's tables, and each cluster must reach `min_snr`.
    """
    contents: list[TableContent] = [
        (_read_text_table(path), {}) if is_text_table(path) else _read_binary_table(path)
        for path in find_table_files(paths)
    ]
    if table is not None:
        contents.append(_parse_table(table, "The table of triggers"))
    triggers, tiles = list[Trigger](), defaultdict[str | None, list[omicron.TileTable]](list)
    for table_triggers, tiles_by_detector in contents:
        triggers += table_triggers
        for detector, detector_tiles in tiles_by_detector.items():
            tiles[detector].append(detector_tiles)
    for detector, tables in tiles.items():
        times, ignored_row_count = omicron.find_cluster_times(tables, min_snr)
        triggers += [Trigger(time, detector) for time in times]
        if ignored_row_count:
            log.info(
                "Ignored %d Omicron rows below SNR %g. Set the threshold with --min-snr.", ignored_row_count, min_snr
            )
    return triggers


def cluster_by_time(times: Sequence[float], snrs: Sequence[float], window_s: float) -> list[int]:
    """Return the indices, in time order, of the points that have the maximum SNR within `window_s` of themselves."""
    order = np.argsort(times, kind="stable")
    sorted_times, sorted_snrs = np.asarray(times)[order], np.asarray(snrs)[order]
    window_starts, window_ends = (
        np.searchsorted(sorted_times, sorted_times - window_s),
        np.searchsorted(sorted_times, sorted_times + window_s, "right"),
    )
    return [
        int(order[index])
        for index, (start, end) in enumerate(zip(window_starts, window_ends, strict=True))
        if start + sorted_snrs[start:end].argmax() == index
    ]


def parse_trigger_row(location: str, row: dict[str, str]) -> Trigger:
    time_column = next(time_column for time_column in TIME_COLUMNS if time_column in row)
    gps = parse_time(row[time_column], location) + 1e-9 * parse_time(row.get(f"{time_column}_ns", "0"), location)
    return Trigger(gps, (row.get("ifo") or row.get("detector") or "").upper() or None)


def _parse_table(table: Any, description: str, *, is_omicron: bool = False) -> TableContent:
    """Return the content of a DataFrame or an astropy table, with the columns of a text table or of Omicron's."""
    column_by_name = {normalize_column_name(str(name)): name for name in table.columns}
    if not (time_column := next((name for name in TIME_COLUMNS if name in column_by_name), None)):
        raise GwtkError(f"{description} has no time column. Add a column named one of: {', '.join(TIME_COLUMNS)}.")

    def get_strings(name: str) -> list[str]:
        return _convert_to_strings(table[column_by_name[name]]) if name in column_by_name else [""] * len(table)

    def parse_numbers(name: str) -> Array:
        rows = enumerate(get_strings(name))
        numbers = np.array([parse_time(text, f"{description}, row {index}, {name}") for index, text in rows])
        return numbers + 1e-9 * parse_numbers(f"{name}_ns") if f"{name}_ns" in column_by_name else numbers

    times = parse_numbers(time_column)
    detectors = [
        (ifo or detector).upper() or None for ifo, detector in zip(*map(get_strings, ("ifo", "detector")), strict=True)
    ]
    is_omicron |= {"tstart", "tend"} <= column_by_name.keys() or set(map(str.lower, get_strings("search"))) == {
        "omicron"
    }
    # Gravity Spy's tables, whose time column has another name, also contain Omicron's columns.
    if not (is_omicron and time_column in ("time", "peak_time") and "snr" in column_by_name):
        return list(map(Trigger, times.tolist(), detectors, strict=True)), {}
    tiles = {"time": times} | {name: parse_numbers(name) for name in omicron.COLUMNS[1:] if name in column_by_name}
    if {"start_time", "duration"} <= column_by_name.keys():
        tiles["tstart"] = parse_numbers("start_time")
        tiles["tend"] = tiles["tstart"] + parse_numbers("duration")
    row_detectors = np.array(detectors, object)
    return [], {
        name: {key: values[row_detectors == name] for key, values in tiles.items()} for name in dict.fromkeys(detectors)
    }


def _convert_to_strings(column: Any) -> list[str]:
    """Return the cells as strings, with astropy's times as GPS seconds and with missing values empty."""
    from pandas import isna

    if hasattr(column, "jd"):
        column = column.gps
    elif getattr(column, "unit", None) and column.unit.is_equivalent("s"):
        column = getattr(column, "quantity", column).to_value("s")
    return [cell.decode() if isinstance(cell, bytes) else "" if isna(cell) else str(cell) for cell in column.tolist()]


def _read_text_table(path: str) -> list[Trigger]:
    """Read a table with a time column, in any of Gravity Spy's dialects, or a headerless list of times."""
    lines = read_lines(path)
    if (rows := parse_rows_with_header(path, lines, TIME_COLUMNS)) is not None:
        return [parse_trigger_row(location, row) for location, row in rows]
    headerless_rows = list(parse_headerless_rows(path, lines))
    if (
        not headerless_rows
        or any(len(cells) > 1 for _, cells in headerless_rows)
        or not headerless_rows[0][1][0][0].isdigit()
    ):
        raise GwtkError(f"The table {path} has no time column. Add a header with one of: {', '.join(TIME_COLUMNS)}.")
    return [Trigger(parse_time(cells[0], location)) for location, cells in headerless_rows]


def _read_binary_table(path: str) -> TableContent:
    check_table_size(path)
    reader = next((reader for suffixes, reader in _OMICRON_READERS.items() if path.lower().endswith(suffixes)), None)
    try:
        table = reader(path) if reader else _read_ligo_lw(path)
    except Exception as error:  # each format's library raises different exception types
        raise GwtkError(f"The table {path} cannot be read ({format_error(error):.200}).") from error
    if reader is None:
        triggers, tiles = _parse_table(table, f"The table {path}", is_omicron="_OMICRON-" in Path(path).name.upper())
        return triggers, {detector or parse_file_detector(path): values for detector, values in tiles.items()}
    if not np.isfinite(table["time"]).all():
        raise GwtkError(f"The table {path} contains a NaN or infinite time.")
    return [], {parse_file_detector(path): table}


def _read_ligo_lw(path: str) -> Any:
    from gwpy.table import EventTable

    with Path(path).open("rb") as file:  # gwpy would interpret a path as a glob pattern
        return EventTable.read(file, format="ligolw", tablename="sngl_burst")
