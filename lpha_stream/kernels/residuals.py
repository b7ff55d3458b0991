"""The statistics behind `unknown`: moving averages of each output's residual, and of its size."""

import math

from lpha_stream.kernels.compiling import inlined, kernel, shared
from lpha_stream.kernels.filtering import SUMMARY, Table
from lpha_stream.kernels.kalman import dot
from lpha_stream.kernels.records import Record, View

MEAN_RATES = (1 / 4, 1 / 16, 1 / 64, 1 / 256)
SIZE_RATES = (1 / 16, 1 / 64, 1 / 256)
RATES = MEAN_RATES + SIZE_RATES
STATISTICS = len(RATES)

_MEANS = len(MEAN_RATES)
_CAP = 1.5  # times the threshold
_IN_PLAY = 0.05  # the recent probability from which one mode alone may explain the residuals
_MOST_WANDER = 2.0
_RULED_OUT = 2.5  # spreads
_OFFSET_PRIOR, _OFFSET_MEMORY = 5.0, 128.0  # samples


@inlined
def _take_residuals(d: Record, y: View, estimate: View, evidence: View) -> None:
    """Sets d.residual, and d.weight, which is low for a jolt that shakes every output."""
    modes, ny, pooled = len(d.share), len(d.score), d.usual[0] > 0.0
    for o in range(ny):
        d.residual[o] = 0.0 if pooled else evidence[modes + ny + o]
    if pooled:
        for pool in range(len(d.posterior)):
            d.posterior[pool] = 0.0
        for mode in range(modes):
            d.posterior[d.pool[mode]] += estimate[SUMMARY + mode]
        for mode in range(modes):
            share = d.posterior[d.pool[mode]] * d.usual[mode]
            for o in range(ny):
                d.residual[o] += share * evidence[modes + (2 + mode) * ny + o]
    expected = found = d.cushion
    for o in range(ny if d.cushion else 0):
        if not math.isnan(y[o]):
            expected, found = expected + 1.0, found + d.residual[o] ** 2
    d.weight = math.sqrt(expected / found) if d.cushion else 1.0


@inlined
def _score(d: Record, o: int, reading: float, evidence: View) -> float:
    """Updates output o's averages, and returns the most spreads by which one is off."""
    modes, ny, worst = len(d.share), len(d.score), 0.0
    for k in range(STATISTICS):
        rate, spread = RATES[k], d.spread[o, k]
        if k < _MEANS and d.wander[o]:
            spread = math.sqrt(spread**2 + min(d.wander[o] * abs(reading - d.middle[o]), _MOST_WANDER) ** 2)
        low, high = -_CAP * d.threshold * spread, _CAP * d.threshold * spread
        if rate < MEAN_RATES[1]:  # A slow average may not remember what the recent residuals rule out.
            recent = 1 if k < _MEANS else _MEANS
            low = max(low, min(d.average[o, recent] - _RULED_OUT * d.spread[o, recent], 0.0))
            high = min(high, max(d.average[o, recent] + _RULED_OUT * d.spread[o, recent], 0.0))
        feature = _feature(d, o, k, d.residual[o])
        d.average[o, k] = min(max(d.average[o, k] + rate * (feature - d.average[o, k]), low), high)
        off = abs(d.average[o, k]) if k < _MEANS else d.average[o, k]
        for mode in range(modes if modes > 1 else 0):
            feature = _feature(d, o, k, evidence[modes + (2 + mode) * ny + o])
            alone = d.alone[mode, o, k] = d.alone[mode, o, k] + rate * (feature - d.alone[mode, o, k])
            if d.share[mode] > _IN_PLAY and modes == len(d.prior) and not d.usual[0]:
                off = min(off, abs(alone) if k < _MEANS else alone)
        d.deviation[k, o] = math.copysign(off / spread, d.average[o, k])
        worst = max(worst, off / spread)
    return worst


@inlined
def _feature(d: Record, o: int, k: int, residual: float) -> float:
    feature = d.weight * residual - d.offset[o] if k < _MEANS else abs(residual - d.offset[o])
    return float(feature - d.centre[o, k])


@inlined
def _joint_score(d: Record) -> float:
    """How far the outputs' means are off together, on the scale of the threshold."""
    ny, worst = len(d.score), 0.0
    for k in range(_MEANS):
        if d.joint[k]:
            distance = 0.0
            for o in range(ny):
                distance += d.deviation[k, o] * dot(d.precision[o], d.deviation[k])
            worst = max(worst, d.threshold * (math.sqrt(max(distance, 0.0) / ny) - 1.0) / d.joint[k])
    return worst


@inlined
def _learn_offset(d: Record, o: int) -> None:
    d.offset_age[o] = min(d.offset_age[o] + 1.0, _OFFSET_MEMORY)
    offset = d.offset[o] + (d.weight * d.residual[o] - d.offset[o]) / (d.offset_age[o] + _OFFSET_PRIOR)
    d.offset[o] = min(max(offset, -d.leeway[o]), d.leeway[o])


@shared
def follow_residuals(d: Record, y: View, estimate: View, evidence: View) -> float:
    """Takes one sample. Returns the most spreads by which any average is off."""
    _take_residuals(d, y, estimate, evidence)
    worst = 0.0
    for mode in range(len(d.share)):
        d.share[mode] += MEAN_RATES[1] * (evidence[mode] - d.share[mode])
    for o in range(len(d.score)):
        if not math.isnan(y[o]):
            d.score[o] = _score(d, o, y[o], evidence)
        worst = max(worst, d.score[o])
    together = _joint_score(d)
    for o in range(len(d.score)):
        if d.leeway[o] and not math.isnan(y[o]) and max(d.score[o], together) < d.threshold:
            _learn_offset(d, o)
        elif d.score[o] >= d.threshold and d.offset[o] * d.average[o, 1] > 0.0:
            d.offset[o] = 0.0  # It was the start of the trouble.
    return max(worst, together)


@kernel
def trace(d: Record, Y: Table, estimates: Table, evidence: Table, found: Table) -> None:
    """Sets `found` (samples, outputs, 2 + STATISTICS) to each residual, plain and weighted, and the averages."""
    for t in range(len(Y)):
        follow_residuals(d, Y[t], estimates[t], evidence[t])
        for o in range(len(d.score)):
            found[t, o, 0], found[t, o, 1] = d.residual[o], d.weight * d.residual[o]
            for k in range(STATISTICS):
                found[t, o, 2 + k] = d.average[o, k]
