"""Alarms in simulation, with default settings: python -m benchmarks.alarms [TABLE...]"""

import copy
from collections import Counter

import numpy as np

from benchmarks.learning import PLANTS
from benchmarks.plants import random_plant
from benchmarks.timing import header, main, plant, row
from lpha_stream import Alarm, Model, Monitor, TimedEstimates, fit, simulate
from tests.plants import damaged, joined, of_type, readings

COMMISSIONING = 10_000


def _plants() -> dict[str, Model]:
    heavy = plant("sticky-wheel").replace(tails=4.0)
    return {f"`{name}`": plant(name) for name in PLANTS} | {"`sticky-wheel`, Student-t (4)": heavy}


def _commissioned(model, **settings) -> Monitor:
    monitor, drawn = Monitor(model, inline=True, **settings), simulate(model, COMMISSIONING, seed=999)
    monitor.feed(drawn.time - COMMISSIONING * model.dt, readings(drawn))
    assert not monitor.commissioning
    return monitor


def _raised(events) -> list[Alarm]:
    return [alarm for alarm in of_type(Alarm, events) if alarm.state == "raised"]


def quiet() -> None:
    header(
        "A million samples",
        "alarms, nominal mode",
        "`unknown` or `drift`, ordinary plant",
        "damaged stream",
        "its wrong mode, %",
        "clean, %",
    )
    for name, model in _plants().items():
        cells, wrong = [], []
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
        row(name, *cells, *wrong)


def changes() -> None:
    header("100 runs", "change", "`unknown` within 50 samples", "share of the time", "names the output")
    for name, model in _plants().items():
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
            row(name, change, soon, f"{covered / 200_000:.1%}", named if change == "bias" else "")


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
            any(alarm.id == first.id for alarm in monitor.alarms),
        )


def _watched(model: Model, values: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
    """Each alarm as it ended up, and whether each sample was under one."""
    events = Monitor(model, inline=True).feed(np.arange(len(values)) * model.dt, values)
    blocks = of_type(TimedEstimates, events)
    alarms = {alarm.id: alarm for alarm in of_type(Alarm, events)}
    return list(alarms.values()), np.repeat([bool(block.alarm) for block in blocks], list(map(len, blocks)))


def fitted(seeds: range = range(10), samples: int = 200_000) -> None:
    """The change starts a quarter of the way in. The ramp reaches it at the end."""
    header(
        "Plant",
        "healthy: alarms",
        "step: alarms",
        "under alarm",
        "gain",
        "ramp: alarms",
        "of its second half",
    )
    change = samples // 4
    step = np.where(np.arange(samples) < change, 1, 0.7)
    ramp = np.interp(np.arange(samples), [change, samples], [1, 0.7])
    for seed in seeds:
        truth = random_plant(seed, modes=2, states=2 + seed % 3, outputs=2, inputs=1 + seed % 2)
        logged = simulate(truth, 20_000, seed=seed)
        model, inputs = (
            fit(logged.Y, logged.U, dt=truth.dt).model,
            simulate(truth, samples, seed=100 + seed).U,
        )
        (healthy, _), (stepped, after), (ramped, during) = (
            _watched(
                model,
                np.column_stack(
                    [inputs, simulate(truth, samples, inputs * gain[:, None], seed=200 + seed).Y]
                ),
            )
            for gain in (np.ones(samples), step, ramp)
        )
        gain = next((each.size for alarm in stepped for each in alarm.changes if each.kind == "gain"), "")
        covered = f"{after[change:].mean():.1%}", f"{during[(change + samples) // 2 :].mean():.1%}"
        row(seed, len(healthy), len(stepped), covered[0], gain, len(ramped), covered[1])


def short() -> None:
    header(
        "100 fits to 500 samples of white noise", "runs with an alarm before", "after", "with more than one"
    )
    before = after = several = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        model = fit(rng.normal(size=500)).model
        alarms, alarmed = _watched(model, rng.normal(size=(4000, 1)) + (np.arange(4000) >= 2000)[:, None])
        before, after = before + alarmed[:2000].any(), after + alarmed[2000:].any()
        several += len(alarms) > 1
    row("A step of 1σ, half way through 4,000 samples", before, after, several)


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


TABLES = {
    "quiet": quiet,
    "changes": changes,
    "slow": slow,
    "fitted": fitted,
    "short": short,
    "billion": billion,
}

if __name__ == "__main__":
    main("alarms", TABLES)
