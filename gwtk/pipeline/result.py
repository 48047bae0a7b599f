"""The result of a run: its tables, its triggers, and the glitch and the cleaned strain."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from gwtk.core import GwtkError
from gwtk.io.tables.export import to_dataframe
from gwtk.pipeline.channel import Channel, SeriesKind
from gwtk.pipeline.checkpoints import CheckpointStore
from gwtk.pipeline.rows import DISTURBANCE_COLUMNS, TRIGGER_COLUMNS, Row, list_signal_columns
from gwtk.pipeline.trigger_result import TriggerResult

if TYPE_CHECKING:
    from gwpy.timeseries import TimeSeries
    from pandas import DataFrame

_NOTEBOOK_COLUMNS = ["channel", "gps", "label", "confidence", "snr", "status", "verdict", "reason"]


@dataclass(frozen=True, repr=False)
class Result:
    rows: list[Row]
    """One per trigger and channel, as in ``results.csv``."""
    signal_rows: list[Row]
    """One per signal, as in ``signals.csv``."""
    disturbance_rows: list[Row]
    """As in ``disturbances.csv``."""
    out: Path | None
    """The output directory, if files were written."""
    outside: int
    """The number of rows of the trigger table that no data covers."""
    channels: list[Channel]
    checkpoints: CheckpointStore

    @cached_property
    def table(self) -> DataFrame:
        return to_dataframe(TRIGGER_COLUMNS, self.rows)

    @cached_property
    def signals(self) -> DataFrame:
        return to_dataframe(list_signal_columns(self.detectors), self.signal_rows)

    @cached_property
    def disturbances(self) -> DataFrame:
        return to_dataframe(DISTURBANCE_COLUMNS, self.disturbance_rows)

    @cached_property
    def triggers(self) -> list[TriggerResult]:
        """One for each row."""
        by_name = defaultdict(list)
        for channel in self.channels:
            by_name[channel.name].append(channel)

        def find_channel(row: Row) -> Channel | None:
            covering = [item for item in by_name[row.get("channel", "")] if item.start_gps <= row["gps"] < item.end_gps]
            return max(covering, key=lambda channel: row["source"] in channel.sources, default=None)

        return [TriggerResult(row, find_channel(row), self.checkpoints) for row in self.rows]

    @cached_property
    def glitch(self) -> TimeSeries | list[TimeSeries]:
        """The subtracted strain. It is a list unless the input is one contiguous channel."""
        return self._read_series("glitch")

    @cached_property
    def clean(self) -> TimeSeries | list[TimeSeries]:
        """The input minus `glitch`, in the same form."""
        return self._read_series("clean")

    @cached_property
    def search(self) -> TimeSeries | list[TimeSeries]:
        """Each detector's strain as cleaned from its own data alone. Use it for matched-filter searches only."""
        return self._read_series("search")

    @property
    def detectors(self) -> list[str]:
        """A channel whose detector is unknown is listed by its name."""
        return sorted({channel.detector or channel.name for channel in self.channels})

    def __getitem__(self, name: str) -> Result:
        """Return the result for one detector, such as ``"L1"``, or for one channel."""
        channels = [channel for channel in self.channels if name in (channel.detector, channel.name)]
        if not channels:
            raise GwtkError(f"The run has no detector or channel {name!r}. It has {', '.join(self.detectors)}.")
        rows = [trigger.row for trigger in self.triggers if trigger.channel in channels]
        snr_columns = {f"snr_after_{channel.detector or channel.name}" for channel in channels}
        signals = [row for row in self.signal_rows if snr_columns & row.keys()]
        disturbances = [row for row in self.disturbance_rows if row["channel"] in {item.name for item in channels}]
        return replace(self, rows=rows, signal_rows=signals, disturbance_rows=disturbances, channels=channels)

    __iter__ = None
    """A result is not a sequence. Iterate over its `triggers` or its `detectors`."""

    def __repr__(self) -> str:
        return f"<gwtk result: {self._format_summary()}>"

    def _repr_html_(self) -> str:
        tables = [self.table[_NOTEBOOK_COLUMNS], *([self.signals] if self.signal_rows else [])]
        markup = (table.to_html(max_rows=40, na_rep="", formatters={"gps": "{:.3f}".format}) for table in tables)
        return f"<p>{escape(self._format_summary())}</p>{''.join(markup)}"

    def _format_summary(self) -> str:
        counts = [f"{count} {status}" for status, count in Counter(row["status"] for row in self.rows).items()]
        return f"{', '.join(counts) or 'no triggers'} in {', '.join(self.detectors)}; signals: {len(self.signal_rows)}"

    def _read_series(self, kind: SeriesKind) -> TimeSeries | list[TimeSeries]:
        if not self.channels:
            raise GwtkError(f"The strain cannot be read, because the .clean.hdf5 files of {self.out} are missing.")
        series = [channel.to_time_series(channel.read(kind, slice(None)), kind) for channel in self.channels]
        return series[0] if len(series) == 1 else series
