"""The tuned parameters of the signal search.

A penalty is -2 ln of a prior probability, in units of SNR². The objective of a model is the SNR² of its residual plus
the penalties of its components.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class GlitchModelTuning:
    transient_penalty: float = 39.0
    """Penalty of the first wavelet of a transient. Gaussian noise exceeds it in about 1 fit in 300."""
    neighbor_penalty: float = 17.0
    """Penalty of a further wavelet that is adjacent to one of the same duration."""
    distance_weight: float = 3.0
    """Weight of ln(1 + d²), where d is the time-frequency distance to that neighbor, in their widths."""
    band_pass_penalty: float = 8.0
    """Penalty of a band that starts above `low_edge_hz`, outside a whistle. Blips, tomtes and arches have few."""
    low_edge_hz: float = 30.0
    whistle_edge_hz: float = 80.0
    """A wavelet whose band starts above this frequency is typical of a whistle."""
    frequency_hz: float = 100.0
    """Frequency at which `transient_penalty` applies. An octave has trials in proportion to its frequency."""
    trigger_bonus: float = 12.0
    """Subtracted from the penalty of the wavelet or the signal that explains the trigger."""
    max_wavelet_count: int = 32
    """Limit of the glitch-only fit. The joint fit may use twice as many."""
    batch_size: int = 8
    """Maximum number of wavelets that are added in one iteration."""
    off_grid_gain: float = 1.15
    """Typical factor by which the SNR² of a wavelet of the search grid rises when its parameters are optimized."""
    min_coupling: float = 0.05
    """Normalized overlap above which two components are fitted together."""
    max_duration_s: float = 0.5
    """Standard deviation in time of the longest wavelet. Anything longer is a spectral line."""
    narrow_bandwidth: float = 0.06
    """Standard deviation in ln Hz below which a wavelet is part of a track."""
    support_sigmas: float = 2.6
    """Standard deviations at which a wavelet is taken to end."""
    min_bandwidth: float = 0.015
    """Standard deviation in ln Hz of the narrowest wavelet of the search grid."""


@dataclass(frozen=True)
class TemplateTuning:
    """The range and the resolution of the CBC model. Masses are detector-frame solar masses."""

    min_chirp_mass: float = 0.38
    max_total_mass: float = 320.0
    min_mass_ratio: float = 0.05
    max_spin: float = 0.9
    f_max_hz: float = 512.0
    bank_duration_s: float = 4.0
    long_chirp_mass: float = 8.0
    """Below this chirp mass, an inspiral is longer than the data of one trigger."""
    taper_s: float = 0.25
    phase_reference_hz: float = 60.0
    knot_count: int = 6
    """Number of knots in the deviation of the (2,2) mode."""
    tail_fraction: float = 0.005
    """Fraction of a signal's SNR² that lies beyond each end of its track."""


@dataclass(frozen=True)
class CbcPriorTuning:
    base_penalty: float = 29.0
    """Penalty of any CBC. About 2 real glitches in 100 are then misclassified as one in a single detector."""
    degeneracy_weight: float = 5.0
    """Weight of -ln(f), for the fraction f of a CBC's SNR² orthogonal to the glitch, and of a whistle's ln SNR²."""
    coincidence_bonus: float = 20.0
    """Subtracted for a signal that a second detector confirms, and added for one that it contradicts."""
    confident_snr: float = 8.0
    """SNR at which a detector confirms a signal fully, and from which it must detect one."""
    max_snr_ratio: float = 3.0
    """Ratio of the SNRs in two aligned detectors that few signals exceed. A louder glitch hides a counterpart."""
    prior_knowledge_bonus: float = 20.0
    """Subtracted for a CBC at a protected time, and at most for one that the classifier labels a chirp."""
    protected_window_s: float = 0.12
    """Maximum error of a protected time."""
    amplitude_sigma: float = 40.0
    """Width of a prior on the SNR, which stops a signal and a glitch from growing to cancel each other."""
    density_weight: float = 3.5
    density_chirp_mass: float = 25.0
    mass_ratio_sigma: float = 0.055
    """Width of the Gaussian prior on the symmetric mass ratio, which peaks at equal masses."""
    spin_sigma: float = 0.35
    heavy_total_mass: float = 180.0
    """Detector-frame solar masses above which the prior falls as a Gaussian: such CBCs resemble tomtes."""
    heavy_mass_sigma: float = 55.0
    deviation_penalty: float = 12.0
    """Penalty of a CBC that has deviations: most signals match a template to a few percent."""
    deviation_scale: float = 0.4
    """Standard deviation of the deviation coefficients of a CBC that has them, relative to its amplitude."""


