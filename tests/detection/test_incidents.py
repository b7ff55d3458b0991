"""One problem is one incident, which says what has changed."""

import numpy as np
import pytest

from lpha_stream import Alarm, Monitor, TimedEstimates, fit, simulate
from tests.detection.machines import hopper, motor, steps
from tests.plants import incidents, joined, of_type, plant, readings, watched

WHEEL = plant("sticky-wheel")
LATE = np.arange(4000) >= 2000


def main_change(alarm):
    change = alarm.changes[0]
    return change.channel, change.kind, pytest.approx(change.size, rel=0.1)


def test_healthy_flights_are_quiet(hopper_model):
    """At most one of twenty has an alarm."""
    assert sum(bool(incidents(hopper_model, hopper(seed), refit=False)) for seed in range(100, 120)) <= 1


@pytest.mark.parametrize("since", [0, 700])
def test_a_fault_that_the_controller_hides_is_one_incident_through_a_landing(hopper_model, since):
    (alarm,) = incidents(hopper_model, hopper(30, efficiency=np.where(np.arange(2400) < since, 1, 0.85)))
    assert (alarm.kind, alarm.end, alarm.changes[0].channel) == ("unknown", None, "left")
    assert max(since, 400) <= alarm.start * 100 < max(since, 400) + 50


def test_it_is_cleared_once_the_machine_has_flown_normally_again(hopper_model):
    (alarm,) = incidents(hopper_model, hopper(31, efficiency=np.where(np.arange(2400) < 1300, 0.85, 1)))
    assert 16 < alarm.end < 23


def test_a_loss_of_gain_is_named_with_its_size_and_outlasts_a_rest(motor_model):
    voltage = steps(1, 9000) * ~np.isin(np.arange(9000) // 1000, [3, 4, 5])
    (alarm,) = incidents(motor_model, motor(voltage, seed=1, gain=np.repeat([1, 0.7, 1], [2000, 5000, 2000])))
    assert main_change(alarm) == ("speed", "gain", 0.7)
    assert alarm.reason.startswith("speed responds")
    assert "less to voltage" in alarm.reason
    assert alarm.start == pytest.approx(40, abs=0.5)
    assert 140 < alarm.end < 155


def test_a_vibration_that_stops_with_the_motor_is_one_incident(motor_model):
    voltage = steps(1, 9000) * ~np.isin(np.arange(9000) // 1000, [3, 4, 5])
    values = motor(voltage, seed=1)
    values[2000:7000, 2] += (0.1 * np.random.default_rng(0).normal(size=9000) * (voltage != 0))[2000:7000]
    (alarm,) = incidents(motor_model, values)
    assert (alarm.changes[0].kind, 140 < alarm.end < 155) == ("noise", True)


def test_the_reason_is_in_an_engineers_words():
    drawn = simulate(WHEEL, 4000, modes=0)
    weaker = simulate(WHEEL, 4000, drawn.U * np.where(LATE, 0.7, 1)[:, None], modes=0)
    alarm = incidents(WHEEL, np.c_[drawn.U, weaker.Y])[0]
    assert alarm.reason == "encoder responds 30% less to voltage."
    assert alarm.as_dict()["changes"] == [
        {"channel": "encoder", "kind": "gain", "size": pytest.approx(0.7, abs=0.005)}
    ]


def test_a_gain_too_small_to_show_in_the_noise_is_caught(motor_model):
    (alarm,) = incidents(
        motor_model, motor(steps(2, 4000), seed=2, gain=np.where(LATE, 0.95, 1)), refit=False
    )
    assert alarm.changes[0].kind == "gain"
    assert alarm.changes[0].size == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda y, rng: y + 0.3, ("current", "offset", 0.3)),
        (lambda y, rng: y - 5, ("current", "offset", -5)),
        (lambda y, rng: 2 * y, ("current", "gain", 2)),
        (lambda y, rng: y + 0.2 * rng.normal(size=len(y)), ("current", "noise", 3.7)),
    ],
)
def test_a_sensors_fault_is_named_with_its_size(motor_model, spoil, expected):
    values = motor(steps(3, 4000), seed=3)
    values[LATE, 2] = spoil(values[LATE, 2], np.random.default_rng(0))
    (alarm,) = incidents(motor_model, values)
    assert (main_change(alarm), alarm.end, alarm.channels[0]) == (expected, None, "current")


