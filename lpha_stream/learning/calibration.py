"""Sets the alarm thresholds, from samples that the model was not fitted to."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import chdtri

from lpha_stream.arrays import Array, diagonal
from lpha_stream.inference.detector import SKEW, chance_per_sample, detector, ideal_calibration
from lpha_stream.kernels.residuals import MEAN_RATES, RATES, STATISTICS, trace
from lpha_stream.learning.fault_evidence import for_faults
from lpha_stream.learning.held_out import Fold, HeldOut
from lpha_stream.learning.segments import evidence, spread_over
from lpha_stream.model.model import Calibration, Model

_WINDOWS_TO_MEASURE = 10  # independent values of an average, for its spread to be known
_ODD_LOGS = 0.1  # the share of the logs that may hold trouble which nobody labelled
_MAIN = 1  # the statistic that shows a lasting shift soonest
_UNUSED = 100.0  # a spread that no statistic can reach
_WANDER = 10.0  # times the variance that independent samples would leave in a weight
_UNSEEN_OFFSET = 12.0  # times the error of the logs' mean residual
_MOST_LEEWAY = 1.0  # standard deviations
_MOST_RESIDUALS, _STRETCHES = 30_000_000, 8  # Longer logs are sampled, in so many stretches to a fold.
_POOLING_COST = 1.9  # the most by which pooling the modes may widen the main statistic

_MEANS = len(MEAN_RATES)
_IS_SIZE = np.arange(STATISTICS) >= _MEANS


class _Survey(NamedTuple):
    """How the statistics moved on the held-out samples."""

    covariance: Array  # (statistics, outputs, outputs)
    largest: Array  # (stretches, outputs, statistics)
    windows: Array  # (outputs, statistics): the independent values that each had


def calibrate(
    model: Model, folds: Sequence[Fold], false_alarms_per_hour: float, notes: list[str]
) -> Calibration:
    most = _MOST_RESIDUALS // (len(folds) * len(model.outputs) * (len(model.modes) + STATISTICS))
    held_out = [
        (segment, evidence(fold.model, [segment]))
        for fold in folds
        for segment in spread_over(fold.segments, most, _STRETCHES)
    ]
    calibration = _centred(model, ideal_calibration(model, false_alarms_per_hour), held_out)
    survey = _survey(model, calibration, held_out)
    calibration = calibration._replace(spread=_short(_spreads(model, calibration, survey)))
    calibration = _with_joint_test(model, calibration, survey, held_out)
    if odd := int(((survey.largest / calibration.spread).max(axis=(1, 2)) > calibration.unknown).sum()):
        notes.append(
            f"{odd} of {len(held_out)} held-out stretches would raise `unknown`. Replay the logs to see where."
        )
    middle, wander = _wander(np.concatenate([segment.Y for segment, _ in held_out]))
    calibration = for_faults(
        model, calibration._replace(middle=tuple(middle.tolist()), wander=_short(wander)), held_out
    )
    return calibration._replace(unknown=_short(calibration.unknown), fault=_short(calibration.fault))


def _traces(model: Model, calibration: Calibration, held_out: HeldOut) -> Iterator[Array]:
    """For each stretch, what `trace` finds if nothing sets an alarm off. NaN where a reading is missing."""
    unbounded = calibration._replace(spread=_short(np.full(np.shape(calibration.spread), _UNUSED)))
    for segment, found in held_out:
        table = np.empty((*segment.Y.shape, 2 + STATISTICS))
        trace(detector(model, unbounded), segment.Y, found.estimates.rows, found.table, table)
        table[~np.isfinite(segment.Y)] = np.nan
        yield table


def _centred(model: Model, ideal: Calibration, held_out: HeldOut) -> Calibration:
    """Settles what the residuals are taken from, their usual size, and how far a run's own mean may be out."""

    def sums(pooled: bool) -> Array:
        """(4, stretches, outputs): of 1, the weighted residual, the plain one's size, and the main average²."""
        tables = (
            table.T[[0, 1, 2 + _MAIN]] for table in _traces(model, ideal._replace(pooled=pooled), held_out)
        )
        return np.stack([np.nansum([0 * r + 1, w, np.abs(r), a * a], axis=2) for r, w, a in tables], axis=1)

    found = sums(False)
    # Modes that only bend to a real robot's roughness would bend to a fault too. Together, they cannot.
    if model.tails and len(model.modes) > 1:
        together = sums(True)
        if together[3].sum() < _POOLING_COST**2 * found[3].sum():
            found, ideal = together, ideal._replace(pooled=True)
    samples, totals, sizes, _ = found
    all_samples = samples.sum(axis=0).clip(1)
    # Each run of a real robot has offsets of its own. Short logs cannot show how large those get.
    between_runs = (totals**2 / samples.clip(1) - (samples > 0)).sum(axis=0).clip(0) / all_samples
    leeway = np.sqrt(_UNSEEN_OFFSET**2 / all_samples + 3**2 * between_runs).clip(max=_MOST_LEEWAY)
    centre = np.where(
        sizes.any(axis=0)[:, None], np.outer(sizes.sum(axis=0) / all_samples, _IS_SIZE), ideal.centre
    )
    return ideal._replace(centre=_short(centre), leeway=_short(leeway))


