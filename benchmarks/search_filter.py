"""A coincident H1 and L1 search, from PyCBC's filter, chi-squared tests, ranking and time slides. No gwtk is used."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pycbc.psd
from common import DATA_DIRECTORY
from pycbc.events import coinc, ranking
from pycbc.events.eventmgr import findchirp_cluster_over_window
from pycbc.filter import highpass, matched_filter_core, resample_to_delta_t
from pycbc.pnutils import get_freq
from pycbc.strain import detect_loud_glitches, gate_data
from pycbc.types import FrequencySeries, TimeSeries
from pycbc.vetoes import SingleDetPowerChisq
from pycbc.vetoes.sgchisq import SingleDetSGChisq
from pycbc.waveform import get_fd_waveform
from scipy import fft
from search_cache import cache_on_disk
from search_injections import DETECTORS, F_MIN_HZ, TOTAL_MASS_RANGE

SAMPLE_RATE = 1024
MIN_MATCH = 0.95
MIN_SNR = 4.0
MIN_BACKGROUND_STATISTIC = 6.8
COINCIDENCE_WINDOW_S = 0.012
SLIDE_STEP_S = 0.1
AUTOGATING = {"threshold": 25, "cluster_window": 0.5}
GATE_HALF_WIDTH_S, GATE_TAPER_S = 0.125, 0.25
SINE_GAUSSIANS = "20-30,20-45,20-60,20-75,20-90,20-105,20-120"
"""The Q and the offset in Hz from a template's peak frequency of each tile of the sine-Gaussian test."""


