"""Posteriors of a merger under a real glitch, from uncleaned and from cleaned strain: ``posterior.py FIGURE``.

The sky position, the inclination and the secondary spin are fixed at their true values, so that a run takes minutes.
The control injects the merger after the cleaning, and so isolates the effect of this noise realization.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import bilby
import numpy as np
from common import DATA_DIRECTORY
from gwpy.timeseries import TimeSeries
from matplotlib.figure import Figure
from scipy import fft, stats

import gwtk
from gwtk.bilby import GlitchAwareLikelihood

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
example = runpy.run_path(str(EXAMPLES_DIRECTORY / "posterior.py"))
BLIP_GPS = 1186741855.77
"""In L1, six seconds before GW170814."""
FIXED_PARAMETERS = {"ra": 0.9, "dec": 0.7, "psi": 0.5, "theta_jn": 0.5, "chi_2": 0.0}
TRUE_PARAMETERS = FIXED_PARAMETERS | {
    "chirp_mass": 30.0,
    "mass_ratio": 0.8,
    "chi_1": 0.0,
    "luminosity_distance": 700.0,
    "phase": 1.0,
}
AXIS_LABELS = {"chirp_mass": "Chirp mass (solar)", "chi_1": "Primary spin", "luminosity_distance": "Distance (Mpc)"}


def inject_merger(strain, detector_name, gps):
    detector, generator, sample_rate = (
        bilby.gw.detector.get_empty_interferometer(detector_name),
        example["build_waveform_generator"](),
        strain.sample_rate.value,
    )
    detector.set_strain_data_from_zero_noise(sample_rate, strain.duration.value, strain.t0.value)
    generator.duration, generator.sampling_frequency = strain.duration.value, sample_rate
    parameters = TRUE_PARAMETERS | {"geocent_time": gps}
    response = detector.get_detector_response(generator.frequency_domain_strain(parameters), parameters)
    return strain + fft.irfft(response * np.clip((detector.frequency_array - 20) / 2, 0, 1)) * sample_rate


def sample_posteriors(gps, output_directory):
    """Yield the label and the posterior samples of each analysis of a merger at `gps`."""
    background = {name: TimeSeries.read(DATA_DIRECTORY / "events" / f"GW170814_{name}.hdf5") for name in ("H1", "L1")}
    uncleaned = {name: inject_merger(background[name], name, gps) for name in background}
    result, background_result = gwtk.run(uncleaned, protect=gps), gwtk.run(background)
    cleaned = {name: result[name].clean for name in uncleaned}
    control = {name: inject_merger(background_result[name].clean, name, gps) for name in uncleaned}
    print(result.table[["channel", "gps", "label", "snr", "status"]], result.signals.filter(regex="gps|snr"), sep="\n")
    for label, strains in {
        "uncleaned": uncleaned,
        "cleaned": cleaned,
        "glitch-aware": cleaned,
        "control": control,
    }.items():
        detectors = [
            example["build_interferometer"](name, strains[name], result[name].clean, gps) for name in uncleaned
        ]
        priors = bilby.gw.prior.BBHPriorDict(str(EXAMPLES_DIRECTORY / "merger.prior"))
        priors.update(FIXED_PARAMETERS | {"geocent_time": bilby.core.prior.Uniform(gps - 0.05, gps + 0.05)})
        likelihood_kwargs = {"priors": priors, "phase_marginalization": True}
        if label == "glitch-aware":
            likelihood = GlitchAwareLikelihood(
                detectors, example["build_waveform_generator"](), run=result, **likelihood_kwargs
            )
        else:
            likelihood = bilby.gw.GravitationalWaveTransient(
                detectors, example["build_waveform_generator"](), **likelihood_kwargs
            )
        sampler_kwargs = {
            "nlive": 300,
            "sample": "rwalk",
            "nact": 2,
            "check_point": False,
            "print_progress": False,
            "seed": 1,
        }
        yield (
            label,
            bilby.run_sampler(
                likelihood, priors, sampler="dynesty", outdir=output_directory, label=label, **sampler_kwargs
            ).posterior,
        )


if __name__ == "__main__":
    bilby.core.utils.logger.setLevel("ERROR")
    figure = Figure((10, 3), dpi=90, layout="constrained")
    panels = dict(zip(AXIS_LABELS, figure.subplots(1, len(AXIS_LABELS)), strict=True))
    with tempfile.TemporaryDirectory() as directory:
        for label, posterior in sample_posteriors(BLIP_GPS + 0.025, directory):
            print(label, posterior[list(AXIS_LABELS)].quantile([0.05, 0.5, 0.95]).round(2), sep="\n", flush=True)
            for name, axes in panels.items():
                grid = np.linspace(*posterior[name].quantile([0, 1]), 200)
                axes.plot(grid, stats.gaussian_kde(posterior[name], 0.25)(grid), label=label)
    for name, axes in panels.items():
        axes.axvline(TRUE_PARAMETERS[name], color="black", linestyle=":", label="truth")
        axes.set(xlabel=AXIS_LABELS[name], yticks=[], ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(sys.argv[1])
