import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import Refit, simulate
from lpha_stream.learning.meaning import recall_lost
from tests.plants import mode_error, of_type, plant, readings, watched


def refitted(model, drawn, **settings):
    monitor, events = watched(model, drawn.time, readings(drawn), **settings)
    return monitor, of_type(Refit, events)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_wrong_rover_is_put_right_with_its_names_kept(factor):
    truth = plant("rover")
    start = truth.replace(B=factor * truth.B, transitions=np.full((2, 2, 2), 0.5))
    monitor, _ = refitted(start, simulate(truth, 20_000))
    assert mode_error(monitor.model, truth) < 0.01
    assert_allclose(monitor.model.transitions, truth.transitions, atol=0.05)
    assert (monitor.model.C == truth.C).all()
    assert not monitor.commissioning


@pytest.mark.parametrize("factor", [0.6, 0.8, 1.1, 1.25])
def test_a_healthy_robot_is_not_taught_to_be_its_own_fault(factor):
    truth = plant("sticky-wheel")
    monitor, _ = refitted(truth.replace(B=factor * truth.B), simulate(truth, 4000, modes=0))
    assert (
        mode_error(
            monitor.model, truth.replace(transitions=plant("rover").transitions / 50 + 0.98 * np.eye(2))
        )
        < 0.03
    )
    assert not monitor.alarms


def test_healthy_windows_leave_the_fault_and_the_way_into_it_alone():
    truth = plant("rover-noisy")
    monitor, refits = refitted(truth, simulate(truth, 50_000, modes=0), refit_every=1000, window=2000)
    assert len(refits) >= 50
    assert monitor.model.version > 0
    assert (monitor.model.B[1] == truth.B[1]).all()
    assert_allclose(monitor.model.transitions, truth.transitions)
    assert mode_error(monitor.model, truth) < mode_error(truth, truth) + 0.01


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_a_parked_robot_teaches_nothing(jitter):
    truth, voltage = plant("rover-noisy"), jitter * np.random.default_rng(0).normal(size=50_000)
    monitor, refits = refitted(truth, simulate(truth, 50_000, voltage), refit_every=1000, window=2000)
    assert len(refits) >= 50
    assert mode_error(monitor.model, truth) < mode_error(truth, truth) + 0.01


def test_swapped_modes_are_recognised_as_such():
    model = plant("rover")
    swapped, U = model.replace(A=model.A[::-1], B=model.B[::-1]), simulate(model, 500).U
    assert recall_lost(swapped, model, U).min() > 0.9
    assert not recall_lost(model, model, U).any()
