import gwtk


def test_restore_noise_corrects_over_subtraction_by_gate(blips, measure_difference_snr):
    gps = blips.injections[0].gps
    gated, restored = (
        gwtk.run(blips.strain, gps, reconstructor="gate", preset="fast", mend=is_enabled)
        for is_enabled in (False, True)
    )
    assert (gated.rows[0]["verdict"], restored.rows[0]["verdict"]) == ("hole", "clean")
    blip = blips.injected * (blips.strain.times.value < gps + 6)
    assert measure_difference_snr(restored.glitch, blip, 1024) < 0.6 * measure_difference_snr(gated.glitch, blip, 1024)
