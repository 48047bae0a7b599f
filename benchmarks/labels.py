"""Classification accuracy of the model: ``labels.py [unknown] [transients]``."""

import pandas as pd
from common import DATA_DIRECTORY, build_setup, parse_run_flags, run_benchmarks

import gwtk
from gwtk.simulation.analytic import WAVEFORM_GENERATORS


def classify_analytic_waveforms():
    """Print the labels of waveforms that have no class. Short ones resemble blips or tomtes, and sweeps whistles."""
    table = gwtk.evaluate(
        classes=list(WAVEFORM_GENERATORS), snr=[(15, 60)], samples=20, seed=1, **parse_run_flags()
    ).injections
    print(pd.crosstab(table["class"], table.label).to_string())


def classify_real_transients():
    table = pd.read_csv(DATA_DIRECTORY / "transients.csv").dropna(subset="label")
    results = (
        gwtk.run(DATA_DIRECTORY / row.file, row.gps, split=False, **parse_run_flags()) for row in table.itertuples()
    )
    table["predicted"] = [result.rows[0].get("label") for result in results]
    print(
        table.groupby(["label_source", "label"])
        .predicted.agg(lambda labels: labels.value_counts().to_dict())
        .to_string()
    )
    supported = table[table.label.isin(build_setup().model.card.classes)]
    print((supported.label == supported.predicted).groupby(supported.label_source).agg(["sum", "count"]).to_string())


if __name__ == "__main__":
    run_benchmarks(unknown=classify_analytic_waveforms, transients=classify_real_transients)
