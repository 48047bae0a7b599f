"""Exports the time-frequency region that determined a clip's label, as a plot and as audio."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft, ndimage

from gwtk.core import Array, Plane, SaliencyMethod
from gwtk.core.protocols import get_capability
from gwtk.dsp import stft
from gwtk.io.audio import AudioClip, write_audio
from gwtk.io.directories import sanitize_file_name
from gwtk.learning.audio.anomaly_detector import AnomalyDetector
from gwtk.learning.audio.images import AudioImager
from gwtk.learning.examples import Example
from gwtk.learning.inference.predictor import Predictor
from gwtk.network.saliency_map import compute_saliency_map
from gwtk.report.model_plots import draw_audio_saliency
from gwtk.report.progress import track_progress

EXPLANATION_COLUMNS = ("t_start", "t_end", "f_low", "f_high", "explanation")
_SALIENCY_THRESHOLD = 0.45
"""Threshold of the salient region, as a fraction of the saliency map's maximum."""
_STFT_WINDOW_CYCLES = 24
"""STFT window length of the masking filter, in cycles of the salient region's centre frequency."""


def write_explanations(
    predictor: Predictor,
    methods: Sequence[tuple[str, SaliencyMethod]],
    clips: Sequence[tuple[Example, dict[str, Any]]],
    output_directory: Path,
    progress: bool,
) -> None:
    """Write a PNG and a WAV for each clip, and add `EXPLANATION_COLUMNS` to its row."""
    for index, (example, row) in enumerate(track_progress(clips, "Explaining", len(clips), show=progress)):
        clip: AudioClip = example.loader()
        image, saliency = _compute_window_saliency(predictor, methods, predictor.cache.get_image(example))
        is_salient = saliency.values >= _SALIENCY_THRESHOLD
        mask = ndimage.gaussian_filter(ndimage.binary_dilation(is_salient, np.ones((3, 3), bool)).astype(float), 0.7)
        path = output_directory / f"{index:05d}_{sanitize_file_name(Path(clip.source).stem)}"
        write_audio(path.with_suffix(".wav"), extract_masked_audio(clip, saliency.with_values(mask)))
        title = f"{Path(clip.source).name}: {row['label']} ({row['confidence']:.0%})"
        draw_audio_saliency(path.with_suffix(".png"), title, image, saliency, _SALIENCY_THRESHOLD)
        if box := saliency.box(_SALIENCY_THRESHOLD):
            row |= {column: float(np.round(bound, 3)) for column, bound in asdict(box).items()}
        row["explanation"] = f"{output_directory.name}/{path.name}.wav"


def _compute_window_saliency(
    predictor: Predictor, methods: Sequence[tuple[str, SaliencyMethod]], stored_image: Array
) -> tuple[Plane, Plane]:
    """Return the image window that determined the label, and its saliency map in [0, 1]."""
    imager, estimator, prediction = (
        predictor.cache.preprocessor,
        predictor.estimator,
        predictor.predict_image(stored_image),
    )
    assert isinstance(imager, AudioImager)
    view, start_column = (
        imager.build_views(stored_image)[prediction.view_index],
        imager.compute_window_starts(stored_image)[prediction.view_index],
    )
    if isinstance(estimator, AnomalyDetector):
        values = estimator.compute_saliency(view)
    else:
        values, _ = compute_saliency_map(
            view,
            partial(estimator.compute_layer_activations, view, int(prediction.log_probabilities.argmax())),
            methods,
        )
    if not get_capability(imager.transform, "spectral"):  # its rows are not frequencies
        values = np.broadcast_to(values.sum(axis=0), values.shape)
    column_count = min(view.shape[1], stored_image.shape[1])
    image = Plane(
        stored_image[:, start_column : start_column + column_count].astype(float),
        imager.frequencies,
        (start_column + np.arange(column_count)) * imager.column_duration_s,
    )
    values = ndimage.gaussian_filter(values[:, :column_count], (2, 1))
    return image, image.with_values(values / (values.max() or 1))


def extract_masked_audio(clip: AudioClip, mask: Plane) -> AudioClip:
    """Filter `clip` with the time-frequency `mask`, preserving its length and sample rate."""
    masked_samples, sample_rate = np.zeros_like(clip.samples), clip.sample_rate
    if mask.values.any() and len(mask.times) > 1:
        centre_frequency_hz = np.exp(np.average(np.log(mask.frequencies), weights=mask.values.sum(axis=1)))
        window_samples = 4 * round(
            sample_rate * np.clip(_STFT_WINDOW_CYCLES / centre_frequency_hz, 0.016, 0.25) / 4 + 1
        )
        sample_range = slice(
            round(mask.times[0] * sample_rate), round((2 * mask.times[-1] - mask.times[-2]) * sample_rate)
        )
        hop, output_channels = window_samples // stft.OVERLAP_FACTOR, masked_samples[:, sample_range]
        for output_channel, samples in zip(output_channels, clip.samples[:, sample_range], strict=True):
            spectra = stft.compute_stft(np.pad(samples, window_samples), window_samples, hop)
            times = mask.times[0] + (np.arange(len(spectra)) * hop - window_samples // 2) / sample_rate
            filtered_samples = stft.compute_inverse_stft(
                spectra * mask.at(fft.rfftfreq(window_samples, 1 / sample_rate), times[:, None])
            )
            output_channel[:] = filtered_samples[window_samples : window_samples + len(samples)]
    return replace(clip, samples=masked_samples)
