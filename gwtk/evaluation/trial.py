"""Runs the method on one injection, and compares the result with the injected waveform."""

from functools import cache
from typing import Any

import numpy as np

from gwtk.config.layers import get_default_plugin_name
from gwtk.config.network_options import VIEW_DURATIONS_S, ImageSpec
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import Array, Plane, Segment
from gwtk.core.registry import Registry
from gwtk.dsp.threads import limit_blas_threads
from gwtk.evaluation.injection_generator import Injection
from gwtk.method.clean import SubtractionResult, TriggerContext, clean_trigger
from gwtk.method.localization.plugins import get_imager
from gwtk.pipeline.setup import RunSetup


def run_trial(setup: RunSetup, injection: Injection) -> dict[str, Any]:
    """Clean a trigger at the injection's time, and return its row of metrics."""
    with limit_blas_threads():
        result = clean_trigger(TriggerContext(injection.build_stream(), 0, setup.load_plugins(), setup.options))
        return summarize_subtraction(result) | GroundTruth(injection).compute_metrics(result, setup.model.card.image)


def summarize_subtraction(result: SubtractionResult) -> dict[str, Any]:
    """Return the columns that need no ground truth."""
    return {
        "label": result.localization.classification.label,
        "status": "subtracted" if result.glitch_strain else "kept",
        "reason": result.reason,
        "p_value": result.residual_test.p_value,
    }


class GroundTruth:
    """The whitened waveforms of one injection."""

    def __init__(self, injection: Injection) -> None:
        self.background = injection.background
        self.waveform = self.background.whiten_waveform(injection.strain)
        self.overlapping_waveform = (
            None
            if injection.overlapping_strain is None
            else self.background.whiten_waveform(injection.overlapping_strain)
        )
        self._view_cache: dict[tuple[ImageSpec, float], Plane] = {}

    def compute_metrics(self, result: SubtractionResult, spec: ImageSpec) -> dict[str, Any]:
        truth, other, localization = self.waveform, self.overlapping_waveform, result.localization
        subtracted = (
            result.glitch_strain.to_padded_array(0, len(truth)) if result.glitch_strain else np.zeros(len(truth))
        )
        estimate, duration_s = self.background.whiten_waveform(subtracted), localization.classification.duration_s
        return {
            "coverage": self.compute_coverage(localization.mask, spec, duration_s) if truth.any() else None,
            "mismatch": compute_mismatch(truth, estimate) if truth.any() else None,
            "leftover_snr": float(np.linalg.norm(truth - estimate)),
            "removed_snr": float(np.linalg.norm(estimate)),
        } | ({} if other is None else {"other_left": float(1 - (estimate - truth) @ other / (other @ other))})

    def compute_coverage(self, mask: Plane, spec: ImageSpec, duration_s: float) -> float:
        """Return the fraction of the injection's energy under `mask`. Energy outside the view counts as uncovered."""
        if (power := self._view_cache.get((spec, duration_s))) is None:
            sample_rate, imager = (
                self.background.sample_rate,
                get_imager(_get_reference_transform(), spec, VIEW_DURATIONS_S),
            )
            segment = Segment(self.waveform, sample_rate, -self.background.centre_index / sample_rate)
            power = self._view_cache[spec, duration_s] = imager.compute_scalogram(segment).extract_view(duration_s)
        pixel_areas = np.gradient(power.frequencies) * (power.times[1] - power.times[0])
        energy = 2 * pixel_areas @ (power.values * mask.values).sum(axis=1)
        return float(min(energy / (self.waveform @ self.waveform), 1))


def compute_mismatch(truth: Array, estimate: Array) -> float:
    """Return 1 minus the normalized overlap, which is not maximized over time or phase."""
    return float(1 - truth @ estimate / np.sqrt((truth @ truth) * (estimate @ estimate))) if estimate.any() else 1.0


@cache
def _get_reference_transform() -> PluginConfig:
    """Return the default transform, in which coverage is measured whichever transform produced the mask."""
    settings = {"name": f"gwtk:{get_default_plugin_name('transform')}"}
    return PluginConfig.from_settings(Registry.discover_plugins(), "transform", settings)
