import pytest

import gwtk
from gwtk.testing import checks


@pytest.mark.parametrize("check", [*checks("transform", "morse"), *checks("backbone", "plain")], ids=str)
def test_contract(check):
    check()


def test_the_shipped_model_serves_the_wavelet():
    rows = gwtk.run(transform="morse").rows
    assert [row["label"] for row in rows] == ["Blip", "Whistle", "Scattered_Light", "Tomte", "Chirp"]


def test_both_train_a_model_that_a_run_uses(tmp_path):
    options = {"classes": ["Koi_Fish", "No_Glitch"], "samples": 40, "epochs": 6, "batch": 4, "sample_rate": 1024}
    gwtk.train(out=tmp_path, transform="morse", backbone="plain", **options)
    simulation = gwtk.simulate(classes=["Koi_Fish"], count=1, snr=(300, 300), sample_rate=1024)
    (row,) = gwtk.run(simulation.strain, simulation.injections[0].gps, model=tmp_path).rows
    assert (row["label"], row["status"]) == ("Koi_Fish", "subtracted")
