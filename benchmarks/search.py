"""Sensitive volume of a coincident search after each treatment of glitches: ``search.py [FIGURE.png] [preset=fast]``.

Each detector is cleaned by itself, which gives the same samples as the channel ``_search`` of a run on both.
"""

import sys
from functools import partial

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import search_filter
from common import parse_run_flags
from search_cache import cache_on_disk
from search_filter import GATE_HALF_WIDTH_S, GATE_TAPER_S, SLIDE_STEP_S, apply_gates, condition_strain
from search_injections import draw_glitch_times, draw_uniform_times, inject_mergers, read_observations

import gwtk
from gwtk.config.method_options import ScanOptions
from gwtk.pipeline.outputs.gating import MIN_GATED_SNR, find_gates

SEED = 1
MASS_BINS = ((20, 50), (50, 120), (120, 300))
YEAR_S = 365.25 * 86400
BASELINES = ("no cleaning", "autogating", "inpainting")
GWTK_VARIANTS = {
    "gwtk": {},
    "gwtk, no gates": {"min_gated_snr": np.inf},
    "gwtk, flagged times vetoed": {"vetoes_flags": True},
}


@cache_on_disk
def run_gwtk(samples, start_gps, sample_rate, detector, preset):
    result = gwtk.run({detector: samples}, start=start_gps, sample_rate=sample_rate, preset=preset, workers=1)
    return result.search.value, result.rows, result.signal_rows


def clean_series(series, detector):
    """Return the search channel's samples, and the rows of ``results.csv`` and of ``signals.csv``."""
    preset = parse_run_flags()["preset"]
    return run_gwtk(series.value, float(series.t0.value), float(series.sample_rate.value), detector, preset)


def treat_with_gwtk(series, detector, added=0, *, min_gated_snr=MIN_GATED_SNR, vetoes_flags=False):
    """Return the conditioned, gated search channel plus the samples `added`, and the vetoed times from its start."""
    (samples, rows, signal_rows), start_gps = clean_series(series, detector), series.t0.value
    gates = [(gps - start_gps, *widths) for gps, *widths in find_gates(rows, signal_rows, min_snr=min_gated_snr)]
    vetoes = [(time - half_width_s, time + half_width_s) for time, half_width_s, _ in gates]
    if vetoes_flags:
        vetoes += [(row["veto_start"] - start_gps, row["veto_end"] - start_gps) for row in rows if row.get("veto")]
    return apply_gates(condition_strain(samples + added, series.sample_rate.value), gates), vetoes


def treat_series(method, series, detector):
    if method in GWTK_VARIANTS:
        return treat_with_gwtk(series, detector, **GWTK_VARIANTS[method])
    strain = condition_strain(series.value, series.sample_rate.value)
    if method == "no cleaning" or not (times := search_filter.find_autogates(strain)):
        return strain, []
    if method == "inpainting":
        return search_filter.inpaint_strain(strain, times), []
    return apply_gates(strain, [(time, GATE_HALF_WIDTH_S, GATE_TAPER_S) for time in times]), []


def filter_observation(method, observation, injected, *, injects_after=False):
    """Return the single-detector triggers of `injected`. The PSD is that of `observation`, which has no injections."""
    tables = []
    for detector, series in observation.strains.items():
        noise = treat_series(method, series, detector)[0]
        if injects_after:
            strain, vetoes = treat_with_gwtk(series, detector, injected.strains[detector].value - series.value)
        else:
            strain, vetoes = treat_series(method, injected.strains[detector], detector)
        table = search_filter.find_single_triggers(strain.numpy(), noise.numpy())
        is_valid = observation.is_analysed(table.time.to_numpy(float) + series.t0.value)
        is_valid &= table["rank"].to_numpy() > search_filter.MIN_SNR
        for start, end in vetoes:
            is_valid &= ~table.time.between(start, end).to_numpy()
        tables.append(table[is_valid].assign(detector=detector, file=0))
    return pd.concat(tables)


def rank_injections(triggers, injections, observation):
    """Return the statistic of the loudest coincidence at each injection, or 0."""
    pairs = search_filter.find_coincidences(triggers)
    times = injections.gps - observation.strains["H1"].t0.value
    return [pairs.statistic[np.abs(pairs.time - time) < 0.2].to_numpy().max(initial=0) for time in times]


def analyse_observation(index, observation):
    """Return the noise triggers of each method, the ranks of both sets of injections, and the number of glitches."""
    rng = np.random.default_rng([SEED, 1, index])
    uniform, uniform_table = inject_mergers(observation, draw_uniform_times(observation, rng), rng)
    rows = [row for name, series in observation.strains.items() for row in clean_series(series, name)[1]]
    glitches = sorted(
        (row for row in rows if row.get("peak_snr", 0) >= ScanOptions().snr), key=lambda row: -row["peak_snr"]
    )
    glitch_times, rng = np.array([row["gps"] for row in glitches]), np.random.default_rng([SEED, 2, index])
    overlapping, overlap_table = inject_mergers(observation, draw_glitch_times(observation, glitch_times, rng), rng, 10)
    noise_triggers = {}
    for method in (*BASELINES, *GWTK_VARIANTS):
        noise_triggers[method] = filter_observation(method, observation, observation)
        for injected, table in ((uniform, uniform_table), (overlapping, overlap_table)):
            if len(table):
                table[method] = rank_injections(filter_observation(method, observation, injected), table, observation)
    if len(overlap_table):
        control = filter_observation("gwtk", observation, overlapping, injects_after=True)
        overlap_table["injected after gwtk"] = rank_injections(control, overlap_table, observation)
    return noise_triggers, uniform_table.assign(file=index), overlap_table, observation.is_analysed(glitch_times).sum()


