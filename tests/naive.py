"""Slow, obvious twins of the kernels: one joint Gaussian for each sequence of modes."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


class Given(NamedTuple):
    """The posterior of x[-1], and then of (x[k], y[k]) for each k, under one sequence of modes."""

    modes: tuple
    log_weight: float
    mean: np.ndarray
    covariance: np.ndarray


def given_modes(model, modes, Y, U):
    nx, ny = len(model.states), len(model.outputs)
    noise = block_diag(model.V[modes[0]], *(block_diag(model.Q[m], model.R[m]) for m in modes))
    sources = np.eye(len(noise))
    x, on_x = model.mu[modes[0]], sources[:nx]
    means, loadings, readings = [x], [on_x], [np.full(nx, np.nan)]
    for k, m in enumerate(modes):
        first = nx + k * (nx + ny)
        x, on_x = (
            model.A[m] @ x + model.B[m] @ U[k] + model.b[m],
            model.A[m] @ on_x + sources[first : first + nx],
        )
        means += [x, model.C[m] @ x + model.D[m] @ U[k] + model.d[m]]
        loadings += [on_x, model.C[m] @ on_x + sources[first + nx : first + nx + ny]]
        readings += [np.full(nx, np.nan), Y[k]]
    mean, loading, reading = map(np.concatenate, (means, loadings, readings))
    joint, seen = loading @ noise @ loading.T, ~np.isnan(reading)
    if not seen.any():
        return 0.0, mean, joint
    gain = np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen]).T
    likelihood = multivariate_normal.logpdf(reading[seen], mean[seen], joint[np.ix_(seen, seen)])
    return likelihood, mean + gain @ (reading - mean)[seen], joint - gain @ joint[seen]


def enumerate_sequences(model, Y, U, transition=None):
    """Every sequence's posterior, and the log-likelihood. `transition(modes so far)` gives the next row."""
    transition = transition or (lambda modes: model.transitions[0, modes[-1]])
    found = []
    for modes in product(range(len(model.modes)), repeat=len(Y)):
        prior = model.initial[modes[0]] * np.prod([transition(modes[:k])[modes[k]] for k in range(1, len(Y))])
        if prior > 0:
            likelihood, mean, covariance = given_modes(model, modes, Y, U)
            found.append(Given(modes, np.log(prior) + likelihood, mean, covariance))
    total = logsumexp([each.log_weight for each in found])
    return [each._replace(log_weight=each.log_weight - total) for each in found], total


def state_places(model, k):
    nx, ny = len(model.states), len(model.outputs)
    return np.arange(nx) + (0 if k < 0 else nx + k * (nx + ny))


def marginal(model, sequences, k):
    """The mode probabilities, mean and covariance at sample k."""
    weights, at = np.exp([each.log_weight for each in sequences]), state_places(model, k)
    means = np.array([each.mean[at] for each in sequences])
    mean = weights @ means
    covariance = sum(
        weight * (each.covariance[np.ix_(at, at)] + np.outer(x - mean, x - mean))
        for weight, each, x in zip(weights, sequences, means, strict=True)
    )
    return np.bincount([each.modes[k] for each in sequences], weights, len(model.modes)), mean, covariance


def em_step(model, Y, U):
    """Each parameter after one exact iteration."""
    sequences, _ = enumerate_sequences(model, Y, U)
    nx, ny, modes = len(model.states), len(model.outputs), len(model.modes)
    sums = {name: [0.0] * modes for name in ("dynamics", "sensors", "start")}
    counts = np.zeros((modes, modes))
    for each in sequences:
        weight = np.exp(each.log_weight)

        def add(name, mode, places, known, each=each, weight=weight):
            mean = np.concatenate([each.mean[places], known])
            spread = block_diag(each.covariance[np.ix_(places, places)], np.zeros((len(known), len(known))))
            sums[name][mode] = sums[name][mode] + weight * (spread + np.outer(mean, mean))

        add("start", each.modes[0], state_places(model, -1), [1.0])
        for k, m in enumerate(each.modes):
            now = state_places(model, k)
            add("dynamics", m, np.concatenate([now, state_places(model, k - 1)]), [*U[k], 1.0])
            add("sensors", m, np.concatenate([now[-1] + 1 + np.arange(ny), now]), [*U[k], 1.0])
            counts[each.modes[k - 1], m] += weight * (k > 0)

    def regression(name, targets):
        S = np.array(sums[name])
        weights = S[:, :targets, targets:] @ np.linalg.inv(S[:, targets:, targets:])
        return weights, (S[:, :targets, :targets] - weights @ S[:, targets:, :targets]) / S[:, -1:, -1:]

    (W, Q), (H, R), (mu, V) = regression("dynamics", nx), regression("sensors", ny), regression("start", nx)
    found = {"A": W[..., :nx], "B": W[..., nx:-1], "b": W[..., -1], "Q": Q, "mu": mu[..., 0], "V": V}
    found |= {"C": H[..., :nx], "D": H[..., nx:-1], "d": H[..., -1], "R": R}
    return found | {
        "initial": np.array(sums["start"])[:, -1, -1],
        "transitions": [counts / counts.sum(1)[:, None]],
    }


def robust_filter_and_smoother(model, Y, U):
    """One mode with heavy tails, by probabilistic data association and RTS. Two lists of (mean, covariance)."""
    A, B, b, Q, C, D, d, R, x, P = (getattr(model, name)[0] for name in (*"ABbQCDdR", "mu", "V"))
    predicted, updated, filtered = [], [], []
    for y, u in zip(Y, U, strict=True):
        x, P, seen = A @ x + B @ u + b, A @ P @ A.T + Q, ~np.isnan(y)
        predicted.append((x, P))
        e, S = (y - C @ x - D @ u - d)[seen], (C @ P @ C.T + R)[np.ix_(seen, seen)]
        K = P @ C[seen].T @ np.linalg.inv(S)
        w = min(1, (model.tails + len(e)) / (model.tails + e @ np.linalg.solve(S, e)))
        updated.append(P - w * K @ S @ K.T)
        x, P = x + w * K @ e, updated[-1] + w * (1 - w) * np.outer(K @ e, K @ e)
        filtered.append((x, P))
    smoothed = [filtered[-1]]
    for (x, P), (ahead, spread) in zip(filtered[-2::-1], predicted[:0:-1], strict=True):
        G = P @ A.T @ np.linalg.inv(spread)
        # The widening is noise that comes after the update, so the sample before sees the state without it.
        k = len(Y) - len(smoothed)
        H = updated[k] @ np.linalg.inv(filtered[k][1])
        later = filtered[k][0] + H @ (smoothed[0][0] - filtered[k][0])
        later_spread = updated[k] + H @ (smoothed[0][1] - filtered[k][1]) @ H.T
        smoothed.insert(0, (x + G @ (later - ahead), P + G @ (later_spread - spread) @ G.T))
    return filtered, smoothed
