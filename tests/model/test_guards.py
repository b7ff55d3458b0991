import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpha_stream import HybridFilter, InputError
from lpha_stream.model.guards import Guard, parse_guards
from tests.plants import random_model

NAMES = ["speed", "speed limit", "imu.x"]


def rows(text):
    return parse_guards([Guard("g", (text,))], NAMES).coefficients.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("speed < 0", [[-1, 0, 0, 0]]),
        ("2*speed - imu.x >= 1", [[2, 0, -1, -1]]),
        ("speed limit > speed/4 + -1e-1", [[-0.25, 1, 0, 0.1]]),
        ("-3 < speed*2 <= 5", [[2, 0, 0, 3], [-2, 0, 0, 5]]),
        ("speed≥−2", [[1, 0, 0, 2]]),
    ],
)
def test_an_inequality_becomes_a_row(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("speed", "no <"),
        ("speed * imu.x < 1", "not linear"),
        ("1/speed < 1", "not linear"),
        ("speed < 1 and imu.x > 2", "list each inequality"),
        ("speed == 1", "not allowed"),
        ("2 speed < 1", r"2\*speed"),
        ("speed <", "missing"),
        ("1 < 2", "does not depend"),
        ("speed/0 < 1", "divides by zero"),
        ("__import__('os') < 1", "not allowed"),
    ],
)
def test_other_text_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        rows(text)


@settings(max_examples=500, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*NAMES, *"+-*/<>=. ", "<=", "2", "1e308", "0"]) | st.text(max_size=2), max_size=9
    )
)
def test_any_text_is_refused_or_gives_finite_rows(tokens):
    with contextlib.suppress(InputError):
        assert np.isfinite(rows("".join(tokens))).all()


@pytest.mark.parametrize(
    ("when", "inputs", "holds"),
    [
        ("u0 >= 1", [1, 1], True),
        ("u0 > 1", [1, 1], False),
        ("u0 > 0", [1, np.nan], True),
        ("u0 < 1", [np.nan, np.nan], False),
    ],
)
def test_equality_and_missing_values_in_a_guard(when, inputs, holds):
    model = random_model(inputs=1, when=[[when]])
    predicted = HybridFilter(model).run(np.full((2, 2), np.nan), inputs).probabilities[1]
    np.testing.assert_allclose(predicted, model.initial @ model.transitions[0 if holds else 1])
