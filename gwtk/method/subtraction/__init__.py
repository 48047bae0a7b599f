"""Subtraction of a glitch, with the signals protected.

`loop.py` reconstructs and subtracts in passes. `protection.py` decides which components may be subtracted, and
`residual_test.py` tests what remains. `refit.py`, `neighbour.py` and `noise_restoration.py` then revise the estimate.

A component stays in the data if any of these applies:
- It fails the signal-protection test, which compares it with the waveform error of each fitted signal. A *protected
  time* (``--protect``) only makes the search fit a signal there.
- It overlaps a *protected span* (``--protect-span``), in which no sample may change, or a hardware injection.
- The trigger's label is in the option ``keep``.
- It belongs to noise or to another transient (`reconstruction.py`).
- Its subtraction would add energy or create a loud tile.
"""
