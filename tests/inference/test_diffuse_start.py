import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import HybridFilter, Model, simulate, smooth
from tests.plants import level, plant


def document(outputs, mode, **keys):
    return {
        "format": "lpha-model/1",
        "dt": 0.02,
        "inputs": ["u"],
        "outputs": outputs,
        "modes": [{"name": "only", **mode}],
        "guards": [{"name": "always", "transition": [[1]]}],
        **keys,
    }


# Each plant behaves the same wherever its first output starts. The servo's input moves with it.
PLANTS = {
    "heading": document(
        ["yaw", "rate"],
        {
            "A": [[1, 0.02], [0, 0.8]],
            "B": [[0], [0.2]],
            "C": [[1, 0], [0, 1]],
            "Q": [[1e-7, 0], [0, 1e-4]],
            "R": [[1e-6, 0], [0, 1e-3]],
        },
        states=["angle", "speed"],
    ),
    "odometer": document(
        ["distance"],
        {"A": [[[2.3]], [[-1.7]], [[0.4]]], "B": [[[0.004]]], "Q": [[1e-6]]},
        kind="autoregressive",
    ),
    "servo": document(
        ["position"],
        {"A": [[[0.8]]], "B": [[[0.05]], [[0.15]]], "Q": [[1e-4]]},
        kind="autoregressive",
        input_delay=2,
    ),
}


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("start", [3, -30, 5e6])
@pytest.mark.parametrize("late", [0, 4])
def test_the_first_innovations_are_the_same_wherever_a_run_starts(name, start, late):
    model = Model.from_json(PLANTS[name])
    drawn = simulate(model, 60, np.repeat([0.1, -0.2], 30))
    drawn.Y[:late, 0] = np.nan
    Y, U = drawn.Y + start * np.eye(len(model.outputs))[0], drawn.U + start * (name == "servo")
    near, far = HybridFilter(model).run(drawn.Y, drawn.U), HybridFilter(model).run(Y, U)
    assert not far.skipped.any()
    assert_allclose(far.log_likelihood, near.log_likelihood, atol=0.1)
    assert_allclose(far.state[late:, 0] - start, near.state[late:, 0], atol=1e-3)
    smoothed = smooth(model, Y, U).state[late:, 0] - start
    assert_allclose(smoothed, smooth(model, drawn.Y, drawn.U).state[late:, 0], atol=1e-3)


def test_a_first_reading_that_the_plant_could_not_hold_is_absurd():
    estimates = HybridFilter(level(A=0.8)).run([1e9, 1.0, 1.0])
    assert estimates.skipped.tolist() == [1, 0, 0]
    assert_allclose(estimates.state[:, 0], [0, 1, 0.88], atol=0.01)


@pytest.mark.parametrize("sample", [0, 1])
def test_rubbish_at_the_start_of_an_integrator_costs_one_reading(sample):
    Y = np.full(20, 1e5)
    Y[sample] = 1e9
    estimates = HybridFilter(level()).run(Y)
    assert estimates.skipped.sum() == 1
    assert_allclose(estimates.state[2:], 1e5)


def test_a_start_that_the_model_gives_is_kept():
    model = plant("rover").replace(V=np.tile(np.eye(2), (2, 1, 1)))
    assert HybridFilter(model).update([1e4], [0]).skipped == 1
