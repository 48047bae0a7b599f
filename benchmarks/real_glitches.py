"""Labels and residuals of real glitches: ``real_glitches.py [gravity_spy] [held_out] [gw170817]``."""

import numpy as np
import pandas as pd
from common import (
    DATA_DIRECTORY,
    measure_max_snrs,
    measure_residual_power,
    parse_run_flags,
    run_benchmarks,
    whiten_samples,
)

import gwtk

GW170817_GLITCH_GPS = 1187008881.389


def evaluate_gravity_spy_glitches():
    catalogue = pd.read_csv(DATA_DIRECTORY / "glitches" / "glitches.csv")
    paths = [DATA_DIRECTORY / "glitches" / name for name in catalogue.file]
    result = gwtk.run(paths, triggers=DATA_DIRECTORY / "glitches" / "glitches.csv", whitened=True, **parse_run_flags())
    is_neighbour = result.table.split_from != ""
    table = result.table[~is_neighbour].reset_index().assign(truth=catalogue.label)
    for index, (clean, glitch) in enumerate(zip(result.clean, result.glitch, strict=True)):
        before, after = (
            whiten_samples(samples, 4096, reference=clean.value)
            for samples in (clean.value + glitch.value, clean.value)
        )
        table.loc[index, ["before", "after"]] = [
            measure_max_snrs(samples, 4096, 6, [0.75])[0] for samples in (before, after)
        ]
        table.loc[index, "power_left"] = measure_residual_power(before, after, 4096)
    columns = ["truth", "label", "confidence", "status", "snr", "before", "after", "power_left", "reason"]
    print(table[columns].round(2).to_string())
    match_counts = (table.truth == table.label).groupby(table.truth).sum()
    print(f"Labels that match Gravity Spy's: {match_counts.sum()} of {len(table)}, by class {match_counts.to_dict()}")
    for threshold_snr in (5.5, 7):
        print(f"A tile above SNR {threshold_snr} within 0.75 s: {(table.after > threshold_snr).sum()} of {len(table)}")
    print(f"Additional rows for deblended neighbours: {is_neighbour.sum()}")
    print(f"Mean residual power: median {table.power_left.median():.2f}, minimum {table.power_left.min():.2f}")


def evaluate_held_out_glitches():
    """Measure the glitches in raw strain whose labels and residuals were not used in development."""
    directory = DATA_DIRECTORY / "events_extended"
    table = pd.read_csv(directory / "gravity_spy_labels.csv")
    for row in table.itertuples():
        result = gwtk.run(directory / row.file, row.gps, **parse_run_flags())
        clean, sample_rate = result.clean, result.clean.sample_rate.value
        table.loc[row.Index, "predicted"] = result.rows[0].get("label")
        for name, samples in (("before", clean.value + result.glitch.value), ("after", clean.value)):
            whitened = whiten_samples(samples, sample_rate, reference=clean.value)
            table.loc[row.Index, name] = measure_max_snrs(whitened, sample_rate, row.gps - clean.t0.value, [0.75])[0]
    print(table.round(2).to_string())
    print(f"Labels that match Gravity Spy's: {(table.label == table.predicted).sum()} of {len(table)}")
    print(f"A tile above SNR 5.5 within 0.75 s: {(table.before > 5.5).sum()} before, {(table.after > 5.5).sum()} after")


def evaluate_gw170817_glitch():
    result = gwtk.run(
        DATA_DIRECTORY / "strain" / "L-L1_GWOSC_4KHZ_R1-1187008867-32.hdf5", GW170817_GLITCH_GPS, **parse_run_flags()
    )
    clean, centre_s = result.clean.value, GW170817_GLITCH_GPS - result.clean.t0.value
    for name, samples in (("before", clean + result.glitch.value), ("after", clean)):
        inner_snr, outer_snr = np.round(measure_max_snrs(whiten_samples(samples, 4096), 4096, centre_s, [0.5, 5]), 1)
        print(f"GW170817 in L1, {name}: maximum tile SNR {inner_snr} within 0.5 s, {outer_snr} within 5 s")


if __name__ == "__main__":
    run_benchmarks(
        gravity_spy=evaluate_gravity_spy_glitches,
        held_out=evaluate_held_out_glitches,
        gw170817=evaluate_gw170817_glitch,
    )