def test_one_weak_input_of_two_is_named():
    model = plant("five-modes")
    drawn = simulate(model, 3000)
    weaker = simulate(model, 3000, drawn.U * np.where(np.arange(3000)[:, None] < 1000, 1, [1, 0.5]))
    alarm = next(
        each for each in incidents(model, np.c_[drawn.U, weaker.Y], refit=False) if each.kind == "unknown"
    )
    assert main_change(alarm) == ("u1", "gain", 0.5)


def test_a_new_channel_updates_the_incident(motor_model):
    values = motor(steps(4, 6000), seed=4)
    values[1000:, 2] += 0.5
    values[4000:, 1] += 3
    events = of_type(Alarm, watched(motor_model, np.arange(6000) * 0.02, values)[1])
    assert [each.state for each in events] == ["raised"] + ["updated"] * (len(events) - 1)
    assert [each.revision for each in events] == list(range(len(events)))
    assert len({each.id for each in events}) == 1
    assert "speed" not in events[0].channels
    assert set(events[-1].channels) == {"speed", "current"}


def test_active_alarms_are_listed_as_raised_however_often_they_were_updated(motor_model):
    values = motor(steps(4, 6000), seed=4)
    values[1000:, 2] += np.linspace(0.5, 5, 5000)
    (alarm,) = watched(motor_model, np.arange(6000) * 0.02, values)[0].alarms
    assert (alarm.state, alarm.revision > 1) == ("raised", True)


def test_a_sensor_stuck_at_zero_is_one_incident(motor_model):
    values = motor(steps(5, 4000), seed=5)
    values[1500:3000, 2] = 0
    _, events = watched(motor_model, np.arange(4000) * 0.02, values)
    raised, cleared = of_type(Alarm, events)
    assert (raised.kind, raised.channels, cleared.id, cleared.end) == ("frozen", ["current"], raised.id, 60)
    assert raised.start < 31
    assert {block.alarm for block in of_type(TimedEstimates, events)} == {"", "frozen+unknown"}


@pytest.mark.parametrize("at", range(1500, 1520, 3))
def test_it_is_one_whenever_it_sticks(motor_model, at):
    values = motor(steps(5, 3000), seed=5)
    values[at:, 2] = 0
    assert [(alarm.kind, alarm.end) for alarm in incidents(motor_model, values)] == [("frozen", None)]


def test_a_sensor_that_sticks_just_as_the_input_steps_is_raised_as_frozen(motor_model):
    values = motor(np.repeat([-4.5, -1.3, 2.0], [1000, 20, 100]))
    values[1000:, 2] = 0
    (alarm,) = incidents(motor_model, values, refit=False)
    assert (alarm.kind, alarm.revision) == ("frozen", 0)


