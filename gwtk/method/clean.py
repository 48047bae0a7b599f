"""The method for one trigger. Each step is a function in one of this directory's packages."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import RESIDUAL
from gwtk.core import Box, Segment
from gwtk.dsp.tiles import Tile
from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.streams import GpsIntervals, SampleBlock, StrainStream
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance
from gwtk.method.conditioning.whitening import whiten_detectors, whiten_strain
from gwtk.method.detection.trigger import NO_METADATA, TriggerMetadata
from gwtk.method.localization.bounding_box import measure_box
from gwtk.method.localization.classification import classify_transient
from gwtk.method.localization.deblending import Neighbour
from gwtk.method.localization.mask import Localization, localize_transient
from gwtk.method.localization.plugins import Plugins
from gwtk.method.signal_search.search import search_signals
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.subtraction.loop import start_subtraction, subtract_iteratively
from gwtk.method.subtraction.neighbour import restore_neighbour
from gwtk.method.subtraction.noise_restoration import correct_oversubtraction
from gwtk.method.subtraction.outcome import format_reason, is_inseparable, is_signal_preserved
from gwtk.method.subtraction.protection import SignalProtection
from gwtk.method.subtraction.refit import refit_with_signals
from gwtk.method.subtraction.residual_test import ResidualTest
from gwtk.method.subtraction.state import PassMask, SubtractionProblem, SubtractionState
from gwtk.method.subtraction.vetoes import Veto, find_veto
from gwtk.method.uncertainty.estimation import estimate_uncertainty
from gwtk.method.uncertainty.model import GlitchUncertainty


@dataclass(frozen=True)
class TriggerContext:
    """All inputs of one trigger."""

    stream: StrainStream
    gps: float
    plugins: Plugins
    options: MethodOptions
    metadata: TriggerMetadata = NO_METADATA
    other_streams: Sequence[StrainStream] = ()
    """Of the other detectors."""
    subtracted: Sequence[SampleBlock] = ()
    """The glitches that nearby triggers have subtracted from `stream`."""
    known_signals: Sequence[SignalRecord] = ()
    """Signals that other triggers have found, and whose tracks pass through this trigger's data."""
    protected_gps: Sequence[float] = ()
    """Merger times at which the user asserts a signal."""
    protected_intervals: GpsIntervals = ()
    """GPS intervals in which no sample may change."""


@dataclass(frozen=True)
class SubtractionResult:
    """All outputs of one trigger. Times are seconds from the trigger."""

    localization: Localization
    """The class, the saliency map and its mask."""
    peak: Tile
    """The loudest tile at the trigger before the subtraction."""
    noise_asd: NoiseAsd
    disturbances: list[Disturbance]
    before: Segment
    after: Segment
    glitch: Segment
    """Whitened, like `before` and `after`. It is zero if the transient is kept."""
    glitch_strain: SampleBlock | None
    """The samples to subtract from the stream. None if the transient is kept."""
    box: Box
    """Of the subtracted glitch, or else of the saliency map."""
    masks: tuple[PassMask, ...]
    """One for each pass that was subtracted."""
    residual_test: ResidualTest
    uncertainty: GlitchUncertainty | None
    neighbour: Neighbour | None
    signals: list[SignalRecord]
    """All signals of the joint fit, including insignificant ones."""
    signal_times: list[float]
    """Of the significant and the protected signals, in this detector."""
    is_signal_preserved: bool
    """Whether power at or under the trigger stays in the data because it is a signal, or is protected."""
    is_inseparable: bool
    """Whether a glitch may remain, because it cannot be distinguished from a signal."""
    reason: str
    """Why the transient, or a part of it, is kept."""
    veto: Veto | None


class StepRunner(Protocol):
    def __call__[**P, R](self, step: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...


def clean_trigger(context: TriggerContext, run: StepRunner = operator.call) -> SubtractionResult:
    """Estimate the glitch at a trigger, without any part of a signal.

    `run` calls each step. An ablation study passes one that caches results between variants.
    """
    gps, metadata, plugins, options = context.gps, context.metadata, context.plugins, context.options
    strain = run(whiten_strain, context.stream, gps, options, context.subtracted)
    other_strains = run(whiten_detectors, context.other_streams, gps, options)
    classification = run(classify_transient, strain.segment, plugins, options)
    localization = run(localize_transient, classification, plugins, options)
    priors = context.protected_gps, metadata, context.known_signals, classification.chirp_probability
    search = run(search_signals, strain, other_strains, options, *priors)

    protected_spans = tuple((start - gps, end - gps) for start, end in context.protected_intervals)
    protection = SignalProtection(search, options.safety.model_error, protected_spans)
    problem = SubtractionProblem(strain, search, protection, metadata, plugins, options)
    state = run(start_subtraction, problem, localization)
    if not state.rejection:
        state = run(subtract_iteratively, problem, state)
        state = run(refit_with_signals, problem, state)
        state = run(restore_neighbour, problem, state)
        state = run(correct_oversubtraction, problem, state)
    uncertainty = run(estimate_uncertainty, problem, state)
    return _build_result(context, problem, state, uncertainty)


def _build_result(
    context: TriggerContext, problem: SubtractionProblem, state: SubtractionState, uncertainty: GlitchUncertainty | None
) -> SubtractionResult:
    strain, search, (start, end) = problem.strain, problem.search, state.glitch_interval
    protected = [*context.protected_intervals, *((gps, gps) for gps in context.protected_gps)]
    return SubtractionResult(
        localization=state.localization,
        peak=search.data_tiles.find_loudest(min(start, -RESIDUAL.association_s), max(end, RESIDUAL.association_s)),
        noise_asd=strain.noise_asd,
        disturbances=strain.disturbances,
        before=strain.segment,
        after=state.cleaned,
        glitch=state.glitch,
        glitch_strain=state.glitch_strain,
        box=measure_box(state.glitch) if state.glitch_strain else state.localization.box,
        masks=state.masks,
        residual_test=state.residual_test,
        uncertainty=uncertainty,
        neighbour=state.neighbour,
        signals=problem.protection.records,
        signal_times=[item.projections[0].time for item in search.signals if item.is_significant or item.is_protected],
        is_signal_preserved=is_signal_preserved(problem, state),
        is_inseparable=is_inseparable(problem, state),
        reason=format_reason(problem, state),
        veto=find_veto(problem, state, protected),
    )


def clean_trigger_in_both_modes(context: TriggerContext) -> tuple[SubtractionResult, SubtractionResult]:
    """Return the result with all detectors, and the result from the trigger's detector alone.

    Each is bit-identical to that of `clean_trigger`. They differ only if a search finds a signal, so they share every
    step except the search whenever neither does.
    """
    results: dict[Hashable, Any] = {}

    def run_once(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        key = step, *map(_identify_argument, args)
        if key not in results:
            results[key] = step(*args, **kwargs)
        return results[key]

    return clean_trigger(context, run_once), clean_trigger(replace(context, other_streams=()), run_once)


def _identify_argument(argument: object) -> Hashable:
    """Return a key that is equal for equal inputs. Objects are compared by `id`, and outlive `run_once`'s cache."""
    match argument:
        case SubtractionProblem(search=search):  # without signals, the subtraction does not use the joint fit
            return id(search) if search.signals else None
        case list() | tuple():
            return tuple(map(id, argument))
        case float():
            return argument
    return id(argument)
