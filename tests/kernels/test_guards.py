import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from lpha_stream.kernels.guards import guard_record, integrate


def probabilities(rows, offsets, owners, mean, covariance):
    """Inequality m is rows[m] · x + offsets[m] > 0."""
    rows = np.array(rows, float)
    record = guard_record(max(owners) + 2, len(rows), len(mean), np.linalg.matrix_rank(rows))
    record["on_states"], record["owner"], record["margin"], record["P"] = (
        rows,
        owners,
        rows @ mean + offsets,
        covariance,
    )
    integrate(record)
    return record.probability


def test_overlapping_guards_in_one_direction_are_exact():
    rows, covariance = [[1, 2], [-2, -4], [-1, -2]], np.array([[1.0, 0.3], [0.3, 0.5]])
    below = norm(0.2 - 0.2, np.sqrt(4.2)).cdf
    found = probabilities(rows, [1, 1, 2], [0, 0, 1], [0.2, -0.1], covariance)
    first = below(0.5) - below(-1)
    assert_allclose(found, [first, below(2) - first, 1 - below(2)], atol=1e-14)


@pytest.mark.parametrize("directions", [2, 3, 4])
@pytest.mark.parametrize("seed", range(12))
def test_boxes_in_several_directions_agree_with_scipy(directions, seed):
    rng = np.random.default_rng(seed)
    rows = np.eye(directions, 5) if seed % 2 else rng.normal(size=(directions, 5))
    factor = np.eye(5) if seed % 4 == 1 else rng.normal(size=(5, 5))
    covariance = rows @ factor @ factor.T @ rows.T
    low, high = (sign * np.sqrt(np.diag(covariance)) * rng.uniform(0, 2, directions) for sign in (-1, 1))
    owners = [0] * 2 * directions + [1]
    found = probabilities(
        [*rows, *-rows, -rows[0]], [*-low, *high, high[0]], owners, np.zeros(5), factor @ factor.T
    )
    box = multivariate_normal(cov=covariance, seed=0).cdf(high, lower_limit=low)
    second = norm.cdf(high[0] / np.sqrt(covariance[0, 0])) - box
    assert_allclose(found, [box, second, 1 - box - second], atol=1e-3)


def test_a_known_state_decides_a_guard():
    assert probabilities([[1, 0], [0, 1]], [0, 0], [0, 1], [-1, 1], np.zeros((2, 2))).tolist() == [0, 1, 0]
