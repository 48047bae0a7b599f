"""Glitch and audio examples, and their splitting and sampling."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gwtk.core import GwtkError

SPLIT_FRACTIONS = {"training": 0.7, "validation": 0.2, "test": 0.1}
_MAX_GROUP_FRACTION = 0.4
"""Maximum fraction of a class in one group. A grouping with a larger group cannot be split in `SPLIT_FRACTIONS`."""
_MAX_PERIODS_PER_MACHINE = 4


@dataclass(frozen=True, eq=False)
class Example:
    id_columns: dict[str, Any]
    """The columns that identify the example in a table: its source and, for strain, its channel and time."""
    label: str | None
    loader: Callable[[], Any]
    """Returns a whitened `Segment`, a `SimulatedExample` or an `AudioClip`."""
    cache_key: str
    """Changes whenever the result of `loader` changes."""
    group_keys: tuple[Hashable, ...]
    """The example's group in each grouping, from coarsest to finest. A group is never divided between splits."""
    simulator: Callable[[int], Any] | None = None
    """For a simulated example, returns a different realization of its class for each index."""
    machine_id: str = ""
    """For an audio clip, the recorded machine, derived from the directories and the file name."""


class _HasLabel(Protocol):
    @property
    def label(self) -> str | None: ...


def group_by[T](key: Callable[[T], Hashable], examples: Sequence[T]) -> list[list[T]]:
    groups = defaultdict(list)
    for example in examples:
        groups[key(example)].append(example)
    return list(groups.values())


def split_examples(examples: Sequence[Example], seed: int) -> dict[str, list[Example]]:
    """Assign whole groups to the splits greedily, so that each class approximates `SPLIT_FRACTIONS`."""
    splits: dict[str, list[Example]] = {name: [] for name in SPLIT_FRACTIONS}
    for subset in group_by(lambda example: example.simulator is None, examples):
        class_totals, split_counts = (
            Counter(example.label for example in subset),
            {name: Counter[str | None]() for name in SPLIT_FRACTIONS},
        )
        groups = group_by_recording(subset)
        shuffled_groups = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
        for group in sorted(shuffled_groups, key=len, reverse=True):
            label_counts = Counter(example.label for example in group)
            fill_levels = {
                name: sum(
                    label_count * split_counts[name][label] / (fraction * class_totals[label])
                    for label, label_count in label_counts.items()
                )
                for name, fraction in SPLIT_FRACTIONS.items()
            }
            has_new_label = any(not split_counts["training"][label] for label in label_counts)
            target_split = "training" if has_new_label else min(fill_levels, key=fill_levels.__getitem__)
            split_counts[target_split] += label_counts
            splits[target_split] += group
    if not splits["validation"]:
        raise GwtkError(
            f"The {len(examples)} examples are too few, or too close in time, to keep any for validation. "
            "Each class requires at least two examples from separate times or recordings."
        )
    return splits


def group_by_recording(examples: Sequence[Example]) -> list[list[Example]]:
    """Return the coarsest grouping that satisfies `_MAX_GROUP_FRACTION`, or else the one that exceeds it least."""
    class_totals = Counter(example.label for example in examples)

    def compute_excess(groups: list[list[Example]]) -> float:
        max_group_counts = Counter[str | None]()
        for group in groups:
            max_group_counts |= Counter(example.label for example in group)
        excess = sum(
            max(max_group_counts[label] - _MAX_GROUP_FRACTION * total, 0) for label, total in class_totals.items()
        )
        return max(excess, 0.1 * len(examples))  # so that a rare class cannot force a finer grouping on all classes

    groupings = [
        group_by(lambda example: example.group_keys[level], examples)  # noqa: B023
        for level in range(len(examples[0].group_keys))
    ]
    return min(groupings, key=compute_excess)


def group_by_period(examples: Sequence[Example]) -> list[list[Example]]:
    """Divide each machine's recordings into consecutive periods. File-name order is assumed to be chronological."""
    periods = []
    for machine_examples in group_by(lambda example: example.machine_id, examples):
        recordings = sorted(
            group_by_recording(machine_examples), key=lambda group: _get_natural_sort_key(group[0].id_columns["source"])
        )
        for period_indices in np.array_split(range(len(recordings)), min(_MAX_PERIODS_PER_MACHINE, len(recordings))):
            periods.append([example for index in period_indices for example in recordings[index]])
    return periods


def _get_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts ``9.wav`` before ``10.wav``."""
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", name)]


def subsample_per_class[L: _HasLabel](examples: Sequence[L], count: int, seed: int) -> list[L]:
    """Return a random subset in which `count` is divided equally among the classes, with at least one for each."""
    classes, rng = group_by(lambda example: example.label, examples), np.random.default_rng(seed)
    return [
        class_examples[index]
        for class_examples in classes
        for index in sorted(rng.permutation(len(class_examples))[: max(1, count // len(classes))])
    ]


def sample_balanced_epoch(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Resample `examples` so that the classes have equal weight, as do real and simulated examples within a class."""
    classes, sampled_examples = group_by(lambda example: example.label, examples), []
    for class_examples in classes:
        for subset in (subsets := group_by(lambda example: example.simulator is None, class_examples)):
            count = -(-len(examples) // (len(classes) * len(subsets)))
            sampled_examples += [subset[index] for index in np.resize(rng.permutation(len(subset)), count)]
    return [sampled_examples[index] for index in rng.permutation(len(sampled_examples))[: len(examples)]]
