"""The PSD at a trigger depends on the raw strain alone, and transients do not bias it."""

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.series import from_memory
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.whitening import whiten_strain
from gwtk.pipeline.inputs.run_data import open_streams
from gwtk.pipeline.options import RunOptions
from gwtk.simulation.noise import NoiseCurve

RATE, START_GPS = 1024, 1_400_000_000.25
TIMES = np.arange(96 * RATE) / RATE
WHITE_NOISE = np.random.default_rng(2).standard_normal(len(TIMES))


def make_scattering_train(amplitude, period_s=3.7):
    """Return whitened arches with three harmonics up to about 20, 30 and 40 Hz, present for 60% of each period."""
    angle = np.clip((TIMES % period_s / period_s - 0.5) / 0.6, -0.5, 0.5) * np.pi
    cycles = 0.6 * period_s / np.pi * np.sin(angle)
    cycles *= 1 + 0.15 * np.sin(TIMES // period_s)
    return amplitude * np.cos(angle) ** 2 * sum(np.cos(2 * np.pi * peak_hz * cycles) for peak_hz in (20, 30, 40))


def open_stream(strain):
    series = TimeSeries(strain, t0=START_GPS, sample_rate=RATE, name="L1:Strain")
    return open_streams(RunOptions(), (), [from_memory(series, "series")])[0]


def compute_band_ratio(noise_asd, reference, low_hz, high_hz):
    in_band = (noise_asd.frequencies > low_hz) & (noise_asd.frequencies < high_hz)
    return np.exp(np.log(noise_asd.amplitude / reference.amplitude)[in_band].mean())


@pytest.mark.parametrize("amplitude", [0.5, 5])
def test_psd_is_unbiased_by_train_that_contaminates_every_periodogram(amplitude):
    strain = WHITE_NOISE + make_scattering_train(amplitude)
    reference = NoiseAsd.from_samples(WHITE_NOISE, RATE)
    assert compute_band_ratio(NoiseAsd._estimate_median_welch(strain, RATE, False), reference, 15, 40) > 1.3
    assert compute_band_ratio(NoiseAsd.from_samples(strain, RATE), reference, 15, 40) == pytest.approx(1, abs=0.12)


def test_psd_is_unbiased_in_gaussian_noise():
    noise_asd = NoiseAsd.from_samples(WHITE_NOISE, RATE)
    assert np.mean(noise_asd.amplitude[noise_asd.frequencies > 10] ** 2) == pytest.approx(1, abs=0.02)


def test_psd_keeps_line_inside_contaminated_band():
    stationary = WHITE_NOISE + 3 * np.sin(2 * np.pi * 35 * TIMES)
    noise_asd = NoiseAsd.from_samples(stationary + make_scattering_train(1), RATE)
    assert compute_band_ratio(noise_asd, NoiseAsd.from_samples(stationary, RATE), 34.9, 35.1) == pytest.approx(
        1, abs=0.25
    )


def test_whitener_is_independent_of_subtracted_glitches():
    noise, train = (NoiseCurve().colour_samples(samples, RATE) for samples in (WHITE_NOISE, make_scattering_train(2)))
    stream, gps = open_stream(noise * np.interp(TIMES, [52, 53], [1, 3]) + train), START_GPS + 48
    raw, cleaned = (
        whiten_strain(stream, gps, RunOptions(), subtracted) for subtracted in ([], [SampleBlock(0, train)])
    )
    assert np.array_equal(raw.noise_asd.amplitude, cleaned.noise_asd.amplitude)
    assert np.array_equal(raw.whitener.drift.levels, cleaned.whitener.drift.levels)
    assert np.allclose(raw.subtract_and_whiten(SampleBlock(0, train)).samples, cleaned.segment.samples)


def test_adjacent_triggers_get_matching_psds():
    stream = open_stream(NoiseCurve().colour_samples(WHITE_NOISE + make_scattering_train(1), RATE))
    first, same_cell, next_cell = (
        whiten_strain(stream, START_GPS + time_s, RunOptions()).noise_asd for time_s in (48, 49.3, 50.1)
    )
    assert np.array_equal(first.amplitude, same_cell.amplitude)
    assert compute_band_ratio(next_cell, first, 15, 40) == pytest.approx(1, abs=0.03)


def test_scattering_cluster_is_not_notched_as_wandering_line(data_directory):
    (stream,) = open_streams(RunOptions(), [str(data_directory / "events" / "GW190929_012149_H1.hdf5")], [])
    assert [
        whiten_strain(stream, stream.start_gps + time_s, RunOptions()).disturbances for time_s in (3.3, 6.3, 8)
    ] == [[]] * 3
