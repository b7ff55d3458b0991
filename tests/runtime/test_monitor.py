import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lpha_stream import Alarm, FixedLagSmoother, HybridFilter, InputError, Monitor, Notice, RefitJob, simulate
from tests.plants import damaged, joined, of_type, plant, readings, watched

ROVER = plant("rover")


def test_a_sample_by_name_is_estimated_at_once():
    (estimates,) = Monitor(ROVER).feed(12.5, {"voltage": 4.9, "encoder": 3.7, "battery": "full"})
    assert estimates.time.tolist() == [12.5]
    assert_allclose(estimates.state[0], HybridFilter(ROVER).update([3.7], [4.9]).state)


def test_a_dropped_sample_is_a_step_of_prediction():
    model = plant("five-modes")
    drawn, kept = simulate(model, 200, np.ones((200, 2))), np.arange(200) % 7 != 5
    monitor, events = watched(model, drawn.time[kept], readings(drawn)[kept], refit=False)
    drawn.Y[~kept] = np.nan
    assert_allclose(joined("rows", events), HybridFilter(model).run(drawn.Y, drawn.U).rows[kept])
    assert monitor.counts == {"lost": 28}


@pytest.mark.parametrize(("name", "limit"), [("rover", 0.006), ("five-modes", 0.09)])
def test_a_damaged_stream_is_estimated_nearly_as_well_and_raises_nothing_new(name, limit):
    drawn = simulate(plant(name), 20_000)
    order, times = damaged(drawn.time)
    _, events = watched(plant(name), times, readings(drawn)[order], refit=False)
    assert (
        joined("mode_index", events) != drawn.modes[order[joined("source", events).astype(int)]]
    ).mean() < limit
    assert {alarm.kind for alarm in of_type(Alarm, events)} == {"fault"}


@pytest.mark.parametrize("factor", [0.25, 1.5, 3, 1000])
def test_a_stream_at_another_rate_is_never_silent_about_it(factor):
    drawn = simulate(ROVER, 300)
    _, events = watched(ROVER, drawn.time * factor, readings(drawn), refit=False)
    (notice,) = of_type(Notice, events)
    assert "the model's period is 0.01 s" in notice.text


def test_a_lag_delays_the_estimates_and_keeps_their_times():
    drawn, lagged = simulate(ROVER, 100), FixedLagSmoother(ROVER, 4)
    _, events = watched(ROVER, drawn.time, readings(drawn), 3, refit=False, lag=4)
    assert_allclose(
        joined("rows", events), np.concatenate([lagged.run(drawn.Y, drawn.U).rows, lagged.flush().rows])
    )
    assert_array_equal(joined("time", events), drawn.time)


def test_refits_and_alarms_do_not_depend_on_the_size_of_the_blocks():
    drawn, start = simulate(ROVER, 2000), ROVER.replace(B=0.9 * ROVER.B)
    (one, few), (other, many) = (watched(start, drawn.time, readings(drawn), block) for block in (None, 13))
    assert one.model == other.model
    assert one.model.version > 0
    assert_array_equal(joined("rows", few), joined("rows", many))
    assert of_type(Alarm, few) == of_type(Alarm, many)


def test_a_model_is_swapped_in_without_losing_the_belief():
    model = plant("rare-fault")
    drawn, monitor = simulate(model, 1001, modes=1), Monitor(model)
    events = monitor.feed(drawn.time[:1000], readings(drawn)[:1000])
    refit = of_type(RefitJob, events)[0].run()
    monitor.accept(type(refit)(model.replace(version=1), "", 0))
    (after,) = monitor.feed(drawn.time[1000], readings(drawn)[1000])
    assert after.model_version == 1
    assert_allclose(after.rows[0], HybridFilter(model).run(drawn.Y, drawn.U).rows[-1])
    assert not monitor.accept(refit)[0].accepted


@pytest.mark.parametrize(
    ("sample", "cause"),
    [({"encodr": 1}, "Did you mean 'encoder'"), ({"encoder": "fast"}, "must be numbers"), ([1], "2 column")],
)
def test_a_bad_sample_is_refused_and_changes_nothing(sample, cause):
    monitor = Monitor(ROVER)
    with pytest.raises(InputError, match=cause):
        monitor.feed(0, sample)
    assert (monitor.samples, monitor.counts) == (0, {})
