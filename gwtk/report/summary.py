"""Tables for the terminal."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_MAX_PRINTED_ROWS = 40


def print_table(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    table = Table(*(Column(Text(column), overflow="fold") for column in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_format_cell(column, row.get(column))) for column in columns))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def print_truncated_table(columns: Sequence[str], rows: Sequence[Mapping[str, Any]], is_saved: bool = True) -> None:
    """Print the table, truncated to `_MAX_PRINTED_ROWS` if the full table `is_saved` in ``results.csv``."""
    if rows:
        print_table(columns, rows[:_MAX_PRINTED_ROWS] if is_saved else rows)
    if is_saved and len(rows) > _MAX_PRINTED_ROWS:
        print(f"... and {len(rows) - _MAX_PRINTED_ROWS} more in results.csv.")


def print_run_summary(rows: Sequence[Mapping[str, Any]], outside_count: int) -> None:
    print_truncated_table(("channel", "gps", "label", "confidence", "snr", "status", "verdict", "reason"), rows)
    counts = [f"{count} {status}" for status, count in Counter(row["status"] for row in rows).items()]
    if outside_count:
        counts.append(f"{outside_count} table rows outside the data")
    print(f"{', '.join(counts) or 'No triggers'}.")


def _format_cell(column: str, value: Any) -> str:
    if isinstance(value, float) and column != "gps":
        return f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}"
    return "" if value is None else str(value)
