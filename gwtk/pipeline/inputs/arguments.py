"""Converts the keywords of ``gwtk.run`` to options, and separates paths from data that is in memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gwtk.config.layers import StrPath
from gwtk.core import Array, GwtkError
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.detectors import parse_channel_detector
from gwtk.io.strain.series import from_memory
from gwtk.io.strain.streams import Recording
from gwtk.pipeline.options import InputOptions

if TYPE_CHECKING:
    import astropy.table
    import gwpy.timeseries
    import pandas
    import pycbc.types

type SeriesInput = StrPath | Array | gwpy.timeseries.TimeSeries | pycbc.types.TimeSeries
type StrainInput = SeriesInput | Sequence[SeriesInput] | Mapping[str, SeriesInput]
"""A path, a series or an array; a list of them; or a dict of them, such as a TimeSeriesDict."""
type TriggerInput = StrPath | Iterable[StrPath] | pandas.DataFrame | astropy.table.Table


def to_input_options(data: Any, gps: Any, triggers: Any, box: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a layer of `InputOptions`. Arguments that are None are omitted, so that a config file's values apply."""
    inputs = {key: value for key, value in keywords.items() if value is not None}
    for keyword, option in {"channel": "channels", "detector": "detectors"}.items():
        if names := _to_list(inputs.pop(keyword, None)):
            inputs[option] = list(map(str, names))
    for keyword, unit in {"start": "s", "sample_rate": "Hz"}.items():
        if keyword in inputs:
            inputs[keyword] = _to_float(inputs[keyword], unit)
    if "protect" in inputs:
        inputs["protect"] = list(map(_to_float, _to_list(inputs["protect"])))
    if "span" in inputs:
        inputs["span"] = _parse_bounds(inputs["span"])
    if "protect_span" in inputs:
        inputs["protect_span"] = _parse_regions(inputs["protect_span"])
    if (segments := inputs.get("segments")) is not None:
        inputs["segments"] = os.fspath(segments) if _is_path(segments) else _parse_regions(segments)
    if isinstance(psd := inputs.get("psd"), Mapping):
        inputs["psd"] = [f"{detector}:{os.fspath(path)}" for detector, path in psd.items()]
    elif psd is not None:
        inputs["psd"] = _to_paths(psd)
    if _list_items(data):
        inputs["data"] = extract_paths(data)
    if any(times is not None for times in (gps, triggers, box)):  # together they replace a config's times
        inputs |= {
            "gps": list(map(_to_float, _to_list(gps))),
            "boxes": _parse_regions(box),
            "triggers": [] if is_table(triggers) else _to_paths(triggers),
        }
    return inputs


def extract_paths(data: Any) -> list[str]:
    """Return the paths in `data`. One whose dict key names a detector is preceded by it, as in ``H1:FILE``."""
    paths = ((parse_channel_detector(key or ""), os.fspath(item)) for key, item in _list_items(data) if _is_path(item))
    return [f"{detector}:{path}" if detector else path for detector, path in paths]


def extract_recordings(data: Any, inputs: InputOptions) -> list[Recording]:
    """Return a recording for each series or array in `data`."""
    series = [(key, item) for key, item in _list_items(data) if not _is_path(item)]
    request = StrainRequest(inputs.channels, inputs.sample_rate, inputs.start)
    return [
        from_memory(item, "series" if len(series) == 1 else f"series-{index}", key, request)
        for index, (key, item) in enumerate(series, 1)
    ]


def is_table(item: Any) -> bool:
    """Return whether `item` is a DataFrame, or a table of astropy or gwpy."""
    return hasattr(item, "columns")


def _list_items(data: Any) -> list[tuple[str | None, Any]]:
    """Return each item of `data`, with its key if `data` is a dict."""
    if isinstance(data, Mapping):
        return [(str(key), item) for key, item in data.items()]
    return [(None, item) for item in (data if isinstance(data, list | tuple) else [data]) if item is not None]


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _to_paths(value: Any) -> list[str]:
    items = _to_list(value)
    if not all(map(_is_path, items)):
        raise GwtkError(f"{value!r:.40} is not a path or a list of paths.")
    return [os.fspath(item) for item in items]


def _is_collection(value: Any) -> bool:
    # A scalar Quantity and a scalar astropy Time define iteration, but raise on it.
    return isinstance(value, Iterable) and not _is_path(value) and getattr(value, "ndim", 1) > 0


def _to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if _is_collection(value) else [value]


def _parse_regions(value: Any) -> list[Any]:
    """Return a list of spans or boxes, from one or several. For a data-quality flag, they are its active segments."""
    items = _to_list(getattr(value, "active", value))
    is_single = items and not _is_collection(items[0]) and not isinstance(items[0], str)
    return list(map(_parse_bounds, [items] if is_single else items))


def _parse_bounds(bounds: Any) -> Any:
    """Convert two times, and a box's frequencies, to floats. Anything else is left to the option's validation."""
    if not _is_collection(bounds):
        return bounds
    return [_to_float(bound, "s" if index < 2 else "Hz") for index, bound in enumerate(bounds)]


def _to_float(value: Any, unit: str = "s") -> float:
    """Convert a number, a Quantity, an astropy Time or a LIGOTimeGPS to a float in `unit`."""
    try:
        if hasattr(value, "jd"):
            return float(value.gps)
        return float(value.to_value(unit) if getattr(value, "unit", "") != "" else value)
    except (TypeError, ValueError) as error:
        expected = "a GPS time in seconds" if unit == "s" else "a frequency in Hz"
        raise GwtkError(f"{value!r:.40} is not {expected}.") from error
