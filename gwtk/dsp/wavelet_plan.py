"""CWT plans: the FFT sizes, filters and kernels that are computed once per input length, frequency grid and wavelet."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from threading import Lock
from typing import Any, Literal, Protocol

import numpy as np
from cachetools import LRUCache, cached
from scipy import fft, sparse, special

from gwtk.core import Array
from gwtk.dsp.memory import check_memory

Norm = Literal["l2", "l1"]

COLUMNS_PER_RUN = 32
"""Length of a run: the consecutive output columns that one product with an interpolation kernel computes."""
KERNEL_TAP_COUNT = 8
"""Length of the Kaiser-Bessel kernel. The filter weights compensate its passband droop, so the error is below 1e-6."""
_MIN_OVERSAMPLING_FACTOR = 1.5
"""Minimum ratio of an interpolated row's coarse sample rate to its bandwidth."""
_KAISER_BETA = math.pi * KERNEL_TAP_COUNT * (1 - 0.5 / _MIN_OVERSAMPLING_FACTOR)
_MIN_INTERPOLATED_COLUMNS = 2048
"""Interpolation is used only if the longest FFT has this many columns. A shorter FFT is as fast."""
_COEFFICIENT_RESPONSE_CUTOFF = 1e-9
"""Relative gain at which a wavelet's response is truncated.

It is far below float32 precision, because the ASD of strain varies by a factor of 10^4 across frequencies.
"""
_POOLED_RESPONSE_CUTOFF = 1e-4
"""The corresponding cutoff for pooled power, which is computed from whitened data."""
_CHUNK_SAMPLES = 1 << 17
"""Maximum length of a chunk of the input, unless a long wavelet or hop requires more."""
_BLOCK_SAMPLES = 1 << 17
"""Target size of a row block, the unit of work of one thread, in complex samples."""
_SIMD_ROWS = 4
"""SciPy's batched FFT is several times faster if the row count is a multiple of this."""
MAX_PLAN_CACHE_BYTES = 192 << 20


class Wavelet(Hashable, Protocol):
    """An analytic wavelet. It is part of the plan cache's key, so equal wavelets must have equal hashes."""

    @property
    def centre(self) -> float:
        """The centre frequency at scale 1, in cycles per sample."""

    def response(self, frequency: Array) -> Array:
        """Return the Fourier transform of the wavelet at scale 1. `frequency` is in cycles per sample."""


@dataclass(frozen=True)
class RowBlock:
    """Adjacent rows that share an FFT length and an output sample rate."""

    rows: slice
    fft_length: int
    """Length of the zero-padded input, in samples."""
    ifft_length: int
    coefficients_per_hop: int
    """Greater than 1 for pooled rows whose bandwidth exceeds 1 / hop."""
    fold_matrix: Any
    """A sparse matrix that maps the input's spectrum to each row's filtered and folded spectrum."""
    kernels: Array | None
    """One matrix per row that interpolates a run of columns. None unless the bandwidth is far below 1 / hop."""


@dataclass(frozen=True)
class CwtPlan:
    chunk_samples: int
    """Number of input samples that one pass over `blocks` transforms."""
    hop: int
    blocks: list[RowBlock]
    work_samples: int
    """Estimated cost of one chunk, in complex samples."""
    fft_dtype: type[np.floating]
    """Precision of the input's FFT. Coefficients need float64, or a loud band's rounding error reaches quiet rows."""

    def estimate_size_bytes(self) -> int:
        return sum(16 * block.fold_matrix.nnz + getattr(block.kernels, "nbytes", 0) + 1024 for block in self.blocks)


def get_cwt_plan(
    sample_count: int, relative_frequencies: Array, wavelet: Wavelet, hop: int, norm: Norm, *, pool: bool
) -> CwtPlan:
    """Return a cached plan for `relative_frequencies` in cycles per sample. Set `pool` for power averaged over hops."""
    return _build_plan(sample_count, np.asarray(relative_frequencies, float).tobytes(), wavelet, hop, norm, pool)


