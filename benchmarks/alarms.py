"""Alarms in simulation, with default settings: python -m benchmarks.alarms [quiet] [changes] [slow] [billion]"""

import copy
from collections import Counter

import numpy as np

from benchmarks.learning import PLANTS
from benchmarks.timing import header, main, plant, row
from lpha_stream import Alarm, Monitor, TimedEstimates, simulate
from tests.plants import damaged, joined, of_type, readings

COMMISSIONING = 10_000


def _commissioned(model, **settings) -> Monitor:
    monitor, drawn = Monitor(model, inline=True, **settings), simulate(model, COMMISSIONING, seed=999)
    monitor.feed(drawn.time - COMMISSIONING * model.dt, readings(drawn))
    assert not monitor.commissioning
    return monitor


def _raised(events) -> list[Alarm]:
    return [alarm for alarm in of_type(Alarm, events) if alarm.end is None]


def quiet() -> None:
    header(
        "A million samples",
        "alarms, nominal mode",
        "`unknown` or `drift`, ordinary plant",
        "damaged stream",
        "its wrong mode, %",
        "clean, %",
    )
    for name in PLANTS:
        model, cells, wrong = plant(name), [], []
        nominal, ordinary = simulate(model, 10**6, modes=0), simulate(model, 10**6)
        order, times = damaged(ordinary.time)
        for time, values in (
            (nominal.time, readings(nominal)),
            (ordinary.time, readings(ordinary)),
            (times, readings(ordinary)[order]),
        ):
            # A jump of the clock starts a new segment, since the state does not carry on from commissioning.
            events = _commissioned(model).feed(time - 1e6, values)
            cells.append(sum(alarm.kind != "fault" or not cells for alarm in _raised(events)))
            if len(cells) > 1:
                samples = joined("source", events).astype(int) - COMMISSIONING
                truth = ordinary.modes[order[samples] if time is times else samples]
                wrong.insert(0, 100 * (joined("mode_index", events) != truth).mean())
        row(f"`{name}`", *cells, *wrong)


def changes() -> None:
    header("100 runs", "change", "`unknown` within 50 samples", "share of the time", "names the output")
    for name in PLANTS:
        model = plant(name)
        ready = _commissioned(model)
        for change in ("bias", "gain"):
            soon = covered = named = 0
            for seed in range(100):
                inputs, changed, output = (
                    simulate(model, 2200, seed=seed).U,
                    np.arange(2200) >= 200,
                    seed % len(model.outputs),
                )
                drawn = simulate(
                    model,
                    2200,
                    inputs * np.where(changed & (change == "gain"), 0.7, 1)[:, None],
                    seed=1000 + seed,
                )
                drawn.Y[changed, output] += 3 * np.sqrt(model.R[0, output, output]) * (change == "bias")
                events = copy.deepcopy(ready).feed(drawn.time - 1e6, np.column_stack([inputs, drawn.Y]))
                first = next((alarm for alarm in _raised(events) if alarm.kind == "unknown"), None)
                soon += bool(first and 0 <= round((first.start + 1e6) / model.dt) - 200 <= 50)
                named += bool(first and first.channels[0] == model.outputs[output])
                covered += sum(
                    len(block) for block in of_type(TimedEstimates, events) if "unknown" in block.alarm
                )
            row(f"`{name}`", change, soon, f"{covered / 200_000:.1%}", named if change == "bias" else "")


def slow() -> None:
    header(
        "B of `rover-noisy` sinks by 30% over 200,000 samples",
        "first alarm",
        "at sample",
        "active at the end",
    )
    model = plant("rover-noisy")
    inputs = simulate(model, 200_000).U
    drawn = simulate(model, 200_000, inputs * np.linspace(1, 0.7, 200_000)[:, None])
    for unknown in (True, False):
        monitor = Monitor(model, inline=True, unknown=unknown)
        first = next(
            alarm
            for alarm in _raised(monitor.feed(drawn.time, np.column_stack([inputs, drawn.Y])))
            if alarm.kind != "fault"
        )
        row(
            "defaults" if unknown else "`unknown` off",
            f"`{first.kind}`",
            f"{round(first.start / model.dt):,}",
            first in monitor.alarms,
        )


def billion(millions: int = 1000) -> None:
    model, counts = plant("sticky-wheel"), Counter()
    for seed in range(millions):
        drawn = simulate(model, 10**6, seed=seed)
        raised = _raised(Monitor(model, refit=False, unrolled=True).feed(drawn.time, readings(drawn)))
        faults = [alarm.start for alarm in raised if alarm.kind == "fault"]
        starts, stops = np.flatnonzero(np.diff(drawn.modes, prepend=0, append=0)).reshape(-1, 2).T * model.dt
        each = (np.searchsorted(faults, stops) - np.searchsorted(faults, starts))[stops - starts > 0.499]
        counts.update(
            unknown=sum(alarm.kind == "unknown" for alarm in raised),
            spells=len(each),
            once=int((each == 1).sum()),
        )
    header(
        "`sticky-wheel`, refits off", "`unknown` per hour", "spells of 0.5 s or more with exactly one `fault`"
    )
    row(
        f"{millions:,} million samples",
        counts["unknown"] / (millions * 1e6 * model.dt / 3600),
        f"{counts['once'] / counts['spells']:.2%} of {counts['spells']:,}",
    )


TABLES = {"quiet": quiet, "changes": changes, "slow": slow, "billion": billion}

if __name__ == "__main__":
    main("alarms", TABLES)
