"""The noise-weighted inner product, marginalized over the errors of subtracted glitches, on any frequency grid.

The covariance of whitened data is then I + A* A, where each row of A is an uncertain atom times its prior standard
deviation. By the Woodbury identity its inverse is I - A* (I + A A*)⁻¹ A, which needs only the overlaps with the atoms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from gwtk.config.tuning import UNCERTAINTY
from gwtk.core import Array
from gwtk.dsp.constant_q_frame import get_constant_q_frame
from gwtk.method.uncertainty.model import GlitchUncertainty


class _BandRows(NamedTuple):
    """The rows of A for one band. They are zero outside the bins from `start` to `end`."""

    start: int
    end: int
    rows: Array

    def compute_gram_block(self, other: _BandRows) -> Array:
        start = max(self.start, other.start)
        end = max(min(self.end, other.end), start)
        left, right = (band.rows[:, start - band.start : end - band.start] for band in (self, other))
        return left @ right.conj().T


@dataclass(frozen=True)
class _AtomGroup:
    """Bands of one glitch's frame that have equally many coefficients, and so share one batched FFT."""

    bin_indices: Array
    windows: Array
    """Shape (bands, coefficients), including the glitch's ASD and the data's whitening."""
    atom_indices: Array
    """Of the uncertain coefficients, in the flattened array."""
    sigmas: Array
    """The prior standard deviation of each of those."""

    def compute_overlaps(self, whitened: Array) -> Array:
        coefficients: Array = fft.ifft(whitened[self.bin_indices] * self.windows, norm="ortho", overwrite_x=True)
        return coefficients.ravel()[self.atom_indices]

    def build_rows(self) -> Iterator[_BandRows]:
        """Yield for each band the matrix whose product with a spectrum is `compute_overlaps` times `sigmas`."""
        size = self.bin_indices.shape[1]
        bands, time_indices = np.divmod(self.atom_indices, size)
        phasors = np.exp(2j * np.pi * np.arange(size) / size) / np.sqrt(size)
        for band, (bins, window) in enumerate(zip(self.bin_indices, self.windows, strict=True)):
            bin_count, is_in_band = bins[-1] - bins[0] + 1, bands == band
            atoms = phasors[time_indices[is_in_band, None] * np.arange(bin_count) % size]
            yield _BandRows(bins[0], bins[-1] + 1, atoms * self.sigmas[is_in_band, None] * window[:bin_count])


class MarginalizedInnerProduct:
    """For one detector's data. Frequency series are whitened, and start at 0 Hz."""

    def __init__(
        self,
        glitches: Sequence[GlitchUncertainty],
        data: Array,
        inverse_asd: Array,
        start_gps: float,
        duration_s: float,
    ) -> None:
        """`inverse_asd` is the filter that whitened `data`, and is zero outside the analysed band."""
        self._groups = [
            group for item in glitches for group in _resample_atoms(item, inverse_asd, start_gps, duration_s)
        ]
        self.weighted_data = data.copy()
        """The inverse covariance times `data`. Its ordinary inner product with a waveform is the marginalized one."""
        if self._groups:
            bands = [band for group in self._groups for band in group.build_rows()]
            gram = np.block([[band.compute_gram_block(other) for other in bands] for band in bands])
            identity = np.eye(len(gram))
            factor = linalg.solve_triangular(linalg.cholesky(gram + identity, lower=True), identity, lower=True)
            overlaps = np.concatenate([band.rows @ data[band.start : band.end] for band in bands])
            split_indices = np.cumsum([len(band.rows) for band in bands])[:-1]
            for band, weights in zip(
                bands, np.split(factor.conj().T @ (factor @ overlaps), split_indices), strict=True
            ):
                self.weighted_data[band.start : band.end] -= weights @ band.rows.conj()
            self._factor = (factor * np.concatenate([group.sigmas for group in self._groups])).astype(np.complex64)

    def compute_squared_norm(self, waveform: Array) -> float:
        """Return a waveform's marginalized inner product with itself."""
        squared_norm = np.vdot(waveform, waveform).real
        if self._groups:
            waveform = waveform.astype(np.complex64)
            absorbed = self._factor @ np.concatenate([group.compute_overlaps(waveform) for group in self._groups])
            squared_norm -= np.vdot(absorbed, absorbed).real
        return float(squared_norm)


def _resample_atoms(
    glitch: GlitchUncertainty, inverse_asd: Array, start_gps: float, duration_s: float
) -> Iterator[_AtomGroup]:
    """Interpolate the glitch's prior variance to a frame on the data's grid, and yield its most important atoms."""
    frame = get_constant_q_frame(len(inverse_asd), duration_s, glitch.log_frequency_step)
    gain = glitch.interpolate_asd(np.arange(frame.bin_count) / duration_s) * inverse_asd
    variance = np.zeros(len(frame.band_indices))
    for band, source_slice, values in glitch.group_by_band(glitch.prior_variance):
        if target_slice := frame.band_slices.get(band):
            times = frame.times[target_slice] + (start_gps - glitch.start_gps)
            variance[target_slice] = np.interp(times, glitch.frame.times[source_slice], values, left=0, right=0)
    windows = [group.windows * gain[group.bin_indices] for group in frame.groups]
    power_gains = np.concatenate([np.repeat(np.mean(rows**2, axis=1), rows.shape[1]) for rows in windows])
    whitened_variance = variance * (power_gains / frame.noise_power)
    threshold = max(UNCERTAINTY.negligible_power, np.sort(whitened_variance)[-UNCERTAINTY.max_atom_count :][0])
    for group, rows in zip(frame.groups, windows, strict=True):
        is_atom = (whitened_variance[group.coefficient_slice] > threshold).reshape(group.bin_indices.shape)
        if (has_atoms := is_atom.any(axis=1)).any():
            sigmas = np.sqrt(variance[group.coefficient_slice][is_atom.ravel()])
            atom_indices = np.flatnonzero(is_atom[has_atoms])
            yield _AtomGroup(group.bin_indices[has_atoms], rows[has_atoms].astype(np.float32), atom_indices, sigmas)
