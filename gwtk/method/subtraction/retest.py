"""Repeats a trigger's residual test on the final strain, from which its neighbours have been subtracted too."""

from collections.abc import Sequence

from gwtk.core import Segment
from gwtk.dsp import matched_filter
from gwtk.dsp.tiles import QTiles
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.whitening import WhitenedStrain
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.subtraction.residual_test import ResidualTest, evaluate_residual


def retest_residual(
    final: WhitenedStrain, glitch_strain: SampleBlock | None, signals: Sequence[SignalRecord]
) -> tuple[Segment, ResidualTest]:
    """Return the `final` strain with this trigger's glitch added back, and the test of `final` minus `signals`."""
    before = after = final.segment
    glitch, residual = None, after.samples.copy()
    if glitch_strain:
        before = final.subtract_and_whiten(SampleBlock(glitch_strain.offset, -glitch_strain.values))
        glitch = after.with_samples(before.samples - after.samples)
    for signal in signals:
        projection, detector = signal.projections[final.detector], DetectorData.from_whitened(final, signal.f_max_hz)
        unit_spectrum = detector.whiten_waveform(signal.build_waveform().strain, projection.gps - final.gps)
        residual -= matched_filter.compute_time_series(projection.amplitude * unit_spectrum, after)
    return before, evaluate_residual(QTiles(after.with_samples(residual)), final.valid_interval, glitch)
