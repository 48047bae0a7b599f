"""Contract checks for transforms, mask scorers and reconstructors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gwtk.config.method_options import MaskOptions
from gwtk.core import Array, Candidate, Plane, Segment
from gwtk.core.protocols import get_capability
from gwtk.dsp.whitening import NoiseAsd
from gwtk.method.localization.excess_masks import create_ellipse_mask
from gwtk.method.localization.mask import soften_edges
from gwtk.testing.common import CheckFunction, assert_condition, build_common_checks

_SAMPLE_RATE_HZ = 2048.0
_FREQUENCIES_HZ = np.geomspace(24, 768, 41)


def _generate_noise(sample_count: int = 16 * 2048) -> Array:
    return np.random.default_rng(0).standard_normal(sample_count)


def _compute_transform_outputs(plugin: Any, samples: Array) -> dict[str, Plane]:
    return {
        "transform": plugin.transform(samples, _SAMPLE_RATE_HZ, _FREQUENCIES_HZ.copy()),
        "power": plugin.power(samples, _SAMPLE_RATE_HZ, _FREQUENCIES_HZ.copy(), 0.01),
    }


def check_axes_match_values(plugin: Any) -> None:
    for sample_count in (1021, 8192):
        for method_name, plane in _compute_transform_outputs(plugin, _generate_noise(sample_count)).items():
            assert_condition(isinstance(plane, Plane), f"{method_name}() must return a Plane")
            times, expected_shape = plane.times, (len(_FREQUENCIES_HZ), len(plane.times))
            assert_condition(
                plane.values.shape == expected_shape,
                f"{method_name}() returned values of shape {plane.values.shape}; expected {expected_shape}",
            )
            assert_condition(
                len(plane.frequencies) == len(_FREQUENCIES_HZ) and (np.diff(plane.frequencies) > 0).all(),
                f"{method_name}() must return {len(_FREQUENCIES_HZ)} frequencies in ascending order",
            )
            assert_condition(np.isfinite(plane.values).all(), f"{method_name}() returned NaN or infinite values")
            step_s = times[1] - times[0]
            assert_condition(
                step_s > 0 and np.allclose(np.diff(times), step_s),
                f"the times of {method_name}() must be ascending and evenly spaced",
            )
            covers_input = abs(times[0]) <= step_s and abs(times[-1] - sample_count / _SAMPLE_RATE_HZ) <= 2 * step_s
            assert_condition(
                covers_input, f"the times of {method_name}() must be in seconds, from the first sample to the last"
            )
    assert_condition(
        np.isrealobj(plane.values) and (plane.values >= 0).all(), "power() must return real, non-negative values"
    )


def check_tone_peaks_at_its_frequency(plugin: Any) -> None:
    noise = _generate_noise(1 << 16)
    for row in (10, 28) if get_capability(plugin, "spectral") else ():
        for method_name, plane in _compute_transform_outputs(plugin, noise).items():
            tone_hz = plane.frequencies[row]
            tone_plane = _compute_transform_outputs(
                plugin, np.sin(2 * np.pi * tone_hz * np.arange(len(noise)) / _SAMPLE_RATE_HZ)
            )[method_name]
            levels = np.abs(tone_plane.values).mean(axis=1)
            peak_hz = tone_plane.frequencies[levels.argmax()]
            has_peak = levels[row - 1 : row + 2].max() >= 0.999 * levels.max() and levels[row] > 2 * np.median(levels)
            assert_condition(
                has_peak,
                f"{method_name}() has no distinct peak for a {tone_hz:.1f} Hz tone; its maximum is at {peak_hz:.1f} Hz",
            )


def check_burst_peaks_at_its_time(plugin: Any) -> None:
    samples = _generate_noise() * (0.01 + (np.abs(np.arange(16 * 2048) / _SAMPLE_RATE_HZ - 5) < 0.25))
    for method_name, plane in _compute_transform_outputs(plugin, samples).items():
        values = np.abs(plane.values[-10:] if get_capability(plugin, "spectral") else plane.values[:1])
        deviation = np.abs(values - np.median(values, axis=1, keepdims=True)).sum(axis=0)
        peak_time_s = plane.times[deviation.argmax()]
        assert_condition(abs(peak_time_s - 5) < 0.4, f"{method_name}() peaks at {peak_time_s:.2f} s for a burst at 5 s")


def _build_candidate(threshold: float = 0.3) -> Candidate:
    y, x = np.mgrid[:64, :64]
    plane = Plane(np.exp(-((x - 30) ** 2 + (y - 25) ** 2) / 60), np.geomspace(10, 1000, 64), np.linspace(-1, 1, 64))
    return Candidate(threshold, plane.values >= threshold, plane, plane.with_values(plane.values**2))


def check_score_is_finite_for_any_mask(plugin: Any) -> None:
    for mask_type, threshold in (("a partial", 0.3), ("an empty", 1.1), ("a full", 0)):
        score = plugin.score(_build_candidate(threshold))
        assert_condition(
            np.ndim(score) == 0 and np.isfinite(score),
            f"score() returned {score} for {mask_type} mask; expected a finite scalar",
        )


def _build_masks() -> dict[str, Plane]:
    """Return one mask of each type that the pipeline produces, for a burst at 120 Hz and 0 s."""
    frequencies, times = np.geomspace(10, 2000, 192), np.linspace(-1, 1, 192)
    is_in_box = np.outer((frequencies > 70) & (frequencies < 200), np.abs(times) < 0.1)
    images = {"binary": is_in_box, "soft": soften_edges(is_in_box, MaskOptions()), "full": np.ones(is_in_box.shape)}
    masks = {mask_type: Plane(values.astype(np.float32), frequencies, times) for mask_type, values in images.items()}
    return masks | {"single-tile": create_ellipse_mask(0, 120, 0.02)}


def _generate_burst() -> Array:
    """Return a 120 Hz sine-Gaussian with SNR 40, centred in 16 s of samples."""
    times = np.arange(16 * 2048) / _SAMPLE_RATE_HZ - 8
    burst = np.exp(-((times / 0.03) ** 2)) * np.sin(2 * np.pi * 120 * times)
    return np.asarray(40 * burst / np.linalg.norm(burst))


def _build_segment() -> Segment:
    return Segment(_generate_noise() + _generate_burst(), _SAMPLE_RATE_HZ, -8)


def _reconstruct_glitch(plugin: Any, mask: Plane) -> Array:
    components = np.atleast_2d(plugin.reconstruct(_build_segment(), mask))
    assert_condition(
        components.shape[1:] == _generate_burst().shape,
        f"reconstruct() returned shape {components.shape}; expected one value per sample of the segment",
    )
    assert_condition(
        np.isrealobj(components) and np.isfinite(components).all(), "reconstruct() must return real, finite values"
    )
    return np.asarray(components.sum(axis=0))


def check_estimate_is_zero_for_an_empty_mask(plugin: Any) -> None:
    full_mask = _build_masks()["full"]
    assert_condition(
        np.abs(_reconstruct_glitch(plugin, full_mask.with_values(0 * full_mask.values))).max() < 1e-6,
        "reconstruct() returned a non-zero estimate for an all-zero mask",
    )


def check_glitch_is_recovered_with_each_mask_type(plugin: Any) -> None:
    for mask_type, mask in _build_masks().items():
        recovered_fraction = _reconstruct_glitch(plugin, mask) @ _generate_burst() / 40**2
        assert_condition(
            0.7 < recovered_fraction < 1.3,
            f"recovered {recovered_fraction:.0%} of the glitch with a {mask_type} mask; expected 70% to 130%",
        )


class _RecordingReconstructor:
    """A proxy that records a reconstructor's exceptions, whose tracebacks the pipeline discards."""

    def __init__(self, plugin: Any) -> None:
        self._plugin, self.exceptions = plugin, list[BaseException]()
        errors_method = get_capability(plugin, "errors")
        self.errors = partial(self._call_method, errors_method) if errors_method else None

    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        return self._call_method(self._plugin.reconstruct, segment, mask)

    def _call_method(self, method: Callable[..., Array], *arguments: Any) -> Array:
        try:
            return method(*arguments)
        except (Exception, SystemExit) as error:
            self.exceptions.append(error)
            raise


