from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gwtk.core import GwtkError
from gwtk.learning.examples import Example, sample_balanced_epoch, split_examples


def build_example(label, *group_keys, simulated=False):
    return Example({}, label, None, "", group_keys, abs if simulated else None)


def test_split_is_70_20_10_per_class_and_depends_on_seed():
    examples = [build_example("ab"[index % 5 == 0], index) for index in range(500)]
    splits = split_examples(examples, 0)
    assert [sorted(Counter(example.label for example in split).values()) for split in splits.values()] == [
        [70, 280],
        [20, 80],
        [10, 40],
    ]
    assert splits == split_examples(examples, 0) != split_examples(examples, 1)


@given(st.lists(st.integers(1, 6), min_size=30, max_size=60), st.integers(0, 99))
def test_split_keeps_groups_whole_and_preserves_example_count(group_sizes, seed):
    examples = [
        build_example("ab"[index % 2], group, (group, index))
        for group, size in enumerate(group_sizes)
        for index in range(size)
    ]
    splits = split_examples(examples, seed).values()
    assert sum(len({example.group_keys[0] for example in split}) for split in splits) == len(group_sizes)
    assert sum(map(len, splits)) == len(examples)


def test_split_rejects_single_recording():
    with pytest.raises(GwtkError, match="to keep any for validation"):
        split_examples([build_example("ab"[index % 2], 0) for index in range(20)], 0)


def test_epoch_balances_classes_and_real_against_simulated_examples(rng):
    examples = [build_example("a")] * 4 + [build_example("a", simulated=True)] * 96 + [build_example("b")] * 20
    counts = Counter((example.label, bool(example.simulator)) for example in sample_balanced_epoch(examples, rng))
    assert counts == {("a", False): 30, ("a", True): 30, ("b", False): 60}
