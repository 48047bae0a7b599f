"""The accuracy of the transforms `cwt` and `cwth`, and their rows of ``speed.py``."""

import os
from functools import partial

import numpy as np
from common import print_timing_row, time_calls
from scipy import signal

import gwtk

RATE, BAND, ROW_COUNT, HOP = 16000, {"fmin": 20, "fmax": 5000}, 128, 128


def measure_accuracy():
    samples = np.random.default_rng(0).standard_normal(40_009)
    cwt, cwth = gwtk.transform(samples, RATE, "cwt", **BAND), gwtk.transform(samples, RATE, "cwth", hop=HOP, **BAND)
    errors = []
    for frequency_hz, cwt_row, cwth_row in zip(cwt.frequencies, cwt.values, cwth.values, strict=True):
        scale = 8 * RATE / frequency_hz
        scaled_times = np.arange(-int(3 * scale), int(3 * scale) + 1) / scale
        wavelet = (np.pi * 0.25) ** -0.5 * np.exp(-(scaled_times**2) / 0.25 + 16j * np.pi * scaled_times)
        expected = signal.fftconvolve(samples, wavelet.conj()[::-1], "same") / np.sqrt(scale)
        rms = np.sqrt(np.mean(np.abs(expected) ** 2))
        errors.append([np.abs(cwt_row - expected).max() / rms, np.abs(cwth_row - cwt_row[::HOP]).max() / rms])
    print(
        "Maximum error relative to a row's RMS: cwt from the direct sum {:.1e}, cwth from cwt {:.1e}".format(
            *np.max(errors, 0)
        )
    )


def compare_with_libraries(shape, row_count=ROW_COUNT):
    """Print the times of `cwt` and `cwth` for an input of this `shape`, and of the faster of ssqueezepy and fCWT."""
    import fcwt
    import ssqueezepy

    samples = np.random.default_rng(1).standard_normal(shape).astype(np.float32)
    wavelet = ssqueezepy.Wavelet(("morlet", {"mu": 17.8, "dtype": "float32"}))
    scales = 17.8 / (2 * np.pi) * RATE / np.geomspace(BAND["fmax"], BAND["fmin"], row_count)

    def transform_with_fcwt():
        return [
            fcwt.cwt(series, RATE, *BAND.values(), row_count, nthreads=os.cpu_count(), scaling="log")
            for series in batch
        ]

    batch, repeat_count = np.atleast_2d(samples), 15 if samples.size < 200_000 else 2
    references = {
        "ssqueezepy": lambda: ssqueezepy.cwt(samples, wavelet, scales, padtype=None, cache_wavelet=True),
        "fCWT": transform_with_fcwt,
    }
    timings = {
        name: time_calls(partial(gwtk.transform, samples, RATE, name, rows=row_count, **BAND), repeat_count)
        for name in ("cwt", "cwth")
    }
    reference_s, reference_name = min(
        (time_calls(function, repeat_count)[1], name) for name, function in references.items()
    )
    for name, (first_s, min_s) in timings.items():
        shape_text = " by ".join(f"{length:,}" for length in samples.shape)
        print_timing_row(
            f"`{name}`, {shape_text} samples, {row_count} rows",
            min_s,
            reference_name,
            reference_s,
            f"first call {1e3 * first_s:.0f} ms",
        )


def time_transforms():
    gwtk.transform(np.ones(99), RATE)  # imports the modules before the first timing
    for shape in (1000, 160_000, (32, 16_000), 1_000_003):
        compare_with_libraries(shape)


if __name__ == "__main__":
    measure_accuracy()
