"""GWOSC's and gwpy's HDF5 layouts. They are read in slices with h5py, because gwpy loads a whole file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.io.atomic import replace_atomically
from gwtk.io.strain.channels import NoDataError, StrainRequest, select_channels
from gwtk.io.strain.detectors import resolve_channel_name
from gwtk.io.strain.masks import MASK_KINDS, MaskKind, QualityMask, get_mask_channel, is_mask_channel
from gwtk.io.strain.streams import Recording

ChannelDatasets = list[tuple[h5py.Dataset, dict[str, Any]]]
"""The datasets of one channel, each with keyword arguments for its `Recording`."""
_GWOSC_MASK_PREFIXES: dict[MaskKind, str] = {"DQMASK": "quality/simple/DQ", "INJMASK": "quality/injections/Inj"}


def open_hdf5(path: str, request: StrainRequest | None) -> list[Recording]:
    """Return a recording for each dataset of the selected channels, or of all channels if `request` is None."""
    with h5py.File(path, "r") as file:
        datasets_by_channel = (
            _find_gwosc_datasets(file)
            if "strain/Strain" in file and "meta/Detector" in file
            else _find_gwpy_datasets(file, path)
        )
        return [
            Recording(
                path,
                name,
                reader=partial(_read_dataset, Path(path).resolve(), dataset.name),
                sample_count=len(dataset),
                **recording_fields,
            )
            for name in (
                select_channels(path, list(datasets_by_channel), request.channels) if request else datasets_by_channel
            )
            for dataset, recording_fields in datasets_by_channel[name]
        ]


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file that atomically replaces `path` when it is complete."""
    with replace_atomically(path) as temporary_path, _DeferredErrorFile(temporary_path, "w+") as raw_file:
        with h5py.File(raw_file, "w") as file:
            yield file
        if raw_file.error:
            raise raw_file.error


class _DeferredErrorFile(io.FileIO):
    """Defers a write error until HDF5 has closed the file, because the error would crash the HDF5 library."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data)
        while remaining and not self.error:
            remaining = remaining[self._call_deferring_error(super().write, remaining) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return self._call_deferring_error(super().truncate, size)

    def _call_deferring_error(self, function: Callable[[Any], int], argument: Any) -> int:
        try:
            return function(argument)
        except OSError as error:
            self.error = error
            return 0


def create_series(file: h5py.File, name: str, template: Recording, dtype: Any) -> h5py.Dataset:
    """Create a zero-filled dataset in gwpy's layout with the time axis of `template`. Unwritten chunks use no space."""
    dataset = file.create_dataset(
        name.replace("/", "_"), (template.sample_count,), dtype, chunks=(min(template.sample_count, 1 << 16),)
    )
    dataset.attrs.update(name=name, x0=template.start_gps, dx=template.sample_interval_s, xunit="s", unit=template.unit)
    return dataset


def write_masks(file: h5py.File, recording: Recording) -> None:
    """Write each mask as a state vector in gwpy's layout and, for the file's first recording, in GWOSC's."""
    for mask in recording.masks:
        name, prefix = get_mask_channel(recording.channel, mask.kind), _GWOSC_MASK_PREFIXES[mask.kind]
        dataset = file.create_dataset(f"{name.replace('/', '_')}{f'-{len(file)}' * (name in file)}", data=mask.values)
        dataset.attrs.update(name=name, x0=mask.start_gps, dx=1.0, xunit="s", bits=list(mask.bit_names))
        if mask.bit_names and f"{prefix}mask" not in file:
            dataset = file.create_dataset(f"{prefix}mask", data=mask.values)
            dataset.attrs.update(Xstart=mask.start_gps, Xspacing=1.0, Xunits="second", Npoints=len(mask.values))
            if "meta/Detector" not in file:
                file["meta/Detector"] = recording.detector or ""
            for suffix in ("Shortnames", "Descriptions"):
                file[prefix + suffix] = np.array([name.encode() for name in mask.bit_names])


def _read_dataset(path: Path, name: str, sample_slice: slice) -> Array:
    with h5py.File(path, "r") as file:
        return np.asarray(file[name][sample_slice])


def _to_str(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _find_gwosc_datasets(file: h5py.File) -> dict[str, ChannelDatasets]:
    dataset = file["strain/Strain"]
    name = _to_str(file["strain/GWOSCmeta"][()]) if "strain/GWOSCmeta" in file else "Strain"
    start_gps = float(dataset.attrs["Xstart"])
    recording_fields = {
        "start_gps": start_gps,
        "sample_interval_s": float(dataset.attrs["Xspacing"]),
        "masks": tuple(
            QualityMask(
                kind, file[f"{prefix}mask"][()], start_gps, tuple(map(_to_str, file.get(f"{prefix}Shortnames", ())))
            )
            for kind, prefix in _GWOSC_MASK_PREFIXES.items()
            if f"{prefix}mask" in file
        ),
    }
    return {f"{_to_str(file['meta/Detector'][()])}:{name}": [(dataset, recording_fields)]}


def _find_gwpy_datasets(file: h5py.File, path: str) -> dict[str, ChannelDatasets]:
    datasets_by_channel: dict[str, ChannelDatasets] = {}

    def add_dataset(name: str, item: Any) -> None:
        attrs = item.attrs
        is_series = isinstance(item, h5py.Dataset) and item.ndim == 1 and "dx" in attrs
        if is_series and _to_str(attrs.get("xunit", "s")) == "s":
            start_gps, sample_interval_s, channel = (
                float(attrs.get("x0", 0)),
                float(attrs["dx"]),
                _to_str(attrs.get("name", name)),
            )
            channel = resolve_channel_name(channel, _to_str(attrs.get("channel", "")))
            existing_intervals = [
                (
                    other_fields["start_gps"],
                    other_fields["start_gps"] + (len(other_dataset) - 1) * other_fields["sample_interval_s"],
                )
                for other_dataset, other_fields in datasets_by_channel.get(channel, ())
            ]
            if not is_mask_channel(channel) and any(
                first_gps <= start_gps + (len(item) - 1) * sample_interval_s and start_gps <= last_gps
                for first_gps, last_gps in existing_intervals
            ):
                channel = f"{channel}_{name}"  # an overlapping dataset is another version, not a continuation
            recording_fields = {
                "start_gps": start_gps,
                "sample_interval_s": sample_interval_s,
                "unit": _to_str(attrs.get("unit", "")),
            }
            datasets_by_channel.setdefault(channel, []).append((item, recording_fields))

    file.visititems(add_dataset)
    if not datasets_by_channel and "triggers" in file:
        raise GwtkError(f"{path} contains triggers, not strain. Pass its directory to --triggers, or repeat that flag.")
    if not datasets_by_channel:
        raise NoDataError(f"{path} contains no time series in GWOSC's or gwpy's layout.")
    for channel, datasets in datasets_by_channel.items():
        masks = [
            QualityMask(
                kind, dataset[()], recording_fields["start_gps"], tuple(map(_to_str, dataset.attrs.get("bits", ())))
            )
            for kind in MASK_KINDS
            for dataset, recording_fields in datasets_by_channel.get(get_mask_channel(channel, kind), ())
        ]
        for dataset, recording_fields in datasets:
            end_gps = recording_fields["start_gps"] + len(dataset) * recording_fields["sample_interval_s"]
            recording_fields["masks"] = tuple(
                mask for mask in masks if recording_fields["start_gps"] - len(mask.values) < mask.start_gps < end_gps
            )
    return {channel: datasets for channel, datasets in datasets_by_channel.items() if not is_mask_channel(channel)}
