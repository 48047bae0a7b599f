"""Tuning parameters of conditioning, detection, localization, the residual test and the uncertainty model.

Power is in units of the mean noise power, and energy is SNR squared. `PSD` is defined with the estimator in
`gwtk.dsp`, which cannot import this package, and is exported here so that one module lists every instance.
"""

import math
from dataclasses import dataclass

from gwtk.dsp.whitening import PSD as PSD


@dataclass(frozen=True)
class ConditioningTuning:
    """The whitened segment around a trigger, and the detection of filtered input."""

    half_segment_s: float = 8.0
    """Duration of the whitened data on each side of a trigger."""
    quantization_step_fraction: float = 1 / 256
    """Quantization step of a stored estimate, relative to the minimum noise level. The error's SNR is below 0.3."""
    max_white_asd_ratio: float = 5.0
    """Ratio of the loudest band's ASD to the median band's above which `--whitened` input is rejected."""
    bucket_hz: tuple[float, float] = (70.0, 200.0)
    """The most sensitive band, which users' filters leave unchanged."""
    stop_band_gain_ratios: tuple[float, float] = (3.0, 7.0)
    """Whitening gain, relative to a typical detector's, at the start and the end of the transition to a stop band.

    A sensitive detector has 2.5 times the typical gain at 20 Hz.
    """


@dataclass(frozen=True)
class NonstationarityTuning:
    """Gates, lock losses, changes of the noise level and wandering lines."""

    dropout_frame_s: float = 1 / 32
    """Frame length for dropout detection. A gate that consists only of its tapers is near zero for this long."""
    dropout_power_ratio: float = 1000.0
    """Factor below or above the typical power from which a frame is a dropout or a lock loss."""
    dropout_edge_power_ratio: float = 4.0
    """Factor from the typical power at which a dropout or a lock loss ends."""
    max_glitch_s: float = 3.0
    """Maximum duration of a broadband glitch. Noise levels are medians over this duration."""
    min_persistent_s: float = 8.0
    """Minimum duration of a line or a low-frequency level change. Scattering arches and gates are shorter."""
    max_scattering_hz: float = 50.0
    """Upper edge of the band that scattering arches fill."""
    band_frequency_ratio: float = math.sqrt(2)
    """Frequency ratio within which noise levels are pooled, and within which peaks belong to one train."""
    min_level_power_ratio: float = 1.25
    """Minimum ratio of broadband powers that is treated as a level change."""
    level_threshold_sigmas: float = 5.0
    """Significance threshold of a level change, in standard errors."""
    ringing_power_ratio: float = 30.0
    """Broadband power of a glitch, relative to the noise, from which the whitening filter rings."""
    min_line_time_fraction: float = 0.1
    """Fraction of the time for which a wandering line must be visible in whitened data."""


@dataclass(frozen=True)
class DetectionTuning:
    """The scan for triggers."""

    block_s: int = 48
    """Length of a block. Blocks lie on a grid in GPS time, so results do not depend on file boundaries."""
    time_resolution_s: float = 0.125
    """Bin in which broadband power is measured and the loudest tile is taken. It is the sparsest rows' spacing."""
    edge_margin_ratio: float = 1.5
    """Unscanned time next to a tapered edge, relative to the taper. Lines ring beyond the taper."""
    faint_peak_interval_s: float = 1000.0
    """Mean interval between faint peaks in one octave of Gaussian noise."""
    min_faint_snr_fraction: float = 2 / 3
    """Minimum SNR of a faint peak, relative to `scan.snr`, so that raising that option also excludes trains."""
    train_half_window_s: float = 32.0
    """Time on each side of a faint peak in which other members of its train are counted."""
    min_train_neighbour_count: int = 2
    """Minimum number of other train members for a faint peak to become a trigger."""
    duplicate_frequency_ratio: float = 1.5
    """Frequency ratio within which a tile is the one that the scan triggered on."""
    duplicate_snr_margin: float = 1.0
    """SNR by which two measurements of one tile may differ, because their PSDs and grids do."""


