"""Computes the glitch, the cleaned strain and the search channel from the input and a run's stored estimates."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from gwtk.config.tuning import CONDITIONING
from gwtk.core import Array
from gwtk.io.strain.streams import FULL_SLICE, Recording, SampleBlock, StrainStream
from gwtk.pipeline.channel import Channel, SeriesKind, describe_channel
from gwtk.pipeline.options import RunOptions
from gwtk.pipeline.scheduling.passes import PassResult
from gwtk.pipeline.trigger_result import draw_glitches


class CleanedStrain:
    def __init__(self, network: PassResult, search: Mapping[str, PassResult], options: RunOptions) -> None:
        """`search` is by detector. With ``options.draw``, the glitches of `network` are posterior draws."""
        self.network, self.search, self._draw_seed = network, search, options.draw
        self._protected_spans = options.inputs.protect_span
        self._positions = {
            recording: (stream, offset)
            for stream in network.jobs.streams
            for offset, recording in stream.iter_recordings()
        }

    def iter_chunks(
        self, recording: Recording, kinds: Collection[SeriesKind], sample_slice: slice = FULL_SLICE
    ) -> Iterator[tuple[int, dict[SeriesKind, Array]]]:
        """Yield each chunk's offset in the recording, and its samples of at least `kinds`, at the input's precision."""
        stream, recording_offset = self._positions[recording]
        for chunk in recording.iter_chunks(sample_slice=sample_slice):
            strain = SampleBlock(recording_offset + chunk.offset, chunk.values)
            series: dict[SeriesKind, Array] = {"strain": chunk.values}
            if "clean" in kinds or "glitch" in kinds:
                series["clean"], changed = self._subtract_glitches(stream, strain, self.network, self._draw_seed)
                series["glitch"] = np.zeros_like(chunk.values)
                series["glitch"][changed] = chunk.values[changed] - series["clean"][changed]
            if "search" in kinds:
                series["search"] = self._subtract_glitches(stream, strain, self.search[stream.name])[0]
            yield chunk.offset, series

    def read_series(
        self, recording: Recording, kinds: Sequence[SeriesKind], sample_slice: slice = FULL_SLICE
    ) -> list[Array]:
        """Return the samples of each of `kinds`, reading the input once."""
        start, end, _ = sample_slice.indices(recording.sample_count)
        outputs = [np.zeros(max(end - start, 0), recording.read(0, 1).dtype) for _ in kinds]
        for offset, series in self.iter_chunks(recording, kinds, sample_slice):
            for kind, output in zip(kinds, outputs, strict=True):
                if kind != "glitch" or series[kind].any():  # zeros that are never written take no memory
                    output[offset - start :][: len(series[kind])] = series[kind]
        return outputs

    def list_channels(self) -> list[Channel]:
        return [
            Channel.from_description(describe_channel(stream), partial(self._read_stream, stream))
            for stream in self.network.jobs.streams
        ]

    def _read_stream(self, stream: StrainStream, kind: SeriesKind, sample_slice: slice) -> Array:
        return stream.read_across_recordings(
            lambda recording, start, end: self.read_series(recording, [kind], slice(start, end))[0],
            *sample_slice.indices(stream.sample_count)[:2],
        )

    def _subtract_glitches(
        self, stream: StrainStream, strain: SampleBlock, source: PassResult, draw_seed: int | None = None
    ) -> tuple[Array, Array]:
        """Return a chunk of the stream minus the glitches of one pass, and the indices of the changed samples."""
        estimate, margin_s = np.zeros(len(strain.values)), CONDITIONING.half_segment_s
        start_gps, end_gps = stream.to_gps(strain.offset) - margin_s, stream.to_gps(strain.end) + margin_s
        for job in source.jobs.find_jobs(stream, start_gps, end_gps):
            if source.store.has_glitch(job.trigger_id):
                glitch = source.store.load_glitch(job.trigger_id)
                if draw_seed is not None:
                    (draw,) = draw_glitches(source.store.load_trigger(job.trigger_id), glitch, 1, draw_seed)
                    glitch = SampleBlock(glitch.offset, draw)
                glitch.add_to(estimate, strain.offset)
        for interval in self._protected_spans:  # an estimate is zero there, but a draw is not
            first, last = (stream.to_index(gps) - strain.offset for gps in interval)
            estimate[max(first, 0) : max(last + 1, 0)] = 0
        changed, cleaned = np.flatnonzero(estimate != 0), strain.values.copy()  # faster than flatnonzero of the floats
        cleaned[changed] = strain.values[changed] - estimate[changed]
        return cleaned, changed
