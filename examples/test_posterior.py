import runpy
from pathlib import Path

import gwtk

EXAMPLES_DIRECTORY = Path(__file__).parent


def test_posterior_script_subtracts_glitch_and_recovers_cbc_snr(tmp_path, capsys):
    cbc = gwtk.simulate(classes=["Chirp"], count=1, snr=(20, 20), sample_rate=1024, seed=1)
    blip = gwtk.simulate(classes=["Blip"], count=1, snr=(40, 40), sample_rate=1024).injected
    strain = cbc.strain.copy()
    strain.value[:-200] += blip[200:]
    strain.name = strain.channel = "L1:Strain"
    strain.write(tmp_path / "L1.gwf")
    merger_gps, prior_path = cbc.injections[0].gps, EXAMPLES_DIRECTORY / "merger.prior"
    flags = f"--time {merger_gps} --prior {prior_path} --out {tmp_path} --live 30 --dlogz 150"
    runpy.run_path(str(EXAMPLES_DIRECTORY / "posterior.py"))["main"]([str(tmp_path / "L1.gwf"), *flags.split()])
    assert "subtracted" in (tmp_path / "cleaned" / "results.csv").read_text()
    assert 5 < float(capsys.readouterr().out.rpartition("L1: SNR")[2]) < 24
