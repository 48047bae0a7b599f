"""Ablates the restart strategies and the penalty terms of the joint fit: ``signal_search_steps.py [DETECTOR_COUNT]``.

The cases are those of ``overlap.py``: mergers on real glitches, and the same glitches alone. A strategy is scored by
how often it lowers the objective. A penalty term is removed from the best fit of each case, without a new search.
"""

import sys
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import overlap
import pandas as pd
from common import make_stream

from gwtk.config.method_options import MethodOptions
from gwtk.dsp.threads import limit_blas_threads
from gwtk.dsp.tiles import QTiles
from gwtk.method.conditioning.whitening import whiten_strain
from gwtk.method.signal_search import restarts
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.joint_fit import JointFit
from gwtk.method.signal_search.tuning import GLITCH, PRIOR, TEMPLATE

TERMS = {
    "none": (PRIOR, "degeneracy_weight", PRIOR.degeneracy_weight),
    "degeneracy and whistles": (PRIOR, "degeneracy_weight", 0),
    "coincidence": (PRIOR, "coincidence_bonus", 0),
    "template density": (PRIOR, "density_weight", 0),
    "mass ratio prior": (PRIOR, "mass_ratio_sigma", 1e3),
    "spin prior": (PRIOR, "spin_sigma", 1e3),
    "heavy mass prior": (PRIOR, "heavy_mass_sigma", 1e6),
    "wavelet distance": (GLITCH, "distance_weight", 0),
    "wavelet band": (GLITCH, "band_pass_penalty", 0),
    "trigger": (GLITCH, "trigger_bonus", 0),
}
improvements_by_strategy = defaultdict(list)


@contextmanager
def override_tuning(instance, name, value):
    with mock.patch.dict(vars(instance), {name: value}):
        yield


class LoggingJointFit(JointFit):
    def _restart(self, fit, strategies):
        for strategy in strategies:
            previous, fit = fit, super()._restart(fit, [strategy])
            improvements_by_strategy[strategy.__name__].append(
                max(fit.improvement, -999) - max(previous.improvement, -999)
            )
        return fit

    def evaluate(self, fit):
        """Return the fit's improvement under the current tuning. Copies of the models have no cached penalties."""
        baseline, fitted = (
            sum(model.replace_target(model.target).objective for model in models)
            for models in (self.glitches, fit.glitches)
        )
        signal = replace(fit.signal, waveform=replace(fit.signal.waveform))
        return baseline - fitted - self._get_penalty().evaluate(signal, fit.glitches)


def search_case(rng, waveforms):
    """Return the improvement of the best signal without each term."""
    streams = []
    for name, waveform in zip(("H1", "L1"), waveforms, strict=False):
        strain = overlap.apply_asd(rng.standard_normal(40 * overlap.RATE) + np.pad(waveform, 16 * overlap.RATE))
        streams.append(make_stream(strain, name, overlap.RATE))
    gps = 20 + QTiles(whiten_strain(streams[0], 20, MethodOptions()).segment).find_loudest(-0.7, 0.7).time_s
    first, *others = (
        DetectorData.from_whitened(whiten_strain(stream, gps, MethodOptions()), TEMPLATE.f_max_hz) for stream in streams
    )
    joint_fit = LoggingJointFit([replace(first, is_triggered=True), *others], (), MethodOptions().safety.doubt, 0)
    if (fit := joint_fit._find_first_signal()) is None or not np.isfinite(reference := joint_fit.evaluate(fit)):
        return dict.fromkeys(TERMS, -np.inf)
    row = {}
    for term, setting in TERMS.items():
        with override_tuning(*setting):
            row[term] = fit.improvement + joint_fit.evaluate(fit) - reference
    return row


if __name__ == "__main__":
    detector_count, rng = int(sys.argv[1]) if sys.argv[1:] else 1, np.random.default_rng(5)
    real_glitches = overlap.load_real_glitches() * (3 - detector_count)
    with limit_blas_threads():
        cases = (overlap.draw_merger_case(rng, glitch) for glitch in real_glitches)
        mergers = pd.DataFrame(
            [search_case(rng, [case.glitch + case.h1_signal, case.l1_signal][:detector_count]) for case in cases]
        )
        false_signals = pd.DataFrame(
            [search_case(rng, [glitch, 0 * glitch][:detector_count]) for glitch in real_glitches]
        )
    print(f"Of {len(real_glitches)} each, without the term:")
    counts = {"missed mergers": (mergers <= 0).sum(), "false signals": (false_signals > 0).sum()}
    print(pd.DataFrame(counts).to_string())
    for strategy in dict.fromkeys(restarts.STRATEGIES):
        improvements = np.array(improvements_by_strategy[strategy.__name__])
        print(f"{strategy.__name__}: improves by over 3 in {(improvements > 3).sum()} of {len(improvements)} calls")
