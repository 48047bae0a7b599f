"""The options of ``gwtk run``."""

from collections.abc import Sized

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, ValidationInfo, field_validator

from gwtk.config.layers import get_default_plugin_name
from gwtk.config.method_options import MethodOptions
from gwtk.core import Options

_MAX_BOX_DURATION_S = 8.0
"""The reconstructors do not follow a glitch much further."""
_REGION_FORMATS = {
    "protect_span": (2, "a protected span is two numbers: START,END in GPS seconds"),
    "boxes": (4, "a box is four numbers: START,END,LOW,HIGH in GPS seconds and Hz"),
}


class InputOptions(Options):
    data: tuple[str, ...] = ()
    """Strain files, directories, LAL caches or FFL files, each with an optional detector as in H1:FILE."""
    event: str | None = None
    """The name of an event whose strain is fetched from GWOSC."""
    span: tuple[float, float] | None = None
    """The GPS interval from which triggers are taken. Without `data`, it is fetched from GWOSC."""
    detectors: tuple[str, ...] = ()
    """The detectors to fetch."""
    sample_rate: PositiveFloat | None = None
    """In Hz, of files that do not specify it, and of fetched strain."""
    start: float | None = None
    """GPS time of the first sample of inputs whose times are unspecified or start at 0."""
    segments: str | tuple[tuple[float, float], ...] | None = None
    """A file of observing segments, or their GPS starts and ends."""
    channels: tuple[str, ...] = ()
    """Required only for files with several strain channels."""
    gps: tuple[float, ...] = ()
    boxes: tuple[tuple[float, float, PositiveFloat, PositiveFloat], ...] = ()
    """Regions to subtract, each as a GPS start and end and a minimum and maximum frequency in Hz."""
    triggers: tuple[str, ...] = ()
    """Trigger tables, or directories of them."""
    min_snr: NonNegativeFloat | None = None
    """Minimum SNR of Omicron's triggers. Default: ``scan.snr``."""
    psd: tuple[str, ...] = ()
    """Files of a PSD or an ASD, each with its detector as in H1:FILE if there are several."""
    protect: tuple[float, ...] = ()
    """The merger times of candidates that must stay in the data."""
    protect_span: tuple[tuple[float, float], ...] = ()
    """GPS intervals in which every sample stays bit-identical."""

    @property
    def protected_intervals(self) -> list[tuple[float, float]]:
        """The protected spans, and each protected time as an empty interval."""
        return [*self.protect_span, *((time, time) for time in self.protect)]

    @field_validator(*_REGION_FORMATS, mode="before")
    @classmethod
    def _split_regions(cls, regions: object, info: ValidationInfo) -> object:
        if not isinstance(regions, list | tuple):
            return regions
        value_count, message = _REGION_FORMATS[str(info.field_name)]
        values = [region.split(",") if isinstance(region, str) else region for region in regions]
        if any(not isinstance(region, Sized) or len(region) != value_count for region in values):
            raise ValueError(message)
        return values

    @field_validator("protect_span")
    @classmethod
    def _validate_protected_spans(cls, spans: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
        if not all(start < end for start, end in spans):
            raise ValueError("a protected span must end after it starts")
        return spans

    @field_validator("triggers", "psd", mode="before")
    @classmethod
    def _wrap_single_path(cls, paths: object) -> object:
        return (paths,) if isinstance(paths, str) else paths or ()

    @field_validator("boxes")
    @classmethod
    def _validate_boxes(cls, boxes: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
        if not all(0 < end - start <= _MAX_BOX_DURATION_S and low < high for start, end, low, high in boxes):
            raise ValueError(f"a box must end after it starts, within {_MAX_BOX_DURATION_S:g} s, with LOW below HIGH")
        return boxes

    @field_validator("span")
    @classmethod
    def _validate_span(cls, span: tuple[float, float] | None) -> tuple[float, float] | None:
        if span and span[0] >= span[1]:
            raise ValueError("the end must be after the start")
        return span


class RunOptions(MethodOptions):
    inputs: InputOptions = InputOptions()
    model: str | None = None
    """A model directory. Default: the bundled model."""
    fallback: str = get_default_plugin_name("fallback")
    """The saliency method that is used if the selected one returns no map."""
    plots: bool = True
    frames: bool = True
    """Write GWF files in addition to HDF5."""
    save_psd: bool = False
    """Write the PSD that each trigger used, as text."""
    draw: NonNegativeInt | None = None
    """The seed of a posterior draw of each glitch, which is subtracted instead of the best estimate."""
