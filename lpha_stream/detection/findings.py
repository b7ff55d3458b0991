"""A finding: one way in which the machine has changed."""

from typing import NamedTuple

import numpy as np

from lpha_stream.arrays import Array
from lpha_stream.detection.alarms import Change
from lpha_stream.model.calibration import rounded
from lpha_stream.model.model import Model

MOST_FINDINGS = 3
MINOR = 0.5
"""The share of the main finding below which another is not worth naming."""


class Finding(NamedTuple):
    changes: tuple[Change, ...]
    """All of one kind and size."""
    outputs: tuple[str, ...]
    """Those in which it shows."""
    inputs: tuple[str, ...] = ()
    """For a gain, those that have less or more effect."""


def from_moments(model: Model, moments: Array) -> list[Finding]:
    """How a known fault differs from health, from the sums of cusum.py. They look only one sample ahead."""
    n, e, ee, ed, dd, variance = moments.T + 1e-300
    excess, findings = ee / variance, list[Finding]()
    for o in np.argsort(-excess)[:MOST_FINDINGS]:
        by_offset, by_gain = e[o] ** 2 / n[o], ed[o] ** 2 / dd[o]
        if max(by_offset, by_gain) < (ee[o] - variance[o]) / 2:
            kind, size = "noise", np.sqrt(excess[o])
        elif by_gain > by_offset and model.inputs:
            kind, size = "gain", 1 + ed[o] / dd[o]
        else:
            kind, size = "offset", e[o] / n[o]
        if not findings or excess[o] - 1 > MINOR * max(excess.max() - 1, 0):
            name = model.outputs[o]
            findings.append(
                Finding((Change(name, kind, rounded(size)),), (name,), model.inputs if kind == "gain" else ())
            )
    return findings
