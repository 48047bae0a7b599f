"""Coverage of the glitch's credible band, and the likelihood's run time: ``error_bars.py [bands] [speed]``."""

import bilby
import numpy as np
import overlap
from common import parse_run_flags, run_benchmarks, time_calls
from gwpy.timeseries import TimeSeries
from scipy import signal

import gwtk
from gwtk.bilby import GlitchAwareLikelihood
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

RATE, GLITCH_COUNT, DRAW_COUNT, SEED = overlap.RATE, 29, 100, 11
MIN_ENVELOPE_FRACTION = 0.2
"""Coverage is measured at the samples where the true whitened glitch's envelope exceeds this fraction of its peak."""


def simulate_glitch(label, rng):
    """Return a whitened glitch of SNR 15 to 100, centred in 8 s."""
    waveform = glitches.generate_waveform(label, rng, WaveformGrid.from_noise_curve(RATE, NoiseCurve(lines=())), 30)
    waveform = np.pad(waveform, overlap.SAMPLE_COUNT)[(overlap.SAMPLE_COUNT + len(waveform)) // 2 :][
        : overlap.SAMPLE_COUNT
    ]
    return waveform * np.exp(rng.uniform(*np.log([15, 100]))) / np.linalg.norm(waveform)


def inject_and_clean(waveforms):
    """Return the result of a run with a trigger on each whitened waveform, and the triggers' GPS times."""
    gps_times = overlap.START_GPS + overlap.compute_centre_times(len(waveforms))
    return gwtk.run(overlap.write_strain_file("H1", waveforms, SEED), gps_times, **parse_run_flags()), gps_times


def compute_coverage(trigger, waveform, gps):
    """Return the fraction of the loud samples of the whitened `waveform` that lie in the 90% band of the draws."""
    start_index = round((trigger.glitch.t0.value - gps + 8) * RATE)
    draws = np.zeros((DRAW_COUNT, 16 * RATE))
    draws[:, start_index : start_index + len(trigger.glitch)] = trigger.draws(DRAW_COUNT)
    envelope = np.abs(signal.hilbert(waveform))
    loud_indices = np.flatnonzero(envelope > MIN_ENVELOPE_FRACTION * envelope.max())
    lower, upper = np.quantile(
        [overlap.apply_asd(draw, -1)[4 * RATE + loud_indices] for draw in draws], [0.05, 0.95], axis=0, method="weibull"
    )
    return np.mean((lower <= waveform[loud_indices]) & (waveform[loud_indices] <= upper))


def measure_band_coverage():
    rng = np.random.default_rng(SEED)
    simulated = {
        label: [simulate_glitch(label, rng) for _ in range(GLITCH_COUNT)]
        for label in ("Blip", "Scattered_Light", "Whistle")
    }
    for name, waveforms in (simulated | {"Real glitches": overlap.load_real_glitches()}).items():
        result, gps_times = inject_and_clean(waveforms)
        cases = zip(
            (trigger for trigger in result.triggers if not trigger.row["split_from"]), waveforms, gps_times, strict=True
        )
        coverages = [compute_coverage(*case) for case in cases if case[0].row["status"] == "subtracted"]
        standard_error = np.std(coverages) / np.sqrt(len(coverages))
        print(f"{name}: the 90% band covers {np.mean(coverages):.1%} ± {standard_error:.1%} (n={len(coverages)})")


def time_likelihood():
    """Print the run time relative to Bilby's likelihood. IMRPhenomXAS, the fastest common model, is the worst case."""
    bilby.core.utils.logger.setLevel("ERROR")
    result, gps_times = inject_and_clean(overlap.load_real_glitches())
    parameters = {"mass_1": 36, "mass_2": 29, "chi_1": 0, "chi_2": 0, "luminosity_distance": 900, "theta_jn": 0.4}
    parameters |= {"psi": 1, "phase": 1, "ra": 1, "dec": 0.5}
    for duration_s, sample_rate, approximant in ((4, 2048, "IMRPhenomXAS"), (8, 4096, "IMRPhenomXPHM")):
        strain, ratios = TimeSeries(result.clean).resample(sample_rate) if sample_rate < RATE else result.clean, []
        for gps in gps_times:
            detector = bilby.gw.detector.get_empty_interferometer("H1")
            detector.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
                frequency_array=overlap.FREQUENCIES, asd_array=overlap.compute_asd(overlap.FREQUENCIES)
            )
            detector.strain_data.set_from_gwpy_timeseries(strain.crop(gps + 2 - duration_s, gps + 2))
            generator = bilby.gw.WaveformGenerator(
                duration_s,
                sample_rate,
                frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
                waveform_arguments={"waveform_approximant": approximant},
            )
            bilby_likelihood = bilby.gw.GravitationalWaveTransient([detector], generator)
            samples = [parameters | {"mass_1": 36 + index, "geocent_time": float(gps)} for index in range(10)]
            times_s = [
                time_calls(
                    lambda likelihood=likelihood, samples=samples: list(map(likelihood.log_likelihood_ratio, samples)),
                    4,
                )[1]
                for likelihood in (GlitchAwareLikelihood([detector], generator, run=result), bilby_likelihood)
            ]
            ratios.append(times_s[0] / times_s[1])
        case = f"{approximant}, {duration_s} s at {sample_rate} Hz, where Bilby takes {100 * times_s[1]:.2f} ms"
        print(f"{case}: median time ratio {np.median(ratios):.2f}, maximum {max(ratios):.2f}")


if __name__ == "__main__":
    run_benchmarks(bands=measure_band_coverage, speed=time_likelihood)
