import numpy as np
from scipy import stats

from gwtk.core import Segment
from gwtk.dsp.tiles import QTiles
from gwtk.method.subtraction.residual_test import evaluate_residual, is_degraded

RATE, VALID_INTERVAL = 1024, (-7, 7)
TIMES = np.arange(-8, 8, 1 / RATE)


def make_segment(samples):
    return Segment(samples, RATE, -8)


def make_sine_gaussian(time_s, snr):
    samples = np.exp(-(((TIMES - time_s) / 0.02) ** 2)) * np.cos(600 * TIMES)
    return snr * samples / np.linalg.norm(samples)


def evaluate_samples(samples, glitch=None):
    return evaluate_residual(QTiles(make_segment(samples)), VALID_INTERVAL, glitch)


def test_evaluate_residual_has_uniform_p_values_in_gaussian_noise(rng):
    p_values = [evaluate_samples(rng.standard_normal(len(TIMES))).p_value for _ in range(400)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_evaluate_residual_detects_excess_despite_loud_neighbours(rng):
    noise = rng.standard_normal(len(TIMES))
    samples = noise + make_sine_gaussian(0.3, 9) + make_sine_gaussian(3, 50) + make_sine_gaussian(-4, 50)
    residual_test = evaluate_samples(samples, make_segment(make_sine_gaussian(0, 30)))
    assert residual_test.status == "leftover"
    assert abs(residual_test.loudest_tile.time_s - 0.3) < 0.02


def test_evaluate_residual_detects_deficit_after_gate_but_not_after_exact_subtraction(rng):
    noise, is_gated = rng.standard_normal(len(TIMES)), np.abs(TIMES) < 0.3
    glitch = make_segment(4 * rng.standard_normal(len(TIMES)) * (np.abs(TIMES) < 0.25))
    assert evaluate_samples(noise * ~is_gated, glitch).status == "hole"
    assert evaluate_samples(noise, glitch).status == "clean"


def test_is_degraded_detects_added_energy_and_new_transient(rng):
    noise = rng.standard_normal(len(TIMES))
    before = QTiles(make_segment(noise + make_sine_gaussian(0, 30)))
    residuals = noise, noise + make_sine_gaussian(0, 35), noise + make_sine_gaussian(2, 10)
    outcomes = [is_degraded(before, QTiles(make_segment(residual)), VALID_INTERVAL) for residual in residuals]
    assert outcomes == [False, True, True]
