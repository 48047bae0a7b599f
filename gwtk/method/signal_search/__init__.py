"""The search for signals around a trigger, by a joint fit of signals and glitches to all detectors.

Start at `search.py`. The terms in this package are:

objective
    The SNR² of the residual plus all penalties. The fit minimizes it, and an *improvement* is its decrease.
penalty
    -2 ln of a component's prior probability. A *bonus* is a negative penalty.
wavelet, transient
    A glitch model is the sum of all wavelets of one detector. A transient is a connected group of them. These wavelets
    separate glitches from signals; the waveform that is subtracted comes mainly from the reconstructor.
track
    The frequency of a CBC as a function of time.
significant
    With a false-alarm probability in Gaussian noise below ``SEARCH.false_alarm_probability``.
confirmed, confident
    Above ``get_confirmation_snr()`` in a second detector; above ``PRIOR.confident_snr`` in any one.
known, protected
    Found by another trigger; at a merger time that the user has given.
"""
