"""Opening and validation of strain inputs in any supported format."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gwtk.core.errors import GwtkError, format_error
from gwtk.io.directories import walk_directory
from gwtk.io.file_cache import FileVersion
from gwtk.io.strain import caches
from gwtk.io.strain.channels import NoDataError, StrainRequest
from gwtk.io.strain.detectors import split_detector_prefix
from gwtk.io.strain.frames import open_frames
from gwtk.io.strain.hdf5 import open_hdf5
from gwtk.io.strain.raw_formats import open_audio, open_numpy, open_text
from gwtk.io.strain.streams import READ_ERRORS, Recording

log = logging.getLogger("gwtk")

SAMPLE_RATE_RANGE_HZ = (512, 16384)
"""The minimum covers the frequency band of CBC signals, and the maximum is the detectors' native rate."""

_OPENER_BY_SUFFIX: dict[str, Callable[[str, StrainRequest], list[Recording]]] = {
    ".hdf5": open_hdf5,
    ".hdf": open_hdf5,
    ".h5": open_hdf5,
    ".gwf": open_frames,
    ".npy": open_numpy,
    ".wav": open_audio,
    ".flac": open_audio,
    ".txt": open_text,
    ".txt.gz": open_text,
    ".dat": open_text,
}
_VALIDATION_CHUNK_SAMPLES = 1 << 16


def open_strain(paths: Sequence[str], request: StrainRequest) -> list[Recording]:
    """Return the selected channels of each file, directory or cache. A file that is named twice counts once.

    A path may be preceded by its detector, as in ``H1:strain.hdf5``.
    """
    recordings, no_data_errors = list[Recording](), list[NoDataError]()
    files = [
        (detector, file) for detector, path in map(split_detector_prefix, paths) for file in _find_strain_files(path)
    ]
    for detector, file in {Path(file).resolve(): (detector, file) for detector, file in files}.values():
        try:
            recordings += [
                replace(recording, detector_override=detector) for recording in _open_strain_file(file, request)
            ]
        except NoDataError as error:
            no_data_errors.append(error)
    if not recordings and no_data_errors:
        raise no_data_errors[0]
    if missing_channels := set(request.channels) - {recording.channel for recording in recordings}:
        raise GwtkError(f"No input file has the channel {', '.join(sorted(missing_channels))}.")
    for no_data_error in no_data_errors:
        log.warning("%s The file is skipped.", no_data_error)
    return recordings


def validate_recordings(recordings: Sequence[Recording]) -> list[Recording]:
    """Validate the sample rates and values, and return the recordings that have at least one sample.

    A recording without usable data is treated as a gap. It is an error if no recording has usable data.
    """
    no_data_messages = []
    for recording in recordings:
        description = f"{recording.channel} in {recording.source}"
        if not (
            recording.sample_interval_s > 0
            and SAMPLE_RATE_RANGE_HZ[0] <= recording.sample_rate <= SAMPLE_RATE_RANGE_HZ[1]
        ):
            sample_rate = recording.sample_rate if recording.sample_interval_s else 0
            raise GwtkError(
                f"{description} is sampled at {sample_rate:g} Hz. "
                f"The supported range is {SAMPLE_RATE_RANGE_HZ[0]} to {SAMPLE_RATE_RANGE_HZ[1]} Hz."
            )
        if recording.sample_count and np.iscomplexobj(recording.read(0, 1)):
            raise GwtkError(f"{description} is complex. Strain must be real.")
        finite_chunks = (
            chunk.values[np.isfinite(chunk.values)] for chunk in recording.iter_chunks(_VALIDATION_CHUNK_SAMPLES)
        )
        if not any(values.size and values.min() < values.max() for values in finite_chunks):
            no_data_messages.append(f"{description} contains no data: it is empty, or all zero, constant or NaN.")
    if len(no_data_messages) == len(recordings):
        raise GwtkError(no_data_messages[0] if no_data_messages else "The input contains no samples.")
    for message in no_data_messages:
        log.warning("%s It is treated as a gap.", message)
    return [recording for recording in recordings if recording.sample_count]


def is_strain_file(path: Path) -> bool:
    """Return whether a file in a class directory is strain. Files named as a README, licence or notes are not."""
    return _get_opener(path) is not None and not path.name.lower().startswith(("readme", "licen", "notes"))


def _get_opener(path: Path) -> Callable[[str, StrainRequest], list[Recording]] | None:
    return next((opener for suffix, opener in _OPENER_BY_SUFFIX.items() if path.name.lower().endswith(suffix)), None)


def _find_strain_files(path: str) -> list[str]:
    if Path(path).is_dir():
        files = [
            file for file in walk_directory(Path(path), lambda file: _get_opener(file) is not None) if not file.is_dir()
        ]
        # Text files next to strain in another format are documentation or tables. A run's output directory resolves
        # to its cleaned strain.
        files = [file for file in files if _get_opener(file) is not open_text] or files
        files = files or sorted(Path(path).glob("*.clean.hdf5"))
    elif Path(path).suffix.lower() in caches.CACHE_SUFFIXES:
        files = list(caches.read_cache(Path(path)))
    else:
        return [path]
    if not files:
        raise GwtkError(f"{path} contains no strain files.")
    return [str(file) for file in files]


def _open_strain_file(path: str, request: StrainRequest) -> list[Recording]:
    file = Path(path)
    if not file.is_file():
        raise GwtkError(f"{path} does not exist.")
    if not file.stat().st_size:
        raise NoDataError(f"{path} is empty.")
    if (opener := _get_opener(file)) is None:
        raise GwtkError(
            f"{path} has an unsupported suffix. "
            f"Strain files end in {', '.join([*_OPENER_BY_SUFFIX, *caches.CACHE_SUFFIXES])}."
        )
    version = FileVersion.from_path(file.resolve())
    try:
        recordings = opener(path, request)
    except READ_ERRORS as error:
        raise GwtkError(
            f"{path} cannot be read ({format_error(error):.200}). It may be truncated or corrupt."
        ) from error
    shift_s = (request.start_gps or 0) if any(recording.start_gps == 0 for recording in recordings) else 0
    return [
        replace(recording, start_gps=recording.start_gps + shift_s, file_version=version) for recording in recordings
    ]
