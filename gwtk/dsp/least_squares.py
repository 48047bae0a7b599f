"""Damped least squares (Levenberg-Marquardt; Marquardt 1963, SIAM J. Appl. Math. 11, 431)."""

from collections.abc import Callable

import numpy as np

from gwtk.core import Array

_INITIAL_DAMPING = 1e-7
"""Relative to the diagonal of the normal matrix. It only makes a singular matrix invertible."""
_RETRY_DAMPING = (1e-4, 1e-2, 1.0)
"""Tried in turn when a step increases the objective."""


def solve_damped(normal_matrix: Array, gradient: Array, damping: float = _INITIAL_DAMPING) -> Array:
    """Return the step that solves (N + damping * diag(N)) step = gradient."""
    diagonal = damping * normal_matrix.diagonal() + np.finfo(np.float32).tiny
    return np.linalg.solve(normal_matrix + np.diag(diagonal), gradient)


def minimize_least_squares[State](
    state: State,
    evaluate_objective: Callable[[State], float],
    linearize: Callable[[State], tuple[Array, Array]],
    apply_step: Callable[[State, Array], State],
    *,
    max_iterations: int,
    tolerance: float,
) -> State:
    """Minimize a sum of squares by the Levenberg-Marquardt method, starting from `state`, and return the final state.

    `linearize` returns the normal matrix J^T J and the gradient J^T r of a state, with any prior included.
    `apply_step` returns the state after a parameter step, and may clip it to bounds. The iteration ends when the
    predicted or the actual decrease of the objective is below `tolerance`. The objective never increases.
    """
    objective = evaluate_objective(state)
    for _ in range(max_iterations):
        normal_matrix, gradient = linearize(state)
        for damping in (_INITIAL_DAMPING, *_RETRY_DAMPING):
            step = solve_damped(normal_matrix, gradient, damping)
            if step @ gradient < tolerance:
                return state
            trial = apply_step(state, step)
            if (decrease := objective - evaluate_objective(trial)) > 0:
                break
        else:
            return state
        state, objective = trial, objective - decrease
        if decrease < tolerance:
            break
    return state
