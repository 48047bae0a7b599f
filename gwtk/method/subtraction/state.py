"""The fixed inputs of a trigger's subtraction, and the state that each of its steps replaces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array, Plane, Segment
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.whitening import WhitenedStrain
from gwtk.method.detection.trigger import TriggerMetadata
from gwtk.method.localization.bounding_box import measure_interval
from gwtk.method.localization.deblending import Neighbour
from gwtk.method.localization.mask import Localization
from gwtk.method.localization.plugins import Plugins
from gwtk.method.signal_search.search import SearchResult
from gwtk.method.subtraction.protection import SignalProtection
from gwtk.method.subtraction.residual_test import ResidualTest, evaluate_residual


@dataclass(frozen=True)
class SubtractionProblem:
    strain: WhitenedStrain
    search: SearchResult
    protection: SignalProtection
    metadata: TriggerMetadata
    plugins: Plugins
    options: MethodOptions


class PassMask(NamedTuple):
    """The mask that the reconstructor was given in one pass."""

    source: Literal["saliency", "box", "tile", "fit", "leftover"]
    """The saliency map, a known box, excess power at the trigger, the joint fit's glitch, or a residual's excess."""
    plane: Plane


@dataclass(frozen=True)
class GlitchEstimate:
    """The part of the glitch that one pass reconstructed."""

    components: Array
    """Whitened waveforms, with the shape (components, samples)."""
    is_parametric: bool
    """True if the components are fitted models, and false if they are filtered data, which includes noise."""
    independent_count: int | None = None
    """The number of independent components, if several rows describe the same power."""

    @cached_property
    def samples(self) -> Array:
        return self.components.sum(axis=0)


class Rejection(NamedTuple):
    """Why a subtraction is not made."""

    reason: str
    protects_signal: bool = False


@dataclass(frozen=True)
class SubtractionState:
    """Segments are whitened, and times are seconds from the trigger."""

    localization: Localization
    glitch: Segment
    """The sum of `estimates`."""
    cleaned: Segment
    """The strain minus `glitch_strain`. It still contains the signals."""
    residual_test: ResidualTest
    glitch_strain: SampleBlock | None = None
    """`glitch` in the units of the input. None while nothing is subtracted."""
    masks: tuple[PassMask, ...] = ()
    estimates: tuple[GlitchEstimate, ...] = ()
    rejection: Rejection | None = None
    """Of the last subtraction that was attempted."""
    neighbour: Neighbour | None = None
    withheld: Array | None = None
    """The sum of the components that the signal-protection test rejected, in the pass where it was loudest."""

    @classmethod
    def create_initial(
        cls, problem: SubtractionProblem, localization: Localization, withheld: Array | None = None
    ) -> SubtractionState:
        """Return the state in which nothing is subtracted."""
        segment = problem.strain.segment
        residual_test = evaluate_residual(problem.search.tiles, problem.strain.valid_interval)
        return cls(
            localization,
            segment.with_samples(np.zeros(len(segment.samples))),
            segment,
            residual_test,
            withheld=withheld,
        )

    @property
    def residual(self) -> Segment:
        """The strain minus the glitch and minus the signals."""
        return self.residual_test.tiles.segment

    @property
    def components(self) -> Array:
        """Of all passes, the loudest first."""
        rows = np.concatenate([np.zeros((0, len(self.glitch.samples))), *(item.components for item in self.estimates)])
        return np.asarray(rows[np.argsort(-np.vecdot(rows, rows))])

    @property
    def parametric_count(self) -> int:
        """The number of fitted components in `glitch`."""
        return sum(item.independent_count or len(item.components) for item in self.estimates if item.is_parametric)

    @cached_property
    def glitch_interval(self) -> tuple[float, float]:
        """The times of `glitch`. It is (0, 0) while nothing is subtracted."""
        return measure_interval(self.glitch) if self.glitch_strain else (0, 0)

    @property
    def tested_interval(self) -> tuple[float, float]:
        """The window around the trigger, extended to include `glitch`."""
        start, end = self.glitch_interval
        return min(start, -RESIDUAL.half_window_s), max(end, RESIDUAL.half_window_s)
