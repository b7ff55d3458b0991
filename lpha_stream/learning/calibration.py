"""Sets the discount and the alarm thresholds, from samples that the model was not fitted to."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from scipy.signal import lfilter

from lpha_stream.arrays import Array
from lpha_stream.inference.detector import detector, ideal_calibration
from lpha_stream.inference.estimates import Evidence
from lpha_stream.kernels.detection import FAULTS, MEAN_RATES, RATES, watch
from lpha_stream.learning.climbing import Stopping
from lpha_stream.learning.em import refine
from lpha_stream.learning.maximisation import Freedom, weak_prior
from lpha_stream.learning.segments import Segment, between, count, evidence, filtered, runs
from lpha_stream.learning.structure import FOLDS
from lpha_stream.model.model import Calibration, Model

_DISCOUNTS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.05)
_CLEAR_GAIN = 0.97  # of the Brier score, for a discount to be worth having
_REFIT = Stopping(iterations=3, gain=0.0)
_WINDOWS_TO_MEASURE = 10  # independent values of an average, for its spread to be known
_ODD_LOGS = 0.1  # the share of the logs that may hold trouble which nobody labelled
_FAULT_LEVELS = np.geomspace(1, 6, 13)  # times the evidence that independent samples would need
_MAIN = 1  # the statistic that shows a lasting shift soonest
_UNUSED = 100.0  # a spread that no statistic can reach
_WANDER = 10.0  # times the variance that independent samples would leave in a weight

Fold = tuple[Model, list[Segment]]
HeldOut = list[tuple[Segment, Evidence]]


def cross_fit(model: Model, segments: Sequence[Segment], free: Freedom, pool: Executor) -> list[Fold]:
    """Each fold's samples, and the model refitted without them. Whole logs are held out if there are enough."""
    if len(segments) < 2 * FOLDS:
        edges = np.linspace(0, count(segments), FOLDS + 1).astype(int)
        parts = [between(segments, *edges[f : f + 2]) for f in range(FOLDS)]
    else:
        ordered = sorted(segments, key=lambda segment: 0 if segment.labels is None else segment.labels[-1])
        parts = [ordered[f::FOLDS] for f in range(FOLDS)]

    def without(f: int) -> Fold:
        others = [segment for g, part in enumerate(parts) if g != f for segment in part]
        return refine(model, others, weak_prior(model, len(model.outputs) + 1), free, _REFIT)[0], parts[f]

    return list(pool.map(without, range(FOLDS)))


def best_discount(folds: Sequence[Fold], pool: Executor) -> float:
    """Real residuals are correlated, so a sample is less evidence than it seems. Labels show how much less."""

    def brier_score(fold: Fold, discount: float) -> float:
        model, segments = fold
        labels = np.concatenate([segment.labels for segment in segments])
        probabilities = filtered(model.replace(discount=discount), segments).condition_probabilities
        return float(
            np.square(probabilities - (labels[:, None] == np.arange(len(model.conditions))))[
                labels >= 0
            ].sum()
        )

    best, least = 1.0, np.inf
    for discount in _DISCOUNTS:
        total = sum(pool.map(brier_score, folds, [discount] * len(folds)))
        if total < _CLEAR_GAIN * least - 1:
            best, least = discount, total
        elif total > least:
            break
    return best


def calibrate(
    model: Model, folds: Sequence[Fold], false_alarms_per_hour: float, notes: list[str]
) -> Calibration:
    held_out = [
        (segment, evidence(fitted.replace(discount=model.discount), [segment]))
        for fitted, segments in folds
        for segment in segments
    ]
    ideal = ideal_calibration(model, false_alarms_per_hour)
    middle, wander = _wander(np.concatenate([segment.Y for segment, _ in held_out]))
    centre, spread, peaks = _spreads(ideal, held_out)
    # A statistic with heavier tails than the normal's is widened until no stretch would set it off. The main
    # one may go off in a few, or else one unlabelled incident in the logs would blind the alarm.
    usual = 1.05 * peaks.max(axis=0)
    usual[_MAIN] = np.quantile(peaks[:, _MAIN], 1 - _ODD_LOGS)
    widening = np.maximum(usual / ideal_calibration(model).unknown, 1.0)
    spread, peaks, threshold = spread * widening, (peaks / widening).max(axis=1), ideal.unknown
    if odd := int((peaks > threshold).sum()):
        notes.append(
            f"{odd} of {len(peaks)} held-out stretches would raise `unknown`. Replay the logs to see where."
        )
    calibration = Calibration(
        false_alarms_per_hour,
        _short(threshold),
        _short(ideal.fault),
        _short(centre),
        _short(spread),
        tuple(middle.tolist()),
        _short(wander),
    )
    if (
        (model.tails or model.discount < 1)
        and any(mode.fault for mode in model.modes)
        and held_out[0][0].labels is not None
    ):
        levels = ideal.fault * model.discount * _FAULT_LEVELS
        mistakes = [_mistakes(model, calibration._replace(fault=level), held_out) for level in levels]
        # A few logs give a ragged count, so neighbouring levels vote.
        smoothed = np.convolve(np.pad(mistakes, 2, "edge"), [1, 2, 3, 2, 1], "valid")
        calibration = calibration._replace(fault=_short(levels[smoothed.argmin()]))
    return calibration


