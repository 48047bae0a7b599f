"""All tuned parameters of the `adaptive` reconstructor. Energies are in units of SNR²."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist


@dataclass(frozen=True)
class AdaptiveTuning:
    # Model selection
    false_alarm_probability: float = 0.025
    """Probability that noise passes one test: for a parameter, a sharp edge, a harmonic or a loud pixel."""
    min_seed_snr_squared: float = 18.0
    """Energy of the faintest spectrogram pixel that starts a fit, and of the faintest cluster on the model."""
    averaging_scale_snr_squared: float = 6.0
    """Difference in penalized SNR² over which a fit's weight in the model average falls by a factor e."""
    max_term_count: int = 12
    """Maximum length of a series: a polynomial, an arch's cosine series or its harmonics."""

    # Iteration
    tolerance_snr_squared: float = 0.3
    """An iteration ends when it improves the fit by less than this."""
    max_iteration_count: int = 40
    """Iteration limit of a fit that starts from a seed."""
    refinement_iteration_count: int = 5
    """Iteration limit of a fit that starts from an earlier fit."""
    max_total_sample_count: int = 500_000
    """No component is added once all components together have this many samples. It bounds the run time."""

    # Tracks and pulses
    half_window_s: float = 4.5
    """Time on each side of the trigger within which components are fitted."""
    support_growth_fraction: float = 0.35
    """Extrapolation beyond each edge of a waveform in one iteration, relative to the waveform's length."""
    negligible_tail_snr_squared: float = 0.05
    """Energy that is truncated from each tail of a waveform."""
    seed_half_width_sigmas: float = 3.0
    """Half-width of the Gaussian that initializes a fit."""
    phase_step_rad: float = 1.0
    """Spacing of the grid search over a track's linear and quadratic Legendre phase coefficients."""
    max_phase_correction_rad: float = 9.0
    """Half-width of the grid search over a track's phase coefficients."""
    min_extension_energy_fraction: float = 0.6
    """Fraction of a track's energy that its constant-amplitude extension must match in order to be fitted."""
    unreliable_ridge_fraction: float = 1 / 30
    """Fraction at each end of a track in which the frequency of its polynomial phase is unreliable."""
    max_chirp_cycle_count: float = 150.0
    """Slope times duration squared of the longest continuation that is searched. It bounds the run time."""
    max_pulse_cycle_count: float = 24.0
    """A seed whose window contains more cycles is too narrowband to be fitted as a pulse."""
    pulse_padding_s: float = 1.0
    """Added to the seed's window to get the duration of a pulse's Fourier transform."""
    taper_fraction: float = 0.2
    """Fraction of a pulse's duration, or of a downsampled band, that is tapered."""
    ridge_point_count: int = 256
    """Number of points to which a longer ridge is decimated."""
    min_response_power_gain: float = 0.45
    """Floor on the squared whitening response where it is inverted."""

    # Region
    mask_threshold_fraction: float = 0.3
    min_gap_s: float = 0.06
    """Time gap across which power is connected to a component of zero duration. The duration is added to it."""
    max_gap_s: float = 0.3
    """Upper limit of the time gap across which power is connected to a component."""
    max_gap_frequency_ratio: float = 2.1
    """Frequency ratio across which power is connected to a component. It includes an arch's next harmonic."""
    min_overlap_fraction: float = 0.5
    """Fraction of a component's or a pixel cluster's energy that must be inside the region."""
    min_reliable_ridge_snr_squared: float = 100.0
    """The ridge of a fainter component is dominated by noise, so its bounding box is compared with the mask."""
    max_tile_area_s_hz: float = 10.0
    """A smaller mask is a single tile, which contains little of a track that crosses it."""

    # Arches
    low_band_hz: float = 128.0
    """Upper edge of the band in which arches are fitted."""
    min_arch_cycle_count: float = 4.0
    """A track with fewer cycles is not fitted as an arch."""
    min_arch_duration_s: float = 0.8
    """Shortest half-period of the scatterer's motion, and the largest time offset that is searched."""
    arch_grid_point_count: int = 44
    """Grid points on each axis of the search over an arch's duration and peak time."""
    arch_oversampling_factor: int = 8
    """Oversampling of the low band before nearest-neighbour resampling."""
    max_harmonic_frequency_ratio: float = 3.0
    """Largest frequency ratio between the loudest harmonic and another, in either direction."""
    arch_spectral_index: float = 3.0
    """Prior mean and standard deviation of the slope, and of the negative curvature, of ln amplitude in ln f."""
    arch_envelope_sigma_nepers: float = 0.5
    """Prior standard deviation of the first cosine term of the log amplitude. Term k has 1/k of it."""
    arch_motion_sigma_fraction: float = 0.03
    """Prior standard deviation of the first cosine term of the position, relative to the sinusoid's amplitude."""
    arch_motion_decay_exponent: float = 3.0
    """Exponent p, where the prior standard deviation of term k of the position is proportional to k^-p."""

    # Spectral subtraction
    min_excess_search_component_count: int = 3
    """A glitch with this many components is searched for noise-like excess power."""
    cluster_threshold_power_ratio: float = 2.8
    """Smoothed power, relative to the noise's mean, above which a pixel is part of a cluster."""
    min_cluster_snr_squared: float = 36.0
    """Excess energy of the faintest cluster that is subtracted away from the model."""

    # Downsampling
    low_sample_rate_hz: float = 512.0
    """Sample rate of the fit if the mask is below `low_band_hz`."""
    standard_sample_rate_hz: float = 4096.0
    """Sample rate of other fits, unless there is power near or above its Nyquist frequency."""

    @cached_property
    def parameter_penalty(self) -> float:
        """SNR² that one more parameter must explain: the χ² quantile for one degree of freedom."""
        return NormalDist().inv_cdf(self.false_alarm_probability / 2) ** 2

    @cached_property
    def edge_penalty(self) -> float:
        """SNR² that a sharp edge must explain. Truncating a correct model adds g with probability exp(-g/2)."""
        return self.compute_threshold(1)

    def compute_threshold(self, trial_count: float) -> float:
        """Return the SNR² that noise exceeds with `false_alarm_probability` in `trial_count` complex overlaps."""
        return 2 * math.log(trial_count / self.false_alarm_probability)


TUNING = AdaptiveTuning()
