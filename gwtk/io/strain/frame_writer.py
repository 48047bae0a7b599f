"""Output of single-frame GWF files, like GWOSC's. Without explicit times, PyCBC reads only a file's first frame."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gwtk.core import Array
from gwtk.io.atomic import replace_atomically
from gwtk.io.strain.frames import has_end_record


class FrameChannel(NamedTuple):
    name: str
    values: Array
    sample_rate: float
    unit: str = ""


def write_frame(
    path: Path, start_gps: float, duration_s: float, channels: Iterable[FrameChannel], history: Mapping[str, str]
) -> None:
    """Write one uncompressed frame. Gzip barely compresses noise, and takes longer than the rest of the run."""
    from gwframe import Frame
    from gwframe.types import Compression

    frame = Frame(start_gps, duration_s, "gwtk")
    for channel in channels:
        frame.add_channel(channel.name, np.ascontiguousarray(channel.values), channel.sample_rate, channel.unit)
    for name, comment in history.items():
        frame.add_history(name, comment, int(start_gps))
    with replace_atomically(path) as temporary_path:
        try:
            frame.write(temporary_path, Compression.RAW)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written ({error}). The disk may be full.") from error
        if not has_end_record(temporary_path):  # gwframe does not report a write error on close
            raise OSError(f"{path} could not be written completely. The disk may be full.")
