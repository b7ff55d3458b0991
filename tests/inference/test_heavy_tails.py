import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import HybridFilter, fit, simulate, smooth
from tests import naive
from tests.plants import autoregression, level, random_model


def innovation_deviation(model):
    P = HybridFilter(model).run(np.zeros(500), covariance=True).covariance[-1]
    return np.sqrt(model.A[0] ** 2 * P + model.Q[0] + model.R[0]).item()


@pytest.mark.parametrize("tails", [2.5, 4, 40])
@pytest.mark.parametrize("R", [1e-4, 0.1, 2])
def test_a_spike_of_forty_deviations_moves_the_state_by_under_three(tails, R):
    model = level(A=0.95, Q=1, R=R, tails=tails)
    deviation, Y = innovation_deviation(model), np.zeros(200)
    Y[100] = 40 * deviation
    for estimates in (HybridFilter(model).run(Y), smooth(model, Y)):
        assert not estimates.skipped.any()
        assert np.abs(estimates.state).max() < 3 * deviation


@pytest.mark.parametrize("tails", [2.5, 4, 40])
@pytest.mark.parametrize("R", [1e-4, 0.1, 2])
@pytest.mark.parametrize("size", [8, 40, 1000])
def test_a_step_that_lasts_is_followed_within_ten_samples(tails, R, size):
    model = level(Q=1, R=R, tails=tails)
    deviation = innovation_deviation(model)
    state = HybridFilter(model).run(np.repeat([0, size * deviation], 100)).state
    assert_allclose(state[110:] / deviation, size, atol=1)


def test_the_robust_filter_and_smoother_equal_their_twins():
    model = random_model(modes=1).replace(tails=3.0)
    drawn = simulate(model, 60)
    drawn.Y[20, 0] += 40
    drawn.Y[30, 1] = drawn.Y[35] = np.nan
    ours = HybridFilter(model).run(drawn.Y, drawn.U, True), smooth(model, drawn.Y, drawn.U, covariance=True)
    for found, twin in zip(ours, naive.robust_filter_and_smoother(model, drawn.Y, drawn.U), strict=True):
        assert_allclose(found.state, [mean for mean, _ in twin], atol=1e-9)
        assert_allclose(found.covariance, [covariance for _, covariance in twin], atol=1e-9)


@pytest.mark.parametrize("written_out", [False, True])
def test_an_autoregressions_state_is_its_readings_however_far_out(written_out):
    model = autoregression().replace(tails=4.0)
    drawn = simulate(model, 100)
    drawn.Y[50, 0] += 4
    found = HybridFilter(model.as_state_space() if written_out else model).run(drawn.Y, drawn.U)
    assert_allclose(found.state[:, :2], drawn.Y, atol=1e-9)


def test_em_is_not_misled_by_spikes():
    truth = level(A=0.9, Q=1, R=1, tails=4)
    Y = simulate(truth, 10_000).Y
    spiked = Y.copy()
    spiked[50::100] += 60
    start = level(A=0.7, Q=2, R=2, tails=4)
    clean, found = (fit(each, init=start, pin=["C", "d"]).model for each in (Y, spiked))
    assert_allclose([clean.A, found.A], 0.9, atol=0.02)
    assert_allclose([found.Q, found.R], [clean.Q, clean.R], rtol=0.15)