def _spreads(ideal: Calibration, held_out: HeldOut) -> tuple[Array, Array, Array]:
    """Each statistic's centre and spread, never below the ideal; and its peak in each stretch, in spreads."""
    centre, spread, peaks = (
        np.array(ideal.centre),
        np.array(ideal.spread),
        np.zeros((len(held_out), len(RATES))),
    )
    for o in range(len(centre)):
        residuals = [found.residuals[np.isfinite(segment.Y[:, o]), o] for segment, found in held_out]
        if not (samples := sum(map(len, residuals))):
            continue
        for k, rate in enumerate(RATES):
            is_size = k >= len(MEAN_RATES)
            features = list(map(np.abs, residuals)) if is_size else residuals
            centre[o, k] = np.concatenate(features).mean() * is_size
            averages = [
                lfilter([rate], [1, rate - 1], np.append(0.0, each - centre[o, k])) for each in features
            ]
            spread[o, k] = max(spread[o, k], np.sqrt(np.mean(np.concatenate(averages) ** 2)))
            if samples * rate / 2 < _WINDOWS_TO_MEASURE and k not in (0, len(MEAN_RATES)):
                spread[o, k] = _UNUSED
            largest = np.array([(each if is_size else np.abs(each)).max() for each in averages])
            peaks[:, k] = np.maximum(peaks[:, k], largest / spread[o, k])
    return centre, spread, peaks


def _wander(Y: Array) -> tuple[Array, Array]:
    """A short log does not show where a slow channel, such as a temperature, may go while all is well."""
    middle, deviations = np.nanmean(Y, axis=0), np.nan_to_num(Y - np.nanmean(Y, axis=0))
    variance = deviations.var(axis=0) + 1e-300
    slow_share = lfilter([MEAN_RATES[1]], [1, MEAN_RATES[1] - 1], deviations, axis=0).var(axis=0) / variance
    return middle, slow_share * np.sqrt(_WANDER / len(Y) / variance)


def _mistakes(model: Model, calibration: Calibration, held_out: HeldOut) -> float:
    """False `fault` alarms and missed faults. A late alarm counts as part of a miss."""
    is_fault = np.append(
        np.bincount(model.condition_of_mode, [mode.fault for mode in model.modes]) > 0, False
    )
    mistakes = 0.0
    for segment, found in held_out:
        assert segment.labels is not None
        d, alarmed, stop = detector(model, calibration), np.zeros(len(segment.Y), bool), 0
        ticks = model.dt * np.arange(len(alarmed), dtype=np.float64), segment.Y, segment.U
        while stop < len(alarmed):
            stop = watch(d, ticks, found.estimates.rows, found.table, stop)
            alarmed[max(stop - 1, 0) :] = d.active[FAULTS:].any()
        faulty = is_fault[segment.labels]
        mistakes += sum(segment.labels[start] >= 0 and not faulty[start] for start, _ in runs(alarmed))
        for start, end in runs(faulty):
            mistakes += 0.5 * (1 - alarmed[start:end].mean()) + 0.5 * (not alarmed[start:end].any())
    return mistakes


def _short(values: Array | float) -> Any:
    """Tuples of numbers with four digits, for a file that people read."""
    return tuple(map(_short, values)) if isinstance(values, np.ndarray) else float(f"{values:.4g}")