def generate_template(mass1, mass2, spin, duration_s):
    template = get_fd_waveform(
        approximant="IMRPhenomD",
        **{"mass1": mass1, "mass2": mass2, "spin1z": spin, "spin2z": spin},
        delta_f=1 / duration_s,
        f_lower=F_MIN_HZ,
    )[0]
    template.resize(round(duration_s * SAMPLE_RATE) // 2 + 1)
    return template


@cache_on_disk
def place_bank():
    """Return the masses and the spin of each template, by stochastic placement."""
    rng, duration_s, bank = np.random.default_rng(0), 4, []
    frequencies = fft.rfftfreq(duration_s * SAMPLE_RATE, 1 / SAMPLE_RATE)
    whitening = 1 / np.interp(frequencies, *np.loadtxt(DATA_DIRECTORY / "asd/aligo_O3actual_H1.txt.gz", unpack=True))
    rows = np.zeros((0, len(frequencies)), np.complex64)
    for _ in range(800):
        total_mass, mass_ratio = np.exp(rng.uniform(*np.log(TOTAL_MASS_RANGE))), rng.uniform(1 / 3, 1)
        parameters = total_mass / (1 + mass_ratio), total_mass * mass_ratio / (1 + mass_ratio), rng.uniform(-0.2, 0.2)
        row = generate_template(*parameters, duration_s).numpy() * whitening
        row = (row / np.linalg.norm(row)).astype(np.complex64)
        if np.abs(fft.ifft(rows * row.conj(), 2 * (len(row) - 1), norm="forward")).max(initial=0) < MIN_MATCH:
            bank, rows = [*bank, parameters], np.vstack([rows, row])
    return bank


@cache
def get_templates(duration_s):
    templates = []
    for index, (mass1, mass2, spin) in enumerate(place_bank()):
        values = generate_template(mass1, mass2, spin, duration_s).numpy() * pycbc.DYN_RANGE_FAC
        template = FrequencySeries(values.astype(np.complex64), 1 / duration_s)
        bin_count = int(0.72 * get_freq("fSEOBNRv4Peak", mass1, mass2, spin, spin) ** 0.7)
        template.f_lower, template.params = F_MIN_HZ, SimpleNamespace(template_hash=index, bin_count=bin_count)
        templates.append((template, mass1 + mass2))
    return templates


def condition_strain(samples, sample_rate):
    """Return high-passed strain at `SAMPLE_RATE`, with times from 0."""
    strain = highpass(TimeSeries(samples * pycbc.DYN_RANGE_FAC, 1 / sample_rate), 15)
    return resample_to_delta_t(strain, 1 / SAMPLE_RATE)


def estimate_psd(strain):
    psd = pycbc.psd.interpolate(strain.psd(4), strain.delta_f)
    return pycbc.psd.inverse_spectrum_truncation(psd, 4 * SAMPLE_RATE, low_frequency_cutoff=15, trunc_method="hann")


def find_autogates(strain):
    return [
        float(time) for time in detect_loud_glitches(strain, low_freq_cutoff=F_MIN_HZ, corrupt_time=2, **AUTOGATING)
    ]


def apply_gates(strain, gates):
    """Each gate is a time, the half-width of its zeros and its taper, as in a gating file."""
    return gate_data(strain.copy(), gates)


def inpaint_strain(strain, times):
    inverse_psd = 1 / estimate_psd(strain)
    for time in times:
        strain = strain.gate(round(time * SAMPLE_RATE) / SAMPLE_RATE, GATE_HALF_WIDTH_S, "paint", invpsd=inverse_psd)
    return strain


@cache_on_disk
def find_single_triggers(samples, psd_samples):
    """Filter conditioned strain with the PSD of `psd_samples`, and return each trigger's template, time and rank."""
    strain = TimeSeries(samples, 1 / SAMPLE_RATE)
    psd = estimate_psd(TimeSeries(psd_samples, 1 / SAMPLE_RATE)).astype(np.float32)
    psd[int(450 / psd.delta_f) :] = np.inf
    tapered = gate_data(strain.copy(), [(0, 0.25, 1), (float(strain.duration), 0.25, 1)]).astype(np.float32)
    overwhitened, rows = tapered.to_frequencyseries() / psd, []
    power_test, sine_gaussian_test = (
        SingleDetPowerChisq("params.bin_count"),
        SingleDetSGChisq(None, "params.bin_count", 5),
    )
    sine_gaussian_test.do, sine_gaussian_test.params = True, {}
    for index, (template, total_mass) in enumerate(get_templates(round(strain.duration))):
        norm = pycbc.filter.sigmasq(template, psd, F_MIN_HZ)
        snr, correlation, scale = matched_filter_core(template, overwhitened, None, F_MIN_HZ, h_norm=norm)
        indices = np.flatnonzero(np.abs(snr.numpy()) * scale > MIN_SNR)
        if len(indices):
            indices = indices[findchirp_cluster_over_window(indices, snr.numpy()[indices], SAMPLE_RATE // 2)]
            peaks = snr.numpy()[indices]
            chisq, degrees = power_test.values(correlation, peaks, scale, psd, indices, template)
            sine_gaussian_test.params = {index: SINE_GAUSSIANS} if total_mass > 40 else {}
            sg_chisq = sine_gaussian_test.values(overwhitened, template, psd, peaks, scale, chisq, degrees, indices)
            ranks = ranking.newsnr_sgveto(np.abs(peaks) * scale, chisq / degrees, sg_chisq)
            rows += zip([index] * len(indices), indices / SAMPLE_RATE, np.atleast_1d(ranks), strict=True)
    return pd.DataFrame(rows, columns=["template", "time", "rank"])


def find_coincidences(triggers, slide_step_s=0):
    """Pair the `triggers` of H1 and L1 that share a template, and rank each pair by the quadrature sum.

    With a `slide_step_s`, returns the loudest pair per 10 s of every time slide, and no zero-lag pair.
    """
    first, second = (dict(list(triggers[triggers.detector == name].groupby("template"))) for name in DETECTORS)
    tables = []
    for template in first.keys() & second.keys():
        times = (table[template].time.to_numpy(float, copy=True) for table in (first, second))
        *indices, slides = coinc.time_coincidence(*times, COINCIDENCE_WINDOW_S, slide_step_s)
        left, right = (table[template].iloc[rows] for table, rows in zip((first, second), indices, strict=True))
        columns = {"time": left.time, "other_time": right.time, "file": left.file, "other_file": right.file}
        statistic = np.hypot(left["rank"].to_numpy(), right["rank"].to_numpy())
        tables.append(
            pd.DataFrame({key: column.to_numpy() for key, column in columns.items()}).assign(
                statistic=statistic, slide=slides
            )
        )
    pairs = pd.concat(tables, ignore_index=True)
    if not slide_step_s:
        return pairs
    pairs = pairs[(pairs.slide != 0) & (pairs.statistic > MIN_BACKGROUND_STATISTIC)]
    columns = (pairs[name].to_numpy(copy=True) for name in ("statistic", "time", "other_time", "slide"))
    return pairs.iloc[coinc.cluster_coincs(*columns, slide_step_s, 10)]
