"""Training the event detector's committee on cues that were computed once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from eventcut.pipeline.windows import pad_end
from eventcut_export.models.events import Committee
from eventcut_export.training.labels import gaussian
from eventcut_export.training.loop import Batch, Schedule, fit

_SIGMA_SECONDS = 0.15
_CROP_SAMPLES = 64

Example = tuple[Tensor, Tensor]
"""Cues (T, C) and targets (T, 1)."""


def example(
    cues: Tensor, times: np.ndarray, marks: list[float], *, complete: bool = True
) -> Example:
    """Unless the marks are `complete`, nothing is taught away from them."""
    targets = gaussian(times, marks, _SIGMA_SECONDS)
    if not complete:
        targets[gaussian(times, marks, 0.4) < 0.5] = -1
    return cues, torch.from_numpy(targets)[:, None]


def train_committee(
    committee: Committee, mixture: Sequence[tuple[list[Example], int]], steps: int, seed: int
) -> None:
    """Each batch takes the given number of crops from each list of examples."""
    random = np.random.default_rng(seed)

    def crop(examples: list[Example]) -> Example:
        cues, targets = examples[random.integers(len(examples))]
        room = max(0, len(cues) - _CROP_SAMPLES)
        start = np.clip(random.integers(-10, room + 11), 0, room)  # Meet the ends often.
        chosen = pad_end(np.arange(start, len(cues)), _CROP_SAMPLES)[:_CROP_SAMPLES]
        return cues[chosen], targets[chosen]

    def batches(first_step: int) -> Iterator[Batch]:
        while True:
            crops = [crop(examples) for examples, count in mixture for _ in range(count)]
            cues, targets = map(torch.stack, zip(*crops, strict=True))
            yield cues, targets.expand(-1, -1, len(committee.members))

    fit(committee, batches, Schedule(steps, 3e-3, weight_decay=0.1), label="events")
