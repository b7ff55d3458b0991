import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import dlsim

from lpha_stream import InputError, simulate
from lpha_stream.model.behaviour import behaviours, step_responses
from tests.plants import autoregression, plant, random_model


@pytest.mark.parametrize("delay", [0, 1])
def test_transitions_follow_the_guard_that_holds(delay):
    model = plant("rover").replace(guard_delay=delay)
    drawn = simulate(model, 200_000)
    counts = np.zeros((2, 2, 2))
    np.add.at(
        counts,
        ((drawn.states[1 - delay : -1 - delay, 1] >= 0).astype(int), drawn.modes[1:-1], drawn.modes[2:]),
        1,
    )
    assert_allclose(counts / counts.sum(axis=2, keepdims=True), model.transitions, atol=0.01)


def test_the_noise_is_what_the_equations_leave():
    model = random_model(modes=1).replace(input_delay=2)
    drawn = simulate(model, 100_000)
    x, u, y = drawn.states, drawn.U[:-2], drawn.Y[2:]
    w = x[2:] - x[1:-1] @ model.A[0].T - u @ model.B[0].T - model.b
    v = y - x[2:] @ model.C[0].T - u @ model.D[0].T - model.d
    assert_allclose(np.cov(w.T), model.Q[0], atol=0.05)
    assert_allclose(np.cov(v.T), model.R[0], atol=0.05)
    assert_allclose(np.hstack([w, v]).mean(axis=0), 0, atol=0.02)


def test_an_autoregression_follows_its_file():
    drawn = simulate(autoregression(), 50_000, modes=0)
    y, u = drawn.Y, drawn.U
    predicted = (
        y[1:-1] @ [[0.5, -0.1], [0.2, 0.4]]
        + y[:-2] @ [[-0.2, 0.1], [0, 0.2]]
        + u[2:] * [0.8, 0.5]
        + u[1:-1] * [0.1, -0.2]
    )
    assert_allclose(np.cov((y[2:] - predicted).T), [[0.02, 0.005], [0.005, 0.03]], atol=0.001)
    assert_allclose((y[2:] - predicted).mean(axis=0), [0.1, -0.3], atol=0.005)


def test_an_unstable_model_is_named():
    model = plant("rover")
    with pytest.raises(InputError, match="unstable"):
        simulate(model.replace(A=100 * model.A), 1000)


def test_gains_and_step_responses_agree_with_scipy():
    model = random_model(modes=1, inputs=1)
    A, B, C, D = model.A[0], model.B[0], model.C[0], model.D[0]
    _, response, _ = dlsim((A, B, C @ A, C @ B + D, 1), np.ones(100))
    assert_allclose(step_responses(model, 100)[0, ..., 0], response)
    assert_allclose(behaviours(model)[0].gains[:, 0], response[-1])
    assert_allclose(behaviours(model)[0].time_constants, -0.1 / np.log(0.7))
