"""Sets the discount and the alarm thresholds, from samples that the model was not fitted to."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
from scipy.signal import lfilter

from lpha_stream.arrays import Array
from lpha_stream.inference.detector import ideal_calibration
from lpha_stream.kernels.detection import MEAN_RATES, RATES
from lpha_stream.learning.climbing import Stopping
from lpha_stream.learning.em import refine
from lpha_stream.learning.maximisation import Freedom, weak_prior
from lpha_stream.learning.segments import Segment, between, count, evidence, filtered
from lpha_stream.learning.structure import FOLDS
from lpha_stream.model.model import Calibration, Model

_DISCOUNTS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.05)
_CLEAR_GAIN = 0.97  # of the log loss, for a discount to be worth having
_MOST_SAMPLES = 200_000
_REFIT = Stopping(iterations=3, gain=0.0)

Fold = tuple[Model, list[Segment]]


def cross_fit(model: Model, segments: Sequence[Segment], free: Freedom, pool: Executor) -> list[Fold]:
    """For each fold, the model refitted without it, and its samples. Whole logs are held out if there are enough."""
    segments = (
        between(segments, 0, _MOST_SAMPLES)
        if count(segments) > _MOST_SAMPLES and segments[0].labels is None
        else segments
    )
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
    """Real residuals are correlated, so each sample is less evidence than it seems. Labels show how much less."""

    def loss(fold: Fold, discount: float) -> float:
        model, segments = fold
        labels = np.concatenate([segment.labels for segment in segments])
        probabilities = filtered(model.replace(discount=discount), segments).condition_probabilities
        return float(-np.log(probabilities[labels >= 0, labels[labels >= 0]] + 1e-4).sum())

    best, least = 1.0, np.inf
    for discount in _DISCOUNTS:
        total = sum(pool.map(loss, folds, [discount] * len(folds)))
        if total < (_CLEAR_GAIN * least - 3 if best == 1 else least):
            best, least = discount, total
        elif total > 1.05 * least:
            break
    return best


def calibrate(model: Model, folds: Sequence[Fold], false_alarms_per_hour: float) -> Calibration:
    """Each statistic's spread is what it showed on the held-out samples, but never less than the ideal one."""
    ideal = ideal_calibration(model, false_alarms_per_hour)
    residuals = []
    for fitted, segments in folds:
        for segment in segments:
            found = evidence(fitted.replace(discount=model.discount), [segment])
            residuals.append(np.where(np.isnan(segment.Y), np.nan, found.residuals))
    centre, spread = np.array(ideal.centre), np.array(ideal.spread)
    worst = 0.0
    for o in range(len(model.outputs)):
        series = [each[np.isfinite(each[:, o]), o] for each in residuals]
        for k, rate in enumerate(RATES):
            features = series if k < len(MEAN_RATES) else [np.abs(each) for each in series]
            centre[o, k] = 0.0 if k < len(MEAN_RATES) else np.concatenate(features).mean()
            averages = np.concatenate([_average(each - centre[o, k], rate) for each in features])
            spread[o, k] = max(spread[o, k], np.sqrt(np.mean(averages**2)))
            worst = max(worst, (np.abs(averages) if k < len(MEAN_RATES) else averages).max() / spread[o, k])
    return ideal._replace(
        unknown=round(max(ideal.unknown, 1.1 * worst), 3),
        fault=round(ideal.fault, 3),
        centre=_table(centre),
        spread=_table(spread),
    )


def _average(values: Array, rate: float) -> Array:
    return np.asarray(lfilter([rate], [1, rate - 1], values))


def _table(values: Array) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(row) for row in values.round(4).tolist())
