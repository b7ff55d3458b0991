import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import FixedLagSmoother, HybridFilter, simulate, smooth
from lpha_stream.inference import smoother
from tests.plants import plant


@pytest.mark.parametrize(("name", "history"), [("rover-noisy", 7), ("rare-fault", 7), ("five-modes", 3)])
def test_merging_smooths_nearly_as_a_long_history_does(name, history):
    model = plant(name)
    drawn = simulate(model, 3000, seed=1)
    short, long = smooth(model, drawn.Y, drawn.U), smooth(model, drawn.Y, drawn.U, history=history)
    assert np.abs(short.probabilities - long.probabilities).mean() < 0.02
    filtered = HybridFilter(model).run(drawn.Y, drawn.U)
    assert (short.mode_index != drawn.modes).mean() < (filtered.mode_index != drawn.modes).mean()


def test_a_record_longer_than_the_tape_gives_the_same_result(monkeypatch):
    model = plant("rover-noisy")
    drawn = simulate(model, 500)
    whole = smooth(model, drawn.Y, drawn.U, covariance=True)
    monkeypatch.setattr(smoother, "_TAPE_BYTES", 1)
    assert_allclose(smooth(model, drawn.Y, drawn.U, covariance=True).rows, whole.rows, rtol=1e-12)


def test_a_fixed_lag_equals_smoothing_what_has_come():
    model = plant("rover-noisy")
    drawn, lagged = simulate(model, 40), FixedLagSmoother(model, lag=5)
    parts = [lagged.run(drawn.Y[a:b], drawn.U[a:b]) for a, b in ((0, 3), (3, 4), (4, 40))] + [lagged.flush()]
    assert list(map(len, parts)) == [0, 0, 35, 5]
    expected = [smooth(model, drawn.Y[: k + 6], drawn.U[: k + 6]).rows[k] for k in range(40)]
    assert_allclose(np.concatenate([part.rows for part in parts]), expected, atol=1e-9)
