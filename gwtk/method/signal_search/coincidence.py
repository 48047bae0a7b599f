"""Priors on a signal's relative amplitude and time delay between two detectors."""

from typing import NamedTuple

import numpy as np

from gwtk.core import Array
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.tuning import COINCIDENCE, SEARCH

_LIGO_LIGHT_TRAVEL_S, _MAX_LIGHT_TRAVEL_S = 0.010, 0.033
"""Light travel times between Hanford and Livingston, and between the most distant pair of sites."""


class AmplitudePrior(NamedTuple):
    """A Gaussian prior on the complex ratio of a signal's amplitudes in two detectors of equal sensitivity."""

    variance: float
    is_opposite: bool
    """Whether the mean is -1. Otherwise its magnitude is 1, and its phase is free."""
    probability: float


def get_amplitude_priors(first: DetectorData, second: DetectorData) -> list[AmplitudePrior]:
    """Return the components of the prior. LIGO's arms are nearly parallel, so most signals differ only in sign."""
    if not is_calibrated_ligo_pair(first, second):
        return [AmplitudePrior(COINCIDENCE.other_pair_variance, False, 1)]
    return [
        AmplitudePrior(COINCIDENCE.opposite_variance, True, COINCIDENCE.opposite_probability),
        AmplitudePrior(COINCIDENCE.free_phase_variance, False, 1 - COINCIDENCE.opposite_probability),
    ]


def is_calibrated_ligo_pair(first: DetectorData, second: DetectorData) -> bool:
    """Return whether the detectors see nearly the same polarization, in data with comparable calibration."""
    return _are_ligo(first, second) and first.reference_asd is not None and second.reference_asd is not None


def get_light_travel_time(first: DetectorData, second: DetectorData) -> float:
    """Return the bound on the true delay of a signal between two detectors, in seconds."""
    return _LIGO_LIGHT_TRAVEL_S if _are_ligo(first, second) else _MAX_LIGHT_TRAVEL_S


def get_max_delay(first: DetectorData, second: DetectorData) -> float:
    """Return the bound on a delay that is measured in each detector separately, in seconds."""
    return get_light_travel_time(first, second) + COINCIDENCE.timing_error_s


def get_confirmation_snr() -> float:
    """Return the SNR that Gaussian noise reaches within the delay with the search's false-alarm probability."""
    return float(np.sqrt(2 * np.log(COINCIDENCE.trial_count / SEARCH.false_alarm_probability)))


def compute_relative_sensitivity(first: DetectorData, second: DetectorData, strain: Array) -> float:
    """Return the ratio of the SNR in `second` to that in `first`, for equal responses. It is 1 if unknown."""
    if not (first.reference_asd and second.reference_asd and (first_norm := first.compute_norm(strain))):
        return 1.0
    return second.compute_norm(strain) / second.reference_asd / (first_norm / first.reference_asd)


def _are_ligo(first: DetectorData, second: DetectorData) -> bool:
    return {first.name, second.name} == {"H1", "L1"}
