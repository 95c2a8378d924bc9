"""Soft targets: marks are never exact, so a near miss should cost less than a far one."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventcut.evaluation.labels import Transition

_CUT_SIGMA_FRAMES = 0.3


def gaussian(positions: ArrayLike, centres: ArrayLike, sigma: float) -> NDArray[np.float32]:
    """The sum of a unit-height Gaussian at each centre, clipped to 1, at each position."""
    distances = np.subtract.outer(positions, centres) / sigma
    return np.minimum(np.exp(-(distances**2) / 2).sum(axis=1), 1).astype(np.float32)


def event_targets(sample_times: ArrayLike, marks: ArrayLike) -> NDArray[np.float32]:
    """The papers' rule, (T, 1): Gaussians around every sample within 0.15 s of a mark."""
    near = np.abs(np.subtract.outer(sample_times, marks)) <= 0.15 + 1e-6
    return gaussian(np.arange(len(near)), np.flatnonzero(near.any(axis=1)), sigma=1)[:, None]


def shot_targets(frames: int, transitions: Iterable[Transition]) -> NDArray[np.float32]:
    """(T, 2): a spike at each cut, and a flat-topped bump over each gradual transition.

    A bump is at half height at its transition's ends, which is how the pipeline reads a span.
    """
    positions = np.arange(frames)
    cuts, bumps = [], np.zeros(frames, np.float32)
    for last_old, first_new in transitions:
        if (length := first_new - last_old - 1) <= 0:
            cuts.append(first_new)
        else:
            offsets = (positions - (last_old + first_new) / 2) / (length / 2)
            bumps = np.maximum(bumps, 0.5 ** (offsets**4), dtype=np.float32)
    return np.stack([gaussian(positions, cuts, _CUT_SIGMA_FRAMES), bumps], axis=1)
