"""The strain and the injected mergers of `search.py`. None of this uses gwtk."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY
from gwpy.timeseries import TimeSeries
from pycbc.detector import Detector
from pycbc.waveform import get_fd_waveform
from scipy import fft

DETECTORS = ("H1", "L1")
F_MIN_HZ = 20.0
TOTAL_MASS_RANGE = (20, 300)
MARGINS_S = (6, 4)
"""Time at the start and the end of a file that the filters corrupt."""
EVENT_WINDOW_S = (-3, 2)
"""Time around a real merger that is not analysed."""
SPACING_S = 5.0
MIN_INJECTED_SNR = 6.0
"""Sources are placed out to the distance with this network SNR. More distant ones cannot be found."""


@dataclass(frozen=True)
class Observation:
    """Coincident strain around one real merger."""

    name: str
    strains: dict[str, TimeSeries]
    event_gps: float

    @property
    def span(self):
        return self.strains["H1"].span[0] + MARGINS_S[0], self.strains["H1"].span[1] - MARGINS_S[1]

    def is_analysed(self, gps):
        is_at_event = (gps > self.event_gps + EVENT_WINDOW_S[0]) & (gps < self.event_gps + EVENT_WINDOW_S[1])
        return (gps > self.span[0]) & (gps < self.span[1]) & ~is_at_event

    @property
    def live_time_s(self):
        return self.is_analysed(np.arange(*self.span, 0.01)).sum() * 0.01


def read_observations():
    """Return each merger's H1 and L1 strain, if both exist at 1024 or 2048 Hz and neither is padded with zeros."""
    observations = []
    for directory in (DATA_DIRECTORY / "events", DATA_DIRECTORY / "events_extended"):
        for name, rows in pd.read_csv(directory / "events.csv").groupby("event"):
            rows = rows[rows.ifo.isin(DETECTORS) & (rows.sample_rate % 1024 == 0)]
            strains = {row.ifo: TimeSeries.read(directory / row.file).astype(float) for row in rows.itertuples()}
            is_padded = any(item.value[:1024].std() < 1e-3 * item.value.std() for item in strains.values())
            if len(strains) == 2 and not is_padded:
                observations.append(Observation(name, strains, rows.event_gps.iloc[0]))
    return observations


def draw_orientation(rng, gps):
    """Draw a sky position and an orientation with probability proportional to the volume in which they are visible.

    Returns them with their importance weight. An isotropic draw would spend most injections on negligible volumes.
    """
    ra, polarization = rng.uniform(0, 2 * np.pi, (2, 64))
    sin_dec, cos_inclination = rng.uniform(-1, 1, (2, 64))
    power = 0
    for name in DETECTORS:
        f_plus, f_cross = Detector(name).antenna_pattern(ra, np.arcsin(sin_dec), polarization, gps)
        power = power + (f_plus * (1 + cos_inclination**2) / 2) ** 2 + (f_cross * cos_inclination) ** 2
    volumes = power**1.5
    index = rng.choice(len(volumes), p=volumes / volumes.sum())
    sky = ra[index], np.arcsin(sin_dec[index]), polarization[index]
    return sky, np.arccos(cos_inclination[index]), volumes.mean() / volumes[index]


def draw_merger(rng, observation, gps):
    """Return a precessing merger at 1 Gpc as a frequency series for each detector, its total mass and its weight."""
    strain, total_mass = observation.strains["H1"], np.exp(rng.uniform(*np.log(TOTAL_MASS_RANGE)))
    mass_ratio, (sky, inclination, weight) = rng.uniform(1 / 3, 1), draw_orientation(rng, gps)
    spins = rng.standard_normal((2, 3))
    spins *= rng.uniform(0, 0.5, (2, 1)) / np.linalg.norm(spins, axis=1, keepdims=True)
    frequencies = fft.rfftfreq(len(strain), strain.dt.value)
    polarizations = get_fd_waveform(
        approximant="IMRPhenomXPHM",
        mass1=total_mass / (1 + mass_ratio),
        mass2=total_mass * mass_ratio / (1 + mass_ratio),
        **{f"spin{body + 1}{axis}": spins[body, index] for body in (0, 1) for index, axis in enumerate("xyz")},
        distance=1000,
        inclination=inclination,
        coa_phase=rng.uniform(0, 2 * np.pi),
        delta_f=frequencies[1],
        f_lower=F_MIN_HZ - 4,
        f_final=frequencies[-1],
    )
    plus, cross = (series.numpy()[: len(frequencies)] for series in polarizations)
    taper = np.sin(np.pi / 2 * np.clip((frequencies - F_MIN_HZ + 4) / 3, 0, 1)) ** 2
    spectra, first_delay_s = {}, Detector("H1").time_delay_from_earth_center(*sky[:2], gps)
    for name in DETECTORS:
        f_plus, f_cross = Detector(name).antenna_pattern(*sky, gps)
        time = gps - strain.t0.value + Detector(name).time_delay_from_earth_center(*sky[:2], gps) - first_delay_s
        spectra[name] = (f_plus * plus + f_cross * cross) * taper * np.exp(-2j * np.pi * frequencies * time)
    return spectra, total_mass, weight


def inject_mergers(observation, times, rng, network_snr=None):
    """Return the observation plus a merger at each GPS time, and a table of the mergers.

    Without a `network_snr`, distances are uniform in Euclidean volume, and `volume` is the Gpc³ that a row represents.
    """
    strain, rows = observation.strains["H1"], []
    frequencies = fft.rfftfreq(len(strain), strain.dt.value)
    totals, weights = dict.fromkeys(DETECTORS, 0j * frequencies), {}
    for name, series in observation.strains.items():
        psd = series.psd(4, method="median")
        weights[name] = 4 * frequencies[1] * (frequencies >= F_MIN_HZ) * (frequencies < 450)
        weights[name] /= np.interp(frequencies, psd.frequencies.value, psd.value)
    for gps in times:
        spectra, total_mass, weight = draw_merger(rng, observation, gps)
        snr_at_1_gpc = np.sqrt(sum(np.abs(spectra[name]) ** 2 @ weights[name] for name in DETECTORS))
        snr = network_snr or MIN_INJECTED_SNR / rng.random() ** (1 / 3)
        totals = {name: totals[name] + spectra[name] * snr / snr_at_1_gpc for name in DETECTORS}
        volume = 4 / 3 * np.pi * (snr_at_1_gpc / MIN_INJECTED_SNR) ** 3 * weight
        rows.append({"gps": gps, "total_mass": total_mass, "snr": snr, "volume": volume})
    strains = {name: series.copy() for name, series in observation.strains.items()}
    for name, series in strains.items():
        series.value[:] += fft.irfft(totals[name], len(series)) / series.dt.value
    return replace(observation, strains=strains), pd.DataFrame(rows, columns=["gps", "total_mass", "snr", "volume"])


def draw_uniform_times(observation, rng):
    """Return a jittered grid with a random offset, so that every analysed time is equally probable."""
    grid = np.arange(observation.span[0] - rng.uniform(1, 1 + SPACING_S), observation.span[1] + 1, SPACING_S)
    times = grid + rng.uniform(-1, 1, len(grid))
    return times[observation.is_analysed(times)]


def draw_glitch_times(observation, glitch_times, rng):
    """Return a time within 0.1 s of each glitch, omitting any glitch that is too close to an earlier entry."""
    times = []
    for gps in glitch_times:
        if observation.is_analysed(np.array(gps)) and all(abs(gps - other) > SPACING_S - 2 for other in times):
            times.append(gps + rng.uniform(-0.1, 0.1))
    return times
