import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import Alarm, HybridFilter, fit, simulate, smooth
from tests import naive
from tests.plants import autoregression, of_type, plant, random_model, readings, watched

REPAIRED = np.arange(3000) // 300 % 2  # The fault comes five times.


@pytest.fixture(params=["state-space", "autoregressive"])
def model(request):
    """Its fault never ends."""
    model = plant("rover") if request.param == "state-space" else autoregression()
    return model.replace(
        guards=model.guards[-1:], transitions=[[[0.999, 0.001], [0, 1]]], initial=np.array([1.0, 0.0])
    )


def driven(model):
    return simulate(model, 3000, np.random.default_rng(0).choice([-5.0, 5.0], 3000), modes=REPAIRED)


def test_a_repair_that_the_model_forbids_is_seen_within_ten_samples(model):
    drawn = driven(model)
    settled = np.arange(3000) % 300 >= 10
    for estimates in (HybridFilter(model).run(drawn.Y, drawn.U), smooth(model, drawn.Y, drawn.U)):
        assert (estimates.mode_index == REPAIRED)[settled].all()


def test_each_fault_after_a_forbidden_repair_is_raised(model):
    drawn = driven(model)
    _, events = watched(model, drawn.time, readings(drawn), refit=False)
    assert len({alarm.start for alarm in of_type(Alarm, events) if alarm.kind == "fault"}) == 5


def test_a_forbidden_transition_is_not_learned_from_logs_that_make_it(model):
    drawn = driven(model)
    fitted = fit(drawn.Y, drawn.U, init=model, iterations=3).model
    assert fitted.transitions[0, 1].tolist() == [0, 1]


def test_a_forbidden_transition_counts_as_one_in_a_trillion():
    model = random_model().replace(transitions=[[[0.9, 0.1], [0, 1]]], initial=[0, 1])
    model = model.replace(d=[[0, 0], [12, 12]])
    drawn = simulate(model, 5, modes=[1, 1, 1, 1, 1])
    drawn.Y[2:] -= 12
    sequences, _ = naive.enumerate_sequences(
        model, drawn.Y, drawn.U, lambda modes: model.transitions[0, modes[-1]].clip(1e-12)
    )
    expected = naive.marginal(model, sequences, 4)[0]
    assert expected[0] > 0.5
    assert_allclose(HybridFilter(model, hypotheses=32).run(drawn.Y, drawn.U).probabilities[4], expected)
