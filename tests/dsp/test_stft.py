import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from gwtk.dsp.stft import OVERLAP_FACTOR, compute_centred_stft, compute_inverse_stft, compute_stft


@given(st.integers(2, 64), st.integers(1, 500))
def test_inverse_stft_reconstructs_input(hop, sample_count):
    x, window_size = np.random.default_rng(sample_count).standard_normal(sample_count), OVERLAP_FACTOR * hop
    assert np.allclose(
        compute_inverse_stft(compute_stft(np.pad(x, window_size), window_size, hop))[
            window_size : window_size + sample_count
        ],
        x,
    )


def test_centred_stft_magnitude_matches_scipy(rng):
    x, window = rng.standard_normal(1000), signal.windows.hann(64, sym=False)
    expected = signal.ShortTimeFFT(window / np.linalg.norm(window), 24, 1).stft(x, p0=0, p1=42)
    assert np.allclose(np.abs(compute_centred_stft(x, 64, 24)), np.abs(expected))
