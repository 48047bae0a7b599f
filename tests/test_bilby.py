import pickle
import re
from pathlib import Path

import bilby
import numpy as np
import pytest
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.bilby import GlitchAwareLikelihood
from gwtk.simulation.noise import NoiseCurve

START_GPS, GLITCH_GPS = 1_400_000_000, 1_400_000_012
PARAMETERS = {"mass_1": 36, "mass_2": 29, "chi_1": 0, "chi_2": 0, "luminosity_distance": 900, "theta_jn": 0.4, "psi": 1}
PARAMETERS |= {"phase": 0.0, "ra": 1, "dec": 0.5, "geocent_time": GLITCH_GPS + 0.02}


@pytest.fixture(scope="module")
def strain():
    simulation = gwtk.simulate(classes=["Koi_Fish"], count=1, snr=(150, 150), sample_rate=2048, start=START_GPS)
    return TimeSeries(simulation.samples, t0=START_GPS, sample_rate=2048, name="L1:Strain")


@pytest.fixture(scope="module")
def result(strain):
    return gwtk.run(strain, GLITCH_GPS, preset="fast")


def build_likelihood_arguments(strain, start_gps=GLITCH_GPS - 2, duration_s=4, sample_rate_hz=2048, name="L1"):
    detector, frequencies = bilby.gw.detector.get_empty_interferometer(name), np.arange(1, 8193) / 8
    detector.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
        frequency_array=frequencies, asd_array=NoiseCurve().compute_asd(frequencies)
    )
    strain = strain.highpass(12) if sample_rate_hz == 2048 else strain.highpass(12).resample(sample_rate_hz)
    detector.strain_data.set_from_gwpy_timeseries(strain.crop(start_gps, start_gps + duration_s))
    detector.maximum_frequency = 400
    return [detector], bilby.gw.WaveformGenerator(
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        waveform_arguments={"waveform_approximant": "IMRPhenomXAS", "minimum_frequency": 20},
    )


def compute_optimal_snr(likelihood, **overrides):
    parameters = PARAMETERS | overrides
    polarisations = likelihood.waveform_generator.frequency_domain_strain(parameters)
    return (
        likelihood.calculate_snrs(
            polarisations, likelihood.interferometers[0], parameters=parameters
        ).optimal_snr_squared
        ** 0.5
    )


def test_likelihood_equals_bilby_away_from_glitches(result):
    arguments, parameters = (
        build_likelihood_arguments(result.clean, GLITCH_GPS + 4),
        PARAMETERS | {"geocent_time": GLITCH_GPS + 6},
    )
    likelihood, bilby_likelihood = (
        GlitchAwareLikelihood(*arguments, run=result),
        bilby.gw.GravitationalWaveTransient(*arguments),
    )
    assert likelihood.log_likelihood(parameters) == pytest.approx(bilby_likelihood.log_likelihood(parameters), abs=1e-6)


def test_likelihood_downweights_signal_at_glitch_independently_of_grid(result):
    snr_ratios = []
    for grid in ({}, {"start_gps": GLITCH_GPS - 5.5, "duration_s": 7, "sample_rate_hz": 1024}):
        arguments = build_likelihood_arguments(result.clean, **grid)
        likelihood, bilby_likelihood = (
            GlitchAwareLikelihood(*arguments, run=result),
            bilby.gw.GravitationalWaveTransient(*arguments),
        )
        snr_ratios.append(compute_optimal_snr(likelihood) / compute_optimal_snr(bilby_likelihood))
        assert compute_optimal_snr(likelihood, geocent_time=GLITCH_GPS - 0.5) == pytest.approx(
            compute_optimal_snr(bilby_likelihood, geocent_time=GLITCH_GPS - 0.5), rel=0.01
        )
    assert 0.3 < snr_ratios[0] < 0.9
    assert snr_ratios[1] == pytest.approx(snr_ratios[0], abs=0.03)


def test_likelihood_is_less_sensitive_than_bilby_to_glitch_residual(result):
    def measure_likelihood_shift(build_likelihood):
        before, after = (
            build_likelihood(*build_likelihood_arguments(data))
            for data in (result.clean, result.clean + 0.1 * result.glitch)
        )
        parameter_sets = [PARAMETERS | {"phase": phase} for phase in (0, np.pi / 4)]
        return np.linalg.norm(
            [
                after.log_likelihood_ratio(parameters) - before.log_likelihood_ratio(parameters)
                for parameters in parameter_sets
            ]
        )

    assert measure_likelihood_shift(
        lambda *arguments: GlitchAwareLikelihood(*arguments, run=result)
    ) < 0.1 * measure_likelihood_shift(bilby.gw.GravitationalWaveTransient)


