"""Clean frame files, sample a posterior marginalized over the subtraction error, and run a PyCBC matched filter.

python posterior.py H1.gwf L1.gwf --time 1186741855.8 --prior merger.prior --out pe
"""

import argparse

import bilby
import pycbc.filter
import pycbc.waveform

import gwtk
from gwtk.bilby import GlitchAwareLikelihood

DURATION_S, F_MIN_HZ, APPROXIMANT = 4, 20.0, "IMRPhenomXAS"


def build_interferometer(name, strain, clean_strain, merger_gps):
    """Return an interferometer with `strain` up to 2 s after `merger_gps`, and the PSD of `clean_strain`."""
    psd, detector = clean_strain.psd(DURATION_S, method="median"), bilby.gw.detector.get_empty_interferometer(name)
    detector.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
        frequency_array=psd.frequencies.value, psd_array=psd.value
    )
    start_index = round((merger_gps + 2 - DURATION_S - strain.t0.value) * strain.sample_rate.value)
    detector.strain_data.set_from_gwpy_timeseries(
        strain[start_index : start_index + round(DURATION_S * strain.sample_rate.value)]
    )
    detector.minimum_frequency, detector.maximum_frequency = F_MIN_HZ, 0.4 * strain.sample_rate.value
    return detector


def build_waveform_generator():
    """Return a Bilby waveform generator for binary black holes."""
    return bilby.gw.WaveformGenerator(
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        parameter_conversion=bilby.gw.conversion.convert_to_lal_binary_black_hole_parameters,
        waveform_arguments={"waveform_approximant": APPROXIMANT, "minimum_frequency": F_MIN_HZ},
    )


def compute_snr_series(clean_strain, mass1, mass2):
    """Return PyCBC's matched-filter SNR series for one template. The masses are detector-frame solar masses."""
    data = pycbc.filter.highpass(clean_strain.to_pycbc(), 15).crop(1, 1)
    psd = data.filter_psd(DURATION_S, data.delta_f, F_MIN_HZ)
    template, _ = pycbc.waveform.get_fd_waveform(
        approximant=APPROXIMANT, mass1=mass1, mass2=mass2, f_lower=F_MIN_HZ, delta_f=data.delta_f
    )
    template.resize(len(psd))
    return pycbc.filter.matched_filter(template, data, psd, F_MIN_HZ, 0.4 * data.sample_rate)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("frames", nargs="+")
    parser.add_argument("--time", type=float, required=True, help="the merger's GPS time")
    parser.add_argument("--prior", required=True, help="a Bilby prior file")
    parser.add_argument("--out", required=True)
    parser.add_argument("--live", type=int, default=500, help="the number of live points")
    parser.add_argument("--dlogz", type=float, default=0.1, help="stopping threshold on the remaining log evidence")
    options = parser.parse_args(arguments)

    run = gwtk.run(options.frames, protect=options.time, out=f"{options.out}/cleaned")
    detectors = [build_interferometer(name, run[name].clean, run[name].clean, options.time) for name in run.detectors]
    priors = bilby.gw.prior.BBHPriorDict(options.prior)
    priors["geocent_time"] = bilby.core.prior.Uniform(options.time - 0.1, options.time + 0.1)
    likelihood = GlitchAwareLikelihood(
        detectors, build_waveform_generator(), run=run, priors=priors, phase_marginalization=True
    )
    posterior = bilby.run_sampler(
        likelihood, priors, sampler="dynesty", nlive=options.live, dlogz=options.dlogz, outdir=options.out
    ).posterior
    print(posterior[["chirp_mass", "mass_ratio"]].quantile([0.05, 0.5, 0.95]))

    masses = bilby.gw.conversion.chirp_mass_and_mass_ratio_to_component_masses(
        posterior.chirp_mass.median(), posterior.mass_ratio.median()
    )
    for name in run.detectors:
        snr = compute_snr_series(run[name].clean, *masses).time_slice(options.time - 0.1, options.time + 0.1)
        print(f"{name}: SNR {abs(snr).max():.1f}")


if __name__ == "__main__":
    main()
