"""Builds examples from simulated glitches."""

from collections.abc import Sequence
from functools import partial
from importlib import metadata

from gwtk.core import GwtkError
from gwtk.io.strain.loader import SAMPLE_RATE_RANGE_HZ
from gwtk.learning.examples import Example
from gwtk.simulation.glitches import get_class_model
from gwtk.simulation.training_examples import SimulatedExample, simulate_training_example

DEFAULT_EXAMPLE_COUNT = 9000
MAX_EXAMPLE_COUNT = 10_000_000


def build_simulated_examples(
    classes: Sequence[str], example_count: int, seed: int, sample_rate: float | None
) -> list[Example]:
    """Return equally many examples of each class. Each is simulated on demand, from `seed` and its index."""
    for label in classes:
        get_class_model(label, sample_rate)
    if not 3 * len(classes) <= example_count <= MAX_EXAMPLE_COUNT:
        raise GwtkError(
            f"{example_count} simulated examples is out of range. "
            f"Request from 3 per class to {MAX_EXAMPLE_COUNT:,} in total."
        )
    if sample_rate and not SAMPLE_RATE_RANGE_HZ[0] <= sample_rate <= SAMPLE_RATE_RANGE_HZ[1]:
        raise GwtkError(
            f"Strain cannot be simulated at {sample_rate:g} Hz. "
            f"Choose a --sample-rate from {SAMPLE_RATE_RANGE_HZ[0]} to {SAMPLE_RATE_RANGE_HZ[1]} Hz."
        )
    version, examples = metadata.version("gwtk"), []
    for example_index, label in enumerate([*classes] * (example_count // len(classes))):
        simulator = partial(_simulate_indexed_example, label, seed, example_index, sample_rate)
        cache_key = f"{version} {label} {seed} {example_index} {sample_rate}"
        examples.append(
            Example({"source": "simulated"}, label, partial(simulator, 0), cache_key, (example_index,), simulator)
        )
    return examples


def _simulate_indexed_example(
    label: str, seed: int, example_index: int, sample_rate: float | None, realization_index: int
) -> SimulatedExample:
    return simulate_training_example(label, [seed, example_index, realization_index], sample_rate)
