"""Bilby's transient likelihood, marginalized over the uncertainty of the glitches that gwtk subtracted."""

import logging
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from gwtk.config.layers import StrPath
from gwtk.config.tuning import CONDITIONING
from gwtk.core import Array, GwtkError
from gwtk.method.uncertainty.inner_product import MarginalizedInnerProduct
from gwtk.pipeline.channel import Channel
from gwtk.pipeline.loader import load
from gwtk.pipeline.result import Result
from gwtk.pipeline.strain_comparison import WhitenedSegment, verify_cleaned_strain
from gwtk.pipeline.trigger_result import TriggerResult

try:
    from bilby.core.prior import PriorDict
    from bilby.gw.detector import Interferometer
    from bilby.gw.likelihood import GravitationalWaveTransient
    from bilby.gw.waveform_generator import WaveformGenerator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("gwtk.bilby needs Bilby. Install gwtk with its extra 'bilby'.", name="bilby") from error

log = logging.getLogger("gwtk")

_UNSUPPORTED_OPTION_REASONS = {
    "time_marginalization": "a waveform's norm is time-dependent near a glitch. Sample the time instead",
    "calibration_marginalization": "each calibration curve needs a separate norm. Sample the calibration instead",
}


class GlitchAwareLikelihood(GravitationalWaveTransient):  # type: ignore[misc]
    """`GravitationalWaveTransient` for interferometers that contain the cleaned strain of a gwtk run.

    `run` is the run's output directory or its `Result`. The other arguments are Bilby's. Each detector's data is
    down-weighted at the times and frequencies of a subtracted glitch, according to the glitch's uncertainty.
    """

    def __init__(
        self,
        interferometers: Iterable[Interferometer],
        waveform_generator: WaveformGenerator,
        # bilby_pipe passes only the arguments that are named here and are not keyword-only.
        run: StrPath | Result | None = None,
        priors: PriorDict | None = None,
        distance_marginalization: bool = False,
        phase_marginalization: bool = False,
        time_marginalization: bool = False,
        calibration_marginalization: bool = False,
        distance_marginalization_lookup_table: object = None,
        reference_frame: object = "sky",
        time_reference: str = "geocenter",
        **kwargs: object,
    ) -> None:
        for (name, reason), is_requested in zip(
            _UNSUPPORTED_OPTION_REASONS.items(), (time_marginalization, calibration_marginalization), strict=True
        ):
            if is_requested:
                raise GwtkError(f"GlitchAwareLikelihood does not support {name}, because {reason}.")
        if run is None:
            raise GwtkError("GlitchAwareLikelihood needs run=DIRECTORY. In bilby_pipe, set extra-likelihood-kwargs.")
        result = run if isinstance(run, Result) else load(run)
        self._result: Result | None = result
        self._detector_states: dict[str, _DetectorState] = {}
        interferometers = list(interferometers)
        if not any(_find_channels(result, interferometer, len(interferometers)) for interferometer in interferometers):
            start_gps, duration_s = interferometers[0].start_time, interferometers[0].duration
            raise GwtkError(
                f"The run has no data of {' or '.join(interferometer.name for interferometer in interferometers)} "
                f"from GPS {start_gps} to {start_gps + duration_s}. Its detectors are {', '.join(result.detectors)}."
            )
        super().__init__(
            interferometers,
            waveform_generator,
            priors=priors,
            distance_marginalization=distance_marginalization,
            phase_marginalization=phase_marginalization,
            distance_marginalization_lookup_table=distance_marginalization_lookup_table,
            reference_frame=reference_frame,
            time_reference=time_reference,
            **kwargs,
        )
        for interferometer in self.interferometers:
            self._get_state(interferometer)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the run, which can contain hours of strain. A copy raises if its data changes."""
        return vars(self) | {"_result": None}

    def calculate_snrs(
        self,
        waveform_polarizations: dict[str, Array],
        interferometer: Interferometer,
        return_array: bool = True,
        parameters: dict[str, float] | None = None,
    ) -> Any:
        strain = self._compute_full_waveform(waveform_polarizations, interferometer, parameters=parameters)
        state = self._get_state(interferometer)
        waveform = strain * state.gain
        d_inner_h, h_inner_h = (
            np.vdot(waveform, state.inner_product.weighted_data),
            max(state.inner_product.compute_squared_norm(waveform), 0),
        )
        return self._CalculatedSNRs(d_inner_h, h_inner_h, d_inner_h / np.sqrt(h_inner_h) if h_inner_h else 0j)

    def noise_log_likelihood(self) -> float:
        """Return the noise log-likelihood. Unlike Bilby's, it is recomputed when the data changes."""
        return sum(self._get_state(interferometer).noise_log_likelihood for interferometer in self.interferometers)

    def _get_state(self, interferometer: Interferometer) -> _DetectorState:
        """Return the state for the interferometer's current data, PSD and band."""
        inputs = _get_inputs(interferometer)
        state = self._detector_states.get(interferometer.name)
        if state is None or not all(map(np.array_equal, inputs, state.inputs, strict=True)):
            if self._result is None:
                raise GwtkError(
                    f"The data of {interferometer.name} changed in a copy of the likelihood. Construct it again."
                )
            channels = _find_channels(self._result, interferometer, len(self.interferometers))
            state = self._detector_states[interferometer.name] = _DetectorState(interferometer, self._result, channels)
        return state


