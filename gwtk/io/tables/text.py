"""Parsing of delimited text tables, including spreadsheet exports and manually edited files."""

import csv
import gzip
import math
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from gwtk.core import GwtkError

MAX_TABLE_BYTES = 256 << 20
_SEPARATORS = (",", ";", "\t", "|", " ")
_MAX_HEADER_SEARCH_LINES = 50
_MAX_HEADER_CHARACTERS = 100_000
"""Number of characters per line that are searched for a header. The csv module rejects much longer fields."""


LocatedRow = tuple[str, dict[str, str]]
"""A row's location (path and line number) for error messages, and its cells by normalized column name."""


def parse_rows_with_header(path: str, lines: Sequence[str], columns: Collection[str]) -> Iterator[LocatedRow] | None:
    """Return the rows after the first header that contains one of `columns`, or None if no header does."""
    for line_index, line in enumerate(lines[:_MAX_HEADER_SEARCH_LINES]):
        for separator in _SEPARATORS:
            header = [
                normalize_column_name(cell)
                for cell in next(_split_cells([line.lstrip("#")[:_MAX_HEADER_CHARACTERS]], separator), [])
            ]
            if any(name in header for name in columns) and _is_header(
                header, lines[line_index + 1 :], separator, columns
            ):
                if duplicates := [name for name in columns if header.count(name) > 1]:
                    raise GwtkError(f"The table {path} has more than one column named {duplicates[0]}.")
                return _parse_data_rows(path, header, lines, line_index + 1, separator)
    return None


def parse_headerless_rows(path: str, lines: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the cells of each row of a table that has no header."""
    for line_number, line in enumerate(lines, 1):
        text = line.partition("#")[0].strip()
        separator = next((pattern for pattern in (";", "\t", r",\s+", r"\s+") if re.search(pattern, text)), ",")
        if cells := [cell for part in re.split(separator, text) if (cell := part.strip(' ",'))]:
            yield f"{path}, line {line_number}", cells


def check_table_size(path: str, decompressed_size: int = 0) -> None:
    if not Path(path).is_file():
        raise GwtkError(f"The table {path} does not exist.")
    if max(Path(path).stat().st_size, decompressed_size) > MAX_TABLE_BYTES:
        raise GwtkError(f"The table {path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MB.")


def read_lines(path: str) -> list[str]:
    """Read the lines of a UTF-8 text table, decompressing a ``.gz`` file."""
    check_table_size(path)
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_TABLE_BYTES + 1)
    except UnicodeDecodeError as error:
        raise GwtkError(f"The table {path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (OSError, EOFError) as error:
        raise GwtkError(f"The table {path} cannot be read: {error}.") from error
    check_table_size(path, len(text))
    if error_match := re.search(r'^"?(#(?:[A-Z/0]+[!?]|N/A))', text, re.MULTILINE):  # would be parsed as a comment
        line_number = text.count("\n", 0, error_match.start()) + 1
        raise GwtkError(f"{path}, line {line_number}: {error_match[1]} is a spreadsheet error code, not a value.")
    return text.split("\n")


def parse_time(text: str, location: str) -> float:
    """Parse a GPS time in seconds, with a decimal point or comma and optional thousands separators."""
    digits = re.sub(r"[\s']", "", text)
    if grouped_match := re.fullmatch(r"(\d{1,3}([.,])\d{3}(?:\2\d{3})+)(?!\2)([.,]\d*)?", digits):
        digits = grouped_match[1].replace(grouped_match[2], "") + (grouped_match[3] or "")
    digits = digits.replace(",", ".")
    try:
        time = float(digits)
    except ValueError:
        time = math.nan
    if not math.isfinite(time):
        raise GwtkError(f"{location}: '{text:.40}' is not a GPS time in seconds.")
    if (exponent_match := re.fullmatch(r"\d\.?(\d*)[eE]\+?(\d+)", digits)) and len(exponent_match[1]) < int(
        exponent_match[2]
    ) > 7:
        raise GwtkError(
            f"{location}: '{text}' has lost precision in scientific notation. Save the column as numbers with decimals."
        )
    return time


def normalize_column_name(cell: str) -> str:
    """Return a column name in lower case, without its unit, and with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[(\[]\w*[)\]]\s*$", "", cell).strip().lower())


def _split_cells(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_header(header: Sequence[str], following_lines: Sequence[str], separator: str, columns: Collection[str]) -> bool:
    """Return whether `header` is the header row, as opposed to a title that contains a column name."""
    first_data_line = next(
        (line for line in following_lines if re.search(r"\w", line) and not line.startswith("#")), None
    )
    if first_data_line is None:
        return True
    cells = next(_split_cells([first_data_line[:_MAX_HEADER_CHARACTERS]], separator))
    return (separator != " " or len(cells) == len(header)) and not any(
        normalize_column_name(cell) in columns for cell in cells
    )


def _is_repeated_header(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether `cells` repeat the header, as they do in concatenated tables."""
    return all(normalize_column_name(cell) == name for cell, name in zip_longest(cells, header, fillvalue=""))


def _parse_data_rows(
    path: str, header: list[str], lines: Sequence[str], start_index: int, separator: str
) -> Iterator[LocatedRow]:
    try:
        for line_number, cells in enumerate(_split_cells(lines[start_index:], separator), start_index + 1):
            cells = [cell.strip() for cell in cells]
            if not any(cells) or cells[0].startswith("#") or _is_repeated_header(header, cells):
                continue
            location = f"{path}, line {line_number}"
            if any(cells[len(header) :]):
                raise GwtkError(
                    f"{location} has more cells than the header. Is '{separator}' also its decimal separator?"
                )
            yield location, dict(zip_longest(header, cells[: len(header)], fillvalue=""))
    except csv.Error as error:
        raise GwtkError(f"The table {path} cannot be read: {error}.") from error
