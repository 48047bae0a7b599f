from pathlib import Path

import pandas as pd

import gwtk


def test_evaluate_writes_one_row_per_class_and_snr(cli, cli_error):
    command = ["evaluate", "--classes", "Tomte,Sine", "--snr", "25,40:50", "--samples", 1, "--whitened", "--out", "a"]
    status, stdout, _ = cli(*command)
    table = pd.read_csv("a/evaluation.csv")
    assert (status, "mismatch" in stdout, Path("a/evaluation.png").stat().st_size > 1000) == (0, True, True)
    assert list(zip(table["class"], table.snr, strict=True)) == [
        (label, snr) for label in ("Tomte", "Sine") for snr in ("25", "40 to 50")
    ]
    assert (table.mismatch < 0.02).all()
    assert table.leftover_snr.between(0.5, 6).all()
    assert list(table.accuracy.fillna(-1)) == [1, 1, -1, -1]
    assert (table.coverage[:2] > 0.85).all()
    assert "exists" in cli_error(*command)


def test_evaluate_rejects_unknown_class(cli_error):
    assert "unknown injection class 'Blop'" in cli_error("evaluate", "--classes", "Blop")


def test_evaluate_subtracts_injections_in_real_noise(data_directory):
    table = gwtk.evaluate(
        data_directory / "events" / "GW190527_092055_L1.hdf5", classes=["Blip"], snr=[40], samples=3
    ).table
    assert table.mismatch[0] < 0.015
    assert table.subtracted[0] == 1
