"""Training examples for the event detector: varied views of real clips, and staged events."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from eventcut_export.models.events import LightEvents
from eventcut_export.training.default import takes
from eventcut_export.training.default.footage import Clip

SAMPLES_PER_SECOND = 10
_STAGED_SAMPLES = 64


@dataclass(frozen=True)
class View:
    """A clip's cues (T, C), the time of each sample, and the times of its events."""

    cues: Tensor
    times: np.ndarray
    marks: list[float]


def describe(network: LightEvents, pictures: Tensor) -> Tensor:
    """Map pictures (T, 3, 128, 128) in 0..1 to cues (T, C)."""
    frames = (pictures.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous()
    frames = frames.to(network.normalise.scale.device)
    with torch.no_grad():
        features = torch.cat([network.features(part[None]) for part in frames.split(16)], dim=1)
        return network.cues(features)[0].cpu()


def view(network: LightEvents, clip: Clip, marks: list[float], random: Generator | None) -> View:
    """The clip as the server sees it; or, with `random`, cropped, graded and at another speed."""
    rate, start = float(SAMPLES_PER_SECOND), 0.0
    zoom, shift = np.ones(2), np.zeros(2)
    if random:
        rate, start = rate * takes.log_uniform(random, 0.75, 1.33), random.uniform(0, 0.1)
        zoom = random.uniform(1, [1.6, 1.4])
        shift = random.uniform(-1, 1, 2) * (1 - 1 / zoom)
        zoom[0] *= random.choice([-1, 1])
    frames = (
        np.arange(start, len(clip.pixels) / clip.fps - 2e-3, 1 / rate) * clip.fps + 0.03
    ).astype(int)
    frames = frames.clip(max=len(clip.pixels) - 1)
    zoom, shift = (np.tile(values, (len(frames), 1)) for values in (zoom, shift))
    pictures = takes.warp(clip.pictures(frames), zoom, shift, 0.0, LightEvents.size)
    pictures = takes.grade(random, pictures) if random else pictures
    return View(describe(network, pictures), frames / clip.fps, marks)


def still(network: LightEvents, clip: Clip, random: Generator) -> View:
    """One picture with grain, a tremor, a slow drift or a little life in it: no event at all."""
    shot, count = clip.shots[random.integers(len(clip.shots))], _STAGED_SAMPLES
    frames = np.full(count, random.choice(shot))
    shift = np.outer(np.linspace(-1, 1, count), random.normal(0, 0.08, 2) * (random.random() < 0.3))
    shift += random.normal(0, takes.log_uniform(random, 1e-4, 4e-3), (count, 2)) * (
        random.random() < 0.4
    )
    pictures = takes.warp(
        clip.pictures(frames), np.full((count, 2), 1.2), shift, 0.0, LightEvents.size
    )
    if random.random() < 0.5:  # A cursor, a clock or a mouth.
        side, (top, left) = int(random.integers(4, 18)), random.integers(110, size=2)
        playing = shot.start + (np.arange(count) * random.integers(1, 4)) % len(shot)
        pictures[..., top : top + side, left : left + side] = F.interpolate(
            clip.pictures(playing), (side, side), mode="area"
        )
    grain = torch.randn(count, 1, 128, 128) * takes.log_uniform(random, 1e-3, 0.03)
    held = np.arange(count) // (hold := random.choice([1, 1, 10, 25])) * hold  # Keyframes pulse.
    pictures = takes.grade(random, pictures) + grain[held] * (random.random() < 0.7)
    return View(describe(network, pictures), np.arange(count) / SAMPLES_PER_SECOND, [])


def staged(network: LightEvents, clips: list[Clip], random: Generator, *, edits: bool) -> View:
    """With `edits`, shots joined by cuts and dissolves. Otherwise one shot whose motion or camera
    starts, stops or turns back."""
    count = _STAGED_SAMPLES
    marks = np.cumsum(random.integers(8, 30, 8))
    marks = marks[marks < count - 4]
    stretch = np.searchsorted(marks, np.arange(count), side="right")

    def changing(choices: list[float]) -> np.ndarray:
        levels = [random.choice(choices)]
        for _ in marks:
            levels.append(random.choice([choice for choice in choices if choice != levels[-1]]))
        return np.convolve(np.pad(np.array(levels)[stretch], 2, "edge"), np.ones(5) / 5, "valid")

    def play(speed: np.ndarray, pan: np.ndarray) -> Tensor:
        clip = clips[random.integers(len(clips))]
        shot = clip.shots[random.integers(len(clip.shots))]
        frames = takes.to_and_fro(random, shot, speed * clip.fps / SAMPLES_PER_SECOND)
        shift = np.outer(pan.cumsum() - pan.cumsum().mean(), random.normal(0, 0.03, 2))
        return takes.warp(
            clip.pictures(frames), np.full((count, 2), 1.3), shift, 0.0, LightEvents.size
        )

    steady, fixed = np.ones(count), np.zeros(count)
    if not edits:
        by_camera = random.random() < 0.3
        pictures = (
            play(steady, changing([-1, 0, 1])) if by_camera else play(changing([-1, 0, 1]), fixed)
        )
    else:
        pictures = play(steady * (random.random() < 0.75), fixed)
        for mark in marks:
            length = 0.01 if random.random() < 0.65 else random.uniform(2, 12)
            amount = takes.per_frame(np.clip((np.arange(count) - mark + 0.5) / length + 0.5, 0, 1))
            pictures = torch.lerp(pictures, play(steady * (random.random() < 0.75), fixed), amount)
    times = np.arange(count) / SAMPLES_PER_SECOND
    return View(describe(network, takes.grade(random, pictures)), times, times[marks].tolist())
