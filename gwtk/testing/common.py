"""Checks and assertions that all plugin kinds share."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from gwtk.core import Array

CheckFunction = Callable[[Any], None]


class ContractError(AssertionError):
    """A plugin's result violates its contract. A failed `assert` within the plugin is a plain AssertionError."""


def assert_condition(condition: Any, message: str) -> None:
    if not condition:
        raise ContractError(message)


def build_common_checks(method_name: str, build_arguments: Callable[[], tuple[Any, ...]]) -> list[CheckFunction]:
    """Return the checks that a method is deterministic and does not modify the result of `build_arguments`."""

    def check_output_is_deterministic(plugin: Any) -> None:
        first_result = deepcopy(getattr(plugin, method_name)(*build_arguments()))
        assert_condition(
            _has_equal_arrays(first_result, getattr(plugin, method_name)(*build_arguments())),
            f"two calls of {method_name}() with equal arguments returned different results",
        )

    def check_inputs_are_unmodified(plugin: Any) -> None:
        getattr(plugin, method_name)(*(arguments := build_arguments()))
        assert_condition(_has_equal_arrays(arguments, build_arguments()), f"{method_name}() modified an input array")

    return [check_output_is_deterministic, check_inputs_are_unmodified]


def _has_equal_arrays(first: Any, second: Any) -> bool:
    return all(
        np.array_equal(first_array, second_array, equal_nan=True)
        for first_array, second_array in zip(_iter_arrays(first), _iter_arrays(second), strict=True)
    )


def _iter_arrays(value: Any) -> Iterator[Array]:
    if is_dataclass(value) or isinstance(value, list | tuple):
        for member in value if isinstance(value, list | tuple) else vars(value).values():
            yield from _iter_arrays(member)
    elif value is not None:
        yield np.asarray(value)
