"""Helpers of the benchmarks. The whitening and the Q-transform here are independent of the gwtk code under test."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from scipy import fft, ndimage, signal

DATA_DIRECTORY = Path(os.environ.get("GWTK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def parse_run_flags():
    """Return keywords for `gwtk.run` from the command line's assignments, such as ``reconstructor=dwt preset=fast``."""
    from gwtk.config.layers import parse_assignments

    options = parse_assignments(argument for argument in sys.argv[1:] if "=" in argument)
    return {"preset": options.pop("preset", None), "options": options}


def build_setup(**defaults):
    """Return the `RunSetup` for the command line's assignments, which take precedence over `defaults`."""
    from gwtk.pipeline.setup import RunSetup

    flags = parse_run_flags()
    return RunSetup.from_layers(defaults | flags["options"], preset=flags["preset"])


def make_stream(strain, detector, sample_rate):
    """Return an array as the stream of a detector that starts at GPS time 0."""
    from gwtk.io.strain.channels import StrainRequest
    from gwtk.io.strain.series import from_memory
    from gwtk.io.strain.streams import join_recordings

    return join_recordings([from_memory(strain, detector, detector, StrainRequest((), sample_rate, 0))])[0]


def run_benchmarks(**benchmarks):
    """Call each function whose keyword is a command-line argument, or all of them if none is."""
    for name in [name for name in benchmarks if name in sys.argv] or benchmarks:
        benchmarks[name]()


def time_calls(function, repeat_count=7):
    """Return the wall time in seconds of the first call, and the minimum over `repeat_count` further calls."""
    durations_s = []
    for _ in range(repeat_count + 1):
        start = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start)
    return durations_s[0], min(durations_s[1:])


def print_timing_row(case, duration_s, reference_name="", reference_s=None, note=""):
    """Print a Markdown table row with gwtk's time and, if there is a reference, its time and the speed-up."""

    def format_duration(time_s):
        return f"{time_s:.{3 + (time_s >= 1000)}g} s" if time_s >= 1 else f"{1e3 * time_s:.3g} ms"

    comparison = (
        f"{reference_name} {format_duration(reference_s)} | "
        f"{reference_s / duration_s:.{3 if reference_s > 99 * duration_s else 2}g}"
        if reference_s
        else " | "
    )
    print(f"| {case} | {format_duration(duration_s)} | {comparison} | {note} |", flush=True)


def time_command(*arguments, core_count=None, measure_memory=False):
    """Return a gwtk command's wall time in seconds and, if `measure_memory`, its processes' peak memory in GB.

    Measuring the memory slows the command.
    """
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "gwtk", *map(str, arguments)]
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while measure_memory and process.poll() is None:
            with suppress(psutil.Error):  # the proportional set size counts a shared page once
                peak_bytes = max(
                    peak_bytes, sum(item.memory_full_info().pss for item in [process, *process.children()])
                )
            time.sleep(0.5)
        assert process.wait() == 0
    return time.perf_counter() - start, peak_bytes / 1e9


def whiten_samples(samples, sample_rate, reference=None):
    """Whiten to unit variance with the median Welch PSD of `reference`, which defaults to `samples`.

    The PSD is median-filtered over 8 Hz, except at spectral lines.
    """
    reference = np.asarray(samples if reference is None else reference, float)
    periodogram_s = 4 if len(reference) >= 24 * sample_rate else 2
    psd_frequencies, psd = signal.welch(
        reference, sample_rate, nperseg=int(periodogram_s * sample_rate), average="median"
    )
    floor = ndimage.median_filter(psd, 8 * periodogram_s + 1, mode="mirror")
    frequencies = fft.rfftfreq(len(samples), 1 / sample_rate)
    smooth_psd = np.interp(frequencies, psd_frequencies, np.where(psd > 2.5 * floor, psd, floor))
    gain = np.sin(np.pi / 2 * np.clip((frequencies - 8) / 4, 0, 1)) ** 2 / np.sqrt(smooth_psd * sample_rate / 2)
    return fft.irfft(
        fft.rfft(samples * signal.windows.tukey(len(samples), 2 * sample_rate / len(samples))) * gain, len(samples)
    )


def generate_tile_rows(whitened, sample_rate):
    """Yield for each row of a Q-transform its times, its complex values, and its mean power in unit-variance noise."""
    spectrum, duration_s = fft.rfft(whitened), len(whitened) / sample_rate
    frequencies = fft.rfftfreq(len(whitened), 1 / sample_rate)
    for q in (5.7, 11.3, 22.6, 45.3):
        for centre_hz in np.geomspace(14, 0.37 * sample_rate, int(1.4 * q * np.log(0.37 * sample_rate / 14))):
            band = slice(*np.searchsorted(frequencies, [centre_hz * (1 - 6 / q), centre_hz * (1 + 6 / q)]))
            window = np.exp(-((q * (frequencies[band] - centre_hz) / centre_hz) ** 2) / 4)
            row = fft.ifft(spectrum[band] * window, fft.next_fast_len(2 * len(window)))
            yield np.arange(len(row)) * duration_s / len(row), row, len(whitened) * (window @ window) / len(row) ** 2


def estimate_noise_power(times, power):
    """Return a row's mean noise power, from its median without the first and the last second."""
    return np.median(power[(times > 1) & (times < times[-1] - 1)]) / np.log(2)


def measure_max_snrs(whitened, sample_rate, centre_s, half_windows_s):
    """Return the maximum tile SNR within each of `half_windows_s` of `centre_s`, a time from the first sample."""
    max_powers = np.zeros(len(half_windows_s))
    for times, row, _ in generate_tile_rows(whitened, sample_rate):
        power = np.abs(row) ** 2
        row_maxima = [
            power[np.abs(times - centre_s) <= half_window_s].max(initial=0) for half_window_s in half_windows_s
        ]
        max_powers = np.maximum(max_powers, np.array(row_maxima) / estimate_noise_power(times, power))
    return np.sqrt(2 * max_powers)


def measure_residual_power(before, after, sample_rate):
    """Return the mean power of `after`, relative to the noise's, in the tiles that the subtracted glitch dominated."""
    total_power = tile_count = 0.0
    for (times, row_before, _), (_, row_after, _) in zip(
        generate_tile_rows(before, sample_rate), generate_tile_rows(after, sample_rate), strict=True
    ):
        power = np.abs(row_after) ** 2
        noise_power = estimate_noise_power(times, power)
        is_glitch = np.abs(row_before - row_after) ** 2 > 2 * noise_power
        total_power, tile_count = total_power + power[is_glitch].sum() / noise_power, tile_count + is_glitch.sum()
    return total_power / tile_count if tile_count else 1.0
