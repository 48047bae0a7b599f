"""Matching pursuit with parametric components, each seeded at the loudest residual pixel in the glitch's region.

See Mallat and Zhang (1993), doi:10.1109/78.258082.
"""

from dataclasses import replace

import numpy as np
from pydantic import PositiveInt
from scipy import fft, special

from gwtk.core import Array, Component, Plane, Reconstructor, Segment
from gwtk.core import Options as BaseOptions
from gwtk.dsp.spectrograms import Pixel, find_loud_pixels
from gwtk.plugins.reconstructors.adaptive.arch import Arch, fit_arch
from gwtk.plugins.reconstructors.adaptive.components import (
    Domain,
    PolynomialComponent,
    fit_pulse,
    fit_track,
    refine_component,
)
from gwtk.plugins.reconstructors.adaptive.continuation import continue_track
from gwtk.plugins.reconstructors.adaptive.downsampling import downsample_segment, resample_series
from gwtk.plugins.reconstructors.adaptive.low_band import LowBand
from gwtk.plugins.reconstructors.adaptive.region import Region
from gwtk.plugins.reconstructors.adaptive.scatterer_motion import find_scatterer_motion
from gwtk.plugins.reconstructors.adaptive.spectral_subtraction import estimate_excess
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


class AdaptiveReconstructor(Component, Reconstructor):
    tuning = TUNING

    class Options(BaseOptions):
        margin: float = -2.0
        """A component's penalized SNR² must exceed 2 ln A by this much, where A is its region's area in s Hz."""
        parts: PositiveInt = 30
        """The maximum number of components."""

    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        """Return one row per component, and one more for noise-like power if there is any."""
        region = Region.from_mask(mask)
        model = GlitchModel(downsample_segment(segment, region.mask_f_max_hz))
        while len(model.components) < self.options.parts and model.sample_count < TUNING.max_total_sample_count:
            if not model.add_component(region, self.options.margin):
                break
            model.add_continuations(self.options.parts)
            region = region.expand_around(model.components)
        model.refit_components(list(range(len(model.components))))
        if model.components:
            model.average_first_component()
        connected = region.select_connected(model.components)
        if len(connected) >= TUNING.min_excess_search_component_count:
            model.subtract_excess(region)
        rows = np.zeros((len(connected) + 1, len(model.excess)), np.float32)
        rows[-1] = model.excess
        for row, component in zip(rows, connected, strict=False):
            row[component.span] = component.samples
        return resample_series(model.apply_response(rows[rows.any(axis=1)]), len(segment.samples))