class _DetectorState:
    """One interferometer's data and inner product, scaled so that Euclidean products equal Bilby's."""

    def __init__(self, interferometer: Interferometer, result: Result, channels: list[Channel]) -> None:
        self.inputs = [np.array(value) for value in _get_inputs(interferometer)]
        strain, psd, is_in_band, (start_gps, duration_s) = self.inputs
        inverse_asd = np.where(is_in_band, 1 / np.sqrt(np.where(is_in_band, psd, 1)), 0)
        self.gain = inverse_asd * np.sqrt(4 / duration_s)
        data, triggers = strain * self.gain, _find_triggers(result, channels, start_gps, start_gps + duration_s)
        covered_s = sum(
            min(channel.end_gps, start_gps + duration_s) - max(channel.start_gps, start_gps) for channel in channels
        )
        if covered_s < duration_s - 1e-3:
            message = "The run covers only %.3g s of the %g s of %s, so the remainder is assumed to be glitch-free."
            log.warning(message, covered_s, duration_s, interferometer.name)
        if channels:
            tukey_alpha = min(interferometer.strain_data.alpha, 1)
            verify_cleaned_strain(
                WhitenedSegment(data, self.gain, start_gps, duration_s, tukey_alpha), channels, triggers
            )
        uncertainties = [uncertainty for trigger in triggers if (uncertainty := trigger.uncertainty)]
        self.inner_product = MarginalizedInnerProduct(uncertainties, data, inverse_asd, start_gps, duration_s)
        self.noise_log_likelihood = -float(np.vdot(data, self.inner_product.weighted_data).real) / 2


def _get_inputs(interferometer: Interferometer) -> list[Any]:
    return [
        interferometer.frequency_domain_strain,
        interferometer.power_spectral_density_array,
        interferometer.frequency_mask,
        (float(interferometer.start_time), float(interferometer.duration)),
    ]


def _find_channels(result: Result, interferometer: Interferometer, detector_count: int) -> list[Channel]:
    """Return the run's contiguous channels of this interferometer that overlap its segment, sorted by start time."""
    start_gps, end_gps = interferometer.start_time, interferometer.start_time + interferometer.duration
    is_unnamed = detector_count == len(result.detectors) == 1 and result.channels[0].detector is None
    channels = [channel for channel in result.channels if is_unnamed or channel.detector == interferometer.name]
    channels = sorted(
        (channel for channel in channels if channel.start_gps < end_gps and start_gps < channel.end_gps),
        key=lambda channel: channel.start_gps,
    )
    for first, second in pairwise(channels):
        if second.start_gps < first.end_gps - first.sample_interval_s / 2:
            raise GwtkError(
                f"The run has two versions of {interferometer.name} at GPS {second.start_gps}: {first.name} in "
                f"{first.sources[0]} and {second.name} in {second.sources[0]}. Clean only the one that is analysed."
            )
    return channels


def _find_triggers(result: Result, channels: list[Channel], start_gps: float, end_gps: float) -> list[TriggerResult]:
    """Return the triggers of `channels` whose glitches can overlap the GPS interval."""
    triggers = [
        trigger
        for trigger in result.triggers
        if trigger.channel in channels
        and start_gps - CONDITIONING.half_segment_s < trigger.row["gps"] < end_gps + CONDITIONING.half_segment_s
    ]
    for trigger in triggers:
        gps, status = trigger.row["gps"], trigger.row["status"]
        if status == "subtracted":
            trigger.require_uncertainty()
        elif status != "kept" and start_gps <= gps <= end_gps:
            log.warning("The trigger at GPS %s has status '%s', so its glitch is not modelled.", gps, status)
    return triggers
