"""Plots of training curves, classifier metrics, feature embeddings and audio saliency."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gwtk.core import Array, Plane
from gwtk.report.plots import draw_time_frequency_map, use_default_style, write_figure


@use_default_style
def draw_training_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    with write_figure(path, (9, 3.6)) as figure:
        epochs = range(1, len(history) + 1)
        best_epoch = min(reversed(epochs), key=lambda epoch: history[epoch - 1]["validation_loss"])
        for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
            for split, prefix in (("training", ""), ("validation", "validation_")):
                axes.plot(epochs, [row[prefix + metric] for row in history], ".-", label=split)
            axes.axvline(best_epoch, color="0.5", linestyle=":", label="best epoch")
            axes.set(xlabel="Epoch", ylabel=metric.capitalize())
            axes.locator_params("x", integer=True)
        axes.legend()


@use_default_style
def draw_classifier_metrics(path: Path, confusion: Any, true_indices: Array, probabilities: Array) -> None:
    """Plot the confusion matrix, each class's one-vs-rest ROC curve, and the reliability diagram.

    `true_indices` has shape (examples,) and `probabilities` (examples, classes).
    """
    from sklearn.metrics import roc_curve

    with write_figure(path, (16, 5.4)) as figure:
        confusion_axes, roc_axes, reliability_axes = figure.subplots(1, 3)
        counts = confusion.to_numpy()
        fractions = counts / counts.sum(axis=1, keepdims=True)
        confusion_axes.imshow(fractions, "Blues", vmin=0, vmax=1, aspect="auto")
        for row, column in np.argwhere(counts):
            color = "white" if fractions[row, column] > 0.6 else "black"
            confusion_axes.text(column, row, counts[row, column], ha="center", va="center", color=color)
        confusion_axes.set_xticks(range(counts.shape[1]), confusion.columns, rotation=45, ha="right")
        confusion_axes.set_yticks(range(len(counts)), confusion.index)
        confusion_axes.set(xlabel="Predicted class", ylabel="True class")

        for class_index, name in enumerate(confusion.columns):
            if 0 < (true_indices == class_index).sum() < len(true_indices):
                roc_axes.plot(
                    *roc_curve(true_indices == class_index, probabilities[:, class_index])[:2], label=f" {name}"
                )
        roc_axes.set(xlabel="False positive rate", ylabel="True positive rate", title="One-vs-rest ROC")
        if roc_axes.lines:
            roc_axes.legend(loc="lower right")

        confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == true_indices
        bins = np.array_split(np.argsort(confidence), np.clip(len(true_indices) // 15, 1, 10))
        reliability_axes.plot(
            [confidence[indices].mean() for indices in bins], [is_correct[indices].mean() for indices in bins], "o-"
        )
        reliability_axes.set(xlabel="Confidence", ylabel="Accuracy", title="Calibration")
        for axes in (roc_axes, reliability_axes):
            axes.plot([0, 1], [0, 1], ":", color="0.6")


@use_default_style
def draw_embedding(path: Path, points: Any) -> None:
    """Plot the embedded examples by label and, in a second panel, any extracted glitches and cleaned strain."""
    has_extracted = (points["kind"] != "original").any()
    with write_figure(path, (8 + 7 * has_extracted, 6.5)) as figure:
        panels = figure.subplots(1, 1 + has_extracted, sharex=True, sharey=True, squeeze=False)[0]
        color_by_label = {label: f"C{index}" for index, label in enumerate(sorted(points["label"].dropna().unique()))}
        handles: list[Patch | Line2D] = [
            Patch(color=color, label=f" {label}") for label, color in color_by_label.items()
        ]

        def draw_points(
            axes: Axes, is_selected: Any, name: str, marker: str, color: str | None = None, size: int = 32
        ) -> None:
            if is_selected.any():
                selected_points = points[is_selected]
                point_colors, is_hollow = (
                    color or [color_by_label.get(label, "0.5") for label in selected_points["label"]],
                    marker == "o",
                )
                color_kwargs = {"facecolors": "none", "edgecolors": point_colors} if is_hollow else {"c": point_colors}
                axes.scatter(selected_points["x"], selected_points["y"], size, marker=marker, **color_kwargs)  # type: ignore[arg-type]
                handle = Line2D([], [], color=color or "0.3", marker=marker, linestyle="", label=name)
                handle.set_fillstyle("none" if is_hollow else "full")
                handles.append(handle)

        is_original, has_input_label = points["kind"] == "original", points["label_source"] == "given"
        draw_points(panels[0], is_original & has_input_label, "labelled", "s")
        draw_points(panels[0], is_original & ~has_input_label, "propagated label (grey: none)", "^")
        draw_points(panels[0], points["outlier"] == "yes", "outlier", "o", "red", 160)
        panels[0].set(title="Input and propagated labels", xticks=[], yticks=[])
        if has_extracted:
            draw_points(panels[1], points["kind"] == "noise", "Gaussian noise", ".", "0.7", 60)
            draw_points(panels[1], is_original, "original", "o", size=60)
            draw_points(panels[1], points["kind"] == "extracted", "extracted, in new noise", "+")
            draw_points(panels[1], points["kind"] == "cleaned", "cleaned", "x", "black", 20)
            panels[1].set_title("Before and after extraction")
        figure.legend(handles=handles, loc="outside right upper")


@use_default_style
def draw_audio_saliency(path: Path, title: str, image: Plane, saliency: Plane, threshold: float) -> None:
    with write_figure(path, (11, 6)) as figure:
        image_axes, saliency_axes = figure.subplots(2, sharex=True)
        draw_time_frequency_map(image_axes, image, "viridis")
        draw_time_frequency_map(saliency_axes, saliency, "magma")
        if len(saliency.times) > 1 and saliency.values.min() < threshold < saliency.values.max():
            image_axes.contour(
                saliency.times,
                np.log10(saliency.frequencies),
                saliency.values,
                [threshold],
                colors="red",
                linewidths=0.8,
            )
        image_axes.set_title(title)
        saliency_axes.set(title="Saliency", xlabel="Time (s)")
