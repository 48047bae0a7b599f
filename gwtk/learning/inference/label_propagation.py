"""Propagates labels to unlabelled examples by a weighted k-nearest-neighbour vote, and flags outliers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from gwtk.core import Array

_MIN_VOTE_FRACTION = 0.6
_OUTLIER_IQR_FACTOR = 3.0
"""Tukey's outer fence for the labelled examples' neighbour distances: interquartile ranges above the upper quartile."""


def propagate_labels(
    features: Array, labels: Sequence[str | None], predicted_labels: Sequence[str], neighbour_count: int
) -> list[dict[str, Any]]:
    """Return one table row per example. If no example has a label, `predicted_labels` are used instead.

    Neighbours are found in the feature space, because the two-dimensional embedding distorts distances.
    """
    labelled_indices = np.flatnonzero([label is not None for label in labels])
    reference_indices = labelled_indices if len(labelled_indices) else np.arange(len(labels))
    neighbour_search = NearestNeighbors(
        n_neighbors=min(neighbour_count + 1, len(reference_indices)), metric="cosine"
    ).fit(features[reference_indices])
    neighbour_lists = [
        [
            (cosine_distance, reference_indices[index])
            for cosine_distance, index in zip(cosine_distances, neighbours, strict=True)
            if reference_indices[index] != example_index
        ][:neighbour_count]
        for example_index, (cosine_distances, neighbours) in enumerate(
            zip(*neighbour_search.kneighbors(features), strict=True)
        )
    ]
    distances = np.array(
        [
            np.sqrt([max(cosine_distance, 0) for cosine_distance, _ in neighbours[:3]] or 0).mean()
            for neighbours in neighbour_lists
        ]
    )
    lower_quartile, upper_quartile = np.percentile(distances[reference_indices], [25, 75])
    rows = []
    for label, predicted_label, neighbours, distance in zip(
        labels, predicted_labels, neighbour_lists, distances, strict=True
    ):
        votes = Counter[str]()
        for cosine_distance, index in neighbours:
            votes[labels[index] or predicted_labels[index]] += 1 / (cosine_distance + 1e-6) ** 2
        suggestion = votes.most_common(1)[0][0] if votes and len(labelled_indices) else predicted_label
        agreement = votes[suggestion] / (votes.total() or 1)
        is_outlier = len(reference_indices) > 3 and distance > upper_quartile + _OUTLIER_IQR_FACTOR * (
            upper_quartile - lower_quartile
        )
        is_accepted = label is None and agreement >= _MIN_VOTE_FRACTION and not is_outlier
        rows.append(
            {
                "label": suggestion if is_accepted else label,
                "label_source": "given"
                if label
                else ("neighbours" if len(labelled_indices) else "model")
                if is_accepted
                else None,
                "suggestion": suggestion,
                "agreement": round(agreement, 3),
                "distance": round(float(distance), 4),
                "outlier": "yes" if is_outlier else "",
            }
        )
    return rows
