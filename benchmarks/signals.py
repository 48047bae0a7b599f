"""Preservation of simulated signals: ``signals.py [mergers] [overlaps] [blips] [neutron_stars]``."""

import lal
import lalsimulation
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, build_setup, parse_run_flags, run_benchmarks, whiten_samples
from gwpy.timeseries import TimeSeries
from scipy import fft

import gwtk
from gwtk.dsp.cbc_waveforms import compute_frequency_before_merger
from gwtk.evaluation import backgrounds
from gwtk.evaluation.injection_generator import Injection
from gwtk.evaluation.trial import run_trial
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid


def draw_cbc_spectrum(rng, frequencies, mass1, mass2, max_spin, duration_s):
    """Draw an IMRPhenomXPHM waveform with random spins and orientation, which starts `duration_s` before the merger.

    It includes precession and higher modes, which gwtk's template bank does not.
    """
    spins = [
        max_spin * rng.random() * direction / np.linalg.norm(direction) for direction in rng.standard_normal((2, 3))
    ]
    f_min_hz = max(9, compute_frequency_before_merger(duration_s, mass1, mass2))
    inclination = np.arccos(rng.random() ** (1 / 3))  # detection favours face-on binaries
    plus, cross = lalsimulation.SimInspiralChooseFDWaveform(
        mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI, *spins[0], *spins[1], 1e8 * lal.PC_SI, inclination,
        rng.uniform(0, 2 * np.pi), 0, 0, 0, frequencies[1], f_min_hz, frequencies[-1], f_min_hz, None,
        lalsimulation.IMRPhenomXPHM,
    )  # fmt: skip
    angle = rng.uniform(0, 2 * np.pi)
    spectrum = (np.cos(angle) * plus.data.data + np.sin(angle) * cross.data.data)[: len(frequencies)]
    return spectrum * np.clip(10 * (frequencies / f_min_hz - 1), 0, 1)


def evaluate_isolated_mergers():
    setup, grid, rows = build_setup(), WaveformGrid.from_noise_curve(2048, NoiseCurve(lines=())), []
    for mass_range in ((10, 30), (30, 80), (80, 140), (140, 200), (200, 300)):
        for index in range(96):
            rng = np.random.default_rng([3, mass_range[0], index])
            total_mass, mass_ratio, snr = rng.uniform(*mass_range), rng.uniform(0.3, 1), (8, 12, 20, 35)[index % 4]
            spectrum = draw_cbc_spectrum(
                rng,
                grid.frequencies,
                total_mass / (1 + mass_ratio),
                total_mass * mass_ratio / (1 + mass_ratio),
                0.7,
                3.5,
            )
            background = backgrounds.simulate_background(rng, 2048, white=False)
            merger = glitches.centre_and_scale_waveform(grid.to_whitened_waveform(spectrum), "Chirp", rng, grid, 1)
            is_lost = run_trial(setup, Injection.from_whitened(background, merger, snr))["removed_snr"] >= 2
            rows.append({"total mass": "{:3} to {}".format(*mass_range), "snr": snr, "lost": is_lost})
    print(
        "Mergers with a subtracted SNR of 2 or more, of 24 each:\n",
        pd.DataFrame(rows).pivot_table("lost", "total mass", "snr", "sum"),
    )