def estimate_background(tables):
    """Slide all of L1's triggers against all of H1's. Returns the coincidences, the loudest first."""
    triggers = pd.concat(table.assign(file=index, time=table.time + 1000 * index) for index, table in enumerate(tables))
    print(f"{(triggers['rank'] > 6).sum()} triggers above rank 6, the loudest {triggers['rank'].max():.1f}")
    return search_filter.find_coincidences(triggers, SLIDE_STEP_S).sort_values("statistic", ascending=False)


def compute_volume(injections, method, threshold, weights=1):
    """Return the sensitive volume in Gpc³."""
    weights = np.broadcast_to(weights, len(injections))
    return np.average(injections.volume * (injections[method] > threshold), weights=weights)


def bootstrap_gain(injections, backgrounds, baseline, file_count, *, resamples_background):
    """Return the 90% interval of gwtk's volume over a baseline's, with the files drawn with replacement."""
    rng, ratios = np.random.default_rng(0), []
    for _ in range(1000):
        counts, volumes = rng.multinomial(file_count, np.full(file_count, 1 / file_count)), []
        for method in ("gwtk", baseline):
            pairs = backgrounds[method].head(20000)
            is_drawn = (counts[pairs.file] * counts[pairs.other_file] > 0) | (not resamples_background)
            volumes.append(compute_volume(injections, method, pairs.statistic[is_drawn].max(), counts[injections.file]))
        ratios.append(volumes[0] / volumes[1])
    return np.quantile(ratios, [0.05, 0.95]).round(2)


def plot_volumes(path, injections, backgrounds, background_years):
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    counts = np.unique(np.geomspace(1, 1000, 40).astype(int))
    for method, style in zip((*BASELINES, "gwtk"), ("-", "--", ":", "-"), strict=True):
        volumes = [
            compute_volume(injections, method, value) for value in backgrounds[method].statistic.iloc[counts - 1]
        ]
        axes.semilogx(counts / background_years, volumes, style, label=method)
    axes.set(xlabel="False-alarm rate (per year)", ylabel="Sensitive volume (Gpc³)", ylim=(0, None))
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    observations = read_observations()
    print(f"{len(search_filter.place_bank())} templates")
    results = joblib.Parallel(-1)(joblib.delayed(analyse_observation)(*pair) for pair in enumerate(observations))
    noise_triggers, uniform, overlapping, glitch_counts = zip(*results, strict=True)
    injections, overlapping = pd.concat(uniform), pd.concat(table for table in overlapping if len(table))
    live_time_s = sum(observation.live_time_s for observation in observations)
    background_years = live_time_s**2 / SLIDE_STEP_S / YEAR_S
    print(f"{len(observations)} files, {live_time_s:.0f} s, {background_years:.1f} years of time slides")
    print(
        f"{len(injections)} injections; {sum(glitch_counts) / (2 * live_time_s / 60):.2f} glitches per detector-minute"
    )

    backgrounds, rows = {}, {}
    for method in (*BASELINES, *GWTK_VARIANTS):
        print(method, end=": ")
        backgrounds[method] = estimate_background([tables[method] for tables in noise_triggers])
        threshold = backgrounds[method].statistic.iloc[0]
        rows[method] = {"threshold": threshold, "volume": compute_volume(injections, method, threshold)}
        for low, high in MASS_BINS:
            selected = injections[injections.total_mass.between(low, high)]
            rows[method][f"{low} to {high}"] = compute_volume(selected, method, threshold)
        rows[method][f"found of {len(overlapping)} on glitches"] = (overlapping[method] > threshold).sum()
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string())
    best, threshold = table.volume[list(BASELINES)].idxmax(), table.threshold["gwtk"]
    bootstrap = partial(bootstrap_gain, injections, backgrounds, best, len(observations))
    print(
        f"gwtk over {best}: {table.volume['gwtk'] / table.volume[best]:.2f}; 90% interval",
        f"{bootstrap(resamples_background=False)} from the injections, {bootstrap(resamples_background=True)} in all",
    )
    print(f"On glitches, injected after cleaning: {(overlapping['injected after gwtk'] > threshold).sum()} found")
    for path in (argument for argument in sys.argv[1:] if argument.endswith(".png")):
        plot_volumes(path, injections, backgrounds, background_years)


if __name__ == "__main__":
    main()
