"""Injections through the whole pipeline: ``injections.py [coverage] [analytic] [snr30] [foreign] [noise]``.

``foreign`` injects glitches from formulas that are independent of the simulator's.
"""

from itertools import product

import numpy as np
import pandas as pd
from common import build_setup, parse_run_flags, run_benchmarks
from scipy import stats

import gwtk
from gwtk.evaluation import backgrounds
from gwtk.evaluation.injection_generator import Injection, InjectionOptions, generate_injection
from gwtk.evaluation.trial import GroundTruth, run_trial
from gwtk.method.conditioning.whitening import whiten_strain
from gwtk.method.localization.classification import classify_transient
from gwtk.method.localization.mask import localize_transient
from gwtk.simulation.analytic import WAVEFORM_GENERATORS

RATE = 4096
TIMES = np.arange(-4, 4, 1 / RATE)


def run_evaluation(seed=1, **flags):
    """Print the summary of `gwtk.evaluate`, and return its table of injections."""
    evaluation = gwtk.evaluate(seed=seed, **flags, **parse_run_flags())
    print(evaluation.table.round(4).to_string(index=False))
    return evaluation.injections


def measure_mask_coverage():
    """Print the median fraction of a glitch's energy that lies under its saliency mask."""
    labels, snrs = ["Blip", "Tomte", "Koi_Fish", "Scattered_Light", "Whistle"], [15, 25, 200, 2000]
    setup, rows = build_setup(), []
    plugins, options = setup.load_plugins(), setup.options
    for label, snr, index in product(labels, snrs, range(21)):
        injection = generate_injection(label, snr, index, InjectionOptions(seed=1), [], options)
        classification = classify_transient(
            whiten_strain(injection.build_stream(), 0, options).segment, plugins, options
        )
        mask = localize_transient(classification, plugins, options).mask
        coverage = GroundTruth(injection).compute_coverage(
            mask, plugins.model_metadata.image, classification.duration_s
        )
        rows.append((label, snr, coverage))
    print(
        pd.DataFrame(rows, columns=["class", "snr", "coverage"])
        .pivot_table("coverage", "class", "snr", "median")
        .round(3)
    )


def evaluate_analytic_waveforms():
    table = run_evaluation(classes=list(WAVEFORM_GENERATORS), snr=[(6.8, 90)], samples=30, whitened=True, seed=83)
    print(f"All: median mismatch {table.mismatch.median():.2%}, residual SNR {table.leftover_snr.median():.1f}")


def evaluate_simulated_glitches():
    run_evaluation(classes=["Blip", "Scattered_Light", "Whistle"], snr=[30], samples=61)


def generate_track(frequencies_hz, envelope, rng):
    """Return a sinusoid with these instantaneous frequencies and a random initial phase."""
    return envelope * np.cos(2 * np.pi * (np.cumsum(frequencies_hz) / RATE + rng.random()))


def generate_independent_blip(rng):
    """Return a pulse of about one cycle with an asymmetric envelope."""
    frequency_hz = rng.uniform(70, 300)
    width_s = np.where(TIMES < 0, rng.uniform(0.25, 0.5), rng.uniform(0.4, 0.9)) / frequency_hz
    return np.gradient(
        np.cos(2 * np.pi * (frequency_hz * TIMES + rng.random())) / np.cosh(np.clip(TIMES / width_s, -50, 50)) ** 2
    )


def generate_independent_arch(rng):
    """Return a parabolic track under a Tukey window. It has a second harmonic with a probability of one half."""
    scaled_times = np.clip(TIMES / rng.uniform(0.6, 1.5), -1, 1)
    frequencies_hz, envelope = (
        rng.uniform(22, 40) * (1 - 0.55 * scaled_times**2),
        np.sin(np.pi / 2 * np.minimum(2 - 2 * abs(scaled_times), 1)) ** 2,
    )
    return generate_track(frequencies_hz, envelope, rng) + rng.choice([0, 0.5]) * generate_track(
        2 * frequencies_hz, envelope, rng
    )


def generate_independent_whistle(rng):
    """Return a track whose frequency is a hyperbola or a rectified cosine, under a Hann window."""
    scaled_times = np.clip(TIMES / rng.uniform(0.1, 0.6), -1, 1)
    sweep = np.hypot(scaled_times, 0.1) if rng.random() < 0.5 else np.abs(np.cos(1.2 * np.pi * scaled_times))
    return generate_track(
        rng.uniform(100, 600) + rng.uniform(600, 1200) * sweep, np.cos(np.pi / 2 * scaled_times) ** 2, rng
    )


INDEPENDENT_GENERATORS = {
    "Blip": generate_independent_blip,
    "Scattered_Light": generate_independent_arch,
    "Whistle": generate_independent_whistle,
}


def evaluate_independent_glitches():
    setup = build_setup(whitened=True)
    for label, generate_waveform in INDEPENDENT_GENERATORS.items():
        rows = []
        for index in range(21):
            rng = np.random.default_rng([2, index])
            background = backgrounds.simulate_background(rng, RATE, white=True)
            rows.append(run_trial(setup, Injection.from_whitened(background, generate_waveform(rng), 30)))
        table = pd.DataFrame(rows)
        print(f"{label}: median mismatch {table.mismatch.median():.2%}, residual SNR {table.leftover_snr.median():.1f}")


def evaluate_noise_p_values():
    table = run_evaluation(classes=["No_Glitch"], snr=[1], samples=300)
    fractions = [f"{(table.p_value < level).mean():.3f} below {level}" for level in (0.01, 0.1, 0.5)]
    print(
        f"p-values: {', '.join(fractions)}; Kolmogorov-Smirnov p = {stats.kstest(table.p_value, 'uniform').pvalue:.2f}"
    )


if __name__ == "__main__":
    run_benchmarks(
        coverage=measure_mask_coverage,
        analytic=evaluate_analytic_waveforms,
        snr30=evaluate_simulated_glitches,
        foreign=evaluate_independent_glitches,
        noise=evaluate_noise_p_values,
    )
