"""Assigns each ``--psd`` file to its streams, and determines whether it contains a PSD or an ASD."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.core import Array, GwtkError
from gwtk.dsp.tiles import F_MIN_HZ, MAX_FREQUENCY_FRACTION
from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.detectors import parse_file_detector, split_detector_prefix
from gwtk.io.strain.streams import StrainStream
from gwtk.io.tables.psd import read_psd_table
from gwtk.method.conditioning.segments import find_contiguous_strain
from gwtk.pipeline.options import RunOptions

log = logging.getLogger("gwtk")

_WARNING_ASD_RATIO, _MAX_ASD_RATIO = 1.5, 30.0
"""Ratios of a file's ASD to the data's from which there is a warning, and from which the file is rejected."""


def parse_psd_arguments(arguments: Sequence[str]) -> dict[str | None, str]:
    """Return each ``--psd``'s path by its detector, which is its prefix as in H1:FILE, or else in the file's name."""
    paths: dict[str | None, str] = {}
    for argument in arguments:
        detector, path = split_detector_prefix(argument)
        detector = detector or parse_file_detector(path)
        if paths.setdefault(detector, path) != path:
            raise GwtkError(f"--psd {paths[detector]} and {path} are for the same data. Write each as H1:FILE.")
    return paths


def attach_user_asds(streams: list[StrainStream], options: RunOptions) -> list[StrainStream]:
    """Return the streams with the user's ASDs. A detector without a file is unchanged."""
    names, asds = sorted({stream.name for stream in streams}), {}
    for detector, path in parse_psd_arguments(options.inputs.psd).items():
        frequencies, columns = read_psd_table(path)
        applies_to_all = len(options.inputs.psd) == 1 and len(columns) >= len(names)
        applies_to_all &= detector is None or (len(names) == 1 and streams[0].detector is None)
        if not applies_to_all and detector not in names:
            cause = f"is for {detector}" if detector else "names no detector"
            raise GwtkError(
                f"--psd {path} {cause}, and the data is of {', '.join(names)}. Write it as {names[0]}:FILE."
            )
        for name in names if applies_to_all else [str(detector)]:
            selected = [stream for stream in streams if stream.name == name]
            asds[name] = frequencies, _select_asd(path, frequencies, columns, selected, options)
    return [replace(stream, asd=asds[stream.name]) if stream.name in asds else stream for stream in streams]


def _select_asd(
    path: str, frequencies: Array, columns: Array, streams: Sequence[StrainStream], options: MethodOptions
) -> Array:
    """Return the column, or its square root, that is closest to the data's ASD. No header distinguishes the two."""
    candidates = np.concatenate([np.sqrt(columns), columns])
    if (estimate := _estimate_first_asd(streams, options)) is None:
        return np.asarray(candidates[0])
    f_max_hz = MAX_FREQUENCY_FRACTION * estimate.sample_rate
    log_ratios = np.log(np.interp(frequencies, estimate.frequencies, estimate.one_sided_asd) / candidates)
    log_ratios[:, (frequencies <= F_MIN_HZ) | (frequencies >= f_max_hz)] = np.nan
    if not (is_defined := np.isfinite(log_ratios).sum(axis=1) > 1).any():
        raise GwtkError(f"--psd {path} has no values between {F_MIN_HZ:g} and {f_max_hz:.0f} Hz.")
    # The upper quartile is in the pass band even of filtered data.
    distances = np.abs(np.nanquantile(log_ratios[is_defined], 0.75, axis=1))
    if (ratio := np.exp(distances.min())) > _MAX_ASD_RATIO:
        raise GwtkError(
            f"--psd {path} is not the spectrum of {streams[0].format_source(0)}: as a PSD or as an ASD, it differs by "
            f"a factor of {ratio:.2g} or more."
        )
    if ratio > _WARNING_ASD_RATIO:
        log.warning(
            "--psd %s differs from the ASD of %s by a factor of %.2g, so the estimate from the data prevails.",
            path,
            streams[0].format_source(0),
            ratio,
        )
    return np.asarray(candidates[is_defined][distances.argmin()])


def _estimate_first_asd(streams: Sequence[StrainStream], options: MethodOptions) -> NoiseAsd | None:
    """Return the ASD of the first segment that is long enough, or None if there is none."""
    for stream in streams:
        step = round(options.psd_seconds * stream.sample_rate)
        for start in range(0, stream.sample_count, step):
            for segment in find_contiguous_strain(stream, start, start + step, options)[0]:
                if segment.is_long_enough:
                    return segment.estimate_asd(stream, options)
    return None
