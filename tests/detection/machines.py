"""Simulated machines that no linear model describes exactly."""

import numpy as np
from scipy.signal import lfilter


def hopper(seed, samples=2400, efficiency=1.0, noise=1.0):
    """Rows of (left, right, height, tilt): a two-rotor craft under feedback, which flies twice and rests between.

    `efficiency` is the left rotor's. Each run has sensor offsets of its own, and gusts are coloured.
    """
    rng, rows = np.random.default_rng(seed), np.zeros((samples, 4))
    flying = np.arange(samples) % 1200 >= 400
    gusts = lfilter([0.02], [1, -0.9], rng.standard_t(5, (samples, 2)), axis=0)
    state, integral, bias = np.zeros(2), np.zeros(2), 0.02 * rng.normal(size=2)
    efficiency = np.broadcast_to(efficiency, samples)
    for t in range(samples):
        integral = integral + 0.05 * state if flying[t] else np.zeros(2)
        lift, turn = -0.8 * (state + 0.02 * rng.normal(size=2)) - integral
        command = flying[t] * np.array([5 + lift + turn, 5 + lift - turn])
        left, right = command * [efficiency[t], 1]
        state = flying[t] * (0.9 * state + 0.2 * np.array([left + right - 10, left - right]) + gusts[t])
        rows[t] = *command, *(state + bias + noise * (0.02 + 0.03 * flying[t]) * rng.normal(size=2))
    return rows


def steps(seed, samples, hold=20):
    return np.repeat(np.random.default_rng(seed).uniform(-5, 5, -(-samples // hold)), hold)[:samples]


def motor(voltage, seed=0, gain=1.0):
    """Rows of (voltage, speed, current)."""
    rng = np.random.default_rng(seed)
    speed = lfilter([0.2], [1, -0.8], gain * voltage + 0.1 * rng.normal(size=len(voltage)))
    current = 0.4 * (voltage - np.append(0, speed[:-1]))
    return np.column_stack(
        [voltage, np.column_stack([speed, current]) + 0.05 * rng.normal(size=(len(voltage), 2))]
    )