@dataclass(frozen=True)
class LocalizationTuning:
    """Views, masks, and the separation of adjacent transients."""

    excess_power: float = 4.0
    """Minimum smoothed image power of a pixel that counts towards the glitch's duration."""
    excess_blur_pixels: float = 1.25
    """Sigma of the Gaussian smoothing that precedes the comparison with `excess_power`."""
    view_edge_saliency: float = 0.2
    """Saliency times image, both in [0, 1], from which a view's first or last column contains the glitch."""
    connecting_saliency: float = 0.1
    """Saliency above which regions of a mask, such as a whistle's arms, are connected."""
    mask_grid_pixels: int = 63
    """Rows and columns of a rectangular or elliptical mask."""
    support_sigmas: float = 2.5
    """Half-width of a Gaussian wave packet's support."""
    max_log_half_bandwidth: float = 1.2
    """Half-width of the broadest glitch, in ln Hz."""
    min_box_energy_fraction: float = 0.3
    """Minimum fraction of a component's energy inside the user's box."""
    min_saliency_ratio: float = 0.6
    """Mean saliency, relative to the most salient component's, below which a component may be a neighbour's."""
    arch_timescale_s: float = 0.15
    """Gaussian sigma that is shorter than an arch or the gap between two, and longer than its harmonics' beats."""
    trough_power_ratio: float = 5.0
    """Ratio of the fainter glitch's peak power to the power in the trough that separates two glitches."""
    max_broadband_sigma_s: float = 0.04
    """Duration below which a component is broadband."""
    min_merger_hz: float = 35.0
    """Frequency below which a short component is a few cycles of an arch, and not a possible merger."""
    min_whistle_hz: float = 350.0
    """Frequency above which a track, or a short component next to one, is part of a whistle."""
    min_track_cycles: float = 5.0
    """Effective number of cycles from which a waveform is a track. A blip has one or two."""


@dataclass(frozen=True)
class ResidualTuning:
    """The tests of a subtraction's residual, and the search for residual excess power."""

    half_window_s: float = 0.75
    """Time on each side of the trigger that is always tested."""
    half_excerpt_s: float = 2.0
    """Half-length of the excerpt on which a short glitch's tiles are computed."""
    significance_probability: float = 0.01
    """The p-value below which a residual is significant."""
    gumbel_scale_power: float = 1.12
    """Scale of the distribution of the loudest tile's power in a time bin. A single tile has 1."""
    glitch_pixel_power: float = 2.0
    """Minimum power of the estimate at which a tile or a coefficient belongs to the glitch."""
    deficit_power: float = 0.5
    """Mean power below which noise has been removed, by a subtraction or by a filter."""
    tail_energy_fraction: float = 0.01
    """Maximum fraction of a waveform's energy beyond each side of its extent."""
    min_visible_energy: float = 9.0
    """Energy below which a part of a waveform is indistinguishable from noise."""
    max_snr_increase: float = 1.5
    """Maximum increase of a time bin's peak SNR that a subtraction may cause."""
    max_artefact_snr_fraction: float = 0.1
    """Maximum SNR of a tile that a subtraction creates, relative to the subtracted SNR."""
    association_s: float = 0.25
    """Distance from a trigger or an estimate within which excess power is associated with it."""
    association_frequency_ratio: float = 2.0
    """Frequency ratio within which excess power is associated with a trigger or an estimate."""
    max_timing_error_s: float = 0.6
    """Maximum offset between a trigger and a significant transient that is subtracted for it."""
    confident_snr: float = 8.0
    """SNR from which a transient is accepted even in non-Gaussian noise."""


@dataclass(frozen=True)
class UncertaintyTuning:
    """The error model. Its energies and variances were fitted on injections, for 90% coverage of the 90% band."""

    min_log_frequency_step: float = 1 / 32
    """Band spacing of the finest constant-Q frame, in ln Hz. It suits a whistle."""
    prior_variance_fraction: float = 0.05
    """Prior variance of a coefficient, relative to the estimate's power there."""
    component_error_energy: float = 14.0
    """Error energy of one fitted component, from its parameters and its mismatch."""
    subthreshold_energy: float = 40.0
    """Energy below the fit's threshold, around an estimate that has one component."""
    subthreshold_exponent: float = 1.5
    """Exponent with which the sub-threshold energy scales with the number of components."""
    max_subthreshold_power: float = 0.17
    """Maximum sub-threshold power in one coefficient."""
    negligible_power: float = 0.02
    """Variance or power that is treated as zero."""
    residual_dilation_count: int = 2
    """Number of coefficients by which the uncertain region of an unsubtracted glitch is dilated on each side."""
    adjacent_atom_fraction: float = 0.15
    """Fraction of an atom's variance that falls at the time of each adjacent atom."""
    max_atom_count: int = 1000
    """Maximum number of atoms per glitch that a likelihood marginalizes over. It bounds memory and run time."""


CONDITIONING = ConditioningTuning()
NONSTATIONARITY = NonstationarityTuning()
DETECTION = DetectionTuning()
LOCALIZATION = LocalizationTuning()
RESIDUAL = ResidualTuning()
UNCERTAINTY = UncertaintyTuning()
