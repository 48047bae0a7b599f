"""Runs one trial through every variant. Each step is computed once for all variants that pass it the same inputs."""

import time
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

from gwtk.config.method_options import MethodOptions
from gwtk.config.plugin_config import PluginConfig
from gwtk.core.errors import format_error
from gwtk.dsp.threads import limit_blas_threads
from gwtk.evaluation.ablation.variants import VariantConfig
from gwtk.evaluation.injection_generator import Injection
from gwtk.evaluation.trial import GroundTruth, summarize_subtraction
from gwtk.io.strain.streams import StrainStream
from gwtk.learning.examples import Example
from gwtk.learning.inference.predictor import Predictor, build_scalogram_cache
from gwtk.learning.options import InferenceOptions
from gwtk.method.clean import TriggerContext, clean_trigger
from gwtk.method.conditioning.whitening import UnusableDataError, whiten_detectors, whiten_strain
from gwtk.method.localization.classification import classify_transient
from gwtk.method.localization.mask import Localization, localize_transient
from gwtk.method.localization.plugins import Plugins
from gwtk.method.signal_search.search import search_signals
from gwtk.method.subtraction.state import SubtractionProblem
from gwtk.network.model import Model
from gwtk.pipeline.rows import Row
from gwtk.pipeline.setup import RunSetup

_WHITENING_SETTINGS = ("whitened", "psd_seconds")
_LOCALIZATION_SETTINGS = ("scorer", "mask")
_SETTINGS_BY_STEP: dict[Callable[..., Any], tuple[str, ...]] = {
    whiten_strain: _WHITENING_SETTINGS,
    whiten_detectors: _WHITENING_SETTINGS,
    classify_transient: (
        "model",
        "transform",
        "backbone",
        "device",
        "precision",
        "saliency",
        "fallback",
        "views",
        "box",
    ),
    localize_transient: _LOCALIZATION_SETTINGS,
    search_signals: ("force", "safety"),
}
"""The options and plugins that a step reads. Any other step is assumed to read all except the localization's."""


class StageCache:
    """Caches each step's result and duration. `elapsed_s` includes the durations of the steps that were cached."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, float]] = {}
        self.elapsed_s = 0.0

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._entries:
            start = time.perf_counter()
            self._entries[key] = compute(), time.perf_counter() - start
        result: T = self._entries[key][0]
        self.elapsed_s += self._entries[key][1]
        return result

    def run_step(self, setup: RunSetup, step: Callable[..., Any], /, *args: Any) -> Any:
        """Run a step of `clean_trigger` for one variant, unless another variant has run it with the same inputs."""
        settings = dict(setup.options) | setup.plugins | {"model": setup.model}
        names = _SETTINGS_BY_STEP.get(step) or [name for name in settings if name not in _LOCALIZATION_SETTINGS]
        key = step, *(settings[name] for name in names), *(_to_cache_key(argument, setup) for argument in args)
        return self.get_or_compute(key, partial(step, *args))


def run_injection_trial(
    variants: Sequence[RunSetup], index: int, create_injection: Callable[[], Injection]
) -> list[Row]:
    with limit_blas_threads():
        injection = create_injection()
        return run_glitch_trial(variants, index, injection.build_stream(), 0, GroundTruth(injection))


def run_glitch_trial(
    variants: Sequence[RunSetup], index: int, stream: StrainStream, gps: float, truth: GroundTruth | None = None
) -> list[Row]:
    def clean_glitch(setup: RunSetup, cache: StageCache) -> Row:
        context = TriggerContext(
            stream, gps, setup.load_plugins(), setup.options, protected_gps=setup.options.inputs.protect
        )
        result = clean_trigger(context, partial(cache.run_step, setup))
        row = summarize_subtraction(result) | {
            "leftover_snr": result.residual_test.loudest_tile.snr,
            "fallback": result.localization.classification.saliency_method != setup.plugins["saliency"].name,
            "clean": not result.residual_test.has_excess,
            "mask_fallback": bool(result.masks) and result.masks[0].source != "saliency",
        }
        return row | (truth.compute_metrics(result, setup.model.card.image) if truth else {})

    return _run_variants(variants, index, clean_glitch)


def run_audio_trial(variants: Sequence[VariantConfig], index: int, example: Example) -> list[Row]:
    def classify_clip(config: Any, cache: StageCache) -> Row:
        transform, metadata = config.plugins["transform"], config.model.card
        predictor = _get_predictor(config.model, transform, config.plugins.get("backbone"), config.options)
        image = cache.get_or_compute((transform, metadata.sound), lambda: predictor.cache.get_image(example))
        probabilities = cache.get_or_compute(predictor, lambda: predictor.predict_image(image)).probabilities
        row = {"status": "labelled", "label": metadata.classes[probabilities.argmax()]}
        return row | {f"p_{name}": float(value) for name, value in zip(metadata.classes, probabilities, strict=True)}

    return _run_variants(variants, index, classify_clip)


def _run_variants[T](variants: Sequence[T], trial_index: int, run_variant: Callable[[T, StageCache], Row]) -> list[Row]:
    """Return a row per variant. The order of execution rotates, because the first also warms up the libraries."""
    cache, rows, first = StageCache(), list[Row](), trial_index % len(variants)
    for variant in [*variants[first:], *variants[:first]]:
        cache.elapsed_s = 0.0
        try:
            with limit_blas_threads():
                rows.append(run_variant(variant, cache) | {"seconds": cache.elapsed_s})
        except UnusableDataError as error:
            rows.append({"status": "skipped", "reason": str(error)})
        except (Exception, SystemExit) as error:
            rows.append({"status": "failed", "reason": format_error(error)})
    return rows[-first:] + rows[:-first]


def _to_cache_key(argument: object, setup: RunSetup) -> Hashable:
    """Return what identifies a step's argument. An earlier step's result stays cached, so its `id` is unique."""
    match argument:
        case MethodOptions() | Plugins():
            return None
        case float() | tuple():
            return argument
        case Localization():  # different scorers often select the same mask
            return id(argument.classification), argument.mask.values.tobytes()
        case SubtractionProblem(search=search):  # near a signal, the subtraction localizes the glitch again
            mask_options = setup.options.mask
            return id(search), (setup.plugins["scorer"], mask_options) if search.signals else mask_options.fallback
    return id(argument)


@lru_cache(maxsize=32)
def _get_predictor(
    model: Model, transform: PluginConfig, backbone: PluginConfig | None, options: InferenceOptions
) -> Predictor:
    return Predictor(model, backbone, build_scalogram_cache(model.card, transform, options.cache), options)