def test_one_that_proves_frozen_only_later_updates_its_incident(motor_model):
    values = motor(np.where(np.arange(3000) // 500 == 3, 4.0, steps(6, 3000)), seed=6)
    values[1600:, 1] = 0
    raised, *_, last = of_type(Alarm, watched(motor_model, np.arange(3000) * 0.02, values)[1])
    assert (raised.kind, last.kind, last.state, last.id) == ("unknown", "frozen", "updated", raised.id)
    assert raised.start <= 33.1


def test_a_fault_that_shows_in_bursts_is_one_incident(motor_model):
    values = motor(steps(7, 4000), seed=7)
    values[1000:, 2] += 0.4 * (np.arange(3000) % 150 < 6)
    assert [alarm.start for alarm in incidents(motor_model, values)] == [pytest.approx(20.05, abs=0.06)]


def test_readings_that_no_mode_comes_near_do_not_make_a_known_fault_come_and_go():
    drawn = simulate(WHEEL, 4000, modes=0)
    drawn.Y[LATE] += 3
    assert sorted(alarm.kind for alarm in incidents(WHEEL, readings(drawn), refit=False)) == [
        "fault",
        "unknown",
    ]


def test_a_switch_among_the_outputs_hides_no_fault_and_takes_no_blame():
    def rows(seed):
        values = motor(steps(seed, 4000), seed)
        closed = (np.arange(4000) + 37 * seed) % 130 < 45
        return np.column_stack([closed, values, np.roll(closed, 1)])

    model, values = fit(rows(0)[:, 2:], rows(0)[:, :2], dt=0.02).model, rows(1)
    values[LATE, 3] += 0.4
    (alarm,) = incidents(model, values)
    assert (alarm.channels, main_change(alarm), alarm.start < 40.2) == (["y1"], ("y1", "offset", 0.4), True)


def test_a_doubled_current_from_the_start_is_a_gain(motor_model):
    values = motor(steps(3, 2000), seed=3)
    values[:, 2] *= 2
    (alarm,) = incidents(motor_model, values)
    assert main_change(alarm) == ("current", "gain", 2)


def test_separate_events_are_separate_incidents(motor_model):
    values = motor(steps(7, 8000), seed=7)
    values[:, 2] += np.arange(8000) % 1500 >= 1300
    found = incidents(motor_model, values)
    assert [alarm.start for alarm in found] == pytest.approx(np.arange(26, 160, 30), abs=0.2)


@pytest.mark.parametrize("glitch", [3.0, 1e9, np.inf])
def test_one_wild_reading_raises_nothing(motor_model, hopper_model, glitch):
    for model, values in ((motor_model, motor(steps(8, 2400))), (hopper_model, hopper(32))):
        values[[200, 900, 2000], -1] = glitch
        assert incidents(model, values, refit=False) == []


def test_a_known_fault_stays_raised_while_the_robot_rests():
    voltage = simulate(WHEEL, 5000).U * (np.abs(np.arange(5000) - 2500) > 1000)[:, None]
    drawn = simulate(WHEEL, 5000, voltage, modes=np.repeat([0, 1, 0], [1000, 3000, 1000]))
    (alarm,) = incidents(WHEEL, readings(drawn), refit=False)
    assert (alarm.kind, alarm.end) == ("fault", pytest.approx(40.14, abs=0.05))


def test_a_faults_evidence_says_how_plain_it_is():
    found = {}
    for name in ("sticky-wheel", "rover-noisy"):
        drawn = simulate(plant(name), 500, modes=np.repeat([0, 1], 250))
        (found[name],) = incidents(plant(name), readings(drawn), refit=False)
    assert found["sticky-wheel"].evidence > 10 * found["rover-noisy"].evidence > 200
    assert main_change(found["sticky-wheel"]) == ("encoder", "gain", 0.82)


@pytest.mark.parametrize("lag", [0, 5])
def test_the_score_passes_one_where_unknown_is_raised(motor_model, lag):
    values = motor(steps(9, 4000), seed=9)
    values[LATE, 2] += 0.2
    _, events = watched(motor_model, np.arange(4000) * 0.02, values, block=300, lag=lag)
    scores, times = joined("score", events), joined("time", events)
    assert times[np.argmax(scores > 1)] == of_type(Alarm, events)[0].start
    assert 0.1 < np.median(scores[~LATE]) < 0.6


def test_a_restart_in_mid_incident_changes_nothing(hopper_model):
    values, times = hopper(33, efficiency=np.repeat([1, 0.85, 1], 800)), np.arange(2400) / 100
    expected, monitor, events = (
        Monitor(hopper_model, refit=False).feed(times, values),
        Monitor(hopper_model, refit=False),
        [],
    )
    for start in range(0, 2400, 97):
        events += monitor.feed(times[start : start + 97], values[start : start + 97])
        monitor = Monitor.restore(monitor.checkpoint())
    assert of_type(Alarm, events) == of_type(Alarm, expected) != []
    assert joined("score", events).tolist() == joined("score", expected).tolist()


def test_a_labelled_fault_raises_no_unknown_beside_it():
    efficiency = np.where(np.abs(np.arange(2400) - 2000) < 300, 0.5, 1)
    logs, labels = (
        [hopper(seed, efficiency=efficiency) for seed in range(9)],
        np.where(efficiency < 1, "weak", "ok"),
    )
    Y, U = [log[:, 2:] for log in logs[:8]], [log[:, :2] for log in logs[:8]]
    model = fit(Y, U, labels=[labels] * 8, faults=["weak"], dt=0.01).model
    assert model.calibration.reference
    assert [alarm.kind for alarm in incidents(model, logs[8])] == ["fault"]
