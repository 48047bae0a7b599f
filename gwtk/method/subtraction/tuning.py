"""The tuned numbers of the subtraction loop, the signal-protection test and the final refit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProtectionTuning:
    max_error_fraction: float = 2.0
    """Largest SNR² of a waveform error, relative to that of the fitted signal in the same region."""
    residual_factor: float = 4.0
    """Ratio of the error fraction that is allowed for to the one that is measured along the track."""
    harmonic_weight: float = 0.3
    """SNR² of each other harmonic relative to the (2,2) mode, before whitening."""
    max_harmonic: int = 8
    """Highest harmonic of the orbit in which an eccentric or asymmetric binary has power."""
    glitch_error_fraction: float = 0.1
    """SNR² that the loudest components of a glitch leave to further ones, relative to their own."""
    noise_margin: float = 3.0
    """SNR that Gaussian noise can add to a waveform error."""
    window_s: float = 0.0625
    """Of the spectrogram that locates a component, and the time tolerance of a track."""
    min_noise_area: float = 100.0
    """Time-bandwidth product from which a component that fills its region is noise-like. An arch has less."""
    max_component_count: int = 60
    """After which no further pass starts. It bounds a trigger's time, and a scan's next round continues."""
    refit_sigma: float = 0.3
    """Prior standard deviation of the weight of each component in the final refit."""


PROTECTION = ProtectionTuning()