class GlitchModel:
    """The fitted components and their residual.

    Components model the glitch before the whitening filter's ripple and notches, which make a short glitch ring.
    `apply_response` applies that fine structure, and `deconvolved_residual` is the residual without it.
    """

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.components: list[PolynomialComponent | Arch] = []
        self.excess = np.zeros(len(segment.samples), np.float32)
        """The estimate of noise-like power."""
        self._seeds: list[Pixel] = []
        self._time_domain = Domain.from_time_span(segment, segment.span(-TUNING.half_window_s, TUNING.half_window_s))
        self._spectrum = self._residual_spectrum = fft.rfft(segment.samples.astype(np.float32))
        response = np.ones(len(self._spectrum)) if segment.response is None else segment.response
        self._response = response.astype(np.float32)
        self._inverse_response = self._response / np.maximum(self._response**2, TUNING.min_response_power_gain)
        self.residual = segment
        self.deconvolved_residual = fft.irfft(self._spectrum * self._inverse_response, len(segment.samples))

    @property
    def sample_count(self) -> int:
        return sum(len(component.samples) for component in self.components)

    def apply_response(self, samples: Array) -> Array:
        return np.asarray(fft.irfft(fft.rfft(samples) * self._response, samples.shape[-1]))

    def add_component(self, region: Region, margin: float) -> bool:
        """Fit a component at the loudest pixel in `region`, add it if it is significant, and return whether it is."""
        start, end = region.compute_time_range()
        if start >= end:
            return False
        seeds = find_loud_pixels(self.residual, (start, end), TUNING.min_seed_snr_squared, region.contains)
        if not seeds:
            return False
        seed = seeds[0]
        scored = [(self._compute_penalized_snr_squared(fit), fit) for fit in self._fit_candidates(seed)]
        penalized_snr_squared, component = max(scored, key=lambda pair: pair[0])
        duration_s = max(seed.window_s, component.box.t_end - component.box.t_start)
        area = region.compute_area(self.segment.sample_rate / 2, min_duration_s=duration_s)
        if penalized_snr_squared < 2 * np.log(area) + margin:
            return False
        self._seeds.append(seed)
        self._append_component(component)
        return True

    def add_continuations(self, max_count: int) -> None:
        """Continue the last component from both ends if it is a track, up to `max_count` components in total."""
        last = self.components[-1]
        for direction in (-1, 1):
            track = last
            while len(self.components) < max_count and isinstance(track, PolynomialComponent):
                component = continue_track(track, direction, self.deconvolved_residual)
                # The junction fixes the frequency, so that parameter has no penalty.
                if component is None or self._compute_penalized_snr_squared(component) < -TUNING.parameter_penalty:
                    break
                self._append_component(component)
                track = self.components[-1]

    def refit_components(self, indices: list[int]) -> None:
        """Fit each of these components to the data minus all other components (backfitting)."""
        for index in indices:
            if isinstance(previous := self.components[index], Arch):
                self._update_residual()
                self.components[index] = previous.refit_harmonics(self._extract_low_band())
                self._update_residual()
                continue
            self.deconvolved_residual[previous.span] += previous.samples
            self.components[index] = refined = refine_component(
                previous.domain, previous.waveform, self.deconvolved_residual
            )
            self.deconvolved_residual[refined.span] -= refined.samples
        self._update_residual()

    def average_first_component(self) -> None:
        """Replace a short first component by the weighted mean of a track and two pulse fits (model averaging).

        No model matches a real pulse exactly, and their errors partly cancel.
        """
        seed, component = self._seeds[0], self.components[0]
        if isinstance(component, Arch) or not _is_broadband(seed):
            return
        samples = self.deconvolved_residual.copy()
        samples[component.span] += component.samples
        fits = [
            component,
            fit_pulse(self.segment, seed, samples, np.sqrt),
            fit_pulse(self.segment, seed, samples)
            if component.domain is self._time_domain
            else fit_track(self._time_domain, seed, samples),
        ]
        weights = special.softmax([fit.penalized_snr_squared / TUNING.averaging_scale_snr_squared for fit in fits])
        mean = np.zeros(len(samples))
        for fit, weight in zip(fits, weights, strict=True):
            mean[fit.span] += weight * fit.samples
        span = slice(min(fit.span.start for fit in fits), max(fit.span.stop for fit in fits))
        self.components[0] = replace(component, span=span, samples=mean[span])
        self._update_residual()

    def subtract_excess(self, region: Region) -> None:
        """Move the noise-like power in `region` from the residual to `excess`."""
        model = self.segment.samples - self.residual.samples
        for _ in range(TUNING.refinement_iteration_count):
            if (excess := estimate_excess(self.segment.with_samples(self.deconvolved_residual), model, region)) is None:
                break
            self.excess += excess
            self._update_residual()

    def _append_component(self, component: PolynomialComponent | Arch) -> None:
        self.components.append(component)
        self._update_residual()
        self.refit_components([len(self.components) - 1])

    def _compute_penalized_snr_squared(self, component: PolynomialComponent | Arch) -> float:
        """Return the matched-filter SNR² of `component` minus its penalty.

        It is measured on the residual, because the deconvolved noise is not white.
        """
        samples = np.zeros_like(self.excess)
        samples[component.span] = component.samples
        template = self._response * fft.rfft(samples)
        overlap, norm = (float(np.vdot(template, series).real) for series in (self._residual_spectrum, template))
        return 2 / len(samples) * overlap**2 / (norm + 1e-30) - component.penalty

    def _fit_candidates(self, seed: Pixel) -> list[PolynomialComponent | Arch]:
        """Fit a track at `seed`, and also a pulse and an arch if they are plausible."""
        track = fit_track(self._time_domain, seed, self.deconvolved_residual)
        candidates: list[PolynomialComponent | Arch] = [track]
        if _is_broadband(seed):
            candidates.append(fit_pulse(self.segment, seed, self.deconvolved_residual))
        if _is_arch_candidate(seed, track):
            data, time_s = self._extract_low_band(), float(np.average(track.ridge.times, weights=track.ridge.energies))
            candidates.append(fit_arch(data, find_scatterer_motion(data, time_s, seed.frequency_hz)))
        return candidates

    def _extract_low_band(self) -> LowBand:
        return LowBand.from_spectrum(self.segment, self._residual_spectrum, self._response)

    def _update_residual(self) -> None:
        total = self.excess.copy()
        for component in self.components:
            total[component.span] += component.samples
        self._residual_spectrum = self._spectrum - self._response * fft.rfft(total)
        self.residual = self.segment.with_samples(fft.irfft(self._residual_spectrum, len(total)))
        self.deconvolved_residual = fft.irfft(self._residual_spectrum * self._inverse_response, len(total))


def _is_broadband(seed: Pixel) -> bool:
    return seed.frequency_hz * seed.window_s <= TUNING.max_pulse_cycle_count


def _is_arch_candidate(seed: Pixel, track: PolynomialComponent) -> bool:
    """Return whether `track` is significant, long, and low enough for its second harmonic to be in the low band."""
    is_long = seed.frequency_hz * (track.box.t_end - track.box.t_start) > TUNING.min_arch_cycle_count
    return track.penalized_snr_squared >= 0 and is_long and 2 * seed.frequency_hz <= TUNING.low_band_hz