def test_marginalization_matches_numerical_integral_of_unpickled_likelihood(result, tmp_path, monkeypatch):
    def set_up_direct_marginalization(self, lookup_table=None):
        """Replace Bilby's lookup table, which takes minutes to compute."""
        self._interp_dist_margd_loglikelihood = lambda overlap, norm, grid: np.log(
            np.mean(np.exp(overlap * self._ref_dist / distances - norm * (self._ref_dist / distances) ** 2 / 2))
        )

    distances, phases = np.linspace(3000, 6000, 200), np.linspace(0, np.pi, 200, endpoint=False)
    priors = {
        "phase": bilby.core.prior.Uniform(0, 2 * np.pi),
        "luminosity_distance": bilby.core.prior.Uniform(3000, 6000),
    }
    arguments, parameters = build_likelihood_arguments(result.clean), PARAMETERS | {"luminosity_distance": 4500}
    unmarginalized = pickle.loads(pickle.dumps(GlitchAwareLikelihood(*arguments, run=result)))
    monkeypatch.setattr(GlitchAwareLikelihood, "_setup_distance_marginalization", set_up_direct_marginalization)
    for flag_prefix, name, values in (("phase", "phase", phases), ("distance", "luminosity_distance", distances)):
        kwargs = {"priors": bilby.core.prior.PriorDict(dict(priors)), f"{flag_prefix}_marginalization": True}
        expected = np.log(
            np.mean([np.exp(unmarginalized.log_likelihood_ratio(parameters | {name: value})) for value in values])
        )
        assert GlitchAwareLikelihood(*arguments, run=result, **kwargs).log_likelihood_ratio(
            parameters
        ) == pytest.approx(expected, abs=0.01)


def test_likelihood_rejects_time_marginalization(result):
    with pytest.raises(gwtk.GwtkError, match="does not support time_marginalization"):
        GlitchAwareLikelihood(*build_likelihood_arguments(result.clean), run=result, time_marginalization=True)


def test_likelihood_rejects_uncleaned_strain(strain, result):
    with pytest.raises(gwtk.GwtkError, match="still contains the glitch"):
        GlitchAwareLikelihood(*build_likelihood_arguments(strain), run=result)


def test_likelihood_rejects_detector_missing_from_run(result):
    with pytest.raises(gwtk.GwtkError, match="no data of H1"):
        GlitchAwareLikelihood(*build_likelihood_arguments(result.clean, name="H1"), run=result)


def test_likelihood_rejects_run_without_uncertainty(result):
    with pytest.raises(gwtk.GwtkError, match="has no uncertainty"):
        GlitchAwareLikelihood(
            *build_likelihood_arguments(result.clean), run=Path(__file__).parent / "stored" / "0.1.0" / "run"
        )


def test_likelihood_follows_changes_of_data_and_band(result):
    (interferometer,), generator = build_likelihood_arguments(result.clean)
    likelihood = GlitchAwareLikelihood([interferometer], generator, run=result)
    before, copy = likelihood.log_likelihood(PARAMETERS), pickle.loads(pickle.dumps(likelihood))
    interferometer.inject_signal(PARAMETERS, waveform_generator=generator)
    interferometer.minimum_frequency = 25
    expected = GlitchAwareLikelihood([interferometer], generator, run=result).log_likelihood(PARAMETERS)
    assert likelihood.log_likelihood(PARAMETERS) == expected != before
    copy.interferometers[0].inject_signal(PARAMETERS, waveform_generator=generator)
    with pytest.raises(gwtk.GwtkError, match="changed in a copy"):
        copy.log_likelihood(PARAMETERS)


