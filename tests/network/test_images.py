import numpy as np
import pytest

from gwtk.config.network_options import AugmentationOptions, ImageSpec
from gwtk.core import Segment
from gwtk.network.images import Imager
from gwtk.plugins.transforms.cwt import Cwt
from gwtk.plugins.transforms.cwth import Cwth


def compute_view(transform, samples, sample_rate, duration):
    return Imager(transform, ImageSpec()).compute_scalogram(Segment(samples, sample_rate, -4)).extract_view(duration)


@pytest.mark.parametrize("sample_rate", [512, 880, 16384])
@pytest.mark.parametrize("norm", ["l2", "l1"])
def test_noise_power_has_unit_mean_and_is_zero_above_nyquist(rng, sample_rate, norm):
    image = compute_view(Cwth(Cwth.Options(norm=norm)), rng.standard_normal(8 * sample_rate), sample_rate, 4)
    assert image.values[(image.frequencies > 60) & (image.frequencies < sample_rate / 2)].mean() == pytest.approx(
        1, abs=0.1
    )
    assert not image.values[image.frequencies >= sample_rate / 2].any()


def test_cwth_image_matches_cwt_and_localizes_burst(rng):
    times = np.arange(-4, 4, 1 / 4096)
    samples = rng.standard_normal(len(times)) + 6 * np.exp(-(((times - 0.3) / 0.02) ** 2)) * np.sin(2e3 * times)
    full_view, hop_view = compute_view(Cwt(), samples, 4096, 1), compute_view(Cwth(), samples, 4096, 1)
    assert np.corrcoef(full_view.values.ravel(), hop_view.values.ravel())[0, 1] > 0.999
    row, column = np.unravel_index(hop_view.values.argmax(), hop_view.values.shape)
    assert hop_view.frequencies[row] == pytest.approx(1e3 / np.pi, rel=0.03)
    assert hop_view.times[column] == pytest.approx(0.3, abs=0.006)


def test_network_input_is_clipped_scaled_and_reflection_padded(rng):
    power = rng.exponential(5, (192, 192))
    padded = Imager(Cwth(), ImageSpec(loudness=False)).to_network_input(power, 13)
    assert np.allclose(padded[16:-16, 16:-16], np.minimum(power, 13) / 13)
    assert np.array_equal(padded[:16], padded[32:16:-1])


def test_loudness_scale_increases_above_clip_level():
    imager, powers = Imager(Cwth(), ImageSpec(padding=0)), np.geomspace(30, 1e7, 16).reshape(4, 4)
    image = imager.to_network_input(powers, 13)
    assert np.diff(image.ravel()).min() > 0.02
    assert image.max() == pytest.approx(1)
    assert np.array_equal(image, imager.to_network_input(powers, 23))


@pytest.mark.parametrize("snr", [15, 2000])
def test_ground_truth_mask_covers_glitch_in_augmented_view(snr):
    imager, times = Imager(Cwth(), ImageSpec()), np.arange(-4, 4, 1 / 4096)
    waveform = np.exp(-(((times - 0.15) / 0.02) ** 2)) * np.sin(1e3 * times)
    glitch = Segment(snr * waveform / np.linalg.norm(waveform), 4096, -4)
    for seed in range(3):
        image = imager.build_augmented_view(
            imager.compute_stored_image(glitch), np.random.default_rng(seed), AugmentationOptions()
        )
        mask = imager.build_ground_truth_mask(
            imager.compute_stored_ground_truth(glitch), np.random.default_rng(seed), AugmentationOptions()
        )
        assert (image * np.kron(mask > 0.2, np.ones((4, 4)))).sum() > 0.9 * image.sum()
        assert mask.mean() < 0.15


def test_views_of_stored_image_match_direct_views(rng):
    imager, segment = Imager(Cwth(), ImageSpec()), Segment(rng.standard_normal(8 * 4096), 4096, -4)
    expected_views = [
        imager.to_network_input(imager.compute_scalogram(segment).extract_view(duration).values, 13)
        for duration in (0.5, 1, 2, 4)
    ]
    assert np.allclose(imager.build_views(imager.compute_stored_image(segment)), expected_views, atol=1e-3)
