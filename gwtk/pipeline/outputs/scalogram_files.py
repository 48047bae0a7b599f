"""``gwtk.transform_files``: writes the scalograms of audio or strain files as arrays or images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from gwtk.config.layers import ConfigLayer, StrPath, build_user_layers, normalize_data_flags, resolve_options
from gwtk.core import Array, GwtkError, Plane
from gwtk.core.protocols import get_capability
from gwtk.io.atomic import prepare_output_paths, replace_atomically
from gwtk.io.audio import is_audio_file, is_strain_or_audio_file, read_audio, warn_of_unsupported_clips
from gwtk.io.class_directories import DatasetFile, find_dataset_files
from gwtk.io.directories import deduplicate_stems
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.report.progress import track_progress
from gwtk.scalograms.transform import FrequencyGrid, apply_transform

_MAX_PLOT_COLUMNS = 2000
"""More than an image's width in pixels."""


class TransformFileOptions(FrequencyGrid):
    data: tuple[str, ...] = Field(min_length=1)
    channels: tuple[str, ...] = ()
    sample_rate: PositiveFloat | None = None
    """In Hz, of files that do not specify it."""
    formats: tuple[Literal["npz", "png"], ...] = Field(("npz",), min_length=1)


def transform_files(
    data: StrPath | Sequence[StrPath],
    *,
    out: StrPath,
    config: StrPath | None = None,
    options: ConfigLayer | None = None,
    progress: bool = False,
    **flags: object,
) -> list[Path]:
    """Write each file's scalogram to the directory `out`, and return the paths. See `TransformFileOptions` for flags.

    >>> [path.name for path in gwtk.transform_files("L1.hdf5", out="images", formats=["png"])]
    ['L1.png']
    """
    layers = build_user_layers(
        "transform", None, config, normalize_data_flags({"data": data, **flags, **(options or {})})
    )
    settings, plugins = resolve_options(TransformFileOptions, {"transform": None}, layers)
    transform = plugins["transform"].build_plugin()
    warn_of_unsupported_clips(settings.data)
    files = find_dataset_files(settings.data, is_strain_or_audio_file, "audio or strain", None)
    all_stems = _choose_stems(files, settings.channels)
    prepare_output_paths(
        out, *(f"{stem}.{suffix}" for stems in all_stems for stem in stems.values() for suffix in settings.formats)
    )
    paths = []
    for file, stems in track_progress(zip(files, all_stems, strict=True), "Transforming", len(files), show=progress):
        for channel, samples, sample_rate, start in _read_channels(file.path, settings):
            try:
                plane = apply_transform(transform, samples, sample_rate, settings)
            except GwtkError as error:
                raise GwtkError(f"{file.path}: {error}") from error
            for suffix in settings.formats:
                paths.append(path := Path(out, f"{stems.get(channel) or stems['']}.{suffix}"))
                if suffix == "png":
                    _write_image(path, file.path, plane, get_capability(transform, "spectral"))
                else:
                    with replace_atomically(path) as temporary_path:
                        np.savez(temporary_path, **vars(plane), sample_rate=sample_rate, start=start)
    return paths


def _choose_stems(files: Sequence[DatasetFile], channels: Sequence[str]) -> list[dict[str, str]]:
    """Return for each file a unique output stem by channel, which preserves the layout of the input directories."""
    relative_paths = (Path(*file.relative_path.parts[1:] or file.relative_path.parts) for file in files)
    stems = deduplicate_stems([str(path.with_suffix("")) for path in relative_paths])
    if len(channels) > 1:
        return [{name: f"{stem}.{index}" for index, name in enumerate(channels, 1)} for stem in stems]
    return [{"": stem} for stem in stems]


def _read_channels(path: Path, settings: TransformFileOptions) -> Iterator[tuple[str, Array, float, float]]:
    """Yield each channel's name, samples, rate and start. Unless some are selected, audio channels are one batch."""
    if is_audio_file(path) and not settings.channels:
        clip = read_audio(path)
        yield "", clip.samples if len(clip.samples) > 1 else clip.samples[0], clip.sample_rate, 0
        return
    for recording in open_strain([str(path)], StrainRequest(settings.channels, settings.sample_rate)):
        yield recording.channel, recording.read(0, recording.sample_count), recording.sample_rate, recording.start_gps


def _write_image(path: Path, source: Path, plane: Plane, is_spectral: bool) -> None:
    from gwtk.report.scalogram import draw_scalogram

    starts = np.arange(0, len(plane.times), -(-len(plane.times) // _MAX_PLOT_COLUMNS))
    counts = np.diff(starts, append=len(plane.times))
    rows = np.moveaxis(plane.values.reshape(-1, *plane.values.shape[-2:]), 1, 0)
    # The square of strain underflows float32.
    power_rows = (np.abs(row).astype(float) ** 2 if is_spectral else row for row in rows)
    values = np.array([np.add.reduceat(row.mean(axis=0), starts) / counts for row in power_rows])
    unit = "Coefficient"
    if is_spectral:
        reference = values.max() if is_audio_file(source) else np.median(values, axis=1, keepdims=True)
        values = 10 * np.log10(values / np.maximum(reference, 1e-300) + 1e-12)
        unit = "dB relative to the peak" if is_audio_file(source) else "dB relative to each row's median"
    draw_scalogram(path, source.name, Plane(values, plane.frequencies, plane.times[starts]), unit, is_spectral)
