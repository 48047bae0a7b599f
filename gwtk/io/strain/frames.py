"""Input of GWF files. Each frame is decoded separately, and a frame without the channel is a gap."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.io.file_cache import CachedFileReader
from gwtk.io.strain.channels import StrainRequest, select_channels
from gwtk.io.strain.masks import MASK_KINDS, QualityMask, get_mask_channel
from gwtk.io.strain.streams import Recording, StrainStream, join_recordings

_END_RECORD_BYTES = (42, 46, 50)
"""Sizes of the end-of-file record in each version of the format. The record's first field is its size."""
_BYTE_ORDERS: tuple[Literal["little", "big"], ...] = ("little", "big")


def open_frames(path: str, request: StrainRequest) -> list[Recording]:
    """Return one recording for each contiguous sequence of frames that contain a selected channel."""
    from gwframe import FrameReader

    if not has_end_record(Path(path)):  # gwframe would crash the process
        raise GwtkError(f"{path} is truncated or is not a GWF file: it has no end-of-file record.")
    recordings = []
    with _convert_errors(), FrameReader(path) as reader:
        channels = sorted(reader.channels)
        for channel in select_channels(path, channels, request.channels):
            masks = [
                QualityMask(kind, series.array, series.start)
                for kind in MASK_KINDS
                if get_mask_channel(channel, kind) in channels
                for _, series in _iter_frame_series(reader, get_mask_channel(channel, kind))
            ]
            frame_recordings = [
                _build_recording(path, channel, frame_index, series)
                for frame_index, series in _iter_frame_series(reader, channel)
            ]
            recordings += [
                replace(_merge_recordings(stream), masks=_join_masks(masks, stream))
                for stream in join_recordings(frame_recordings)
            ]
    return recordings


def _join_masks(masks: list[QualityMask], stream: StrainStream) -> tuple[QualityMask, ...]:
    """Return the masks within `stream`, concatenating adjacent masks of the same kind."""
    joined: list[QualityMask] = []
    for mask in (mask for mask in masks if stream.contains_gps(mask.start_gps + 0.5)):
        if (
            joined
            and (previous := joined[-1]).kind == mask.kind
            and previous.start_gps + len(previous.values) == mask.start_gps
        ):
            joined[-1] = replace(previous, values=np.concatenate([previous.values, mask.values]))
        else:
            joined.append(mask)
    return tuple(joined)


@contextmanager
def _convert_errors() -> Iterator[None]:
    """Raise gwframe's checksum failure, which derives directly from `Exception`, as an `OSError`."""
    from gwframe._core import VerifyException

    try:
        yield
    except VerifyException as error:
        raise OSError(f"checksum failure: {error}") from error


def has_end_record(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - max(_END_RECORD_BYTES)))
        tail = file.read()
    return any(
        size == int.from_bytes(tail[-size:][:8], byte_order)
        for size in _END_RECORD_BYTES
        for byte_order in _BYTE_ORDERS
    )


def _iter_frame_series(reader: Any, channel: str) -> Iterator[tuple[int, Any]]:
    for frame_index in range(reader.num_frames):
        try:
            yield frame_index, reader.read(channel, frame_index, allow_invalid=True)
        except ValueError as error:
            if "does not exist in frame" not in str(error):  # gwframe has no specific exception type for this
                raise


def _build_recording(path: str, channel: str, frame_index: int, series: Any) -> Recording:
    reader = CachedFileReader(_decode_frame, Path(path).resolve(), (channel, frame_index))
    reader.prime_cache(_get_masked_samples(series))
    return Recording(path, channel, series.start, series.dt, len(series.array), reader, series.unit)


def _decode_frame(path: Path, channel: str, frame_index: int) -> Array:
    import gwframe

    with _convert_errors():
        return _get_masked_samples(gwframe.read(path, channel, frame_index, allow_invalid=True))


def _get_masked_samples(series: Any) -> Array:
    """Return the samples of `series`, with NaN for those that the frame flags as invalid."""
    return series.array if series.mask is None else np.where(series.mask, np.nan, series.array)


def _merge_recordings(stream: StrainStream) -> Recording:
    if len(stream.recordings) == 1:
        return stream.recordings[0]
    return replace(stream.recordings[0], sample_count=stream.sample_count, reader=stream.read_raw)
