"""Segment lists: input, output and arithmetic of GPS intervals."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

from igwn_segments import segment, segmentlist

from gwtk.core import GwtkError
from gwtk.io.atomic import write_text
from gwtk.io.strain.streams import GpsIntervals
from gwtk.io.tables.text import parse_headerless_rows, parse_rows_with_header, parse_time, read_lines

_START_COLUMNS = ("start", "gps_start", "start_time", "t_start")
_END_COLUMNS = ("end", "stop", "gps_end", "end_time", "t_end")
_JSON_KEYS = ("segments", "results", "active")


def read_segments(path: str) -> GpsIntervals:
    """Read a segment list and coalesce its intervals.

    The file is JSON, a table with start and end columns, or headerless rows of ``start end``, ``start end duration`` or
    segwizard's ``index start end duration``.
    """
    lines, intervals = read_lines(path), []
    if next(filter(None, map(str.strip, lines)), "").startswith(("{", "[")):
        rows: Iterable[tuple[str, list[str]]] = _parse_json_rows(path, lines)
    elif (named_rows := parse_rows_with_header(path, lines, _START_COLUMNS)) is None:
        rows = parse_headerless_rows(path, lines)
    else:
        rows = (
            (location, [row[name] for name in (*_START_COLUMNS, *_END_COLUMNS) if name in row])
            for location, row in named_rows
        )
    for location, cells in rows:
        values = [parse_time(cell, location) for cell in cells]
        if len(values) == 4:
            del values[0]  # segwizard's index
        if (
            len(values) < 2
            or values[0] > values[1]
            or any(abs(values[1] - values[0] - duration_s) > 1 for duration_s in values[2:])
        ):
            raise GwtkError(f"{location} is not 'start end', 'start end duration' or 'index start end duration'.")
        intervals.append((values[0], values[1]))
    if not intervals:
        raise GwtkError(f"{path} lists no segments.")
    return coalesce_intervals(intervals)


def _parse_json_rows(path: str, lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the rows of GWOSC's ``segments`` or ``results``, or of a DQSegDB flag's ``active`` intervals."""
    try:
        content = json.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        raise GwtkError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(content, dict):
        if content.get("next"):
            raise GwtkError(f"{path} is only the first page of GWOSC's response. Request it with a larger pagesize.")
        content = next((content[key] for key in _JSON_KEYS if key in content), None)
    if not isinstance(content, list):
        raise GwtkError(f"{path} has no list of segments under any of the keys {', '.join(_JSON_KEYS)}.")
    for index, item in enumerate(content, 1):
        cells = (
            [item[key] for key in (*_START_COLUMNS, *_END_COLUMNS) if key in item] if isinstance(item, dict) else item
        )
        yield f"{path}, segment {index}", list(map(str, cells if isinstance(cells, list) else [cells]))


def write_segments(path: Path, intervals: Iterable[tuple[float, float]]) -> None:
    """Write the coalesced `intervals` in segwizard format."""
    # Readers require the duration to equal the difference of the two written times exactly.
    rounded_intervals = [
        (Decimal(f"{start:.6f}"), Decimal(f"{end:.6f}")) for start, end in coalesce_intervals(intervals)
    ]
    rows = [f"{index}\t{start}\t{end}\t{end - start}\n" for index, (start, end) in enumerate(rounded_intervals)]
    write_text(path, "# seg\tstart\tstop\tduration\n" + "".join(rows))


def coalesce_intervals(intervals: Iterable[tuple[float, float]]) -> GpsIntervals:
    return tuple(map(tuple, segmentlist(map(segment, intervals)).coalesce()))


def find_uncovered_intervals(intervals: GpsIntervals, start_gps: float, end_gps: float) -> GpsIntervals:
    """Return the parts of [`start_gps`, `end_gps`) that lie outside `intervals`, which must be coalesced."""
    overlapping = intervals[
        bisect_right(intervals, start_gps, key=lambda interval: interval[1]) : bisect_left(
            intervals, end_gps, key=lambda interval: interval[0]
        )
    ]
    return coalesce_intervals(segmentlist([segment(start_gps, end_gps)]) - segmentlist(map(segment, overlapping)))
