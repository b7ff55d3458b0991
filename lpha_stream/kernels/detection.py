"""The statistics behind the alarms, and the sample at which each alarm starts or ends. See docs/alarms.md."""

import math

from lpha_stream.kernels.compiling import inlined, kernel
from lpha_stream.kernels.filtering import SUMMARY, Table
from lpha_stream.kernels.records import Record, View, floats, integers
from lpha_stream.kernels.residuals import MEAN_RATES, STATISTICS, follow_residuals

UNKNOWN, SILENT, FROZEN, FAULTS = range(4)
"""Places in `active`. Each condition has one of its own, from FAULTS on."""

_CLEAR = 0.5  # of the threshold
_SILENT_PERIODS = 10.0
_FROZEN_RUN, _FROZEN_MARGIN, _MOVES = 25, 4, 10
_DRIVEN = 9.0  # times an input's noise


def detector_record(modes: int, conditions: int, inputs: int, outputs: int) -> Record:
    channels, alarms = inputs + outputs, FAULTS + conditions
    return Record(
        # Settings.
        condition=integers(modes),
        is_fault=integers(conditions),
        centre=floats(outputs, STATISTICS),
        spread=floats(outputs, STATISTICS),
        middle=floats(outputs),
        wander=floats(outputs),
        leeway=floats(outputs),
        precision=floats(outputs, outputs),
        joint=floats(len(MEAN_RATES)),
        threshold=floats(),
        usual=floats(modes),  # each mode's share of its pool, or all 0 if the modes are not pooled
        pool=integers(modes),
        cushion=floats(),  # degrees of freedom, for the weight of a jolt; or 0
        fault_evidence=floats(),
        settling=floats(),  # samples
        raise_after=integers(),
        clear_after=integers(),
        timeout=floats(),  # seconds
        input_noise=floats(inputs),
        # The alarms, and for how many samples the case for each has been building.
        active=integers(alarms),
        building=integers(alarms),
        evidence=floats(alarms),
        streak=integers(alarms),
        age=floats(),  # samples since the run began
        # unknown
        average=floats(outputs, STATISTICS),
        alone=floats(modes, outputs, STATISTICS),
        offset=floats(outputs),  # this run's own mean residual
        offset_age=floats(outputs),
        deviation=floats(STATISTICS, outputs),  # the averages, in spreads
        share=floats(modes),
        score=floats(outputs),
        # silent and frozen
        started=integers(),
        heard=floats(channels),
        interval=floats(channels),
        last=floats(channels),
        run=integers(outputs),
        longest_run=integers(outputs),
        moves=integers(outputs),
        driven=integers(outputs),
        input_then=floats(outputs, inputs),  # when each output last moved
        # Workspace.
        prior=floats(conditions),
        posterior=floats(conditions),
        residual=floats(outputs),
        weight=floats(),
    )


@inlined
def _watch_faults(d: Record, estimate: View, evidence: View) -> bool:
    """A cumulative sum of each fault's log-likelihood ratio against health, in which transitions play no part."""
    for c in range(len(d.prior)):
        d.prior[c] = d.posterior[c] = 1e-300
    healthy_prior = healthy_posterior = 1e-300
    for mode in range(len(d.condition)):
        c = d.condition[mode]
        d.prior[c] += evidence[mode]
        d.posterior[c] += estimate[SUMMARY + mode]
        if not d.is_fault[c]:
            healthy_prior += evidence[mode]
            healthy_posterior += estimate[SUMMARY + mode]
    changed, d.age = False, d.age + 1.0
    for c in range(len(d.prior)):
        if not d.is_fault[c]:
            continue
        alarm = FAULTS + c
        ratio = math.log(d.posterior[c] / d.prior[c] * (healthy_prior / healthy_posterior))
        ratio *= d.age / (d.age + d.settling)
        d.evidence[alarm] = min(max(d.evidence[alarm] + ratio, 0.0), d.fault_evidence)
        d.building[alarm] = d.building[alarm] + 1 if d.evidence[alarm] else 0
        if d.active[alarm]:
            d.streak[alarm] = d.streak[alarm] + 1 if d.posterior[c] < 0.1 else 0
            flip = d.streak[alarm] >= d.clear_after and d.evidence[alarm] < 0.5 * d.fault_evidence
            flip |= d.streak[alarm] >= 3 * d.clear_after  # Another fault has taken its place.
        else:
            d.streak[alarm] = d.streak[alarm] + 1 if d.posterior[c] > 0.5 else 0
            flip = d.streak[alarm] >= d.raise_after and d.evidence[alarm] >= d.fault_evidence
        if flip:
            d.active[alarm], d.streak[alarm], changed = 1 - d.active[alarm], 0, True
    return changed


