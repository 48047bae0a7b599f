"""Options of the method. This is the only definition of the parameters that the paper specifies."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from gwtk.config.network_options import VIEW_CLIP_POWER, VIEW_DURATIONS_S, NetworkOptions
from gwtk.core import Options

Fraction = Annotated[float, Field(gt=0, lt=1)]


class ViewOptions(Options):
    durations: tuple[Annotated[float, Field(ge=0.05, le=4)], ...] = Field(VIEW_DURATIONS_S, min_length=1)
    """Durations of the views in the first inference pass, in seconds."""
    clip: PositiveFloat = VIEW_CLIP_POWER
    """Clip level of the first inference pass, in units of the mean noise power."""
    sure: float = Field(0.9, gt=0.5, le=1)
    """Class probability at which the remaining views are skipped. The paper uses 1."""
    clips: tuple[PositiveFloat, ...] = Field((VIEW_CLIP_POWER,), min_length=1)
    """Clip levels of the second inference pass. The paper uses 3, 8, 13, 18 and 23."""
    crop: Literal["power", "saliency"] = "power"
    """Input that sets the second pass's duration: excess power or, as in the paper, the first pass's saliency map."""
    stages: Literal["product", "sum", "deepest", "shallowest"] = "product"
    """Rule that combines the saliency maps of the network's layers. The paper uses (CAM1 + CAM2) * CAM4."""
    padding: Literal["mirror", "zeros"] = "mirror"
    room: float = Field(1.6, ge=1)
    """Minimum ratio of the second pass's duration to the duration that the time crop requires.

    The margin includes a glitch's faint tails. The paper uses 1.
    """
    label: Literal["durations", "best"] = "durations"
    """Source of the label: the first pass's views combined or, as in the paper, the most confident clip level."""


class BoxOptions(Options):
    floor: Fraction = 0.05
    """Saliency at the boundary of a broad glitch, as a fraction of the maximum saliency."""
    anchor: NonNegativeFloat = 0.25
    """Seconds from the trigger within which excess power has priority over a stronger excess. The paper uses 0."""


class MaskOptions(Options):
    thresholds: tuple[Fraction, ...] = Field((0.01, 0.02, *(round(0.05 * n, 2) for n in range(1, 11))), min_length=1)
    """Candidate thresholds on the saliency-weighted image, which the scorer ranks.

    The paper's lowest is 0.05, which excludes a faint whistle.
    """
    saliency_blur: NonNegativeFloat = 2
    """Sigma, in pixels, of the Gaussian blur that is applied to the saliency map before it weights the image."""
    min_pixels: NonNegativeInt = 10
    """Minimum area, in pixels, of a connected region or a hole in the mask. Smaller ones are removed."""
    decay: PositiveFloat = 4
    """Distance outside the mask's edge, in pixels, over which the mask decays by a factor of e."""
    blur: NonNegativeFloat = 1
    """Sigma, in pixels, of the Gaussian blur that is applied to the final mask."""
    fallback: bool = True
    """If the saliency mask yields no estimate, use an ellipse around the peak power at the trigger."""


class ScanOptions(Options):
    snr: float = Field(7.5, ge=5.5)
    """Minimum SNR of a trigger's loudest tile."""
    window: PositiveFloat = 0.75
    """Clustering window, in seconds. Only the loudest peak within it is a trigger."""
    trains: bool = True
    """Include sub-threshold members of trains of scattering arches and other narrowband glitches."""
    rounds: int = Field(8, ge=1, le=50)
    """Maximum number of scans of one time interval. Each scan runs on the residual of the previous ones."""


class SafetyOptions(Options):
    doubt: NonNegativeFloat = 8
    """SNR² that is subtracted from every signal's penalty. A higher value keeps more glitches as signals."""
    model_error: float = Field(0.1, ge=0, le=1)
    """Minimum fraction of a signal's SNR² that its model may miss. An overlapping glitch below that SNR² is kept."""


class MethodOptions(NetworkOptions):
    whitened: bool = False
    """The input is already approximately white."""
    psd_seconds: float = Field(64, ge=24, le=1024)
    """Duration of the data around each trigger from which the PSD is estimated."""
    keep: tuple[str, ...] = ()
    """Labels that are never subtracted."""
    force: bool = False
    """Subtract a transient even if it is consistent with a signal or has a label in `keep`."""
    passes: int = Field(8, ge=1, le=20)
    """Maximum number of extraction passes per trigger."""
    false_alarm: Fraction = 0.07
    """Maximum false-alarm probability with which noise alone causes an additional pass."""
    split: bool = True
    """Process an adjacent transient as a separate trigger if the saliency map excludes it."""
    mend: bool = True
    """Restore the removed noise if a subtraction causes a power deficit (over-subtraction)."""
    scan: ScanOptions = ScanOptions()
    safety: SafetyOptions = SafetyOptions()
    views: ViewOptions = ViewOptions()
    box: BoxOptions = BoxOptions()
    mask: MaskOptions = MaskOptions()
