"""Makes the bank of merger templates, ``gwtk/method/signals/bank.csv``: ``make_bank.py``.

Mergers are drawn at random, and each that no template matches well enough becomes one.
"""

from pathlib import Path

import numpy as np
from scipy import fft

from gwtk.dsp import matched_filter
from gwtk.method.signals import mergers
from gwtk.method.signals.mergers import Merger
from gwtk.simulation.noise import NoiseCurve

FREQUENCIES = matched_filter.frequencies(mergers.TOP)
GAIN = (FREQUENCIES > 9) / NoiseCurve(lines=()).asd(FREQUENCIES)
RANGES = (
    # chirp masses, least mass ratio, sigma of the spin, match, draws
    ((1, 2), 0.6, 0.02, 0.88, 3000),
    ((2, 4), 0.15, 0.1, 0.85, 1500),
    ((4, 8), 0.25, 0.22, 0.87, 1200),
    ((8, 18), 0.25, 0.25, 0.91, 1000),
    ((18, 45), 0.25, 0.3, 0.95, 1000),
    ((45, 135), 0.25, 0.3, 0.98, 1000),
)
NEIGHBOURS = 24
"""How many templates of the nearest chirp masses are tried."""


def whitened(merger):
    wave = merger.strain * GAIN
    return (wave / np.linalg.norm(wave)).astype(np.complex64)


def templates(rng, masses, least_ratio, spin, match, draws):
    points, waves, missed = [], [], []
    for _ in range(draws):
        ratio = 1 - (1 - least_ratio) * rng.random() ** 1.5
        point = [rng.uniform(*np.log(masses)), ratio / (1 + ratio) ** 2, rng.normal(0.2 * spin, spin)]
        merger = Merger.near(np.array(point))
        wave = whitened(merger)
        nearest = np.argsort([abs(other[0] - merger.point[0]) for other in points])[:NEIGHBOURS]
        overlaps = (np.abs(fft.ifft(waves[n] * wave.conj(), 2 * len(wave), norm="forward")).max() for n in nearest)
        missed.append(not any(overlap > match for overlap in overlaps))
        if missed[-1]:
            points.append(merger.point[:3])
            waves.append(wave)
    print(f"Chirp mass {masses}: {len(points)} templates; {np.mean(missed[-300:]):.0%} of the last draws were new")
    return points


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    bank = sorted(point for own in RANGES for point in templates(rng, *own))
    header = "ln chirp mass, symmetric mass ratio, aligned spin. Made by benchmarks/make_bank.py."
    np.savetxt(Path(mergers.__file__).with_name("bank.csv"), bank, "%.5f,%.4f,%.3f", header=header)
