"""Slow, obvious twins of the detectors, in plain NumPy."""

import numpy as np


def ewma(values, weights, span):
    """Each average as an explicit weighted sum of all the values so far, and the sum of its weights."""
    rates = 2 / (span + 1) * weights
    averages, totals = np.zeros_like(values), np.zeros_like(values)
    for t in range(len(values)):
        later = np.vstack([np.cumprod(1 - rates[t:0:-1], axis=0)[::-1], np.ones_like(rates[:1])])
        shares = rates[: t + 1] * later
        averages[t], totals[t] = (shares * values[: t + 1]).sum(axis=0), shares.sum(axis=0)
    return averages, totals


def departures(values, weights, chart):
    average, filled = ewma(values, weights, chart.span)
    if chart.against == "training":
        return average
    slow, slow_filled = ewma(values, weights / 16, chart.span)
    return average - filled * np.divide(slow, slow_filled, out=np.zeros_like(slow), where=slow_filled > 0)


def statistics(z, correlation, given):
    """The largest standardised error of regressing one tested channel on all the others, and Hotelling's T."""
    errors = []
    for i in np.flatnonzero(~given):
        others = np.arange(len(z)) != i
        slope = np.linalg.solve(correlation[np.ix_(others, others)], correlation[others, i])
        errors.append(abs(z[i] - slope @ z[others]) / np.sqrt(1 - slope @ correlation[others, i]))
    explained = z[given] @ np.linalg.solve(correlation[np.ix_(given, given)], z[given])
    return max(errors), np.sqrt(z @ np.linalg.solve(correlation, z) - explained)


def reference_features(Y, U, calibration):
    """(samples, features, channels), and the gain's weight. For complete readings, none of them a jolt."""
    weights, noise, ny = np.array(calibration.reference), np.array(calibration.noise), Y.shape[1]
    lags = weights.shape[1] // (ny + U.shape[1])
    low, high = np.array(calibration.low), np.array(calibration.high)
    values, gain_weights = np.zeros((len(Y), 4, len(low))), np.zeros(Y.shape)
    for t in range(lags, len(Y)):
        terms = np.concatenate([np.append(Y[t - 1 - k], U[t - k]) for k in range(lags)])
        drive = weights[:, :-1] @ np.concatenate([np.append(0 * Y[t], U[t - k]) for k in range(lags)])
        e = (Y[t] - weights @ np.append(terms, 1)) / noise
        w = (1 + np.mean(e**2) / 4) ** -0.5
        values[t, :3, :ny] = w * e, np.log(0.3 + np.abs(e)), w * e * np.sign(drive)
        values[t, 3] = np.clip((np.append(Y[t], U[t]) - low) / (high - low), 0, 1)
        working = [each for each in calibration.regimes if each.rest != U[t].any()]
        regime = min(working, key=lambda each: np.linalg.norm(values[t, 3, ny:] - each.inputs))
        values[t] -= regime.centre
        gain_weights[t] = w * drive**2 / (drive**2 + noise**2)
    return values, gain_weights


def cusum(ratios):
    """Page's statistic: the largest sum of the latest ratios, or zero."""
    return np.array([max(0, *np.cumsum(ratios[t::-1])) for t in range(len(ratios))])


def envelope(residuals, drives):
    """Each block's score, against all the blocks but the one before it."""
    size = np.exp(np.log(0.3 + np.abs(residuals)).reshape(-1, 32).mean(axis=1))
    drive = np.abs(drives).reshape(-1, 32).mean(axis=1)
    allowed = [
        3 * max(1, *size[: b - 1]) * max(1, drive[b] / max(1, *drive[: b - 1])) for b in range(2, len(size))
    ]
    return size[2:] / allowed


def driven_repeats(y, u, step):
    """At each sample, for how many the reading has repeated since the input left where it was at its last move."""
    found = []
    for t in range(len(y)):
        moved = next((k for k in range(t, 0, -1) if y[k] != y[k - 1]), 0)
        driven = [k for k in range(moved + 1, t + 1) if abs(u[k] - u[moved]) > step]
        found.append(t + 1 - driven[0] if driven else 0)
    return np.array(found)
