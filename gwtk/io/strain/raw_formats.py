"""Strain in text, NumPy and audio files, which have little or no time-axis metadata."""

import gzip
import re
import warnings
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.io.file_cache import CachedFileReader
from gwtk.io.strain.channels import StrainRequest, select_channels
from gwtk.io.strain.series import compute_sample_interval
from gwtk.io.strain.streams import Recording

MAX_TEXT_BYTES = 512 << 20
"""Limit on the decompressed size. GWOSC's largest text file at 4096 Hz is about 400 MB."""
_MAX_HEADER_LINES = 50


def open_text(path: str, request: StrainRequest) -> list[Recording]:
    """Open GWOSC's text format, a single column of samples, or two columns of times and samples."""
    with _open_text_file(Path(path), "rb") as file:
        file.seek(MAX_TEXT_BYTES)
        if file.read(1):
            raise GwtkError(f"{path} exceeds the limit of {MAX_TEXT_BYTES >> 20} MB of text. Use HDF5 or GWF.")
    reader = CachedFileReader(_decode_text, Path(path).resolve())
    table, header = reader.read_all(), " ".join(line for line in _read_header_lines(Path(path)) if line.startswith("#"))
    if table.shape[1] > 2 or len(table) < 2:
        raise GwtkError(
            f"{path} has {len(table)} rows and {table.shape[1]} columns. "
            "Expected at least 2 rows, with one column (strain) or two (time and strain)."
        )
    header_matches = re.search(r"([\d.]+) samples per second", header), re.search(r"starting GPS ([\d.]+)", header)
    sample_rate, start_gps = (float(match[1]) if match else None for match in header_matches)
    if (
        (duration_match := re.search(r"duration (\d+)", header))
        and sample_rate
        and len(table) < sample_rate * int(duration_match[1])
    ):
        raise GwtkError(
            f"{path} is truncated: it contains {len(table) / sample_rate:g} s "
            f"of the {duration_match[1]} s in its header."
        )
    if table.shape[1] == 2:
        start_gps, sample_rate = (
            float(table[0, 0]),
            1 / compute_sample_interval(table[:, 0], f"the first column of {path}"),
        )
    detector_match = re.search(r"\bfor ([A-Z]\d)\b", header)
    return [
        _build_recording(
            path,
            request,
            len(table),
            reader,
            sample_rate,
            start_gps,
            f"{detector_match[1]}:Strain" if detector_match else None,
        )
    ]


def open_numpy(path: str, request: StrainRequest) -> list[Recording]:
    values = np.load(path, mmap_mode="r").squeeze()
    if values.ndim != 1 or values.dtype.kind not in "fiu":
        raise GwtkError(
            f"{path} contains {values.dtype} of shape {values.shape}. Expected a 1-D array of real numbers."
        )
    return [_build_recording(path, request, len(values), partial(_read_numpy, Path(path).resolve()))]


def open_audio(path: str, request: StrainRequest) -> list[Recording]:
    """Open an audio file as strain. The channels of a multichannel file are named 1, 2 and so on."""
    import soundfile

    info = soundfile.info(path)
    check_audio_length_known(path, info.frames)
    channels = (
        select_channels(path, [str(index + 1) for index in range(info.channels)], request.channels)
        if info.channels > 1
        else [None]
    )
    dtype = "float64" if info.subtype in ("DOUBLE", "PCM_32") else "float32"
    return [
        _build_recording(path, request, info.frames, reader, info.samplerate, None, channel)
        for channel in channels
        for reader in [partial(_read_audio, Path(path).resolve(), int(channel or 1) - 1, dtype)]
    ]


def check_audio_length_known(path: str, frame_count: int) -> None:
    """Raise for audio whose header has no length, which libsndfile reports as the largest integer and cannot read."""
    if frame_count == np.iinfo(np.int64).max:
        raise GwtkError(
            f"{path} does not specify its length, as happens when an encoder writes to a stream. Encode it again to a "
            "file, for example with: ffmpeg -i INPUT OUTPUT.flac"
        )


def _build_recording(
    path: str,
    request: StrainRequest,
    sample_count: int,
    reader: Callable[[slice], Array],
    sample_rate: float | None = None,
    start_gps: float | None = None,
    channel: str | None = None,
) -> Recording:
    """Build a recording, taking missing metadata from `request` or else from a name like H-H1_TAG-START-DURATION."""
    sample_rate = sample_rate or request.sample_rate
    if sample_rate is None:
        raise GwtkError(f"{path} does not specify its sample rate. Set it with --sample-rate.")
    name_match = re.fullmatch(r"[A-Z]+-(?:([A-Z]\d)_)?[^-]*-(\d+)-\d+\..*", Path(path).name)
    if not start_gps:  # a time column that starts at 0 is relative
        start_gps = request.start_gps if request.start_gps is not None else float(name_match[2]) if name_match else 0.0
    if channel is None:
        default_channel = f"{name_match[1]}:Strain" if name_match and name_match[1] else "Strain"
        channel = request.channels[0] if len(request.channels) == 1 else default_channel
    return Recording(path, channel, start_gps, 1 / sample_rate, sample_count, reader)


def _open_text_file(path: Path, mode: str, encoding: str | None = None) -> Any:
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, mode, encoding=encoding)


def _read_header_lines(path: Path) -> list[str]:
    with _open_text_file(path, "rt", "utf-8-sig") as file:
        return [line.strip() for line in islice(file, _MAX_HEADER_LINES)]


def _decode_text(path: Path) -> Array:
    header_lines = _read_header_lines(path)
    header_line_count = next(
        (index for index, line in enumerate(header_lines) if re.match(r"[-+]?(\.?\d|nan\b)", line, re.IGNORECASE)), 0
    )
    delimiter = next(
        (
            character
            for character in ";,"
            if header_lines[header_line_count:] and character in header_lines[header_line_count]
        ),
        None,
    )
    with warnings.catch_warnings(action="ignore"):  # loadtxt warns of a file without rows, which the caller rejects
        return np.loadtxt(path, delimiter=delimiter, skiprows=header_line_count, ndmin=2, encoding="utf-8-sig")


def _read_numpy(path: Path, sample_slice: slice) -> Array:
    return np.array(np.load(path, mmap_mode="r").squeeze()[sample_slice])


def _read_audio(path: Path, channel_index: int, dtype: str, sample_slice: slice) -> Array:
    import soundfile

    samples, _ = soundfile.read(path, start=sample_slice.start, stop=sample_slice.stop, dtype=dtype, always_2d=True)
    return np.asarray(samples[:, channel_index])
