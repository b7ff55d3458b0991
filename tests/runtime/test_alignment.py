import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

from lpha_stream.runtime.alignment import Aligner, fastest_period


def align(times, inputs=None, outputs=None, dt=1.0):
    """By default each row's input and output are its number, so the ticks show where each row went."""
    number, aligner = np.arange(len(times), dtype=float), Aligner(dt, 1, 1)
    values = np.column_stack([number if each is None else each for each in (inputs, outputs)])
    ticks = aligner.whole(np.array(times, float), values)
    return ticks, {cause: n for cause, n in aligner.counts.items() if n}


@pytest.mark.parametrize(
    ("times", "outputs", "counts"),
    [
        ([0, 1.2, 1.8, 3.1], [0, 1, 2, 3], {}),
        ([0, 1, 2, 5, 6], [0, 1, 2, nan, nan, 3, 4], {"lost": 2}),
        ([0, 1, 2, 12, 13], [0, 1, 2, *[nan] * 9, 3, 4], {"lost": 9}),
        ([0, 1, 2, 12], [0, 1, 2, *[nan] * 9, 3], {"lost": 9}),
        ([0, 1, 3, 2, 4], [0, 1, nan, 2, 4], {"lost": 1, "late": 1}),
        ([0, 1, 1, 2], [0, 1, 3], {"repeated_time": 1}),
        ([0, 1, 1e12, 2, 3], [0, 1, 3, 4], {"wild_time": 1}),
        ([0, 1, 40, 2, 3], [0, 1, 3, 4], {"wild_time": 1}),
        ([1000, 1001, 0, 1002], [0, 1, 3], {"wild_time": 1}),
        ([0, 1, nan, 2, np.inf], [0, 1, 3], {"bad_time": 2}),
        ([0, 1, 3e9, 3e9 + 1], [0, 1, 2, 3], {"new_segment": 1}),
        ([50, 51, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5, 6], {"new_segment": 1}),
        ([50, 51, 0, 1], [0, 1, 2, 3], {"new_segment": 1}),
        ([1e18, 1e18 + 128, 0, 1], [2, 3], {"bad_time": 2}),
        ([1e12, 0, 1, 2, 3], [0, 1, 2, 3, 4], {"new_segment": 1}),
    ],
)
def test_each_trouble_with_time_has_its_rule(times, outputs, counts):
    ticks, counted = align(times)
    assert_array_equal(ticks.Y[:, 0], outputs)
    assert counted == counts
    assert len(ticks.segments()) == 1 + counts.get("new_segment", 0)


def test_an_input_that_changes_across_a_gap_is_unknown_even_after_heavy_losses():
    times = np.cumsum(np.r_[np.ones(50), np.tile([2, 1, 3, 2], 5), 2])
    ticks, _ = align(times, inputs=times == times[-1])
    assert_array_equal(ticks.U[-5:, 0], [0, 0, 0, nan, 1])


def test_a_redelivered_batch_is_dropped_but_a_log_played_twice_is_not():
    again = np.r_[0:300, 100:200, 300:400].astype(float)
    assert align(again, again, again)[1] == {"redelivered": 100}
    twice = np.r_[0:300, 0:300].astype(float)
    ticks, counts = align(twice, twice, twice)
    assert_array_equal(ticks.Y[:, 0], twice)
    assert counts == {"new_segment": 1}


def test_a_faster_stream_gives_the_reading_nearest_to_each_tick():
    ticks, counts = align(np.arange(401) / 8)
    assert_array_equal(ticks.Y[:, 0], np.arange(0, 401, 8))
    assert_array_equal(ticks.U, ticks.Y)
    assert counts == {"surplus": pytest.approx(350, abs=1)}


def test_a_clock_that_runs_a_little_fast_is_followed():
    times = np.arange(5000) * 1.01 + np.random.default_rng(0).uniform(-0.2, 0.2, 5000)
    assert align(times)[1] == {}


def test_a_lost_periodic_input_is_unknown_unless_it_comes_back_unchanged():
    ticks, counts = align(range(25), [*[1] * 20, nan, 1, nan, 2, 2])
    assert_array_equal(ticks.U[:, 0], [*[1] * 22, nan, 2, 2])
    assert counts == {"lost_input": 1}


def test_slow_and_occasional_inputs_hold():
    slow = np.where(np.arange(60) % 3, nan, np.arange(60))
    assert_array_equal(align(range(60), slow)[0].U[:, 0], np.arange(60) // 3 * 3)
    ticks, counts = align(range(60), [nan, nan, 4, *[nan] * 57])
    assert_array_equal(ticks.U[:, 0], [nan, nan, *[4] * 58])
    assert counts == {"before_inputs": 2}


@pytest.mark.parametrize("batch", [1, 20, 100])
@pytest.mark.parametrize("first", [0, 1])
def test_channels_may_come_on_separate_topics(batch, first):
    number = np.arange(300.0)
    order = np.lexsort((np.tile(number, 2), np.repeat([first, 1 - first], 300), np.tile(number // batch, 2)))
    inputs, outputs = np.r_[number, number * nan], np.r_[number * nan, number]
    ticks, counts = align(np.tile(number / 100, 2)[order], inputs[order], outputs[order], dt=0.01)
    assert_array_equal(ticks.values, np.c_[number, number])
    assert counts == {}


STEPS = st.sampled_from([1, 1, 1, 1, 1, 0, 0.3, 2, -1, -3, 8, -40, 999, 1e5, -1e5, 1e18, -1e18])
ROWS = st.lists(st.tuples(STEPS, st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=120)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(ROWS, st.integers(1, 9))
def test_any_stream_is_accounted_for_in_blocks_of_any_size(rows, block):
    steps, has_input, has_output, lasting = np.array(rows).T
    times, number = np.cumsum(steps * lasting) + steps * (1 - lasting), np.arange(len(rows), dtype=float)
    values = np.where(np.c_[has_input, has_output], number[:, None], nan)
    whole, counts = align(times, *values.T)
    aligner = Aligner(1.0, 1, 1)
    parts = [aligner.feed(times[k:][:block], values[k:][:block]).rows for k in range(0, len(rows), block)]
    assert_array_equal(np.concatenate([*parts, aligner.expire().rows]), whole.rows)
    used = whole.Y[whole.observed, 0]
    assert len(set(used)) == len(used)
    dropped = sum(
        counts.get(cause, 0)
        for cause in ("bad_time", "repeated_time", "late", "late_but_used", "wild_time", "surplus")
    )
    assert len(used) + dropped >= has_output.sum()


def test_the_period_is_that_of_the_fastest_output_despite_jitter_and_gaps():
    rng = np.random.default_rng(0)
    times = np.delete(np.arange(9000) + rng.uniform(-0.2, 0.2, 9000), np.s_[::10]) / 30
    values = np.c_[np.where(np.arange(len(times)) % 5, nan, 1), times]
    assert fastest_period([(times, values)]) == pytest.approx(1 / 30, rel=0.005)
