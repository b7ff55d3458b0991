"""The hybrid filter: for each sample, branch and merge, run a Kalman step, weigh, and prune."""

import math

import numpy as np
from numpy.typing import NDArray

from lpha_stream.kernels.compiling import inlined, kernel
from lpha_stream.kernels.hypotheses import merge, prune, weigh_guards
from lpha_stream.kernels.kalman import dot, observe, sandwich
from lpha_stream.kernels.lanes import exp, if_above, least, maximum, minimum, sqrt, total
from lpha_stream.kernels.readings import input_doubt, take_inputs, take_outputs
from lpha_stream.kernels.records import Record, View

Table = NDArray[np.float64]

# Ratios to an output's noise. A prediction vaguer than the ceiling has run away, as an unstable
# plant's does while it is unobserved, and the belief starts again.
_VARIANCE_FLOOR = 1e-14
_VARIANCE_CEILING = 1e15
# However strong the evidence against a possible hypothesis, later evidence can still bring it back.
_LEAST_WEIGHT = 1e-100
_RULED_OUT = 1e6

SUMMARY = 2
"""A row of estimates is: log-likelihood, skipped readings, mode probabilities, x and, given room, P."""


@inlined
def _start(f: Record, now: Record, b: int) -> None:
    now.weight[b] = f.initial[b]
    for i in range(len(f.x)):
        now.x_before[b, i] = f.mu[b, i]
        for j in range(len(f.x)):
            now.P_before[b, i, j] = f.V[b, i, j]


@inlined
def _predict(f: Record, now: Record, b: int) -> bool:
    """Sets z and Z. Returns whether they are fit to use."""
    F, H, noise, z, Z = f.F[b], f.H[b], f.noise[b], now.z[b], now.Z[b]
    sandwich(F, now.P_before[b], f.FP, Z)
    for i in range(len(z)):
        z[i] = dot(F[i], now.x_before[b]) + dot(H[i], now.u)
        for j in range(i + 1):
            Z[i, j] += noise[i, j]
    if now.guessed:
        for k in range(len(f.last_input)):
            doubt = input_doubt(f, k)
            for i in range(len(z)):
                for j in range(i + 1):
                    Z[i, j] += H[i, k] * H[j, k] * doubt
    runaways = 0.0
    for o in range(len(f.y)):
        runaways += if_above(_VARIANCE_CEILING * f.output_noise[o], Z[o, o] + 0.0 * z[o], 0.0, 1.0)
    return bool(total(runaways) == 0.0)


@inlined
def _update(f: Record, now: Record, b: int, widening: float) -> None:
    z, Z, ny = now.z[b], now.Z[b], len(f.y)
    distance, density = 0.0, 1.0
    for o in range(ny):
        error, precision = 0.0, 0.0
        if not math.isnan(f.y[o]):
            error, precision = observe(z, Z, o, f.y[o], _VARIANCE_FLOOR * f.output_noise[o])
            distance += error * error * precision
            density *= sqrt(precision * f.output_noise[o])
        now.error[b, o], now.precision[b, o] = error, precision
    f.distance[b], f.density[b] = if_above(now.weight[b], 0.0, distance, math.inf), density
    if widening > 1.0:
        for i in range(ny, len(z)):
            for j in range(ny, i + 1):
                Z[i, j] *= widening


@inlined
def _weigh(f: Record, now: Record) -> None:
    """Bayes' rule: equation (13) of Blackmore et al. Distances count from the least, so nothing underflows."""
    weight, nearest, evidence = now.weight, math.inf, 0.0
    for b in range(len(weight)):
        nearest = minimum(nearest, f.distance[b])
    offset = least(nearest)
    for b in range(len(weight)):
        weight[b] *= f.density[b] * exp(0.5 * (offset - f.distance[b]))
        evidence += weight[b]
    scale = 1.0 / max(total(evidence), 1e-300)
    for b in range(len(weight)):
        weight[b] = if_above(math.inf, f.distance[b], maximum(weight[b] * scale, _LEAST_WEIGHT), 0.0)
    for o in range(len(f.y)):
        offset += 0.0 if math.isnan(f.y[o]) else f.log_scale[o]
    now.log_likelihood -= math.log(scale) + 0.5 * offset


@inlined
def step(f: Record, guards: Record, tape: Record, y: View, u: View) -> Record:
    """Filters one sample onto the next row of the tape, and returns that row."""
    before = tape[f.cursor]
    f.cursor = f.cursor + 1 if f.cursor + 1 < len(tape) else 0
    now = tape[f.cursor]
    take_inputs(f, now, u)
    now.age, f.fresh = 0 if f.fresh else before.age + 1, 0
    if len(f.constant) and now.age:
        weigh_guards(f, guards, before, now)
    b = 0
    while b < len(now.weight):
        if now.age:
            merge(f, before, now, b)
        else:
            _start(f, now, b)
        if _predict(f, now, b) or not now.age:
            b += 1
        else:
            now.age, b = 0, 0
    widening = take_outputs(f, now, y)
    for b in range(len(now.weight)):
        _update(f, now, b, widening)
        if len(y) > len(f.y):
            mismatch = f.condition[b] - y[len(f.y)]
            f.distance[b] += if_above(mismatch * mismatch, 0.0, _RULED_OUT, 0.0)
    _weigh(f, now)
    if f.keep:
        prune(f, now)
    return now


@inlined
def report(f: Record, belief: Record, row: View) -> None:
    """Sums a belief's hypotheses into one row of estimates."""
    modes, nx, ny, weight = len(f.transition[0, 0]), len(f.x), len(f.y), belief.weight
    x, P = SUMMARY + modes, SUMMARY + modes + nx
    row[0], row[1] = belief.log_likelihood, belief.skipped
    for mode in range(modes):
        probability = 0.0
        for group in range(len(f.code)):
            probability += weight[0, group * modes + mode]
        row[SUMMARY + mode] = probability
    for i in range(nx):
        mean = 0.0
        for b in range(len(weight)):
            mean += weight[b] * belief.z[b, ny + i]
        row[x + i] = total(mean)
    if len(row) > P:
        for i in range(nx):
            for j in range(i + 1):
                moment = 0.0
                for b in range(len(weight)):
                    spread = (belief.z[b, ny + i] - row[x + i]) * (belief.z[b, ny + j] - row[x + j])
                    moment += weight[b] * (belief.Z[b, ny + i, ny + j] + spread)
                row[P + i * nx + j] = row[P + j * nx + i] = total(moment)


@kernel
def run(f: Record, guards: Record, tape: Record, Y: Table, U: Table, estimates: Table) -> None:
    """Filters Y (samples, outputs) and U (samples, inputs), writing a row of estimates for each sample.

    Y may have one more column: the index of each sample's condition, or NaN where that is not known.
    """
    for t in range(len(Y)):
        report(f, step(f, guards, tape, Y[t], U[t]), estimates[t])
