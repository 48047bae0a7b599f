"""One contiguous channel of a result. It does not depend on the input files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gwtk.core import Array
from gwtk.io.strain.streams import StrainStream

if TYPE_CHECKING:
    from gwpy.timeseries import TimeSeries

SeriesKind = Literal["strain", "glitch", "clean", "search"]
CHANNEL_SUFFIXES: dict[SeriesKind, str] = {"strain": "", "glitch": "_glitch", "clean": "_clean", "search": "_search"}
SeriesReader = Callable[[SeriesKind, slice], Array]


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    detector: str | None
    start_gps: float
    sample_interval_s: float
    sample_count: int
    unit: str
    sources: list[str]
    """The inputs that it was joined from."""
    read: SeriesReader = field(repr=False)

    @classmethod
    def from_description(cls, description: dict[str, Any], read: SeriesReader) -> Channel:
        """Create a channel from the output of `describe_channel`."""
        axis = description["start"], description["step"], description["length"]
        return cls(
            description["name"], description["detector"], *axis, description["unit"], description["sources"], read
        )

    @property
    def end_gps(self) -> float:
        return self.start_gps + self.sample_count * self.sample_interval_s

    def to_time_series(self, samples: Array, kind: SeriesKind, offset: int = 0) -> TimeSeries:
        """Return `samples`, which start at the index `offset` of the channel, with their times, name and unit."""
        from gwpy.timeseries import TimeSeries

        start_gps, name = self.start_gps + offset * self.sample_interval_s, self.name + CHANNEL_SUFFIXES[kind]
        return TimeSeries(samples, t0=start_gps, dt=self.sample_interval_s, name=name, unit=self.unit, copy=False)


def describe_channel(stream: StrainStream, output_files: Sequence[str] = ()) -> dict[str, Any]:
    """Return a stream's entry in the `channels` of ``run.json``. `output_files` has one name for each recording."""
    return {
        "name": stream.channel,
        "detector": stream.detector,
        "start": stream.start_gps,
        "step": stream.recordings[0].sample_interval_s,
        "length": stream.sample_count,
        "unit": stream.recordings[0].unit,
        "sources": [recording.source for recording in stream.recordings],
        "stored_in": list(output_files),
    }