def _survey(model: Model, calibration: Calibration, held_out: HeldOut) -> _Survey:
    products, largest = [], []
    for table in _traces(model, calibration, held_out):
        averages = np.nan_to_num(table[..., 2:], copy=False)
        products.append(averages.T @ averages.T.mT)
        largest.append(np.maximum(averages.max(axis=0), -averages.min(axis=0) * ~_IS_SIZE))
    samples = np.sum([np.isfinite(segment.Y).sum(axis=0) for segment, _ in held_out], axis=0).clip(1)
    covariance = np.sum(products, axis=0) / np.sqrt(np.outer(samples, samples))
    return _Survey(covariance, np.array(largest), np.outer(samples, RATES) / 2)


def _spreads(model: Model, ideal: Calibration, survey: _Survey) -> Array:
    """Of each statistic, for each output. None is below the ideal."""
    spread = np.maximum(ideal.spread, np.sqrt(diagonal(survey.covariance).T) * np.where(_IS_SIZE, SKEW, 1))
    always = np.isin(np.arange(STATISTICS), [0, _MEANS])
    spread[(survey.windows < _WINDOWS_TO_MEASURE) & ~always] = _UNUSED
    # A statistic with heavier tails than the normal's is widened until no stretch would set it off. The main
    # one may go off in a few, or else one unlabelled incident in the logs would blind the alarm.
    peaks, threshold = (survey.largest / spread).max(axis=1), ideal_calibration(model).unknown
    usual = 1.05 * peaks.max(axis=0)
    usual[_MAIN] = np.quantile(peaks[:, _MAIN], 1 - _ODD_LOGS)
    # A spread from few windows is itself in doubt: this is Student's correction to a normal quantile.
    doubt = 1 + (threshold**2 + 1) / (8 * survey.windows.clip(_WINDOWS_TO_MEASURE))
    return np.asarray(np.minimum(spread * np.maximum(usual / threshold, doubt), _UNUSED))


def _with_joint_test(
    model: Model, calibration: Calibration, survey: _Survey, held_out: HeldOut
) -> Calibration:
    """A fault may move several outputs a little, in a way that noise does not."""
    ny, spread = len(model.outputs), np.array(calibration.spread).T[:_MEANS]
    measured = survey.windows.min(axis=0)[:_MEANS] >= _WINDOWS_TO_MEASURE * ny
    if ny == 1 or not measured[_MAIN]:
        return calibration
    covariance = survey.covariance[:_MEANS] / (spread[:, None] * spread[..., None])
    least = np.array(ideal_calibration(model).spread).T[:_MEANS] / spread
    covariance += np.eye(ny) * (least**2 - diagonal(covariance)).clip(0)[:, None]
    # Half of the correlation is believed. All of it would trust the directions that happened to be quiet.
    precision = np.linalg.inv(covariance[_MAIN] * (1 + np.eye(ny)))
    precision *= ny / np.trace(precision @ covariance[_MAIN])
    chance = chance_per_sample(model, calibration.false_alarms_per_hour) / _MEANS
    limits = [_quantile(np.linalg.eigvals(precision @ each).real, chance) for each in covariance]
    deviations = (
        np.nan_to_num(table[..., 2 : 2 + _MEANS]).mT / spread
        for table in _traces(model, calibration, held_out)
    )
    peaks = [((z @ precision) * z).sum(axis=2).max(axis=0) for z in deviations]
    limits = np.maximum(limits, np.quantile(peaks, 1 - _ODD_LOGS, axis=0)).clip(2 * ny)
    return calibration._replace(
        precision=_short(precision), joint=_short((np.sqrt(limits / ny) - 1) * measured)
    )


def _quantile(weights: Array, chance: float) -> float:
    """What a weighted sum of squared normals exceeds with this chance, by Pearson's three moments."""
    scale = (weights**3).sum() / (weights**2).sum()
    degrees = (weights**2).sum() / scale**2
    return float(weights.sum() + scale * (chdtri(degrees, chance) - degrees))


def _wander(Y: Array) -> tuple[Array, Array]:
    """A short log does not show where a slow channel, such as a temperature, may go while all is well."""
    middle, deviations = np.nanmean(Y, axis=0), np.nan_to_num(Y - np.nanmean(Y, axis=0))
    variance = deviations.var(axis=0) + 1e-300
    slow_share = lfilter([MEAN_RATES[1]], [1, MEAN_RATES[1] - 1], deviations, axis=0).var(axis=0) / variance
    return middle, slow_share**2 * np.sqrt(_WANDER / len(Y) / variance)


def _short(values: Array | float) -> Any:
    """Tuples of numbers with four digits, for a file that people read."""
    return tuple(map(_short, values)) if isinstance(values, np.ndarray) else float(f"{values:.4g}")
