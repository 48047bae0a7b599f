"""Computes the scalograms of examples in parallel, and caches them on disk."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from gwtk.core import Array
from gwtk.dsp.threads import get_core_count, limit_process_cores, parallel_map
from gwtk.io.atomic import write_bytes
from gwtk.learning.examples import Example
from gwtk.learning.options import TrainOptions
from gwtk.network.images import Imager
from gwtk.simulation.training_examples import SimulatedExample

_THREAD_CHUNK_SIZE, _PROCESS_CHUNK_SIZE = 64, 16


class ImagePreprocessor(Protocol):
    """The preprocessing steps that differ between strain and audio."""

    def compute_stored_image(self, example_data: Any, /) -> Array: ...
    def build_views(self, stored_image: Array) -> list[Array]: ...
    def build_augmented_view(self, stored_image: Array, rng: np.random.Generator, options: TrainOptions) -> Array: ...


class ScalogramCache:
    def __init__(self, preprocessor: ImagePreprocessor, fingerprint: str, directory: str | Path | None) -> None:
        """`fingerprint` must change whenever the stored images change. If `directory` is None, nothing is cached."""
        self.preprocessor, self._fingerprint, self._directory = preprocessor, fingerprint, directory

    def get_image(self, example: Example) -> Array:
        return self.get_arrays(example)["image"]

    def get_arrays(self, example: Example) -> dict[str, Array]:
        if self._directory is None:
            return self.compute_arrays(example.loader())
        digest = hashlib.sha256(ascii([self._fingerprint, example.cache_key]).encode()).hexdigest()[:32]
        path = Path(self._directory, digest[:2], f"{digest}.safetensors")
        with suppress(OSError, SafetensorError):
            return load_file(path)
        arrays = self.compute_arrays(example.loader())
        write_bytes(path, save({key: np.ascontiguousarray(array) for key, array in arrays.items()}))
        return arrays

    def compute_arrays(self, example_data: Any) -> dict[str, Array]:
        """Return the stored "image" and, for a simulated glitch, the noise-free "truth" image for its mask."""
        if isinstance(example_data, SimulatedExample) and isinstance(self.preprocessor, Imager):
            return {
                "image": self.preprocessor.compute_stored_image(example_data.data),
                "truth": self.preprocessor.compute_stored_ground_truth(example_data.glitch),
            }
        return {"image": self.preprocessor.compute_stored_image(example_data)}


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order. The threads are idle while they are consumed, because the network uses every core."""
    for chunk in batched(items, _THREAD_CHUNK_SIZE, strict=False):
        yield from parallel_map(function, chunk)


def prefetch_in_processes[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order. Forked processes compute further results while these are consumed."""
    from torch.utils.data import DataLoader

    if get_core_count() < 2 or sys.platform != "linux":
        yield from map_in_threads(function, items)
        return
    dataset: Any = list(items)
    for chunk in DataLoader(
        dataset,
        batch_size=_PROCESS_CHUNK_SIZE,
        num_workers=get_core_count() - 1,
        collate_fn=lambda batch_items: list(map(function, batch_items)),
        worker_init_fn=lambda _: limit_process_cores(1),
        multiprocessing_context="fork",
    ):
        yield from chunk
