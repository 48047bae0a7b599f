"""One model of the data of all detectors: signals, plus each detector's glitches, plus Gaussian noise.

Every transient is first fitted as a glitch. Each candidate signal is then fitted together with the glitches, and is
accepted if it lowers the objective: the SNR² of the residual plus the penalties of all components.

To protect signals, a few are accepted without lowering it: a known signal, a signal at a protected time, a burst whose
counterpart a louder glitch could hide, and one CBC that explains a whole loud transient (`_find_first_signal`).
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gwtk.config.tuning import RESIDUAL
from gwtk.method.signal_search import candidates, initial_fit, restarts, tempering
from gwtk.method.signal_search.bank import Window, weight_bank
from gwtk.method.signal_search.candidates import Candidate, select_distinct
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_fit import (
    adapt_wavelets,
    add_wavelets,
    group_transients,
    refit_wavelets,
    swap_wavelets,
)
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.glitch_only_fit import complete_glitch_model
from gwtk.method.signal_search.penalties import SignalPenalty, is_hidden, measure_confirmation
from gwtk.method.signal_search.signal_fit import fit_signal
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.tuning import GLITCH, PRIOR, SEARCH
from gwtk.method.signal_search.wavelets import DURATION, TIME, WaveletDictionary


class JointFit:
    """`signals` and `glitches` are the current model. The first detector is the trigger's."""

    def __init__(
        self,
        detectors: Sequence[DetectorData],
        protected_times: Sequence[float],
        penalty_reduction: float,
        chirp_probability: float,
    ) -> None:
        """Fit every transient as a glitch. The other arguments are those of `SignalPenalty`."""
        self._penalty_reduction, self._chirp_probability = penalty_reduction, chirp_probability
        start, end = detectors[0].valid_interval
        self._protected_times = [time for time in protected_times if start < time < end]
        self._banks = [weight_bank(detector) for detector in detectors]
        self._dictionaries = [WaveletDictionary(detector) for detector in detectors]
        initial = [
            add_wavelets(GlitchModel.create_empty(detector), dictionary, GLITCH.max_wavelet_count)
            for detector, dictionary in zip(detectors, self._dictionaries, strict=True)
        ]
        completed = [
            complete_glitch_model(model, dictionary, bank, [other for other in initial if other is not model])
            for model, dictionary, bank in zip(initial, self._dictionaries, self._banks, strict=True)
        ]
        self.signals: list[NetworkSignal] = []
        self.glitches = tuple(model for model, _ in completed)
        self.frozen_glitches = completed[0][1]
        # The number of signal searches that the time limit allows. At 0, optional restarts are skipped too.
        self._search_budget = SEARCH.max_work // max(sum(glitch.basis.size for glitch in self.glitches), 1)

    def add_known_signal(self, candidate: Candidate, known_snr: float) -> None:
        """Add a signal that another trigger has found, whatever its improvement here."""
        fit = self._fit(candidate, max_iterations=1)
        self._accept(replace(fit, signal=replace(fit.signal, known_snr=known_snr), improvement=max(fit.improvement, 0)))

    def add_detected_signals(self) -> None:
        """Add the signal that lowers the objective most, until none does."""
        for _ in range(int(np.clip(self._search_budget, 1, SEARCH.max_signal_count))):
            fit = self._find_best_signal() if self.signals else self._find_first_signal()
            if fit is None or fit.improvement <= 0:
                break
            self._accept(fit)

    def add_hidden_bursts(self) -> None:
        """Accept as a burst at most one transient at the trigger whose counterpart a much louder glitch could hide.

        The other detector cannot rule out a signal then, so the transient is kept without evidence that it is one.
        """
        glitch, *others = self.glitches
        for indices in group_transients(glitch) if others else ():
            fit = initial_fit.convert_to_burst(glitch, indices)
            if abs(fit.signal.time) < RESIDUAL.half_window_s and any(
                is_hidden(abs(fit.signal.amplitude), candidates.compute_counterparts(fit, other), other)
                for other in others
            ):
                self._accept_as_burst(fit)
                return

    def add_protected_signals(self) -> None:
        """Add a signal at each protected time that has no confident one: the short transient there, or a weak CBC."""
        for time in self._protected_times:
            # A CBC that is accepted only because its time is protected may be the wrong model of the transient.
            confident = (
                signal
                for signal in self.signals
                if signal.is_significant and signal.improvement > PRIOR.prior_knowledge_bonus / 2
            )
            if any(signal.matches_time(time) for signal in confident):
                continue
            for index in range(len(self.glitches)):
                self._protect_transients(self.glitches[index], time)
            if time in self._get_penalty().protected_times:
                starts = [
                    candidates.start_from_peak(peak.crop_to_data(glitch.detector), glitch, self.glitches)
                    for glitch, bank in zip(self.glitches, self._banks, strict=True)
                    for sub_bank in bank
                    for peak in sub_bank.find_peaks(glitch.residual, get_protected_window(time), [])
                ]
                if best := max(
                    starts, key=lambda start: start.improvement - start.signal.waveform.prior_penalty, default=None
                ):
                    self._accept(replace(self._fit(best), improvement=0))

    def _protect_transients(self, glitch: GlitchModel, time: float) -> None:
        is_at_time = np.abs(glitch.parameters[:, TIME] - time) < PRIOR.protected_window_s
        is_at_time &= glitch.moments[:, DURATION] < PRIOR.protected_window_s
        if transients := [indices for indices in group_transients(glitch) if is_at_time[indices].any()]:
            self._accept_as_burst(initial_fit.convert_to_burst(glitch, np.concatenate(transients)))

    def _accept_as_burst(self, fit: initial_fit.InitialFit) -> None:
        """Accept a transient of one detector as a burst, without a significance test."""
        candidate = candidates.restrict_to_detector(fit, self.glitches)
        self._accept(Candidate(candidate.signal, candidate.subtract_signal(self.glitches)))

    def _accept(self, fit: Candidate) -> None:
        is_protected = any(fit.signal.matches_time(time) for time in self._protected_times)
        self.signals.append(replace(fit.signal, improvement=fit.improvement, is_protected=is_protected))
        self.glitches = fit.glitches

    def _get_penalty(self) -> SignalPenalty:
        unmatched = [
            time for time in self._protected_times if not any(signal.matches_time(time) for signal in self.signals)
        ]
        return SignalPenalty(
            self._penalty_reduction, unmatched, self._chirp_probability, not self.signals, self.glitches[0]
        )

    def _find_first_signal(self) -> Candidate | None:
        """Return the best signal, with a bias towards one CBC that explains the whole transient at the trigger.

        At a high SNR, the objective alone would fit a CBC's waveform error as a glitch. So if a template fits the
        transient once it is scaled down, and neither a second detector nor an orthogonal glitch model supports a
        weaker CBC plus a glitch, the whole transient is also fitted as one CBC with deviations.
        """
        if (
            start := tempering.propose_whole_transient_cbc(self.glitches, self._banks[0], self._dictionaries[0])
        ) is None:
            return self._find_best_signal()
        fit = self._compare_with_whole_transient(start)
        if fit is None or not isinstance(fit.signal.waveform, CbcWaveform):
            return fit
        first, snr = fit.signal.projections[0], abs(start.signal.projections[0].amplitude)
        is_separable = first.orthogonal_fraction > 0.5
        if fit.signal.second_snr > PRIOR.confident_snr or (is_separable and 2 * abs(first.amplitude) > snr):
            return fit
        starts = tempering.propose_flexible_cbcs(start, first.time, self.glitches, self._banks[0])
        flexible = max(map(self._fit, starts), key=_get_improvement)
        improvement = flexible.improvement + tempering.compute_deviation_bonus(flexible.signal)
        # If wavelets could imitate an accepted CBC, they may be part of it, regardless of the objective.
        if improvement > fit.improvement or (fit.improvement > 0 and not is_separable):
            return replace(flexible, improvement=max(improvement, fit.improvement))
        return fit

    def _compare_with_whole_transient(self, start: Candidate) -> Candidate | None:
        """Choose between the CBC `start`, which replaces the whole transient, and the ordinary search's best signal.

        `improvement` is that of `start` in the scaled-down data. The first rule that applies decides:
        1. If it is negative, the ordinary search wins.
        2. If `start` leaves no wavelets and needs no deviations, it wins.
        3. The search's CBC wins if it is as loud and distinct from the glitches, or is better after the same scaling.
        4. Otherwise `start` wins.
        """
        if (improvement := start.improvement - self._get_penalty().evaluate_scaled(start.signal)) < 0:
            return self._find_best_signal()
        whole = self._fit(start, max_iterations=1)
        improvement += PRIOR.coincidence_bonus * measure_confirmation(whole.signal, whole.glitches)
        is_complete = not whole.signal.deviation_penalty and not any(map(len, whole.glitches))
        if is_complete and min(improvement, whole.improvement) > 0:
            return replace(whole, improvement=max(improvement, whole.improvement))
        best = self._find_best_signal(self._fit(whole))
        if improvement < 0:
            return best
        # A burst can fit any coincident signal, but only a CBC predicts the remainder of its track.
        if best and best.improvement > 0 and isinstance(best.signal.waveform, CbcWaveform):
            projection, whole_snr = best.signal.projections[0], abs(whole.signal.projections[0].amplitude)
            is_same = abs(projection.amplitude) > SEARCH.equivalent_overlap * whole_snr
            # At a high SNR, most of an unscaled improvement comes from the errors of the models.
            weight = min(2 * SEARCH.comparison_snr / whole_snr, 1)
            if (is_same and projection.orthogonal_fraction > 0.5) or weight * best.improvement > improvement:
                return replace(best, improvement=max(best.improvement, improvement))
        return replace(whole, improvement=improvement)

    def _find_best_signal(self, *previous_fits: Candidate) -> Candidate | None:
        fits = list(previous_fits)
        for candidate in self._rank_candidates():
            if all(candidate.improvement > fit.improvement - SEARCH.candidate_margin for fit in fits):
                fits.append(self._fit(candidate))
        if not fits or (best := max(fits, key=_get_improvement)).improvement < -2 * SEARCH.candidate_margin:
            return None
        if self._search_budget or best.improvement < 2 * SEARCH.candidate_margin:
            ranked = sorted(fits, key=_get_improvement, reverse=True)
            starts = select_distinct(
                (fit for fit in ranked if fit.improvement > best.improvement - 2 * SEARCH.candidate_margin),
                SEARCH.restart_count + 1,
            )
            # The wavelets that a candidate starts with can lower its improvement, so they are selected again.
            best = max(
                (self._restart(fit, [restarts.restart_with_new_wavelets]) for fit in starts), key=_get_improvement
            )
            if best.improvement > -SEARCH.candidate_margin:
                best = self._restart(best, restarts.STRATEGIES)
        if best.signal.second_snr > PRIOR.confident_snr:
            return best
        best = self._correct_search_bias(best)
        is_marginal = self._search_budget and abs(best.improvement) < SEARCH.candidate_margin
        return self._compare_by_local_search(best) if is_marginal else best

    def _rank_candidates(self) -> list[Candidate]:
        """Return the most promising distinct candidates, with their penalties subtracted from their improvements."""
        penalty, proposals = self._get_penalty(), list[Candidate]()
        windows = [get_protected_window(time) for time in penalty.protected_times]
        for glitch, bank in zip(self.glitches, self._banks, strict=True):
            proposals += candidates.propose_cbcs(glitch, self.glitches, bank, windows)
            proposals += candidates.propose_bursts(glitch, self.glitches)
        proposals = [
            replace(
                proposal,
                improvement=proposal.improvement
                - penalty.estimate(proposal.signal, proposal.subtract_signal(self.glitches)),
            )
            for proposal in proposals
        ]
        ranked = sorted(proposals, key=_get_improvement, reverse=True)
        return select_distinct(
            (candidate for candidate in ranked if candidate.improvement > -SEARCH.candidate_margin),
            SEARCH.max_candidate_count,
        )

    def _fit(self, start: Candidate, max_iterations: int | None = None) -> Candidate:
        """Fit the signal and the glitches alternately. The result's improvement includes the signal's penalty."""
        signal, glitches, fits = start.signal, start.subtract_signal(self.glitches), list[Candidate]()
        penalty, baseline_objective = self._get_penalty(), sum(glitch.objective for glitch in self.glitches)
        for _ in range(max_iterations or SEARCH.max_iterations):
            previous, signal = signal, fit_signal(signal, glitches)
            if fits and signal.compute_distance(previous) < 1:
                break
            refitted = Candidate(signal, glitches).subtract_signal(self.glitches)
            glitches = tuple(
                adapt_wavelets(glitch, dictionary, item.unit_spectrum)
                for glitch, item, dictionary in zip(refitted, signal.projections, self._dictionaries, strict=True)
            )
            objective = sum(glitch.objective for glitch in glitches) + penalty.evaluate(signal, glitches)
            required = fits[-1].improvement + 1 if fits else -PRIOR.base_penalty - 2 * SEARCH.candidate_margin
            fits.append(Candidate(signal, glitches, baseline_objective - objective))
            if fits[-1].improvement < required:
                break
        return max(fits, key=_get_improvement)

    def _restart(self, fit: Candidate, strategies: Iterable[restarts.Strategy]) -> Candidate:
        context = restarts.SearchContext(self.glitches, self._banks, self._dictionaries)
        for strategy in strategies:
            fit = max([fit, *map(self._fit, strategy(fit, context))], key=_get_improvement)
        return fit

    def _correct_search_bias(self, fit: Candidate) -> Candidate:
        """Recompute `fit.improvement` against a glitch-only fit that starts from `fit.glitches`.

        The joint fit can reach a better local minimum for the glitches than the glitch-only fit did. That part of the
        improvement is not due to the signal, so each detector contributes the smaller of the two improvements.
        """
        improvement = -self._get_penalty().evaluate(fit.signal, fit.glitches)
        for baseline, glitch, dictionary in zip(self.glitches, fit.glitches, self._dictionaries, strict=True):
            without_signal, with_signal = (
                refit_wavelets(start, dictionary) for start in (glitch.replace_target(baseline.target), glitch)
            )
            improvement += min(baseline.objective - glitch.objective, without_signal.objective - with_signal.objective)
        return replace(fit, improvement=improvement)

    def _compare_by_local_search(self, fit: Candidate) -> Candidate:
        """Recompute a marginal improvement, after a local search of the loudest detector's wavelets in both models."""
        index, glitches = fit.signal.projections.index(fit.signal.loudest), list(fit.glitches)
        baseline, dictionary = self.glitches[index], self._dictionaries[index]
        search = partial(swap_wavelets, dictionary=dictionary, unit_spectrum=fit.signal.loudest.unit_spectrum)
        glitches[index] = search(glitches[index])
        fit = self._fit(replace(fit, glitches=tuple(glitches)))
        starts = baseline, refit_wavelets(fit.glitches[index].replace_target(baseline.target), dictionary)
        baseline_change = min(search(start).objective for start in starts) - baseline.objective
        return replace(fit, improvement=fit.improvement + baseline_change)


def get_protected_window(time: float) -> Window:
    return time - PRIOR.protected_window_s, time + PRIOR.protected_window_s


def _get_improvement(candidate: Candidate) -> float:
    return candidate.improvement