def check_adjacent_signal_is_preserved(plugin: Any) -> None:
    from gwtk.pipeline.runner import run
    from gwtk.simulation.injections import simulate

    blip = simulate(classes=["Blip"], count=1, snr=(60, 60), sample_rate=1024)
    signal = np.roll(simulate(classes=["Chirp"], count=1, snr=(20, 20), sample_rate=1024, seed=1).injected, 100)
    proxy = _RecordingReconstructor(plugin)
    result = run(blip.strain + signal, blip.injections[0].gps, reconstructor=proxy, model="fast")
    if proxy.exceptions:
        raise proxy.exceptions[0]
    assert_condition(
        result.rows[0]["status"] == "subtracted", f"a blip with SNR 60 was not subtracted: {result.rows[0]['reason']}"
    )
    noise_asd = NoiseAsd.from_samples(blip.samples, 1024)
    whitened_error, whitened_signal = (
        noise_asd.whiten(samples, taper_s=1)
        for samples in (result.channels[0].read("glitch", slice(None)) - blip.injected, signal)
    )
    assert_condition(
        abs(lost_fraction := whitened_error @ whitened_signal / (whitened_signal @ whitened_signal)) < 0.2,
        f"{lost_fraction:.0%} of a CBC signal adjacent to the glitch was subtracted; the limit is 20%",
    )


CHECKS_BY_KIND: dict[str, list[CheckFunction]] = {
    "transform": [
        check_axes_match_values,
        check_tone_peaks_at_its_frequency,
        check_burst_peaks_at_its_time,
        *build_common_checks("transform", lambda: (_generate_noise(4096), _SAMPLE_RATE_HZ, _FREQUENCIES_HZ.copy())),
    ],
    "scorer": [check_score_is_finite_for_any_mask, *build_common_checks("score", lambda: (_build_candidate(),))],
    "reconstructor": [
        check_estimate_is_zero_for_an_empty_mask,
        check_glitch_is_recovered_with_each_mask_type,
        check_adjacent_signal_is_preserved,
        *build_common_checks("reconstruct", lambda: (_build_segment(), _build_masks()["soft"])),
    ],
}
