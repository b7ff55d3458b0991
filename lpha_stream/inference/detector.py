"""Sets up the alarm statistics for a model."""

import math
from statistics import NormalDist

import numpy as np

from lpha_stream.arrays import Array
from lpha_stream.inference import scales
from lpha_stream.kernels import detection
from lpha_stream.kernels.filtering import LARGEST_RESIDUAL
from lpha_stream.kernels.records import Record
from lpha_stream.kernels.residuals import MEAN_RATES, RATES, SIZE_RATES, STATISTICS
from lpha_stream.model.model import Calibration, Model

FALSE_ALARMS_PER_HOUR = 0.01
SKEW = 1.13
"""An average of sizes is skewed. A spread that is so much wider matches its upper tail."""
_MODEL_ERROR = 0.05  # in standard deviations: no model's residuals average exactly zero
_LEAST_SIZE_SPREAD = 0.12  # Noise comes and goes with the work, so it must nearly double to be a symptom.
_CUSHION = 3.0  # Student's own weight would also mute a lasting fault that shows in several outputs.
_RAISE_AFTER, _CLEAR_AFTER = (3, 0.25), (10, 0.15)  # at least so many samples, and seconds
_INTERMITTENT, _INTERMITTENT_CLEAR = 1.0, 5.0  # seconds
_SILENT_AFTER = (10, 5.0)


def chance_per_sample(model: Model, false_alarms_per_hour: float) -> float:
    return min(false_alarms_per_hour * model.dt / 3600, 0.01)


def ideal_calibration(model: Model, false_alarms_per_hour: float = FALSE_ALARMS_PER_HOUR) -> Calibration:
    """For residuals that are independent and standard normal, as they are if the model is right."""
    chance = chance_per_sample(model, false_alarms_per_hour)
    is_size = np.arange(STATISTICS) >= len(MEAN_RATES)
    rates, mean_size = np.array(RATES), math.sqrt(2 / math.pi)
    spread = np.sqrt(rates / (2 - rates) + _MODEL_ERROR**2) * np.where(
        is_size, SKEW * math.sqrt(1 - mean_size**2), 1.0
    )
    spread = np.maximum(spread, is_size * _LEAST_SIZE_SPREAD)
    tests = len(model.outputs) * (2 * len(MEAN_RATES) + len(SIZE_RATES)) / 2
    return Calibration(
        false_alarms_per_hour,
        unknown=-NormalDist().inv_cdf(chance / tests),
        fault=-math.log(chance),
        centre=(tuple((mean_size * is_size).tolist()),) * len(model.outputs),
        spread=(tuple(spread.tolist()),) * len(model.outputs),
        middle=(0.0,) * len(model.outputs),
        wander=(0.0,) * len(model.outputs),
    )


def default_calibration(model: Model) -> Calibration:
    """For a model that `fit` did not calibrate. Student-t residuals are larger than the ideal ones."""
    ideal = ideal_calibration(model)
    if not model.tails:
        return ideal
    from scipy.special import stdtrit

    sizes = stdtrit(model.tails, np.linspace(0.5, 1, 2000, endpoint=False)).clip(max=LARGEST_RESIDUAL)
    spread = np.array(ideal.spread[0]) * np.sqrt(np.mean(sizes**2))
    spread[len(MEAN_RATES) :] *= SKEW
    centre = sizes.mean() * (np.array(ideal.centre[0]) > 0)
    return ideal._replace(
        centre=(tuple(centre.tolist()),) * len(model.outputs),
        spread=(tuple(spread.tolist()),) * len(model.outputs),
    )


def detector(model: Model, calibration: Calibration) -> Record:
    sizes = map(len, (model.modes, model.conditions, model.inputs, model.outputs))
    d = detection.detector_record(*sizes)
    faulty = np.array([mode.fault for mode in model.modes])
    d["condition"] = model.condition_of_mode
    d.is_fault[model.condition_of_mode] = faulty
    d["centre"], d["spread"] = calibration.centre, calibration.spread
    d["middle"], d["wander"] = calibration.middle, calibration.wander
    d["leeway"], d["settling"] = calibration.leeway or 0.0, calibration.settling
    d["precision"], d["joint"] = calibration.precision or 0.0, calibration.joint or 0.0
    d["cushion"] = _CUSHION * (model.tails or 0.0)
    if calibration.pooled:
        first_healthy = model.condition_of_mode[faulty.argmin()]
        d["pool"] = np.where(faulty, model.condition_of_mode, first_healthy)
        samples = np.array([mode.samples + 1.0 for mode in model.modes])
        d["usual"] = samples / np.bincount(d.pool, samples)[d.pool]
    d["threshold"], d["fault_evidence"] = calibration.unknown, calibration.fault
    d["raise_after"], d["clear_after"] = (_samples(model, *each) for each in (_RAISE_AFTER, _CLEAR_AFTER))
    # A fault that the model expects back at once is one lasting problem, not many short ones.
    if faulty.any() and _mean_entry(model.transitions, faulty) * _INTERMITTENT > model.dt:
        d["clear_after"] = _samples(model, _CLEAR_AFTER[0], _INTERMITTENT_CLEAR)
    d["timeout"] = _samples(model, *_SILENT_AFTER) * model.dt
    d["input_noise"], d["last"] = scales.input_noise(model), np.nan
    return d


def _samples(model: Model, samples: int, seconds: float) -> int:
    return max(samples, round(seconds / model.dt))


def _mean_entry(transitions: Array, faulty: np.ndarray) -> float:
    return float(transitions[:, ~faulty][:, :, faulty].sum(axis=2).mean()) if not faulty.all() else 0.0
