"""Label tables, keyed by GPS time (as in Gravity Spy) or by file."""

import os
from dataclasses import dataclass
from pathlib import Path

from gwtk.core import GwtkError
from gwtk.io.tables.export import unescape_formula
from gwtk.io.tables.text import parse_rows_with_header, read_lines
from gwtk.io.tables.triggers import TIME_COLUMNS, Trigger, is_text_table, parse_trigger_row, read_triggers

_LABEL_COLUMNS = ("label", "ml_label", "class")
_FILE_COLUMNS = ("source", "file", "path")


@dataclass(frozen=True)
class LabelledTrigger:
    trigger: Trigger
    label: str | None = None
    source: str | None = None
    """Path of the file that the row names, or None if it does not exist."""


def read_labels(path: str, min_snr: float = 0) -> list[LabelledTrigger]:
    """Read a trigger table in any format. Only a text table with a label column has labels.

    `min_snr` applies to Omicron's tables.
    """
    rows = parse_rows_with_header(path, read_lines(path), TIME_COLUMNS) if is_text_table(path) else None
    if rows is None:
        return [LabelledTrigger(trigger) for trigger in read_triggers([path], min_snr)]
    canonical_labels: dict[str, str] = {}
    return [
        LabelledTrigger(
            parse_trigger_row(location, row), _parse_label(row, canonical_labels), _resolve_source_path(row, path)
        )
        for location, row in rows
    ]


def read_file_labels(path: str) -> dict[str, str | None]:
    """Return the label of each file. A path is relative to the working directory, or else to the table's directory."""
    rows = parse_rows_with_header(path, read_lines(path), _FILE_COLUMNS)
    if rows is None:
        raise GwtkError(f"The table {path} has no file column. Add a column named {' or '.join(_FILE_COLUMNS)}.")
    labels, canonical_labels = {}, dict[str, str]()
    for location, row in rows:
        if (file := _resolve_source_path(row, path)) is None:
            raise GwtkError(f"{location}: the file '{_get_cell(row, _FILE_COLUMNS):.200}' does not exist.")
        labels[file] = _parse_label(row, canonical_labels)
    return labels


def _get_cell(row: dict[str, str], columns: tuple[str, ...]) -> str:
    return unescape_formula(next((row[name] for name in columns if name in row), ""))


def _parse_label(row: dict[str, str], canonical_labels: dict[str, str]) -> str | None:
    """Return the row's label in the first spelling seen among those with the same `normalize_label` value."""
    text = _get_cell(row, _LABEL_COLUMNS)
    return canonical_labels.setdefault(normalize_label(text), text) or None


def normalize_label(label: str) -> str:
    return label.casefold().replace(" ", "_")


def _resolve_source_path(row: dict[str, str], table_path: str) -> str | None:
    name = _get_cell(row, _FILE_COLUMNS)
    candidates = (Path(name), Path(table_path).parent / name) if 0 < len(name) < 4096 else ()
    return next((str(candidate) for candidate in candidates if os.path.isfile(candidate)), None)  # noqa: PTH113
