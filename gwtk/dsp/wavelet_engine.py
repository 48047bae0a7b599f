"""The continuous wavelet transform (CWT), computed in the frequency domain on the passband of each row.

Each row's wavelet is narrowband. The engine takes one real FFT of the input, multiplies only the bins in the row's
passband, folds them modulo N / hop, and takes a short inverse FFT. Folding a spectrum is equivalent to decimating its
signal, so the result is exact and the columns between hops are never computed. If the hop oversamples a row heavily,
the row is computed at a lower rate and interpolated by a matrix product, which is several times faster than a long FFT.
A long signal is processed in overlapping chunks (overlap-save) that share one plan.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.memory import check_memory
from gwtk.dsp.threads import get_core_count, limit_blas_threads, parallel_map
from gwtk.dsp.wavelet_plan import COLUMNS_PER_RUN, KERNEL_TAP_COUNT, CwtPlan, Norm, RowBlock, Wavelet, get_cwt_plan

_MIN_PARALLEL_WORK_SAMPLES = 1 << 19
"""Work per chunk, in complex samples, above which the speed-up from threads exceeds their overhead."""
_RUNS_PER_MATMUL = 256
"""Limits each product to a matrix size that BLAS multiplies without copying."""


def compute_cwt(x: Array, relative_frequencies: Array, wavelet: Wavelet, *, hop: int = 1, norm: Norm = "l2") -> Array:
    """Return the CWT of `x` at every `hop`-th sample, as complex64 with shape (rows, ceil(len(x) / hop)).

    `relative_frequencies` are in cycles per sample, and `x` is zero-padded. For a batch of shape (signals, samples),
    the result has shape (signals, rows, columns).
    """
    column_count = -(-x.shape[-1] // hop)
    out = _allocate_scalogram(
        (*x.shape[:-1], len(relative_frequencies), -(-column_count // COLUMNS_PER_RUN) * COLUMNS_PER_RUN), np.complex64
    )
    plan = get_cwt_plan(x.shape[-1], relative_frequencies, wavelet, hop, norm, pool=False)
    with limit_blas_threads():
        parallel_map(
            lambda index: _map_blocks(x[index], plan, partial(_store_coefficients, out[index])),
            list(np.ndindex(x.shape[:-1])),
        )
    return out[..., :column_count]


def _store_coefficients(out: Array, block: RowBlock, start_column: int, column_count: int, coefficients: Array) -> None:
    if block.kernels is None:
        out[block.rows, start_column : start_column + column_count] = coefficients[:, :column_count]
    else:
        _interpolate_columns(
            coefficients,
            block.kernels,
            out[block.rows, start_column : start_column + -(-column_count // COLUMNS_PER_RUN) * COLUMNS_PER_RUN],
        )


def compute_pooled_power(
    x: Array, relative_frequencies: Array, wavelet: Wavelet, *, hop: int, norm: Norm = "l2"
) -> Array:
    """Return the float32 CWT power averaged over the hop around each column, which includes bursts between columns."""
    out = _allocate_scalogram((len(relative_frequencies), -(-len(x) // hop)), np.float32)

    def store_block(block: RowBlock, start_column: int, column_count: int, coefficients: Array) -> None:
        quadratures = coefficients.view(np.float32).reshape(len(coefficients), -1, 2 * block.coefficients_per_hop)
        weights = np.full(2 * block.coefficients_per_hop, 1 / block.coefficients_per_hop, np.float32)
        out[block.rows, start_column : start_column + column_count] = (
            np.square(quadratures, out=quadratures)[:, :column_count] @ weights
        )

    with limit_blas_threads():
        _map_blocks(x, get_cwt_plan(len(x), relative_frequencies, wavelet, hop, norm, pool=True), store_block)
    return out


def compute_critically_sampled_power(
    x: Array, relative_frequencies: Array, wavelet: Wavelet, *, max_hop: int, max_relative_frequency: float = math.inf
) -> list[tuple[slice, float, float, Array]]:
    """Return the L2-normalized CWT power, with each row sampled at the lowest rate that its bandwidth allows.

    The result has one tuple per block: (row slice, position of the first column, column spacing, power), with the
    position and the spacing in samples. Blocks that are entirely above `max_relative_frequency` are omitted.
    """

    def compute_block_power(
        block: RowBlock, start_column: int, column_count: int, coefficients: Array
    ) -> tuple[slice, float, float, Array]:
        step_samples, power = (
            max_hop / block.coefficients_per_hop,
            np.abs(coefficients[:, : column_count * block.coefficients_per_hop]),
        )
        return (
            block.rows,
            start_column * max_hop - (block.coefficients_per_hop - 1) / 2 * step_samples,
            step_samples,
            np.square(power, out=power),
        )

    plan = get_cwt_plan(len(x), relative_frequencies, wavelet, max_hop, "l2", pool=True)
    selected_blocks = [
        block for block in plan.blocks if relative_frequencies[block.rows].min() <= max_relative_frequency
    ]
    return _map_blocks(x, replace(plan, blocks=selected_blocks), compute_block_power)


def _allocate_scalogram(shape: tuple[int, ...], dtype: type) -> Array:
    check_memory(math.prod(shape) * np.dtype(dtype).itemsize, f"A scalogram of {' by '.join(f'{n:,}' for n in shape)}")
    return np.empty(shape, dtype)


def _map_blocks[T](x: Array, plan: CwtPlan, callback: Callable[[RowBlock, int, int, Array], T]) -> list[T]:
    """Return ``callback(block, start_column, column_count, coefficients)`` for each block of each chunk.

    The callback runs directly after the block's inverse FFT, while the coefficients are in the CPU cache.
    """

    def process_chunk(start_index: int) -> list[T]:
        fft_lengths = {block.fft_length for block in plan.blocks}
        spectra = {fft_length: _compute_chunk_spectrum(x, start_index, plan, fft_length) for fft_length in fft_lengths}
        column_count = -(-min(plan.chunk_samples, len(x) - start_index) // plan.hop)

        def process_block(block: RowBlock) -> T:
            folded = (block.fold_matrix @ spectra[block.fft_length]).reshape(-1, block.ifft_length)
            return callback(
                block, start_index // plan.hop, column_count, fft.ifft(folded, norm="forward", overwrite_x=True)
            )

        return (
            parallel_map(process_block, plan.blocks)
            if plan.work_samples > _MIN_PARALLEL_WORK_SAMPLES
            else [*map(process_block, plan.blocks)]
        )

    start_indices = range(0, len(x), plan.chunk_samples)
    # The remaining chunks, fewer than one per core, are parallelized over their blocks instead.
    parallel_chunk_count = len(start_indices) - len(start_indices) % get_core_count()
    return [
        result
        for results in [
            *parallel_map(process_chunk, start_indices[:parallel_chunk_count]),
            *map(process_chunk, start_indices[parallel_chunk_count:]),
        ]
        for result in results
    ]


def _compute_chunk_spectrum(x: Array, start_index: int, plan: CwtPlan, fft_length: int) -> Array:
    """Return the two-sided FFT of the chunk at `start_index` and its margins. The preceding margin wraps to the end."""
    margin = (fft_length - plan.chunk_samples) // 2
    preceding_count, samples = min(margin, start_index), x[start_index : start_index + fft_length - margin]
    buffer = np.zeros(fft_length, plan.fft_dtype)
    buffer[: len(samples)], buffer[fft_length - preceding_count :] = (
        samples,
        x[start_index - preceding_count : start_index],
    )
    half_spectrum = fft.rfft(buffer, overwrite_x=True).astype(np.complex64, copy=False)
    return np.concatenate([half_spectrum, half_spectrum[(fft_length - 1) // 2 : 0 : -1].conj()])


def _interpolate_columns(coefficients: Array, kernels: Array, out: Array) -> None:
    """Upsample `coefficients` into `out`. Each run of columns is a window of coefficients times the row's kernel."""
    window_size, run_count = kernels.shape[1] // 2, out.shape[1] // COLUMNS_PER_RUN
    window_step, (row_stride, column_stride) = window_size - KERNEL_TAP_COUNT + 1, coefficients.strides
    # The plan delays the coefficients and pads them by more than the kernel's length, so no window wraps around.
    windows = as_strided(
        coefficients,
        (len(coefficients), run_count, window_size),
        (row_stride, window_step * column_stride, column_stride),
    )
    products = out.view(np.float32).reshape(len(coefficients), run_count, 2 * COLUMNS_PER_RUN)
    for start_run in range(0, run_count, _RUNS_PER_MATMUL):
        runs = slice(start_run, start_run + _RUNS_PER_MATMUL)
        np.matmul(windows[:, runs].copy().view(np.float32), kernels, out=products[:, runs])
