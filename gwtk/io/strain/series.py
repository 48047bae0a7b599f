"""Conversion between recordings and NumPy arrays or the time series of gwpy, PyCBC and Bilby."""

from typing import Any

import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.detectors import resolve_channel_name
from gwtk.io.strain.streams import Recording


def from_memory(data: Any, source: str, key: str | None = None, request: StrainRequest | None = None) -> Recording:
    """Return a recording of a copy of `data`, so that the caller may reuse its array. `key` is its key in a dict."""
    request = request or StrainRequest()
    name = str(getattr(data, "name", None) or "")
    if hasattr(data, "strain_data"):  # Bilby's Interferometer, whose name is its detector
        data, name, key = data.strain_data, "", key or name
    name = resolve_channel_name(name, str(getattr(data, "channel", None) or ""), key or "")
    name = name or (request.channels[0] if len(request.channels) == 1 else "Strain")
    if hasattr(data, "t0") and hasattr(data, "times"):
        values, start_gps, unit = data.value, float(data.t0.to_value("s")), str(data.unit or "")
        sample_interval_s = (
            float(data.dt.to_value("s"))
            if hasattr(data, "dt")
            else compute_sample_interval(data.times.to_value("s"), name)
        )
    elif hasattr(data, "start_time") and hasattr(data, "delta_t"):
        values, start_gps, sample_interval_s, unit = data.numpy(), float(data.start_time), float(data.delta_t), ""
    elif hasattr(type(data), "time_domain_strain"):
        try:
            values = np.asarray(data.time_domain_strain)
        except ValueError as error:
            raise GwtkError(f"The Bilby interferometer of {name} contains no strain.") from error
        start_gps, sample_interval_s, unit = float(data.start_time), 1 / float(data.sampling_frequency), ""
    elif type(data) is np.ndarray or isinstance(data, np.memmap):
        if request.sample_rate is None:
            raise GwtkError("An array does not specify its sample rate. Set it with sample_rate=.")
        values, start_gps, sample_interval_s, unit = data, 0.0, 1 / request.sample_rate, ""
    else:
        raise GwtkError(
            f"Strain must be a path, an array, or a time series of gwpy, PyCBC or Bilby, not {type(data).__name__}."
        )
    if values.ndim != 1 or values.dtype.kind not in "fiuc":
        raise GwtkError(
            f"{name} contains {values.dtype} of shape {values.shape}. Expected a 1-D array of real numbers."
        )
    start_gps = start_gps or request.start_gps or 0.0
    return Recording(
        source, name, start_gps, sample_interval_s, len(values), np.array(values).__getitem__, unit, in_memory=True
    )


def compute_sample_interval(times: Array, source: str) -> float:
    """Return the sample interval of `times` in seconds, tolerating rounding errors of up to 10% of it."""
    interval_s = float(times[-1] - times[0]) / (len(times) - 1)
    if interval_s <= 0 or np.abs(np.diff(times) / interval_s - 1).max() > 0.1:
        raise GwtkError(
            f"The times in {source} do not increase uniformly. Fill the gaps with NaN, or resample the data."
        )
    return (
        1 / round(1 / interval_s)
        if abs(1 / interval_s - round(1 / interval_s)) < 0.01 and interval_s < 1
        else interval_s
    )


def to_series(values: Array, template: Recording, suffix: str = "") -> Any:
    from gwpy.timeseries import TimeSeries

    return TimeSeries(
        values,
        t0=template.start_gps,
        dt=template.sample_interval_s,
        name=template.channel + suffix,
        unit=template.unit,
        copy=False,
    )