def evaluate_mergers_under_blips():
    """Print the retained fraction of the SNR of a merger within 0.1 s of a blip, and the count of subtracted blips."""
    sample_rate, grid, rows = 2048, WaveformGrid.from_noise_curve(2048, NoiseCurve(lines=())), []
    for index in range(60):
        rng = np.random.default_rng([6, index])
        total_mass, mass_ratio, offset_s = rng.uniform(15, 90), rng.uniform(0.5, 1), rng.uniform(-0.1, 0.1)
        spectrum = draw_cbc_spectrum(
            rng, grid.frequencies, total_mass / (1 + mass_ratio), total_mass * mass_ratio / (1 + mass_ratio), 0.5, 3.5
        )
        background = backgrounds.simulate_background(rng, sample_rate, white=False)
        merger = background.colour_waveform(
            np.roll(grid.to_whitened_waveform(spectrum), round(offset_s * sample_rate)), rng.uniform(12, 25)
        )
        blip = background.colour_waveform(glitches.generate_waveform("Blip", rng, grid, 1), rng.uniform(25, 80))
        strain, template = (
            TimeSeries(background.samples + merger + blip, sample_rate=sample_rate),
            background.whiten_waveform(merger),
        )
        for mode, protect in (("default", None), ("protected", 16 + offset_s)):
            estimate = gwtk.run(strain, 16, protect=protect, **parse_run_flags()).glitch.value
            snr_loss = (
                background.whiten_waveform(estimate - blip) @ template / (template @ template) if estimate.any() else 0
            )
            rows.append({"mode": mode, "retained": 1 - snr_loss, "lost": snr_loss > 0.2, "subtracted": estimate.any()})
    print(pd.DataFrame(rows).groupby("mode").agg({"retained": "median", "lost": "sum", "subtracted": "sum"}), "of 60")


def evaluate_short_glitches():
    """Print the status of real and simulated blips and tomtes, which the signal search may keep as mergers."""
    table = pd.read_csv(DATA_DIRECTORY / "transients.csv")
    table = table[table.label.str.contains("Blip|Tomte")]
    rows = [gwtk.run(DATA_DIRECTORY / row.file, row.gps, **parse_run_flags()).rows[0] for row in table.itertuples()]
    print(table[["file", "label", "snr"]].assign(status=[row["status"] for row in rows]).to_string(index=False))
    print(
        gwtk.evaluate(classes=["Blip", "Tomte"], snr=[8, 12, 20], samples=15, seed=1, **parse_run_flags()).table.round(
            3
        )
    )


def evaluate_neutron_star_inspirals():
    """Inject inspirals into L1's real strain, so that their tracks cross the glitch that overlaps GW170817."""
    strain = TimeSeries.read(DATA_DIRECTORY / "strain" / "L-L1_GWOSC_4KHZ_R1-1187008867-32.hdf5", format="hdf5.gwosc")
    glitch_gps, sample_rate = 1187008881.389, 4096
    frequencies, reference = fft.rfftfreq(len(strain), 1 / sample_rate), strain.value
    rows = []
    for index in range(12):
        rng = np.random.default_rng([4, index])
        snr, merger_gps = (12, 18, 26)[index % 3], glitch_gps + rng.uniform(0.3, 3)
        spectrum = draw_cbc_spectrum(rng, frequencies, *sorted(rng.uniform(1.2, 1.6, 2))[::-1], 0.04, 13)
        spectrum *= np.clip((1600 - frequencies) / 200, 0, 1)  # approximates the data's anti-aliasing filter
        waveform = fft.irfft(spectrum * np.exp(-2j * np.pi * frequencies * (merger_gps - strain.t0.value)))
        template = whiten_samples(waveform, sample_rate, reference)
        norm = np.linalg.norm(template)
        uncleaned = strain + waveform * snr / norm
        strain_by_mode = {"uncleaned": uncleaned}
        for mode, protect in (("default", None), ("protected", merger_gps)):
            strain_by_mode[mode] = gwtk.run(uncleaned, glitch_gps, protect=protect, **parse_run_flags()).clean
        snr_errors = {
            mode: whiten_samples(series.value, sample_rate, reference) @ template / norm - snr
            for mode, series in strain_by_mode.items()
        }
        rows.append(snr_errors)
    print("Matched-filter SNR minus injected SNR. Its standard deviation in Gaussian noise is 1.")
    print(pd.DataFrame(rows).agg(["median", "std", "min", "max"]).round(2))


if __name__ == "__main__":
    run_benchmarks(
        mergers=evaluate_isolated_mergers,
        overlaps=evaluate_mergers_under_blips,
        blips=evaluate_short_glitches,
        neutron_stars=evaluate_neutron_star_inspirals,
    )
