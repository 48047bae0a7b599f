"""Ablation of the `adaptive` reconstructor's steps: ``adaptive_steps.py [DRAWS]``.

Each step is disabled in turn on the same glitches in white noise, with a mask of the loudest tile. DRAWS (default 10)
is the number of glitches of each class from the simulator, and also from independent formulas. The table lists the
change in the geometric mean of the mismatch, with a paired 95% interval, and the relative CPU time.
"""

import sys
import time
from unittest import mock

import numpy as np
import pandas as pd
from injections import INDEPENDENT_GENERATORS, RATE
from overlap import load_real_glitches
from scipy import stats

from gwtk.core import Segment
from gwtk.dsp.threads import limit_blas_threads
from gwtk.dsp.tiles import QTiles
from gwtk.evaluation.trial import compute_mismatch
from gwtk.method.localization.excess_masks import find_trigger_masks
from gwtk.plugins.reconstructors.adaptive import components, polynomial_waveform, pursuit
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

BASELINE = "all steps"


def fit_waveform_without_restarts(data, axis, waveform):
    iteration_count, term_count = (
        pursuit.AdaptiveReconstructor.tuning.max_iteration_count,
        polynomial_waveform.GAUSSIAN_TERM_COUNT,
    )
    return polynomial_waveform.fit_waveform(data, axis, waveform, iteration_count, term_count)


VARIANTS = {
    BASELINE: mock.patch.dict({}),
    "no arch model": mock.patch.object(pursuit, "_is_arch_candidate", return_value=False),
    "no track extension": mock.patch.object(components, "extend_track", return_value=None),
    "no continuation": mock.patch.object(pursuit, "continue_track", return_value=None),
    "no restarts": mock.patch.object(components, "fit_waveform_with_restarts", fit_waveform_without_restarts),
    "no model averaging": mock.patch.object(pursuit.GlitchModel, "average_first_component"),
    "no backfitting": mock.patch.object(pursuit.GlitchModel, "refit_components"),
    "no spectral subtraction": mock.patch.object(pursuit.GlitchModel, "subtract_excess"),
    "no downsampling": mock.patch.object(pursuit, "downsample_segment", lambda segment, _: segment),
}


def generate_glitches(draw_count):
    """Yield the class and the whitened waveform of each glitch."""
    grid = WaveformGrid.from_noise_curve(RATE, NoiseCurve(lines=()))
    for index in range(draw_count):
        rng = np.random.default_rng([7, index])
        for name, generate_independent in INDEPENDENT_GENERATORS.items():
            for waveform in (glitches.generate_waveform(name, rng, grid, 1), generate_independent(rng)):
                yield name, waveform * (30, 15)[index % 2] / np.linalg.norm(waveform)
    for waveform in load_real_glitches():
        yield "real", waveform


def measure_variants(draw_count):
    """Yield one row per glitch and variant. Variants are interleaved, so that machine load affects all equally."""
    for index, (name, waveform) in enumerate(generate_glitches(draw_count)):
        glitch = np.pad(waveform, 4 * RATE)
        segment = Segment(glitch + np.random.default_rng(index).standard_normal(len(glitch)), RATE, -8)
        for mask in find_trigger_masks(QTiles(segment)):
            for variant, patcher in VARIANTS.items():
                with patcher, limit_blas_threads():
                    start = time.process_time()
                    estimate = pursuit.AdaptiveReconstructor().reconstruct(segment, mask).sum(axis=0)
                    cpu_s = time.process_time() - start
                yield name, index, variant, np.log(compute_mismatch(glitch, estimate)), cpu_s


def format_change(log_ratios):
    half_width = stats.t.ppf(0.975, len(log_ratios) - 1) * log_ratios.sem()
    change, low, high = 100 * np.expm1(log_ratios.mean() + np.array([0, -half_width, half_width]))
    return f"{change:+.0f}% ({low:+.0f}, {high:+.0f})"


if __name__ == "__main__":
    rows = measure_variants(int(sys.argv[1]) if sys.argv[1:] else 10)
    table = pd.DataFrame(rows, columns=["class", "index", "variant", "log_mismatch", "cpu_s"])
    log_mismatch = table.pivot(index=["class", "index"], columns="variant", values="log_mismatch")[list(VARIANTS)]
    baseline, cpu_s = log_mismatch[BASELINE], table.groupby("variant").cpu_s.sum()
    summary = log_mismatch.sub(baseline, axis=0).groupby("class").agg(format_change).T
    summary.loc[BASELINE] = baseline.groupby("class").agg(lambda logs: f"{np.exp(logs.mean()):.2%} (n={len(logs)})")
    print(summary.assign(cpu=(cpu_s / cpu_s[BASELINE]).round(2)).to_string())
