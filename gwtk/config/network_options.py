"""Options of the network: its device and precision, the geometry of its input images, and their augmentation."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from gwtk.core import Options

Domain = Literal["strain", "sound"]

NORMAL_LABEL, ABNORMAL_LABEL = "normal", "abnormal"
VIEW_DURATIONS_S, VIEW_CLIP_POWER = (0.5, 1.0, 2.0, 4.0), 13.0
"""Durations of the views for classification, and their clip level in units of the mean noise power."""


class NetworkOptions(Options):
    device: str = "auto"
    """A torch device, such as cpu or cuda, or auto."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


class ImageSpec(Options):
    """Geometry of the time-frequency images of strain."""

    fmin: PositiveFloat = 10.0
    """Frequency of the lowest row, in Hz."""
    fmax: PositiveFloat = 2000.0
    """Frequency of the highest row, in Hz."""
    pixels: int = Field(192, ge=8, le=2048)
    """Number of rows and of columns, excluding the padding."""
    padding: NonNegativeInt = 16
    """Number of mirrored pixels on each side, which keep the network's edge effects outside the image."""
    loudness: bool = True
    """Use half of the image's value range for log power, so that a loud glitch does not saturate the image."""


class AudioSpec(Options):
    """Geometry and normalization of the time-frequency images of audio. Training determines the unset fields."""

    sample_rate: int | None = Field(None, ge=100, le=1 << 20)
    """Rate to which clips are resampled, in Hz. Default: the most common rate in the training set."""
    fmin: PositiveFloat = 20.0
    """Frequency of the lowest row, in Hz. The highest row is at the Nyquist frequency."""
    rows: int = Field(128, ge=16, le=1024)
    column: int = Field(128, ge=1, le=1 << 16)
    """Number of samples per column."""
    seconds: float | None = Field(None, gt=0, le=120)
    """Duration of the network's input window. Default: the median clip duration, up to 10 s."""
    channel: PositiveInt | None = None
    """Index of the channel to use, starting at 1. Default: all channels, combined according to `mix`."""
    mix: Literal["mean", "loudest"] | None = None
    """Use the channels' mean power, or the loudest channel's power scaled to that mean in each row.

    In a saved model, None means "mean". The variance of the mean depends on the channel count, so a model that uses it
    applies only to clips with the same count.
    """
    levels: tuple[float, ...] = ()
    """Mean log power of each row in the training set."""
    spread: PositiveFloat = 1.0
    """Standard deviation of the training set's log power about `levels`."""


class AugmentationOptions(Options):
    """Random augmentation of the training images."""

    clips: tuple[PositiveFloat, PositiveFloat] = (3, 23)
    """Range of the random clip level, in units of the mean noise power."""
    durations: tuple[PositiveFloat, PositiveFloat] = (0.5, 4)
    """Range of the random view duration, in seconds."""
    duration_law: Literal["log", "uniform"] = "log"
    """Distribution of the duration. Log-uniform matches the four inference views; the paper uses uniform."""
