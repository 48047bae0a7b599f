"""Real mergers 0.3 s from the start or the end of one detector's data: ``edges.py start|end``.

The estimate from the cropped strain is subtracted from the uncropped strain, in which the merger's SNR is measured. The
control, `force`, runs on the mergers above SNR 10.
"""

import sys

import numpy as np
from common import parse_run_flags
from real_signals import MAX_SNR_LOSS, compute_snr_series, list_merger_files, read_strain

import gwtk

DISTANCE_S, DURATION_S = 0.3, 16


def measure_snr_change(path, gps, template, side, force):
    strain = read_strain(path)
    start_gps = gps - DISTANCE_S if side == "start" else gps + DISTANCE_S - DURATION_S
    first, last = np.searchsorted(strain.times.value, [start_gps, start_gps + DURATION_S])
    glitch = gwtk.run(strain[first:last], gps, force=force, **parse_run_flags()).glitch.value
    # Odd reflection continues the estimate beyond the edge, where a step would be a separate transient.
    padding = round(DISTANCE_S * strain.sample_rate.value)
    ramp = np.sin(np.pi / 2 * np.arange(padding) / padding) ** 2
    glitch = np.pad(glitch, padding, "reflect", reflect_type="odd")
    glitch[:padding] *= ramp
    glitch[-padding:] *= ramp[::-1]
    clean = strain.value - np.pad(glitch, (first, len(strain) - last))[padding:-padding]
    before, after = (abs(compute_snr_series(samples, strain, gps, template)[0]) for samples in (strain.value, clean))
    return round(float(before.max()), 1), round(float(after[before.argmax()] - before.max()), 2)


if __name__ == "__main__":
    cases = list_merger_files()
    for force in (False, True):
        changes = [measure_snr_change(*case, sys.argv[1], force) for case in cases]
        losses = {
            case[0].name: change for case, change in zip(cases, changes, strict=True) if change[1] < -MAX_SNR_LOSS
        }
        print(f"force={force}: of {len(cases)}, {len(losses)} lose over {MAX_SNR_LOSS} in SNR", losses, flush=True)
        cases = [case for case, (snr, _) in zip(cases, changes, strict=True) if snr > 10]
