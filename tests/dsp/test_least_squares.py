from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from gwtk.dsp.least_squares import minimize_least_squares, solve_damped

SEEDS = st.integers(0, 2**32 - 1)
TIMES = np.linspace(0, 4, 200)


def minimize_residual(residual, jacobian, initial, apply_step=np.add, max_iterations=200, tolerance=1e-12):
    """Call the solver with scipy's convention, in which `jacobian` is the derivative of `residual`."""
    return minimize_least_squares(
        np.asarray(initial, float),
        lambda x: float(residual(x) @ residual(x)),
        lambda x: (jacobian(x).T @ jacobian(x), -jacobian(x).T @ residual(x)),
        apply_step,
        max_iterations=max_iterations,
        tolerance=tolerance,
    )


def build_damped_sinusoid_problem(rng):
    """Return the residual function, its Jacobian, and the true amplitude, decay rate, frequency and phase."""

    def evaluate_model(x):
        return x[0] * np.exp(-x[1] * TIMES) * np.cos(x[2] * TIMES + x[3])

    def evaluate_jacobian(x):
        decay, phase = np.exp(-x[1] * TIMES), x[2] * TIMES + x[3]
        cosine, sine = decay * np.cos(phase), decay * np.sin(phase)
        return np.column_stack([cosine, -x[0] * TIMES * cosine, -x[0] * TIMES * sine, -x[0] * sine])

    true_parameters = rng.uniform([5, 0.3, 3, -1], [20, 1, 6, 1])
    data = evaluate_model(true_parameters) + rng.standard_normal(len(TIMES))
    return lambda x: evaluate_model(x) - data, evaluate_jacobian, true_parameters


@given(SEEDS, st.integers(1, 8), st.floats(1e-7, 10))
def test_solve_damped_satisfies_damped_normal_equations(seed, parameter_count, damping):
    rng = np.random.default_rng(seed)
    jacobian, gradient = rng.standard_normal((30, parameter_count)), rng.standard_normal(parameter_count)
    matrix = jacobian.T @ jacobian
    step = solve_damped(matrix, gradient, damping)
    np.testing.assert_allclose(matrix @ step + damping * matrix.diagonal() * step, gradient, atol=1e-10)


@given(SEEDS)
def test_solve_damped_is_invariant_to_parameter_units(seed):
    rng = np.random.default_rng(seed)
    jacobian, residual, scales = rng.standard_normal((30, 4)), rng.standard_normal(30), 10 ** rng.uniform(-4, 4, 4)
    step, scaled_step = (solve_damped(j.T @ j, j.T @ residual, 0.1) for j in (jacobian, jacobian * scales))
    np.testing.assert_allclose(scaled_step * scales, step, atol=1e-7)


def test_solve_damped_handles_duplicate_and_unconstrained_parameters():
    jacobian = np.column_stack([TIMES, TIMES, np.zeros_like(TIMES)])
    np.testing.assert_allclose(solve_damped(jacobian.T @ jacobian, jacobian.T @ TIMES), [0.5, 0.5, 0], atol=1e-6)


@given(SEEDS, st.integers(1, 8))
def test_minimize_solves_linear_problem_in_one_iteration(seed, parameter_count):
    rng = np.random.default_rng(seed)
    matrix, data = rng.standard_normal((40, parameter_count)), rng.standard_normal(40)
    solution = minimize_residual(lambda x: matrix @ x - data, lambda _: matrix, [0] * parameter_count, max_iterations=1)
    np.testing.assert_allclose(solution, np.linalg.lstsq(matrix, data)[0], atol=1e-5)


@given(SEEDS)
def test_minimize_matches_scipy_on_nonlinear_problem(seed):
    rng = np.random.default_rng(seed)
    residual, jacobian, true_parameters = build_damped_sinusoid_problem(rng)
    initial = true_parameters * rng.uniform(0.9, 1.1, 4)
    expected = optimize.least_squares(residual, initial, jacobian, method="lm", ftol=1e-14, xtol=1e-14).x
    np.testing.assert_allclose(minimize_residual(residual, jacobian, initial), expected, atol=1e-4)


def test_minimize_matches_scipy_on_rosenbrock_function():
    def compute_residual(x):
        return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])

    solution = minimize_residual(compute_residual, lambda x: np.array([[-20 * x[0], 10], [-1, 0]]), [-1.2, 1])
    np.testing.assert_allclose(solution, optimize.least_squares(compute_residual, [-1.2, 1]).x, atol=1e-5)


@given(SEEDS)
def test_minimize_never_increases_objective(seed):
    rng = np.random.default_rng(seed)
    residual, jacobian, true_parameters = build_damped_sinusoid_problem(rng)
    initial = true_parameters * rng.uniform(0.2, 3, 4)
    with np.errstate(over="ignore", invalid="ignore"):
        states = [minimize_residual(residual, jacobian, initial, max_iterations=count) for count in range(6)]
    np.testing.assert_array_equal(states[0], initial)
    assert all(np.linalg.norm(residual(b)) <= np.linalg.norm(residual(a)) for a, b in pairwise(states))


def test_minimize_keeps_bounds_that_apply_step_enforces():
    solution = minimize_residual(lambda x: x - [5, -1], lambda _: np.eye(2), [0, 0], lambda x, s: np.minimum(x + s, 2))
    assert solution == pytest.approx([2, -1], abs=1e-5)


def test_minimize_rejects_step_with_nan_objective():
    def compute_residual(x):
        return np.where(x == 0, 1.0, np.nan)

    assert minimize_residual(compute_residual, lambda _: np.eye(1), [0]) == [0]


def test_minimize_takes_no_step_if_predicted_decrease_is_below_tolerance():
    def fail_on_step(state, step):
        pytest.fail("apply_step was called")

    assert minimize_residual(lambda x: x - 0.1, lambda _: np.eye(1), [0], fail_on_step, tolerance=0.02) == [0]
