"""Counts the isolated signals that cleaning modifies, among signals that an aligned-spin template fits poorly.

    python lone_signals.py [SEED] [PRESET] [MODE ...]

Each case is one signal in Gaussian noise with L1's O3 ASD, scanned by `gwtk.run`. A case is `modified` if the
subtracted waveform has an SNR above 2 in any detector. The control, `force`, turns the signal search off.
Needs PyCBC, and shares no code with gwtk.
"""

import sys

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY
from gwpy.timeseries import TimeSeries
from pycbc.detector import Detector
from pycbc.waveform import get_fd_waveform, get_td_waveform

import gwtk

ASD_TABLE = np.loadtxt(DATA_DIRECTORY / "asd/aligo_O3actual_L1.txt.gz", unpack=True)
SAMPLE_RATE, START_GPS, POST_MERGER_S = 1024, 1_400_000_000, 12
MAX_SUBTRACTED_SNR = 2
MODES = {"one": ["L1"], "two": ["H1", "L1"], "protected": ["L1"], "force": ["L1"]}


def draw_precessing(rng):
    """Return the polarizations in the frequency domain, the duration in seconds, f_min in Hz, and the L1 SNR."""
    total_mass, mass_ratio = rng.uniform(40, 150), rng.uniform(0.12, 0.5)
    mass1 = total_mass / (1 + mass_ratio)
    polarizations = get_fd_waveform(
        approximant="IMRPhenomXPHM",
        mass1=mass1,
        mass2=total_mass - mass1,
        spin1x=rng.uniform(0.5, 0.9),
        spin2y=0.3,
        inclination=rng.uniform(0.8, 1.5),
        coa_phase=rng.uniform(0, 6),
        delta_f=1 / 32,
        f_lower=15,
        f_final=512,
    )
    return [series.numpy() for series in polarizations], 32, 15, rng.uniform(40, 150)


def draw_eccentric(rng):
    mass1 = rng.uniform(10, 22)
    polarizations = get_td_waveform(
        approximant="EccentricTD",
        mass1=mass1,
        mass2=mass1 * rng.uniform(0.7, 1),
        eccentricity=rng.uniform(0.2, 0.4),
        inclination=rng.uniform(0, 1),
        f_lower=15,
        delta_t=1 / 4096,
    )
    samples = np.array([series.numpy() for series in polarizations])
    samples[:, :2048] *= np.hanning(4096)[:2048]
    samples[:, -16:] *= np.hanning(32)[16:]
    return np.fft.rfft(np.pad(samples, ((0, 0), (32 * 4096 - samples.shape[1], 0)))), 32, 15, rng.uniform(25, 60)


def draw_long_inspiral(rng):
    mass = rng.uniform(0.6, 1.5)
    f_min = 25 * (1.4 / mass) ** 0.625
    polarizations = get_fd_waveform(
        approximant="TaylorF2",
        mass1=mass,
        mass2=mass,
        coa_phase=rng.uniform(0, 6),
        delta_f=1 / 128,
        f_lower=f_min,
        f_final=512,
    )
    return [series.numpy() for series in polarizations], 128, f_min, rng.uniform(35, 80)


SIGNAL_TYPES = {
    "precessing": (draw_precessing, 8),
    "eccentric": (draw_eccentric, 5),
    "long inspiral": (draw_long_inspiral, 5),
}


def measure_case(draw_signal, rng, preset, modes):
    """Return the largest subtracted SNR in each mode."""
    (plus, cross), duration, f_min, snr = draw_signal(rng)
    frequencies = np.fft.rfftfreq(duration * SAMPLE_RATE, 1 / SAMPLE_RATE)
    asd = np.interp(frequencies, *ASD_TABLE)
    weight = ((frequencies > 20) & (frequencies < 460)) / asd * np.sqrt(4 / duration) / SAMPLE_RATE
    taper = np.clip((frequencies - f_min) / 3, 0, 1) * np.clip((486 - frequencies) / 30, 0, 1)
    sky = 1.95 + rng.normal(0, 0.2), -1.27 + rng.normal(0, 0.1)
    polarization_angle, merger_time = rng.uniform(0, np.pi), duration - POST_MERGER_S + rng.random()
    signals = {}
    for name in ("L1", "H1"):
        f_plus, f_cross = Detector(name).antenna_pattern(*sky, polarization_angle, 1126259462.4)
        arrival_time = merger_time + Detector(name).time_delay_from_earth_center(*sky, 1126259462.4)
        response = f_plus * plus[: len(frequencies)] + f_cross * cross[: len(frequencies)]
        signals[name] = response * taper * np.exp(-2j * np.pi * frequencies * arrival_time)
    scale, strain = snr / np.linalg.norm(signals["L1"] * weight), {}
    for name, signal in signals.items():
        noise = np.fft.rfft(rng.standard_normal(duration * SAMPLE_RATE)) * asd * np.sqrt(SAMPLE_RATE / 2)
        strain[name] = TimeSeries(
            np.fft.irfft(noise + scale * signal), t0=START_GPS, sample_rate=SAMPLE_RATE, name=f"{name}:Strain"
        )
    subtracted_snr = {}
    for mode in modes:
        names, protect = MODES[mode], START_GPS + merger_time if mode == "protected" else None
        result = gwtk.run(
            [strain[name] for name in names], protect=protect, force=mode == "force", preset=preset, workers=1
        )
        subtracted_snr[mode] = max(np.linalg.norm(np.fft.rfft(result[name].glitch.value) * weight) for name in names)
    return subtracted_snr


def count_modified(seed, preset=None, *modes):
    """Return a row per signal type: the case count, and the modified count and largest subtracted SNR in each mode."""
    rng, rows, preset = np.random.default_rng(seed), {}, None if preset == "default" else preset
    for signal_type, (draw_signal, case_count) in SIGNAL_TYPES.items():
        cases = pd.DataFrame([measure_case(draw_signal, rng, preset, modes or MODES) for _ in range(case_count)])
        modified = (cases > MAX_SUBTRACTED_SNR).sum().add_prefix("modified, ")
        rows[signal_type] = {"cases": case_count, **modified, "max subtracted SNR": round(cases.max(axis=None), 1)}
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    print(count_modified(int(sys.argv[1]) if sys.argv[1:] else 1, *sys.argv[2:]).to_string())
