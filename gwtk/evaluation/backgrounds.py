"""Simulated or real noise for injections, with its whitening and colouring filters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from gwtk.core import Array, GwtkError
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.tiles import QTiles
from gwtk.dsp.whitening import HIGHPASS_HZ
from gwtk.io.strain.streams import Recording, SampleBlock, StrainStream
from gwtk.method.conditioning.whitening import UnusableDataError, whiten_strain
from gwtk.pipeline.options import RunOptions
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WAVEFORM_DURATION_S

_SIMULATED_DURATION_S = 32
_MAX_BACKGROUND_SNR, _VETO_HALF_WINDOW_S = 6.0, 2.5
"""An injection time in real noise is vetoed if a tile within the half-window reaches this SNR."""
_MAX_ATTEMPTS = 50


@dataclass(frozen=True)
class Background:
    samples: Array
    sample_rate: float
    centre_index: int
    """Sample index of the injection time."""
    smooth_asd: Callable[[Array], Array] = np.ones_like
    """Returns the noise ASD without spectral lines, given frequencies in Hz."""
    whitening_gain: Callable[[Array], Array] = np.ones_like
    """Returns the gain of the whitening filter, given frequencies in Hz."""

    def whiten_waveform(self, strain: Array) -> Array:
        return self._apply_filter(strain, self.whitening_gain)

    def colour_waveform(self, waveform: Array, snr: float) -> Array:
        """Convert a centred, whitened `waveform` to strain with optimal SNR `snr` at `centre_index`."""
        padded_waveform = np.zeros(len(self.samples))
        SampleBlock(self.centre_index - len(waveform) // 2, waveform).add_to(padded_waveform, 0)
        strain = self._apply_filter(padded_waveform, self.smooth_asd)
        return strain * (snr / np.linalg.norm(self.whiten_waveform(strain))) if waveform.any() else strain

    def build_stream(self, injected_strain: Array) -> StrainStream:
        """Return the noise plus `injected_strain` as a stream with time zero at `centre_index`."""
        samples, sample_interval_s = self.samples + injected_strain, 1 / self.sample_rate
        return StrainStream(
            (
                Recording(
                    "injection",
                    "Strain",
                    -self.centre_index * sample_interval_s,
                    sample_interval_s,
                    len(samples),
                    samples.__getitem__,
                ),
            )
        )

    def _apply_filter(self, samples: Array, gain: Callable[[Array], Array]) -> Array:
        fft_length = fft.next_fast_len(len(samples), real=True)
        filtered_samples: Array = fft.irfft(
            fft.rfft(samples, fft_length) * gain(fft.rfftfreq(fft_length, 1 / self.sample_rate)), fft_length
        )
        return filtered_samples[: len(samples)]


def simulate_background(rng: np.random.Generator, sample_rate: int, *, white: bool) -> Background:
    noise = rng.standard_normal(_SIMULATED_DURATION_S * sample_rate)
    if white:
        return Background(noise, sample_rate, len(noise) // 2)
    noise_curve = NoiseCurve()
    return Background(
        noise_curve.colour_samples(noise, sample_rate),
        sample_rate,
        len(noise) // 2,
        NoiseCurve(lines=()).compute_asd,
        lambda f: compute_cosine_ramp(f, *HIGHPASS_HZ) / noise_curve.compute_asd(f) / np.sqrt(sample_rate / 2),
    )


def sample_real_background(
    rng: np.random.Generator, streams: Sequence[StrainStream], options: RunOptions
) -> Background:
    """Return the data around a random time in `streams` that has no nearby transient."""
    durations_s = np.array([stream.end_gps - stream.start_gps for stream in streams])
    for _ in range(_MAX_ATTEMPTS):
        stream = streams[rng.choice(len(streams), p=durations_s / durations_s.sum())]
        try:
            data = whiten_strain(stream, gps := rng.uniform(stream.start_gps, stream.end_gps), options)
        except UnusableDataError:
            continue
        has_margin = min(-data.valid_interval[0], data.valid_interval[1]) >= WAVEFORM_DURATION_S / 2
        if (
            has_margin
            and QTiles(data.segment).find_loudest(-_VETO_HALF_WINDOW_S, _VETO_HALF_WINDOW_S).snr < _MAX_BACKGROUND_SNR
        ):
            noise_asd, centre_index = data.noise_asd, stream.to_index(gps) - data.contiguous_strain.offset
            return Background(
                data.contiguous_strain.values,
                stream.sample_rate,
                centre_index,
                noise_asd.compute_trend,
                noise_asd.compute_whitening_gain,
            )
    raise GwtkError(
        f"No valid injection time was found in {streams[0].format_source(0)} after {_MAX_ATTEMPTS} attempts. Provide "
        f"at least {WAVEFORM_DURATION_S + 2:g} s of data with no transient within {_VETO_HALF_WINDOW_S:g} s "
        "of its centre."
    )
