import numpy as np
import pytest

from gwtk.method.signal_search.bank import Peak
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.track_search import follow_track, search_tracks


@pytest.mark.parametrize(("chirp_mass", "frequency_hz"), [(0.42, 70), (0.8, 80), (1.2, 45), (4, 30)])
def test_search_tracks_finds_inspiral_that_merges_after_the_data(make_detector, chirp_mass, frequency_hz):
    waveform = CbcWaveform(np.array([np.log(chirp_mass), 0.24, 0]), (-5, 5), frequency_hz)
    template = make_detector().whiten_waveform(waveform.strain, 0.1)
    detector = make_detector(seed=1, injection=15 * template)
    peak = search_tracks(detector, detector.spectrum, frequency_hz, (-0.5, 0.5))
    assert abs(np.vdot(detector.whiten_waveform(peak.waveform.strain, peak.time), template)) > 0.85
    assert search_tracks(detector, make_detector(seed=1).spectrum, frequency_hz, (-0.5, 0.5)).snr < 5.5


def test_follow_track_extends_template_beyond_known_band(make_detector):
    waveform = CbcWaveform(np.array([np.log(1.5), 0.2, 0.1]), (-9, 1))
    template = make_detector().whiten_waveform(waveform.strain, 4)
    detector = make_detector(seed=2, injection=25 * template)
    start = CbcWaveform(np.array([np.log(1.4975), 0.249, 0]), (-9, 1))
    peak = follow_track(Peak(start, 4, 2), detector, detector.spectrum, (100, 200))
    overlaps = [
        abs(np.vdot(detector.whiten_waveform(estimate.strain, time), template))
        for estimate, time in ((start, 4), peak[:2])
    ]
    assert overlaps[0] < 0.7 < 0.95 < overlaps[1]