@inlined
def _watch_unknown(d: Record, y: View, estimate: View, evidence: View) -> bool:
    worst = follow_residuals(d, y, estimate, evidence)
    d.evidence[UNKNOWN] = worst
    d.building[UNKNOWN] = d.building[UNKNOWN] + 1 if worst > _CLEAR * d.threshold else 0
    return _set(d, UNKNOWN, worst > d.threshold * (_CLEAR if d.active[UNKNOWN] else 1.0))


@inlined
def _watch_frozen(d: Record, y: View, u: View) -> bool:
    """A reading that repeats for far longer than it ever has, while the robot is driven."""
    nu, moving, longest = len(u), False, 0
    for o in range(len(y)):
        moving |= abs(y[o] - d.last[nu + o]) > 0.0
    for o in range(len(y)):
        if y[o] == d.last[nu + o]:
            d.driven[o] |= moving and not nu
            for j in range(nu):
                d.driven[o] |= (u[j] - d.input_then[o, j]) ** 2 > _DRIVEN * d.input_noise[j]
            d.run[o] += d.driven[o]
        elif not math.isnan(y[o]):
            if not is_frozen(d, o):
                d.longest_run[o] = max(d.longest_run[o], d.run[o])
            d.run[o], d.driven[o], d.moves[o], d.last[nu + o] = 0, 0, d.moves[o] + 1, y[o]
            for j in range(nu):
                d.input_then[o, j] = u[j]
        longest = max(longest, d.run[o] if is_frozen(d, o) else 0)
    d.building[FROZEN] = d.evidence[FROZEN] = longest
    return _set(d, FROZEN, longest > 0)


@kernel
def is_frozen(d: Record, o: int) -> bool:
    return bool(d.moves[o] >= _MOVES and d.run[o] >= max(_FROZEN_RUN, _FROZEN_MARGIN * d.longest_run[o]))


@kernel
def silent_from(d: Record, c: int) -> float:
    """The time from which channel c is overdue."""
    return float(d.heard[c] + max(d.timeout, _SILENT_PERIODS * d.interval[c]))


@kernel
def watch_silence(d: Record, now: float) -> bool:
    silent = False
    for c in range(len(d.heard)):
        silent |= now > silent_from(d, c)
    if d.active[SILENT] and not silent:  # Another run begins.
        d.age = 0.0
        for o in range(len(d.score)):
            d.offset_age[o] = 0.0
    return _set(d, SILENT, silent)


@inlined
def _hear(d: Record, c: int, time: float, value: float) -> None:
    if not d.started or time < d.heard[c]:
        d.heard[c] = time
    if not math.isnan(value):
        d.interval[c] += 0.5 * (
            min(time - d.heard[c], 2.0 * d.interval[c] + d.timeout / _SILENT_PERIODS) - d.interval[c]
        )
        d.heard[c] = time


@inlined
def _set(d: Record, alarm: int, active: bool) -> bool:
    changed = d.active[alarm] != active
    d.active[alarm] = active
    return bool(changed)


@kernel
def watch(d: Record, ticks: tuple[Table, Table, Table], estimates: Table, evidence: Table, first: int) -> int:
    """Takes the ticks (time, Y, U) from `first`, until an alarm changes. Returns the next one to take."""
    time, Y, U = ticks
    for t in range(first, len(time)):
        if d.started and not d.active[SILENT] and watch_silence(d, time[t]):
            return t
        observed = False
        for o in range(Y.shape[1]):
            _hear(d, U.shape[1] + o, time[t], Y[t, o])
            observed |= not math.isnan(Y[t, o])
        for j in range(U.shape[1]):
            _hear(d, j, time[t], U[t, j])
        d.started = 1
        changed = observed and d.active[SILENT] and watch_silence(d, time[t])
        if observed:
            changed |= _watch_faults(d, estimates[t], evidence[t])
            changed |= _watch_unknown(d, Y[t], estimates[t], evidence[t])
            changed |= _watch_frozen(d, Y[t], U[t])
        if changed:
            return t + 1
    return len(time)