@cached(LRUCache(MAX_PLAN_CACHE_BYTES, CwtPlan.estimate_size_bytes), lock=Lock())
def _build_plan(
    sample_count: int, frequency_bytes: bytes, wavelet: Wavelet, hop: int, norm: Norm, pool: bool
) -> CwtPlan:
    f_low, f_high, half_length = _compute_wavelet_support(
        wavelet, _POOLED_RESPONSE_CUTOFF if pool else _COEFFICIENT_RESPONSE_CUTOFF
    )
    scales = wavelet.centre / np.frombuffer(frequency_bytes)
    margins = half_length * scales + hop * pool
    chunk_count = math.ceil(sample_count / max(_CHUNK_SAMPLES, 8 * margins.max(), 4 * COLUMNS_PER_RUN * hop))
    run_columns = (
        COLUMNS_PER_RUN
        if not pool and sample_count / chunk_count + margins.max() >= _MIN_INTERPOLATED_COLUMNS * hop
        else 1
    )
    chunk_samples = (
        sample_count
        if chunk_count == 1
        else run_columns * hop * math.ceil(sample_count / chunk_count / (run_columns * hop))
    )
    # A single chunk needs only one margin, because the circular FFT shares its zero padding between both ends.
    min_paddings = np.maximum(
        margins * min(chunk_count, 2), (run_columns > 1) * (KERNEL_TAP_COUNT + 1) * COLUMNS_PER_RUN * hop
    )

    def select_layout(row: int) -> tuple[int, int, int]:
        """Return the FFT length, the coefficients per hop and the interpolation stride of one row."""
        # Padding grows in factors of 16, so that rows share FFTs but short wavelets avoid the longest padding.
        padding = max(chunk_samples / 6, 1024)
        while padding < min_paddings[row]:
            padding *= 16
        length_multiple, cycles_per_hop = hop * run_columns, (f_high - f_low) / scales[row] * hop
        fft_length = length_multiple * fft.next_fast_len(
            math.ceil((chunk_samples + min(padding, min_paddings.max())) / length_multiple), real=True
        )
        stride = min(run_columns, 1 << max(0, math.floor(-math.log2(cycles_per_hop * _MIN_OVERSAMPLING_FACTOR))))
        return fft_length, 1 << max(0, math.ceil(math.log2(cycles_per_hop)) * pool), stride

    def build_fold_matrix(
        block_scales: Array, fft_length: int, ifft_length: int, coefficients_per_hop: int, stride: int
    ) -> Any:
        start_bins = np.floor(f_low * fft_length / block_scales).astype(int)
        bin_counts = np.ceil(f_high * fft_length / block_scales).astype(int) + 1 - start_bins
        row_indices = np.repeat(np.arange(len(block_scales)), bin_counts)
        bin_indices = np.arange(len(row_indices)) + np.repeat(
            start_bins + bin_counts - np.cumsum(bin_counts), bin_counts
        )
        bin_frequencies, bin_scales = bin_indices / fft_length, block_scales[row_indices]
        weights = (
            np.conj(wavelet.response(bin_frequencies * bin_scales))
            * (np.sqrt(bin_scales) if norm == "l2" else 1)
            / fft_length
        )
        if stride > 1:
            weights = weights / _compute_kernel_response(
                (bin_frequencies - (f_low + f_high) / 2 / bin_scales) * hop * stride
            )
        # The delay centres the pooled coefficients on their column, or aligns the kernel's window with it.
        if (
            delay_hops := (coefficients_per_hop - 1) / coefficients_per_hop / 2
            + (stride > 1) * (KERNEL_TAP_COUNT // 2 - 1) * stride
        ):
            phase = (2 * np.pi * (bin_frequencies * hop * delay_hops % 1)).astype(np.float32)
            weights = weights * (np.cos(phase) - 1j * np.sin(phase))
        coordinates = (
            (row_indices * ifft_length + bin_indices % ifft_length).astype(np.int32),
            (bin_indices % fft_length).astype(np.int32),
        )
        return sparse.coo_array(
            (weights.astype(np.complex64), coordinates), (len(block_scales) * ifft_length, fft_length)
        )

    layouts = [select_layout(row) for row in range(len(scales))]
    total_bin_count = sum(
        (f_high - f_low) / scale * fft_length for scale, (fft_length, _, _) in zip(scales, layouts, strict=True)
    )
    check_memory(
        int(16 * total_bin_count + 48 * max(layouts)[0]),
        f"The CWT plan for wavelets of {2 * margins.max():,.0f} samples",
    )
    blocks = []
    for (fft_length, coefficients_per_hop, stride), group in groupby(range(len(scales)), layouts.__getitem__):
        rows, ifft_length = list(group), fft_length // hop * coefficients_per_hop // stride
        max_bin_count = (f_high - f_low) / scales[rows].min() * fft_length
        rows_per_block = _SIMD_ROWS * max(
            1, int(_BLOCK_SAMPLES / max(ifft_length, chunk_samples // hop, max_bin_count / 2) / _SIMD_ROWS)
        )
        for start_row in range(rows[0], rows[-1] + 1, rows_per_block):
            block_scales = scales[block_rows := slice(start_row, min(start_row + rows_per_block, rows[-1] + 1))]
            kernels = (
                _build_interpolation_kernels(stride, (f_low + f_high) / 2 / block_scales * hop) if stride > 1 else None
            )
            blocks.append(
                RowBlock(
                    block_rows,
                    fft_length,
                    ifft_length,
                    coefficients_per_hop,
                    build_fold_matrix(block_scales, fft_length, ifft_length, coefficients_per_hop, stride),
                    kernels,
                )
            )
    work_samples = (
        sum(block.fold_matrix.nnz + block.fold_matrix.shape[0] for block in blocks)
        + len(scales) * chunk_samples // hop // 2
    )
    return CwtPlan(chunk_samples, hop, blocks, work_samples, np.float32 if pool else np.float64)


def _build_interpolation_kernels(stride: int, centre_frequencies: Array) -> Array:
    """Return, for each row, the matrix that interpolates a run of columns from coefficients `stride` columns apart.

    `centre_frequencies` are the centres of the rows' bands, in cycles per column. The matrices are real and act on
    interleaved real and imaginary parts, because BLAS is faster on real matrices.
    """
    lags = (
        np.arange(COLUMNS_PER_RUN)
        - (np.arange(COLUMNS_PER_RUN // stride + KERNEL_TAP_COUNT - 1)[:, None] - (KERNEL_TAP_COUNT // 2 - 1)) * stride
    )
    kaiser_argument = 1 - (lags / stride / (KERNEL_TAP_COUNT / 2)) ** 2
    window = (
        special.i0(_KAISER_BETA * np.sqrt(np.maximum(kaiser_argument, 0)))
        * (kaiser_argument > 0)
        / special.i0(_KAISER_BETA)
    )
    phasors = np.exp(2j * np.pi * centre_frequencies[:, None] * np.arange(lags.min(), lags.max() + 1))
    taps = (window * phasors[:, lags - lags.min()]).astype(np.complex64, order="C")
    return (
        np.stack([taps, 1j * taps], axis=2).view(np.float32).reshape(len(centre_frequencies), -1, 2 * COLUMNS_PER_RUN)
    )


def _compute_kernel_response(frequency_offsets: Array) -> Array:
    """Return the kernel's Fourier transform at offsets from the band's centre, in cycles per coarse sample."""
    root = np.sqrt(_KAISER_BETA**2 - (np.pi * KERNEL_TAP_COUNT * frequency_offsets) ** 2)
    return np.asarray(KERNEL_TAP_COUNT / 2 / special.i0(_KAISER_BETA) * np.exp(root) / root)


@lru_cache(maxsize=32)
def _compute_wavelet_support(wavelet: Wavelet, cutoff: float) -> tuple[float, float, float]:
    """Return (lowest frequency, highest frequency, half-length in samples) of the wavelet at scale 1.

    Outside these limits, its relative magnitude is below `cutoff` in frequency, and below max(`cutoff`, 1e-7) in time.
    """
    frequencies = fft.fftfreq(1 << 16, 1 / (64 * wavelet.centre))
    response = wavelet.response(frequencies)
    passband = frequencies[np.abs(response) > cutoff * np.abs(response).max()]
    envelope = np.abs(fft.ifft(response))
    times = fft.fftfreq(len(frequencies), frequencies[1])
    half_length = np.abs(times[envelope > max(cutoff, 1e-7) * envelope.max()]).max()
    return passband.min() - frequencies[1], passband.max() + frequencies[1], half_length