def test_likelihood_includes_glitch_of_second_input(strain):
    gap_index = round((GLITCH_GPS - 1.5 - START_GPS) * 2048)
    result = gwtk.run([strain[:gap_index], strain[gap_index + 8 :]], GLITCH_GPS, preset="fast")
    joined = strain.copy()
    joined.value[gap_index + 8 :] = result.clean[1].value
    arguments = build_likelihood_arguments(joined)
    assert compute_optimal_snr(GlitchAwareLikelihood(*arguments, run=result)) < 0.9 * compute_optimal_snr(
        bilby.gw.GravitationalWaveTransient(*arguments)
    )


def test_likelihood_rejects_uncleaned_strain_beside_louder_merger(strain):
    frequencies = np.fft.rfftfreq(len(strain), 1 / 2048)
    plus = bilby.gw.source.lal_binary_black_hole(frequencies, 36, 29, 45, *[0] * 8, minimum_frequency=15)["plus"]
    strain_with_signal = strain.copy()
    strain_with_signal.value[:] += 2048 * np.fft.irfft(
        plus * np.exp(-2j * np.pi * frequencies * (GLITCH_GPS - 1 - START_GPS))
    )
    result = gwtk.run(strain_with_signal, GLITCH_GPS, preset="fast")
    assert result.signal_rows[0]["snr"] > result.rows[0]["snr"] > 100
    GlitchAwareLikelihood(*build_likelihood_arguments(result.clean), run=result)
    with pytest.raises(gwtk.GwtkError, match="still contains the glitch"):
        GlitchAwareLikelihood(*build_likelihood_arguments(strain_with_signal), run=result)


def test_likelihood_rejects_other_run(strain, result):
    other_noise = TimeSeries(np.roll(strain.value, 6 * 2048), t0=START_GPS, sample_rate=2048, name="L1:Strain")
    for other_strain, cause in ((other_noise, "is not the strain"), (strain, "another run cleaned it")):
        with pytest.raises(gwtk.GwtkError, match=cause):
            GlitchAwareLikelihood(
                *build_likelihood_arguments(result.clean), run=gwtk.run(other_strain, START_GPS + 2, preset="fast")
            )


def test_bilby_pipe_builds_likelihood_from_documented_ini(tmp_path, monkeypatch):
    from bilby_pipe.data_analysis import DataAnalysisInput, create_analysis_parser
    from bilby_pipe.data_generation import DataGenerationInput, create_generation_parser
    from bilby_pipe.main import parse_args

    monkeypatch.chdir(tmp_path)
    strains = {}
    for seed, (name, label) in enumerate({"H1": "No_Glitch", "L1": "Koi_Fish"}.items()):
        samples = gwtk.simulate(classes=[label], count=3, snr=(150, 150), sample_rate=1024, seed=seed).samples
        strains[name] = TimeSeries(samples, t0=GLITCH_GPS - 36, sample_rate=1024, name=f"{name}:GDS-CALIB_STRAIN")
        strains[name].write(f"{name}.gwf")
    gwtk.run(["H1.gwf", "L1.gwf"], GLITCH_GPS, preset="fast", plots=False, out="cleaned")
    (ini_text,) = re.findall(
        r"```ini\n(.*?)```", (Path(__file__).parents[1] / "docs" / "posterior.md").read_text(), re.DOTALL
    )
    ini_text += (
        f"label=test\noutdir=pe\ntrigger-time={GLITCH_GPS}\nduration=4\nsampling-frequency=1024\nprior-file=4s\n"
    )
    ini_text += "psd-length=4\ndistance-marginalization=False\nphase-marginalization=True\nplot-data=False\n"
    ini_text += "plot-trace=False\nplot-spectrogram=False\nwaveform-approximant=IMRPhenomPv2\n"
    Path("test.ini").write_text(ini_text.replace("/absolute/path", str(tmp_path)))

    generation = DataGenerationInput(*parse_args(["test.ini"], create_generation_parser()))
    generation.save_data_dump()
    (dump,) = Path("pe").rglob("*data_dump.pickle")
    analysis = DataAnalysisInput(*parse_args(["test.ini", "--data-dump-file", str(dump)], create_analysis_parser()))
    likelihood = analysis.get_likelihood_and_priors()[0]

    assert isinstance(likelihood, GlitchAwareLikelihood)
    assert likelihood.phase_marginalization
    bilby_likelihood = bilby.gw.GravitationalWaveTransient(likelihood.interferometers, likelihood.waveform_generator)
    assert likelihood.noise_log_likelihood() > bilby_likelihood.noise_log_likelihood() + 5
