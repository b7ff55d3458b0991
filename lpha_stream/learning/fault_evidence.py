"""How much evidence a `fault` alarm needs on a real robot, by the mistakes on held-out labelled samples."""

import numpy as np
from scipy.ndimage import convolve1d

from lpha_stream.inference.detector import detector
from lpha_stream.kernels.detection import FAULTS, watch
from lpha_stream.learning.held_out import HeldOut
from lpha_stream.learning.segments import runs
from lpha_stream.model.model import Calibration, Model

_LEVELS = np.geomspace(1, 6, 13)  # times the evidence that independent samples would need
_SETTLINGS = (0.0, 25.0, 50.0)  # samples
_VOTES = np.array([1, 2, 3, 2, 1]) / 9  # A few logs give a ragged count, so neighbouring levels vote.
_MARGIN_COST = 0.25  # misses


def for_faults(model: Model, calibration: Calibration, held_out: HeldOut) -> Calibration:
    """The ideal evidence, unless the logs are real and labelled: then what makes the fewest mistakes."""
    is_real = model.tails or model.discount < 1
    if not is_real or held_out[0][0].labels is None or not any(mode.fault for mode in model.modes):
        return calibration
    levels = (calibration.fault * model.discount * _LEVELS).tolist()
    trials = [[calibration._replace(fault=level, settling=each) for level in levels] for each in _SETTLINGS]
    false, missed = np.transpose(
        [[_mistakes(model, each, held_out) for each in row] for row in trials], (2, 0, 1)
    )
    voted = convolve1d(false + missed, _VOTES, mode="nearest")
    row, level = divmod(int(voted.argmin()), len(levels))
    if not false[row, level]:  # That is only as far as these logs went. A margin is worth a little delay.
        level = int(np.flatnonzero(voted[row] <= voted.min() + _MARGIN_COST)[-1])
    return trials[row][level]


def _mistakes(model: Model, calibration: Calibration, held_out: HeldOut) -> tuple[float, float]:
    """False `fault` alarms, and missed faults. A late alarm counts as part of a miss."""
    is_fault = np.append(np.bincount(model.condition_of_mode, [m.fault for m in model.modes]) > 0, False)
    false = missed = 0.0
    for segment, found in held_out:
        assert segment.labels is not None
        d, alarmed, stop = detector(model, calibration), np.zeros(len(segment.Y), bool), 0
        ticks = model.dt * np.arange(len(alarmed), dtype=np.float64), segment.Y, segment.U
        while stop < len(alarmed):
            stop = watch(d, ticks, found.estimates.rows, found.table, stop)
            alarmed[max(stop - 1, 0) :] = d.active[FAULTS:].any()
        faulty = is_fault[segment.labels]
        false += sum(segment.labels[start] >= 0 and not faulty[start] for start, _ in runs(alarmed))
        for start, end in runs(faulty):
            missed += 0.5 * (1 - alarmed[start:end].mean()) + 0.5 * (not alarmed[start:end].any())
    return false, missed
