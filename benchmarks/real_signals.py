"""Signals and glitches in real strain: ``real_signals.py [mergers] [planted] [gw191109] [phantoms]``.

``planted`` injects mergers on real glitches. ``phantoms`` counts the reported signals that are not a known event.
"""

import sys
from functools import cache
from itertools import product

import lal
import lalsimulation
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, parse_run_flags, run_benchmarks, whiten_samples
from gwpy.timeseries import TimeSeries
from scipy import fft, ndimage, signal
from signals import draw_cbc_spectrum

import gwtk
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.loader import open_strain
from gwtk.simulation.noise import NoiseCurve

STRAIN_FILES_BY_MERGER_GPS = {
    1126259462.42: ["H-H1_GWOSC_4KHZ_R1-1126259447-32.hdf5", "L-L1_GWOSC_4KHZ_R1-1126259447-32.hdf5"],
    1128678900.44: ["H-H1_LOSC_4_V2-1128678884-32.hdf5", "L-L1_LOSC_4_V2-1128678884-32.hdf5"],
    1135136350.65: ["L-L1_LOSC_16_V1-1135136334-32.hdf5"],
    1186741861.53: ["L-L1_GWOSC_4KHZ_R1-1186741846-32.hdf5"],
    1187008882.43: ["H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5"],
    1242442967.45: ["GW190521_H1.hdf5", "GW190521_L1.hdf5"],
}
FILTERS = {
    "raw": lambda strain: strain,
    "highpass(20)": lambda strain: strain.highpass(20),
    "highpass(30)": lambda strain: strain.highpass(30),
    "bandpass(35, 280)": lambda strain: strain.bandpass(35, 280),
    "notch(60)": lambda strain: strain.notch(60),
    "causal-highpass": lambda strain: apply_causal_filter(strain, 8, 30, "highpass"),
    "causal-bandpass": lambda strain: apply_causal_filter(strain, 4, [35, 350], "bandpass"),
    "whiten()": lambda strain: strain.whiten(4, 2),
}
INJECTED_SNR = 14
MATCH_DURATION_S = 8
MATCH_FREQUENCIES = np.arange(512 * MATCH_DURATION_S) / MATCH_DURATION_S
MAX_SNR_LOSS = 0.2
"""A fifth of the standard deviation of a matched filter's SNR."""


def apply_causal_filter(strain, *design):
    sections = signal.butter(*design, fs=strain.sample_rate.value, output="sos")
    return TimeSeries(signal.sosfilt(sections, strain.value), t0=strain.t0, dt=strain.dt, name=strain.name)


def read_strain(path):
    (recording,) = open_strain([str(path)], StrainRequest((), None, None))
    return TimeSeries(
        recording.read_masked(0, recording.sample_count),
        t0=recording.start_gps,
        dt=recording.sample_interval_s,
        name=f"{recording.detector}:Strain",
    )


@cache
def build_bank():
    """Return IMRPhenomXAS templates at `MATCH_FREQUENCIES`, with the merger at time zero."""
    templates = []
    for chirp_mass, mass_ratio, spin in product(np.geomspace(5.5, 130, 150), (1, 0.4, 0.12), (-0.3, 0, 0.3)):
        mass1_kg = chirp_mass * (1 + mass_ratio) ** 0.2 / mass_ratio**0.6 * lal.MSUN_SI
        f_min_hz = max(15, 24 * (8 / chirp_mass) ** 0.625)
        plus, _ = lalsimulation.SimInspiralChooseFDWaveform(
            mass1_kg, mass1_kg * mass_ratio, 0, 0, spin, 0, 0, spin, 1e9 * lal.PC_SI, 0, 0, 0, 0, 0,
            MATCH_FREQUENCIES[1], f_min_hz, 512, 20, None, lalsimulation.IMRPhenomXAS,
        )  # fmt: skip
        templates.append(1e21 * plus.data.data[: len(MATCH_FREQUENCIES)])
    return np.array(templates, np.complex64)


