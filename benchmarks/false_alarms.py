"""Calibrates the false-alarm probability of a CBC in Gaussian noise: ``false_alarms.py [TRIGGER_COUNT]``.

At each time, the loudest peak of the bank is fitted whatever its SNR. If `SEARCH.cbc_trial_count` is correct, a
fraction p of the fits has a false-alarm probability below p.
"""

import sys

import numpy as np
from common import make_stream

from gwtk.config.method_options import MethodOptions
from gwtk.method.conditioning.whitening import whiten_strain
from gwtk.method.signal_search import bank, candidates
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.signal_fit import fit_signal
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE
from gwtk.simulation.noise import NoiseCurve

RATE = 1024


def fit_loudest_peak(seed, detector_names):
    """Return the false-alarm probability of the best fit that starts from any detector's loudest peak."""
    noises = [np.random.default_rng([seed, index]).standard_normal(64 * RATE) for index in range(len(detector_names))]
    streams = [
        make_stream(NoiseCurve().colour_samples(noise, RATE), name, RATE)
        for noise, name in zip(noises, detector_names, strict=True)
    ]
    detectors = [
        DetectorData.from_whitened(whiten_strain(stream, 32, MethodOptions()), TEMPLATE.f_max_hz) for stream in streams
    ]
    glitches, probabilities = [GlitchModel.create_empty(detector) for detector in detectors], []
    for glitch in glitches:
        peaks = [
            peak
            for sub_bank in bank.weight_bank(glitch.detector)
            for peak in sub_bank.find_peaks(glitch.target, (-4.75, 4.75), [])
        ]
        start = candidates.start_from_peak(max(peaks, key=lambda peak: peak.penalized_snr_squared), glitch, glitches)
        probabilities.append(fit_signal(start.signal, start.subtract_signal(glitches)).false_alarm_probability)
    return min(probabilities)


if __name__ == "__main__":
    trigger_count = int(sys.argv[1]) if sys.argv[1:] else 300
    for detector_names in (["L1"], ["H1", "L1"]):
        probabilities = np.array(
            [fit_loudest_peak(seed, detector_names) for seed in range(trigger_count // len(detector_names))]
        )
        counts = {level: int((probabilities < level).sum()) for level in (0.3, 0.1, 0.03, 0.01, 0.001)}
        trial_count = SEARCH.cbc_trial_count * np.log(0.9) / np.log1p(-np.quantile(probabilities, 0.1))
        print(f"{detector_names}: of {len(probabilities)}, below each level {counts}; trial count {trial_count:.2g}")
