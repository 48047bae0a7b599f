"""``gwtk.transform``, which validates its arguments and applies a transform plugin to an array of samples."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat

from gwtk.config.layers import StrPath, get_default_plugin_name
from gwtk.config.plugin_config import PluginConfig
from gwtk.config.validation import validate_options
from gwtk.core import Array, GwtkError, Options, Plane, Transform
from gwtk.core.protocols import get_capability
from gwtk.core.registry import Registry
from gwtk.dsp.memory import check_memory
from gwtk.dsp.threads import parallel_map


class FrequencyGrid(Options):
    """The log-spaced frequencies of a scalogram's rows, in Hz."""

    fmin: PositiveFloat = 20.0
    fmax: PositiveFloat | None = None
    """Default: the Nyquist frequency."""
    rows: int = Field(128, ge=1, le=16384)


class _TransformArguments(FrequencyGrid):
    sample_rate: PositiveFloat


def transform(
    x: ArrayLike,
    sample_rate: float,
    name: str | type[Transform] | Transform | None = None,
    *,
    fmin: float = 20.0,
    fmax: float | None = None,
    rows: int = 128,
    registry: StrPath | None = None,
    **options: object,
) -> Plane:
    """Return the scalogram of the real samples `x` at `rows` log-spaced frequencies from `fmin` to `fmax` Hz.

    `name` selects the transform plugin (None selects the default), and further keyword arguments are its options.
    `fmax` defaults to the Nyquist frequency. The result has ``values`` of shape (rows, columns), increasing
    ``frequencies`` in Hz, and ``times`` in seconds from the first sample. For a batch of shape (signals, samples),
    ``values`` has shape (signals, rows, columns). The Morlet transforms return complex values, and zero-pad `x`.

    >>> gwtk.transform(np.ones(16000), 16000, "cwth", hop=128, fmax=5000).values.shape
    (128, 125)
    """
    sample_rate_hz = getattr(sample_rate, "value", sample_rate)
    arguments = validate_options(
        _TransformArguments, {"sample_rate": sample_rate_hz, "fmin": fmin, "fmax": fmax, "rows": rows}
    )
    plugin = PluginConfig.from_settings(
        Registry.discover_plugins(registry),
        "transform",
        {"name": name or get_default_plugin_name("transform"), **options},
    ).build_plugin()
    return apply_transform(plugin, np.asarray(x), arguments.sample_rate, arguments)


def apply_transform(plugin: Transform, samples: Array, sample_rate: float, grid: FrequencyGrid) -> Plane:
    """Validate `samples` and `grid`, and transform one signal or a batch of shape (signals, samples)."""
    nyquist_hz = sample_rate / 2
    f_max_hz = grid.fmax or nyquist_hz
    if not 1e-6 * nyquist_hz <= grid.fmin <= f_max_hz <= nyquist_hz:
        raise GwtkError(
            f"The band from fmin={grid.fmin:g} to fmax={f_max_hz:g} Hz is invalid. It must have fmin <= fmax, and lie "
            f"between {1e-6 * nyquist_hz:g} Hz and the Nyquist frequency, {nyquist_hz:g} Hz."
        )
    is_transposed = samples.ndim == 2 and samples.shape[1] <= 8 < samples.shape[0]
    if samples.ndim not in (1, 2) or is_transposed or not samples.size or samples.dtype.kind not in "fiu":
        raise GwtkError(
            "The samples must be a non-empty real array of shape (samples,) or (signals, samples), not "
            f"{samples.dtype} of shape {samples.shape}."
        )
    if not np.isfinite(samples).all():
        raise GwtkError(f"Sample {np.argmin(np.isfinite(samples)) % samples.shape[-1]} is NaN or infinite.")
    frequencies = _get_log_spaced_frequencies(grid.fmin, f_max_hz, grid.rows).copy()
    if samples.ndim == 1 or get_capability(plugin, "takes_batches"):
        return plugin.transform(samples, sample_rate, frequencies)
    return _transform_each_signal(plugin, samples, sample_rate, frequencies)


def _transform_each_signal(plugin: Transform, signals: Array, sample_rate: float, frequencies: Array) -> Plane:
    first_plane = plugin.transform(signals[0], sample_rate, frequencies)
    check_memory(len(signals) * first_plane.values.nbytes, f"A batch of {len(signals)} scalograms")
    values = np.empty((len(signals), *first_plane.values.shape), first_plane.values.dtype)

    def store_signal(index: int) -> None:
        values[index] = (plugin.transform(signals[index], sample_rate, frequencies) if index else first_plane).values

    parallel_map(store_signal, range(len(signals)))
    return first_plane.with_values(values)


_get_log_spaced_frequencies = lru_cache(maxsize=32)(np.geomspace)
"""Cached because `np.geomspace` takes as long as a short transform."""