@dataclass(frozen=True)
class CoincidenceTuning:
    """The prior on the ratio of a signal's complex amplitudes in two detectors, from sources over the whole sky."""

    opposite_probability: float = 0.86
    """Fraction of signals whose amplitudes in H1 and L1 are nearly opposite."""
    opposite_variance: float = 0.15
    free_phase_variance: float = 0.4
    """Variance for signals in H1 and L1 whose relative phase is not near 180 degrees."""
    other_pair_variance: float = 2.0
    trial_count: float = 40.0
    """Effective number of independent delays and phases in a second detector."""
    timing_error_s: float = 0.003


@dataclass(frozen=True)
class SearchTuning:
    false_alarm_probability: float = 1e-3
    """Probability per trigger that Gaussian noise produces a row in ``signals.csv``."""
    cbc_trial_count: float = 1e6
    """Effective number of independent templates and times at one trigger, measured in Gaussian noise."""
    max_signal_count: int = 4
    max_candidate_count: int = 10
    """Number of candidates that get a nonlinear fit."""
    restart_count: int = 2
    """Maximum number of starting points from each restart strategy."""
    candidate_margin: float = 15.0
    """A candidate or a fit is dropped if its improvement is this far below zero, or below the best one."""
    unrecovered_fraction: float = 0.55
    """Fraction of a template's SNR² that the nonlinear fit may add to the initial linear fit."""
    equivalent_overlap: float = 0.92
    """Overlap of two waveforms above which fits that start at them converge to the same solution."""
    max_iterations: int = 6
    tolerance: float = 0.5
    """Decrease of the objective below which an iteration ends."""
    merger_window_s: float = 0.05
    """Uncertainty of a merger time that is estimated from a wavelet."""
    comparison_snr: float = 13.0
    """SNR to which a louder transient is scaled for the comparison of its shape."""
    min_noise_rise: float = 1.5
    """Local noise variance, relative to the median, that stationary noise exceeds at under 1 time in 1000."""
    frequency_tolerance: float = 0.25
    """Relative difference within which two frequencies can belong to one transient or track."""
    heavy_duration_s: float = 0.2
    light_duration_s: float = 0.8
    """Time before the merger within which the wavelets of a heavy CBC lie, and those of a lighter one."""
    track_count: int = 384
    """Number of chirp masses in the search for an inspiral through one time-frequency point."""
    bank_snr: float = 2.0
    """SNR whose measurement errors equal the spacing of the bank."""
    draw_count: int = 1024
    """Number of parameter draws in each step along a track."""
    max_phase_error_rad: float = 2.0
    """Predicted phase error up to which one step extends a track."""
    inspiral_wavelet_snr: float = 15.0
    """Largest SNR of one wavelet on a long inspiral. Whistles and gated blocks are measured against it too."""
    max_work: int = 1_500_000
    """Bound on searches times wavelets times frequency bins. It limits the time in very crowded data."""


GLITCH = GlitchModelTuning()
TEMPLATE = TemplateTuning()
PRIOR = CbcPriorTuning()
COINCIDENCE = CoincidenceTuning()
SEARCH = SearchTuning()
