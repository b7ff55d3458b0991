import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpha_stream import HybridFilter, InputError, fit
from lpha_stream.model.behaviour import behaviours


def test_an_output_that_follows_its_command_in_rare_steps_is_learned():
    U = np.repeat([0.0, 1, 1, 0, 0, 2, 0, 0, 1, 1, 0, 0], 120)
    Y = np.append(0, U[:-1])
    model = fit(Y, U).model
    assert_allclose(behaviours(model)[0].gains, 1, atol=0.05)
    assert not HybridFilter(model).run(Y, U).skipped.any()


def test_a_log_that_is_nearly_all_parked_is_refused_for_that_reason():
    Y = np.repeat([[0.0, 0], [1, 2]], 500, axis=0)
    with pytest.raises(InputError, match="21 usable samples, since no output changes in the other 979"):
        fit(Y, np.arange(1000.0))