def compute_snr_series(strain, reference, gps, templates):
    """Return the complex SNR of each template within 0.12 s of `gps`, under the PSD of the `reference` strain."""
    sample_rate, impulse = reference.sample_rate.value, np.zeros(len(reference))
    impulse[len(impulse) // 2] = 1
    excerpt = np.arange(round(MATCH_DURATION_S * sample_rate)) - round((MATCH_DURATION_S - 2) * sample_rate)
    data, response = (
        fft.rfft(whiten_samples(samples, sample_rate, reference=reference.value)[centre_index + excerpt], norm="ortho")[
            : len(MATCH_FREQUENCIES)
        ]
        for samples, centre_index in (
            (strain, round((gps - reference.t0.value) * sample_rate)),
            (impulse, len(impulse) // 2),
        )
    )
    times = np.linspace(2 - MATCH_DURATION_S, 2, 2 * len(MATCH_FREQUENCIES), endpoint=False)
    whitened = templates[:, : len(data)] * (abs(response) / abs(response).max()).astype(np.float32)
    series = fft.ifft(whitened.conj() * data.astype(np.complex64), len(times), norm="forward")
    return np.sqrt(2) * series[:, abs(times) < 0.12] / np.linalg.norm(whitened, axis=1, keepdims=True)


def find_event_template(gps, paths):
    """Return the template with the highest network SNR in the raw strain of all detectors, at a common time."""
    series = [compute_snr_series(strain.value, strain, gps, build_bank()) for strain in map(read_strain, paths)]
    network_snr_squared = sum(ndimage.maximum_filter1d(abs(snrs) ** 2, 21) for snrs in series)
    return build_bank()[[network_snr_squared.max(axis=1).argmax()]]


def measure_snr_change(gps, template, strain, force):
    """Return the template's SNR in the input, and its change at the same time by a run on `strain`."""
    result = gwtk.run(strain, gps, force=force, **parse_run_flags())
    before, after = (
        abs(compute_snr_series(samples, strain, gps, template)[0]) for samples in (strain.value, result.clean.value)
    )
    return round(float(before.max()), 1), round(float(after[before.argmax()] - before.max()), 2)


def list_merger_files():
    """Return the path, the GPS time and the best template of each real merger in each detector."""
    events = [
        (gps, [DATA_DIRECTORY / "strain" / name for name in names]) for gps, names in STRAIN_FILES_BY_MERGER_GPS.items()
    ]
    for directory in (DATA_DIRECTORY / "events", DATA_DIRECTORY / "events_extended"):
        for gps, rows in pd.read_csv(directory / "events.csv").groupby("event_gps"):
            events.append((gps, [directory / name for name in rows.file]))
    cases = []
    for gps, paths in events:
        template = find_event_template(gps, paths)
        cases += [(path, gps, template) for path in paths]
    return cases


def evaluate_real_mergers():
    """Run a trigger on each real merger in each detector separately. The argument ``control`` adds `force` runs."""
    cases = list_merger_files()
    for name in [name for name in FILTERS if name in sys.argv] or FILTERS:
        for force in (False, True)[: 1 + ("control" in sys.argv)]:
            changes = {
                f"{path.parent.name}/{path.name}": measure_snr_change(
                    gps, template, FILTERS[name](read_strain(path)), force
                )
                for path, gps, template in cases
            }
            losses = {file: change for file, change in changes.items() if change[1] < -MAX_SNR_LOSS}
            summary = f"{name}, force={force}: of {len(cases)}, {len(losses)} lose over {MAX_SNR_LOSS} in SNR"
            print(summary, "" if force else losses, flush=True)


def get_second_detector_strain(path, first_strain, rng):
    """Return the same interval in another detector, preferably of LIGO, or simulated noise if no file has it."""
    prefix = path.stem[:-3] if path.parent.name == "events" else f"*{first_strain.t0.value:.0f}-32"
    candidates = [read_strain(other_path) for other_path in sorted(path.parent.glob(f"{prefix}*.hdf5"))]
    candidates = [strain for strain in candidates if strain.name != first_strain.name]
    if candidates:
        return candidates[0]
    noise = NoiseCurve().colour_samples(rng.standard_normal(len(first_strain)), first_strain.sample_rate.value)
    return TimeSeries(
        noise, t0=first_strain.t0, dt=first_strain.dt, name="L1:Strain" if first_strain.name[0] == "H" else "H1:Strain"
    )


def inject_merger(strain, spectrum, gps):
    """Return the strain plus a merger of `INJECTED_SNR` at `gps`, and the merger's samples."""
    sample_rate = strain.sample_rate.value
    delay_factors = np.exp(-2j * np.pi * fft.rfftfreq(len(strain), 1 / sample_rate) * (gps - strain.t0.value))
    waveform = fft.irfft(spectrum * delay_factors, len(strain))
    waveform *= INJECTED_SNR / np.linalg.norm(whiten_samples(waveform, sample_rate, reference=strain.value))
    return strain + waveform, waveform


def compute_matched_filter_snr(samples, waveform, reference):
    """Return the SNR of `waveform` in `samples`, maximized over phase, under the PSD of the `reference` strain."""
    sample_rate = reference.sample_rate.value
    template = signal.hilbert(whiten_samples(waveform, sample_rate, reference=reference.value))
    return abs(np.vdot(template, whiten_samples(samples, sample_rate, reference=reference.value))) / np.linalg.norm(
        template.real
    )


def evaluate_injected_mergers():
    """Inject a merger of total mass 30 to 150 on each real glitch and in a second detector, and scan within 1 s."""
    rows = []
    for index, glitch in enumerate(pd.read_csv(DATA_DIRECTORY / "transients.csv").itertuples()):
        rng = np.random.default_rng([int(parse_run_flags()["options"].get("seed", 1)), index])
        background = read_strain(DATA_DIRECTORY / glitch.file)
        second_background = get_second_detector_strain(DATA_DIRECTORY / glitch.file, background, rng)
        total_mass, mass_ratio, gps = (
            np.exp(rng.uniform(*np.log([30, 150]))),
            rng.uniform(0.5, 1),
            glitch.gps + rng.uniform(-0.05, 0.15),
        )
        frequencies = fft.rfftfreq(len(background), background.dt.value)
        spectrum = draw_cbc_spectrum(
            rng, frequencies, total_mass / (1 + mass_ratio), total_mass * mass_ratio / (1 + mass_ratio), 0.5, 1.2
        )
        strain, waveform = inject_merger(background, spectrum, gps)
        second_strain, _ = inject_merger(
            second_background, -spectrum * np.exp(0.4j * rng.normal()), gps + rng.uniform(-0.009, 0.009)
        )
        row = {"file": glitch.file, "gps": glitch.gps, "glitch": glitch.snr, "mass": round(total_mass)}
        row["uncleaned"] = compute_matched_filter_snr(strain.value, waveform, background)
        for mode, force in (("cleaned", False), ("force", True)):
            result = gwtk.run(
                [strain, second_strain],
                span=(glitch.gps - 1, glitch.gps + 1),
                force=force,
                preset=parse_run_flags()["preset"],
            )
            clean = next(series for series in result.clean if series.name.startswith(strain.name))
            row[mode] = compute_matched_filter_snr(clean.value, waveform, background)
        rows.append(row)
    table = pd.DataFrame(rows)
    is_recovered = (table[["uncleaned", "cleaned", "force"]] - INJECTED_SNR).abs() <= 3.5
    print(table[~is_recovered.cleaned].round(2).to_string(index=False))
    print(f"SNR within 3.5 of {INJECTED_SNR}, of {len(table)}: {is_recovered.sum().to_dict()}")


def evaluate_gw191109():
    """Print the SNR that is subtracted within 1 s of the merger in L1, and the merger's row of ``signals.csv``."""
    paths, gps = [DATA_DIRECTORY / "events" / f"GW191109_010717_{name}.hdf5" for name in ("H1", "L1")], 1257296855.22
    result = gwtk.run(paths, **parse_run_flags())
    clean, glitch = result.clean[1], result.glitch[1]
    excerpt = whiten_samples(glitch.value, 1024, reference=clean.value)[np.abs(clean.times.value - gps) < 1]
    peak_hz = fft.rfftfreq(len(excerpt), 1 / 1024)[np.abs(fft.rfft(excerpt)).argmax()]
    print(f"Subtracted under the merger: SNR {np.linalg.norm(excerpt):.1f}, peaking at {peak_hz:.0f} Hz")
    print(result.signals.T.to_string(header=False))


def count_false_signals():
    """Scan each event's files together and then separately, and print the reported signals that are not the event."""
    table = pd.read_csv(DATA_DIRECTORY / "events" / "events.csv")
    for mode, groups in (("together", table.groupby("event")), ("separately", table.groupby("file"))):
        trigger_count, event_count, false_signals = 0, 0, []
        for name, rows in groups:
            result = gwtk.run([DATA_DIRECTORY / "events" / filename for filename in rows.file], **parse_run_flags())
            is_event = (result.signals.gps - rows.event_gps.iloc[0]).abs() < 0.2
            trigger_count, event_count = trigger_count + len(result.rows), event_count + is_event.sum()
            false_signals += [
                (name, row.gps, row.kind, row.mass1 + row.mass2, row.snr)
                for row in result.signals[~is_event].itertuples()
            ]
        print(
            f"{mode}: {trigger_count} triggers, {event_count} events detected, {len(false_signals)} other signals",
            *false_signals,
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    run_benchmarks(
        mergers=evaluate_real_mergers,
        planted=evaluate_injected_mergers,
        gw191109=evaluate_gw191109,
        phantoms=count_false_signals,
    )
